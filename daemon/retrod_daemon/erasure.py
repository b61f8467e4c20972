"""Remove text from the database and the state folder, whatever tables and files they have."""

import json
import re
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from retrod_common import files
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_daemon import recovery
from retrod_daemon.home import Home
from retrod_handlers.evidence.entry import LONGEST_TEXT, clean
from retrod_handlers.evidence.erased import comparable, unescaped
from retrod_handlers.evidence.scope import Exclusions
from retrod_queue.database import Database, older_backup

DatabaseRow = dict[str, Any]

# They hold only numbers and ids, and without them a migration would rerun or the budget refill.
_KEPT_TABLES = ("schema_versions", "model_calls")
# The columns, outside the evidence, that can name or quote a file of the project.
_WORDS_COLUMNS = ("subject", "command", "error", "marks", "draft")
# These hold retrod's own vocabulary, in which a short name such as Tate would be found.
_OWN_FIELDS = ("kind", "state", "agent", "severity", "moment")
_OWN = "|".join(_OWN_FIELDS)
_JSON_NAMES = re.compile(rf'(?<=[{{, ])"(?:(?:{_OWN})": ?"[\w-]*"|[a-z_]+":)')
_FRONT_MATTER = re.compile(r"\A---\n.*?\n---", re.DOTALL)
_YAML_NAMES = re.compile(rf"(?m)^[ -]*(?:(?:{_OWN}): [\w-]*$|[a-z_]+:)")
_USERS_WORDS = "The user:\n"
_SCHEMA = ["CREATE TABLE screened (exclude TEXT NOT NULL);  -- the patterns last applied"]


class Texts:
    """Texts to look for, in any letter case and spacing."""

    def __init__(self, texts: Sequence[str]) -> None:
        self._wanted = list(map(comparable, texts))

    def are_in(self, stored: object) -> bool:
        if not self._wanted or not isinstance(stored, str | bytes):
            return False
        text = _decoded(stored)
        return self._match(text) and self._match(_without_field_names(text))

    def are_in_row(self, row: DatabaseRow) -> bool:
        return any(self.are_in(row[column]) for column in row if column not in _OWN_FIELDS)

    def _match(self, text: str) -> bool:
        data = comparable(text)
        return any(wanted in data for wanted in self._wanted)


def _decoded(stored: str | bytes) -> str:
    return stored.decode(errors="replace") if isinstance(stored, bytes) else stored


def _without_field_names(text: str) -> str:
    if text.startswith(("{", "[")):
        return _JSON_NAMES.sub("", text)
    return _FRONT_MATTER.sub(lambda found: _YAML_NAMES.sub("", found[0]), text)


def find_rows(
    db: Database, is_wanted: Callable[[str, DatabaseRow], bool]
) -> Iterator[tuple[str, DatabaseRow]]:
    """Each wanted row of any table, as the table's name and the columns that identify the row."""
    tables = "SELECT name FROM sqlite_master WHERE type = 'table' AND name NOT LIKE 'sqlite%'"
    with db.reader() as reader:
        for (table,) in reader.execute(tables).fetchall():
            if table in _KEPT_TABLES:
                continue
            primary = reader.execute("SELECT name FROM pragma_table_info(?) WHERE pk", [table])
            keys = [name for (name,) in primary]
            rows = reader.execute(f'SELECT {"" if keys else "rowid, "}* FROM "{table}"')
            columns = [column[0] for column in rows.description]
            for row in (dict(zip(columns, values, strict=True)) for values in rows):
                if is_wanted(table, row):
                    yield table, {key: row[key] for key in keys or ["rowid"]}


def delete_rows(db: Database, is_wanted: Callable[[str, DatabaseRow], bool]) -> int:
    """Delete the wanted rows, and those that then refer to nothing. Returns how many.

    What a model made of an entry of evidence goes with it, as it may say the same in other words.
    """
    with db.transaction():
        found = list(find_rows(db, is_wanted))
        gone = {(keys["project"], keys["id"]) for table, keys in found if table == "evidence"}

        def cites_any(_: str, row: DatabaseRow) -> bool:
            cited = re.findall(r'"(\w+)"', row.get("draft") or row.get("batch") or "")
            return any((row["project"], entry_id) in gone for entry_id in cited)

        found += find_rows(db, cites_any) if gone else ()
        for table, keys in found:
            same = " AND ".join(f'"{key}" IS ?' for key in keys)
            db.execute(f'DELETE FROM "{table}" WHERE {same}', list(keys.values()))
        for table, rowid, *_ in db.execute("PRAGMA foreign_key_check"):
            db.execute(f'DELETE FROM "{table}" WHERE rowid = ?', [rowid])
    return len(found)


