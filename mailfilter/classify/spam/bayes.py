"""Naive Bayes over present-or-absent features, in integer counts so that a lesson can be subtracted exactly."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classify.spam import views
from mailfilter.classify.spam.counts import FEATURES, Counts, Pairs
from mailfilter.classify.spam.views import Scores
from mailfilter.classify.table import Arrays
from mailfilter.features.spam import BODY, HEADER, VIEWS, Features

UNIT = 256  # the count that a wholly surprising lesson adds
SMOOTHING = UNIT  # less trusts rare features more: quicker to learn, and quicker to believe a wrong label
MARGIN = 1.0  # a lesson still teaches until its view is right by about this much
SHARPNESS = 1.5
SHARED = 0.4  # how much a view's surprise is eased when the other views are right
LARGER_CLASS_SHARE = 0.37  # both classes are scaled to a total between theirs, this far towards the larger
EMPHASIS = 0.5  # lifts the few telling features over the many faint ones
USUAL_SIZES = (1000, 1000, 100, 200)  # features in each view
LENGTH_POWER = 0.65  # at 0.5 a long message would seem surer than a short one of the same kind
LONE_SPAM = 5  # beside another model, so many spam lessons count in full for each of ham
OWN_HAM = 3  # what our ham weighs beside another model's, so that one rescue outweighs its spam of that kind


_ZERO = np.zeros(1, np.float32)


class PriorCounts(NamedTuple):
    """Another model's counts for one message, which are added to ours as if they were earlier lessons."""

    pairs: Pairs
    totals: list[list[int]]
    share: float = 1


class Novelty(NamedTuple):
    """The shares of a message's features that no lesson has had, and that no ham has."""

    header: float = 1
    body: float = 1
    header_to_ham: float = 1
    body_to_ham: float = 1


