"""What the settings of this machine's Postfix and Rspamd say of the filters that run before our milter."""

import os
import re
import shutil
import subprocess
from collections.abc import Iterator
from enum import Enum, auto
from pathlib import Path

_MILTER = re.compile(r"\b(?:inet|unix|local):([^\s,{}]+)")
# These milters do not judge spam. The ports are those that guides give OpenDKIM, OpenDMARC, OpenARC and ClamAV.
_NO_FILTER = re.compile(r"dkim|dmarc|openarc|spf|srs|clam|:(?:889[1-4]|12301|12345|54321|7357)$", re.IGNORECASE)
_LOCAL_RSPAMD = re.compile(r"(?:localhost|127\.0\.0\.1|\[::1\]):11332|[^:]*rspamd[^:]*")
_CONFIG_FILES = (".conf", ".inc", ".lua", ".local", ".override")
_SITES_FOLDERS = ("local.d", "override.d")  # Rspamd's own files include the site's from these.
_STRING_OR_COMMENT = re.compile(r'("[^"\n]*")|/\*.*?\*/|#[^\n]*', re.DOTALL)
_COMMENT_LINE = re.compile(r"^[ \t]*#.*", re.MULTILINE)
_NAMES_THE_FLAG = re.compile(r"""header["']?\s*[=:]?\s*["']x-spam-flag["']""")
_USES_THE_ROUTINE = re.compile(r"""\buse["']?\s*[=:]?\s*(?:\[[^\]]*)?["']spam-header["']""")
_SWITCHED_OFF = re.compile(r"""\benabled["']?\s*[=:]?\s*(?:false|no|off)\b""")
_SECONDS = 5


class Before(Enum):
    """What stands before our milter, as far as X-Spam-Flag goes."""

    NO_FLAGGER = auto()
    FLAGGER = auto()
    OTHER_MILTER = auto()  # Postfix lists a milter of which nothing is known.
    UNKNOWN = auto()  # The mail server is not a Postfix on this machine.


def before(address: str) -> Before:
    """Look up what runs before the milter that listens at an address."""
    folder = Path(os.environ.get("MAILFILTER_RSPAMD_FOLDER", "/etc/rspamd"))
    rspamd_flags = writes_the_flag(folder) if shutil.which("rspamd") else None  # A removed package leaves its files.
    postconf = shutil.which("postconf") or "/usr/sbin/postconf"
    try:
        listed = subprocess.check_output([postconf, "-xh", "smtpd_milters"], text=True, timeout=_SECONDS)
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
    """Say whether the Rspamd with this config folder writes X-Spam-Flag, or None if its files leave any doubt."""
    try:
        headers, proxy = (_settings(folder, name) for name in ("milter_headers.conf", "worker-proxy.inc"))
        is_in_use = _USES_THE_ROUTINE.search(headers) and not _SWITCHED_OFF.search(headers)
        if _NAMES_THE_FLAG.search(proxy) or (is_in_use and _NAMES_THE_FLAG.search(headers)):
            return True
        return None if any(map(_leaves_doubt, _config_files(folder))) else False
    except OSError:
        return None


def _settings(folder: Path, name: str) -> str:
    """Return what the site has set in one of Rspamd's files, in lower case and without comments."""
    paths = filter(Path.exists, (folder / part / name for part in _SITES_FOLDERS))
    return "\n".join(_STRING_OR_COMMENT.sub(r"\1", path.read_text("latin-1").lower()) for path in paths)


def _config_files(folder: Path) -> Iterator[Path]:
    """Walk a folder. Unlike `rglob`, this follows links, and raises where a folder cannot be read."""
    for path in folder.iterdir():
        if path.is_dir():
            yield from _config_files(path)
        elif path.suffix in _CONFIG_FILES:
            yield path


def _leaves_doubt(path: Path) -> bool:
    """Say whether a file may have to do with the flag. A site's own rule may write it, or only read it."""
    text = _COMMENT_LINE.sub("", path.read_text("latin-1").lower())
    return "x-spam-flag" in text or (".include" in text and path.parent.name in _SITES_FOLDERS)


def _common_end(one: str, other: str) -> int:
    return max(length for length in range(len(one) + 1) if other.endswith(one[len(one) - length :]))


def _port_or_file(address: str) -> str:
    return re.split("[:/]", address)[-1]
