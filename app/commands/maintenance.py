"""Commands that work on the data itself. They are safe beside a running service."""

import signal
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from app.errors import Unavailable
from app.settings import Settings


def weights(
    folder: Annotated[Path | None, typer.Argument(help="By default, where the service looks.")] = None,
    network: Annotated[str | None, typer.Option(help="Download this optional network instead: auraface.")] = None,
) -> None:
    """Download and check the weights for recognition and liveness, for this machine or for an offline one."""
    from app.vision.networks.weights import download_liveness, download_network, download_recognition

    settings = Settings()
    if network:
        file = download_network(network, folder or settings.added_networks_dir)
        print(f"The network is in {file}. Before a gallery can use it, run `facegate calibrate {network}`.")
        return
    folder = folder or settings.weights_dir or settings.download_dir
    download_recognition(folder)
    print(f"The weights are in {folder}. Offline, point FACEGATE_WEIGHTS_DIR at a copy of that folder.")
    try:
        download_liveness(folder)
    except Unavailable as error:
        typer.echo(f"facegate: liveness cannot be checked until its file is there too. {error.detail}", err=True)


def admin_key(name: Annotated[str, typer.Option(help="Shown in the list of keys.")] = "recovery") -> None:
    """Print a new admin key: the way back in when all are lost."""
    from app.services.maintenance import open_existing, recovery_key

    with closing(open_existing(settings := Settings())) as database:
        print(recovery_key(database, settings, name))


def backup(file: Annotated[Path, typer.Argument(help="A file that does not exist yet.")]) -> None:
    """Write everything to one file, encrypted if FACEGATE_ENCRYPTION_KEY is set."""
    from app.services.maintenance import open_existing, take_backup

    _clean_up_when_stopped()
    with closing(open_existing(settings := Settings())) as database:
        counts = take_backup(database, settings, file)
    print(f"Wrote {_summary(counts)} to {file}.")


def restore(
    file: Annotated[Path, typer.Argument(exists=True, dir_okay=False)],
    replace: Annotated[bool, typer.Option("--replace", help="Overwrite a database that has people in it.")] = False,
) -> None:
    """Load a backup, made from either kind of database, in one transaction."""
    from app.services.maintenance import restore_backup
    from app.storage.opening import open_database

    _clean_up_when_stopped()
    with closing(open_database(settings := Settings())) as database:
        counts = restore_backup(database, settings, file, replace=replace)
    print(f"Restored {_summary(counts)}. The backup's keys have replaced this database's.")


def compact() -> None:
    """Rewrite the SQLite file now, so that no trace of erased data is left. Doors wait meanwhile."""
    from app.services.maintenance import open_existing
    from app.storage.scratch import sweep
    from app.storage.scrubbing import scrub

    with closing(open_existing(settings := Settings())) as database:
        sweep(database, settings.data_dir)
        if not database.sqlite_file:
            raise Unavailable("not_sqlite", "Postgres rewrites its own files: run VACUUM FULL there.")
        if not scrub(database, even_if_large=True):
            raise Unavailable("database_busy", "A backup or another erasure is under way. Try again when it ends.")
    print("Nothing that was erased is left in the database's files.")


COMMANDS = (weights, admin_key, backup, restore, compact)


def _clean_up_when_stopped() -> None:
    """By default SIGTERM ends the process at once, which would leave a working copy of the data behind."""
    signal.signal(signal.SIGTERM, lambda number, _frame: sys.exit(128 + number))


def _summary(counts: dict[str, int]) -> str:
    return ", ".join(f"{counts[table]:,} {table}" for table in ("galleries", "subjects", "photos", "models", "events"))
