"""Signs: what shows who really sent a message. Each has a weight of its own, and is not hashed.

This file finds what the header, the config and the user's own mail show. `frauds.py` has the signs in what a message
says. `classify/signs.py` adds what the lessons say of the sender.
"""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from mailfilter.features.brands import bears_a_brand
from mailfilter.features.frauds import fraud_signs
from mailfilter.features.kinds import Marks
from mailfilter.features.manner import has_a_replys_subject
from mailfilter.features.people import (
    People,
    are_colleagues,
    borrows_from,
    comparable_name,
    domain_of,
    is_shared,
    lends_names,
)
from mailfilter.features.sign import BY_KEY, NO_SIGNS, Sign
from mailfilter.message.addresses import addresses
from mailfilter.message.extract import Extract
from mailfilter.message.transport.authentication import (
    MICROSOFT,
    Result,
    dmarc_failure,
    has_passed_for,
    is_authentic,
    trusted_results,
)
from mailfilter.message.transport.findings import NO_FINDINGS

_LIST_FIELDS = ("list-id", "list-post", "mailing-list")
_OF_OUTSIDERS = Sign.NO_TEXT | Sign.FALSE_REPLY | Sign.REPLY_TO | Sign.MAIL_HOST | Sign.BRAND_NAME
_SHORTEST_NAME = 4  # letters


class Identity(NamedTuple):
    """Who an account is, as far as signs go."""

    addresses: frozenset[str] = frozenset()
    domains: frozenset[str] = frozenset()  # without those that anyone can have an address at
    authserv_ids: tuple[str, ...] = ()
    heeds_upstream: bool = False


def results_of(extract: Extract, authserv_ids: tuple[str, ...]) -> list[Result]:
    """Return the results of our own server's checks, and of ours."""
    return [*(trusted_results(extract.authentication, authserv_ids) if authserv_ids else ()), *extract.findings.results]


def has_authentic_sender(extract: Extract, authserv_ids: tuple[str, ...]) -> bool:
    """Say whether the address in From: is confirmed."""
    has_one_sender = len(extract.for_rules.senders) == 1  # Of two, the server may have checked the other.
    return has_one_sender and (
        extract.findings.is_submitted or is_authentic(extract.sender, results_of(extract, authserv_ids))
    )


def signs_in(extract: Extract, user: Identity, correspondents: People, sent: frozenset[str]) -> Sign:
    """Return the signs that need no lessons. `sent` has the digests of the Message-IDs of the user's own mail."""
    marks, results = Marks(extract), _believed(extract, user)
    signs = _of_authentication(extract, user, results) | _of_sender(extract, user, correspondents)
    signs |= _of_findings(extract, user) | fraud_signs(extract, user.addresses, user.domains, marks)
    signs |= _of_the_thread(extract, correspondents, sent, signs)
    if _came_through_its_list(extract, results):
        signs = signs & ~Sign.FALSE_REPLY | Sign.THROUGH_ITS_LIST
        if Sign.FOREIGN_LINK in signs and not bears_a_brand(extract):  # A list's members may link to any site.
            signs &= ~Sign.FOREIGN_LINK
    if _is_a_service(extract, signs, marks):
        signs |= Sign.SERVICE
    if not signs & (Sign.THROUGH_ITS_LIST | Sign.RELAYED) and _diverts_replies(extract, user, signs):
        signs |= Sign.REPLY_TO
    is_inside = Sign.AUTHENTICATED in signs or (extract.findings.is_handed_on and Sign.UNAUTHENTICATED not in signs)
    if not (is_inside and _is_of(extract.sender, user.domains)):
        return signs
    return signs & ~_OF_OUTSIDERS | (Sign.COLLEAGUE if Sign.AUTHENTICATED in signs else NO_SIGNS)


def _believed(extract: Extract, user: Identity) -> Sequence[Result]:
    """Return the results that say something of the way that a message has come."""
    results = results_of(extract, user.authserv_ids)
    if extract.findings.is_handed_on:  # Our server has checked a scanner or a fetcher, and not the sender's server.
        return [result for result in results if result.result == "pass" and result.method != "spf"]
    if user.authserv_ids or results:
        return results
    # Nobody forges a failure, so a field with one is believed, whoever has written it.
    topmost = [result for report in extract.authentication[:1] for result in report.results]
    return topmost if dmarc_failure(topmost) else []


def _of_authentication(extract: Extract, user: Identity, results: Sequence[Result]) -> Sign:
    if not (user.authserv_ids or results or extract.findings is not NO_FINDINGS):
        return NO_SIGNS
    if has_authentic_sender(extract, user.authserv_ids):
        return Sign.AUTHENTICATED
    outcomes = {(result.method, result.result) for result in results}
    failure = dmarc_failure(results)
    signs = Sign.DMARC_FAIL if failure else NO_SIGNS
    signs |= Sign.SPF_FAIL if outcomes & {("spf", "fail"), ("spf", "softfail")} else NO_SIGNS
    if not signs and any(result == "temperror" for _, result in outcomes):
        return NO_SIGNS
    # A server checks SPF only on mail from outside. What its own users send may have no result at all.
    was_checked = bool(signs) or any(method == "spf" for method, _ in outcomes)
    could_be_checked = bool(user.authserv_ids) and MICROSOFT not in user.authserv_ids
    is_ours = _is_of(extract.sender, user.domains)
    if not (was_checked or (is_ours and could_be_checked and extract.findings.is_from_outside)):
        return Sign.RELAYED if extract.findings.is_handed_on else NO_SIGNS
    # A forger can arrange any of these, so they leave the sender unconfirmed. They only make the failure no proof.
    agent = "".join(addresses(extract.headers.get("sender", ""))[:1]).rpartition("@")[2]
    if outcomes & {("arc", "pass"), ("compauth", "pass")} or (agent and has_passed_for(agent, results)):
        signs = Sign.RELAYED
    elif failure and failure.asked == "none":
        signs = signs & Sign.SPF_FAIL | Sign.RELAYED
    return signs | Sign.UNAUTHENTICATED | (Sign.OWN_DOMAIN if is_ours else NO_SIGNS)


