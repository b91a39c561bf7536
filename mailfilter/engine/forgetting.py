"""Taking lessons back, on request and to keep the ledger bounded."""

import time

from mailfilter.engine.account import Account
from mailfilter.engine.batch import learn_waiting
from mailfilter.store.lessons import StoredLesson

GONE_DAYS = 30  # how long a vanished message is remembered, in case it turns up elsewhere
_PRUNE_TO = 0.98  # of the limit, so that pruning is seldom needed
_PRUNE_AT_ONCE = 200


def forget(account: Account, identities: list[str], revive_before: float | None = None) -> int:
    """Returns how many had a lesson. With `revive_before`, what a message was taught before then comes back."""
    memory = account.memory
    with memory.changing() as knowledge:
        doomed = [lesson for identity in set(identities) if (lesson := memory.lessons.find(identity))]
        for lesson, message in memory.studied([lesson.id for lesson in doomed if lesson.place]):
            knowledge.remove(lesson, message)
        if doomed:
            memory.lessons.end(doomed)
        revived = []
        for lesson in doomed:
            account.decisions.set_truth(lesson.identity, None)
            earlier = _replaced_by(account, lesson)
            kept = next((old for old in earlier if old.taught_at < (revive_before or 0)), None)
            revived += [kept.id] if kept else []
            memory.lessons.release(old.id for old in earlier[: earlier.index(kept) if kept else None])
        if revived:
            memory.lessons.revive(revived)
            # They belong in the middle of the order, so the models are rebuilt.
            memory.lessons.new_epoch(knowledge.recipe)
    withdraw(account, [lesson.identity for lesson in doomed])
    return len(doomed)


def withdraw(account: Account, identities: list[str] | None = None) -> None:
    """Take back from the site what this account shared: these lessons, or all."""
    if site := account.site:
        lessons = site.memory.lessons
        found = lessons.in_force() if identities is None else filter(None, map(lessons.find, identities))
        if shared := [lesson.identity for lesson in found if lesson.shared_by == account.name]:
            forget(site, shared)
            site.memory.save()  # which also erases their extracts


def forget_batches(account: Account, lessons: list[StoredLesson], revive_before: float | None) -> int:
    """Many lessons. A large `train` had the older lessons learned again beside its own, so that is undone too."""
    count = forget(account, [lesson.identity for lesson in lessons], revive_before)
    remaining = account.memory.lessons.in_force()
    was_a_run = bool({lesson.batch for lesson in lessons} - {lesson.batch for lesson in remaining} - {0})
    learn_waiting(account, everything=was_a_run and bool(remaining))
    return count


def _replaced_by(account: Account, lesson: StoredLesson) -> list[StoredLesson]:
    """The earlier lessons on the same message that are still kept, latest first."""
    chain = []
    while lesson.replaced and (earlier := account.memory.lessons.by_id(lesson.replaced)):
        chain.append(lesson := earlier)
    return chain


def prune(account: Account) -> None:
    """The old and least telling lessons go first, and a person's corrections last."""
    retention, now = account.config.retention, time.time()
    account.decisions.prune(retention.decisions, now - retention.decision_days * 86400)
    account.copies.prune(now - GONE_DAYS * 86400)
    if sum(total for _, _, total, _ in account.memory.lessons.counts()) > retention.lessons:
        lessons = sorted(account.memory.lessons.in_force(), key=lambda lesson: lesson.sent_at)
        by_worth = sorted(
            (rank / len(lessons) + (lesson.worth or 0), lesson.identity) for rank, lesson in enumerate(lessons)
        )
        doomed = [identity for _, identity in by_worth[: len(lessons) - round(_PRUNE_TO * retention.lessons)]]
        for start in range(0, len(doomed), _PRUNE_AT_ONCE):
            forget(account, doomed[start : start + _PRUNE_AT_ONCE])
    if account.memory.lessons.has_expired():
        account.memory.save(least_changes=0)
