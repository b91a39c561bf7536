"""What the lessons say of each sender and of each kind of mail, whatever the words were."""

import hashlib
from functools import cached_property
from operator import add
from typing import NamedTuple

import msgspec
import numpy as np

from mailfilter.classify.folders.inbox import is_left_in_the_inbox
from mailfilter.classify.lesson import Lesson
from mailfilter.classify.table import Arrays, Table, pack_array, unpack_array
from mailfilter.clock import DAY
from mailfilter.features.kinds import KINDS
from mailfilter.features.people import People, Person
from mailfilter.features.sign import Sign
from mailfilter.features.traits import LATIN
from mailfilter.values import Kind

_NO_FOLDER = -1
_STANDINGS_KEPT = 500
_PERSON_BYTES = 700  # with its part of the index
_SAME_SEASON = 90 * DAY
_ROUTINE_FROM, _ROUTINE_UP_TO = 3, 20  # of a sender's latest messages
_COLUMNS = {
    "lesson": np.int64,
    "source": np.int64,
    "address": np.int64,
    "list": np.int64,
    "said_at": np.float64,
    "sent_at": np.float64,
    "kind": np.int8,
    "spam": np.bool,
    "inferred": np.bool,
    "vouches": np.bool,
    "unsubscribes": np.bool,
    "folder": np.int32,
    "script": np.int16,
    "wording": np.int32,
    "signs": np.int64,
    "subject": np.int64,
}


