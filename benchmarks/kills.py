"""Kill the daemon, its workers and commands at random under load, and check that nothing is lost or invented.

Needs root, Dovecot and mbsync. The run is made of lives, each with a new ledger that starts in the oldest format.
The seed fixes the choices and the delays. Where a kill then lands also depends on the machine.
"""

import argparse
import gzip
import os
import random
import shutil
import signal
import smtplib
import subprocess
import tempfile
import threading
import time
from collections import Counter
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from benchmarks.corpora import table
from benchmarks.kill_checks import Promised, faults_in_mail, faults_in_the_ledger, has_released_lessons
from benchmarks.kill_sorting import OLD_MAIL, Sorted
from benchmarks.rivals import ask_spamd
from mailfilter.errors import StateError
from mailfilter.ledger.placements import State
from mailfilter.mailboxes import maildir_store
from mailfilter.message.reader import read
from mailfilter.service.service import Service
from tests.support.dialogue import listener, send
from tests.support.mail import GTUBE, message
from tests.support.programs import MAILFILTER, REPOSITORY, Home, free_port
from tests.support.proxy import Wire
from tests.support.servers import PASSWORD, Dovecot

KILLS_A_LIFE = 50
REST_SECONDS = 3  # mbsync runs several times in so long, and the watchers look at what it brings.
UNFINISHED = (State.NEW, State.MOVING, State.COPIED, State.SPARE)
RELEASED_LEDGER = gzip.decompress((REPOSITORY / "tests/ledger/format-1.sqlite.gz").read_bytes())
WEIGHTS = {"daemon": 8, "worker": 3, "digest": 2, "train": 2, "forget": 2, "old_mail": 1}
WORDS = [f"{one}{other}" for one in ("ka", "lo", "mi", "nu", "pe") for other in ("rat", "sol", "tin", "vu", "wex")]


