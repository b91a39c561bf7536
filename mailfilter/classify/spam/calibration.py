"""An account's own weights for the evidence: a ridge logistic regression that starts from the shipped ones."""

import math
import operator
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from mailfilter.classify import logistic
from mailfilter.classify.lesson import UNNOTICED, Lesson
from mailfilter.classify.spam.evidence import OF_THE_LESSONS, SHIPPED, Input
from mailfilter.classify.table import Arrays, Table
from mailfilter.features.sign import Sign

Floats = NDArray[np.float64]

WINDOW = 4000  # lessons
HALF_LIFE = 1500  # lessons
# These say how firmly the weights are held at their starts. Less catches more of an account's usual spam, and junks
# more good mail of a kind that it has never had.
_RIDGE, _SIGN_RIDGE = 1.5, 1.0
# The lessons' score enters through eight inputs. If each were as free as the others, a few wrong or odd lessons could
# turn that score upside down.
_SCORE_RIDGE = 5.0
_RIDGES = [_SCORE_RIDGE if name in OF_THE_LESSONS and name is not Input.SPAMMY else _RIDGE for name in Input]
_MOST_UNEVEN = 4  # times as many lessons of one class; an empty Junk says little of how much spam comes
_EVERY_LESSON_UP_TO, _REFIT_EVERY = 200, 20  # lessons; after the first, one more changes the weights too little
_RECENCY = 0.5 ** (np.arange(WINDOW)[::-1] / HALF_LIFE)
_LATELY = 20  # lessons that say whether the user teaches only our mistakes
_SELDOM_RIGHT = 0.4  # Below this share of confirmations, the record is taken as such a selection.
_JUNKED_HAM_WEIGHT = 3


class Weights(NamedTuple):
    """What each input and each sign is multiplied by."""

    inputs: Sequence[float]
    signs: Mapping[Sign, float]

    def log_odds(self, inputs: Sequence[float], signs: Sign) -> float:
        """Return the log odds of spam for some evidence."""
        return sum(map(operator.mul, inputs, self.inputs)) + sum(self.signs.get(sign, 0) for sign in signs)


