"""From a Naive Bayes score to odds that mean what they say."""

from typing import NamedTuple

import numpy as np

from mailfilter.models.table import Arrays, Table

WINDOW = 4000  # lessons
HALF_LIFE = 1500  # lessons
_START = np.array([3.0, 0.0])  # the slope and the prior, before there is a record
_RIDGE = np.array([4.0, 0.3])  # how firmly each is held there
_RECENCY = 0.5 ** (np.arange(WINDOW)[::-1] / HALF_LIFE)


class Line(NamedTuple):
    """log odds = slope · score + prior"""

    slope: float
    prior: float


class Calibration:
    """The score that each lesson had before it was learned, and a ridge logistic regression on the latest."""

    def __init__(self, arrays: Arrays | None = None) -> None:
        empty: Arrays = {
            "place": np.zeros(0, np.int64),
            **{name: np.zeros(0) for name in ("score", "spam", "strength")},
        }
        self._rows = Table(arrays or empty)
        self._line: Line | None = None

    def export(self) -> Arrays:
        return self._rows.rows(self._rows["strength"] > 0)

    def add(self, place: int, score: float, spam: bool, strength: float) -> None:
        self._rows.append(place=place, score=score, spam=spam, strength=strength)
        self._line = None

    def remove(self, place: int) -> None:
        self._rows["strength"][self._rows["place"].searchsorted(place)] = 0
        self._line = None

    @property
    def line(self) -> Line:
        if self._line is None:
            self._line = self._fit()
        return self._line

    def _fit(self) -> Line:
        recent = (self._rows["strength"] > 0).nonzero()[0][-WINDOW:]
        score, spam = self._rows["score"][recent], self._rows["spam"][recent]
        weight = self._rows["strength"][recent] * _RECENCY[WINDOW - len(recent) :]
        line = _START.copy()
        for _ in range(40):  # Newton's method, always from the same start, so the result depends on the record alone
            p = 1 / (1 + np.exp(-(line[0] * score + line[1]).clip(-30, 30)))
            error, curve = weight * (spam - p), weight * p * (1 - p)
            slope_pull, prior_pull = (error * score).sum(), error.sum()
            slope_pull, prior_pull = (slope_pull, prior_pull) - _RIDGE * (line - _START)
            a, b, c = (curve * score * score).sum() + _RIDGE[0], (curve * score).sum(), curve.sum() + _RIDGE[1]
            step = np.array([c * slope_pull - b * prior_pull, a * prior_pull - b * slope_pull]) / (a * c - b * b)
            size = np.abs(step).max()
            line += step / max(1, size)
            if size < 0.01:
                break
        return Line(max(float(line[0]), 0), float(line[1]))
