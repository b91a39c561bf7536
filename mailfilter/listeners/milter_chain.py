"""Whether a message's X-Spam-Flag is the work of a milter that has run before ours.

The protocol does not say, and a forwarding server can put a flag in the very place where a milter does. Renaming the
site's own flag lets spam into the inbox, and keeping a foreign one can hide good mail. So a flag stays only on
evidence, which is tried in this order:

1. The config says whether a filter runs first.
2. The settings of Postfix and Rspamd say so. Or our Rspamd has found the message harmless, so the flag is foreign.
3. Postfix lists a milter that could be a filter, and the message has passed no other site's server.
4. The filter shows itself in the message, by a mark that no forwarder would write.

Nothing is learned from earlier messages, or their senders could have other people's forwarded mail junked.
"""

import asyncio
import logging
import time
from collections.abc import Sequence
from functools import lru_cache

from mailfilter.listeners import site_filters
from mailfilter.listeners.milter_protocol import Message
from mailfilter.listeners.site_filters import Before
from mailfilter.listeners.streams import Connection
from mailfilter.logs import quoted
from mailfilter.message.header import split_fields
from mailfilter.message.splice import header_length
from mailfilter.message.transport import upstream
from mailfilter.message.transport.envelope import Envelope
from mailfilter.message.transport.relays import is_in, is_inside, origin_of

log = logging.getLogger(__name__)

_LOOPBACK = ("127.0.0.0/8", "::1/128")
_KEPT_SECONDS = 60


async def has_flagged(connection: Connection, message: Message) -> bool:
    """Say whether an earlier milter has written the flag of a message, which stands where a milter puts it."""
    context, address = connection.context, connection.address
    if connection.listener.behind_filter is not None:
        return connection.listener.behind_filter
    before = await asyncio.to_thread(_before, address, int(time.monotonic() // _KEPT_SECONDS))
    if before is Before.NO_FLAGGER or upstream.is_cleared_by_rspamd(message.raw, message.envelope.queue_id):
        return False
    if before is Before.FLAGGER:
        return True
    trusted_networks = context.service.config.mail.trusted_networks
    if before is Before.OTHER_MILTER and is_direct(message.raw, message.envelope, trusted_networks):
        return True
    if named := upstream.by_an_earlier_milter(message.raw, message.envelope.queue_id):
        return named.is_spam
    cause = "no filter of this site is known to write it. If one does, set behind_filter = true"
    log.warning(f"unproven field=X-Spam-Flag listener={quoted(address)} cause={quoted(cause, 300)}")
    return False


def is_direct(raw: bytes, envelope: Envelope, trusted_networks: Sequence[str]) -> bool:
    """Say whether a message has passed no server but a gateway of this site."""
    if not envelope.client_ip:
        return False
    if upstream.has_come_directly(raw):
        return True
    # A local program, such as a proxy or fetchmail, may hand on mail that has come from anywhere.
    if is_in(envelope.client_ip, _LOOPBACK):
        return False
    received = split_fields(raw[: header_length(raw)])[0].get("received", [])
    origin = origin_of(received, envelope, trusted_networks)
    is_the_first_hop = origin.is_outside and origin.hop == len(received) - 1
    return is_the_first_hop and is_inside(envelope.client_ip, trusted_networks)


@lru_cache(maxsize=16)
def _before(address: str, minute: int) -> Before:
    """Look up what runs before a listener. `minute` only makes the cache's entries expire."""
    return site_filters.before(address)