def remove_copies(db: Database, home: Home) -> None:
    """Leave deleted rows in no free page, journal, backup, damaged copy or cache."""
    shutil.rmtree(home.state / "cache", ignore_errors=True)
    backups = [file for file in (home.backup, older_backup(home.backup)) if file.exists()]
    damaged = [file for folder in recovery.notes(home) for file in folder.glob("*.db*")]
    db.execute("VACUUM")
    for file in *damaged, *backups:
        file.unlink()
    if backups:
        db.back_up(home.backup)
    if db.value("PRAGMA wal_checkpoint(TRUNCATE)"):
        raise RetrodError(f"Another program is reading {db.path}. Close it, then try again.")


def files_with(texts: Texts, *paths: Path) -> list[Path]:
    """The files that hold a text, among these and in those of them that are folders."""
    found = []
    for file in (each for path in paths for each in (path, *path.rglob("*"))):
        with suppress(FileNotFoundError):
            if file.is_file() and not file.is_symlink() and texts.are_in(file.read_bytes()):
                found.append(file)
    return found


def scrub(file: Path, texts: Texts) -> None:
    """Take the text out of a JSON file's strings, or any other file's lines."""
    data = file.read_bytes()
    if file.suffix == ".json":
        with suppress(ValueError):
            files.replace_json(file, _without(json.loads(data), texts))
            return
    kept = b"".join(line for line in data.splitlines(keepends=True) if not texts.are_in(line))
    # In place, as the daemon keeps its logs open.
    file.write_bytes(b"" if texts.are_in(kept) else kept)


def _without(value: Any, texts: Texts) -> Any:
    if isinstance(value, dict):
        return {
            key: _without(item, texts)
            for key, item in value.items()
            if re.fullmatch("[a-z_]+", key) or not texts.are_in(key)
        }
    if isinstance(value, list):
        return [_without(item, texts) for item in value]
    return "[erased]" if texts.are_in(value) else value


def screen_stored(db: Database, home: Home, exclude: Sequence[str]) -> None:
    """Apply today's `exclude`, and once today's redaction, to what was stored before them."""
    db.migrate("screened", _SCHEMA)
    before, patterns = db.value("SELECT exclude FROM screened"), json.dumps(exclude)
    if before == patterns:
        return
    removed = _remove_excluded(db, Exclusions(exclude)) if exclude else 0
    redacted = _rewrite_evidence(db, _redacted) if before is None else 0
    if removed or redacted:
        remove_copies(db, home)
        log.info("stored.screened", removed=removed, redacted=redacted)
    with db.transaction():
        db.execute("DELETE FROM screened")
        db.execute("INSERT INTO screened VALUES (?)", [patterns])


def _remove_excluded(db: Database, exclusions: Exclusions) -> int:
    """Remove what names an excluded file, and all but the user's words of sessions that used one.

    An agent may have repeated the file's contents. The next reading restores what is safe.
    """

    def names_any(stored: str | bytes) -> bool:
        text = unescaped(_decoded(stored))
        return exclusions.mask(text) != text

    calls = """SELECT DISTINCT past_sessions.session, kind, subject
               FROM past_sessions JOIN past_calls ON past_calls.session = number"""
    sessions = {
        session
        for session, kind, subject in db.execute(calls)
        if (names_any if kind == "shell" else exclusions.cover)(subject)
    }

    def is_excluded(table: str, row: DatabaseRow) -> bool:
        if table == "evidence":
            entry = json.loads(row["piece"])
            is_agents = entry["about"].get("session") in sessions and entry["kind"] != "said"
            words = entry["title"], entry["text"]
            return (
                is_agents
                or any(map(exclusions.cover, entry["paths"]))
                or any(map(names_any, words))
            )
        if table == "past_sessions":
            return row["session"] in sessions
        if table == "transcripts" and any(session in row["path"] for session in sessions):
            return True
        return any(names_any(row.get(column) or "") for column in _WORDS_COLUMNS)

    def users_part(entry: DatabaseRow) -> DatabaseRow:
        _, label, words = entry["text"].partition(_USERS_WORDS)
        if not label or entry["about"].get("session") not in sessions:
            return entry
        about = {name: value for name, value in entry["about"].items() if name != "after"}
        return entry | {"text": label + words, "paths": [], "about": about}

    return (_rewrite_evidence(db, users_part) if sessions else 0) + delete_rows(db, is_excluded)


def _redacted(entry: DatabaseRow) -> DatabaseRow:
    return entry | {key: clean(entry[key], LONGEST_TEXT) for key in ("title", "text")}


def _rewrite_evidence(db: Database, change: Callable[[DatabaseRow], DatabaseRow]) -> int:
    """Apply `change` to each entry of evidence, and return how many it changed."""
    count = 0
    with db.transaction():
        for rowid, piece in db.execute("SELECT rowid, piece FROM evidence"):
            if (changed := change(json.loads(piece))) != json.loads(piece):
                count += 1
                query = "UPDATE evidence SET piece = ? WHERE rowid = ?"
                db.execute(query, [json.dumps(changed), rowid])
    return count
