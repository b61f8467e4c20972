"""Everyday commands in real repositories, with their sessions read and their topics as lessons.

It takes the same input as bench/replay.py, and writes nothing to the checkouts.
"""

from bench.commands import New, measure, name_of
from bench.learning import fresh
from bench.replay import repositories
from bench.timing import seconds, show

LINES = ["status", "list", "review", "recall {text}", "add {text}", "stats", "pending", "learn"]


def run(home, scale):
    show("", "".join(f"{name_of(line):>9}" for line in LINES))
    for repository in repositories():
        time_commands(
            fresh(home / "state", repository, repository.root.parent / ".claude"), repository
        )


def time_commands(retrod, repository):
    first = seconds(lambda: retrod.run("learn"))
    topics, new = [each["topic"] for each in repository.labels("said")], New()
    for topic in topics:
        retrod.run("add", topic)
    print(f"{repository.name}: first learn {first:.1f} s, {len(topics)} lessons")
    show("  no daemon", _row(measure(retrod, LINES, new, rounds=3)))
    retrod.start()
    retrod.run("wait")
    show("  daemon", _row(measure(retrod, LINES, new, rounds=3)))
    retrod.run("stop")


def _row(times):
    return "".join(f"{each:8.1f}x" for each in times.values())
