"""Many accounts, several workers, and several nodes on PostgreSQL."""

import os
import re
import shutil
import signal
import smtplib
import threading
import time
import urllib.request
from contextlib import closing, suppress

import pytest

from mailfilter.engine import forgetting, history, training
from mailfilter.engine.explain import explain
from mailfilter.engine.site import Site
from mailfilter.engine.values import Labels
from mailfilter.errors import StateError
from mailfilter.mail import maildir
from mailfilter.mail.reader import read
from mailfilter.mail.sources import find
from mailfilter.store import transfer
from tests.support.dialogue import ANN, delivered, fields, listener, send
from tests.support.mail import SAMPLE, arriving, eventually, message
from tests.support.programs import Home, is_listening
from tests.support.servers import Postgres, require


def verdict(account, kind):
    return account.judge(read(arriving(kind))).decision.verdict


def test_the_site_gives_a_new_account_its_odds_and_its_own_lessons_take_over(home, open_account):
    home.run("train", "--site", SAMPLE)
    ann, bob = open_account("ann"), open_account("bob")
    assert (verdict(ann, "phish"), verdict(ann, "order"), "junked" in str(history.status(ann).needs)) == (
        "spam",
        "ham",
        False,
    )
    before = bob.judge(probe := read(arriving("phish"))).decision
    for _ in range(2):
        ann.teach(read(arriving("phish")), Labels(False))
        ann.teach(read(arriving("choir")), Labels(True))
    assert (verdict(ann, "phish"), verdict(ann, "choir-again"), verdict(ann, "prize")) == ("ham", "spam", "spam")
    assert bob.judge(probe).decision == before
    why = explain(ann, read(arriving("order")))
    assert (why.neighbours, why.folders) == ((), ())
    assert why.prior + sum(push.log_odds for push in why.pushes) == pytest.approx(why.decision.log_odds, abs=1e-3)


def test_one_rescue_is_enough_beside_the_site(home, open_account):
    home.run("train", "--site", SAMPLE)
    (ann := open_account()).teach(read(arriving("phish")), Labels(False))
    assert verdict(ann, "phish") != "spam"


def test_lessons_of_spam_alone_junk_no_ham_beside_the_site(home, open_account):
    """They all have the marks of this mailbox's own server, which the site has never seen."""
    home.run("train", "--site", SAMPLE)
    ann, hops = open_account(), b"".join(b"X-Hop-%d: our own relay, number %d\r\n" % (n, n) for n in range(30))
    for found in find(str(SAMPLE / "Newsletters.mbox")):
        ann.teach(read(hops + found.load()), Labels(True))
    kinds = ("order", "flight", "review", "friend", "choir")
    assert "spam" not in {ann.judge(read(hops + arriving(kind))).decision.verdict for kind in kinds}


def test_shared_lessons_reach_others_and_go_with_the_account(home, open_account):
    home.run("train", "--site", SAMPLE)
    ann, bob = open_account("ann", "[accounts.ann.spam]\nshare_lessons = true"), open_account("bob")
    before = bob.judge(probe := read(arriving("choir-again"))).decision.log_odds
    ann.teach(read(arriving("choir")), Labels(True))
    assert bob.judge(probe).decision.log_odds > before + 3
    home.run("accounts", "erase", "ann", "--yes")
    assert bob.judge(probe).decision.log_odds == before


def test_accounts_are_made_by_real_deliveries_alone(home):
    require("spamc")
    home.run("train", "--site", SAMPLE)
    maildir.create(home.path / "mail/kim@example.org")
    config = (
        'domains = ["Example.org"]\n'
        + listener("smtp", "maildir:mail/{account}")
        + listener("spamd", address="localhost:0", extra="tell = true")
    )
    daemon = home.serve(config)
    send(daemon.port("smtp"), arriving("prize"), "KIM+x@example.org")
    with pytest.raises(smtplib.SMTPRecipientsRefused):
        send(daemon.port("smtp"), message(), ["made-up@example.org", "../kim@example.org", "kim@example.net"])
    spamc = f"spamc -x -d 127.0.0.1 -p {daemon.port('spamd')} -u made-up@example.org"
    (file := home.path / "m").write_bytes(arriving("prize"))
    assert [os.waitstatus_to_exitcode(os.system(f"{spamc} {how} < {file}")) != 0 for how in ("-c", "-L spam")] == [
        True,
        True,
    ]
    assert [folder for folder, _ in delivered(home.path / "mail/kim@example.org")] == ["Junk"]
    assert [each["name"] for each in home.json("accounts", "list")] == ["kim@example.org"]
    assert [path.name for path in (home.path / "mail").iterdir()] == ["kim@example.org"]


