"""How good a set of decisions is."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Truths = NDArray[np.bool]


def area_above_roc(scores: Floats, truths: Truths) -> float:
    """1-ROCA: the share of (positive, negative) pairs that are in the wrong order. A tie counts half."""
    negatives, positives = np.sort(scores[~truths]), scores[truths]
    below = (negatives.searchsorted(positives) + negatives.searchsorted(positives, "right")) / 2
    return float(1 - below.mean() / len(negatives)) if len(negatives) and len(positives) else float("nan")
