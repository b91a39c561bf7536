"""Starting, reloading and stopping, and the housework in between."""

import asyncio
import logging
import os
import signal
import time
from contextlib import suppress

import uvloop

from mailfilter import journal
from mailfilter.config.load import load_config
from mailfilter.config.places import Place, delivery_place
from mailfilter.config.schema import Config
from mailfilter.daemon import systemd
from mailfilter.daemon.listeners import Listeners
from mailfilter.engine import forgetting
from mailfilter.engine.rules import load_rules
from mailfilter.engine.site import SNAPSHOT_EVERY, Site
from mailfilter.errors import ConfigError, MailfilterError
from mailfilter.hooks.gate import Gate
from mailfilter.mail import maildir
from mailfilter.watch.watcher import Watcher, watched

log = logging.getLogger(__name__)

DRAIN_SECONDS = 60
LEDGER_PATIENCE = 3  # seconds; past it, mail goes on unjudged
_FIRST_ROUND_SECONDS = 5
_HOUSEWORK_SECONDS = 60
_PRUNE_SECONDS = 3600


def check(config: Config) -> None:
    """What is wrong only for a daemon."""
    if not config.listen and not any(account.watch for account in config.accounts.values()):
        raise ConfigError("the config has nothing to serve. Run `mailfilter init`, or add a [[listen]] table.")
    for listener in config.listen:
        place = delivery_place(listener.deliver) if listener.deliver else None
        owners = {name for name, account in config.accounts.items() if account.addresses} | {listener.account} - {None}
        if place and place.scheme == "maildir" and not owners:
            raise ConfigError(f"{listener.address} would refuse all mail. Give an account its addresses.")
        if place and place.scheme == "maildir" and len(owners) > 1 and "{account}" not in place.path:
            raise ConfigError(
                f"{listener.address} would put everyone's mail into one Maildir. Add {{account}} to deliver."
            )


def serve(site: Site) -> None:
    check(site.config)
    uvloop.run(Daemon(site).run())


def log_to_stderr() -> None:
    """The journal stamps each line itself, and takes its priority from a prefix (sd-daemon)."""
    for level, priority in ((logging.INFO, 6), (logging.WARNING, 4), (logging.ERROR, 3)):
        if "JOURNAL_STREAM" in os.environ:
            logging.addLevelName(level, f"<{priority}>")
    form = "%(levelname)s%(message)s" if "JOURNAL_STREAM" in os.environ else "%(asctime)s %(message)s"
    logging.basicConfig(format=form, datefmt="%Y-%m-%dT%H:%M:%S", level=logging.WARNING)
    logging.getLogger("mailfilter").setLevel(logging.INFO)
    for name in ("mail.log", "uvicorn"):  # they quote clients
        logging.getLogger(name).setLevel(logging.ERROR)


class Daemon:
    def __init__(self, site: Site) -> None:
        self._site = site
        self._gate = Gate(site)
        self._listeners = Listeners(self._gate, systemd.passed_sockets(), self._metrics)
        self._watchers: dict[str, Watcher] = {}

    async def run(self) -> None:
        loop, signals = asyncio.get_running_loop(), asyncio.Queue[int]()
        for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
            loop.add_signal_handler(number, signals.put_nowait, number)
        await asyncio.to_thread(self._start_watchers)
        await asyncio.to_thread(self._await_first_rounds)
        await self._listeners.serve(self._site.config.listen, self._listeners.bind_new(self._site.config.listen))
        chores = [asyncio.create_task(chore) for chore in (self._keep_house(), self._feed_watchdog())]
        log.info("ready")
        systemd.notify("READY=1")
        while await signals.get() == signal.SIGHUP:
            await self._reload()
        systemd.notify("STOPPING=1")
        chores[0].cancel()
        for watcher in self._watchers.values():
            watcher.stop()
        await self._listeners.serve((), {})
        await self._gate.drain(DRAIN_SECONDS)
        deadline = time.monotonic() + 10
        for watcher in self._watchers.values():
            watcher.join(max(deadline - time.monotonic(), 0))
        log.info("stopped")

    def _metrics(self) -> bytes:
        from mailfilter.web.metrics import exposition

        return exposition(
            journal.counts(),
            [time.time() - each.last_round for each in list(self._watchers.values()) if not each.stands_by],
        )

    async def _reload(self) -> None:
        systemd.notify("RELOADING=1", f"MONOTONIC_USEC={time.monotonic_ns() // 1000}")
        try:
            config = load_config(self._site.config_path)
            check(config)
            rules = load_rules(config)
            await asyncio.to_thread(Site, config, None)  # a dry run, which reads the word lists
            bound = self._listeners.bind_new(config.listen)
        except Exception as error:
            journal.count("failures", "reload")
            log.error(f"not reloaded, so the old config and rules stay: {journal.printable(str(error))}")
        else:
            self._site.configure(config, rules)
            await self._listeners.serve(config.listen, bound)
            await asyncio.to_thread(self._start_watchers)
            for name in {*config.accounts, *(account.name for account in self._site.loaded())}:
                with suppress(MailfilterError):  # with other settings for its models, it learns again here
                    await asyncio.to_thread(self._site.account, name)
            log.info("reloaded")
        systemd.notify("READY=1")

    def _start_watchers(self) -> None:
        """One whose settings are as they were goes on undisturbed, unless its login was refused."""
        config = self._site.config
        names = {*config.accounts, *(listener.account for listener in config.listen if listener.account)}
        places = {name: place for name in sorted(names) if (place := watched(config, name))}
        for name, watcher in list(self._watchers.items()):
            if watcher.is_refused or (watcher.place, watcher.settings) != (places.get(name), config.account(name)):
                self._watchers.pop(name).stop()
        for name in places.keys() - self._watchers.keys():
            if not config.account(name).watch:
                _prepare_maildir(places[name], name)
            self._watchers[name] = Watcher(self._site, name, places[name])
            self._watchers[name].start()

    def _await_first_rounds(self) -> None:
        """So that "ready" means that mail and moves from now on are new."""
        deadline = time.monotonic() + _FIRST_ROUND_SECONDS
        for watcher in self._watchers.values():
            watcher.tried.wait(max(deadline - time.monotonic(), 0))

    async def _keep_house(self) -> None:
        pruned: dict[str, float] = {}
        while True:
            await asyncio.sleep(_HOUSEWORK_SECONDS)
            for account in self._site.loaded():
                try:
                    if time.monotonic() - pruned.get(account.name, -_PRUNE_SECONDS) >= _PRUNE_SECONDS:
                        await asyncio.to_thread(forgetting.prune, account)
                        pruned[account.name] = time.monotonic()
                    await asyncio.to_thread(account.memory.save, SNAPSHOT_EVERY)
                except Exception as error:
                    cause, is_bug = journal.quoted(str(error), 300), not isinstance(error, MailfilterError)
                    log.error(f"housework failed account={account.name} cause={cause}", exc_info=is_bug)

    async def _feed_watchdog(self) -> None:
        while seconds := systemd.watchdog_seconds():
            counts = journal.counts()
            decided, failed = (
                sum(n for (name, _), n in counts.items() if name == kind) for kind in ("decisions", "failures")
            )
            systemd.notify("WATCHDOG=1", f"STATUS={decided} decisions, {failed} failures")
            await asyncio.sleep(seconds / 3)


def _prepare_maildir(place: Place, account: str) -> None:
    with suppress(OSError):  # the watcher reports it, and deliveries are deferred
        maildir.create(place.maildir(account))
