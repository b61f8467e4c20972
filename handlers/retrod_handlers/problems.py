"""Files that were skipped: each is logged once, and listed until it is put right."""

from collections.abc import Mapping
from typing import NamedTuple

from retrod_common.logs import log
from retrod_queue.database import Database

_SCHEMA = [
    """CREATE TABLE problems (
        project TEXT NOT NULL, reader TEXT NOT NULL, file TEXT NOT NULL, cause TEXT NOT NULL,
        PRIMARY KEY (project, reader, file)
    ) WITHOUT ROWID;"""
]


class ProjectProblem(NamedTuple):
    project: str
    file: str
    cause: str


class Problems:
    def __init__(self, db: Database) -> None:
        self._db = db
        db.migrate("problems", _SCHEMA)

    def report(self, project: str, reader: str, causes: Mapping[str, str]) -> None:
        """Replace what this reader has against the project's files with `causes`, by file."""
        where = "FROM problems WHERE project = ? AND reader = ?"
        causes = {file.encode(errors="replace").decode(): cause for file, cause in causes.items()}
        with self._db.transaction():
            known = dict(self._db.execute(f"SELECT file, cause {where}", [project, reader]))
            if known == causes:
                return
            self._db.execute(f"DELETE {where}", [project, reader])
            for file, cause in causes.items():
                row = [project, reader, file, cause]
                self._db.execute("INSERT INTO problems VALUES (?, ?, ?, ?)", row)
                if file not in known:
                    log.warning("file.skipped", file=file, cause=cause)

    def all(self) -> list[ProjectProblem]:
        rows = self._db.execute("SELECT project, file, cause FROM problems ORDER BY project, file")
        return [ProjectProblem(*row) for row in rows]
