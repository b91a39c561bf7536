"""The one way to write a file, and where the files that ship with the product lie."""

import os
from collections.abc import Iterable
from pathlib import Path


def shipped(name: str) -> Path:
    """A data folder: inside the package once installed, beside it in a checkout."""
    package = Path(__file__).parent
    installed = package / "shipped_files"
    return (installed if installed.is_dir() else package.parent) / name


def write_atomically(path: Path, pieces: Iterable[bytes | memoryview], scratch: Path | None = None) -> None:
    """Write a private file that is whole and on disk when this returns, and never seen in part."""
    scratch = scratch or path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(os.open(scratch, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
            file.writelines(pieces)
            file.flush()
            os.fsync(file.fileno())
        scratch.replace(path)
    except BaseException:
        scratch.unlink(missing_ok=True)
        raise
    sync_folder(path.parent)


def sync_folder(path: Path) -> None:
    """Make a new name in this folder survive a power cut."""
    folder = os.open(path, os.O_RDONLY)
    try:
        os.fsync(folder)
    finally:
        os.close(folder)
