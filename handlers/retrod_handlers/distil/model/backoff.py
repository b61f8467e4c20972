"""Wait after trouble with the model, longer each time, and say why."""

from retrod_common.times import HOUR
from retrod_handlers.distil.model.clock import Clock
from retrod_handlers.distil.model.exchange import Trouble
from retrod_queue.database import Database

_FIRST_WAIT = 120
_LONGEST_WAIT = 3 * HOUR
# A network is often missing for a while, such as just after waking.
_QUIET_FAILURES = 2
_WHAT = {
    "budget": "has reached its daily budget",
    "login": "is not logged in",
    "limit": "has reached a usage limit",
    "unreachable": "cannot be reached",
    "setup": "could not be used",
}

_SCHEMA = [
    """CREATE TABLE model_hold (
        only INTEGER PRIMARY KEY CHECK (only = 1),
        trouble TEXT NOT NULL,
        cause TEXT NOT NULL,
        failures INTEGER NOT NULL,
        until REAL NOT NULL  -- in steady time
    );
    CREATE TABLE model_told (trouble TEXT PRIMARY KEY);  -- since the last recovery"""
]


class Backoff:
    """Why the background model is waiting, until when, and whether the user has been told."""

    def __init__(self, db: Database, clock: Clock) -> None:
        self._db = db
        self._clock = clock
        db.migrate("model_hold", _SCHEMA)

    def begin(self, trouble: Trouble, cause: str, at_least: float = 0) -> None:
        """Each failure in a row waits three times as long as the last. A budget has its own end."""
        with self._db.transaction():
            failures = self._db.value("SELECT failures FROM model_hold", default=0)
            usual = min(_FIRST_WAIT * 3 ** min(failures, 9), _LONGEST_WAIT)
            wait = at_least if trouble == "budget" else max(usual, at_least)
            row = [trouble, cause, failures + 1, self._clock.now(keep=True) + wait]
            self._db.execute("REPLACE INTO model_hold VALUES (1, ?, ?, ?, ?)", row)

    def is_on(self) -> bool:
        until = self._db.value("SELECT until FROM model_hold")
        return until is not None and self._clock.now() < until

    def cut_short(self) -> None:
        self._db.execute("UPDATE model_hold SET until = 0")

    def end(self) -> None:
        with self._db.transaction():
            self._db.execute("DELETE FROM model_hold")
            self._db.execute("DELETE FROM model_told")

    def trouble(self) -> tuple[Trouble, str] | None:
        """The trouble and a sentence about it, once it is worth a person's attention."""
        query = "SELECT trouble, cause FROM model_hold WHERE trouble != ? OR failures > ?"
        for trouble, cause in self._db.execute(query, ["unreachable", _QUIET_FAILURES]):
            return trouble, f"{describe(trouble, cause)} Evidence waits, and none is lost."
        return None

    def announce(self) -> str:
        """The sentence, the first time that it is asked for in an episode."""
        query = "INSERT OR IGNORE INTO model_told VALUES (?) RETURNING 1"
        found = self.trouble()
        return found[1] if found and self._db.execute(query, [found[0]]) else ""


def describe(trouble: Trouble, cause: str) -> str:
    return f"The model {_WHAT.get(trouble, 'gave no usable answer')} ({cause.rstrip('.')})."
