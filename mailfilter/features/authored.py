"""The features of what a message's author wrote, which are all that the starter model may see.

How a message travelled, whom it went to and what a list added to it would tell the starter's sources apart, and say
nothing of spam. So would a message's age, which is why every digit counts as 0, and https as http.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import NamedTuple
from zlib import crc32

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.disguises import undisguise, untagged
from mailfilter.features.signals import ATTACHMENT, authored_signals, is_authored
from mailfilter.features.text import MIX, Offsets, Words, distinct, words
from mailfilter.message.extract import Extract

ID_BITS = 24  # A feature is its place's number, then this many bits of hash.
PLACES = ("word", "in the subject", "in the sender's name", "in a link", "in the markup", "signal")
TEXT, SUBJECT, _, _, MARKUP, SIGNAL = range(len(PLACES))
_PLACE_BITS = np.array([*range(SIGNAL), TEXT, SIGNAL], np.uint32) << ID_BITS  # in the order of `_Layout.ids`
_NO_PAIRS = np.zeros(0, np.intp)
_DIGITS_AS_0 = bytes.maketrans(b"123456789", b"000000000")

# The starter's ham comes without attachments, so the kinds that anyone sends would all look like spam.
_RISKY_ATTACHMENTS = ("program", "archive", "document with macros", "web page")
_LIST_TAG = re.compile(r"\[[\w .-]{1,40}\]")
# These are the footers of Mailman 2 and 3, and of Google Groups. Each is bounded, so that it can hide little else.
_LIST_FOOTER = re.compile(
    r"_{20} [> ]{0,20}\S{1,60} mailing list(?: --)?(?:[> ]{1,20}\S{0,80}[@/]\S{0,120}){0,2}"
    r"|To unsubscribe (?:from this group and stop receiving emails from it, )?send an email to \S{1,100}"
    r"|You received this message because you are subscribed to the Google Groups \S{1,60} group"
    r"|To view this discussion (?:on the web )?visit \S{1,200}"
)
_FOOTER_MARKS = (" mailing list", "To unsubscribe ", "You received this ", "To view this ")
_LIST_LINK = re.compile(r"/listinfo/|groups\.google\.com/|mailto:")


class Authored(NamedTuple):
    """What a message's author wrote, hashed."""

    ids: NDArray[np.uint32]  # distinct and ascending
    # These are the distinct words of its subject and text that mark its language. Numbers and short words do not.
    words: NDArray[np.uint32]


class _Layout(NamedTuple):
    ids: NDArray[np.uint32]  # of each word as it occurs, then of each pair, then of each signal
    data: bytes
    found: Words
    counts: list[int]  # of the words in each place
    pairs: Offsets  # the words that make a pair with the next
    signals: list[str]


def authored_features(extract: Extract, found: Sequence[str] | None = None) -> Authored:
    """Hash what the author of a message wrote. `found` are its signals, if they are known already."""
    layout = _lay_out(extract, authored_signals(extract) if found is None else list(filter(is_authored, found)))
    in_text = layout.counts[TEXT]
    starts, ends = layout.found.starts[:in_text], layout.found.ends[:in_text]
    is_letter = np.frombuffer(layout.data, np.uint8).take(starts) > ord("9")
    return Authored(distinct(layout.ids), distinct(layout.ids[:in_text].compress(is_letter & (ends - starts > 2))))


def named_authored_features(extract: Extract) -> Iterator[tuple[int, str, str]]:
    """Give each feature with its kind and its text."""
    layout = _lay_out(extract, authored_signals(extract))
    places = np.repeat(range(SIGNAL), layout.counts).tolist()
    starts, ends = layout.found.starts.tolist(), layout.found.ends.tolist()
    spans = [*zip(places, starts, ends, strict=True), *((TEXT, starts[i], ends[i + 1]) for i in layout.pairs.tolist())]
    names = [(PLACES[place], layout.data[start:end].decode(errors="ignore")) for place, start, end in spans]
    names += [(PLACES[SIGNAL], signal) for signal in layout.signals]
    return ((feature, *name) for feature, name in zip(layout.ids.tolist(), names, strict=True))


def _lay_out(extract: Extract, signals: list[str]) -> _Layout:
    subject = _LIST_TAG.sub(" ", untagged(extract.subject))
    body = extract.sampled_text
    if any(mark in body for mark in _FOOTER_MARKS):  # Looking for these first is many times faster.
        body = _LIST_FOOTER.sub(" ", body)
    # A list that sends under its own address writes "Author via List".
    name = extract.headers.get("from", "").rpartition("<")[0].partition(" via ")[0]
    links = " ".join(target for target, _ in extract.links if not _LIST_LINK.search(target))
    subject, body, name = (undisguise(piece)[0] for piece in (subject, body, name))
    seen = (f"{subject} {body}", subject, name)
    pieces = [piece.lower().replace("https", "http").encode() for piece in (*seen, links, extract.markup)]
    data = b" ".join(pieces)
    found = words(data.translate(_DIGITS_AS_0))
    first_words = found.starts.searchsorted([0, *accumulate([len(piece) + 1 for piece in pieces])])
    counts = (first_words[1:] - first_words[:-1]).tolist()
    signals = [s for s in signals if not s.startswith(ATTACHMENT) or s.endswith(_RISKY_ATTACHMENTS)]
    named = np.array([crc32(signal.encode()) for signal in signals], np.uint64)
    pairs = _NO_PAIRS if seen[TEXT].isascii() else _pairs(data, found, counts[TEXT])
    of_pairs = found.hashes.take(pairs) * MIX + found.hashes.take(pairs + 1)
    hashes = np.concatenate((found.hashes, of_pairs, named)) * MIX >> np.uint64(64 - ID_BITS)
    ids = hashes.astype(np.uint32)
    ids |= _PLACE_BITS.repeat([*counts, len(pairs), len(signals)])
    return _Layout(ids, data, found, counts, pairs, signals)


def _pairs(data: bytes, found: Words, count: int) -> Offsets:
    """Find the Chinese and Japanese characters that another follows. Most of their words have two."""
    starts, ends = found.starts[:count], found.ends[:count]
    first_bytes = np.frombuffer(data, np.uint8).take(starts)
    is_unspaced = (first_bytes >= 0xE3) & (first_bytes <= 0xE9)  # These open U+3000 to U+9FFF in UTF-8.
    return np.flatnonzero(is_unspaced[:-1] & is_unspaced[1:] & (ends[:-1] == starts[1:]))