@pytest.mark.usefixtures("either_ledger")
def test_accounts_with_no_entry_learn_from_moves_in_their_maildirs(home, open_account):
    roots = [maildir.create(home.path / f"mail/example.org/{name}") for name in ("kim", "lee")]
    daemon = home.serve('domains = ["example.org"]\n' + listener("smtp", "maildir:mail/{domain}/{user}"))
    raw = send(daemon.port("smtp"), arriving("choir"), ["kim@example.org", "lee@example.org"])
    drag(roots[0], raw, "Choir")
    kim, lee = open_account("kim@example.org"), open_account("lee@example.org")
    assert eventually(lambda: kim.taught(read(raw).identity)) == Labels(False, ("Choir",))
    assert lee.taught(read(raw).identity) is None


def test_maildirs_that_another_program_delivers_into_are_watched_too(home, open_account):
    root = maildir.create(home.path / "mail/kim@example.org")
    config = 'domains = ["example.org"]\n[watch]\nmaildirs = "mail/{account}"\n' + listener("spamd")
    kim = open_account("kim@example.org", config)
    maildir.deliver(root, "1", [raw := home.run("--account", kim.name, "filter", stdin=arriving("prize")).stdout])
    home.serve().wait_for('state="watching"')
    drag(root, raw, "Junk")
    assert eventually(lambda: kim.taught(read(raw).identity)) == Labels(True)


def test_a_budget_below_two_models_spoils_neither(trained, open_account):
    trained.run("train", "--site", SAMPLE)
    ann, probe = open_account(config="[limits]\nmodel_bytes = 1"), read(arriving("choir-again"))
    for number in range(60):
        ann.teach(probe, Labels(number % 2 == 0))
    before = ann.judge(probe).decision
    shutil.rmtree(trained.state / "snapshots")
    assert open_account(config="").judge(probe).decision == before


def test_replaced_lessons_expire_though_the_account_is_not_loaded(ann, open_account, monkeypatch):
    mail, later = read(arriving("choir")), time.time() + 31 * 86400
    for spam in (True, False):
        ann.teach(mail, Labels(spam))
    monkeypatch.setattr(time, "time", lambda: later)
    forgetting.prune(open_account())
    assert ann.memory.database.query("SELECT count(*) FROM lessons WHERE ended IS NOT NULL") == [(0,)]


def test_models_leave_memory_under_the_budget_and_come_back_the_same(home):
    home.config.write_text("[limits]\nmodel_bytes = 40_000_000")
    site, probe, first = Site.open(home.config, home.state), read(arriving("order")), []
    for name in "abcde":
        training.train(site.account(name), [str(SAMPLE / "Receipts.mbox"), str(SAMPLE / "Junk.mbox")])
        first.append(site.account(name).judge(probe).decision)
    assert [site.account(name).judge(probe).decision for name in "abcde"] == first
    assert sorted(account.name for account in site.loaded() if account.memory.size) == ["d", "e"]


@pytest.mark.usefixtures("either_ledger")
def test_an_account_is_exported_erased_wholly_and_imported(trained, ann):
    trained.run("filter", stdin=(raw := arriving("choir")))
    trained.run("web")
    before = trained.json("check", stdin=raw), trained.json("log")
    trained.run("accounts", "export", "ann", trained.path / "ann.export")
    trained.run("accounts", "erase", "ann", "--yes")
    tables = [*transfer.TABLES, "accounts", "decision_samples"]
    assert {ann.memory.database.query(f"SELECT count(*) FROM {table}")[0][0] for table in tables} == {0}
    assert (list(trained.state.glob("snapshots/*")), verdict(ann, "prize")) == ([], "ham")
    assert not any(read(raw).subject.encode() in file.read_bytes() for file in trained.state.glob("ledger*"))
    trained.run("accounts", "import", "anna", trained.path / "ann.export")
    trained.run("accounts", "import", "anna", trained.path / "ann.export", status=os.EX_USAGE)
    assert (trained.json("check", "--account", "anna", stdin=raw), trained.json("log", "--account", "anna")) == before


def test_a_copy_leaves_out_no_table_and_no_column(ann):
    query = ann.memory.database.query
    tables = {name for (name,) in query("SELECT name FROM sqlite_master WHERE type = 'table'")}
    assert tables == {*transfer.TABLES, "accounts", "decision_samples"}
    for table, columns in transfer.TABLES.items():
        assert {row[1] for row in query(f"PRAGMA table_info({table})")} - {"account", "id"} == set(
            columns.split(", ")
        ) - {"id"}


