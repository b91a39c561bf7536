"""The command `doctor`."""

import asyncio
import os
import shutil
import socket
import subprocess
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path

import click

from mailfilter.cli.admin.probe import probe
from mailfilter.cli.choosing import open_account
from mailfilter.cli.options import counted, given, open_service, say, where
from mailfilter.config.places import Place, delivery_place, listening_place
from mailfilter.config.schema import DEFAULT_ACCOUNT, MIB, Listener
from mailfilter.daemon.checks import check
from mailfilter.daemon.listeners import bind
from mailfilter.digest.sending import route
from mailfilter.errors import ConfigError, MailfilterError, ServerError, StateError
from mailfilter.files import make_private_folder
from mailfilter.listeners import aliases, site_filters
from mailfilter.listeners.next_hop import NextHop
from mailfilter.listeners.site_filters import Before
from mailfilter.mailboxes import packed
from mailfilter.mailboxes.connect import check_inbox, connect, is_watched_with_the_site, mailbox_place, reaching
from mailfilter.mailboxes.maildir_store import is_maildir
from mailfilter.mailboxes.maildir_tree import Tree
from mailfilter.message.folders import INBOX, Layout, Role, is_within
from mailfilter.models.account import Account
from mailfilter.reports import health, overview
from mailfilter.service import administration, exclusions, folders
from mailfilter.service.service import Service

_LEAST_FREE_MIB = 100
_SAMPLED_ACCOUNTS = 20


@click.command()
@click.option("--send-test", metavar="ADDRESS", help="Also send a test message, and say where it lands.")
@click.option("--server", default="127.0.0.1:25", show_default=True, help="The mail server that is to take that.")
@where
def doctor(send_test: str | None, server: str) -> int:
    """Check the setup, and say what to fix.

    It tries what the daemon would do: it listens, greets the next hops, logs in, and reads each inbox.
    """
    service = open_service(timeout=5)
    config = service.config
    names = {*config.accounts, *(listener.account for listener in config.listen if listener.account)}
    if given("account"):
        names = {open_account(service).name}
    accounts = [service.account(name) for name in sorted(names)] or ([] if config.domains else [service.account()])
    checks: list[tuple[str, Callable[[], str]]] = [
        ("config", partial(_config, service)),
        ("state", partial(_state, service)),
    ]
    for deliver in filter(None, (listener.deliver for listener in config.listen)):
        checks.append((f"deliver {deliver}", partial(_delivery, service, delivery_place(deliver))))
    checks += [
        (f"listen {listener.address}", partial(_listener, service.account(), listener)) for listener in config.listen
    ]
    if config.checks.are_on:
        checks.append(("checks", partial(_dns, service)))
    if config.domains:
        checks.append(("domains", partial(_domains, service)))
    checks += [
        (f"digest {account.name}", partial(_digest, account)) for account in accounts if account.settings.digest.at
    ]
    checks += [(f"account {account.name}", partial(_account, service, account)) for account in accounts]
    if config.mail.alias_maps:
        checks.append(("alias_maps", partial(_aliases, config.mail.alias_maps)))
    if send_test:
        checks.append((f"test message to {send_test}", partial(_test_message, service, send_test, server)))
    return _run(service, checks, accounts)


def _run(service: Service, checks: list[tuple[str, Callable[[], str]]], accounts: list[Account]) -> int:
    status = 0
    for name, run in checks:
        try:
            say(f"ok    {name}: {run()}")
        except MailfilterError as error:
            say(f"FIX   {name}: {error}")
            status = status or error.exit_code
    for account in accounts:
        for need in overview.status(account).needs:
            say(f"note  account {account.name}: {need}")
    for listener in filter(_may_rename_a_filters_flag, service.config.listen):
        say(
            f"note  listen {listener.address}: it is not known whether a spam filter before this milter writes"
            " X-Spam-Flag, so such a flag may be renamed. Set behind_filter to true or false."
        )
    if not health.daemon_runs(service.account()):
        say("note  daemon: it is not running, so nothing is sorted. Start it with `mailfilter serve`.")
    return status


def _may_rename_a_filters_flag(listener: Listener) -> bool:
    is_left_open = listener.protocol == "milter" and listener.behind_filter is None
    return is_left_open and site_filters.before(listener.address) in (Before.OTHER_MILTER, Before.UNKNOWN)


def _listener(account: Account, listener: Listener) -> str:
    place = listening_place(listener.address)
    if place.scheme == "systemd" or (place.scheme == "tcp" and not place.port):
        return "not tried, since the daemon is given its socket when it starts"
    internet = socket.AF_INET6 if ":" in place.host else socket.AF_INET
    if health.daemon_runs(account):
        with socket.socket(socket.AF_UNIX if place.scheme == "unix" else internet) as probe:
            probe.settimeout(2)
            if probe.connect_ex(place.path or (place.host, place.port)):
                raise ServerError("the daemon runs, and nothing answers there. Reload it.")
        return "it answers"
    if place.scheme == "unix":  # Its folder may be one that systemd makes when the daemon starts.
        return "not tried, since the daemon is not running"
    for opened in bind(listener, {}):
        opened.close()
    return "the address is free"


