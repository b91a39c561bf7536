"""Whether a spam filter runs before our milter. The protocol does not say, so Postfix is asked for its list."""

import asyncio
import logging
import re
import subprocess
import time
from functools import lru_cache
from pathlib import PurePath

from mailfilter.config.schema import Listener

log = logging.getLogger(__name__)

_MILTER = re.compile(r"\b(?:inet|unix|local):([^\s,{}]+)")
# These sign or verify, and judge nothing. The ports are the usual ones of OpenDKIM, OpenDMARC and OpenARC.
_NO_FILTER = re.compile(r"dkim|dmarc|openarc|spf|srs|:(?:8891|8892|8893|8894|12301)$", re.IGNORECASE)
_KEPT_SECONDS = 60
_SECONDS = 5


async def is_behind_a_filter(listener: Listener, port_or_path: str) -> bool:
    """Say whether a spam filter comes before the milter that listens here. If nothing shows it, none does."""
    if listener.behind_filter is not None:
        return listener.behind_filter
    return await asyncio.to_thread(_by_postfix, port_or_path, int(time.monotonic() // _KEPT_SECONDS))


def has_a_filter_before(smtpd_milters: str, port_or_path: str) -> bool | None:
    """Read Postfix's list of milters. Return None if ours is not in it."""
    milters = _MILTER.findall(smtpd_milters)
    # Postfix's path to a socket may be relative to its chroot, so only the file's name is compared.
    names = [PurePath(milter.rpartition(":")[2]).name for milter in milters]
    ours = PurePath(port_or_path).name
    if ours not in names:
        return None
    return not all(map(_NO_FILTER.search, milters[: names.index(ours)]))


@lru_cache(maxsize=16)
def _by_postfix(port_or_path: str, minute: int) -> bool:
    """Ask this machine's Postfix. `minute` only makes the cache's entries expire."""
    try:
        listed = subprocess.check_output(["postconf", "-xh", "smtpd_milters"], text=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError):
        listed = ""
    found = has_a_filter_before(listed, port_or_path)
    if found is None:
        log.warning(
            'renamed field=X-Spam-Flag cause="no Postfix on this machine lists this milter, so the flag may be the'
            " sender's. If a filter of yours has written it, set behind_filter = true for this listener\""
        )
    return bool(found)
