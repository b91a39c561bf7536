"""Whether a message's X-Spam-Flag is the work of a milter that has run before ours.

The protocol does not say, and a forwarding server can put a flag in the very place where a milter does. Renaming the
site's own flag lets spam into the inbox, and keeping a foreign one can hide good mail. So a flag stays only on
evidence, which is tried in this order:

1. The config says whether a filter runs first.
2. Postfix lists no milter before ours that could be a filter, or our Rspamd has found the message harmless. So the
   flag is foreign.
3. The traffic has shown that a filter of this site writes such flags.
4. Postfix lists a milter that could be a filter, and the message has passed no other site's server.
5. The filter shows itself in the message, by a mark that no sender can know.
"""

import asyncio
import logging
import re
import subprocess
import time
from collections.abc import Sequence
from functools import lru_cache, partial

from mailfilter.listeners.milter_protocol import Message
from mailfilter.listeners.streams import Connection
from mailfilter.logs import quoted
from mailfilter.message.header import split_fields
from mailfilter.message.splice import header_length
from mailfilter.message.transport import upstream
from mailfilter.message.transport.envelope import Envelope
from mailfilter.message.transport.relays import is_in, is_inside, origin_of
from mailfilter.service import flagging

log = logging.getLogger(__name__)

_MILTER = re.compile(r"\b(?:inet|unix|local):([^\s,{}]+)")
# These milters do not judge spam. The ports are those that guides give OpenDKIM, OpenDMARC, OpenARC and ClamAV.
_NO_FILTER = re.compile(r"dkim|dmarc|openarc|spf|srs|clam|:(?:889[1-4]|12301|12345|54321|7357)$", re.IGNORECASE)
_LOOPBACK = ("127.0.0.0/8", "::1/128")
_KEPT_SECONDS = 60
_SECONDS = 5


async def has_flagged(connection: Connection, message: Message) -> bool:
    """Say whether an earlier milter has written the flag of a message, which stands where a milter puts it."""
    context, address = connection.context, connection.address
    if connection.listener.behind_filter is not None:
        return connection.listener.behind_filter
    may_be_behind = await asyncio.to_thread(_by_postfix, address, int(time.monotonic() // _KEPT_SECONDS))
    if may_be_behind is False or upstream.is_cleared_by_rspamd(message.raw, message.envelope.queue_id):
        return False
    client = direct_client(message.raw, message.envelope, context.service.config.mail.trusted_networks)
    if await context.pool.write(partial(flagging.is_shown, context.service, address, client)):
        return True
    if client and may_be_behind:
        return True
    if named := upstream.by_an_earlier_milter(message.raw, message.envelope.queue_id):
        return named.is_spam
    cause = "no filter of this site has been seen to write it yet. If one does, behind_filter = true saves the wait"
    log.warning(f"unproven field=X-Spam-Flag listener={quoted(address)} cause={quoted(cause, 300)}")
    return False


def direct_client(raw: bytes, envelope: Envelope, trusted_networks: Sequence[str]) -> str | None:
    """Return the sender's address, if a message has passed no server but a gateway of this site."""
    if upstream.has_come_directly(raw):
        return envelope.client_ip
    # A local program, such as a proxy or fetchmail, may hand on mail that has come from anywhere.
    if not envelope.client_ip or is_in(envelope.client_ip, _LOOPBACK):
        return None
    received = split_fields(raw[: header_length(raw)])[0].get("received", [])
    origin = origin_of(received, envelope, trusted_networks)
    is_the_first_hop = origin.is_outside and origin.hop == len(received) - 1
    return origin.address if is_the_first_hop and is_inside(envelope.client_ip, trusted_networks) else None


def has_a_filter_before(smtpd_milters: str, address: str) -> bool | None:
    """Say whether Postfix's list has a milter before ours that could be a filter, or None if ours is not in it."""
    milters = _MILTER.findall(smtpd_milters)
    # Postfix may know the host by a name, and a socket by its path in a chroot. So only the ends have to be the same.
    candidates = [milter for milter in milters if _port_or_file(milter) == _port_or_file(address)]
    if not candidates:
        return None
    ours = max(reversed(candidates), key=lambda milter: _common_end(milter, address))
    return not all(map(_NO_FILTER.search, milters[: milters.index(ours)]))


def _common_end(one: str, other: str) -> int:
    return max(length for length in range(len(one) + 1) if other.endswith(one[len(one) - length :]))


def _port_or_file(address: str) -> str:
    return re.split("[:/]", address)[-1]


@lru_cache(maxsize=16)
def _by_postfix(address: str, minute: int) -> bool | None:
    """Ask this machine's Postfix, if it has one. `minute` only makes the cache's entries expire."""
    try:
        listed = subprocess.check_output(["postconf", "-xh", "smtpd_milters"], text=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError):
        return None
    return has_a_filter_before(listed, address)
