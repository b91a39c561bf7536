"""From `init` to the first sorted message, on a large mailbox at the far end of a slow link. Needs root and Dovecot."""

import asyncio
import itertools
import os
import random
import re
import subprocess
import tempfile
import threading
import time
from contextlib import closing, suppress
from email.utils import formatdate
from pathlib import Path

from benchmarks.corpora import arguments, on_the_wire, table
from mailfilter.mailboxes import maildir_store
from mailfilter.mailboxes.exports.sources import in_index
from tests.support.mail import eventually
from tests.support.programs import Home, free_port
from tests.support.servers import PASSWORD, Dovecot

ROUND_TRIP = 0.05  # seconds
BYTES_A_SECOND = 100e6 / 8
ARRIVING = 10  # spam that the mailbox does not have yet
YEARS = 5 * 365 * 86400


class SlowLink:
    """A proxy that delays every byte by half a round trip, at a limited rate, and counts them."""

    def __init__(self, target):
        self.port, self.bytes, self._target = free_port(), {"up": 0, "down": 0}, target
        threading.Thread(target=asyncio.run, args=[self._serve()], daemon=True).start()

    async def _serve(self):
        await (await asyncio.start_server(self._relay, "127.0.0.1", self.port)).serve_forever()

    async def _relay(self, from_client, to_client):
        from_server, to_server = await asyncio.open_connection("127.0.0.1", self._target)
        await asyncio.gather(self._carry(from_client, to_server, "up"), self._carry(from_server, to_client, "down"))

    async def _carry(self, reader, writer, way):
        loop, free_at = asyncio.get_running_loop(), 0
        with suppress(ConnectionResetError):  # A reset ends the link, as a close does.
            while data := await reader.read(65536):
                self.bytes[way] += len(data)
                free_at = max(free_at + 1e-6, loop.time()) + len(data) / BYTES_A_SECOND
                loop.call_at(free_at + ROUND_TRIP / 2, writer.write, data)
        loop.call_at(max(free_at, loop.time()) + ROUND_TRIP, writer.close)


def fill(root, corpora):
    """Make 50,000 messages of real ones, each with an ID and a date of its own. Return their bytes."""

    def raws(index, label=None):
        listed = in_index(corpora / f"{index}.index")
        return [on_the_wire(found.load()) for found in listed if label in (None, found.folders[0])]

    talk, lists = raws("recent/talk"), raws("recent/driverdev", "ham")
    newsletters, receipts = raws("recent/notices", "Newsletters"), raws("recent/notices", "Receipts")
    # One in five is a shop's or a service's, which is most of a mailbox's bytes.
    mixed = talk + lists + 4 * raws("recent/notices")
    folders = {
        "INBOX": (15_000, mixed),
        "Archive": (17_000, mixed),
        "Sent": (3000, talk),
        "Trash": (1000, mixed),
        "Junk": (500, raws("recent/driverdev", "spam")[:-ARRIVING]),
        "Lists/Talk": (2000, talk),
        "Lists/Drivers": (3000, lists),
        "Newsletters": (1500, newsletters),
        "Receipts": (1000, receipts),
    }
    work = in_index(corpora / "enron/kaminski-v.index")
    for part in range(20):
        folders[f"Work/{part}"] = (300, [on_the_wire(found.load()) for found in work[part::20]])
    numbers, chance, total = itertools.count(), random.Random(0), 0
    for name, (count, pool) in folders.items():
        folder = maildir_store.create(root, name)
        for position in range(count):
            number, at = next(numbers), time.time() - YEARS * (1 - position / count)
            header, _, body = chance.choice(pool).partition(b"\r\n\r\n")
            header = re.sub(rb"(?im)^(Message-ID|Date):", rb"X-\1:", header)
            raw = f"Message-ID: <{number}@example.org>\r\nDate: {formatdate(at)}\r\n".encode() + header
            (path := folder / f"cur/{int(at)}.M{number}.host:2,S").write_bytes(raw + b"\r\n\r\n" + body)
            os.utime(path, (at, at))
            total += path.stat().st_size
    subprocess.run(["chown", "-R", "nobody:nogroup", root], check=True)
    return total


def main():
    corpora = arguments(__doc__).corpora
    with tempfile.TemporaryDirectory() as path, closing(Home(Path(path))) as home:
        home.path.chmod(0o755)
        dovecot = Dovecot(home.path)
        try:
            size = fill(dovecot.mail / "ann", corpora)
            user = dovecot.user()
            for flags, _, folder in user.client.list_folders():  # A server in use has its indexes.
                if b"\\Noselect" not in flags:
                    user.client.select_folder(folder, readonly=True)
            link = SlowLink(dovecot.imap)
            home.config.unlink()
            server, started = f"imap://ann@127.0.0.1:{link.port}", time.monotonic()
            print(
                home.text(
                    "init", "--address", "ann@example.org", "--server", server, "--password-command", f"echo {PASSWORD}"
                )
            )
            init_seconds, init_bytes = time.monotonic() - started, dict(link.bytes)
            home.serve().wait_for('state="watching"')
            junked = user.client.folder_status("Junk")[b"MESSAGES"]
            later = in_index(corpora / "recent/driverdev.index")
            for found in [found for found in later if found.folders == ("spam",)][-ARRIVING:]:
                user.append(on_the_wire(found.load()))
            eventually(lambda: user.client.folder_status("Junk")[b"MESSAGES"] > junked)
            row = [init_seconds, init_bytes["down"] / 1e6, init_bytes["up"] / 1e6, time.monotonic() - started]
        finally:
            dovecot.stop()
    heads = ["`init`, s", "MB down", "MB up", "Until the first message is sorted, s"]
    table(f"50,000 messages of {size / 1e6:.0f} MB, {ROUND_TRIP * 1000:.0f} ms away at 100 Mbit/s", heads, [row])


if __name__ == "__main__":
    main()
