"""Naive Bayes over present-or-absent features, in integer counts so that a lesson can be subtracted exactly."""

import itertools
import math
from collections.abc import Sequence
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from mailfilter.features.spam import BODY, VIEW_BITS, VIEWS, Features
from mailfilter.models.table import Arrays

UNIT = 1024  # the count that a wholly surprising lesson adds
SMOOTHING = UNIT  # less trusts rare features more: quicker to learn, and quicker to believe a wrong label
MARGIN = 1.0  # a lesson still teaches until its view is right by about this much
SHARPNESS = 1.5
SHARED = 0.4  # how much a view's surprise is eased when the other views are right
LARGER_CLASS_SHARE = 0.33  # both classes are scaled to a total between theirs, this far towards the larger
EMPHASIS = 0.3  # lifts the few telling features over the many faint ones
USUAL_SIZES = (1000, 1000, 100, 200)  # features in each view
LENGTH_POWER = 0.65  # at 0.5 a long message would seem surer than a short one of the same kind
BODY_LEEWAY = 1.2  # how far the body may score below the other views; less resists padding more, and ranks worse


class Bayes:
    def __init__(self, arrays: Arrays | None = None, plain: bool = False) -> None:
        """`plain` is the textbook's: every lesson counts 1, and the log odds are the prior plus the log ratios."""
        self.plain = plain
        self._counts = np.zeros((len(VIEWS) << VIEW_BITS, 2), np.int32)  # ham, spam
        self._pairs = self._counts.view(np.int64).ravel()  # one fetch gets both
        self._totals = [[0, 0] for _ in VIEWS]
        self.lessons = [0, 0]
        if arrays is not None:
            self._pairs[arrays["ids"]] = arrays["pairs"]
            *self._totals, self.lessons = arrays["totals"].tolist()
        self._scales = self._class_scales()

    @property
    def size(self) -> int:
        return self._counts.nbytes if any(self.lessons) else 0

    @property
    def has_evidence(self) -> bool:
        return all(self.lessons)

    def export(self) -> Arrays:
        ids = (self._pairs != 0).nonzero()[0]
        return {
            "ids": ids.astype(np.uint32),
            "pairs": self._pairs[ids],
            "totals": np.array([*self._totals, self.lessons]),
        }

    def log_ratios(self, features: Features) -> NDArray[np.float32]:
        """For each feature, r = ln((s + k) / (h + k)), then r·|r|^EMPHASIS."""
        bounds = features.bounds
        counts = self._pairs.take(features.ids).view(np.int32).astype(np.float32)  # h, s, h, s, ...
        scales = self._scales.repeat([end - start for start, end in itertools.pairwise(bounds)])
        counts *= scales.view(np.float32)
        counts += SMOOTHING
        ratios: NDArray[np.float32] = np.log(counts[1::2] / counts[::2])
        if not self.plain:
            ratios *= (np.abs(ratios) + np.float32(1e-9)) ** np.float32(EMPHASIS)
        return ratios

    def scores(self, features: Features) -> list[float]:
        """One for each view."""
        if not self.has_evidence:
            return [0.0] * len(VIEWS)
        ratios = np.append(self.log_ratios(features), np.float32(0))  # so that an empty last view has a start
        sums = np.add.reduceat(ratios, features.bounds[:-1]).tolist()
        return [total * weight for total, weight in zip(sums, self.view_weights(features), strict=True)]

    def view_weights(self, features: Features) -> list[float]:
        """What a view's sum is multiplied by: about 1 / √(its features), since they are far from independent."""
        sizes = zip((end - start for start, end in pairwise(features.bounds)), USUAL_SIZES, strict=True)
        if self.plain:
            return [len(VIEWS) * (size > 0) for size, _ in sizes]  # so that their mean is the plain sum
        return [(usual / size) ** LENGTH_POWER / math.sqrt(usual) if size else 0.0 for size, usual in sizes]

    def padding(self, scores: Sequence[float]) -> float:
        """How much of the body's pull towards ham is not believed. Anyone can append harmless words."""
        others = (sum(scores) - scores[BODY]) / (len(scores) - 1)
        return 0 if self.plain else max(others - BODY_LEEWAY - scores[BODY], 0)

    def combined(self, scores: Sequence[float]) -> float:
        return (sum(scores) + self.padding(scores)) / len(scores)

    def weights(self, scores: Sequence[float], spam: bool, strength: float) -> list[int]:
        return [round(UNIT * strength)] * len(VIEWS) if self.plain else surprise(scores, spam, strength)

    def add(self, features: Features, spam: bool, weights: Sequence[int], sign: int = 1) -> None:
        column = self._counts[:, int(spam)]
        for view, weight in enumerate(weights):
            if weight:
                ids = features.ids[features.bounds[view] : features.bounds[view + 1]].astype(np.intp)
                column[ids] += sign * weight
                self._totals[view][spam] += sign * weight * len(ids)
        self.lessons[spam] += sign
        self._scales = self._class_scales()

    def _class_scales(self) -> NDArray[np.int64]:
        """Two float32 for each view, packed like the counts. Ten times more of one class must not tilt the ratios."""
        scales: list[float] = []
        for totals in self._totals:
            ham, spam = totals[0] + UNIT, totals[1] + UNIT
            common = min(ham, spam) ** (1 - LARGER_CLASS_SHARE) * max(ham, spam) ** LARGER_CLASS_SHARE
            scales += (common / ham, common / spam)
        return np.array(scales, np.float32).view(np.int64)


def surprise(scores: Sequence[float], spam: bool, strength: float) -> list[int]:
    """What a lesson adds in each view: much where the view was wrong, little where it was sure and right."""
    mean = sum(scores) / len(scores)
    margins = (((1 - SHARED) * score + SHARED * mean) * (1 if spam else -1) for score in scores)
    return [round(UNIT * strength / (1 + math.exp(min(SHARPNESS * margin - MARGIN, 50)))) for margin in margins]
