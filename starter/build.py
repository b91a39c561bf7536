"""Builds the starter spam model from a corpus folder: python -m starter.build CORPORA."""

import argparse
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, sparse, special

from benchmarks.corpora import TUNING, WHOLE_TUNING, whole
from mailfilter.classify.model_spec import VERSION
from mailfilter.classify.spam import starter
from mailfilter.classify.table import Arrays
from mailfilter.features.authored import ID_BITS, MARKUP, authored_features
from mailfilter.mailboxes.exports.sources import in_index
from mailfilter.message.extract import Extract
from mailfilter.message.reader import read
from mailfilter.models.setup import STARTER_PATH
from mailfilter.service.training import index_labels
from starter.examples import notices, strangers

_ENRON = ("beck-s", "farmer-d", "kaminski-v", "kitchen-l", "lokay-m", "sanders-r", "williams-w3")
# What one ham and one spam of each source count. Today's notices are few, and are the ham that is most like spam.
SOURCES = {
    "recent/driverdev": (10, 10),
    "recent/nvdimm": (10, 10),
    "recent/talk": (10, 10),
    "recent/notices": (100, 0),
    "spamassassin/by-date": (10, 3),
    **{f"enron/{user}": (10, 0) for user in _ENRON},
}
WRITTEN = {"notices": (4, 0), "strangers": (100, 40)}  # the model-written examples beside this file
# People outside a firm write formally, as advance-fee frauds do, so each of their letters counts this much.
OUTSIDERS, _OUTSIDERS_COUNT = "outsiders", 40
_LEAST_MESSAGES = 4  # A rarer feature is left out, so nothing of a single message is in the file.
_LEAST_HAM = 8  # A word that so many ham have belongs to a language that the starter knows.
_RIDGE = 1
_STEPS = 150


class Example(NamedTuple):
    """One message that the starter is built from."""

    source: str
    sender: str
    spam: bool
    weight: int  # what it counts
    ids: NDArray[np.uint32]


def outsiders(corpora: Path) -> list[Extract]:
    """Read the mail from outside Enron that the owners of four further mailboxes answered or filed."""
    mail = (kept for name in WHOLE_TUNING if name not in TUNING for kept in whole(corpora, name))
    wanted = (kept for kept in mail if kept.is_answered or kept.folder not in ("INBOX", "Archive", "Sent", "Trash"))
    return [kept.extract for kept in wanted if not kept.extract.sender.endswith("enron.com")]


def read_examples(corpora: Path) -> list[Example]:
    """Read every source."""
    examples = [
        _example(source, read(found.load()), index_labels(found.folders).spam)
        for source in SOURCES
        for found in in_index(corpora / f"{source}.index")
    ]
    examples += [_example(OUTSIDERS, extract, False) for extract in outsiders(corpora)]
    examples += [_example("notices", extract, False) for some in notices().values() for extract, _ in some]
    return examples + [_example("strangers", extract, is_spam) for _, extract, is_spam in strangers()]


def _example(source: str, extract: Extract, spam: bool) -> Example:
    is_from_outside = source == OUTSIDERS or (source.startswith("enron/") and not extract.sender.endswith("enron.com"))
    count = _OUTSIDERS_COUNT if is_from_outside else (SOURCES | WRITTEN)[source][spam]
    return Example(source, extract.sender, spam, count, authored_features(extract).ids)


def build(examples: Sequence[Example]) -> Arrays:
    """Count the features and fit their weights."""
    ids, has = _table(examples)
    sources = np.array([example.source for example in examples])
    is_spam = np.array([example.spam for example in examples])
    counts = np.array([example.weight for example in examples])
    ham, spam = ((has.T @ (counts * side)).astype(np.uint32) for side in (~is_spam, is_spam))
    ratios = starter.log_ratios(ham, spam)

    # The ridge lets a telling feature have more say than a faint one, though less than its ratio alone would give.
    scale = np.sqrt(np.abs(ratios))
    # People write HTML today, and hardly any did in the sources, so markup may only speak for ham.
    scale[(ids >> ID_BITS == MARKUP) & (ratios > 0)] = 0
    shortened = sparse.diags(1 / np.sqrt(np.diff(has.indptr) + starter.PADDING)) @ has
    fitted, intercept = _fit(shortened @ sparse.diags(np.sign(ratios) * scale), is_spam, counts)
    return {
        "features_version": np.array(VERSION),
        "ids": ids,
        "ham": ham,
        "spam": spam,
        "is_in_ham": has.T @ (~is_spam & np.isin(sources, [*SOURCES, OUTSIDERS])) >= _LEAST_HAM,
        "is_in_written_ham": has.T @ (~is_spam & (sources == "strangers")) > 0,
        "weights": (fitted / np.maximum(scale, 0.01)).astype(np.float16),
        "prior": np.array(round(intercept, 2)),
    }


def _table(examples: Sequence[Example]) -> tuple[NDArray[np.uint32], sparse.csr_matrix]:
    """Return the features that are common enough, and which message has which."""
    all_ids = np.concatenate([example.ids for example in examples])
    ids, columns, messages = np.unique(all_ids, return_inverse=True, return_counts=True)
    starts = np.cumsum([0, *(len(example.ids) for example in examples)])
    has = sparse.csr_matrix((np.ones(len(columns)), columns, starts))
    return ids[messages >= _LEAST_MESSAGES], has[:, messages >= _LEAST_MESSAGES]


def _fit(inputs: sparse.csr_matrix, is_spam: NDArray[np.bool], counts: NDArray[np.int64]) -> tuple[NDArray, float]:
    """Fit a logistic regression. No weight is below 0, so each feature pushes the way that its counts do."""
    signs = np.where(is_spam, 1, -1)

    def loss_and_gradient(weights: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        margins = signs * (inputs @ weights[:-1] + weights[-1])
        errors = -signs * counts * special.expit(-margins)
        loss = (counts * np.logaddexp(0, -margins)).sum() + _RIDGE * (weights[:-1] ** 2).sum() / 2
        return loss, np.append(inputs.T @ errors + _RIDGE * weights[:-1], errors.sum())

    bounds = optimize.Bounds(np.append(np.zeros(inputs.shape[1]), -np.inf))
    start = np.zeros(inputs.shape[1] + 1)
    best = optimize.minimize(loss_and_gradient, start, jac=True, bounds=bounds, options={"maxiter": _STEPS}).x
    return best[:-1], float(best[-1])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("corpora", type=Path, help="the folder that docs/benchmarks.md describes")
    np.savez_compressed(STARTER_PATH, **build(read_examples(parser.parse_args().corpora)))
    print(f"Wrote {STARTER_PATH}, {STARTER_PATH.stat().st_size:,} bytes")