class Source(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """Where a message comes from. A shop's offers, its receipts and its sign-in codes are three sources."""

    kind: Kind
    sender: int  # a hash; 0 for no sender
    mailing_list: int  # a hash; 0 unless the kind is list
    is_alert: bool
    address: int = 0  # a hash that all three of them share

    @classmethod
    def of(cls, kind: Kind, sender: str, mailing_list: str, is_alert: bool) -> "Source":
        """Hash a message's sender and list."""
        purpose = "urgent" if is_alert else "receipt" if kind == "receipt" else ""
        by_list = _hashed(mailing_list) if kind == "list" and mailing_list else 0
        by_purpose, by_address = (_hashed(f"{sender} {purpose}"), _hashed(sender)) if sender else (0, 0)
        return cls(kind, by_purpose, by_list, is_alert, by_address)


class SenderUpdate(msgspec.Struct, frozen=True, array_like=True, gc=False):
    """What one lesson added to the senders' table. It is stored by position."""

    source: Source
    vouches: bool  # It is ham, and not likely to be spam that was overlooked.
    unsubscribes: bool  # The lesson says "not this sender", more than "mail like this is spam".
    signs: int  # those that counted
    person: Person
    subject_shape: int
    script: int
    wording: int


class Standing(NamedTuple):
    """What the lessons say of one sender."""

    ham: int = 0
    junked: int = 0  # subscriptions that the user has junked
    junked_lately: int = 0  # those of them since the user last called its mail good
    habits: int = 0  # the signs that its good mail has had
    authenticated_spam: int = 0
    spam: int = 0
    reported: int = 0  # that spam which was not merely inferred


class Experience(NamedTuple):
    """How much an account has been taught, as it bears on one message."""

    ham: int = 0
    spam: int = 0
    ham_of_kind: int = 0
    spam_of_kind: int = 0

    def plus(self, other: "Experience") -> "Experience":
        """Add another account's experience."""
        return Experience._make(map(add, self, other)) if any(other) else self


class Senders:
    """A row for each lesson. Every answer is independent of the rows' order."""

    def __init__(self, arrays: Arrays | None = None) -> None:
        """Start empty, or from what `export` gave."""
        empty: Arrays = {name: np.zeros(0, dtype) for name, dtype in _COLUMNS.items()}
        self._rows = Table({name: arrays[name] for name in _COLUMNS} if arrays else empty)
        self.people = People(unpack_array(arrays["people"], list[tuple[Person, int]]) if arrays else ())
        self._standings: dict[int, Standing] = {}
        self._ham_of_lists: dict[int, int] = {}

    @property
    def size(self) -> int:
        """The bytes that the table takes."""
        return self._rows.size + _PERSON_BYTES * len(self.people.counts)

    def export(self) -> Arrays:
        """Return the rows."""
        return self._rows.rows(np.arange(len(self._rows))) | {"people": pack_array(sorted(self.people.counts.items()))}

    def add(self, lesson: Lesson, update: SenderUpdate) -> None:
        """Add a lesson."""
        is_placed = bool(lesson.folders) and not lesson.inferred and not is_left_in_the_inbox(lesson)
        self._rows.append(
            lesson=lesson.id,
            source=update.source.sender,
            address=update.source.address,
            list=update.source.mailing_list,
            # `train` finds what was said of a message at some time after it came.
            said_at=lesson.sent_at if lesson.batch else lesson.taught_at,
            sent_at=lesson.sent_at,
            kind=KINDS.index(update.source.kind),
            spam=lesson.spam,
            inferred=lesson.inferred,
            vouches=update.vouches,
            unsubscribes=update.unsubscribes,
            folder=lesson.folders[0] if is_placed else _NO_FOLDER,
            script=update.script,
            wording=update.wording,
            signs=update.signs,
            subject=update.subject_shape,
        )
        self._count(update, +1)

    def remove(self, lesson: int, update: SenderUpdate) -> None:
        """Remove the lesson that has this id."""
        [row] = np.flatnonzero(self._rows["lesson"] == lesson).tolist()
        self._rows.replace_by_last(row)
        self._count(update, -1)

    def has_junked(self, wording: int) -> bool:
        """Say whether the user has junked mail with this wording, and has no good mail with it."""
        rows = self._rows
        if not wording or not len(found := (rows["wording"] == wording).nonzero()[0]):
            return False
        is_junked = rows["spam"][found] & ~rows["inferred"][found]
        return bool(is_junked.any() and not rows["vouches"][found].any())

    def has_script(self, script: int) -> bool:
        """Say whether any good mail is in a script."""
        return script == LATIN or bool(np.any((self._rows["script"] == script) & self._rows["vouches"]))

    def standing(self, source: Source) -> Standing:
        """Say what the lessons say of a message's sender."""
        if len(self._standings) >= _STANDINGS_KEPT:
            self._standings.clear()
        if source.sender not in self._standings:
            self._standings[source.sender] = self._standing(source)
        return self._standings[source.sender]

    def _standing(self, source: Source) -> Standing:
        rows = self._rows
        found = (rows["source"] == source.sender).nonzero()[0]
        if not source.sender or not len(found):
            return Standing()
        ham, junked = found[rows["vouches"][found]], found[rows["unsubscribes"][found] & ~rows["inferred"][found]]
        last_good_word = rows["said_at"][ham[~rows["inferred"][ham]]].max(initial=-np.inf)
        return Standing(
            ham=len(ham),
            junked=len(junked),
            junked_lately=int((rows["said_at"][junked] >= last_good_word).sum()),
            habits=int(np.bitwise_or.reduce(rows["signs"][ham])),
            authenticated_spam=int(
                np.count_nonzero(rows["signs"][found[rows["spam"][found]]] & int(Sign.AUTHENTICATED))
            ),
            spam=int(np.count_nonzero(rows["spam"][found])),
            reported=int(np.count_nonzero(rows["spam"][found] & ~rows["inferred"][found])),
        )

    def ham_of_list(self, source: Source) -> int:
        """Count the ham that has come through a message's list."""
        if source.mailing_list not in self._ham_of_lists:
            is_spam = self._rows["spam"][self._rows["list"] == source.mailing_list]
            if not len(is_spam):
                return 0
            self._ham_of_lists[source.mailing_list] = len(is_spam) - int(np.count_nonzero(is_spam))
        return self._ham_of_lists[source.mailing_list]

    def junked_subscriptions(self, sent_at: float) -> int:
        """Count the senders whose subscriptions of about this date have been junked."""
        rows = self._rows
        return len(np.unique(rows["source"][rows["unsubscribes"] & (abs(rows["sent_at"] - sent_at) < _SAME_SEASON)]))

    def last_folders(self, source: Source, count: int) -> list[int]:
        """Return the folders that the user has last put mail of this list or sender into, the latest first."""
        column, wanted = ("list", source.mailing_list) if source.mailing_list else ("source", source.sender)
        rows = self._rows
        found = ((rows[column] == wanted) & (rows["folder"] != _NO_FOLDER)).nonzero()[0]
        latest = found[np.lexsort((rows["folder"][found], rows["said_at"][found]))[: -count - 1 : -1]]
        return list(rows["folder"][latest].tolist()) if wanted else []

    def unusualness(self, source: Source, subject_shape: int) -> float:
        """Return from 0 to 1 how much less a subject is like its sender's others than those are like each other."""
        rows = self._rows
        found = ((rows["address"] == source.address) & rows["vouches"]).nonzero()[0]
        if not source.address or len(found) < _ROUTINE_FROM:
            return 0
        latest = found[np.lexsort((rows["subject"][found], rows["sent_at"][found]))[-_ROUTINE_UP_TO:]]
        shapes = np.append(rows["subject"][latest], subject_shape)[:, None].view(np.uint64)
        # (subjects, earlier subjects): the share of their words that two have in common
        likeness = np.bitwise_count(shapes & shapes[:-1].T) / np.bitwise_count(shapes | shapes[:-1].T).clip(1)
        np.fill_diagonal(likeness, 0)
        *usual, this = likeness.max(axis=1).tolist()
        return max(float(np.median(usual) - this), 0)

    def experience(self, kind: Kind) -> Experience:
        """Count the lessons, and those of one kind."""
        return self._experience[KINDS.index(kind)]

    def _count(self, update: SenderUpdate, change: int) -> None:
        if update.vouches and update.person[0]:
            self.people.count(update.person, change)
        self.__dict__.pop("_experience", None)
        self._standings.clear()
        self._ham_of_lists.clear()

    @cached_property
    def _experience(self) -> list[Experience]:
        rows = self._rows
        by_kind = np.bincount(2 * rows["kind"] + rows["spam"], minlength=2 * len(KINDS)).reshape(-1, 2)
        ham, spam = by_kind.sum(axis=0).tolist()
        return [Experience(ham, spam, good, bad) for good, bad in by_kind.tolist()]


def _hashed(text: str) -> int:
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
