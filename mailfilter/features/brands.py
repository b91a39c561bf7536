"""Firms' names in a message, and whether it borrows that of a brand in rules/brands.toml."""

import re
from collections.abc import Sequence
from functools import cache, lru_cache
from typing import NamedTuple

from mailfilter.config import toml
from mailfilter.domains import linked_domains
from mailfilter.features.disguises import undisguise
from mailfilter.features.kinds import Marks
from mailfilter.features.people import domain_of, is_shared
from mailfilter.features.topics import plain_text
from mailfilter.files import shipped
from mailfilter.message.extract import Extract

_UNSPACED = re.compile(r"[\u3040-\u9fff]")
_SUBJECT_TAG = re.compile("【([^】]{1,40})】")


class _Brands(NamedTuple):
    generic: frozenset[str]
    domains: dict[str, frozenset[str]]  # by the brand's name, each without its suffix
    sisters: dict[str, frozenset[str]]  # by each of those domains, all of its brand's
    words: frozenset[str]  # of all their names
    unspaced: re.Pattern[str]  # finds those words and the generic ones, where a script has no spaces


def bears_a_brand(extract: Extract) -> bool:
    """Say whether the sender's name is that of a listed brand, rightly or not."""
    return bool(_labels_of_the_brand(_split(extract.sender_name)))


def firms_name(extract: Extract) -> str:
    """Return the sender's name without the words that any firm might add, such as "Support"."""
    return " ".join(word for word in _words_of(extract.sender_name) if word not in _brands().generic)


def sisters_of(label: str) -> frozenset[str]:
    """Return the labels of all domains of the brand that has this one. Most labels are no listed brand's."""
    return _brands().sisters.get(label, frozenset())


@lru_cache(maxsize=256)  # Three signs and traits ask for each message's.
def _words_of(name: str) -> tuple[str, ...]:
    return tuple(word for word in plain_text(undisguise(name)[0]).decode().split() if not word.isdecimal())


def borrows_a_brand(extract: Extract, marks: Marks) -> bool:
    """Say whether a message goes by a listed brand's name, and comes from another domain."""
    words = _split(extract.sender_name)
    labels = _labels_of_the_brand(words)
    # Japanese firms put their name in brackets before the subject, and may send as "automatic notice". A shop may put
    # its carrier's or its payment service's name there, but then it does not send its reader elsewhere to sign in.
    if (tag := _SUBJECT_TAG.match(extract.subject)) and _brands().generic.issuperset(words) and marks["demand"]:
        linked = map(label_of, linked_domains(target for target, _ in extract.links))
        of_the_tag = _labels_of_the_brand(_split(tag[1]))
        labels = labels if of_the_tag.issuperset(linked) else of_the_tag
    if not labels or not extract.sender:
        return False
    domain = domain_of(extract.sender)
    return is_shared(domain) or label_of(domain) not in labels


def _labels_of_the_brand(words: Sequence[str]) -> frozenset[str]:
    """Return the domains of the brand that a name stands for, each without its suffix. Most names have none."""
    brands, name = _brands(), f" {' '.join(words)} "
    if brands.words.isdisjoint(words):
        return frozenset()
    named = [brand for brand in brands.domains if f" {brand} " in name]
    others = set(words).difference(brands.generic, *map(str.split, named))
    return frozenset() if others else frozenset().union(*(brands.domains[brand] for brand in named))


def label_of(domain: str) -> str:
    """Return a registered domain without its suffix."""
    return domain.partition(".")[0]


def _split(name: str) -> Sequence[str]:
    """Return the words of a firm's name. In Chinese and Japanese, spaces only serve to disguise them."""
    words = _words_of(name)
    if name.isascii() or not _UNSPACED.search(name):
        return words
    return _brands().unspaced.sub(r" \g<0> ", "".join(words)).split()


@cache
def _brands() -> _Brands:
    table = toml.read_table(shipped("rules") / "brands.toml")
    domains = {
        " ".join(_words_of(name)): frozenset([name, *others.split()]) for name, others in table["brands"].items()
    }
    generic, words = frozenset(_words_of(table["generic"])), frozenset(" ".join(domains).split())
    longest_first = sorted(filter(_UNSPACED.search, generic | words), key=len, reverse=True)
    sisters = {label: labels for labels in sorted(domains.values(), key=len) for label in labels}
    return _Brands(generic, domains, sisters, words, re.compile("|".join(longest_first)))
