"""The log and the counters. Whatever comes from mail passes through `printable` on its way to a person."""

import json
import threading
from bisect import bisect_left
from collections import Counter

LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)  # seconds

_lock = threading.Lock()
_counts = Counter[tuple[str, str]]()


def printable(text: str) -> str:
    """On one line, with nothing that a terminal would obey."""
    return text if text.isprintable() else "".join(c if c.isprintable() else " " for c in text)


def quoted(text: str, limit: int = 120) -> str:
    return json.dumps(printable(text[:limit]), ensure_ascii=False)


def count(name: str, label: str = "", amount: int = 1) -> int:
    """Returns the total so far. A label is one of our own few words, never anything from mail or a config."""
    with _lock:
        _counts[name, label] += amount
        return _counts[name, label]


def count_latency(seconds: float) -> None:
    count("latency", str(bisect_left(LATENCY_BOUNDS, seconds)))
    count("latency_microseconds", amount=round(seconds * 1e6))


def counts() -> dict[tuple[str, str], int]:
    with _lock:
        return dict(_counts)
