"""How sure is sure enough: the confidence above which moves have lately been as right as the user asks."""

import numpy as np
from numpy.typing import NDArray

RECORD_LENGTH = 500  # lessons
LOWEST_CUT = 0.5  # below this, a move is more likely wrong than right
# A message this unlike everything filed stays in the inbox, however few folders compete for it.
LEAST_SIMILARITY = 0.1
_MARGIN = 0.95  # of the allowed errors; the cut is chosen in hindsight, so the next moves do a little worse
# Until there is a record, the confidence is taken at its word: these stand for moves that were as right as they said.
_PRIOR = np.linspace(0.9999, LOWEST_CUT, 40)


def cut_for(precision: float, confidence: NDArray[np.float64], right: NDArray[np.float64]) -> float:
    moves = confidence >= LOWEST_CUT
    confidence, wrong = np.concatenate((confidence[moves], _PRIOR)), 1 - np.concatenate((right[moves], _PRIOR))
    order = (-confidence).argsort(kind="stable")
    allowed = _MARGIN * (1 - precision) * np.arange(1, len(order) + 1)
    good = np.flatnonzero(wrong[order].cumsum() <= allowed)
    return float(confidence[order[good[-1]]]) if len(good) else float("inf")


def would_have_moved(precision: float, confidence: NDArray[np.float64], right: NDArray[np.float64]) -> NDArray[np.bool]:
    """Which lessons passed the cut that the record before them had set."""
    windows = (slice(max(n - RECORD_LENGTH, 0), n) for n in range(len(confidence)))
    return confidence >= np.array([cut_for(precision, confidence[window], right[window]) for window in windows])
