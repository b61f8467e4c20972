"""Compile traps into their index and their patterns page, and keep both current."""

import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

import msgspec

from retrod_common import checkouts, files, markdown
from retrod_common.errors import BadFile
from retrod_handlers.contract import Context, Effect
from retrod_handlers.problems import Problems
from retrod_memory.formats.workflow_skills import lock, trap_writing
from retrod_memory.formats.workflow_skills.config import Workflow
from retrod_memory.formats.workflow_skills.trap_store import TrapFolder
from retrod_memory.formats.workflow_skills.trap_writing import CompileRecord, CompileResult
from retrod_memory.formats.workflow_skills.traps import StoredTrap, labelled_advice
from retrod_memory.lessons.library import Library
from retrod_memory.lessons.model import Lesson
from retrod_queue.jobs import Job, NewJob

_UNDER_WAY = ("index.lock", "rebase-merge", "rebase-apply", "MERGE_HEAD", "sequencer", "BISECT_LOG")

MOST_PER_SECTION = 40

_NEW_PAGE = """---
name: ws-project-patterns
description: What to avoid in this project, and what to do instead. Read before changing code.
---

# Project patterns
"""
_SIDES = {
    "Frontend": frozenset(
        {"frontend", "front", "web", "ui", "ux", "client", "presentation", "components", "views"}
        | {"tsx", "jsx", "vue", "svelte", "css", "scss", "html", "razor"}
    ),
    "Backend": frozenset(
        {"backend", "back", "api", "server", "core", "domain", "application", "infrastructure"}
        | {"db", "database", "data", "persistence", "services", "migrations", "sql"}
    ),
}


class TrapIndexes:
    kind = "trap-index"

    def __init__(
        self,
        library: Library,
        problems: Problems,
        locks: Sequence[str],
        follow: Callable[[Path], None],
    ) -> None:
        """`follow` is told of each folder of traps whose changes should be passed to `jobs_for`."""
        self._follow = follow
        self._library, self._problems, self._locks = library, problems, locks
        self._owners: dict[Path, tuple[str, TrapFolder]] = {}
        self._busy: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)

    def compile(
        self, context: Context, place: TrapFolder, temp: str, adopt: bool = False
    ) -> CompileResult:
        worktree = place.workflow.root
        with self._busy[context.project.id]:
            old = _read(_record_file(context, worktree))
            sources = old.sources if old and old.index_file == str(place.index_file) else {}
            hub = place.workflow.shared_dir
            record = CompileRecord(str(worktree), str(place.index_file), temp, sources, hub)
            place.files.refresh()
            result = self._compile(context, place, record, adopt=adopt)
        self._problems.report(context.project.id, self.kind, {})
        return result

    def scan(self, context: Context, event_id: str | None) -> list[NewJob]:
        return (
            [self._job(context.project.id, {"scan": True}, event_id)]
            if _record_files(context)
            else []
        )

    def jobs_for(self, folder: Path, names: Iterable[str] | None) -> list[NewJob]:
        """The work that a change to these files calls for. None stands for any of them."""
        if folder not in self._owners:
            return []
        project_id, place = self._owners[folder]
        place.files.refresh(names)
        return [self._job(project_id, {}, None)]

    def run(self, job: Job, context: Context) -> Effect:
        causes = {}
        with self._busy[context.project.id]:
            for file in _record_files(context) if context.project.state == "watched" else ():
                try:
                    self._keep(context, file, "scan" in job.payload)
                except BadFile as error:
                    causes[error.path] = error.cause
        return lambda: self._problems.report(context.project.id, self.kind, causes)

    def _keep(self, context: Context, file: Path, is_scan: bool) -> None:
        record = _read(file)
        if record is None or not os.path.isdir(record.worktree):
            file.unlink()
            return
        worktree = Path(record.worktree)
        if checkouts.locate(worktree).root != context.project.root or _is_git_busy(worktree):
            return
        place = self._library.traps(worktree, record.hub).find()
        # On a branch without traps there is nothing to do, until the next branch.
        if not (place.workflow.routing.files and place.has_traps()):
            return
        if str(place.index_file) != record.index_file or not os.path.lexists(place.index_file):
            file.unlink()  # Deleting an index is how to stop this.
            return
        if not os.path.isdir(record.temp):
            record = msgspec.structs.replace(record, temp=str(lock.temp_folder()))
        if is_scan:
            place.files.refresh()
        self._compile(context, place, record, unattended=True)

    def _compile(
        self, context: Context, place: TrapFolder, record: CompileRecord, **how: bool
    ) -> CompileResult:
        self._owners[place.files.folder] = context.project.id, place
        self._follow(place.files.folder)
        copies = context.folder / "traps/replaced"
        result = trap_writing.compile_place(place, record, self._locks, copies, **how)
        file = _record_file(context, place.workflow.root)
        files.replace(file, msgspec.msgpack.encode(result.record))
        if patterns_file(place.workflow).exists():
            write_patterns(place.workflow, place.read().traps, create=False)
        return result

    def _job(self, project_id: str, payload: dict[str, bool], event_id: str | None) -> NewJob:
        return NewJob(project_id, self.kind, self.kind, payload, coalesce_key="", event_id=event_id)


