"""The small traits of a message that are held against what the lessons say of other mail."""

import re
import unicodedata
from collections import Counter
from zlib import crc32

import msgspec

from mailfilter.domains import linked_domains
from mailfilter.features.brands import firms_name
from mailfilter.features.kinds import Marks
from mailfilter.features.people import domain_of
from mailfilter.message.addresses import addresses
from mailfilter.message.extract import Extract

LATIN = 0  # Everybody gets mail in it.
_WORD = re.compile(r"[^\W\d_]+")
_SHAPE_BITS = 63
_SAMPLED_CHARS = 300
_WORDING_CHARS, _OPENING_WORDS, _WORDING_WORDS = 600, 60, 10
_KANA_SHARE = 0.05  # Japanese has Chinese characters too, and at least this share of its own.


class Traits(msgspec.Struct, frozen=True, gc=False):
    """They are stored by field name, once a message's text has been erased."""

    subject_shape: int = 0  # a bit for each word of the subject, so that two can be compared without being kept
    script: int = LATIN  # a hash of the name of the script that most of its letters are in
    wording: int = 0  # a hash of the longest words of its opening, which the copies of one spam share; 0 for too few
    length: int = 0  # of its subject and its text, in bytes
    firm: str = ""  # the sender's name, without words such as "Support"
    leads_to: tuple[str, ...] = ()  # the domains of its Reply-To and its links; none without a Reply-To
    is_from_a_form: bool = False  # Its address is one from which a form or a service writes for many people.


def traits_of(extract: Extract) -> Traits:
    """Work out a message's traits."""
    words = _WORD.findall(extract.subject[:_SAMPLED_CHARS].lower())
    # Words with capitals or signs are left out, since the reader's name and a number differ from copy to copy.
    opening = {
        word for word in extract.text[:_WORDING_CHARS].split()[:_OPENING_WORDS] if word.isalpha() and word.islower()
    }
    longest = sorted(opening, key=lambda word: (-len(word), word))[:_WORDING_WORDS]
    replies = [domain_of(address) for address in addresses(extract.headers.get("reply-to", ""))]
    return Traits(
        subject_shape=sum({1 << crc32(word.encode()) % _SHAPE_BITS for word in words}),
        script=_script(f"{extract.subject} {extract.text}"[:_SAMPLED_CHARS]),
        wording=crc32(" ".join(longest).encode()) // 2 | 1 if len(longest) == _WORDING_WORDS else 0,
        length=length_of(extract),
        firm=firms_name(extract),
        leads_to=(*replies, *linked_domains(target for target, _ in extract.links)) if replies else (),
        is_from_a_form=Marks(extract)["service_address"],
    )


def length_of(extract: Extract) -> int:
    """Return the bytes of a message's subject and text, which say about as much in any script."""
    return len(f"{extract.subject} {extract.text}".encode(errors="replace"))


def _script(text: str) -> int:
    if text.isascii():
        return LATIN
    counts = Counter[str]()
    for letter, times in Counter(text).items():
        if letter.isalpha():
            counts[unicodedata.name(letter, "").partition(" ")[0]] += times
    counts["CJK"] *= 3  # One such character stands for several letters.
    script, count = counts.most_common(1)[0]
    if script == "LATIN" or not count:
        return LATIN
    is_japanese = counts["HIRAGANA"] + counts["KATAKANA"] > _KANA_SHARE * count
    return crc32(b"HIRAGANA" if is_japanese else script.encode()) % 32767 + 1
