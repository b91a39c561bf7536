"""The starter, kinds, and mail of a new kind. No mail is judged by a starter that was built from its source."""

import random
import zlib
from collections import Counter, defaultdict
from functools import cache
from multiprocessing import Pool

import numpy as np
from msgspec.structs import replace

from benchmarks.corpora import MAILBOXES, TUNING, arguments, stream, table
from mailfilter.classify.spam.starter import Starter
from mailfilter.config.schema import Config
from mailfilter.features.kinds import kind_of
from mailfilter.models import setup
from mailfilter.service.scanning import judge_all
from mailfilter.service.service import Service
from mailfilter.service.teaching import learn
from mailfilter.values import Labels
from starter.build import build, read_examples

DRIVERDEV, NVDIMM, TALK, NOTICES = (f"recent/{name}" for name in ("driverdev", "nvdimm", "talk", "notices"))
SPAMASSASSIN, TREC, CHINESE = "spamassassin/shuffled", "trec07/by-date", "chinese/shuffled"
OTHER_ENRON = tuple(f"enron/{name}" for name in MAILBOXES if name not in TUNING)
FOLDS = 4
# For each of these, a starter is built without it and without one fold of the notices' senders.
LEFT_OUT = {
    DRIVERDEV: [DRIVERDEV],
    NVDIMM: [NVDIMM],
    SPAMASSASSIN: ["spamassassin/by-date"],
    TALK: [TALK, *OTHER_ENRON],
}
KINDS = {"Newsletters": "newsletter", "Receipts": "receipt", "Notifications": "notification"}


def fold_of(sender):
    return zlib.crc32(".".join(sender.rpartition("@")[2].split(".")[-2:]).encode()) // 7 % FOLDS


@cache
def mail(name):
    return [(extract, Labels(truth.spam)) for _, extract, truth in stream(CORPORA, name)]


def starter_without(name, fold):
    def is_kept(example):
        return example.source not in LEFT_OUT[name] and (example.source, fold_of(example.sender)) != (NOTICES, fold)

    return Starter(build(list(filter(is_kept, EXAMPLES))))


def taught(lessons, starter=None):
    setup.shipped_starter = lambda: starter
    account = Service.in_memory(Config()).account()
    for extract, labels in lessons:
        learn(account, extract, labels)
    return account


def verdicts(account, starter, messages):
    setup.shipped_starter = lambda: starter
    return np.array([scan.decision.verdict for scan in judge_all(account, [extract for extract, _ in messages])])


def junked_notices(account, source, notices):
    """Which notices are junked, each by the starter that has not seen its sender."""
    return [
        extract
        for extract, labels in notices
        if verdicts(account, STARTERS[source, fold_of(extract.sender)], [(extract, labels)]) == "spam"
    ]


def bare(messages):
    """As if no list or bulk service had carried them."""
    carried = ("list-", "x-mailing-list", "mailing-list", "x-beenthere", "precedence", "feedback-id")
    return [
        (replace(extract, headers={k: v for k, v in extract.headers.items() if not k.startswith(carried)}), labels)
        for extract, labels in messages
    ]


def untaught():
    account, rows = taught([]), []
    sources = [(name, name, mail(name)) for name in LEFT_OUT]
    sources += [(f"{name}, without list fields", name, bare(mail(name))) for name in (DRIVERDEV, NVDIMM)]
    sources += [(name, TALK, mail(name)) for name in (*OTHER_ENRON, TREC, CHINESE)]
    for title, source, messages in sources:
        found, spam = (
            verdicts(account, STARTERS[source, 0], messages),
            np.array([labels.spam for _, labels in messages]),
        )
        caught = 100 * (found[spam] == "spam").mean() if spam.any() else ""
        junked = f"{(found[~spam] == 'spam').sum()} of {(~spam).sum()}"
        rows.append([title, caught, junked, 100 * (found[~spam] == "unsure").mean()])
    for title, notices in ((NOTICES, mail(NOTICES)), (f"{NOTICES}, without list fields", bare(mail(NOTICES)))):
        unsure = [verdicts(account, STARTERS[TALK, fold_of(one[0].sender)], [one]) == "unsure" for one in notices]
        rows.append(
            [title, "", f"{len(junked_notices(account, TALK, notices))} of {len(notices)}", 100 * np.mean(unsure)]
        )
    table("With no lesson", ["Mail", "Spam caught %", "Ham junked", "Ham unsure %"], rows)


