"""The table of evidence. Every change is safe to repeat."""

import time
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from retrod_common import files
from retrod_common.logs import log
from retrod_common.times import DAY
from retrod_handlers.evidence.entry import Evidence, EvidenceState
from retrod_handlers.evidence.erased import Erased
from retrod_handlers.evidence.kinds import KINDS, Kind
from retrod_queue.database import Database

KEPT_DAYS = 180
_REMEMBERED_DAYS = 800
_DISMISSED = "dismissed by the user"
_EXPIRED = "expired"

_SCHEMA = [
    """CREATE TABLE evidence (
        project TEXT NOT NULL,
        id TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        score REAL NOT NULL,
        changed REAL NOT NULL,
        piece TEXT NOT NULL,  -- JSON; the state and reason above are the ones that count
        PRIMARY KEY (project, id)
    );
    CREATE INDEX evidence_best_first ON evidence (project, state, score DESC, changed DESC);""",
    """CREATE TABLE evidence_shown (
        project TEXT, id TEXT, checksum INTEGER NOT NULL, PRIMARY KEY (project, id)
    ) WITHOUT ROWID;""",
    """DROP TABLE evidence_shown;
    ALTER TABLE evidence ADD COLUMN kind TEXT AS (json_extract(piece, '$.kind'));
    ALTER TABLE evidence ADD COLUMN key TEXT AS (json_extract(piece, '$.key'));
    CREATE INDEX evidence_by_key ON evidence (project, kind, key);
    UPDATE evidence SET piece = json_set(piece, '$.when', changed);
    UPDATE evidence SET piece = json_set(piece, '$.kind', 'said', '$.title', substr(
            json_extract(piece, '$.title'), instr(json_extract(piece, '$.title'), ': ') + 2))
        WHERE kind = 'session' AND json_extract(piece, '$.title') LIKE 'The user %: %';""",
]
_SELECT = "SELECT piece, state, reason FROM evidence WHERE project = ?1"


