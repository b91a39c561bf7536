"""Fits the weights that every account's odds start from, and prints them for classify/spam/evidence.py.

Many accounts are taught unevenly, from 0 to 1,000 lessons. At several points each is tried on later mail of its own
sources, and on mail that is unlike all its lessons: notices, strangers' letters, and other people's ham and spam. No
message is judged by a starter that was built from its source or its sender.
"""

import random
import zlib
from multiprocessing import Pool

import numpy as np
from msgspec.structs import replace
from scipy.optimize import LinearConstraint, minimize
from scipy.special import expit

from benchmarks.corpora import arguments, stream
from mailfilter.classify.featurized import Featurized
from mailfilter.classify.lesson import Lesson
from mailfilter.classify.models import Models
from mailfilter.classify.signs import signs_of
from mailfilter.classify.spam.evidence import SHIPPED, Input, inputs_of
from mailfilter.classify.spam.starter import Starter
from mailfilter.config.schema import Account, Config
from mailfilter.features.people import People
from mailfilter.features.sign import Sign
from mailfilter.models.setup import Setup
from starter import examples
from starter.build import OUTSIDERS, build, outsiders, read_examples

DRIVERDEV, TALK, NOTICES, WRITTEN = "recent/driverdev", "recent/talk", "recent/notices", "strangers"
ASSASSIN, TREC, CHINESE, SPANISH = "spamassassin/shuffled", "trec07/by-date", "chinese/shuffled", "spanish/spanish"
BECK, FARMER = "enron/beck-s", "enron/farmer-d"
# These are strangers' letters in other scripts. Neither starter gets the Korean ones, which so stand for all the
# scripts that the shipped one does not know.
SCRIPTS, KOREAN, FROM_CHINA = "written in other scripts", "written in Korean", "real Chinese mail, as from strangers"
WRITTEN_IN = {WRITTEN: ("en", "de", "fr", "nl", "es", "it", "pt"), SCRIPTS: ("ru", "uk", "ja", "zh"), KOREAN: ("ko",)}
LETTERS = (*WRITTEN_IN, FROM_CHINA)
LONGEST = {FROM_CHINA: 1500, TREC: 5000, ASSASSIN: 3000, BECK: 1200, FARMER: 1200}  # The rest of TREC is held out.
# Each of two starters is built without some sources, and without half of the senders of the notices and the letters.
LEFT_OUT = ((DRIVERDEV, TALK, BECK), ("spamassassin/by-date", FARMER))
HALVED = (NOTICES, WRITTEN, SCRIPTS, OUTSIDERS)
OTHER_HAM, OTHER_SPAM = ((TALK, DRIVERDEV, BECK), (ASSASSIN, FARMER)), ((DRIVERDEV, TREC), (ASSASSIN, TREC))
# Where an account's ham and spam come from, and its starter.
ACCOUNTS = [(DRIVERDEV, DRIVERDEV, 0), (ASSASSIN, ASSASSIN, 1), (TREC, TREC, 0), (TALK, WRITTEN, 0)] * 2
ACCOUNTS += [(CHINESE, CHINESE, 0), (TALK, DRIVERDEV, 0), (SPANISH, DRIVERDEV, 0), (CHINESE, DRIVERDEV, 0)]
ACCOUNTS += [(BECK, TREC, 0), (FARMER, ASSASSIN, 1)]
# The second starter knows recent spam, as the shipped one does, and is the readier to take a formal letter for it.
ACCOUNTS += [(TREC, TREC, 1)]
HAM_STEPS, SPAM_STEPS = (0, 3, 10, 30, 120, 300, 500, 1000), (0, 1, 3, 6, 20, 60, 200, 600)
ROUNDS = 16
SHORT_NOTE = 18  # words
WITHOUT_THE_STARTER = 0.15  # the share of the trials
UNCHECKED = 0.35  # the share of the letters that come as they would to an account that trusts no server's checks
# The fit is to be right at the two lines that matter. At each, this is what a wrong ham costs beside a wrong spam.
LINES = {0: 3, np.log(100): 100}
HIGHEST_PRIOR = -0.7  # An account that knows nothing must not doubt all of its mail.
# Each of these sums has to stay above 0, or some mail would pass by looking more like spam.
POSITIVE = (
    (Input.SPAMMY, Input.SPAMMY_BESIDE_THE_STARTER, Input.SPAMMY_AND_AUTHENTICATED, Input.SPAMMY_THROUGH_A_NEW_LIST),
    (Input.SPAMMY_AFTER_MANY,),
    (Input.HEADER_UNLIKE_HAM,),
    (Input.HAMMY, Input.HAMMY_AFTER_SOME),
    (Input.STARTER_HAMMY_AND_GAINSAID,),
    (Input.STARTER_ELSEWHERE, Input.STARTER_ELSEWHERE_AND_FAMILIAR),
    (Input.STARTER_SPAMMY, Input.STARTER_SPAMMY_IN_BULK),
    (Input.STARTER_SPAMMY, Input.STARTER_SPAMMY_IN_BULK, Input.STARTER_SPAMMY_AND_KNOWN),
)

