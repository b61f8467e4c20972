"""Read when something happened and whose doing it was, from transcripts and git, and pack that."""

import os
import zlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import IntEnum
from functools import cache
from itertools import accumulate, pairwise
from pathlib import Path
from typing import NamedTuple

import msgspec

from retrod_agents import transcripts
from retrod_agents.turns import Cursors, HookContext, Prompt, Turn, UnknownFormat
from retrod_common import checkouts, mounts
from retrod_common.repository import EVERY_REF, Repository
from retrod_common.times import DAY
from retrod_memory.projects import Project

# A background agent can go on writing after the session's own file has fallen silent.
_OUTLIVES_SECONDS = DAY


class ActivityKind(IntEnum):
    """In the order in which they follow each other at one instant."""

    COMMIT = 0
    PROMPT = 1
    AGENT = 2


TimedActivity = tuple[int, int]
"""Milliseconds since 1970, and an ActivityKind."""

_KINDS = 4


def moment(seconds: float, kind: ActivityKind) -> TimedActivity:
    return round(seconds * 1000), kind


def pack(moments: Iterable[TimedActivity]) -> bytes:
    numbers = sorted({time * _KINDS + kind for time, kind in moments})
    steps = [later - earlier for earlier, later in pairwise([0, *numbers])]
    return zlib.compress(msgspec.json.encode(steps))


def unpack(packed: bytes) -> list[TimedActivity]:
    steps = msgspec.json.decode(zlib.decompress(packed), type=list[int])
    return [divmod(number, _KINDS) for number in accumulate(steps)]


class ActivityChunk(NamedTuple):
    owner: str
    """A project's id or, for one that is not registered, its root."""
    first: float
    last: float
    moments: bytes


class NewActivity(NamedTuple):
    chunks: list[ActivityChunk]
    marks: dict[str, bytes]
    """Where to read on from, for each session that has changed."""
    unreadable: list[str]


class Timeline(msgspec.Struct):
    """When and where the turns of one transcript took place, and how far it has been read."""

    cursors: Cursors
    turns: list[tuple[float, str, ActivityKind]] = []

    def add(self, turn: Turn) -> None:
        origin = turn.origin
        if origin.when is not None and not isinstance(turn, HookContext):
            is_prompt = isinstance(turn, Prompt) and not origin.subagent
            self.turns.append(
                (origin.when, origin.cwd, ActivityKind.PROMPT if is_prompt else ActivityKind.AGENT)
            )


class _Mark(msgspec.Struct):
    started_in: str = ""
    cursors: Cursors = {}
    version: int = 0
    """The transcript's checksum, if it has been read to the end."""


class TimeReader:
    def __init__(self, projects: Sequence[Project], marks: Mapping[str, bytes]) -> None:
        self._by_root = {path: each for each in projects for path in each.former_paths}
        self._by_root |= {str(root): each for each in projects for root in each.roots}
        self._by_id = {project.id: project for project in projects}
        self._marks = marks
        self._locate = cache(_locate)
        self._entered = cache(self._find_entered)
        self.reading = NewActivity([], {}, [])

    def read(self, address: str, version: int) -> None:
        timeline = Timeline(_mark(self._marks, address).cursors)
        reader = transcripts.reader_of(address)
        try:
            for turn in reader.read(address, timeline.cursors) if reader else ():
                timeline.add(turn)
        except (OSError, UnknownFormat) as error:
            cause = f"cannot be read ({error.strerror})" if isinstance(error, OSError) else error
            self.reading.unreadable.append(f"{address}: {cause}")
            version = 0
        self.take(address, timeline, None, version)

    def take(
        self, address: str, timeline: Timeline, named_for: Project | None, version: int = 0
    ) -> None:
        started_in = _mark(self._marks, address).started_in
        found: defaultdict[str, list[TimedActivity]] = defaultdict(list)
        for when, folder, kind in timeline.turns:
            cwd = folder if folder.startswith("/") and "\0" not in folder else ""
            started_in = started_in or self._start(cwd, named_for)
            project = self._entered(cwd) or self._project(started_in)
            if started_in and not (project and project.was_paused(when)):
                found[project.id if project else started_in].append(moment(when, kind))
        mark = msgspec.json.encode(_Mark(started_in, timeline.cursors, version))
        if mark != self._marks.get(address):
            self.reading.marks[address] = mark
        self.reading.chunks.extend(
            ActivityChunk(owner, min(some)[0] / 1000, max(some)[0] / 1000, pack(some))
            for owner, some in found.items()
        )

    def _start(self, cwd: str, named_for: Project | None) -> str:
        # A worktree may be gone by now, and then only the hook knew whose it was.
        if named_for and not os.path.isdir(cwd):
            return named_for.id
        root = cwd and str(self._locate(cwd).root)
        return self._by_root[root].id if root in self._by_root else root

    def _find_entered(self, cwd: str) -> Project | None:
        """An agent in a scratch folder or a stray clone is still working where it started."""
        checkout = cwd and self._locate(cwd)
        return self._by_root.get(str(checkout.root)) if checkout and checkout.git_dir else None

    def _project(self, owner: str) -> Project | None:
        return self._by_id.get(owner) or self._by_root.get(owner)


def _mark(marks: Mapping[str, bytes], address: str) -> _Mark:
    return msgspec.json.decode(marks.get(address, b"{}"), type=_Mark)


def _locate(cwd: str) -> checkouts.Checkout:
    folder = Path(cwd)
    is_hung = not mounts.is_folder(folder) and mounts.is_hung(folder)
    return checkouts.Checkout(folder, folder, None) if is_hung else checkouts.locate(folder)


def unread(marks: Mapping[str, bytes], project: Project | None, since: float) -> dict[str, int]:
    """The transcripts of one project, or of all, that have changed, each with its version."""
    return {
        address: version.checksum
        for address in transcripts.find(project, since - _OUTLIVES_SECONDS)
        if (version := transcripts.version(address))
        and version.checksum != _mark(marks, address).version
    }


def read_activity(
    projects: Sequence[Project], marks: Mapping[str, bytes], versions: Mapping[str, int]
) -> NewActivity:
    """What is new in these transcripts."""
    reader = TimeReader(projects, marks)
    for address, version in versions.items():
        reader.read(address, version)
    return reader.reading


def read_project(
    projects: Sequence[Project], marks: Mapping[str, bytes], project: Project
) -> NewActivity:
    """What is new in all of a project's transcripts. With many, even finding them is slow."""
    return read_activity(projects, marks, unread(marks, project, 0))


def commit_times(project: Project, since: float) -> Counter[int]:
    """How many in each second, in any clone. Rebased and amended copies count as one.

    The reflog still has those that were squashed away.
    """
    kept, dropped = set(), set()
    for root in filter(mounts.is_folder, project.roots):
        checkout, repository = checkouts.locate(root), Repository(root)
        if checkout.git_dir and checkout.root == root:
            user = repository.user()
            kept |= {c.identity for c in repository.since(since, [], *EVERY_REF) if user.wrote(c)}
            logged = repository.since(since, ["HEAD"], "--walk-reflogs")
            dropped |= {commit.written for commit in logged if user.wrote(commit)}
    times = Counter(when for when, _ in kept) | Counter(dropped)
    return Counter({t: n for t, n in times.items() if t >= since and not project.was_paused(t)})
