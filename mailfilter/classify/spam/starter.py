"""The starter: a spam model that ships with the product, and judges where an account has not learned enough.

It is Naive Bayes in which each feature's log ratio has a fitted weight, since words are far from independent.
starter/README.md says what it is built from.
"""

import math
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classify.table import Arrays
from mailfilter.features.authored import Authored

SMOOTHING = 10  # what one message of an ordinary source counts
PADDING = 30  # features; a short message is judged as if it had so many more that say nothing
_MOST_OF_A_TERM = 1.0  # log odds; good mail also says "invoice" or "hello", so it takes many such words to junk

_FEWEST_WORDS = 4  # Fewer say nothing of a language.
# Between these shares of its words being known from good mail, a message comes to count as in that mail's language.
_UNKNOWN, _KNOWN = 0.55, 0.85


class Opinion(NamedTuple):
    """What the starter makes of a message."""

    score: float
    by_real_mail: float  # from 0 to 1: how far it knows the language from real good mail, which is English
    by_written_mail: float  # how far it knows it only from the model-written examples


class Starter:
    """A ham count, a spam count and a weight for each hashed feature that several messages had."""

    def __init__(self, arrays: Mapping[str, NDArray[np.generic]]) -> None:
        """Take what starter/build.py has made."""
        read: Arrays = dict(arrays)
        self.features_version = int(read["features_version"])
        self.prior = float(read["prior"])
        self._ids: NDArray[np.uint32] = read["ids"]
        self._in_ham = read["is_in_ham"], read["is_in_ham"] | read["is_in_written_ham"]
        self._terms = (read["weights"] * log_ratios(read["ham"], read["spam"])).astype(np.float32)

    def opinion(self, message: Authored) -> Opinion:
        """Score a message. Its language goes by the words that have counts, so made-up filler changes nothing."""
        rows = self._rows(message.words)
        shares = (int(np.count_nonzero(known.take(rows))) / max(len(rows), _FEWEST_WORDS) for known in self._in_ham)
        real, any_ham = (min(max((share - _UNKNOWN) / (_KNOWN - _UNKNOWN), 0), 1) for share in shares)
        return Opinion(self.prior + float(self.terms(message)[1].sum()), real, any_ham - real)

    def terms(self, message: Authored) -> tuple[NDArray[np.uint32], NDArray[np.float64]]:
        """Return those of a message's features that the starter has, and what each adds to the log odds."""
        rows = self._rows(message.ids)
        terms = self._terms.take(rows).astype(float) / math.sqrt(len(rows) + PADDING)
        return self._ids.take(rows), terms.clip(max=_MOST_OF_A_TERM)

    def _rows(self, ids: NDArray[np.uint32]) -> NDArray[np.intp]:
        rows = self._ids.searchsorted(ids)
        return rows.compress(self._ids.take(rows, mode="clip") == ids)


def log_ratios(ham: NDArray[np.uint32], spam: NDArray[np.uint32]) -> NDArray[np.float64]:
    """Return the logarithm of how much likelier each feature is in spam than in ham."""
    return np.asarray(np.log((spam + SMOOTHING) / spam.sum()) - np.log((ham + SMOOTHING) / ham.sum()))