SETUP = Setup(Config(accounts={"pat": Account(addresses=(examples.READER,), authserv_ids=(examples.SERVER,))}))


def half_of(sender):
    """Which of the two starters has not seen a sender."""
    return zlib.crc32(sender.rpartition("@")[2].encode()) // 7 % 2


def starter_for(number):
    """Build one of the two starters."""
    korean = {extract.sender for extract, _ in labelled(KOREAN)}
    unseen = (one for one in EXAMPLES if one.source not in LEFT_OUT[number] and one.sender not in korean)
    return Starter(build([one for one in unseen if one.source not in HALVED or half_of(one.sender) != number]))


def shortened(extract):
    """A letter with only its first words."""
    return replace(extract, text=" ".join(extract.text.split()[:SHORT_NOTE]), links=())


def labelled(name):
    """A source's messages, each with whether it is spam."""
    if name == OUTSIDERS:
        return [(extract, False) for extract in outsiders(CORPORA)]
    if name == FROM_CHINA:
        return [(examples.from_a_stranger(one, n), is_spam) for n, (one, is_spam) in enumerate(labelled(CHINESE))]
    if name in WRITTEN_IN:
        return [(one, is_spam) for language, one, is_spam in examples.strangers() if language in WRITTEN_IN[name]]
    return [(extract, truth.spam) for _, extract, truth in stream(CORPORA, name)]


def prepared(name):
    """A source's ham and its spam, with their features worked out."""
    listed = labelled(name)
    policy, sides, chance = SETUP.policy_for("pat" if name in LETTERS else "anyone"), ([], []), random.Random(0)
    if name == WRITTEN:  # The written letters are all of a length, and many real ones are a single sentence.
        listed = [*listed, *((shortened(extract), False) for extract, is_spam in listed[::2] if not is_spam)]
    for extract, is_spam in listed[: LONGEST.get(name)]:
        sample = policy.sample(extract, People(), frozenset())
        # Some sources have lost their References. The Chinese one stands for the mail clients that write none.
        dropped = Sign.FALSE_REPLY if name in (BECK, FARMER, SPANISH) else Sign(0)
        if name in LETTERS and chance.random() < UNCHECKED:
            dropped = Sign.AUTHENTICATED | Sign.UNAUTHENTICATED | Sign.DMARC_FAIL | Sign.SPF_FAIL | Sign.OWN_DOMAIN
        message = Featurized(sample._replace(signs=sample.signs & ~dropped)).without_extract(
            SETUP.spec_for("pat"), False
        )
        sides[is_spam].append(message)
    return sides


def checkpoints(chance, most_ham, most_spam):
    """Give growing numbers of ham and spam lessons. One class may run far ahead of the other."""
    ham_steps = [count for count in HAM_STEPS if count <= most_ham]
    spam_steps = [count for count in SPAM_STEPS if count <= most_spam]
    bias = chance.choice([0.1, 0.4, 0.4, 0.7])
    while ham_steps and spam_steps:
        if chance.random() < 0.65:
            yield ham_steps[0], spam_steps[0]
        (spam_steps if len(spam_steps) > 1 and (chance.random() < bias or len(ham_steps) == 1) else ham_steps).pop(0)


