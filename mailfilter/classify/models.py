"""One account's models: a function of the lessons in force and the folders' names, and of nothing else."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from typing import NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from mailfilter.classify.featurized import Featurized
from mailfilter.classify.folders import thresholds
from mailfilter.classify.folders.filing_update import FilingUpdate
from mailfilter.classify.folders.inbox import Later
from mailfilter.classify.folders.index import Folder, FolderIndex
from mailfilter.classify.folders.mentions import Names
from mailfilter.classify.folders.ranking import Guess, Origin, Ranking
from mailfilter.classify.lesson import Lesson
from mailfilter.classify.model_spec import VERSION, ModelSpec, parse_spec, version_of
from mailfilter.classify.senders import Experience, Senders, SenderUpdate, Source, Standing
from mailfilter.classify.signs import IMPERSONATION, UNCONFIRMED, is_unwanted, signs_of
from mailfilter.classify.spam import bayes, calibration
from mailfilter.classify.spam.bayes import Novelty, PriorCounts
from mailfilter.classify.spam.calibration import Calibration, Weights
from mailfilter.classify.spam.counts import Counts
from mailfilter.classify.spam.evidence import Facts, inputs_of, starter_share
from mailfilter.classify.spam.starter import Starter
from mailfilter.classify.spam.views import Scores
from mailfilter.classify.table import Arrays, pack_array, section, unpack_array
from mailfilter.classify.textbook import FOLDER_LEARNERS, SPAM_LEARNERS
from mailfilter.config.schema import Folders
from mailfilter.features.filing import name_terms
from mailfilter.features.kinds import BULK_KINDS
from mailfilter.features.sign import Sign
from mailfilter.features.signals import WITH_ODDS
from mailfilter.features.spam import VIEWS
from mailfilter.message.folders import INBOX

_STARTING_ODDS_LESSONS = 2  # This many lessons with a signal halve what its starting odds count for.
_JUNKED_SUBSCRIPTIONS = 8  # senders, at which junking one more says half as much as other spam does
_NO_SIGN_ODDS: Mapping[Sign, float] = {}
_MANY_LESSONS = 50
# Nobody opens read mail again, so we hear of a move after reading only if it was wrong. At full weight those few
# lessons would stop the filing, and with no weight nothing could.
_ONLY_MISTAKES = 0.3
_SITE_LESSONS = 200  # of each class, at which the site's model counts for half
_CORRECTION_PRIORITY = 10  # This keeps a person's corrections longer than any other lesson.


class ModelUpdate(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """The numbers that one lesson added to the models. It is stored by position, so fields are only ever appended."""

    view_weights: list[int]
    score: float | None  # before it was learned; None while one class had no evidence
    inputs: bytes  # of the odds then, in 16 bits each
    filing: FilingUpdate | None
    label_noise: float  # the probability that its verdict is wrong
    corrects_verdict: bool
    sender: SenderUpdate
    generality: float  # how far it is about mail like this, and not about its sender alone


class ArrivalScores(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What the models made of a message when it came. Its lesson is scored on this, however late it follows."""

    spec_name: str
    score: float | None
    inputs: list[float]  # of the odds
    junked: bool
    guess: Guess | None
    attention: dict[str, float]  # its inputs
    is_filed_once_read: bool = False


class Start(NamedTuple):
    """What the odds take from the product and the config, besides the lessons."""

    starter: Starter | None = None
    sign_log_odds: Mapping[Sign, float] = _NO_SIGN_ODDS


class SiteView(NamedTuple):
    """What the site's model knows of one message, for an account's models to build on."""

    counts: PriorCounts
    experience: Experience

    def plus(self, other: "SiteView") -> "SiteView":
        """Add what another model knows."""
        totals = (np.array(self.counts.totals) + other.counts.totals).tolist()
        pairs = self.counts.pairs.astype(np.uint32) + other.counts.pairs
        return SiteView(PriorCounts(pairs, totals), self.experience.plus(other.experience))


_BARE = Start()
_UPDATES = msgspec.msgpack.Decoder(ModelUpdate)


