"""How an account's lessons were learned. The ledger has it, so every process follows the same one."""

import zlib
from functools import lru_cache

import msgspec

from mailfilter.config.schema import Model
from mailfilter.features.wording import Wording

# Change this with anything that changes a feature or a record: every account then learns again from its extracts.
VERSION = "1"


def recipe_for(model: Model) -> str:
    """With a checksum of its word lists, so that editing one is a change too."""
    wording = Wording(model)
    checksum = zlib.crc32(repr((sorted(wording.stop_words), wording.synonyms)).encode())
    return f"{VERSION} {checksum:x} {msgspec.json.encode(model).decode()}"


def is_readable(recipe: str) -> bool:
    return recipe.partition(" ")[0] == VERSION


@lru_cache(maxsize=16)
def settings_of(recipe: str) -> tuple[Model, Wording]:
    model = msgspec.json.decode(recipe.split(" ", 2)[2], type=Model)
    return model, Wording(model)