class Life:
    """One ledger, one daemon with two workers, and one Dovecot, from the migration to a restore."""

    def __init__(self, stack, chance, counts):
        self.chance, self.counts, self.promised = chance, counts, Promised()
        path = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="mf-")))
        path.chmod(0o755)
        (disk := path / "disk").mkdir()
        # Where nothing may be mounted, the disk is never full, and the table says so.
        mounting = subprocess.run(["mount", "-t", "tmpfs", "-o", "size=200m", "tmpfs", disk], capture_output=True)
        self.ballast = None if mounting.returncode else disk / "ballast"
        if self.ballast:
            stack.callback(subprocess.run, ["umount", "--lazy", disk])
        self.home, self.mail = Home(path), disk / "mail"
        self.home.state = disk / "state"
        self.home.env["MAILFILTER_STATE"] = str(self.home.state)
        stack.callback((dovecot := Dovecot(path)).stop)
        self.bob, self.wire = dovecot.user("bob"), stack.enter_context(closing(Wire(dovecot.imap)))
        self.bob.create("Junk", "Work")
        self.smtp, self.spamd, self.daemon, self.kept = free_port(), free_port(), None, []
        stack.callback(self.kill_daemon)
        (path / "password").write_text(PASSWORD)
        self.sorted = Sorted(self, dovecot)
        self.home.config.write_text(
            'workers = 2\ndomains = ["example.org"]\n[digest]\nat = "00:00"\n'
            + listener("smtp", f"maildir:{self.mail}/{{account}}", f"127.0.0.1:{self.smtp}")
            + listener("spamd", address=f"127.0.0.1:{self.spamd}", extra="tell = true")
            + f'[accounts.bob]\nwatch = "imap://bob@127.0.0.1:{self.wire.port}"\npassword_file = "password"\n'
            + 'folders = { filing = "off" }\n'
            + "".join(f'[accounts.{name}]\ndigest = {{ at = "" }}\n' for name in ("told", "trained"))
            + self.sorted.config
        )
        self.recipient = self.new_recipient()

    def new_message(self, is_spam=False):
        text = " ".join(self.chance.choices(WORDS, k=40))
        return message(text[:20], f"{text} {GTUBE * is_spam}", f"{self.chance.choice(WORDS)}@example.net")

    def new_recipient(self):
        name = f"u{self.chance.getrandbits(32):x}@example.org"
        maildir_store.create(self.mail / name)
        return name

    def start_daemon(self):
        self.daemon = self.home.serve(wait=False, start_new_session=True)
        self.daemon.wait_for("listening protocol=spamd")

    def kill_daemon(self):
        if self.daemon and self.daemon.process.poll() is None:
            os.killpg(self.daemon.process.pid, signal.SIGKILL)
            self.daemon.process.wait()

    def kill_command(self, kind, arguments, has_begun, seconds):
        """Kill a command within so long of its beginning its work. Return whether it has finished instead."""
        silent = subprocess.DEVNULL
        command = [*MAILFILTER, *map(str, arguments)]
        with subprocess.Popen(command, env=self.home.env, stdout=silent, stderr=silent) as process:
            while process.poll() is None and not has_begun(process.pid):
                time.sleep(0.001)
            time.sleep(self.chance.uniform(0, seconds))
            process.kill()
        assert process.returncode in (0, -signal.SIGKILL, os.EX_TEMPFAIL), (arguments, process.returncode)
        self.counts[kind] += process.returncode == -signal.SIGKILL
        return process.returncode == 0

    def migrate(self):
        shutil.rmtree(self.home.state, ignore_errors=True)
        self.home.state.mkdir(0o700)
        (self.home.state / "ledger.sqlite").write_bytes(RELEASED_LEDGER)
        self.kill_command("migration", ["--account", "ann", "check", os.devnull], has_the_ledger_open, 0.03)
        self.counts["faults"] += not has_released_lessons(self.home)

    def deliver(self):
        raw, recipient = self.new_message(is_spam=self.chance.random() < 0.3), self.recipient
        self.promised.offered.add(raw)
        with suppress(OSError, smtplib.SMTPException):
            self.promised.delivered[send(self.smtp, raw, recipient)] = recipient

    def teach(self):
        raw, label = self.new_message(), self.chance.choice(["spam", "ham"])
        lesson = "told", read(raw).identity
        self.promised.possible[lesson] = label
        with suppress(OSError):
            if "DidSet" in ask_spamd(
                self.spamd, "TELL", raw, f"User: told\r\nMessage-class: {label}\r\nSet: local\r\n"
            ):
                self.promised.taught[lesson] = label

    def use_imap(self):
        """Two messages arrive for Bob, and he files one that the watcher has seen."""
        for is_spam in (True, False):
            raw = self.bob.append(self.new_message(is_spam))
            self.promised.places[raw] = "Junk" if is_spam else None
        self.kept.append(raw)
        oldest, is_seen = self.kept[0], False
        with suppress(StateError), closing(Service.open(self.home.config, self.home.state, 1)) as service:
            is_seen = service.account("bob").tables.placements.with_identity(read(oldest).identity)
        if is_seen:
            self.kept.remove(oldest)
            self.bob.move(oldest, "Work")
            self.promised.places[oldest] = "Work"

    def strike(self, kind):
        if kind in ("daemon", "worker"):
            self.use_imap()
            self.sorted.go_on()
            time.sleep(self.chance.uniform(0, 0.4))
        getattr(self, f"strike_{kind}")()

    def strike_daemon(self):
        if self.chance.random() < 0.2:
            self.wire.cut = self.chance.choice([b"MOVE", b"FETCH", b"SELECT"]), self.chance.choice(["before", "after"])
            self.counts["connections to be cut"] += 1
        if self.ballast and self.chance.random() < 0.15:
            with suppress(OSError), self.ballast.open("wb", buffering=0) as file:
                os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.ballast.parent).free - 50_000)
            time.sleep(self.chance.uniform(0.1, 0.5))
            self.counts["full disks"] += 1
        self.kill_daemon()
        self.counts["daemon"] += 1
        if self.ballast:
            self.ballast.unlink(missing_ok=True)
        self.start_daemon()

    def strike_worker(self):
        pid = self.daemon.process.pid
        with suppress(ProcessLookupError, IndexError):  # Both may be dead already.
            workers = Path(f"/proc/{pid}/task/{pid}/children").read_text().split()
            os.kill(int(self.chance.choice(workers)), signal.SIGKILL)
            self.counts["worker"] += 1

    def strike_digest(self):
        """New accounts get spam, and the daemon is killed as it comes to send their digests."""
        for _ in range(3):
            self.recipient = self.new_recipient()
            time.sleep(0.1)
        self.kill_daemon()
        self.start_daemon()
        deadline = time.monotonic() + 1
        while " digest " not in self.daemon.log and time.monotonic() < deadline:
            time.sleep(0.002)
        time.sleep(self.chance.uniform(0, 0.03))
        self.kill_daemon()
        self.counts.update(["daemon", "digest"])
        self.start_daemon()

    def strike_train(self):
        (folder := Path(tempfile.mkdtemp(dir=self.home.path), "Work")).mkdir()
        lessons = {}
        for number in range(60):
            (folder / f"{number}.eml").write_bytes(raw := self.new_message())
            lessons["trained", read(raw).identity] = "Work"
        self.promised.possible |= lessons
        arguments = ["--account", "trained", "train", folder]
        if self.kill_command("train", arguments, has_the_ledger_open, 0.4) or self.chance.random() < 0.3:
            self.home.run(*arguments)
            self.promised.taught |= lessons

    def strike_forget(self):
        lessons = [lesson for lesson in list(self.promised.taught) if lesson[0] == "told"][-5:]
        for lesson in lessons:
            del self.promised.taught[lesson]
        arguments = ["--account", "told", "forget", *(identity[:16] for _, identity in lessons)]
        if lessons and self.kill_command("forget", arguments, has_the_ledger_open, 0.3):
            for lesson in lessons:
                del self.promised.possible[lesson]

    def strike_old_mail(self):
        """The daemon is killed while it moves old mail. So is the command that has asked for that."""
        self.sorted.add_old_mail()
        silent, cleared = subprocess.DEVNULL, self.daemon.log.count("via=clearing")
        with subprocess.Popen([*MAILFILTER, *OLD_MAIL], env=self.home.env, stdout=silent, stderr=silent) as command:
            while command.poll() is None and self.daemon.log.count("via=clearing") == cleared:
                time.sleep(0.002)
            time.sleep(self.chance.uniform(0, 0.1))
            self.kill_daemon()
            command.kill()
        self.counts["old_mail"] += 1
        self.start_daemon()

    def restore(self):
        self.home.run("backup", backup := self.home.path / "backup")
        self.kill_command("restore", ["restore", "--yes", backup], has_the_ledger_open, 0.15)

    def check(self):
        """Wait until the watchers have been at rest for a while, and count what is wrong then.

        Under mbsync a message is in two folders in mid-move, so a look counts only if no move overlaps it.
        """
        deadline, at_rest_since = time.monotonic() + 90, time.monotonic()
        while True:
            faults = self.unfinished_moves() + self.faults() + self.unfinished_moves()
            if faults:
                at_rest_since = time.monotonic()
            if time.monotonic() > min(deadline, at_rest_since + REST_SECONDS):
                break
            time.sleep(0.1)
        for fault in faults:
            print(fault, flush=True)
        self.counts["faults"] += len(faults)

    def unfinished_moves(self):
        with closing(Service.open(self.home.config, self.home.state, 10)) as service:
            tables = [service.account(name).tables for name in ("bob", "cat", "dan")]
            found = [placement for one in tables for placement in one.placements.in_state(*UNFINISHED)]
            found += [request for one in tables for request in one.move_requests.oldest(10)]
        return [f"unfinished: {one}" for one in found]

    def faults(self):
        in_mail = faults_in_mail(self.promised, self.mail, self.bob) + self.sorted.faults()
        return in_mail + faults_in_the_ledger(self.promised, self.home)


