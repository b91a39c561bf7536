"""Whether other settings would do better on an account's own lessons."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from mailfilter.config.schema import Account as Settings
from mailfilter.config.schema import Model
from mailfilter.engine.account import Account
from mailfilter.engine.batch import Progress, mixed
from mailfilter.evaluation.measures import Floats, resampled_sums
from mailfilter.evaluation.replay import Teacher, replay

CANDIDATES: tuple[dict[str, object], ...] = (
    {"stop_words": "english"},
    {"min_df": 2},
    {"tf": "binary"},
    {"idf": False},
    {"normalise": False},
    {"stemming": "none"},
    {"stemming": "english"},
    {"thesaurus": "synonyms"},
    {"k": 5},
    {"folder_learner": "perc-plain"},
    {"spam_learner": "bayes-plain"},
)


class Trial(NamedTuple):
    change: dict[str, object]
    gain: float  # in the share of messages put right
    low: float
    high: float


def trials(account: Account, limit: int, progress: Progress) -> Iterator[Trial]:
    """Each candidate against today's settings, replayed on the latest lessons."""
    memory, settings = account.memory, account.settings
    memory.refresh_names()
    lessons = mixed(sorted(memory.lessons.in_force(), key=lambda lesson: lesson.sent_at)[-limit:])
    stream = [
        ("", message.sample.extract, memory.folders.labels(lesson))
        for lesson, message in memory.studied([each.id for each in lessons])
    ]

    def merits(model: Model) -> Floats:
        """1 for the right best folder, or for caught spam. Junked ham costs what the odds say."""
        own = Settings(settings.addresses, spam=settings.spam, folders=settings.folders, model=model)
        config, values = replace(account.config, accounts={account.name: own}), []
        for _, truth, judgement in replay(stream, config, account.name, Teacher()):
            junked, best = judgement.decision.verdict == "spam", judgement.ranked[0][0] if judgement.ranked else ""
            values.append(junked if truth.spam else -settings.spam.junk_odds if junked else best in truth.folders)
        return np.array(values, float)

    defaults = {name: getattr(Model(), name) for name in Model.__struct_fields__}
    changes = [*CANDIDATES, *({name: value} for name, value in defaults.items() if value is not None)]
    changes = [change for change in changes if replace(settings.model, **change) != settings.model]
    today, tail = merits(settings.model), 2.5 / len(changes)  # one of many would win by chance (Bonferroni)
    for done, change in enumerate(changes, 1):
        difference = merits(replace(settings.model, **change)) - today
        low, high = np.percentile(resampled_sums(difference[:, None]) / len(today), (tail, 100 - tail))
        progress("Replaying", done, len(changes))
        yield Trial(change, float(difference.mean()), float(low), float(high))
