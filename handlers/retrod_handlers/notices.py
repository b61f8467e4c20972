"""The one line that a person may see as a session starts, and how rarely."""

from collections.abc import Iterable

from retrod_common.text import count, first_few
from retrod_common.times import WEEK
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.wording import one_line
from retrod_queue.database import Database

LONGEST_GAP = 16 * WEEK
_TITLES_NAMED = 2

_SCHEMA = [
    """CREATE TABLE notices (
        given REAL NOT NULL,
        ignored INTEGER NOT NULL  -- how many in a row the person has not acted on
    );
    INSERT INTO notices VALUES (0, 0);
    CREATE TABLE unannounced (project TEXT, lesson TEXT, PRIMARY KEY (project, lesson));"""
]


class Notices:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate("notices", _SCHEMA)

    def is_due(self, now: float) -> bool:
        """Weekly over all projects, and half as often for each notice that was ignored."""
        [(given, ignored)] = self._db.execute("SELECT given, ignored FROM notices")
        return bool(abs(now - given) >= min(WEEK * 2**ignored, LONGEST_GAP))

    def compose(
        self, project: str, active: Iterable[Lesson], proposals: int, has_unread: bool
    ) -> str:
        rows = self._db.execute("SELECT lesson FROM unannounced WHERE project = ?", [project])
        ids = {lesson for (lesson,) in rows}
        new = [lesson for lesson in active if lesson.id in ids] if ids else []
        parts = []
        if new:
            titles = [f'"{one_line(each.title, 50)}"' for each in new]
            parts.append(f"learned {first_few(titles, _TITLES_NAMED)} (retrod list)")
        if proposals:
            parts.append(f"{count(proposals, 'proposal')} to approve or reject (retrod review)")
        if has_unread:
            parts.append("see what you keep having to say (/remember)")
        return "; ".join(parts)

    def record_shown(self, project: str, now: float) -> None:
        with self._db.transaction():
            self._db.execute("UPDATE notices SET given = ?, ignored = min(ignored + 1, 9)", [now])
            self._db.execute("DELETE FROM unannounced WHERE project = ?", [project])

    def reset_backoff(self) -> None:
        """Go back to weekly notices, as the person has acted."""
        self._db.execute("UPDATE notices SET ignored = 0 WHERE ignored > 0")

    def announce(self, project: str, lesson_ids: Iterable[str]) -> None:
        """Name these lessons in the project's next notice."""
        with self._db.transaction():
            for row in ((project, lesson_id) for lesson_id in lesson_ids):
                self._db.execute("INSERT OR IGNORE INTO unannounced VALUES (?, ?)", row)