class Bayes:
    """The spam model: a ham count and a spam count for each hashed feature."""

    is_calibrated = True  # Its score is fitted to the account's record, and can build on another model's counts.

    def __init__(self, arrays: Arrays | None = None) -> None:
        """Start empty, or from what `export` gave."""
        self.counts = Counts(arrays)
        self._totals = [[0, 0] for _ in VIEWS]
        self.lessons = [0, 0]  # of ham and of spam
        self._table: NDArray[np.float32] | None = None  # every feature's log ratio, until the next lesson
        self._seen: NDArray[np.uint8] | None = None  # likewise, which classes have had each feature
        self._last: tuple[Features, Pairs] | None = None
        if arrays is not None:
            *self._totals, self.lessons = arrays["totals"].tolist()
        self._scales = _class_scales(self._totals)

    @property
    def size(self) -> int:
        """The bytes that the model takes."""
        return self.counts.size + (0 if self._table is None else self._table.nbytes + FEATURES)

    @property
    def has_evidence(self) -> bool:
        """Whether it has been taught both spam and ham."""
        return all(self.lessons)

    def export(self) -> Arrays:
        """Return the counts that are not 0."""
        return self.counts.export() | {"totals": np.array([*self._totals, self.lessons])}

    def tabulate(self) -> None:
        """Work out every log ratio at once. That takes 10 MiB, and pays off over some hundreds of messages."""
        if self._table is None and self.has_evidence:
            self._table = self.counts.mapped(self._ratios_in_views)
            self._seen = self.counts.mapped(lambda pairs, _: _classes_in(pairs))

    def prior_counts(self, features: Features) -> PriorCounts:
        """Return our counts of a message's features, for another model to build on."""
        return PriorCounts(self.counts.of(features.ids), [list(pair) for pair in self._totals])

    def log_ratios(self, features: Features, prior: PriorCounts | None = None) -> NDArray[np.float32]:
        """Return for each feature r·|r|^EMPHASIS, where r = ln((s + k) / (h + k))."""
        if prior is not None:
            return self._log_ratios_over(prior, features)
        if self._table is not None:
            return self._table.take(features.ids)
        return self._ratios_in_views(self._pairs_of(features), features.sizes)

    def _ratios_in_views(self, pairs: Pairs, sizes: list[int]) -> NDArray[np.float32]:
        return self._ratios(_counts(pairs), self._scales.repeat(sizes))

    def _log_ratios_over(self, prior: PriorCounts, features: Features) -> NDArray[np.float32]:
        ham_lessons, spam_lessons = self.lessons
        # Spam with no ham beside it would make all that is typical of this mailbox look like spam.
        spam_weight = min(LONE_SPAM * (ham_lessons + 1) / max(spam_lessons, 1), 1)
        class_weights = np.array([OWN_HAM, spam_weight], np.float32)
        counts = np.float32(prior.share) * _counts(prior.pairs)
        if any(self.lessons):
            counts += (self._pairs_of(features).astype(np.float32) * class_weights).ravel()
        totals = np.array(self._totals) * class_weights + prior.share * np.array(prior.totals)
        return self._ratios(counts, _class_scales(totals.tolist()).repeat(features.sizes))

    def _ratios(self, counts: NDArray[np.float32], scales: NDArray[np.int64]) -> NDArray[np.float32]:
        counts *= scales.view(np.float32)
        counts += SMOOTHING
        return self._emphasized(np.log(counts[1::2] / counts[::2]))

    def _emphasized(self, ratios: NDArray[np.float32]) -> NDArray[np.float32]:
        ratios *= (np.abs(ratios) + np.float32(1e-9)) ** np.float32(EMPHASIS)
        return ratios

    def scores(self, features: Features, prior: PriorCounts | None = None) -> Scores:
        """Score a message in each view, and the passage of its text that looks most like spam."""
        if not (prior or self.has_evidence):
            return Scores([0.0] * len(VIEWS))
        ratios = np.concatenate((self.log_ratios(features, prior), _ZERO))  # The 0 gives an empty last view a start.
        sums = np.add.reduceat(ratios, features.bounds[:-1]).tolist()
        in_views = [total * weight for total, weight in zip(sums, self.view_weights(features), strict=True)]
        if len(features.sequence) < views.SHORTEST_PADDED:
            return Scores(in_views)
        return Scores(in_views, views.worst_passage(self._in_order(features, ratios, prior)))

    def _in_order(
        self, features: Features, ratios: NDArray[np.float32], prior: PriorCounts | None
    ) -> NDArray[np.float32]:
        """Return the log ratios of the body's 4-grams, in the order of the text."""
        if prior is not None:
            return ratios.take(features.ids.searchsorted(features.sequence))
        # Looking them up again is faster than searching for them among those that we have.
        if self._table is not None:
            return self._table.take(features.sequence)
        sizes = [len(features.sequence) * (view == BODY) for view in range(len(VIEWS))]
        return self._ratios_in_views(self.counts.of(features.sequence), sizes)

    def novelty(self, features: Features, prior: PriorCounts | None = None) -> Novelty:
        """Say how much of a message is new to the lessons."""
        header_end, body_end = features.bounds[HEADER + 1], features.bounds[BODY + 1]
        if self._seen is not None and prior is None:
            seen = self._seen.take(features.ids[:body_end])
        else:
            pairs = self._pairs_of(features)[:body_end]
            seen = _classes_in(pairs | prior.pairs[:body_end] if prior else pairs)
        views = ((0, header_end), (header_end, body_end))
        # Sums of numpy's own numbers are several times slower, so the counts are made Python's.
        known = [int(np.count_nonzero(had[a:b])) / max(b - a, 1) for had in (seen, seen & 1) for a, b in views]
        return Novelty(*[1 - share for share in known])

    def _pairs_of(self, features: Features) -> Pairs:
        """Return a message's counts. They are kept for the next call, since its score and its novelty need them."""
        if self._last is None or self._last[0] is not features:
            self._last = features, self.counts.of(features.ids)
        return self._last[1]

    def view_weights(self, features: Features) -> list[float]:
        """Return what each view's sum is multiplied by: about 1 / √(its features), which are far from independent."""
        sizes = zip(features.sizes, USUAL_SIZES, strict=True)
        return [(usual / size) ** LENGTH_POWER / math.sqrt(usual) if size else 0.0 for size, usual in sizes]

    def combined(self, scores: Scores) -> float:
        """Return one score for a message."""
        return views.combined(scores)

    def parts(self, features: Features, scores: Scores) -> tuple[list[float], float]:
        """Return what each view's log ratios are multiplied by in the score, and what is added for padding."""
        # A view is softened as a whole, so each of its features shrinks in the same proportion.
        shrinkages = [views.softened(score) / score if score else 1 for score in scores.views]
        factors = zip(self.view_weights(features), shrinkages, views.SHARES, strict=True)
        return list(map(math.prod, factors)), views.padding(scores)

    def weights(self, scores: Sequence[float], spam: bool, strength: float) -> list[int]:
        """Return what a lesson adds to its features' counts in each view."""
        return surprise(scores, spam, strength)

    def add(self, features: Features, spam: bool, weights: Sequence[int], sign: int = 1) -> None:
        """Add a lesson's weights to the counts of its features, or with a sign of -1 subtract them."""
        sizes = features.sizes
        amounts = (sign * np.array(weights, np.int64)).repeat(sizes)
        if all(weights):
            self.counts.add(features.ids, spam, amounts)
        elif any(weights):
            self.counts.add(features.ids[amounts != 0], spam, amounts[amounts != 0])
        for totals, weight, size in zip(self._totals, weights, sizes, strict=True):
            totals[spam] += sign * weight * size
        self.lessons[spam] += sign
        self._table = self._seen = self._last = None
        self._scales = _class_scales(self._totals)


def _counts(pairs: Pairs) -> NDArray[np.float32]:
    """Unpack pairs into ham, spam, ham, spam and so on."""
    return pairs.astype(np.float32).ravel()


def _classes_in(pairs: Pairs) -> NDArray[np.uint8]:
    """Return for each pair a number whose lowest bit is set if it counts any ham, and a higher one if any spam."""
    both: NDArray[np.uint16] = (pairs != 0).view("<u2").ravel()
    return (both | both >> 7).astype(np.uint8)


def _class_scales(totals: Sequence[Sequence[float]]) -> NDArray[np.int64]:
    """Return two float32 for each view, packed like the counts, so that more of one class does not tilt the ratios."""
    scales: list[float] = []
    for ham_total, spam_total in totals:
        ham, spam = ham_total + UNIT, spam_total + UNIT
        common = min(ham, spam) ** (1 - LARGER_CLASS_SHARE) * max(ham, spam) ** LARGER_CLASS_SHARE
        scales += common / ham, common / spam
    return np.array(scales, np.float32).view(np.int64)


def surprise(scores: Sequence[float], spam: bool, strength: float) -> list[int]:
    """Return what a lesson adds in each view: much where the view was wrong, little where it was sure and right."""
    mean = sum(scores) / len(scores)
    margins = (((1 - SHARED) * score + SHARED * mean) * (1 if spam else -1) for score in scores)
    return [round(UNIT * strength / (1 + math.exp(min(SHARPNESS * margin - MARGIN, 50)))) for margin in margins]
