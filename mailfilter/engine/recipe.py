"""How an account's lessons were learned. The ledger has it, word lists and all, so every process follows it."""

import zlib
from functools import lru_cache

import msgspec

from mailfilter.config.schema import Model
from mailfilter.features.wording import Wording, WordLists, read_lists

# Change this with anything that changes a feature or a record: every account then learns again from its extracts.
VERSION = "1"


def recipe_for(model: Model) -> str:
    """The version, a checksum, and the settings. Where a word list lay makes no difference."""
    lists = read_lists(model)
    model = msgspec.structs.replace(
        model, stop_words=None, thesaurus="wordnet" if model.thesaurus == "wordnet" else None
    )
    settings = msgspec.json.encode((model, lists))
    recipe = f"{VERSION} {zlib.crc32(settings):x} {settings.decode()}"
    settings_of(recipe)  # a mistake in it is raised now
    return recipe


def name_of(recipe: str) -> str:
    """Short enough to be kept with each decision."""
    return " ".join(recipe[:40].split(" ")[:2])


def is_readable(recipe: str) -> bool:
    return recipe.startswith(f"{VERSION} ")


@lru_cache(maxsize=16)
def settings_of(recipe: str) -> tuple[Model, Wording]:
    model, lists = msgspec.json.decode(recipe.split(" ", 2)[2], type=tuple[Model, WordLists])
    return model, Wording(model, lists)
