"""A TOML file to a typed struct, with errors that name the file, the key and the remedy."""

import re
import tomllib
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from mailfilter.errors import ConfigError

T = TypeVar("T")
Table = dict[str, Any]

_WORDS = {
    "`str`": "text in quotes",
    "`int`": "a whole number",
    "`float`": "a number",
    "`bool`": "true or false",
    "`array`": "a list in [ ]",
    "`object`": "a table",
}


class Strict(msgspec.Struct, frozen=True, forbid_unknown_fields=True, kw_only=True):
    """A table in which an unknown key is an error."""


def read_text(path: Path) -> str:
    try:
        return path.read_text("utf-8-sig")
    except OSError as error:
        raise ConfigError(f"{path}: {error.strerror}. Check the path and its permissions.") from None
    except UnicodeDecodeError:
        raise ConfigError(f"{path}: is not UTF-8 text. Save it as UTF-8.") from None


def read_table(path: Path) -> Table:
    try:
        return tomllib.loads(read_text(path))
    except tomllib.TOMLDecodeError as error:
        raise ConfigError(f"{path}: {error}. Mend the TOML there; text goes in straight quotes.") from None


def convert(table: Table, schema: type[T], path: Path) -> T:
    try:
        return msgspec.convert(table, schema)
    except msgspec.ValidationError:
        raise ConfigError(f"{path}: {_first_mistake(table, schema)}") from None


def _first_mistake(table: Table, schema: type) -> str:
    """msgspec hides the names of keys in its errors, so walk the table beside the schema."""
    from msgspec import inspect

    def mistake(value: object, kind: inspect.Type, key: str) -> str | None:
        inner: list[tuple[object, inspect.Type, str]] = []
        if isinstance(kind, inspect.UnionType):
            kind = kind.types[0]
        if isinstance(kind, inspect.StructType) and isinstance(value, dict):
            fields = {field.name: field for field in kind.fields}
            for name, item in value.items():
                if name not in fields:
                    return f"{key}.{name}: unknown key. {_nearest(name, list(fields))}"
                inner.append((item, fields[name].type, f"{key}.{name}"))
            for name, field in fields.items():
                if field.required and name not in value:
                    return f"{key}.{name}: is missing. Add it."
        elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
            inner = [(item, kind.value_type, f"{key}.{name}") for name, item in value.items()]
        elif isinstance(kind, inspect.VarTupleType) and isinstance(value, list):
            inner = [(item, kind.item_type, f"{key}[{n}]") for n, item in enumerate(value, 1)]
        elif isinstance(kind, inspect.VarTupleType) and isinstance(value, dict):
            return f"{key}: is a list of tables. Write [[{key[1:]}]], with double brackets."
        elif isinstance(kind, inspect.FloatType) and isinstance(value, str):
            return f"{key}: Expected a number, got text in quotes."
        elif isinstance(kind, inspect.FloatType) and isinstance(value, int | float) and not value >= (kind.ge or 0):
            return f"{key}: Expected a number >= {kind.ge or 0:g}."
        elif isinstance(kind, inspect.LiteralType) and value not in kind.values:
            return f"{key}: cannot be {value!r}. {_nearest(str(value), [str(choice) for choice in kind.values])}"
        found = next(filter(None, (mistake(*item) for item in inner)), None)
        if found or not isinstance(kind, inspect.StructType) or not isinstance(value, dict):
            return found
        try:
            msgspec.convert(value, kind.cls)
        except msgspec.ValidationError as error:
            problem, _, place = str(error).partition(" - at `$")
            problem = re.sub(r"`\w+`", lambda word: _WORDS.get(word[0], word[0]), problem.replace(" | null", ""))
            return f"{key}{place.rstrip('`')}: {problem.rstrip('.')}."
        return None

    return (mistake(table, inspect.type_info(schema), "") or "").lstrip(".: ")


def _nearest(word: str, choices: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), choices, 1)
    return f"Did you mean {close[0]}?" if close else f"Use one of: {', '.join(choices)}."