def _record_file(context: Context, worktree: Path) -> Path:
    key = hashlib.sha256(os.fsencode(worktree)).hexdigest()[:16]
    return context.folder / f"traps/{key}.compiled"


def _record_files(context: Context) -> list[Path]:
    return sorted(context.folder.glob("traps/*.compiled"))


def _read(file: Path) -> CompileRecord | None:
    with suppress(FileNotFoundError, msgspec.DecodeError):
        return msgspec.msgpack.decode(files.read_bytes(file, 256 * files.MIB), type=CompileRecord)
    return None


def _is_git_busy(worktree: Path) -> bool:
    """A file that changes in the middle of a rebase or a merge would stop it."""
    git_dir = checkouts.private_dir(checkouts.locate(worktree).worktree)
    return bool(git_dir) and any(os.path.lexists(f"{git_dir}/{name}") for name in _UNDER_WAY)


def patterns_file(workflow: Workflow) -> Path:
    return workflow.hub / "ws-project-patterns/SKILL.md"


def write_patterns(workflow: Workflow, traps: Sequence[StoredTrap], *, create: bool) -> bool:
    """Whether the page changed. Only the marked block is ours; without `create` it must exist."""
    file = patterns_file(workflow)
    if not (create or markdown.has_block(_text_or_nothing(workflow, file))):
        return False

    def with_block(text: str) -> str:
        text, newline = text or _NEW_PAGE, markdown.newline_of(text)
        if not markdown.has_block(text):
            text += newline if text.endswith(newline) else 2 * newline
        return markdown.replace_block(text, _body(workflow, traps), file)

    return trap_writing.edit(workflow.inside(file), with_block)


def _text_or_nothing(workflow: Workflow, file: Path) -> str:
    with suppress(FileNotFoundError, BadFile):
        return files.read_text(workflow.inside(file))
    return ""


def _body(workflow: Workflow, traps: Sequence[StoredTrap]) -> list[str]:
    by_side = defaultdict(list)
    for trap in traps:
        if trap.lesson and trap.block:
            by_side[_side(trap.lesson)].append(trap.lesson)
    wanted = {"Frontend": workflow.patterns_frontend, "Backend": workflow.patterns_backend}
    lines = ["Generated from the traps by `retrod traps patterns`. Edit those, not this block."]
    for side, is_wanted in (wanted | {"General": any(wanted.values())}).items():
        if is_wanted and (lessons := sorted(by_side[side], key=_weight, reverse=True)):
            lines += ["", f"## {side}", "", *map(_bullet, lessons[:MOST_PER_SECTION])]
            if (more := len(lessons) - MOST_PER_SECTION) > 0:
                lines.append(f"- {more:,} more, less severe or older, are in MEMORY.md.")
    return "\n".join(lines).split("\n")


def _side(lesson: Lesson) -> str:
    """The layer decides, then the module, then the paths."""
    for clue in (*lesson.tags, " ".join(lesson.paths)):
        words = re.findall("[a-z]+", clue.lower())
        sides = [side for side, signs in _SIDES.items() if not signs.isdisjoint(words)]
        if sides:
            return sides[0] if len(sides) == 1 else "General"
    return "General"


def _weight(lesson: Lesson) -> tuple[int, str, str]:
    return lesson.severity_level, lesson.created, lesson.id


def _bullet(lesson: Lesson) -> str:
    lines = [f"- **{lesson.title}** ({lesson.severity}, `{lesson.id}`)"]
    lines += [f"  - {part}" for part in labelled_advice(lesson)]
    return "\n".join(lines).replace("<!--", "&lt;!--")
