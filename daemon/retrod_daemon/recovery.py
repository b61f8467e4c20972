"""Replace a damaged database with its backup, and report what was lost.

The damaged files go to a folder of their own, with a note for the user beside them. The mark that
asked for the replacement is removed last, so one that is interrupted starts over.
"""

import os
import shutil
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from retrod_common import files
from retrod_common.logs import log
from retrod_common.times import DAY
from retrod_daemon.home import Home
from retrod_queue.database import damage_mark, find_damage, older_backup

KEPT_DAYS = 7
_PREFIX = "damaged."
_NOTE = "note.txt"
_UNTOLD = "untold"


def is_needed(home: Home, *, has_projects: bool) -> bool:
    """Whether the database is marked as damaged, or has been emptied or deleted.

    SQLite would take a file that was cut to nothing, or deleted, for a new database.
    """
    if damage_mark(home.database).exists():
        return True
    if stamp := files.stamp(home.database):
        return stamp[1] == 0 and (has_projects or home.backup.exists())
    return has_projects or home.backup.exists()


def restore(home: Home) -> None:
    """Move the database aside, and put its backup in its place.

    Only for the holder of the writer lock, with the database closed.
    """
    mark = damage_mark(home.database)
    mark.touch(0o600)
    copy = home.database.with_name("restoring.db")
    taken = _copy_sound_backup(home, copy)
    aside = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home.state))
    (aside / _UNTOLD).touch(0o600)
    files.replace(aside / _NOTE, _describe(taken))
    # The journal goes too, or it would be applied to the backup.
    for ending in ("-wal", "-shm", ""):
        with suppress(FileNotFoundError):
            os.rename(f"{home.database}{ending}", aside / f"{home.database.name}{ending}")
    if taken:
        os.rename(copy, home.database)
    files.sync_folder(home.state)
    mark.unlink()
    log.error("database.restored", backup=taken, folder=str(aside))


def notes(home: Home) -> dict[Path, str]:
    """What each recent replacement cost, by the folder that holds the damaged files."""
    return {note.parent: note.read_text() for note in home.state.glob(f"{_PREFIX}*/{_NOTE}")}


def announce(home: Home) -> str:
    """A replacement's note, the first time that it is asked for."""
    said = ""
    for folder, note in notes(home).items():
        with suppress(FileNotFoundError):
            (folder / _UNTOLD).unlink()
            said = note
    return said


def forget_old(home: Home, now: float) -> None:
    for folder in notes(home):
        is_old = now - folder.stat().st_mtime > KEPT_DAYS * DAY
        if is_old and not (folder / _UNTOLD).exists():
            shutil.rmtree(folder)


def _copy_sound_backup(home: Home, copy: Path) -> str | None:
    """Copy the newest backup that is whole, and return when it was taken."""
    for backup in (home.backup, older_backup(home.backup)):
        if backup.exists() and backup.stat().st_size and not find_damage(backup, thorough=True):
            shutil.copy(backup, copy)
            with copy.open("rb") as file:
                os.fsync(file.fileno())
            return time.strftime("%Y-%m-%d %H:%M", time.localtime(backup.stat().st_mtime))
    return None


def _describe(taken: str | None) -> str:
    if taken:
        fate = f"restored from its backup of {taken}. Lost: later"
    else:
        fate = "started afresh, having no sound backup. Lost: all"
    return (
        f"The database was damaged or deleted, and {fate} jobs, evidence, timesheet activity and"
        " records of what was given. Lessons and proposals are safe. To read commits and sessions"
        " again, run in each project: retrod learn"
    )
