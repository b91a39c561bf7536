"""A site whose mail lies in Dovecot, in any form, and is watched over IMAP by a master user."""

import os
import re
import shutil
import signal
import smtplib
import urllib.parse

import pytest
import requests

from tests.support.dialogue import fields, listener, send
from tests.support.mail import SAMPLE, arriving, eventually, message
from tests.support.programs import REPOSITORY, free_port, snippet
from tests.support.servers import PASSWORD

COMPRESSED = "mail_plugins = $mail_plugins zlib\nplugin {\n zlib_save = gz\n }\n"
ALIAS = "virtual_alias_maps = inline:{sales@example.org=ann@example.org}"
STAFF = [f"{name}@example.org" for name in ("ann", "bob", "cat", "dan", "eve", "fay")]
CHOIR = (
    "The committee met on Tuesday and agreed the programme for the spring concert. Please look through the notes"
    " before the next rehearsal, and tell us which of the evenings would suit you: https://notes.example/spring"
)


class Site:
    """Postfix, our proxy, and Dovecot with the shipped Sieve scripts."""

    def __init__(self, home, start_dovecot, start_postfix, config="", store="", watch=None):
        self.home = home
        shutil.copytree(REPOSITORY / "rules", sieve := home.path / "sieve")
        scripts = snippet("dovecot-sieve", {"/etc/dovecot/sieve": sieve, "= 24": f"= {(lmtp := free_port())}"})
        self.dovecot = start_dovecot(store + scripts, master_user="master", special_use=False)
        (home.path / "master-password").write_text(PASSWORD)
        server = f"127.0.0.1:{self.dovecot.imap}"
        watch = watch or f'imap = "imap://{{account}}*master@{server}"\npassword_file = "master-password"'
        ports = {"10024": free_port(), ":24": f":{lmtp}"}
        self.daemon = home.serve(
            f'domains = ["example.org"]\n{config}\n[watch]\ninterval = 0.5\n{watch}\n'
            + snippet("lmtp-listener", ports)
            + listener("http", extra=f'sign_in = "imap://{{account}}@{server}"')
        )
        self.postfix = start_postfix(self.dovecot, snippet("postfix-lmtp", ports) + ALIAS)
        self.console = f"http://127.0.0.1:{self.daemon.port('http')}"

    def deliver(self, raw, *addresses):
        """Send a message, and return once it has landed."""
        send(self.postfix.port, raw, addresses)
        eventually(lambda: all(self.places(raw, addresses)))
        return raw

    def places(self, raw, addresses):
        users = [self.dovecot.user(address) for address in addresses]
        found = [" ".join(user.places(raw)) for user in users]
        for user in users:
            user.client.logout()
        return found

    def junk(self, raw, address):
        self.daemon.wait_for(f'account={address} state="watching"')
        user, lessons = self.dovecot.user(address), self.daemon.log.count(f"lesson account={address}")
        if not user.has_folder("Junk"):
            user.create("Junk")
        user.move(raw, "Junk")
        user.client.logout()
        self.daemon.wait_for(f"lesson account={address}", lessons + 1)


@pytest.fixture
def start_site(home, start_dovecot, start_postfix):
    return lambda *arguments, **options: Site(home, start_dovecot, start_postfix, *arguments, **options)


def test_mdbox_is_watched_over_imap_and_monitoring_goes_red(home, start_site):
    home.run("train", "--site", SAMPLE)
    site = start_site(store=f"mail_location = mdbox:{home.path}/mail/%n\n{COMPRESSED}")
    ann = STAFF[0]
    assert home.text("status", "--check") == "OK: sorting 0 accounts\n"
    assert site.places(site.deliver(arriving("prize"), ann), [ann]) == ["Junk"]
    assert "Junk" in site.dovecot.user().subscriptions()
    site.junk(site.deliver(arriving("choir"), ann), ann)
    assert site.places(site.deliver(arriving("choir"), ann), [ann]) == ["Junk"]
    assert home.text("status", "--check") == "OK: sorting 1 account\n"
    tested = home.text("doctor", "--send-test", "sales@example.org", "--server", f"127.0.0.1:{site.postfix.port}")
    assert "the lmtp listener has judged it, and it has landed in Junk" in tested

    site.daemon.process.send_signal(signal.SIGSTOP)
    assert "does not answer" in home.text("status", "--check", status=2)
    site.daemon.process.send_signal(signal.SIGCONT)

    site.dovecot.stop()
    eventually(lambda: requests.get(f"{site.console}/healthz").status_code == 503)
    assert "mailfilter_accounts_not_sorted 1.0" in requests.get(f"{site.console}/metrics").text
    assert home.text("status", "--check", status=2).startswith("CRITICAL: mail cannot be handed to")
    site.daemon.stop()
    assert "not running" in home.text("status", "--check", status=2)