def has_the_ledger_open(pid):
    with suppress(OSError):
        return any(os.readlink(link).endswith("ledger.sqlite") for link in Path(f"/proc/{pid}/fd").iterdir())
    return False


def repeating(work):
    """Do something again and again in a thread, and return what stops that."""
    stopping = threading.Event()

    def loop():
        while not stopping.wait(0.02):
            work()

    (thread := threading.Thread(target=loop)).start()
    return lambda: (stopping.set(), thread.join())


def kills_in(counts):
    return sum(counts[kind] for kind in (*WEIGHTS, "migration", "restore"))


def live(chance, counts, kills):
    """Live one life, with at least so many kills. A twelfth each go to the migration and to restoring."""
    end, few = kills_in(counts) + kills, max(kills // 12, 1)
    with ExitStack() as stack:
        life = Life(stack, chance, counts)
        for _ in range(few):
            life.migrate()
        life.start_daemon()
        life.daemon.wait_for('state="watching"', 3)
        stack.callback(repeating(life.sorted.sync))
        stop_delivering, stop_teaching = repeating(life.deliver), repeating(life.teach)
        stack.callback(stop_delivering)
        stack.callback(stop_teaching)
        for kind in WEIGHTS:
            life.strike(kind)
        while kills_in(counts) < end - few:
            life.strike(*chance.choices(list(WEIGHTS), WEIGHTS.values()))
        stop_teaching()  # A restore rightly loses the lessons that were taught after its backup.
        life.kill_daemon()
        life.start_daemon()
        life.check()
        goal = max(end, kills_in(counts) + 1)
        while kills_in(counts) < goal:
            life.restore()
        stop_delivering()
        life.check()
        life.sorted.count(counts)
        counts["faults"] += sum("Traceback" in daemon.log for daemon in life.home.daemons)
        counts["messages acknowledged"] += len(life.promised.delivered) + len(life.promised.places)
        counts["lessons acknowledged"] += len(life.promised.lessons)
        counts["digests sent"] += sum(daemon.log.count(" digest account=") for daemon in life.home.daemons)


def run(kills, seed=0):
    chance, counts = random.Random(seed), Counter(faults=0)
    while kills_in(counts) < kills:
        live(chance, counts, min(KILLS_A_LIFE, kills - kills_in(counts)))
    return counts


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--seed", type=int, default=0)
    found = run(**vars(parser.parse_args()))
    table(f"{kills_in(found)} kills", ["", "Count"], sorted(found.items()))
    raise SystemExit(bool(found["faults"]))
