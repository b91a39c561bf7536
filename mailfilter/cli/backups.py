"""`backup` and `restore`"""

from pathlib import Path

import click

from mailfilter.cli.options import confirm, given, open_site, say, where
from mailfilter.config.load import find_config, find_state
from mailfilter.errors import InputError, MailfilterError
from mailfilter.store import backups
from mailfilter.store.database import LEDGER_FILE


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@where
def backup(file: Path) -> None:
    """Copy the ledger of every account into one file. The daemon may be running."""
    if not ((state := find_state(given("state"), find_config(given("config")))) / LEDGER_FILE).exists():
        raise InputError(f"{state} holds no ledger. Check --state.")
    site = open_site()
    if file.resolve() == Path(site.database.path).resolve():
        raise MailfilterError(f"{file} is the ledger itself. Name another file.")
    backups.back_up(site.database, file)
    say(f"Wrote {file}. It holds the start of every message that was taught or judged, so keep it private.")


@click.command()
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--yes", "-y", is_flag=True, help="Do not ask before replacing a ledger.")
@where
def restore(file: Path, yes: bool) -> int:
    """Replace the ledger with a backup. The daemon may be running."""
    state = find_state(given("state"), find_config(given("config")))
    if not confirm(f"Replace everything in {state} with {file}?", yes or not (state / LEDGER_FILE).exists()):
        return MailfilterError.exit_code
    backups.restore(state, file)
    say(f"Restored {state} from {file}.")
    return 0
