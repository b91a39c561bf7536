"""Strangers' mail and frauds: on a new account, after few lessons, beside an archive, and late in a long stream."""

import math
import random
from collections import Counter
from functools import cache
from multiprocessing import Pool
from pathlib import Path

import numpy as np

from benchmarks.corpora import arguments, stream, table
from benchmarks.peers import spam_cell
from mailfilter.classify.spam.starter import Starter
from mailfilter.config.schema import Account, Config
from mailfilter.models import setup
from mailfilter.service.scanning import judge_all
from mailfilter.service.service import Service
from mailfilter.service.teaching import learn
from mailfilter.values import Labels
from starter import examples
from starter.build import build, read_examples
from starter.fit_odds import CHINESE, DRIVERDEV, LONGEST, SPANISH, TALK, TREC

NVDIMM, WRITTEN = "recent/nvdimm", "written/strangers/strangers"
ANN = Account(addresses=("ann@example.org", examples.READER), authserv_ids=("mx.example.org", examples.SERVER))
CONFIG = Config(accounts={"ann": ANN})
LANGUAGES = {"English": TALK, "Spanish": SPANISH, "Chinese": CHINESE}
LETTERS = {
    "Russian, Japanese, Chinese": ("ru", "ja", "zh"),
    "Six further scripts": ("ko", "ar", "el", "he", "th", "hi"),
    "Polish, Turkish, Vietnamese, Swedish": ("pl", "tr", "vi", "sv"),
    "Bills with only a phone number": ("en",),
}
VERDICTS = ("spam", "unsure", "ham")


@cache
def mail(name, is_spam):
    return [extract for _, extract, truth in stream(CORPORA, name) if truth.spam == is_spam]


@cache
def unseen_starter():
    return Starter(build([one for one in read_examples(CORPORA) if one.source not in (NVDIMM, TALK)]))


def taught(ham, spam, starter=None):
    account = Service.in_memory(CONFIG).account("ann")
    starter = starter or SHIPPED
    setup.shipped_starter = lambda: starter
    lessons = [(one, False) for one in ham] + [(one, True) for one in spam]
    for extract, is_spam in random.Random(0).sample(lessons, len(lessons)):
        learn(account, extract, Labels(is_spam))
    return account


def verdicts(account, messages):
    return Counter(scan.decision.verdict for scan in judge_all(account, messages))


def frauds():
    """Every other message of the written mail was looked at while the signs were made. The rest was held out."""
    account, rows = taught([], []), []
    for half, title in enumerate(("looked at", "held out")):
        listed = stream(CORPORA, WRITTEN)[half::2]
        for is_spam in (True, False):
            found = verdicts(account, [extract for _, extract, truth in listed if truth.spam == is_spam])
            rows.append([f"{'Frauds' if is_spam else 'Look-alikes'}, {title}", *(found[name] for name in VERDICTS)])
    table("A new account", ["Mail", "Junked", "Unsure", "Ham"], rows)


def six_lessons():
    """Three accounts in each language are taught 120 good messages and 6 spam."""
    rows = []
    for language, name in LANGUAGES.items():
        for spam_source in (DRIVERDEV, TREC):
            found = [Counter(), Counter()]
            for start in (0, 150, 300):
                account = taught(mail(name, False)[start:][:120], mail(spam_source, True)[3 * start :][:6])
                for is_spam in (False, True):
                    found[is_spam] += verdicts(account, mail(WRITTEN, is_spam))
            rows.append([language, spam_source, found[0]["spam"], found[0]["unsure"], found[1]["spam"]])
    table("After six spam, of 120", ["Ham in", "Spam from", "Good junked", "Good unsure", "Frauds junked"], rows)


def archive():
    """An account has 500 good messages and no spam. Its starter has seen neither the list nor the good mail."""
    rows = []
    for language, name in LANGUAGES.items():
        account = taught(mail(name, False)[:500], [], unseen_starter())
        good = [*mail(name, False)[500:], *mail(NVDIMM, False)][:700]
        caught = verdicts(account, mail(NVDIMM, True))["spam"] / len(mail(NVDIMM, True))
        rows.append([language, 100 * caught, f"{verdicts(account, good)['spam']} of {len(good)}"])
    table("An archive and an empty Junk", ["The user writes", "Spam caught %", "Good mail junked"], rows)