class EvidenceStore:
    def __init__(self, db: Database, projects_folder: Path) -> None:
        self._db = db
        self._projects_folder = projects_folder
        self.erased = Erased(projects_folder.with_name("erased.json"))
        self._dismissed: dict[str, set[str]] = {}
        self.grown: set[str] = set()
        """The projects that have gained pending evidence. Whoever acts on that removes them."""
        db.migrate("evidence", _SCHEMA)

    def put(self, project: str, entry: Evidence) -> None:
        """Add the entry, or bring it up to date. One that is resolved stays as it is."""
        about = (value for name, value in entry.about.items() if name != "agent")
        words = "\n".join((entry.title, entry.text, *entry.paths, *about))
        if self.erased.has_entry(project, entry.id) or self.erased.is_in(project, words):
            return
        if earlier := self._unkeyed_copy(project, entry):
            if earlier.reason != _DISMISSED:
                return
            self.dismiss(project, [entry.id])
        if entry.id in self._dismissals(project):
            entry = replace(entry, state="resolved", reason=_DISMISSED)
        encoded = msgspec.json.encode(entry).decode()
        changed = self._db.execute(
            """INSERT INTO evidence VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE
               SET (state, reason, score, changed, piece) = (excluded.state, excluded.reason,
                   excluded.score, excluded.changed, excluded.piece)
               WHERE state != 'resolved' AND piece != excluded.piece RETURNING id""",
            [project, entry.id, entry.state, entry.reason, entry.score, time.time(), encoded],
        )
        if changed and entry.state == "pending":
            self.grown.add(project)
            # Prompts, failures and commits come by the thousand.
            report = log.debug if entry.key else log.info
            report("evidence.stored", evidence=entry.id, source=entry.kind)

    def withdraw(self, project: str, entry_id: str) -> None:
        """Remove an entry that another has taken the place of."""
        query = "DELETE FROM evidence WHERE project = ? AND id = ? AND state != 'resolved'"
        self._db.execute(query, [project, entry_id])

    def mark(self, project: str, entry_id: str, state: EvidenceState, reason: str) -> None:
        query = "UPDATE evidence SET state = ?, reason = ? WHERE project = ? AND id = ?"
        self._db.execute(query, [state, reason, project, entry_id])

    def dismiss(self, project: str, ids: Collection[str]) -> None:
        """Close entries at a person's word, which is kept in a file so as to outlast the table."""
        self._dismissals(project).update(ids)
        files.replace_json(self._dismissals_file(project), sorted(self._dismissals(project)))
        with self._db.transaction():
            for entry_id in ids:
                self.mark(project, entry_id, "resolved", _DISMISSED)

    def has_older(self, project: str, now: float) -> bool:
        query = "SELECT 1 FROM evidence WHERE project = ? AND changed < ? LIMIT 1"
        return bool(self._db.execute(query, [project, now - KEPT_DAYS * DAY]))

    def expire(self, project: str, now: float, cited: Iterable[str]) -> None:
        """Drop the words of old sessions. Their ids stay longer, so that none is read again."""
        self._db.execute(
            """UPDATE evidence SET state = 'resolved', reason = :expired, piece = json_set(
                   piece, '$.title', '', '$.text', '', '$.paths', json('[]'), '$.about', json('{}'))
               WHERE project = :project AND kind IN (SELECT value FROM json_each(:kinds))
               AND changed < :before AND reason != :expired
               AND id NOT IN (SELECT value FROM json_each(:cited))""",
            {
                "project": project,
                "kinds": _json(kind for kind in KINDS if KINDS[kind].is_from_transcript),
                "expired": _EXPIRED,
                "before": now - KEPT_DAYS * DAY,
                "cited": _json(cited),
            },
        )
        query = "DELETE FROM evidence WHERE project = ? AND reason = ? AND changed < ?"
        self._db.execute(query, [project, _EXPIRED, now - _REMEMBERED_DAYS * DAY])

    def get(self, project: str, entry_id: str) -> Evidence | None:
        return next(iter(self._entries(f"{_SELECT} AND id = ?2", [project, entry_id])), None)

    def among(self, project: str, ids: Iterable[str]) -> list[Evidence]:
        """Those of the entries that still exist, the oldest first."""
        query = f"{_SELECT} AND id IN (SELECT value FROM json_each(?2))"
        return sorted(self._entries(query, [project, _json(ids)]), key=lambda entry: entry.when)

    def with_commit(self, project: str, short_hash: str) -> Evidence | None:
        query = f"""{_SELECT} AND EXISTS (
                        SELECT 1 FROM json_each(piece, '$.commits') WHERE value LIKE ?2 || '%')"""
        return next(iter(self._entries(query, [project, short_hash])), None)

    def best(
        self, project: str, limit: int | None, state: EvidenceState = "pending"
    ) -> list[Evidence]:
        query = f"{_SELECT} AND state = ?2 ORDER BY score DESC, changed DESC LIMIT ?3"
        return self._entries(query, [project, state, limit or -1])

    def of_kind(self, project: str, kind: Kind, state: EvidenceState) -> list[Evidence]:
        query = f"{_SELECT} AND state = ?2 AND kind = ?3 ORDER BY id"
        return self._entries(query, [project, state, kind])

    def unread(self, project: str, since: float = 0) -> list[list[Evidence]]:
        """The pending entries, each with all others that share its key, the oldest first."""
        earlier = f"""{_SELECT} AND state != 'pending' AND reason NOT IN (?2, ?3)
                      AND (kind, key) IN (SELECT kind, key FROM evidence
                                          WHERE project = ?1 AND state = 'pending' AND key != '')"""
        found = self.best(project, None) + self._entries(earlier, [project, _EXPIRED, _DISMISSED])
        groups = defaultdict(list)
        for entry in sorted(found, key=lambda entry: entry.when):
            if not 0 < entry.when < since:
                groups[entry.kind, entry.key or entry.id].append(entry)
        return list(groups.values())

    def count(self, project: str) -> int:
        query = "SELECT count(*) FROM evidence WHERE project = ? AND state = 'pending'"
        return int(self._db.value(query, [project]))

    def kinds(self, project: str) -> list[Kind]:
        """The kinds that are on record."""
        query = "SELECT 1 FROM evidence WHERE project = ? AND kind = ? LIMIT 1"
        return [kind for kind in KINDS if self._db.execute(query, [project, kind])]

    def totals(self, project: str, since: float = 0) -> dict[str, int]:
        """How many sessions, things said and commits are on record."""
        [row] = self._db.execute(
            """SELECT count(DISTINCT json_extract(piece, '$.about.session')),
                      count(*) FILTER (WHERE kind = 'said'), count(*) FILTER (WHERE kind = 'commit')
               FROM evidence WHERE project = ? AND reason != ?
               AND coalesce(nullif(json_extract(piece, '$.when'), 0) >= ?, TRUE)""",
            [project, _EXPIRED, since],
        )
        return dict(zip(("sessions", "prompts", "commits"), row, strict=True))

    def latest_titles(self, project: str, kind: Kind, most: int) -> list[str]:
        query = """SELECT json_extract(piece, '$.title') FROM evidence
                   WHERE project = ? AND kind = ? AND reason != ?
                   ORDER BY json_extract(piece, '$.when') DESC LIMIT ?"""
        return [title for (title,) in self._db.execute(query, [project, kind, _EXPIRED, most])]

    def occasions_of(
        self, project: str, kind: Kind, keys: Iterable[str]
    ) -> list[tuple[str, float]]:
        """The session and time of each entry that has one of these keys."""
        query = (
            f"{_SELECT} AND kind = ?2 AND reason != ?3 AND key IN (SELECT value FROM json_each(?4))"
        )
        found = self._entries(query, [project, kind, _EXPIRED, _json(keys)])
        return [(entry.occasion, entry.when) for entry in found]

    def waiting_since(self, project: str) -> float | None:
        """When the oldest pending entry was stored. A failure waits for a second, not for us."""
        query = """SELECT min(changed) FROM evidence
                   WHERE project = ? AND state = 'pending' AND kind NOT IN ('failure', 'docs')"""
        since: float | None = self._db.value(query, [project])
        return since

    def _entries(self, query: str, parameters: Sequence[object]) -> list[Evidence]:
        return [
            replace(msgspec.json.decode(entry, type=Evidence), state=state, reason=reason)
            for entry, state, reason in self._db.execute(query, parameters)
        ]

    def _unkeyed_copy(self, project: str, entry: Evidence) -> Evidence | None:
        """The same words from the same session as 0.1.0 stored them, under another id."""
        if entry.kind != "said" or not entry.key:
            return None
        query = f"""{_SELECT} AND kind = 'said' AND key IS NULL AND state != 'set_aside'
                    AND json_extract(piece, '$.about.session') = ?2"""
        found = self._entries(query, [project, entry.about.get("session")])
        return next((each for each in found if each.title[:60] == entry.title[:60]), None)

    def _dismissals(self, project: str) -> set[str]:
        if project not in self._dismissed:
            file = self._dismissals_file(project)
            if not file.exists():  # 0.1.0 kept them in the table alone.
                query = (
                    "SELECT id FROM evidence WHERE (project, state, reason) = (?, 'resolved', ?)"
                )
                if ids := [row[0] for row in self._db.execute(query, [project, _DISMISSED])]:
                    files.replace_json(file, ids)
            self._dismissed[project] = files.read_json(file, set[str]) if file.exists() else set()
        return self._dismissed[project]

    def _dismissals_file(self, project: str) -> Path:
        return self._projects_folder / project / "dismissed.json"


def _json(ids: Iterable[str]) -> str:
    return msgspec.json.encode(list(ids)).decode()
