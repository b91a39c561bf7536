"""Several processes on the same sockets and the same ledger. One that dies or hangs is replaced."""

import logging
import mmap
import os
import signal
import socket
import time
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

import msgspec

from mailfilter.daemon import systemd
from mailfilter.errors import MailfilterError

log = logging.getLogger(__name__)

BEAT_SECONDS = 0.25
_SILENCE_SECONDS = 60  # after which a worker is taken to hang
_RESTART_SECONDS = 1  # so that one that cannot start does not spin
_SLOT = 16 * 1024
_SIGNALS = {signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGCHLD}

Counts = dict[tuple[str, str], int]


class Board:
    """Memory that all workers share. Each writes its heartbeat and its counts into a slot of its own."""

    def __init__(self, workers: int) -> None:
        self._memory, self._workers = mmap.mmap(-1, workers * _SLOT), workers
        self._last: dict[int, tuple[float, Counts]] = {}

    def post(self, slot: int, counts: Counts, beat: float) -> None:
        data = msgspec.msgpack.encode((beat, list(counts.items())))
        self._memory[slot * _SLOT : slot * _SLOT + 2 + len(data)] = len(data).to_bytes(2) + data

    def read(self, slot: int) -> tuple[float, Counts]:
        data = self._memory[slot * _SLOT : (slot + 1) * _SLOT]
        with suppress(msgspec.DecodeError):  # not written yet, or being written just now
            beat, items = msgspec.msgpack.decode(
                data[2 : 2 + int.from_bytes(data[:2])], type=tuple[float, list[tuple[tuple[str, str], int]]]
            )
            self._last[slot] = beat, dict(items)
        return self._last.get(slot, (0, {}))

    def totals(self) -> Counts:
        return sum((Counter(self.read(slot)[1]) for slot in range(self._workers)), Counter())


class Crew(NamedTuple):
    """What a worker is told."""

    slot: int  # the first also runs the watchers and the console
    board: Board
    sockets: dict[str, list[socket.socket]]  # by address
    supervisor: int


def supervise(count: int, sockets: dict[str, list[socket.socket]], work: Callable[[Crew], None]) -> None:
    board, own = Board(count), os.getpid()
    signal.pthread_sigmask(signal.SIG_BLOCK, _SIGNALS)
    children: dict[int, int] = {}  # process to slot
    started, is_ready, stopping = [-1.0 * _RESTART_SECONDS] * count, False, False
    while children or not stopping:
        now = time.monotonic()
        for slot in set(range(count)) - set(children.values()) if not stopping else ():
            if now - started[slot] >= _RESTART_SECONDS:
                board.post(slot, board.read(slot)[1], 0)
                started[slot], children[_fork(work, Crew(slot, board, sockets, own))] = now, slot
        received = signal.sigtimedwait(_SIGNALS, BEAT_SECONDS)
        if received and received.si_signo != signal.SIGCHLD:
            if received.si_signo != signal.SIGHUP:
                stopping = True
                systemd.notify("STOPPING=1")
                for each in (each for own_sockets in sockets.values() for each in own_sockets):
                    each.close()
            for process in children:
                os.kill(process, signal.SIGTERM if stopping else signal.SIGHUP)
        for process, slot in list(children.items()):
            if (ended := os.waitpid(process, os.WNOHANG))[0]:
                del children[process]
                if not stopping:
                    log.error(f"worker ended slot={slot} status={os.waitstatus_to_exitcode(ended[1])}, and is replaced")
            elif 0 < board.read(slot)[0] < now - _SILENCE_SECONDS:
                os.kill(process, signal.SIGKILL)
        if not is_ready and all(board.read(slot)[0] for slot in range(count)):
            is_ready = True
            log.info("ready")
            systemd.notify("READY=1")
        if is_ready:
            systemd.feed_watchdog(board.totals())


def _fork(work: Callable[[Crew], None], crew: Crew) -> int:
    if process := os.fork():
        return process
    status = os.EX_SOFTWARE
    try:
        os.environ.pop("NOTIFY_SOCKET", None)  # the supervisor speaks for all
        signal.signal(signal.SIGHUP, signal.SIG_IGN)  # until it is ready to reload
        signal.pthread_sigmask(signal.SIG_UNBLOCK, _SIGNALS)
        log.info(f"worker started slot={crew.slot} pid={os.getpid()}")
        work(crew)
        status = 0
    except Exception as error:
        log.error(f"worker failed slot={crew.slot} cause={error}", exc_info=not isinstance(error, MailfilterError))
    finally:
        os._exit(status)
