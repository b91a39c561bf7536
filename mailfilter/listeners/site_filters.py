"""What the settings of this machine's Postfix and Rspamd say of the filters that run before our milter."""

import os
import re
import subprocess
from enum import Enum, auto
from pathlib import Path

_MILTER = re.compile(r"\b(?:inet|unix|local):([^\s,{}]+)")
# These milters do not judge spam. The ports are those that guides give OpenDKIM, OpenDMARC, OpenARC and ClamAV.
_NO_FILTER = re.compile(r"dkim|dmarc|openarc|spf|srs|clam|:(?:889[1-4]|12301|12345|54321|7357)$", re.IGNORECASE)
_LOCAL_RSPAMD = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]):11332|[^:]*rspamd[^:]*")
_HEADER_SETTINGS = ("milter_headers.conf", "worker-proxy.inc")
_CONFIG_FILES = (".conf", ".inc", ".lua", ".local", ".override")
_COMMENT = re.compile(r"/\*.*?\*/|#[^\n]*", re.DOTALL)
_SECONDS = 5


class Before(Enum):
    """What stands before our milter, as far as X-Spam-Flag goes."""

    NO_FLAGGER = auto()
    FLAGGER = auto()
    OTHER_MILTER = auto()  # Postfix lists a milter of which nothing is known.
    UNKNOWN = auto()  # The mail server is not a Postfix on this machine.


def before(address: str) -> Before:
    """Look up what runs before the milter that listens at an address."""
    rspamd_flags = writes_the_flag(Path(os.environ.get("MAILFILTER_RSPAMD_FOLDER", "/etc/rspamd")))
    try:
        listed = subprocess.check_output(["postconf", "-xh", "smtpd_milters"], text=True, timeout=_SECONDS)
    except (OSError, subprocess.SubprocessError):
        listed = ""
    return by_the_list(listed, address, rspamd_flags)


def by_the_list(smtpd_milters: str, address: str, rspamd_flags: bool | None) -> Before:
    """Say what runs before ours in Postfix's list, given whether this machine's Rspamd writes the flag."""
    milters = _MILTER.findall(smtpd_milters)
    # Postfix may know the host by a name, and a socket by its path in a chroot. So only the ends have to be the same.
    candidates = [milter for milter in milters if _port_or_file(milter) == _port_or_file(address)]
    if not candidates:
        return Before.FLAGGER if rspamd_flags else Before.UNKNOWN
    ours = max(reversed(candidates), key=lambda milter: _common_end(milter, address))
    filters = [milter for milter in milters[: milters.index(ours)] if not _NO_FILTER.search(milter)]
    if filters and rspamd_flags:
        return Before.FLAGGER
    others = [milter for milter in filters if rspamd_flags is None or not _LOCAL_RSPAMD.fullmatch(milter)]
    return Before.OTHER_MILTER if others else Before.NO_FLAGGER


def writes_the_flag(folder: Path) -> bool | None:
    """Say whether the Rspamd with this config folder writes X-Spam-Flag, or None if its files do not tell."""
    files = [path for path in folder.rglob("*") if path.suffix in _CONFIG_FILES]
    try:
        if any(_names_the_flag(path) for path in files if path.name in _HEADER_SETTINGS):
            return True
        # A rule of the site's own may write the flag, or only read it.
        return None if not files or any(map(_names_the_flag, files)) else False
    except OSError:
        return None


def _names_the_flag(path: Path) -> bool:
    return "x-spam-flag" in _COMMENT.sub("", path.read_text("latin-1")).lower()


def _common_end(one: str, other: str) -> int:
    return max(length for length in range(len(one) + 1) if other.endswith(one[len(one) - length :]))


def _port_or_file(address: str) -> str:
    return re.split("[:/]", address)[-1]
