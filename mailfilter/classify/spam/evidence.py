"""The evidence of spam: all that bears on the odds, as named inputs of one logistic regression.

The two Naive Bayes scores, the lessons' and the starter's, each enter several times, multiplied by something that says
how far they can be trusted for this message. So the regression can learn that six lessons say little, and that a score
says little of mail that is unlike every lesson. Nothing is corrected afterwards.
"""

import math
from collections.abc import Sequence
from enum import Enum
from typing import NamedTuple

from mailfilter.classify.spam.bayes import Novelty
from mailfilter.classify.spam.starter import Opinion

# Each of these is the number of lessons at which an input has come half way.
_A_FEW, _SOME, _MANY = 3, 30, 100
_SHORT_NOTE = 200  # bytes of text, likewise
_STARTER_FADES = (600, 1200)  # lessons of each class; after these it adds nothing, and so costs no time
_SOFTENING = 6  # Past about this, the starter's score grows only as its logarithm.
_RAISED_UP_TO = 2  # A score of the lessons below this is raised, and one above it lowered by up to three tenths.


class Input(Enum):
    """Each input with its sentence. They are stored by position, so a change needs a new features' version."""

    PRIOR = "where the odds start"
    SPAMMY = "the lessons' score towards spam, as far as they know such mail"
    SPAMMY_OF_A_KNOWN_KIND = "the same, where good mail of its kind is known"
    SPAMMY_AND_AUTHENTICATED = "the same, for an authenticated stranger"
    SPAMMY_THROUGH_A_NEW_LIST = "the same, through a list or a form of which little good mail is known"
    SPAMMY_BESIDE_THE_STARTER = "the same, where the starter has judged those words too"
    SPAMMY_AFTER_MANY = "that score even for new words, after many lessons of spam and of good mail of its kind"
    HAMMY = "the lessons' score towards ham"
    HAMMY_AFTER_SOME = "the same, once some ham is known"
    STARTER_SPAMMY = "the starter's score towards spam"
    STARTER_SPAMMY_IN_BULK = "the same, for a newsletter, a receipt or a notification"
    STARTER_SPAMMY_AND_KNOWN = "the same, for a sender that you know"
    STARTER_HAMMY = "the starter's score towards ham"
    STARTER_HAMMY_AND_UNLIKE = "the same, for a stranger's text that is unlike your good mail"
    STARTER_HAMMY_AND_GAINSAID = "the starter's score towards ham, where the lessons say spam"
    STARTER_ELSEWHERE = "the starter's score in a language other than English"
    STARTER_ELSEWHERE_AND_FAMILIAR = "the same towards spam, where your own good mail has such words"
    ENGLISH = "there is much text in a language that the starter knows well"
    ENGLISH_IN_BULK = "the same, for a newsletter, a receipt or a notification, in that language"
    OTHER_LANGUAGE = "there is much text in a language that it knows a little"
    UNLIKE_HAM = "its text is unlike your good mail"
    UNLIKE_HAM_AND_AUTHENTICATED = "an authenticated stranger's good mail often is"
    HEADER_UNLIKE_HAM = "its header is unlike your good mail's, as a stranger's usually is"
    WELL_TAUGHT = "with lessons of both spam and good mail, the odds start lower"
    KNOWN_SENDER = "you know the sender"
    BULK = "it is a newsletter, a receipt or a notification"

    __hash__ = object.__hash__  # Enum's own is written in Python, and every message fills dictionaries with these.


OF_THE_LESSONS = tuple(Input)[1:9]
OF_THE_STARTER = tuple(Input)[9:17]
# The weights that every account starts from, in the order of `Input`. starter/fit_odds.py fits them.
SHIPPED = (
    -0.7, 2.82, 1.87, -1.03, -0.78, -1.01, 0.79, 3.96, -3.46, 2.45, -2.45, 0.0, 1.09,
    2.02, 0.71, 1.68, -0.37, 3.62, -1.89, 1.89, 1.96, 0.1, 0.03, -2.53, -6.49, -0.88,
)  # fmt: skip


