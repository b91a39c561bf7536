"""Stop words, a thesaurus and stemming, as the daemon and `compare` both apply them."""

import re
from collections.abc import Callable
from functools import lru_cache
from pathlib import Path

from mailfilter.config.schema import Model
from mailfilter.config.toml import read_text
from mailfilter.errors import ConfigError
from mailfilter.files import shipped

WORDNET = Path("/usr/share/wordnet")
PREFIX_BYTES = 6  # cutting words short does about as well as a stemmer, in any language
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W_\u3040-\u9fff]+(?:'[a-z]+)?")


def split(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _lines(path: Path) -> list[list[str]]:
    return [words for line in read_text(path).splitlines() if (words := split(line.partition("#")[0]))]


@lru_cache(maxsize=4)
def wordnet_senses(part_of_speech: str) -> dict[str, tuple[str, int]]:
    """For each word, its commonest sense and how many of its senses were met in tagged text (wndb(5))."""
    if not (index := WORDNET / f"index.{part_of_speech}").exists():
        raise ConfigError(f"WordNet is not in {WORDNET}. Install Debian's wordnet-base.")
    rows = (line.split() for line in read_text(index).splitlines() if not line.startswith(" "))
    return {
        row[0]: (part_of_speech[0] + row[-int(row[2])], int(row[-int(row[2]) - 1])) for row in rows if "_" not in row[0]
    }


class Wording:
    def __init__(self, model: Model) -> None:
        self.stop_words = frozenset[str]()
        if model.stop_words:
            path = shipped("rules") / "stop-words.txt" if model.stop_words == "english" else Path(model.stop_words)
            self.stop_words = frozenset(word for line in _lines(path) for word in line)
        self.synonyms: dict[str, str] = {}
        if model.thesaurus == "wordnet":
            senses = wordnet_senses("verb") | wordnet_senses("noun")
            first = {sense: word for word, (sense, _) in reversed(senses.items())}
            self.synonyms = {word: first[sense] for word, (sense, _) in senses.items() if len(word) > 2}
        elif model.thesaurus:
            path = shipped("rules") / "synonyms.txt" if model.thesaurus == "synonyms" else Path(model.thesaurus)
            self.synonyms = {word: line[0] for line in _lines(path) for word in line}
        self._stem = _stemmer(model.stemming)
        # With nothing else to do, the hashing cuts the words short by itself, and much faster.
        self.is_needed = bool(model.stop_words or model.thesaurus or model.stemming not in ("prefix", "none"))

    def words(self, text: str) -> list[str]:
        return self._stem([self.synonyms.get(word, word) for word in split(text) if word not in self.stop_words])


def _stemmer(name: str) -> Callable[[list[str]], list[str]]:
    if name == "none":
        return list
    if name == "prefix":
        return lambda words: [word.encode()[:PREFIX_BYTES].decode(errors="ignore") for word in words]
    import Stemmer

    if name not in Stemmer.algorithms():
        raise ConfigError(
            f"stemming cannot be {name!r}. Use prefix, none, or one of: {', '.join(Stemmer.algorithms())}."
        )
    return lambda words: Stemmer.Stemmer(name, 0).stemWords(words)  # one each time, since threads cannot share one
