"""The table of a model's drafts: candidates that wait to recur, and those it asked to open."""

import time
from collections.abc import Iterable

import msgspec

from retrod_common.times import DAY
from retrod_handlers.distil.batch import Draft
from retrod_queue.database import Database

_KEPT_DAYS = 730
_MOST_KEPT = 2000

_SCHEMA = [
    """CREATE TABLE drafts (
        project TEXT, id TEXT, changed REAL NOT NULL, draft TEXT NOT NULL, PRIMARY KEY (project, id)
    );"""
]


class Drafts:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate("drafts", _SCHEMA)

    def of(self, project: str) -> list[Draft]:
        """The newest first, and those of one answer in its order."""
        query = "SELECT draft FROM drafts WHERE project = ? ORDER BY changed DESC, rowid"
        rows = self._db.execute(query, [project])
        return [msgspec.json.decode(draft, type=Draft) for (draft,) in rows]

    def change(self, project: str, removed: Iterable[str], added: Iterable[Draft]) -> None:
        now = time.time()
        with self._db.transaction():
            for draft_id in removed:
                query = "DELETE FROM drafts WHERE project = ? AND id = ?"
                self._db.execute(query, [project, draft_id])
            for draft in added:
                row = [project, draft.id, now, msgspec.json.encode(draft).decode()]
                self._db.execute("REPLACE INTO drafts VALUES (?, ?, ?, ?)", row)

    def expire(self, project: str, now: float) -> None:
        self._db.execute(
            """DELETE FROM drafts WHERE project = ?1 AND (changed < ?2 OR id NOT IN (
                   SELECT id FROM drafts WHERE project = ?1 ORDER BY changed DESC LIMIT ?3))""",
            [project, now - _KEPT_DAYS * DAY, _MOST_KEPT],
        )