class Facts(NamedTuple):
    """What is known of a message, besides its signs."""

    score: float | None = None  # by the lessons; None until there are both spam and ham
    novelty: Novelty = Novelty()
    starter: Opinion | None = None
    ham: int = 0  # lessons
    spam: int = 0
    ham_of_its_kind: int = 0
    ham_of_its_list: int | None = None  # or of its contact form; None with neither, or if a member has sent spam
    length: int = 0  # of its subject and its text, in bytes
    is_bulk: bool = False
    is_authenticated: bool = False
    is_known: bool = False  # Its sender has sent good mail, or the user has written to them.
    is_unwanted: bool = False  # The user has junked its sender's mail, and kept none.
    is_forged: bool = False
    is_in_a_strange_script: bool = False  # None of the user's good mail is in it.
    views: Sequence[float] = ()  # the lessons' score in each


def starter_share(ham: int, spam: int) -> float:
    """Return what the starter counts for beside so many lessons."""
    begins, ends = _STARTER_FADES
    return min(max((ends - min(ham, spam)) / (ends - begins), 0), 1)


def inputs_of(facts: Facts) -> list[float]:
    """Return the value of each input."""
    novelty, score = facts.novelty, facts.score or 0
    is_stranger, is_authenticated_stranger = not facts.is_known, facts.is_authenticated and not facts.is_known
    is_own_wording = not facts.is_forged  # A forger copies good mail, so its looking good is no evidence.
    familiarity = (1 - novelty.header) * (1 - novelty.body)
    spammy = _reshaped(max(score, 0) * familiarity * _having(facts.spam, _A_FEW))
    of_its_list = 1 if facts.ham_of_its_list is None else _having(facts.ham_of_its_list, _A_FEW)
    hammy = min(score, 0) * is_own_wording
    opinion, share = facts.starter or Opinion(0, 0, 0), starter_share(facts.ham, facts.spam)
    english, other = share * opinion.by_real_mail, share * opinion.by_written_mail
    length = _having(facts.length**2, _SHORT_NOTE**2)  # A short note says little against itself.
    by_starter = _SOFTENING * math.asinh(opinion.score / _SOFTENING)
    # In a text that is only partly English, the starter has met the other words mostly in spam.
    starter_spammy = max(by_starter, 0) * english * opinion.by_real_mail**2 * length
    # That others would keep such a text says nothing once the user has said what they think of its sender.
    heard = english * (not facts.is_unwanted)
    starter_hammy = min(by_starter, 0) * heard * is_own_wording
    # The two cases share no weight, or all the good mail that the starter gets right would put it above the lessons.
    gainsaid = min(spammy, 1)
    # Any text in a strange script is unlike the good mail. That one fact has its sign, and must not count twice.
    is_comparable = is_stranger and not facts.is_bulk and not facts.is_in_a_strange_script
    unlike = novelty.body_to_ham * _having(facts.ham, _MANY) * is_comparable * length
    values = [
        1,
        spammy,
        spammy * _having(facts.ham_of_its_kind, _SOME),
        spammy * is_authenticated_stranger,
        spammy * (1 - of_its_list),
        spammy * heard,
        max(score, 0) * _having(facts.ham_of_its_kind, _MANY) * _having(facts.spam, _MANY) * of_its_list,
        hammy,
        hammy * _having(facts.ham, _SOME),
        starter_spammy,
        starter_spammy * facts.is_bulk,
        starter_spammy * facts.is_known,
        starter_hammy * (1 - gainsaid),
        starter_hammy * unlike,
        starter_hammy * gainsaid,
        by_starter * other * is_own_wording,
        max(by_starter, 0) * other * is_own_wording * (1 - novelty.body_to_ham) * _having(facts.ham, _MANY),
        english * length,
        english * length * facts.is_bulk,
        other * length * is_own_wording,
        unlike,
        unlike * is_authenticated_stranger,
        novelty.header_to_ham * _having(facts.ham, _MANY) * is_stranger * is_own_wording,
        _having(facts.ham, _SOME) * _having(facts.spam, _SOME) * is_own_wording,
        facts.is_known,
        facts.is_bulk * is_own_wording,
    ]
    return list(map(float, values))


def _reshaped(score: float) -> float:
    """Return a score with its low values raised. Good mail seldom scores above 0 at all, so a little says much."""
    return math.sqrt(score * (1 + score / _RAISED_UP_TO))


def _having(count: int, half_way: int) -> float:
    return count / (count + half_way)