def test_a_ledger_goes_to_postgresql_and_back_with_the_same_scores(trained, postgres):
    url, new = postgres.new_database(), SAMPLE / ".arriving"
    trained.run("learn", "--folder", "Choir", stdin=arriving("choir"))
    before = trained.json("check", new)
    trained.run("copy-ledger", url)
    trained.run("copy-ledger", url, status=os.EX_USAGE)
    trained.config.write_text(f'ledger = "{url}"')
    assert trained.json("check", new, "--state", trained.path / "cache") == before
    trained.run("copy-ledger", trained.path / "back")
    trained.config.write_text("")
    assert trained.json("check", new, "--state", trained.path / "back") == before


@pytest.mark.usefixtures("either_ledger")
def test_lessons_from_many_writers_at_once_are_all_seen(trained, open_account):
    accounts = [open_account() for _ in range(3)]

    def teach(account, labels):
        with closing(account.memory.database):
            for _ in range(15):
                account.teach(read(arriving("choir")), labels)

    threads = [
        threading.Thread(target=teach, args=pair)
        for pair in zip(accounts, (Labels(True), Labels(False), Labels(False, ("A",))), strict=True)
    ]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    probe = read(arriving("choir-again"))
    assert len({account.judge(probe).decision for account in [*accounts, open_account()]}) == 1
    assert history.status(accounts[0]).spam == 85


def test_a_worker_that_dies_is_replaced_and_the_counts_are_everyones(trained):
    daemon = trained.serve(
        "workers = 2\n" + listener("smtp", "maildir:mail") + listener("http", address="localhost:0") + ANN
    )
    port, metrics = daemon.port("smtp"), f"http://127.0.0.1:{daemon.port('http')}/metrics"
    for total, slot in enumerate((0, 1), 1):
        for _ in range(10):
            send(port, arriving("prize"))
        eventually(lambda n=total: b'{outcome="spam"} %d0.0' % n in urllib.request.urlopen(metrics).read())
        os.kill(int(re.search(rf"started slot={slot} pid=(\d+)", daemon.log)[1]), signal.SIGKILL)
        daemon.wait_for("protocol=smtp", 2 + total)
    daemon.process.send_signal(signal.SIGHUP)
    daemon.wait_for(" reloaded", 2)
    assert (daemon.stop(), is_listening(port), len(delivered(trained.path / "mail"))) == (0, False, 20)
    orphaned = trained.serve()
    orphaned.stop(signal.SIGKILL)
    eventually(lambda: orphaned.log.count(" stopped") == 2)


@pytest.fixture
def nodes(home):
    """Two homes on one database of their own, which watch one Maildir."""
    server = Postgres(home.path)
    (home.path / "other").mkdir()
    with closing(Home(home.path / "other")) as other:
        config = f'ledger = "{server.new_database()}"\n' + listener("smtp", f"maildir:{home.path}/mail") + ANN
        home.config.write_text(config)
        home.run("train", SAMPLE)
        yield server, home.serve(), other.serve(config), Site.open(other.config, other.state).account()
    home.close()
    server.stop()


def drag(root, raw, folder):
    [file] = [path for path in root.rglob("*") if path.is_file() and path.read_bytes().endswith(raw)]
    file.rename(maildir.create(root, folder) / "cur" / file.name)


def test_one_node_watches_and_the_other_takes_over(home, nodes):
    _, first, second, account = nodes
    raw = send(second.port("smtp"), arriving("choir"))
    assert ['state="watching"' in node.log for node in (first, second)] == [True, False]
    first.stop(signal.SIGKILL)
    drag(home.path / "mail", raw, "Junk")
    assert eventually(lambda: account.taught(read(raw).identity)) == Labels(True)


def test_while_the_database_is_away_mail_is_judged_and_no_move_is_forgotten(home, nodes):
    server, first, _, account = nodes
    raw = send(first.port("smtp"), arriving("choir"))
    before = account.judge(probe := read(arriving("order"))).decision
    account.memory.save(0)
    account.memory.unload()
    server.stop()
    assert account.judge(probe).decision == before
    drag(home.path / "mail", raw, "Work")
    spam = send(first.port("smtp"), arriving("prize"))
    assert [
        (folder, fields(data)["X-Spam-Flag"]) for folder, data in delivered(home.path / "mail") if data.endswith(spam)
    ] == [("Junk", "YES")]
    with pytest.raises(StateError):
        account.teach(read(message()), Labels(True))
    server.start()

    def taught():
        with suppress(StateError):
            return account.taught(read(raw).identity)

    assert eventually(taught, 60) == Labels(False, ("Work",))