def test_compressed_maildirs_are_named_as_the_cause_and_get_no_plain_file(home, start_site):
    (home.path / "example.org").symlink_to("mail")
    site = start_site(store=COMPRESSED, watch='maildirs = "{domain}/{user}"')
    site.deliver(arriving("choir"), ann := STAFF[0])
    site.daemon.wait_for("compressed or encrypted")
    assert re.match(f"CRITICAL: 1 of 1 .* {ann}: .*compressed or encrypted", home.text("status", "--check", status=2))
    assert "compressed or encrypted" in home.text("doctor", status=os.EX_CONFIG)
    assert "compressed or encrypted" in home.text("train", "--all", status=os.EX_UNAVAILABLE)
    home.run("--account", ann, "digest", "--send")
    files = list((home.path / "mail/ann").glob("[cn][ue][rw]/*"))
    assert [file.read_bytes()[:2] for file in files] == [b"\x1f\x8b"] * 2


def test_a_wave_follows_three_reports_and_an_administrator_pulls_a_message(home, start_site):
    home.run("train", "--site", SAMPLE)
    site = start_site("[spam]\nshare_lessons = true")
    site.deliver(message("Welcome"), *STAFF)
    site.daemon.wait_for('state="watching"', len(STAFF))
    wave = site.deliver(message("Spring concert", CHOIR, "office@first.example"), *STAFF)
    assert site.places(wave, STAFF) == ["INBOX"] * 6
    site.dovecot.user("fay").flag(wave, "\\Seen")
    for address in STAFF[:3]:
        site.junk(wave, address)
    eventually(lambda: site.places(wave, STAFF[3:]) == ["Junk", "Junk", "INBOX"])
    again = site.deliver(message("Spring concert", CHOIR, "desk@second.example"), *STAFF[3:])
    assert site.places(again, STAFF[3:]) == ["Junk"] * 3

    leaked = site.deliver(arriving("friend"), *STAFF[:3])
    message_id = home.json("--account", STAFF[0], "log", fields(leaked)["Message-ID"])[0]["id"]
    preview = home.text("--account", STAFF[0], "pull", message_id, stdin=b"n\n")
    assert (preview.count("in Inbox, unread"), site.places(leaked, STAFF[:3])) == (3, ["INBOX"] * 3)
    home.run("--account", STAFF[0], "pull", message_id, "--yes")
    assert site.places(leaked, STAFF[:3]) == ["Junk"] * 3
    home.run("--account", STAFF[0], "pull", message_id, "--undo", "--yes")
    assert site.places(leaked, STAFF[:3]) == ["INBOX"] * 3


def test_users_sign_in_with_their_mail_password_and_guessing_is_slowed(start_site):
    site = start_site()
    site.deliver(message("For Ann alone"), STAFF[0])
    site.deliver(message("For Bob alone"), STAFF[1])

    def sign_in(address, password):
        form = urllib.parse.urlencode({"address": address, "password": password})
        kind = {"Content-Type": "application/x-www-form-urlencoded"}
        return (browser := requests.Session()).post(f"{site.console}/sign-in", form, headers=kind).status_code, browser

    status, browser = sign_in("Ann@example.org", PASSWORD)
    assert (status, re.findall(r"For (\w+) alone", browser.get(f"{site.console}/").text)[:1]) == (200, ["Ann"])
    assert "For Bob" not in browser.get(f"{site.console}/?account={STAFF[1]}").text
    assert [sign_in(name, PASSWORD)[0] for name in ("bob@example.org*master", "bob@example.net")] == [401, 401]
    assert [sign_in(STAFF[1], "guess")[0] for _ in range(6)] == [401] * 5 + [429]
    assert (sign_in(STAFF[1], PASSWORD)[0], sign_in(STAFF[0], PASSWORD)[0]) == (429, 200)
    assert PASSWORD not in site.daemon.log


def test_one_full_mailbox_gives_nobody_else_a_second_copy_and_the_log_says_why(home, start_dovecot):
    quota = "mail_plugins = $mail_plugins quota\nplugin {\n quota = maildir\n quota_rule = *:storage=20K\n }\n"
    dovecot = start_dovecot(quota + "quota_full_tempfail = yes")
    ann, bob = dovecot.user("ann"), dovecot.user("bob")
    filler = bob.append(message(body="x" * 19_000))
    daemon = home.serve('domains = ["example.org"]\n' + listener("smtp", f"lmtp://127.0.0.1:{dovecot.lmtp}"))
    raw = message(body="y\n" * 2000)
    for _ in range(3):
        with pytest.raises(smtplib.SMTPDataError, match=r"452.*1 of 2 recipients; the others have the message"):
            send(daemon.port("smtp"), raw, STAFF[:2])
    summary = home.json("--account", STAFF[1], "log", "-n", 1)[0]["summary"]
    assert re.match(r"Not delivered: the next hop said: 452 .*Quota exceeded", summary)
    send(daemon.port("smtp"), raw, STAFF[0])  # The mail server may also try each recipient alone.
    bob.delete(filler)
    send(daemon.port("smtp"), raw, STAFF[:2])
    assert (ann.places(raw), bob.places(raw)) == (["INBOX"], ["INBOX"])
