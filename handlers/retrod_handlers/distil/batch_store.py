"""The tables of distillation under way: batches handed out, tries used, and credit."""

import os
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec

from retrod_common.times import DAY
from retrod_handlers.distil.batch import Batch
from retrod_handlers.distil.model.settings import ATTEMPTS
from retrod_queue.database import Database

DAEMON = -1
"""In place of a pid. A killed daemon's pid can live on, as a zombie."""
_LONGEST_CALL = 900

_SCHEMA = [
    """CREATE TABLE model_attempts (
        project TEXT, id TEXT, attempts INTEGER NOT NULL, PRIMARY KEY (project, id)
    ) WITHOUT ROWID;
    CREATE TABLE model_answers (call INTEGER PRIMARY KEY, answer BLOB NOT NULL);
    CREATE TABLE model_sessions (
        project TEXT, session TEXT, seen REAL NOT NULL, has_ended INTEGER NOT NULL,
        PRIMARY KEY (project, session)
    ) WITHOUT ROWID;""",
    """CREATE TABLE model_batches (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        project TEXT NOT NULL,
        author TEXT NOT NULL,
        batch TEXT NOT NULL,
        answer TEXT,  -- stored before it is applied
        pid INTEGER NOT NULL DEFAULT 0,  -- of the process that is calling a model with it
        started REAL NOT NULL DEFAULT 0
    );
    INSERT INTO model_batches (project, author, batch, answer)
        SELECT json_extract(old, '$[1]'), json_extract(old, '$[2]'),
               json_object('read', json_extract(old, '$[3]')), json_extract(old, '$[4]')
        FROM (SELECT CAST(answer AS TEXT) AS old FROM model_answers);
    DROP TABLE model_answers;
    DROP TABLE model_sessions;
    CREATE TABLE model_credit (project TEXT PRIMARY KEY, tokens INTEGER NOT NULL);""",
    "ALTER TABLE model_attempts ADD COLUMN part INTEGER NOT NULL DEFAULT 0",
]


class Tries(NamedTuple):
    """The failed calls for one entry or draft."""

    used: int = 0
    part: int = 0
    """Those with the same part are sent together. Each failed call splits its part in two."""


class StoredBatch(NamedTuple):
    id: int
    author: str
    batch: Batch
    answer: dict[str, Any] | None


class BatchStore:
    """The batches that have been handed out, the tries that they used, and the credit for more."""

    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate("model_backlog", _SCHEMA)
        # There is one writer, so an earlier daemon's calls have ended.
        db.execute("UPDATE model_batches SET pid = 0 WHERE pid = ?", [DAEMON])

    def hand_out(self, project: str, author: str, batch: Batch, pid: int = 0) -> int:
        """The batch's id. `pid` holds the project for as long as that process calls a model."""
        query = "DELETE FROM model_batches WHERE answer IS NULL AND abs(started - ?) > ?"
        self._db.execute(query, [time.time(), DAY])
        query = "INSERT INTO model_batches VALUES (NULL, ?, ?, ?, NULL, ?, ?) RETURNING id"
        return int(self._db.value(query, [project, author, _json(batch), pid, time.time()]))

    def is_held_by_another(self, project: str, pid: int) -> bool:
        query = """SELECT pid FROM model_batches WHERE project = ? AND answer IS NULL
                   AND pid NOT IN (0, ?) AND abs(started - ?) < ?"""
        for (holder,) in self._db.execute(query, [project, pid, time.time(), _LONGEST_CALL]):
            with suppress(OSError):
                if holder != DAEMON:
                    os.kill(holder, 0)
                return True
        return False

    def get(self, project: str, batch_id: object) -> StoredBatch | None:
        return next(iter(self._handed_out("id = ?", project, str(batch_id))), None)

    def answered(self, project: str) -> list[StoredBatch]:
        return self._handed_out("answer IS NOT NULL", project)

    def keep_answer(self, batch_id: int, answer: object) -> None:
        query = "UPDATE model_batches SET answer = ? WHERE id = ?"
        self._db.execute(query, [_json(answer), batch_id])

    def close(self, project: str, batch_id: int, unanswered: Sequence[str] = ()) -> None:
        """Forget the batch, and count a try against these of its entries or drafts."""
        with self._db.transaction():
            self._db.execute("DELETE FROM model_batches WHERE id = ?", [batch_id])
            for place, each in enumerate(unanswered):
                query = """INSERT INTO model_attempts VALUES (?1, ?2, 1, ?3) ON CONFLICT
                           DO UPDATE SET attempts = attempts + 1, part = 2 * part + ?3"""
                self._db.execute(query, [project, each, 2 * place // len(unanswered)])
            self._db.execute(
                """DELETE FROM model_attempts WHERE project = ?1 AND id NOT IN (
                       SELECT id FROM evidence WHERE project = ?1 AND state = 'pending'
                       UNION SELECT id FROM drafts WHERE project = ?1)""",
                [project],
            )

    def attempts(self, project: str) -> dict[str, Tries]:
        query = "SELECT id, attempts, part FROM model_attempts WHERE project = ?"
        return {name: Tries(*tries) for name, *tries in self._db.execute(query, [project])}

    def given_up(self, project: str) -> int:
        return sum(each.used >= ATTEMPTS for each in self.attempts(project).values())

    def forget_attempts(self) -> None:
        self._db.execute("DELETE FROM model_attempts")

    def credit(self, project: str) -> int | None:
        """The tokens that the background model has in hand. None before its first call."""
        query = "SELECT tokens FROM model_credit WHERE project = ?"
        tokens: int | None = self._db.value(query, [project])
        return tokens

    def set_credit(self, project: str, tokens: int) -> None:
        self._db.execute("REPLACE INTO model_credit VALUES (?, ?)", [project, tokens])

    def _handed_out(self, condition: str, *parameters: str) -> list[StoredBatch]:
        query = "SELECT id, author, batch, answer FROM model_batches WHERE project = ? AND "
        decode = msgspec.json.decode
        return [
            StoredBatch(batch_id, author, decode(batch, type=Batch), decode(answer or "null"))
            for batch_id, author, batch, answer in self._db.execute(query + condition, parameters)
        ]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()
