"""Taking a judgement apart into the terms that it is the sum of."""

from collections import defaultdict
from enum import Enum

from mailfilter.classify.attention.inputs import Input
from mailfilter.classify.attention.model import Attention
from mailfilter.classify.context import Context
from mailfilter.classify.featurized import Featurized
from mailfilter.classify.folders import ranker
from mailfilter.classify.folders.ranking import Ranking
from mailfilter.classify.models import Models
from mailfilter.classify.odds import Odds
from mailfilter.classify.spam import evidence
from mailfilter.classify.spam.evidence import OF_THE_LESSONS, OF_THE_STARTER
from mailfilter.features.authored import named_authored_features
from mailfilter.features.spam import VIEW_BITS, named_features
from mailfilter.features.topics import sentences
from mailfilter.values import FolderScore, Push
from mailfilter.wording import Reason, Term

# These shift the starter's score as a whole, so they are shown as a part of its prior.
_OF_THE_LANGUAGE = (evidence.Input.ENGLISH, evidence.Input.ENGLISH_IN_BULK, evidence.Input.OTHER_LANGUAGE)


def pushes(message: Featurized, odds: Odds, context: Context) -> tuple[Push, ...]:
    """Return what each thing in a message added to its log odds, the strongest first."""
    totals, named = defaultdict[tuple[str, str], float](float), dict(odds.stated)
    named |= {sign.reason: term for sign, term in odds.by_sign.items()}
    named[Reason(Term.STARTER_PRIOR)] = sum(odds.terms.get(name, 0) for name in _OF_THE_LANGUAGE)
    models, features, opinion = context.models, message.features, odds.facts.starter
    # Each score enters through several inputs, which together multiply it by one number for this message.
    if odds.facts.score and (scores := models.view_scores(message, context.site)):
        slope = odds.learned / odds.facts.score
        factors, padding = models.bayes.parts(features, scores)
        ratios = models.bayes.log_ratios(features, models.prior_counts(context.site)).tolist()
        unclaimed = {
            id_: slope * factors[id_ >> VIEW_BITS] * r for id_, r in zip(features.ids.tolist(), ratios, strict=True)
        }
        for feature, kind, text in named_features(message.sample.extract, message.sample.signals):
            totals[kind, text] += unclaimed.pop(feature, 0)  # A feature counts once, under the first name that it has.
        named |= {Reason(Term.ERASED): sum(unclaimed.values()), Reason(Term.PADDING): slope * padding}
    if context.starter and opinion and opinion.score:
        slope = odds.by_starter / opinion.score
        named[Reason(Term.STARTER_PRIOR)] += slope * context.starter.prior
        ids, terms = context.starter.terms(message.authored)
        unclaimed = dict(zip(ids.tolist(), terms.tolist(), strict=True))
        for feature, kind, text in named_authored_features(message.sample.extract):
            totals[f"starter: {kind}", text] += slope * unclaimed.pop(feature, 0)
    for term in [term for term in named if term.id is Term.SIGNAL]:
        totals["signal", str(term)] += named.pop(term)
    found = [Push(kind, text, total) for (kind, text), total in totals.items()]
    found += [Push("signal", str(term), total, term.key) for term, total in named.items()]
    shown = (evidence.Input.PRIOR, *OF_THE_LESSONS, *OF_THE_STARTER, *_OF_THE_LANGUAGE)
    others = [name for name in odds.terms if name not in shown]
    found += [Push("signal", name.value, odds.terms[name], _key(name)) for name in others]
    return _strongest_first(found)


def folder_scores(ranking: Ranking, models: Models) -> tuple[FolderScore, ...]:
    """Return each candidate with the parts of its score, the likeliest first."""
    parts = ranker.parts(ranking.inputs, models.perc.ranker_weights).tolist()
    scores = [
        FolderScore(tuple(models.folders.names[number] for number in numbers), probability, *its_parts)
        for numbers, probability, its_parts in zip(ranking.classes, ranking.probabilities, parts, strict=True)
    ]
    return tuple(sorted(scores, key=lambda score: -score.probability))


def attention_terms(message: Featurized, attention: Attention, context: Context) -> tuple[Push, ...]:
    """Return what each thing adds to the log odds that a message has to be seen, the strongest first."""
    terms, shipped = attention.terms, context.attention
    found = []
    if terms.pop(Input.WORDING, None) is not None:
        weight = attention.weights[Input.WORDING]
        by_topic = shipped.topic_terms(message.manner)
        found += [
            Push("topic", f"it says that {sentences()[name]}", weight * by_topic[name], name) for name in by_topic
        ]
        found.append(
            Push("signal", "its other words", weight * (attention.inputs[Input.WORDING] - sum(by_topic.values())))
        )
    found += [Push("signal", name.value, term, _key(name)) for name, term in terms.items()]
    return _strongest_first(found)


def _key(name: Enum) -> str:
    return name.name.lower().replace("_", "-")


def _strongest_first(found: list[Push]) -> tuple[Push, ...]:
    return tuple(sorted((push for push in found if push.log_odds), key=lambda push: -abs(push.log_odds)))
