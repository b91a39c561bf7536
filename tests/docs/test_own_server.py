"""The walk-through for a mail server, with its own config, against real Postfix and Dovecot."""

import mailbox
import re
import shutil
import time
from contextlib import closing

from tests.support.dialogue import send
from tests.support.mail import SAMPLE, arriving, eventually
from tests.support.programs import REPOSITORY, free_port, snippet
from tests.support.walkthrough import Walkthrough

PAGE = "own-server.md"
ANN = "ann@example.org"
# Times, IDs, odds and confidences differ from run to run, or with each new fit of the models.
# "Marked" becomes "Junked" or "Filed" whenever the watcher has looked. `deliver` checks where each message lies.
VARYING = r"Marked (?:as spam|for)|\d{4}-\d\d-\d\d \d\d:\d\d  [0-9a-f]{10}|(?<=am )[\d.]+:[\d.]+\)|\d+% sure"


def fill_with_sorted_mail(user):
    for folder in ("Inbox", "Junk", "Receipts"):
        if folder != "Inbox":
            user.create(folder)
        with closing(mailbox.mbox(SAMPLE / f"{folder}.mbox", create=False)) as sample:
            for key in sample.keys():  # noqa: SIM118 (A mailbox iterates over its messages.)
                user.append(sample.get_bytes(key), folder.replace("Inbox", "INBOX"), ["\\Seen"], time.time() - 1e6)


def test_an_administrator_gets_from_the_package_to_sorted_mail(home, start_dovecot, start_postfix):
    text = (REPOSITORY / "docs" / PAGE).read_text()
    assert snippet("own-server-dovecot") == snippet("dovecot-sieve") + snippet("dovecot-master")
    shutil.copytree(REPOSITORY / "rules", home.path / "sieve")
    (home.path / "secrets").mkdir()
    (home.path / "secrets/master").write_text("sesame\n")
    (home.path / "master-users").write_text("mailfilter:{PLAIN}sesame\n")

    lmtp = free_port()
    lines = snippet("own-server-dovecot", {"/etc/dovecot": home.path, "= 24": f"= {lmtp}"})
    dovecot = start_dovecot(lines, special_use=False)
    fill_with_sorted_mail(ann := dovecot.user("ann"))
    ports = {".1:10024": f".1:{free_port()}", ".1:24": f".1:{lmtp}", ".1:143": f".1:{dovecot.imap}"}
    daemon = home.serve(snippet("own-server-config", ports))
    [transport] = re.findall(r"^postconf '(.*)'$", text, re.MULTILINE)
    postfix = start_postfix(dovecot, transport.replace(".1:10024", ports[".1:10024"]))

    def deliver(kind, folder):
        raw = send(postfix.port, arriving(kind), ANN)
        assert eventually(lambda: ann.places(raw)) == [folder]
        return raw

    places = {"/etc/mailfilter": home.path, "/var/lib/mailfilter": home.state, ".1:25": f".1:{postfix.port}"}
    walk = Walkthrough(PAGE, home, dict.fromkeys(re.findall(VARYING, text), "...") | ports | places)
    walk.run(2)
    daemon.wait_for(f'account={ANN} state="watching"')
    deliver("prize", "Junk")
    deliver("order", "Receipts")
    choir = deliver("choir", "INBOX")
    walk.run()
    ann.move(choir, "Junk")
    daemon.wait_for(f"lesson account={ANN}")
    deliver("choir-again", "Junk")
    walk.run(2)
    assert not walk.steps
