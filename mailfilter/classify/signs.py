"""Which signs count for a message, given what the lessons say of its sender."""

from mailfilter.classify.featurized import Featurized
from mailfilter.classify.senders import Senders, Standing
from mailfilter.features.kinds import BULK_KINDS
from mailfilter.features.sign import NO_SIGNS, Sign

_HAM_TO_KNOW_SENDERS_BY = 20  # lessons; with fewer, every sender and every script is new
_GOOD_RECORD = 2  # lessons

IMPERSONATION = Sign.FORGED_SENDER | Sign.KNOWN_NAME | Sign.LOOK_ALIKE | Sign.BRAND_NAME | Sign.MAIL_HOST
UNCONFIRMED = Sign.FORGED_SENDER | Sign.UNCONFIRMED_SENDER | Sign.OWN_DOMAIN
_OF_STRANGERS = Sign.KNOWN_NAME | Sign.LOOK_ALIKE | Sign.FALSE_REPLY | Sign.NO_TEXT | Sign.BRAND_NAME
_OF_LINKS = Sign.FOREIGN_LINK | Sign.ADDRESS_IN_LINK | Sign.MAIL_HOST
_FAILURES = Sign.DMARC_FAIL | Sign.SPF_FAIL | Sign.OWN_DOMAIN
# These describe the sender, and are nothing that good mail could excuse.
FACTS = Sign.AUTHENTICATED | Sign.UNAUTHENTICATED | Sign.KNOWN_ADDRESS | Sign.OWN_THREAD | Sign.UPSTREAM_HAM
FACTS |= Sign.GOOD_RECORD | Sign.RELAYED | Sign.SERVICE | Sign.THROUGH_ITS_LIST | Sign.JUNKED_SENDER | Sign.COLLEAGUE
# These speak for spam, and say nothing of fraud.
OF_PLAIN_SPAM = Sign.FIRST_TIME | Sign.STRANGE_SCRIPT | Sign.JUNKED_WORDING | Sign.JUNKED_SENDER | Sign.BACKSCATTER
OF_PLAIN_SPAM |= Sign.UPSTREAM_SPAM | Sign.LISTED_RELAY


def signs_of(message: Featurized, senders: Senders, standing: Standing) -> Sign:
    """Return the signs that count. One that this sender's good mail has had does not."""
    signs, source = message.sample.signs, message.source
    is_through_a_list = Sign.THROUGH_ITS_LIST in signs and bool(source.mailing_list)
    if is_through_a_list and senders.ham_of_list(source):
        signs &= ~(_FAILURES | Sign.NO_TEXT)  # A list breaks signatures, and its members are mostly strangers.
    elif Sign.KNOWN_ADDRESS in signs or senders.people.has(message.person[0]):
        signs &= ~(_OF_STRANGERS if Sign.UNAUTHENTICATED in signs else _OF_STRANGERS | _OF_LINKS)
        signs |= _forgery(signs, standing, is_through_a_list)
    elif message.person[0]:
        signs = _of_a_stranger(message, senders)
    if signs & (Sign.SERVICE | Sign.OWN_THREAD):  # Either has a reason to bear a known name.
        signs &= ~Sign.KNOWN_NAME
    has_record = standing.ham >= _GOOD_RECORD or Sign.KNOWN_ADDRESS in signs
    if Sign.AUTHENTICATED in signs and has_record and not standing.authenticated_spam:
        signs |= Sign.GOOD_RECORD
    if standing.junked_lately:
        signs = signs & ~(Sign.GOOD_RECORD | Sign.JUNKED_WORDING) | Sign.JUNKED_SENDER
    habits = Sign(standing.habits)
    if Sign.UNAUTHENTICATED in signs and Sign.UNAUTHENTICATED not in habits:
        return signs  # It may not be the sender who has those habits.
    return signs & ~(habits & ~FACTS)


def is_trusted(signs: Sign, standing: Standing) -> bool:
    """Say whether a message is from someone whose mail is too dear to lose, as far as anything can show that."""
    if signs & (Sign.GOOD_RECORD | Sign.OWN_THREAD):
        return True
    if Sign.COLLEAGUE in signs:
        return not standing.authenticated_spam
    if standing.spam or Sign.SPF_FAIL in signs:
        return False
    if Sign.RELAYED in signs:
        return Sign.KNOWN_ADDRESS in signs or standing.ham > 0
    return standing.ham > 0 and not signs & (UNCONFIRMED | Sign.DMARC_FAIL)


def is_unwanted(message: Featurized, signs: Sign, standing: Standing) -> bool:
    """Say whether the user has junked this sender's mail and kept none, and a forger is unlikely to have sent it."""
    if not standing.reported or standing.ham or message.is_from_a_correspondent:
        return False
    if message.traits.is_from_a_form or Sign.SERVICE in signs:  # Its next message may be someone else's.
        return False
    if Sign.AUTHENTICATED in signs:
        return standing.authenticated_spam > 0
    return message.source.kind not in BULK_KINDS  # Frauds borrow the addresses that firms send notices from.


def _forgery(signs: Sign, standing: Standing, is_through_a_list: bool) -> Sign:
    if Sign.UNAUTHENTICATED not in signs:
        return NO_SIGNS
    is_usually_authenticated = standing.habits & (Sign.AUTHENTICATED | Sign.UNAUTHENTICATED) == Sign.AUTHENTICATED
    has_failed = Sign.DMARC_FAIL in signs or (Sign.SPF_FAIL in signs and is_usually_authenticated)
    if has_failed and not (is_through_a_list or Sign.RELAYED in signs or standing.habits & Sign.DMARC_FAIL):
        return Sign.FORGED_SENDER
    is_new = signs & ~standing.habits & (Sign.UNAUTHENTICATED | Sign.SPF_FAIL | Sign.DMARC_FAIL)
    return Sign.UNCONFIRMED_SENDER if is_new and Sign.OWN_DOMAIN not in signs else NO_SIGNS


def _of_a_stranger(message: Featurized, senders: Senders) -> Sign:
    signs, people, address = message.sample.signs, senders.people, message.person[0]
    if senders.experience(message.source.kind).ham >= _HAM_TO_KNOW_SENDERS_BY:
        signs |= Sign.FIRST_TIME if senders.has_script(message.traits.script) else Sign.STRANGE_SCRIPT
    if senders.has_junked(message.traits.wording):
        signs |= Sign.JUNKED_WORDING
    if people.has_name_elsewhere(message.person):
        signs |= Sign.KNOWN_NAME
    # A shop's mailing service shows itself by leading every link and every reply back to the shop.
    if message.traits.leads_to and all(map(people.has_domain, message.traits.leads_to)):
        return signs & ~(_OF_LINKS | Sign.REPLY_TO) if Sign.AUTHENTICATED in signs else signs
    if people.has_look_alike(address):
        signs |= Sign.LOOK_ALIKE
    elif Sign.SERVICE not in signs and people.has_firm_elsewhere(message.traits.firm, address):
        signs |= Sign.BRAND_NAME
    return signs