def _domains(service: Service) -> str:
    """Check the mailboxes of the accounts that are made on delivery, by the pattern and by some of the accounts."""
    config = service.config
    place = mailbox_place(config, f"\0@{config.domains[0]}")
    made = [service.account(name, in_passing=True) for name in service.names() if config.makes(name)]
    summary = "no mailboxes are watched, so only lessons from IMAPSieve, the console or `learn` count"
    if place and place.scheme == "maildir":
        summary = counted(_maildirs_of_the_domains(service), "Maildir")
    elif place and not made:
        return (
            f"no account has had mail yet, so the login at {place.host} was not tried. Give --account ADDRESS for that"
        )
    elif place:
        summary = f"{counted(len(made), 'account')} at {place}"
    for account in made[:_SAMPLED_ACCOUNTS]:
        try:
            if its_place := mailbox_place(config, account.name):
                _look_into(account, its_place, service.state)
            if with_the_mail := health.of(account).with_the_mail:
                raise ServerError(" ".join(with_the_mail))
        except MailfilterError as error:
            raise ServerError(f"{account.name}: {error}") from None
    return f"{summary}; the inboxes of {counted(len(made[:_SAMPLED_ACCOUNTS]), 'account')} read" if place else summary


def _maildirs_of_the_domains(service: Service) -> int:
    places = {
        domain: mailbox_place(service.config, f"\0@{domain}") for domain in map(str.lower, service.config.domains)
    }
    names = [name for domain, place in places.items() if place for name in place.accounts_at(domain)]
    found = [place.maildir(name) for name in names if (place := mailbox_place(service.config, name))]
    inboxes = [path for root in found for path in (root, *root.glob("[Ii][Nn][Bb][Oo][Xx]")) if is_maildir(path)]
    if not inboxes:
        raise ConfigError(
            "the path matches no Maildir, so no move is learned from. Check it and its owner."
            " For mdbox, use imap under [watch]."
        )
    if any(map(packed.is_packed, inboxes[:_SAMPLED_ACCOUNTS])):
        raise ConfigError(f"a Maildir cannot be read: {packed.WHY}.")
    return len(found)


def _aliases(tables: tuple[str, ...]) -> str:
    try:
        aliases.look_up(tables, ["postmaster@localhost"])
    except (OSError, subprocess.SubprocessError) as error:
        raise ConfigError(f"postmap cannot read them: {error}") from None
    return f"postmap reads {counted(len(tables), 'table')}"


def _test_message(service: Service, address: str, server: str) -> str:
    name = service.directory.owner_of(address) or next(
        filter(None, (one.account for one in service.config.listen)), None
    )
    if name is None:
        raise ConfigError("that address has no account. Add its domain to domains, or give an account its addresses.")
    try:
        return probe(service, service.account(name), address, listening_place(server))
    except ValueError:
        raise ConfigError(f"--server cannot be {server!r}, or that is no address. Write HOST:PORT.") from None


def _dns(service: Service) -> str:
    service.setup.checker.try_out()
    lists = (*service.config.checks.relay_lists, *service.config.checks.domain_lists)
    return f"the name server answers, and so do {counted(len(lists), 'list')}"


def _digest(account: Account) -> str:
    place = route(account)
    if place.scheme in ("smtp", "lmtp") and account.settings.digest.deliver:
        _greet(place)
    return f"at {account.settings.digest.at}, by way of {place}"


def _config(service: Service) -> str:
    check(service.config)
    for name, account in service.config.accounts.items():
        if (path := account.password_file) and os.path.exists(path) and os.stat(path).st_mode & 0o007:
            raise ConfigError(f"anyone can read the password of {name}. Run: chmod 600 {path}")
    config = service.config
    for name, rules in sorted(service.setup.accounts_with_rules().items()):
        if config.accounts and not config.domains and name not in (*config.accounts, DEFAULT_ACCOUNT):
            raise ConfigError(f"{rules} has rules for {name}, which is no account in the config. Check its spelling.")
    return f"{service.setup.path}, with {counted(len(service.config.rules), 'rules file')}"


def _state(service: Service) -> str:
    state = service.state or Path()
    make_private_folder(state)
    owner = state.stat()
    if owner.st_mode & 0o077:
        raise StateError(f"others can read {state}, which holds parts of mail. Run: chmod 700 {state}")
    if strays := [path for path in state.rglob("*") if path.lstat().st_uid != owner.st_uid]:
        raise StateError(f"{strays[0]} has another owner than its folder. Run: chown -R --reference={state} {state}")
    ledger = administration.check_ledger(service)
    free = shutil.disk_usage(state).free // MIB
    if free < _LEAST_FREE_MIB:
        raise StateError(f"only {free} MiB are free at {state}. Free some disk space.")
    return f"{ledger}, sound and writable, {free} MiB free"


