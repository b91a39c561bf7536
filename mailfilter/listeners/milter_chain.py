"""Whether a spam filter runs before our milter. The protocol does not say, so Postfix is asked for its list."""

import asyncio
import logging
import re
import subprocess
import time
from functools import lru_cache

from mailfilter.config.schema import Listener
from mailfilter.logs import quoted

log = logging.getLogger(__name__)

_MILTER = re.compile(r"\b(?:inet|unix|local):([^\s,{}]+)")
# These milters do not judge spam. The ports are those that guides give OpenDKIM, OpenDMARC, OpenARC and ClamAV.
_NO_FILTER = re.compile(r"dkim|dmarc|openarc|spf|srs|clam|:(?:889[1-4]|12301|12345|54321|7357)$", re.IGNORECASE)
_KEPT_SECONDS = 60
_SECONDS = 5


async def is_behind_a_filter(listener: Listener, address: str) -> bool:
    """Say whether a spam filter comes before the milter at an address. If nothing shows it, none does."""
    if listener.behind_filter is not None:
        return listener.behind_filter
    return await asyncio.to_thread(_by_postfix, address, int(time.monotonic() // _KEPT_SECONDS))


def has_a_filter_before(smtpd_milters: str, address: str) -> bool | None:
    """Read Postfix's list of milters. Return None if ours is not in it."""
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
def _by_postfix(address: str, minute: int) -> bool:
    """Ask this machine's Postfix. `minute` only makes the cache's entries expire."""
    try:
        listed = subprocess.check_output(["postconf", "-xh", "smtpd_milters"], text=True, timeout=_SECONDS)
        found, cause = has_a_filter_before(listed, address), "Postfix's smtpd_milters does not list this milter"
    except (OSError, subprocess.SubprocessError) as error:
        found, cause = None, f"postconf has failed: {error}"
    if found is None:
        advice = "Set behind_filter to true if a spam filter runs before it, and to false if none does"
        log.warning(f"renamed field=X-Spam-Flag listener={quoted(address)} cause={quoted(f'{cause}. {advice}', 300)}")
    return bool(found)
