"""The verdict of a filter that has seen a message before us. It counts only where no sender can have written it."""

import hmac
import re
import socket
from functools import cache
from itertools import islice

from mailfilter.message.header import Fields, split_fields
from mailfilter.message.splice import Field, header_length
from mailfilter.message.transport.findings import Upstream

_USUAL_FIELDS = ("x-spam-status", "x-spam-flag", "x-spam", "x-spamd-result")
_SEALED, _CHECKER = "X-Mailfilter-Upstream", "x-spam-checker-version"
_RECEIVED = re.compile(rb"^received:", re.IGNORECASE | re.MULTILINE)
_HOP_OR_AUTHOR = re.compile(rb"^(?:received|from):", re.IGNORECASE | re.MULTILINE)
_FLAG = re.compile(rb"^x-spam-flag:[ \t]*yes", re.IGNORECASE | re.MULTILINE)
_MOST_FLAGS = 10
_WRAPPERS_HOP = re.compile(rb"Received: from localhost by [\w.-]+\s+with SpamAssassin")
_TAGGED_BY_RSPAMD = 6  # Its default score for adding a header. X-Spamd-Result says "True" only where it rejects.
_DOUBTED_BY_RSPAMD = 4  # Its default score for greylisting, which is the mildest of its actions.
# SpamAssassin writes "Yes, score=7.2 ...", and Rspamd that or "default: True [7.20 / 15.00]".
_VERDICT = re.compile(r"(?:\w+: )?(?:(yes|true)|no|false)\b(?:(?:, score=| \[)(-?\d{1,6}(?:\.\d{1,6})?))?", re.I)


def by_name(raw: bytes, field: str) -> Upstream | None:
    """Read the verdict from a field whose name only the site knows, or from the seal that our milter has made of it.

    If there is neither, the name may be mistyped. Any field that says "spam" then counts, since nobody forges that.
    """
    fields = _fields_of(raw)
    seals = (value.rpartition("; seal=") for value in fields.get(_SEALED.lower(), [])[:1])
    unsealed = [
        text
        for text, _, seal in seals
        if hmac.compare_digest(seal.strip().encode(), _seal(text, fields, field).encode())
    ]
    if found := _verdict(fields.get(field.lower(), [])[:1] or unsealed):
        return found
    others = (_verdict(values[:1]) for name, values in fields.items() if name.startswith("x-spam"))
    return next((Upstream(is_spam=True) for verdict in others if verdict and verdict.is_spam), None)


def sealed(raw: bytes, field: str) -> list[Field]:
    """Return a field with the secret field's verdict, which nobody can make without knowing that one's name."""
    fields = _fields_of(raw)
    if verdict := _verdict(fields.get(field.lower(), [])[:1]):
        text = ("Yes" if verdict.is_spam else "No") + ("" if verdict.score is None else f", score={verdict.score:.2f}")
        return [(_SEALED, f"{text}; seal={_seal(text, fields, field)}")]
    return []


def by_an_earlier_milter(raw: bytes, queue_id: str | None) -> Upstream | None:
    """Read the flag of a milter that has run before ours, whose fields stand where a sender's would.

    SpamAssassin shows itself by this machine's name, and takes every earlier flag off. Rspamd shows itself by the
    queue ID, which no sender knows. It leaves a forwarder's flag alone, so its own score has to bear the flag out.
    """
    fields = _fields_of(raw)
    by_rspamd = _by_our_rspamd(fields, queue_id)
    is_borne_out = by_rspamd is not None and (by_rspamd.is_spam or (has_come_directly(raw) and not _clears(by_rspamd)))
    return _verdict(fields.get("x-spam-flag", [])[:1]) if is_borne_out or _has_our_spamassassin_run(fields) else None


def is_cleared_by_rspamd(raw: bytes, queue_id: str | None) -> bool:
    """Say whether this site's Rspamd has scored a message too low to have flagged it, and no SpamAssassin has run."""
    fields = _fields_of(raw)
    by_rspamd = _by_our_rspamd(fields, queue_id)
    return by_rspamd is not None and _clears(by_rspamd) and not _has_our_spamassassin_run(fields)


def has_come_directly(raw: bytes) -> bool:
    """Say whether a message, as a milter sees it, has passed no other server."""
    return not _RECEIVED.search(raw, 0, header_length(raw))


def has_a_milters_flag(raw: bytes) -> bool:
    """Say whether a message is flagged where a milter would do that: above every hop, or below the author's fields.

    A server that has forwarded the message usually puts its flag between those, among the Received fields.
    """
    end = header_length(raw)
    flags = [flag.start() for flag in islice(_FLAG.finditer(raw, 0, end), _MOST_FLAGS)]
    if not flags:
        return False
    first_hop = _RECEIVED.search(raw, 0, end)
    return first_hop is None or flags[0] < first_hop.start() or not _HOP_OR_AUTHOR.search(raw, flags[-1], end)


def by_position(raw: bytes, last_own_hop: int) -> Upstream | None:
    """Read the verdict from the usual fields, if they stand above the last Received field of our own servers."""
    boundary = next(islice(_RECEIVED.finditer(raw, 0, header_length(raw)), last_own_hop, None), None)
    fields = split_fields(raw[: boundary.start()])[0] if boundary else {}
    if boundary and _WRAPPERS_HOP.match(raw, boundary.start()):  # The whole header is then SpamAssassin's own.
        fields = _fields_of(raw)
    return _verdict([fields[name][0] for name in _USUAL_FIELDS if name in fields])


def _by_our_rspamd(fields: Fields, queue_id: str | None) -> Upstream | None:
    if not any(value.strip() == queue_id for value in fields.get("x-rspamd-queue-id", [])):
        return None
    return _verdict(fields.get("x-spamd-result", [])[:1]) or Upstream(is_spam=False)


def _clears(verdict: Upstream) -> bool:
    return not verdict.is_spam and verdict.score is not None and verdict.score < _DOUBTED_BY_RSPAMD


def _has_our_spamassassin_run(fields: Fields) -> bool:
    here = socket.gethostname().lower()
    hosts = {value.rpartition(" on ")[2].strip().lower() for value in fields.get(_CHECKER, [])}
    # Many machines are called "mail", so a name with a domain has to agree in that too.
    namesakes = {host for host in hosts if host.partition(".")[0] == here.partition(".")[0]}
    return any(host == here or "." not in host or host == _full_name() for host in namesakes)


@cache
def _full_name() -> str:
    return socket.getfqdn().lower()


def _fields_of(raw: bytes) -> Fields:
    return split_fields(raw[: header_length(raw)])[0]


def _seal(text: str, fields: Fields, secret: str) -> str:
    about = "".join(" ".join((text, *fields.get("message-id", ()), *fields.get("subject", ()))).split())
    return hmac.new(secret.lower().encode(), about.encode(), "sha256").hexdigest()[:20]


def _verdict(values: list[str]) -> Upstream | None:
    found = [match for value in values if (match := _VERDICT.match(value)) and "MAILFILTER_" not in value]
    score = next((float(match[2]) for match in found if match[2]), None)
    is_tagged = len(found) == 1 and " [" in found[0][0] and (score or 0) >= _TAGGED_BY_RSPAMD
    return Upstream(is_tagged or any(match[1] for match in found), score) if found else None