class Calibration:
    """The evidence that each lesson had before it was learned, and the regression on the latest."""

    def __init__(self, arrays: Arrays | None = None) -> None:
        """Start empty, or from what `export` gave."""
        empty: Arrays = {name: np.zeros(0, np.float32) for name in ("spam", "strength", "mistake")}
        empty |= {name: np.zeros(0, np.int64) for name in ("lesson", "order", "signs")}
        self._rows = Table(arrays or empty | {"inputs": np.zeros((0, len(SHIPPED)), np.float16)})
        self._recent: NDArray[np.intp] | None = None  # the rows to fit to, until the next change
        self._fitted: tuple[bytes, Mapping[Sign, float], Weights] | None = None  # with its lessons and its start

    def export(self) -> Arrays:
        """Return the rows that are left, in training order."""
        return self._rows.rows(self._live_rows())

    def add(
        self, lesson: Lesson, inputs: Sequence[float], signs: int, label_noise: float, mistake: bool, share: float = 1
    ) -> None:
        """Add a lesson, whose label is wrong with the probability `label_noise`. A `mistake` corrected our verdict.

        `share` is how far the lesson is about mail like this at all.
        """
        self._rows.append(
            lesson=lesson.id,
            order=lesson.training_order or 0,
            inputs=inputs,
            signs=signs,
            spam=abs(lesson.spam - label_noise),
            strength=lesson.strength * share,
            mistake=mistake,
        )
        self._recent = None

    def remove(self, lesson: int) -> None:
        """Remove the lesson that has this id."""
        self._rows["strength"][self._rows["lesson"] == lesson] = 0
        self._recent = None

    def weights(self, sign_log_odds: Mapping[Sign, float]) -> Weights:
        """Return the account's weights, given those that its signs start from."""
        if self._recent is None or self._fitted is None or self._fitted[1] is not sign_log_odds:
            live = self._live_rows()
            left_out = len(live) % _REFIT_EVERY if len(live) > _EVERY_LESSON_UP_TO else 0
            self._recent = live[: len(live) - left_out][-WINDOW:]
            key = self._rows["lesson"][self._recent].tobytes()
            if self._fitted is None or self._fitted[:2] != (key, sign_log_odds):
                self._fitted = key, sign_log_odds, self._fit(self._recent, sign_log_odds)
        return self._fitted[2]

    def _live_rows(self) -> NDArray[np.intp]:
        live = (self._rows["strength"] > 0).nonzero()[0]
        return live[self._rows["order"][live].argsort(kind="stable")]

    def _fit(self, recent: NDArray[np.intp], sign_log_odds: Mapping[Sign, float]) -> Weights:
        spam, strength, mistake = (self._rows[name][recent].astype(float) for name in ("spam", "strength", "mistake"))
        bits = np.array(list(sign_log_odds), np.int64)
        # There is a row for each input and each sign, and a column for each lesson.
        inputs = np.concatenate((self._rows["inputs"][recent].T, bits[:, None] & self._rows["signs"][recent] != 0))
        weight = strength * _RECENCY[WINDOW - len(recent) :] * _against_selection(mistake, spam)
        fitted = np.array([*SHIPPED, *sign_log_odds.values()])
        ridge = np.array(_RIDGES + [_SIGN_RIDGE] * len(bits))
        if (used := inputs.any(axis=1)).any():
            evened = _evened(weight, spam)
            fitted[used] = logistic.fit(inputs[used].astype(float), spam, evened, fitted[used], ridge[used])
        by_sign = zip(sign_log_odds, fitted[len(SHIPPED) :].tolist(), strict=True)
        return Weights(fitted[: len(SHIPPED)].tolist(), dict(by_sign))


def _evened(weight: Floats, spam: Floats) -> Floats:
    """Scale the weights of the larger class down, so that the two are at most so uneven."""
    is_spam = spam > 0.5
    totals = np.bincount(is_spam, weight, 2) + 1
    return np.asarray(weight * np.minimum(_MOST_UNEVEN * totals[::-1] / totals, 1)[is_spam.astype(int)])


def _against_selection(mistake: Floats, spam: Floats) -> Floats:
    """Weigh the lessons so that a record of mistakes alone does not mislead.

    Such a record has the spam that we missed and none of the ham that scored alike, so it would have us junk ever
    more. There, missed spam counts for little, and junked ham for much.
    """
    mistakes_so_far = np.concatenate((np.zeros(_LATELY + 1), mistake)).cumsum()
    mistakes_lately = mistakes_so_far[_LATELY:-1] - mistakes_so_far[: -_LATELY - 1]
    fairness = np.minimum((1 - mistakes_lately / _LATELY) / _SELDOM_RIGHT, 1)
    weight_of_mistake = np.where(spam > 0.5, fairness * fairness, 1 + _JUNKED_HAM_WEIGHT * (1 - fairness))
    return np.where(mistake > 0, weight_of_mistake, 1)


def label_noise(log_odds: float, spam: bool, lessons: Sequence[int]) -> float:
    """Return the probability that an inferred label is a mistake that went unnoticed, by Bayes' rule.

    `lessons` are the numbers of ham and of spam. The odds are fitted as if spam were at most `_MOST_UNEVEN` times as
    common as ham. Where it is commoner, more of what is left in the inbox is spam than they say.
    """
    log_odds += max(math.log((lessons[1] + 1) / (lessons[0] + 1) / _MOST_UNEVEN), 0)
    log_odds_against = -log_odds if spam else log_odds
    odds_against = UNNOTICED * math.exp(max(-30, min(30, log_odds_against)))
    return odds_against / (1 + odds_against)
