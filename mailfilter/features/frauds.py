"""The signs of today's usual frauds that lie in what a message says and where it leads."""

import base64
import re
from collections.abc import Collection
from urllib.parse import unquote

from mailfilter.domains import linked_domains
from mailfilter.features.brands import bears_a_brand, borrows_a_brand, firms_name, label_of, sisters_of
from mailfilter.features.kinds import Marks
from mailfilter.features.people import domain_of, is_shared
from mailfilter.features.sign import NO_SIGNS, Sign
from mailfilter.features.topics import plain_text
from mailfilter.message.extract import Extract

_FEWEST_WORDS = 5  # that make a text
_FEWEST_BESIDE_A_LINKED_PICTURE = 15  # words; a footer has fewer
_LINKED_PICTURE = re.compile(r"<a\b[^<]*<img", re.IGNORECASE)
_PICTURE_OR_PDF = re.compile(r"^image/|/pdf |\.pdf$")
_WORD = re.compile(r"[\u3040-\u9fff]{1,2}|[^\s\u3040-\u9fff]+")  # Chinese and Japanese have no spaces.
_SHORTEST_NAME = 4  # letters; a shorter word turns up in a link by chance
_SHORTEST_INITIALS = 3  # letters of a firm's name that its domain has to have
_LONGEST_ABBREVIATION = 4  # letters
_SHORT_TEXT = 1500  # characters; a fraud comes to its point, and a long text has every phrase somewhere


def fraud_signs(extract: Extract, addresses: Collection[str], domains: Collection[str], marks: Marks) -> Sign:
    """Return the signs in a message for the user with these addresses and domains."""
    signs = Sign.BRAND_NAME if borrows_a_brand(extract, marks) else NO_SIGNS
    signs |= Sign.NO_TEXT if _is_only_a_picture(extract) else NO_SIGNS
    if len(extract.text) > _SHORT_TEXT:
        return signs
    signs |= Sign.CALL_BACK if _asks_for_a_call(extract, addresses, marks) else NO_SIGNS
    foreign = _foreign_links(extract, domains)
    is_bulk = "list-unsubscribe" in extract.headers and extract.mailing_list == ""
    if is_bulk:
        return signs
    name = extract.sender_name.lower()
    bears_our_domain = any(domain in name for domain in domains)
    if not (foreign or extract.dangers):
        # A provider's own notices link to their sender too, but they do not go by the name of the user's domain.
        poses = bears_our_domain and extract.links and domain_of(extract.sender) not in domains
        return signs | Sign.MAIL_HOST if poses and marks["mailbox"] and marks["demand"] else signs
    users = addresses or extract.recipients[:1]
    if marks["host_name"] or bears_our_domain or (marks["mailbox"] and marks["demand"]):
        signs |= Sign.MAIL_HOST
    elif foreign and marks["demand"] and len(foreign) == len(extract.links):
        signs |= Sign.FOREIGN_LINK
    has_the_address = any(form in unquote(link).lower() for link in foreign for user in users for form in _forms(user))
    return signs | Sign.ADDRESS_IN_LINK if has_the_address else signs


def _asks_for_a_call(extract: Extract, addresses: Collection[str], marks: Marks) -> bool:
    """Say whether a message tells of a charge so that its reader will phone. A dentist's receipt has a number too."""
    is_for_someone_else = bool(addresses) and set(addresses).isdisjoint(extract.recipients)
    if (extract.links and not is_for_someone_else) or not (marks["call"] and marks["dispute"] and marks["charge"]):
        return False
    return is_for_someone_else or marks["bait"] or not _is_from_the_firm_it_names(extract)


def _is_from_the_firm_it_names(extract: Extract) -> bool:
    home = domain_of(extract.sender)
    if is_shared(home):
        return False
    label, words = label_of(home), firms_name(extract).split()
    initials = "".join(word[0] for word in words)
    if any(len(name) >= _SHORTEST_INITIALS and name in label for name in (*words, initials)):
        return True
    if len(label) <= _LONGEST_ABBREVIATION and _abbreviates(label, "".join(words)):
        return True
    written = "".join(plain_text(f"{extract.subject} {extract.text}").decode().split())
    return len(label) >= _SHORTEST_NAME and label.replace("-", "") in written


def _abbreviates(label: str, name: str) -> bool:
    """Say whether a name opens as a label does and has its letters in their order, as "Stadtwerke Ulm" has "swu"."""
    letters = iter(name)
    return name[:1] == label[:1] and all(letter in letters for letter in label)


def _foreign_links(extract: Extract, own_domains: Collection[str]) -> list[str]:
    """List the links that show nothing of the sender. A firm's page at a portal has its name in the address."""
    targets = [target for target, _ in extract.links if target[:4].lower() == "http"]
    if not targets:
        return []
    home, words = domain_of(extract.sender), firms_name(extract).split()
    label = "" if is_shared(home) else label_of(home)
    names = [name for name in (label, *label.split("-"), *words) if len(name) >= _SHORTEST_NAME]
    # A fraud can put any name into its link, so a name counts only if the sender's domain has it too.
    # A listed brand needs no such guess, and its address is the likeliest to be forged.
    ours, sisters = {home, *own_domains}, sisters_of(label)
    names = [] if sisters and bears_a_brand(extract) else [name for name in names if name in label]
    return [
        target
        for target in targets
        if not any(domain in ours or label_of(domain) in sisters for domain in linked_domains([target]))
        and not any(name in target.lower() for name in names)
    ]


def _forms(address: str) -> tuple[str, str]:
    return address, base64.b64encode(address.encode()).decode().rstrip("=")[:-1].lower()


def _is_only_a_picture(extract: Extract) -> bool:
    opening = extract.text[: 20 * _FEWEST_BESIDE_A_LINKED_PICTURE]
    words = len(opening.split() if opening.isascii() else _WORD.findall(opening))
    if words >= _FEWEST_WORDS:
        is_a_caption = words < _FEWEST_BESIDE_A_LINKED_PICTURE and "list-unsubscribe" not in extract.headers
        return is_a_caption and len(extract.links) == 1 and bool(_LINKED_PICTURE.search(extract.markup))
    files = (f"{content_type} {name.lower()}" for content_type, name in extract.attachments)
    return "<img" in extract.markup.lower() or any(map(_PICTURE_OR_PDF.search, files))
