"""`mailfilter compare` on Reuters, the mailboxes and one spam stream: each learner, then each representation."""

import json
import subprocess

import numpy as np

from benchmarks.corpora import MAILBOXES, arguments, table
from tests.support.programs import MAILFILTER

CHANGES = (
    "",
    "--terms words+phrases",
    "--terms words+phrases+signals",
    "--terms chars",
    "--stop-words english",
    "--min-df 3",
    "--select chi2:1000",
    "--select mi:1000",
    "--tf binary",
    "--idf false",
    "--normalise false",
    "--stemming none",
    "--stemming english",
    "--thesaurus wordnet",
    "--construct lsi:200",
    "--construct clusters:200",
)
HEADS = ["Reuters", "Enron", "Spam"]


def compared(corpora, mailboxes, options):
    """For each row of `compare`: its learner, then micro-F1 / macro-F1 on each kind of text."""
    kinds = (
        [[corpora / "reuters/train.index", "--test", corpora / "reuters/test.index"]],
        [[corpora / f"enron/{mailbox}.index"] for mailbox in mailboxes],
        [[corpora / "spamassassin/shuffled.index"]],
    )
    columns = []
    for sources in kinds:
        runs = [
            json.loads(subprocess.check_output([*MAILFILTER, "compare", "--json", *each, *options])) for each in sources
        ]
        means = np.mean([[(row["micro_f1"], row["macro_f1"]) for row in rows] for rows in runs], axis=0)
        columns.append([f"{micro:.3f} / {macro:.3f}" for micro, macro in means])
    return list(zip((row["learner"] for row in runs[0]), *columns, strict=True))


def learners(corpora):
    table("Micro-F1 / macro-F1", ["Learner", *HEADS], compared(corpora, MAILBOXES, []))


def representations(corpora):
    rows = (
        [change or "none", *compared(corpora, MAILBOXES[:2], ["--learner", "svm", *change.split()])[0][1:]]
        for change in CHANGES
    )
    table("The SVM's micro-F1 / macro-F1", ["Change", *HEADS], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (learners, representations)}
    options = arguments(__doc__, list(parts))
    for name in options.only:
        parts[name](options.corpora)