def _of_sender(extract: Extract, user: Identity, correspondents: People) -> Sign:
    sender = extract.sender
    if sender in user.addresses or correspondents.has(sender):
        return Sign.KNOWN_ADDRESS
    if not sender or _is_of(sender, user.domains):
        return NO_SIGNS
    name = comparable_name(extract.sender_name)
    shows_ours = "@" in name and (name in user.addresses or _is_of(name, user.domains))
    signs = Sign.KNOWN_NAME if shows_ours or correspondents.has_name_elsewhere((sender, name)) else NO_SIGNS
    is_like_ours = any(borrows_from(sender, domain) for domain in user.domains)
    if is_like_ours or correspondents.has_look_alike(sender) or _people_at(user.domains).has_look_alike(sender):
        signs |= Sign.LOOK_ALIKE
    return signs


def _of_findings(extract: Extract, user: Identity) -> Sign:
    findings = extract.findings
    signs = Sign(sum({BY_KEY[danger] for danger in extract.dangers}))
    signs |= Sign.LISTED_RELAY if findings.listed_relay else NO_SIGNS
    signs |= Sign.LISTED_LINK if findings.listed_links else NO_SIGNS
    if user.heeds_upstream and findings.upstream:
        signs |= Sign.UPSTREAM_SPAM if findings.upstream.is_spam else Sign.UPSTREAM_HAM
    return signs


def _of_the_thread(extract: Extract, correspondents: People, sent: frozenset[str], signs: Sign) -> Sign:
    if sent and not sent.isdisjoint(extract.id_digests("in-reply-to") + extract.returned_digests):
        return NO_SIGNS if Sign.DMARC_FAIL in signs else Sign.OWN_THREAD
    if extract.returned:
        return Sign.BACKSCATTER if sent and not correspondents.has(extract.returned[1]) else NO_SIGNS
    if not has_a_replys_subject(extract):
        return NO_SIGNS
    answered = extract.id_digests("in-reply-to") + extract.id_digests("references")
    # Among several people, a reply may be to any of them. If it is to the user alone, they should have sent something.
    is_false = not answered or (bool(sent) and sent.isdisjoint(answered) and len(extract.recipients) < 2)
    # A provider may give the user's mail another Message-ID on its way out.
    is_from_an_addressee = Sign.AUTHENTICATED in signs and correspondents.has_domain(domain_of(extract.sender))
    return Sign.FALSE_REPLY if is_false and not is_from_an_addressee else NO_SIGNS


def _came_through_its_list(extract: Extract, results: Sequence[Result]) -> bool:
    """Say whether a message's list fields can be believed. Anyone can write them, but only the list passes for it."""
    if not any(name in extract.headers for name in _LIST_FIELDS):
        return False
    if not any(result.method == "spf" for result in results):  # Nothing shows which way it came.
        return True
    posted_to = extract.headers.get("list-post", "").rpartition("@")[2].partition(">")[0].partition("?")[0].lower()
    # Where the List-Id is known and List-Post is the forger's, the domain in the List-Id has to decide.
    host = extract.mailing_list if "." in extract.mailing_list else posted_to
    is_sealed = any((result.method, result.result) == ("arc", "pass") for result in results)
    return is_sealed or has_passed_for(host, results)


def _is_a_service(extract: Extract, signs: Sign, marks: Marks) -> bool:
    """Say whether a sender shows itself as a service that writes for others, and does not pretend to be them."""
    domain = domain_of(extract.sender)
    if lends_names(domain):
        return Sign.UNAUTHENTICATED not in signs
    if Sign.AUTHENTICATED not in signs or is_shared(domain):
        return False
    _, via, service = extract.sender_name.lower().rpartition("via ")
    named = [word.strip("[]()'") for word in service.split() if via and len(word) >= _SHORTEST_NAME]
    names_itself = any(word in f"{extract.sender} {extract.headers.get('reply-to', '')}" for word in named)
    is_an_alias = "_at_" in extract.sender
    return names_itself or is_an_alias or marks["robot_address"] or marks["service_address"]


@lru_cache(maxsize=64)
def _people_at(domains: frozenset[str]) -> People:
    return People(((f"@{domain}", ""), 1) for domain in domains)


def _is_of(address: str, domains: frozenset[str]) -> bool:
    host = address.rpartition("@")[2]
    return any(host == domain or host.endswith(f".{domain}") for domain in domains)


def _diverts_replies(extract: Extract, user: Identity, signs: Sign) -> bool:
    if "reply-to" not in extract.headers or not extract.sender or Sign.SERVICE in signs:
        return False
    elsewhere = [
        address
        for address in addresses(extract.for_rules.fields.get("reply-to", [""])[0][:1000])[:5]
        if not (
            are_colleagues(address, extract.sender) or _is_of(address, user.domains) or address in extract.recipients
        )
    ]
    # Those who send bulk mail for a firm have the replies go to the firm.
    if Sign.AUTHENTICATED in signs and "list-unsubscribe" in extract.headers:
        return any(is_shared(domain_of(address)) for address in elsewhere)
    return bool(elsewhere)