def other_languages():
    """Unauthenticated strangers write to English accounts. The Chinese mail is real, and is given made-up senders."""
    letters = examples.letters_in(Path(__file__).with_name("letters.tsv"))
    groups = {
        title: [[one for language, one, is_spam in letters if is_spam == side and language in codes] for side in (0, 1)]
        for title, codes in LETTERS.items()
    }
    groups["Real Chinese mail"] = [
        [examples.from_a_stranger(one, number) for number, one in enumerate(mail(CHINESE, side)[-300:])]
        for side in (False, True)
    ]
    rows = [[title, *(len(side) for side in sides)] for title, sides in groups.items()]
    for ham, spam in ((0, 0), (120, 6), (500, 0), (500, 100)):
        account = taught(mail(TALK, False)[:ham], mail(DRIVERDEV, True)[:spam])
        for row, sides in zip(rows, groups.values(), strict=True):
            row.append(" / ".join(str(verdicts(account, side)["spam"]) for side in sides))
    columns = ["Mail", "Good", "Spam", "No lesson", "120 and 6", "500 and 0", "500 and 100"]
    table("Good mail / spam junked, after so many lessons of ham and spam", columns, rows)
    receipts, frauds = (verdicts(taught([], []), side) for side in groups["Bills with only a phone number"])
    rows = [[title, *(found[name] for name in VERDICTS)] for title, found in (("Bills", receipts), ("Frauds", frauds))]
    table("Only a number to call, on a new account", ["Mail", "Junked", "Unsure", "Ham"], rows)


def calibration():
    """Accounts with 120 good messages and some spam are tried on later mail of the same stream."""
    rows, later = [], LONGEST[TREC]
    streams = [stream(CORPORA, NVDIMM), stream(CORPORA, TREC)[later:]]
    for spam_lessons in (3, 6, 20, 100):
        tried = []
        for messages in streams:
            for start in np.linspace(0, len(messages) - 1200, 4, dtype=int):
                ham, spam = ([e for _, e, t in messages[start:][:700] if t.spam == side] for side in (False, True))
                account, next_ones = (
                    taught(ham[:120], spam[:spam_lessons], unseen_starter()),
                    messages[start + 700 :][:500],
                )
                scans = judge_all(account, [extract for _, extract, _ in next_ones])
                tried += [
                    (scan.decision.log_odds, truth.spam) for scan, (*_, truth) in zip(scans, next_ones, strict=True)
                ]
        odds, is_spam = map(np.array, zip(*tried, strict=True))
        past = [odds > math.log(line) for line in (1, 10, 100, 1000)]
        rows.append(
            [
                spam_lessons,
                *(f"{(~is_spam[them]).sum()} in {them.sum()}" for them in past),
                100 * past[2][is_spam].mean(),
            ]
        )
    table(
        "Ham among the mail past each odds", ["Spam lessons", "1:1", "10:1", "100:1", "1000:1", "Spam caught %"], rows
    )


def later_trec():
    """The part of the stream that no fit has seen, replayed from an empty account."""
    setup.shipped_starter = lambda: SHIPPED
    rows = [[peer, spam_cell(CORPORA, TREC, peer, LONGEST[TREC])] for peer in ("mailfilter", "bogofilter")]
    table("Later TREC mail", ["", "1-ROCA % / ham junked / spam caught %"], rows)


def run(name):
    PARTS[name]()


if __name__ == "__main__":
    PARTS = {part.__name__: part for part in (later_trec, frauds, six_lessons, archive, other_languages, calibration)}
    options = arguments(__doc__, list(PARTS))
    CORPORA, SHIPPED = options.corpora, setup.shipped_starter()
    with Pool() as workers:
        workers.map(run, options.only, 1)