class Models:
    """The spam model, its calibration, and the folder model."""

    def __init__(self, spec: ModelSpec, arrays: Arrays | None = None) -> None:
        """Start empty, or from what `export` gave."""
        arrays = arrays or {}
        self.spec = spec
        self.folders = FolderIndex()  # Whoever holds the models keeps this up to date.
        self.bayes = SPAM_LEARNERS[spec.settings.spam_learner](section(arrays, "bayes"))
        self.calibration = Calibration(section(arrays, "calibration"))
        self.perc = FOLDER_LEARNERS[spec.settings.folder_learner](spec.settings, section(arrays, "perc"))
        self.senders = Senders(section(arrays, "senders"))
        self._signal_lessons = Counter[str]()  # for the signals that have starting odds
        self._thresholds: dict[tuple[str, float], float] = {}
        self._name_terms: Names = {}
        self._name_terms_of = self.folders

    @classmethod
    def restore(cls, arrays: Arrays) -> "Models | None":
        """Bring back what `export` gave, unless it is of another version's features."""
        text = unpack_array(arrays["spec"], str)
        if version_of(text) != VERSION:
            return None
        models = cls(parse_spec(text), arrays)
        models.folders = FolderIndex(unpack_array(arrays["folders"], list[Folder]))
        models._signal_lessons.update(unpack_array(arrays["signals"], dict[str, int]))
        return models

    def export(self) -> Arrays:
        """Return all that the models hold, in arrays that later lessons do not change."""
        parts = {"bayes": self.bayes.export(), "calibration": self.calibration.export(), "perc": self.compact()}
        parts["senders"] = self.senders.export()
        arrays = {f"{part}.{name}": array for part, named in parts.items() for name, array in named.items()}
        arrays["spec"] = pack_array(self.spec.text)
        arrays["folders"] = pack_array(self.folders.folders)
        arrays["signals"] = pack_array(dict(self._signal_lessons))
        return arrays

    @contextmanager
    def learning_many(self, lessons: int) -> Iterator[None]:
        """Trade memory for speed while so many lessons are added."""
        if lessons >= _MANY_LESSONS:
            self.bayes.counts.spread()
        yield
        if self.bayes.counts.is_spread:
            self.bayes.counts = Counts(self.bayes.counts.export())

    def compact(self) -> Arrays:
        """Put the folder model into the flat form of a snapshot, which takes the least memory, and return that."""
        arrays = self.perc.export()
        self.perc = type(self.perc)(self.spec.settings, arrays)
        return arrays

    @property
    def size(self) -> int:
        """The bytes that the models take."""
        return self.bayes.size + self.perc.size + self.senders.size if any(self.bayes.lessons) else 0

    def view_of(self, message: Featurized, needs_both_classes: bool = True) -> SiteView | None:
        """Say what these models know of a message, for the models of an account that builds on them."""
        has_enough = self.bayes.has_evidence if needs_both_classes else any(self.bayes.lessons)
        if not (has_enough and self.bayes.is_calibrated):
            return None
        experience = self.senders.experience(message.source.kind)
        return SiteView(self.bayes.prior_counts(message.features), experience)

    def prior_counts(self, site: SiteView | None) -> PriorCounts | None:
        """Return the site's counts for a message. They fade as the account gets both spam and ham of its own."""
        return site.counts._replace(share=1 / (1 + min(self.bayes.lessons) / _SITE_LESSONS)) if site else None

    def view_scores(self, message: Featurized, site: SiteView | None = None) -> Scores | None:
        """Score a message in each view, or return None until both spam and ham are known."""
        return self.bayes.scores(message.features, self.prior_counts(site)) if site or self.bayes.has_evidence else None

    def facts(self, message: Featurized, signs: Sign, starter: Starter | None, site: SiteView | None = None) -> Facts:
        """Gather what bears on a message's odds. `signs` are those that count for it."""
        scores = self.view_scores(message, site)
        known = self.senders.experience(message.source.kind).plus(site.experience if site else Experience())
        standing = self.senders.standing(message.source)
        has_a_record = standing.ham > 0 and not signs & UNCONFIRMED
        # A list's marks may make any of its members look like spam. That is no excuse for one who has been junked.
        is_a_member = message.source.mailing_list and not standing.spam
        # So may a contact form's, since all who use it share its address and its subject.
        of_its_form = standing.ham if message.traits.is_from_a_form else None
        return Facts(
            score=self.bayes.combined(scores) if scores else None,
            novelty=self.bayes.novelty(message.features, self.prior_counts(site)) if known.ham else Novelty(),
            starter=starter.opinion(message.authored) if starter and starter_share(known.ham, known.spam) else None,
            ham=known.ham,
            spam=known.spam,
            ham_of_its_kind=known.ham_of_kind,
            ham_of_its_list=self.senders.ham_of_list(message.source) if is_a_member else of_its_form,
            length=message.traits.length,
            is_bulk=message.source.kind in BULK_KINDS,
            is_authenticated=Sign.AUTHENTICATED in signs,
            is_known=(has_a_record or message.is_from_a_correspondent) and Sign.JUNKED_SENDER not in signs,
            is_unwanted=is_unwanted(message, signs, standing),
            is_forged=Sign.FORGED_SENDER in signs,
            is_in_a_strange_script=Sign.STRANGE_SCRIPT in signs,
            views=scores.views if scores else (),
        )

    def inputs(self, facts: Facts) -> list[float]:
        """Return the inputs of the odds. Textbook Naive Bayes has only its prior, by Laplace's rule, and its score."""
        if self.bayes.is_calibrated:
            return inputs_of(facts)
        return [math.log((facts.spam + 1) / (facts.ham + 1)) if facts.score is not None else 0, facts.score or 0]

    def weights(self, sign_log_odds: Mapping[Sign, float] = _NO_SIGN_ODDS) -> Weights:
        """Return the weights of the odds, given those that the signs start from."""
        return self.calibration.weights(sign_log_odds) if self.bayes.is_calibrated else Weights((1, 1), sign_log_odds)

    def head_starts(self, signals: tuple[str, ...], starting_log_odds: Mapping[str, float]) -> dict[str, float]:
        """Return what is left of each signal's starting odds, as the lessons that have it take over."""
        return {
            signal: starting_log_odds[signal] / (1 + self._signal_lessons[signal] / _STARTING_ODDS_LESSONS)
            for signal in signals
            if signal in starting_log_odds
        }

    def rank(self, message: Featurized, sent_at: float) -> Ranking:
        """Rank the folders for a message of this date."""
        if self._name_terms_of is not self.folders:
            names = self.folders.names.items()
            self._name_terms = {number: _name_terms(name, self.spec) for number, name in names if name != INBOX}
            self._name_terms_of = self.folders
        origin = Origin(message.source.mailing_list or message.source.sender, message.source.kind != "personal")
        return self.perc.rank(message.terms(self.spec), self._name_terms, sent_at, origin)

    def threshold(self, settings: Folders, folder: int, lag: float = 0) -> float:
        """Return the confidence that filing into a folder needs, for a message with this lag."""
        floor = thresholds.floor_for(settings.precision, lag) if settings.threshold == "precision" else 0
        return max(self._threshold_by_record(settings, folder), floor)

    def _threshold_by_record(self, settings: Folders, folder: int) -> float:
        fit_for_folder = thresholds.FOLDER_THRESHOLDS.get(settings.threshold)
        key = settings.threshold, folder if fit_for_folder else settings.precision
        if key in self._thresholds:
            return self._thresholds[key]
        if fit_for_folder:
            threshold = fit_for_folder(*self.perc.record_of(folder, thresholds.RECORD_LENGTH))
            if not 0 < threshold <= 1:  # The record says nothing of this folder.
                threshold = thresholds.LOWEST
        else:
            threshold = thresholds.threshold_for(settings.precision, self.perc.record(thresholds.RECORD_LENGTH))
        self._thresholds[key] = threshold
        return threshold

    def compute_update(
        self,
        lesson: Lesson,
        message: Featurized,
        site: SiteView | None = None,
        on_arrival: ArrivalScores | None = None,
        later: Later | None = None,
        is_feedback: bool = True,
        start: Start = _BARE,
    ) -> Lesson:
        """Return the lesson with its update and its retention priority. Nothing changes until it is added.

        A run that learns in date order passes `later`, since the models do not have those lessons yet. A lesson
        that is no feedback stays out of the record of our guesses.
        """
        standing = self.senders.standing(message.source)
        signs = signs_of(message, self.senders, standing)
        facts = self.facts(message, signs, start.starter, site)
        score, inputs = facts.score, self.inputs(facts)
        if on_arrival and on_arrival.score is not None:
            score, inputs = on_arrival.score, on_arrival.inputs
        was_junked = on_arrival is not None and on_arrival.junked

        label_noise = 0.0
        # Only what agrees with where we put the message can be a mistake of ours that was overlooked.
        if lesson.inferred and score is not None and lesson.spam == was_junked:
            log_odds = self.weights(start.sign_log_odds).log_odds(inputs, signs)
            label_noise = calibration.label_noise(log_odds, lesson.spam, self.bayes.lessons)
        unsubscribes, generality = self._as_unsubscribing(lesson, message.source, standing)
        strength = lesson.strength * generality * max(1 - 2 * label_noise, 0)
        view_weights = self.bayes.weights(facts.views or [0] * len(VIEWS), lesson.spam, strength)

        filing = None
        if lesson.folders:
            ranking, guess = self.rank(message, lesson.sent_at), on_arrival.guess if on_arrival else None
            feedback = is_feedback * (_ONLY_MISTAKES if on_arrival and on_arrival.is_filed_once_read else 1.0)
            filing = self.perc.compute_update(message.terms(self.spec), ranking, lesson, guess, later, feedback)

        corrects_verdict = on_arrival is not None and was_junked != lesson.spam
        address, name = message.person
        # That a fraud was read and left lying must not make its sender known.
        is_doubted = label_noise >= 0.5 or (lesson.inferred and bool(signs & IMPERSONATION))
        sender = SenderUpdate(
            source=message.source,
            vouches=not lesson.spam and not is_doubted,
            unsubscribes=unsubscribes,
            signs=int(signs),
            person=(address, name if message.source.kind == "personal" else ""),  # Shops and lists lend names.
            subject_shape=message.traits.subject_shape,
            script=message.traits.script,
            wording=message.traits.wording,
        )
        packed = np.array(inputs).clip(-1000, 1000).astype("<f2").tobytes()
        update = ModelUpdate(view_weights, score, packed, filing, label_noise, corrects_verdict, sender, generality)
        return lesson._replace(update=msgspec.msgpack.encode(update), retention_priority=_priority(lesson, update))

    def _as_unsubscribing(self, lesson: Lesson, source: Source, standing: Standing) -> tuple[bool, float]:
        """Say whether a lesson junks a subscription, and how far it is about mail like this.

        It is about little but the sender, unless the user has lately junked many such senders, as happens where
        spam passes for newsletters.
        """
        if not lesson.spam or source.kind not in BULK_KINDS or not source.sender or not self.bayes.is_calibrated:
            return False, 1
        if standing.ham or standing.junked:
            return True, 0
        if source.kind != "newsletter":
            return False, 1
        junked = self.senders.junked_subscriptions(lesson.sent_at)
        return True, junked / (junked + _JUNKED_SUBSCRIPTIONS)

    def add(self, lesson: Lesson, message: Featurized) -> None:
        """Add a lesson's update. If it belongs before others in the training order, call `restore_order` afterwards."""
        update = self._count(lesson, message, +1)
        if update.score is not None and self.bayes.is_calibrated:
            evidence = np.frombuffer(update.inputs, "<f2").tolist(), update.sender.signs
            self.calibration.add(lesson, *evidence, update.label_noise, update.corrects_verdict, update.generality)
        self.senders.add(lesson, update.sender)
        if update.filing:
            self.perc.add(lesson, update.filing)

    def remove(self, lesson: Lesson, message: Featurized) -> None:
        """Subtract exactly what a lesson added."""
        update = self._count(lesson, message, -1)
        if update.score is not None:
            self.calibration.remove(lesson.id)
        self.senders.remove(lesson.id, update.sender)
        if update.filing:
            self.perc.remove(lesson.id, update.filing)

    def restore_order(self) -> None:
        """Put lessons that have come back into their old places in the training order."""
        if not self.perc.is_in_order:
            self.compact()

    def _count(self, lesson: Lesson, message: Featurized, sign: int) -> ModelUpdate:
        update = _UPDATES.decode(lesson.update or b"")
        self.bayes.add(message.features, lesson.spam, update.view_weights, sign)
        for signal in message.sample.signals:
            if signal.startswith(WITH_ODDS):
                self._signal_lessons[signal] += sign
        self._thresholds.clear()
        return update


@lru_cache(maxsize=4096)
def _name_terms(name: str, spec: ModelSpec) -> NDArray[np.uint32]:
    return name_terms(name, spec.settings, spec.wording)


def _priority(lesson: Lesson, update: ModelUpdate) -> float:
    """Return how surprising a lesson was, from 0 to 1, and far more for a person's correction."""
    surprise = max(update.view_weights) / bayes.UNIT
    margin = (update.score or 0) * (1 if lesson.spam else -1)
    was_mistaken = margin <= bayes.MARGIN
    if update.filing:
        surprise = max(surprise, update.filing.surprise / 255)
        was_mistaken = was_mistaken or update.filing.right < 1
    is_correction = was_mistaken and not lesson.inferred and not lesson.batch
    return surprise + _CORRECTION_PRIORITY if is_correction else surprise
