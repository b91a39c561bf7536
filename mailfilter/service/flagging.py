"""Finding out from the traffic whether a filter of this site writes X-Spam-Flag.

Senders do not call their own mail spam. So if a message has passed no other site's server, its flag is the work of a
filter here. Since anyone can send such a message, it takes several networks to show that, and it is asked only where
Postfix lists a milter that could be such a filter.
"""

import json
import logging
from contextlib import suppress
from ipaddress import ip_network

from mailfilter.clock import DAY
from mailfilter.config.schema import SITE_ACCOUNT
from mailfilter.errors import StateError
from mailfilter.ledger.cursors import Note
from mailfilter.logs import quoted
from mailfilter.models.account import Account
from mailfilter.service.service import Service

log = logging.getLogger(__name__)

NETWORKS = 3
_KEPT_SECONDS = 90 * DAY  # A filter that has been taken out is forgotten after this.


def is_shown(service: Service, listener: str, direct_client: str | None) -> bool:
    """Take note of a flagged message, and say whether a filter is known to flag mail before a listener.

    `direct_client` is the sender's address, if the message has passed no other site's server.
    """
    site, name = service.account(SITE_ACCOUNT), f"flagged before {listener}"
    seen: dict[str, float] = {}
    with suppress(StateError):  # The ledger's failure is reported when the message is judged.
        seen = _sightings(site, name)
        was_shown = len(seen) >= NETWORKS
        is_fresh = was_shown and min(seen.values()) > site.clock.now() - DAY
        if not is_fresh and (network := _network_of(direct_client)):
            with site.tables.writing():
                seen = _sightings(site, name) | {network: site.clock.now()}
                latest = sorted(seen.items(), key=lambda sighting: sighting[1])[-NETWORKS:]
                site.tables.cursors.set_note(name, Note(json.dumps(dict(latest))))
        if len(seen) >= NETWORKS and not was_shown:
            log.info(f"proven field=X-Spam-Flag listener={quoted(listener)} networks={','.join(seen)}")
    return len(seen) >= NETWORKS


def _sightings(site: Account, name: str) -> dict[str, float]:
    """Read when each of the latest networks has sent such a message."""
    stored = json.loads(site.tables.cursors.notes().get(name, Note("{}")).text)
    return {network: at for network, at in stored.items() if at > site.clock.now() - _KEPT_SECONDS}


def _network_of(client: str | None) -> str | None:
    with suppress(ValueError):
        return str(ip_network((client, 32 if ":" in client else 24), strict=False)) if client else None
    return None
