"""Speaking to systemd: readiness, the watchdog, and the sockets that it holds for us (sd_notify, sd_listen_fds)."""

import os
import socket
from collections import defaultdict
from contextlib import suppress


def notify(*lines: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        with suppress(OSError), socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
            link.sendto("\n".join(lines).encode(), "\0" + address[1:] if address[0] == "@" else address)


def feed_watchdog(counts: dict[tuple[str, str], int]) -> None:
    if "WATCHDOG_USEC" in os.environ:
        decided, failed = (
            sum(n for (name, _), n in counts.items() if name == kind) for kind in ("decisions", "failures")
        )
        notify("WATCHDOG=1", f"STATUS={decided} decisions, {failed} failures")


def passed_sockets() -> dict[str, list[socket.socket]]:
    """By their FileDescriptorName. Call this once."""
    sockets = defaultdict(list)
    if os.environ.get("LISTEN_PID") == str(os.getpid()):
        names = os.environ.get("LISTEN_FDNAMES", "").split(":")
        for index in range(int(os.environ.get("LISTEN_FDS", "0"))):
            os.set_inheritable(3 + index, False)
            sockets[names[index] if index < len(names) and names[index] else "unknown"].append(
                socket.socket(fileno=3 + index)
            )
    return dict(sockets)
