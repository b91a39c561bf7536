"""The softmax that turns a folder's centroid and neighbour scores into a probability."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each input: its name, the part of PERC that it belongs to, the floor under its logarithm (0: taken as it is),
# and its starting weight. benchmarks/fit_mixing.py fits those weights.
INPUTS = (
    ("sender", "centroid", 0.02, 0.1),
    ("people", "centroid", 0.02, 0.5),
    ("subject", "centroid", 0.02, 1.0),
    ("thread", "centroid", 0.02, 0.1),
    ("body", "centroid", 0.02, 2.0),
    ("sender", "neighbours", 0, 1.0),
    ("people", "neighbours", 0, 1.0),
    ("subject", "neighbours", 0, 0.5),
    ("thread", "neighbours", 0, 1.0),
    ("body", "neighbours", 0, 1.0),
    ("share of the vote", "neighbours", 0, 0.5),
    ("vote", "neighbours", 0.002, 0.5),
    ("nearest", "neighbours", 0, 1.0),
    ("vote of past surprises", "neighbours", 0, 1.0),
    ("filings since its last", "use", 1, -0.5),
    ("size", "use", 1, -1.0),
    ("used lately", "use", 0, 0.5),
    ("follows the last folder", "use", 0.001, 0.7),
)
NONE_OF_THEM = -4.0
DEFAULTS = np.array([*(weight for *_, weight in INPUTS), NONE_OF_THEM])
NEAREST = 12  # the index of that input

STEP = 0.1  # larger follows an account's habits sooner, and is noisier
PULL = 0.001  # back towards the defaults, each lesson

_FLOORS = np.array([floor for _, _, floor, _ in INPUTS])
_LOGGED = _FLOORS > 0


def scaled(inputs: Floats) -> NDArray[np.float32]:
    """(classes, inputs), in the precision that a decision stores."""
    return np.where(_LOGGED, np.log(np.maximum(inputs + _FLOORS, 1e-9)) / 3, inputs).astype(np.float32)


def probabilities(inputs: NDArray[np.float32], weights: Floats) -> Floats:
    """One for each class, then one for a folder that is none of them."""
    scores = np.empty(len(inputs) + 1)
    scores[:-1], scores[-1] = (inputs * weights[:-1]).sum(axis=1), weights[-1]
    odds = np.exp(scores - scores.max())
    return np.asarray(odds / odds.sum())


def adapted(weights: Floats, inputs: NDArray[np.float32], truth: int, strength: float) -> Floats:
    """One step of gradient ascent on the log probability of the true class."""
    error = -probabilities(inputs, weights)
    error[truth] += 1
    gradient = np.append((inputs * error[:-1, None]).sum(axis=0), error[-1])
    return np.asarray(weights + STEP * strength * gradient - PULL * (weights - DEFAULTS))


def parts(inputs: NDArray[np.float32], weights: Floats) -> Floats:
    """(classes, 3): what the centroid, the neighbours and recent use add to each score, beside the average class."""
    terms = (inputs - inputs.mean(axis=0)) * weights[:-1]
    owners = np.array([part for _, part, _, _ in INPUTS])
    return np.column_stack([terms[:, owners == part].sum(axis=1) for part in ("centroid", "neighbours", "use")])