def check_next_hops(service: Service) -> None:
    """Greet each server that a listener hands mail to, and raise if one would not take it."""
    places = (delivery_place(listener.deliver) for listener in service.config.listen if listener.deliver)
    for place in (place for place in places if place.scheme != "maildir"):
        try:
            _next_hop(service, place)
        except MailfilterError as error:
            raise ServerError(f"mail cannot be handed to {place}: {error}") from None


def _delivery(service: Service, place: Place) -> str:
    return _maildirs(service, place) if place.scheme == "maildir" else _next_hop(service, place)


def _maildirs(service: Service, place: Place) -> str:
    user = _service_user(service.state)
    for name in service.config.accounts:
        path = place.maildir(name)
        nearest = next(folder for folder in (path, *path.parents) if os.path.exists(folder))
        if not nearest.is_dir() or subprocess.run(["test", "-w", nearest], user=user).returncode:
            raise ServerError(f"the owner of the state cannot write into {nearest}. Check the path and its owner.")
    return "writable"


def _service_user(state: Path | None) -> int | None:
    """Return the user on whose behalf root has to ask, since root itself can read and write anything."""
    return state.stat().st_uid if state and os.geteuid() == 0 else None


def _next_hop(service: Service, place: Place) -> str:
    for ours in (listening_place(listener.address) for listener in service.config.listen):
        if (ours.port, ours.path) == (place.port, place.path) and (place.is_local or ours.host == place.host):
            raise ConfigError("that is one of our own listeners, so mail would loop. Name the mail server's port.")

    return _greet(place)


def _greet(place: Place) -> str:
    async def greet() -> str:
        with closing(NextHop(place, "\0", 10)) as hop:
            reply = await hop.greet()
        if not reply.ok:
            raise ServerError(
                f"{reply.text.partition(' ')[2]}. Start it, or mend deliver; until then mail is deferred."
            )
        return reply.text

    return asyncio.run(greet())


def _look_into(account: Account, place: Place, state: Path | None) -> Layout:
    """Do what a watcher does first: open the mailbox, list its folders, and read the inbox."""
    with reaching(place), closing(connect(place, account.credentials())) as mailbox:
        layout = exclusions.current_layout(account, mailbox)
        check_inbox(mailbox)
        if reason := mailbox.why_not_into(layout.junk):
            raise ServerError(f"spam stays in the inbox. {reason}.")
        for folder in layout.roles:
            if layout.role(folder) is Role.TOPICAL and (reason := mailbox.why_not_into(folder)):
                raise ServerError(f"{reason}.")
    if place.scheme == "maildir":
        inbox = Tree(place.maildir_location(account.name)).folders[INBOX]
        for part in filter(Path.exists, (inbox / "cur", inbox / "new")):
            if subprocess.run(["test", "-r", part, "-a", "-w", part], user=_service_user(state)).returncode:
                raise ServerError(f"the owner of the state cannot read and write {part}. Check its owner.")
    return layout


def _account(service: Service, account: Account) -> str:
    known = overview.counts(account)
    summary = f"{known.spam} spam and {known.ham} ham taught"
    if account.only_suggests:
        summary += "; it only suggests"
    place = mailbox_place(account.config, account.name)
    is_made_at_the_start = (
        place and not account.settings.watch and not is_watched_with_the_site(account.config, account.name)
    )
    if place is None or (is_made_at_the_start and not place.maildir(account.name).exists()):
        return _unless_troubled(account, summary)
    if account.settings.password_credential and os.geteuid() and "CREDENTIALS_DIRECTORY" not in os.environ:
        summary += "; only the service has its password, so the login was not tried"
    else:
        summary += _about_folders(account, _look_into(account, place, service.state))
    return _unless_troubled(account, summary)


def _unless_troubled(account: Account, summary: str) -> str:
    state = health.of(account)
    if state.daemon_runs and state.problems:
        raise ServerError(" ".join(state.problems))
    if state.with_the_mail:
        raise ServerError(" ".join(state.with_the_mail))
    if waiting := len(health.awaiting_upload(account)):
        summary += f"; {counted(waiting, 'move')} will be finished once the sync tool has uploaded the copies"
    return summary


def _about_folders(account: Account, layout: Layout) -> str:
    roles = layout.roles
    summary = f"; logged in, {counted(len(roles), 'folder')}"
    if Role.TRASH not in roles.values():
        summary += "; no folder is known as Trash, so if one is, name it under roles"
    named = folders.named_in_config(account)
    if absent := sorted(name for name in named if not any(is_within(folder, (name,)) for folder in roles)):
        summary += f"; the config or the rules name folders that it lacks: {', '.join(absent)}"
    if barred := folders.barred_targets(account, layout):
        summary += f"; rules name folders that mail is never filed into: {', '.join(barred)}"
    return summary