def curve():
    """Eight starts, each taught its first messages and then tried on 200 later ones."""
    rows = []
    for name in (DRIVERDEV, NVDIMM, SPAMASSASSIN, TREC):
        messages = mail(name)
        for count in (0, 10, 30, 100, 600, "600, but only 3 of the spam"):
            tally = defaultdict(Counter)
            for start in np.linspace(0, len(messages) - 800, 8, dtype=int):
                if isinstance(count, int):
                    lessons = messages[start + 600 - count : start + 600]
                else:
                    ham, spam = ([one for one in messages[start:][:600] if one[1].spam == side] for side in (0, 1))
                    lessons = random.Random(0).sample(ham + spam[-3:], len(ham + spam[-3:]))
                later = messages[start + 600 : start + 800]
                for is_on, starter in enumerate((None, STARTERS.get((name, 0), STARTERS[TALK, 0]))):
                    # The account's weights are fitted to its lessons' evidence, so those need the same starter.
                    junked = verdicts(taught(lessons, starter), starter, later) == "spam"
                    tally[is_on].update(zip((labels.spam for _, labels in later), junked.tolist(), strict=True))
            caught = [100 * n[True, True] / (n[True, True] + n[True, False]) for n in tally.values()]
            rows.append([name, count, *caught, *(n[False, True] for n in tally.values())])
    table("The first lessons", ["Stream", "Lessons", "Caught %", "With the starter", "Ham junked", "With it"], rows)


def new_kinds():
    rows = []
    for name, starts in ((NVDIMM, (0, 700, 1400)), (DRIVERDEV, (0, 1500, 3000)), (SPAMASSASSIN, (0, 2000, 4000))):
        for start, count in [*((start, 600) for start in starts), (0, len(mail(name)) - 600)]:
            account = taught(mail(name)[start : start + count], STARTERS[name, 0])
            spam = [one for one in mail(name)[start + count :][:600] if one[1].spam]
            caught = 100 * (verdicts(account, STARTERS[name, 0], spam) == "spam").mean()
            rows.append([name, f"{count} from {start}", len(junked_notices(account, name, mail(NOTICES))), caught])
    table("Notices arrive", ["Trained on", "Lessons", "Junked of 136", "Spam caught %"], rows)


def junked_newsletter():
    by_sender = defaultdict(list)
    for _, extract, truth in stream(CORPORA, NOTICES):
        if truth.folders == ("Newsletters",):
            by_sender[extract.sender].append((extract, Labels(True)))
    rows = []
    for name, count in ((NVDIMM, 600), (SPAMASSASSIN, 600), (SPAMASSASSIN, 3000)):
        for sender, issues in by_sender.items():
            if len(issues) >= 3:
                others = [one for other, theirs in by_sender.items() if other != sender for one in theirs]
                account = taught(mail(name)[:count], STARTERS[name, 0])
                before = len(junked_notices(account, name, others))
                for extract, labels in issues[:3]:
                    learn(account, extract, labels)
                after = len(junked_notices(account, name, others))
                rows.append(
                    [
                        f"{count} of {name}",
                        f"{len(junked_notices(account, name, issues))} of {len(issues)}",
                        before,
                        after,
                    ]
                )
    table("Three issues are dragged to Junk", ["Trained on", "Its issues junked", "Others before", "After"], rows)


def kinds():
    rows = []
    for folder, kind in KINDS.items():
        found = [kind_of(extract) for _, extract, truth in stream(CORPORA, NOTICES) if truth.folders == (folder,)]
        rows.append([folder, kind, f"{found.count(kind)} of {len(found)}"])
    people = {
        "enron": [one for name in OTHER_ENRON for one in mail(name)],
        TALK: bare(mail(TALK)),
        CHINESE: mail(CHINESE),
    }
    for name, messages in people.items():
        found = [kind_of(extract) for extract, labels in messages if not labels.spam]
        rows.append([name, "personal", f"{found.count('personal')} of {len(found)}"])
    table("Kinds", ["Mail", "Its kind", "Right"], rows)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (untaught, curve, new_kinds, junked_newsletter, kinds)}
    options = arguments(__doc__, list(parts))
    CORPORA, EXAMPLES = options.corpora, read_examples(options.corpora)
    wanted = [(name, fold) for name in LEFT_OUT for fold in range(FOLDS)]
    with Pool() as workers:
        STARTERS = dict(zip(wanted, workers.starmap(starter_without, wanted), strict=True))
    for name in options.only:
        parts[name]()
