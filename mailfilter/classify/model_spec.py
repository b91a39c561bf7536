"""The model spec: how an account's lessons are turned into numbers. The ledger has it, so every process follows it."""

import zlib
from functools import lru_cache

import msgspec

from mailfilter.config.schema import Model
from mailfilter.features.wording import Wording, WordLists

# Raise this with anything that changes a feature or a ModelUpdate. Every account then learns again from its extracts.
VERSION = 6


class ModelSpec:
    """The features' version, the `[model]` settings, and their word lists."""

    def __init__(self, text: str) -> None:
        """Read the stored form, which has to be of this version."""
        version, checksum, packed = text.split(" ", 2)
        self.text = text
        self.name = f"{version} {checksum}"  # This is short enough to be kept with each decision.
        self.settings, lists = msgspec.json.decode(packed, type=tuple[Model, WordLists])
        self.wording = Wording(self.settings, lists)

    @classmethod
    def of(cls, settings: Model, lists: WordLists) -> "ModelSpec":
        """Make the spec for some settings. It holds the lists themselves, so where their files lay is left out."""
        thesaurus = "wordnet" if settings.thesaurus == "wordnet" else None
        settings = msgspec.structs.replace(settings, stop_words=None, thesaurus=thesaurus)
        packed = msgspec.json.encode((settings, lists))
        return cls(f"{VERSION} {zlib.crc32(packed):x} {packed.decode()}")


@lru_cache(maxsize=16)
def parse_spec(text: str) -> ModelSpec:
    """Read a stored spec once for all the accounts that have it."""
    return ModelSpec(text)


def version_of(text: str) -> int:
    """Return the features' version of a stored spec, or 0 if it states none."""
    word = text.partition(" ")[0]
    return int(word) if word.isdecimal() else 0
