"""Text to hashed words and byte 4-grams, in numpy."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Hashes = NDArray[np.uint64]
Offsets = NDArray[np.intp]

MIX = np.uint64(0x9E3779B97F4A7C15)  # odd, so multiplying by it spreads bits upwards and loses none
_MIX_TAIL = np.uint64(0xC2B2AE3D27D4EB4F)
_FIRST_BYTES = np.array([(1 << 8 * n) - 1 for n in range(9)], np.uint64)

# A byte's kind: 0 parts words, 1 is in a word, and 3 opens a three-byte character that is a word by itself.
# Those are the symbols, and the Chinese and Japanese characters, which have no spaces between them.
_KINDS = bytes(3 if 0xE2 <= b <= 0xE9 or b == 0xEF else b > 0x7F or chr(b).isalnum() or b in b"$'" for b in range(256))


class Words(NamedTuple):
    """The words of a text: where each starts and ends, and its hash."""

    starts: Offsets
    ends: Offsets
    hashes: Hashes


def words(data: bytes, stem: int = 0) -> Words:
    """Find each word of UTF-8 text, and hash it by its first and last eight bytes, or by its first `stem` alone."""
    padded = b" " + data + b"\0" * 8
    kinds = padded.translate(_KINDS)
    kind = np.frombuffer(kinds, np.uint8)
    if b"\3" in kinds:
        alone = np.flatnonzero(kind[1:] == 3)
        is_edge = kind[1:] != kind[:-1]
        is_edge[alone + 1], is_edge[alone + 3] = False, True
        is_edge[alone] = True
        edges = is_edge.nonzero()[0]
        is_word = kind[1:][edges[:-1]] > 0
        starts, ends = edges[:-1][is_word], edges[1:][is_word]
    else:
        edges = (kind[1:] != kind[:-1]).nonzero()[0]
        starts, ends = edges[::2], edges[1::2]
    eights: Hashes = np.ndarray((len(data) + 1,), "<u8", padded, 1, (1,))  # eights[i] is data[i : i + 8]
    lengths = np.minimum(ends - starts, stem or 8)
    masks = _FIRST_BYTES.take(lengths)
    hashes = (eights[starts] & masks) * MIX
    hashes ^= hashes >> np.uint64(29)
    if not stem:
        hashes += (eights[ends - lengths] & masks) * _MIX_TAIL
    return Words(starts, ends, hashes)


def distinct(ids: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Return the distinct numbers, ascending. This is several times faster than np.unique."""
    ids = np.sort(ids)
    is_first = np.ones(len(ids), bool)
    np.not_equal(ids[1:], ids[:-1], out=is_first[1:])
    return ids.compress(is_first)


def four_grams(data: bytes) -> NDArray[np.uint32]:
    """Return each run of four bytes as a number: item i is data[i : i + 4]."""
    return np.ndarray((max(len(data) - 3, 0),), "<u4", data, 0, (1,))