def unlike_mail(chance, ham_source, spam_source, number):
    """List the sources that an account has no lesson from, each with what a trial counts with a starter and without.

    Strangers' letters count for more with a starter, since that is the default.
    """
    ham = {NOTICES: (0.35, 0.35), WRITTEN: (0.6, 0.3), chance.choice(OTHER_HAM[number]): (0.2, 0.2)}
    ham |= {OUTSIDERS: (0.6, 0.3)}
    if spam_source == DRIVERDEV != ham_source:  # This account knows the list by its spam alone.
        ham |= {DRIVERDEV: (0.4, 0.4)}
    spam = {WRITTEN: (0.35, 0.35), chance.choice(OTHER_SPAM[number]): (0.5, 0.5)}
    listed = [(name, bool(side), weights) for side in (0, 1) for name, weights in (ham, spam)[side].items()]
    for name in (SCRIPTS, KOREAN, FROM_CHINA):  # Few users get much mail in another script.
        listed += [(name, False, (0.05, 0)), (name, True, (0.1, 0))]
    return listed


def trials(seed):
    """Teach one account, and give each trial's inputs, the log odds of its signs, its outcome and its weight."""
    chance, (ham_source, spam_source, number) = random.Random(seed), ACCOUNTS[seed % len(ACCOUNTS)]

    def mail(name, is_spam):
        is_halved = name in HALVED
        return [one for one in MAIL[name][is_spam] if not is_halved or half_of(one.person[0]) == number]

    own = [mail(ham_source, False), mail(spam_source, True)]
    points = list(checkpoints(chance, len(own[0]) - 60, len(own[1]) - 40)) or [(0, 0)]
    own = [side[chance.randrange(len(side) - most - 35) :] for side, most in zip(own, points[-1], strict=True)]
    unlike = unlike_mail(chance, ham_source, spam_source, number)
    models, taught, rows = Models(SETUP.spec_for("pat")), (0, 0), []
    models.bayes.counts.spread()
    for point in points:
        new = [(one, bool(side)) for side in (0, 1) for one in own[side][taught[side] : point[side]]]
        for message, is_spam in chance.sample(new, len(new)):
            lesson = Lesson(sum(models.bayes.lessons) + 1, "", is_spam, ())
            models.add(models.compute_update(lesson, message), message)
        taught = point
        tried = [(one, side, (1, 1)) for side in (0, 1) for one in chance.sample(own[side][point[side] :][:400], 30)]
        tried += [(one, side, counts) for name, side, counts in unlike for one in chance.sample(mail(name, side), 10)]
        for message, is_spam, (with_starter, without) in tried:
            signs = signs_of(message, models.senders, models.senders.standing(message.source))
            starter = None if chance.random() < WITHOUT_THE_STARTER else STARTERS[number]
            weight = with_starter if starter else without
            by_signs = sum(SETUP.policy_for("pat").sign_log_odds.get(sign, 0) for sign in signs)
            rows.append([*inputs_of(models.facts(message, signs, starter)), by_signs, is_spam, weight])
    return rows


def fitted(rows):
    """Minimise the weighted logistic loss at both lines."""
    inputs, (by_signs, is_spam, weight) = rows[:, :-3], rows[:, -3:].T

    def loss(weights):
        value, gradient = weights @ weights, 2 * weights
        for line, cost in LINES.items():
            log_odds, counts = inputs @ weights + by_signs - line, weight * np.where(is_spam, 1, cost)
            value += counts @ (np.logaddexp(0, log_odds) - is_spam * log_odds)
            gradient = gradient + inputs.T @ (counts * (expit(log_odds) - is_spam))
        return value / len(rows), gradient / len(rows)

    sums = LinearConstraint([[name in names for name in Input] for names in POSITIVE], lb=0)
    bounds = [(None, HIGHEST_PRIOR)] + [(None, None)] * (len(SHIPPED) - 1)
    return minimize(loss, SHIPPED, jac=True, bounds=bounds, constraints=sums, tol=1e-10, options={"maxiter": 500}).x


if __name__ == "__main__":
    CORPORA = arguments(__doc__).corpora
    EXAMPLES = read_examples(CORPORA)
    names = sorted({name for account in ACCOUNTS for name in account[:2]} | {NOTICES, OUTSIDERS, *LETTERS})
    with Pool() as pool:
        STARTERS, MAIL = pool.map(starter_for, (0, 1)), dict(zip(names, pool.map(prepared, names, 1), strict=True))
    with Pool() as pool:
        found = pool.map(trials, range(ROUNDS * len(ACCOUNTS)), 1)
    print(tuple(fitted(np.array([row for rows in found for row in rows], float)).round(2).tolist()))
