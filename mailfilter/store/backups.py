"""Copying the whole ledger out and back in, while a daemon runs on it."""

import os
import shutil
import sqlite3
import tempfile
from contextlib import closing
from pathlib import Path

from mailfilter.errors import InputError, StateError
from mailfilter.files import create_private, make_private_folder, sync_folder
from mailfilter.store.database import LEDGER_FILE, Database


def back_up(database: Database, path: Path) -> None:
    scratch = path.with_name(f".{path.name}.{os.urandom(6).hex()}.tmp")
    try:
        with open(create_private(scratch, os.O_WRONLY | os.O_EXCL), "wb") as file:
            database.query("VACUUM INTO ?", str(scratch))  # one moment of it, while others go on writing
            os.fsync(file.fileno())
        scratch.replace(path)
        sync_folder(path.parent)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}. Name a file that you can write.") from None
    finally:
        scratch.unlink(missing_ok=True)


def restore(state: Path, path: Path) -> None:
    """SQLite's backup call replaces the pages in one transaction, so other processes simply see the new ledger."""
    make_private_folder(state)
    with tempfile.TemporaryDirectory(dir=state) as scratch:
        try:
            shutil.copyfile(path, Path(scratch, LEDGER_FILE))
            with closing(sqlite3.connect(Path(scratch, LEDGER_FILE))) as copy:
                copy.execute("SELECT count(*) FROM lessons")
            with closing(Database(Path(scratch), 0)) as database:  # which also migrates it
                if damage := database.damage():
                    raise StateError(damage[0])
                # A new epoch makes every process drop its models. The watchers' notes are stale, so they look
                # afresh: otherwise our own moves since the backup would pass for the user's.
                database.query("UPDATE accounts SET epoch = ?", os.urandom(8).hex())
                for table in ("copies", "watched_folders", "errands"):
                    database.query(f"DELETE FROM {table}")
        except (OSError, sqlite3.DatabaseError, StateError) as error:
            raise InputError(f"{path} is not a usable backup: {str(error).rstrip('.')}. Nothing was changed.") from None
        with closing(sqlite3.connect(Path(scratch, LEDGER_FILE))) as source:
            _replace(state / LEDGER_FILE, source)


def _replace(ledger: Path, source: sqlite3.Connection) -> None:
    for attempt in range(2):
        if not ledger.exists():
            os.close(create_private(ledger, os.O_RDONLY))
        try:
            with closing(sqlite3.connect(ledger, 30)) as target:
                source.backup(target)
                target.execute("PRAGMA journal_mode = WAL")
            return
        except sqlite3.DatabaseError as error:
            if attempt or error.sqlite_errorname not in ("SQLITE_NOTADB", "SQLITE_CORRUPT"):
                raise StateError(f"{ledger}: {error}. Check its disk, owner and permissions.") from None
            for file in ledger.parent.glob(f"{LEDGER_FILE}*"):  # too damaged to write into: set it aside
                file.replace(file.with_name(f"damaged-{file.name}"))
