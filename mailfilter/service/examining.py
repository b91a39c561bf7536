"""Finding out where a message came from, before it is judged."""

import time
from collections.abc import Iterable

from msgspec.structs import replace

from mailfilter.message.addresses import addresses
from mailfilter.message.extract import Extract
from mailfilter.message.reader import read
from mailfilter.message.transport import upstream
from mailfilter.message.transport.authentication import Result, trusted_results
from mailfilter.message.transport.envelope import Envelope
from mailfilter.message.transport.findings import NO_FINDINGS, Findings, Upstream
from mailfilter.message.transport.relays import Origin, is_inside, origin_of
from mailfilter.models.account import Account
from mailfilter.models.setup import Setup


class Arrival:
    """A message as it has just come, with all that only its listener knows."""

    def __init__(
        self, raw: bytes, envelope: Envelope | None = None, *, login: str | None = None, has_own_hop: bool = True
    ) -> None:
        """A milter does not see its own server's Received field, so it lacks its `own_hop`."""
        self.raw = raw
        self.envelope = envelope
        self.login = login
        self.has_own_hop = has_own_hop
        self.is_flagged_by_a_milter = False  # An earlier one of this site has called it spam.
        self.at = time.monotonic()


def examined(setup: Setup, arrival: Arrival, extract: Extract, accounts: Iterable[str]) -> Extract:
    """Return an extract with its findings. With `[checks]` on, this waits for the DNS."""
    config, envelope = setup.config, arrival.envelope
    client = envelope.client_ip if envelope else None
    is_from_outside = client is not None and not is_inside(client, config.mail.trusted_networks)
    if is_from_outside and extract.for_rules.is_unwrapped:  # A milter sees no Received field that would show this.
        extract = read(arrival.raw, unwraps=False)
    mail_from = envelope.mail_from if envelope and envelope.mail_from is not None else _return_path(extract)
    if arrival.login:
        sender = setup.directory.account_of_login(arrival.login, mail_from or "")
        is_theirs = sender is not None and sender == setup.directory.owner_of(extract.sender)
        return replace(extract, findings=Findings(mail_from, client, is_submitted=is_theirs))
    ids = [config.authserv_ids(name) for name in accounts]
    # Following the Received fields takes longer than judging, so it is done only where it can matter.
    is_ours = setup.directory.is_ours(extract.sender)
    has_failed = any(_is_against(result) for report in extract.authentication[:2] for result in report.results)
    is_flagged = (
        arrival.is_flagged_by_a_milter
        or extract.headers.get("x-spam-flag", "")[:1] in ("Y", "y")
        or extract.for_rules.is_unwrapped
    )
    if not (setup.needs_origin or has_failed or is_ours or is_flagged):
        return replace(extract, findings=Findings(mail_from)) if setup.needs_mail_from else extract
    origin = origin_of(extract.for_rules.fields.get("received", []), envelope, config.mail.trusted_networks)
    findings = Findings(
        mail_from,
        origin.address,
        origin.is_outside,
        is_submitted=origin.has_logged_in and is_ours,
        upstream=_upstream(setup, arrival, origin),
        is_handed_on=origin.address is not None and not origin.is_outside,
    )
    extract = replace(extract, findings=findings)
    if not config.checks.are_on:
        return extract
    trusted = min((trusted_results(extract.authentication, of_one) for of_one in ids), key=len, default=[])
    return replace(extract, findings=setup.checker.check(arrival.raw, extract, origin, trusted, arrival.at))


def examined_for(account: Account, raw: bytes, extract: Extract) -> Extract:
    """Return the extract of a message that has no envelope, with its findings."""
    return examined(account.shared.setup, Arrival(raw), extract, [account.name])


def as_it_came(account: Account, extract: Extract) -> Extract:
    """Give a message the findings of its decision. The DNS may have changed since, and the envelope is gone."""
    decided = None if extract.erased else account.tables.decided_extract(extract.identity)
    findings = decided.findings if decided else NO_FINDINGS
    return extract if findings == NO_FINDINGS else replace(extract, findings=findings)


def _is_against(result: Result) -> bool:
    return result.result != "pass" and result.method in ("spf", "dmarc")


def _return_path(extract: Extract) -> str | None:
    field = extract.headers.get("return-path")
    return None if field is None else next(iter(addresses(field)), "")


def _upstream(setup: Setup, arrival: Arrival, origin: Origin) -> Upstream | None:
    if setup.config.heeds_upstream and (field := setup.config.upstream.header):
        return upstream.by_name(arrival.raw, field)
    if arrival.has_own_hop:
        return upstream.by_position(arrival.raw, origin.hop)
    if arrival.is_flagged_by_a_milter:
        return Upstream(is_spam=True)
    return upstream.by_an_earlier_milter(arrival.raw, arrival.envelope.queue_id if arrival.envelope else None)
