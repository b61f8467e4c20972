"""Remove a lesson, a text or a project from everything that retrod stores."""

import shutil
import time
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from retrod_agents import transcripts
from retrod_common import worktree_files
from retrod_common.errors import RetrodError
from retrod_common.redact import REDACTED
from retrod_common.redact_broadly import redact_broadly
from retrod_daemon import erasure
from retrod_daemon.api import Caller, lessons, projects
from retrod_daemon.app import GRACE_SECONDS, Core
from retrod_daemon.erasure import DatabaseRow, Texts
from retrod_handlers.evidence.erased import EVERY_PROJECT, comparable
from retrod_memory.lessons.journal import count_changes
from retrod_memory.lessons.layout import OPERATOR_FOLDER, id_of
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.lessons.scope_folder import (
    HISTORY,
    beside_lessons,
    erase_lessons,
    stored_lessons,
)
from retrod_services.reports.command_log import without_particulars

_SHORTEST_TEXT = 4
# Shorter words of a lesson or its evidence could as well be about something else.
_SHORTEST_QUOTE = 20


class _Target(NamedTuple):
    project: str
    """The project whose records are searched, or EVERY_PROJECT."""
    texts: list[str]
    lessons: list[Path]
    cited: Collection[str] = ()
    is_whole_project: bool = False
    transcripts: Collection[str] = ()


def run(
    core: Core,
    caller: Caller,
    name: str | None = None,
    text: str | None = None,
    seen: list[str] | None = None,
    is_preview: bool = False,
) -> dict[str, Any]:
    """Erase the named lesson, the text, or with neither the project.

    `seen` is a preview's lessons.
    """
    core.spool_consumer.drain()
    memory = projects.visible_to(core, caller).memory
    memory.refresh()
    if name is not None:
        target = _lesson(core, memory, memory.get(name))
    elif text is not None:
        target = _text(core, caller, text)
    else:
        project = projects.require(core, caller.folder)
        own = list(map(Path, stored_lessons(core.registry.folder(project))))
        target = _Target(
            project.id,
            [],
            own,
            is_whole_project=True,
            transcripts=set(transcripts.find(project, 0)),
        )
    job = _Erasure(core, caller, target)
    report = job.survey()
    if seen is not None and set(report["lessons"]) - set(seen):
        raise RetrodError("More lessons hold that than were shown. Run the command again.")
    if not is_preview:
        job.carry_out()
    return report


def _lesson(core: Core, memory: Memory, lesson: Lesson) -> _Target:
    if lesson.is_trap and lesson.scope == "shared":
        raise RetrodError(f"{lesson.file} is another tool's file. Delete it, then use --text.")
    project = memory.project.id if memory.project else EVERY_PROJECT
    cited = {each.get("id", "") for each in lesson.evidence}
    commits = (each["commit"] for each in lesson.evidence if "commit" in each)
    cited |= {e.id for each in commits if (e := core.evidence.with_commit(project, each))}
    said = [entry.title for entry in core.evidence.among(project, cited) if entry.kind == "said"]
    quotes = [each.rstrip("…") for each in (lesson.text, lesson.title, *said)]
    copies = (each for each in memory.everything() + memory.shared_files() if each.id == lesson.id)
    requests = (each for each in memory.everything() if each.action and each.replaces == lesson.id)
    return _Target(
        EVERY_PROJECT if lesson.scope == "operator" else project,
        [quote for quote in quotes if len(quote) >= _SHORTEST_QUOTE],
        list({Path(each.file) for each in (lesson, *copies, *requests)}),
        cited,
    )


def _text(core: Core, caller: Caller, text: str) -> _Target:
    if len(comparable(text)) < _SHORTEST_TEXT:
        raise RetrodError(
            f"That text would match too much. Give {_SHORTEST_TEXT} characters or more."
        )
    # Evidence has lost its secrets, and a diff has a mark before each line.
    parts = [redact_broadly(text), *text.splitlines()]
    texts = [text, *(p for p in parts if len(p.replace(REDACTED, "").strip()) >= _SHORTEST_QUOTE)]
    stored = [Path(file) for each in _scope_folders(core) for file in stored_lessons(each)]
    stored += {
        Path(lesson.file)
        for memory in _memories(core, caller, EVERY_PROJECT).values()
        for lesson in memory.shared_files()
    }
    holds = Texts(texts).are_in
    return _Target(EVERY_PROJECT, texts, [file for file in stored if holds(file.read_bytes())])


def _memories(core: Core, caller: Caller, project: str) -> dict[str, Memory]:
    """By folder: the caller's lessons, and with EVERY_PROJECT those of each project's checkout.

    The others are read again here, and the caller's by `run`.
    """
    others = core.registry.all() if project == EVERY_PROJECT else ()
    folders = [caller.folder, *(each.path for each in others if each.is_there)]
    memories = {
        each: projects.visible_to(core, caller._replace(folder=each)).memory for each in folders
    }
    for memory in set(memories.values()) - {memories[caller.folder]}:
        memory.refresh()
    return memories


def _scope_folders(core: Core) -> list[Path]:
    return [core.home.state / OPERATOR_FOLDER, *core.home.state.glob("projects/*/")]


class _Erasure:
    def __init__(self, core: Core, caller: Caller, target: _Target) -> None:
        self._core, self._caller, self._target = core, caller, target
        self._texts = Texts(target.texts)
        as_signatures = map(without_particulars, target.texts)
        self._signatures = Texts([each for each in as_signatures if len(each) >= _SHORTEST_TEXT])
        self._ids = {id_of(file) for file in target.lessons}
        self._folders = [
            each for each in _scope_folders(core) if target.project in (EVERY_PROJECT, each.name)
        ]
        self._entries: list[tuple[str, str]] = []

    def survey(self) -> dict[str, Any]:
        core, state = self._core, self._core.home.state
        rows = list(erasure.find_rows(core.db, self._is_wanted))
        self._entries = [(row["project"], row["id"]) for table, row in rows if table == "evidence"]
        changes = sum(count_changes(f / HISTORY, self._texts.are_in) for f in self._folders)
        others = self._files()
        settings = [core.home.config, state / "projects.json"]
        return {
            "lessons": sorted(map(str, self._target.lessons)),
            "lesson_count": len(self._owned_ids()),
            "evidence": len(self._entries),
            "records": len(rows) - len(self._entries) + changes + len(others),
            "shared": list(map(str, self._shared())),
            "left": [str(f) for f in settings if f.exists() and self._texts.are_in(f.read_bytes())],
        }

    def carry_out(self) -> None:
        """Erase the target. It is blocked first and lessons go last, so a rerun is safe."""
        core, target = self._core, self._target
        memories = _memories(core, self._caller, target.project)
        core.evidence.erased.add(target.project, target.texts, self._entries)
        # This ends a call in progress, whose answer could bring the text back.
        shutil.rmtree(core.home.model_call, ignore_errors=True)
        if target.is_whole_project:
            self._switch_off()
        erasure.delete_rows(core.db, self._is_wanted)
        files = set(map(str, target.lessons))
        gone = {
            folder: [e for e in memory.everything() + memory.shared_files() if e.file in files]
            for folder, memory in memories.items()
        }
        with core.library.rewriting():
            self._erase_lessons()
            for file in self._files():
                if file.is_relative_to(core.home.spool):
                    file.unlink(missing_ok=True)
                else:
                    erasure.scrub(file, self._texts)
        for folder, its in gone.items():
            if any(lesson.scope == "shared" for lesson in its):
                lessons.share(
                    core, self._caller._replace(folder=folder), names=[]
                )  # Its views quote it.
        erasure.remove_copies(core.db, core.home)
        for local in {local for memory in memories.values() for local in memory.scope_folders}:
            local.by_status["active"].save_cache()  # Or the next start would parse every lesson.
        for folder, its in gone.items():
            if its or folder == self._caller.folder:
                lessons.changed(core, memories[folder], "erased", its)

    def _is_wanted(self, table: str, row: DatabaseRow) -> bool:
        target = self._target
        if target.is_whole_project:
            is_owner = row.get("owner") == self._core.name_of(target.project)
            is_transcript = "project" not in row and row.get("path") in target.transcripts
            return target.project in row.values() or is_owner or is_transcript
        if target.project not in (EVERY_PROJECT, row.get("project", target.project)):
            return False
        is_cited = table == "evidence" and row["id"] in target.cited
        if table == "signatures" and self._signatures.are_in(row["error"]):
            return True
        return is_cited or row.get("lesson") in self._ids or self._texts.are_in_row(row)

    def _files(self) -> list[Path]:
        home = self._core.home
        # A lesson goes whole or stays whole.
        others = (path for folder in self._folders for path in beside_lessons(folder))
        return erasure.files_with(self._texts, *others, home.log.parent, home.spool)

    def _owned_ids(self) -> set[tuple[str, str]]:
        """Each lesson once, be it shared too: the name of its scope's folder, and its id.

        Two projects can each have a lesson of one name.
        """

        def owner(file: Path) -> str:
            if folder := next((each for each in self._folders if file.is_relative_to(each)), None):
                return folder.name
            project = projects.find(self._core, str(file.parent))
            return project.id if project else ""

        return {(owner(file), id_of(file)) for file in self._target.lessons}

    def _erase_lessons(self) -> None:
        owned = self._owned_ids()
        for folder in self._folders:
            if self._target.is_whole_project:
                shutil.rmtree(folder)
            else:
                ids = {name for owner, name in owned if owner == folder.name}
                erase_lessons(folder, ids, self._texts.are_in)
        for file in self._shared():
            worktree_files.put(file, None)

    def _shared(self) -> list[Path]:
        state = self._core.home.state
        return [file for file in self._target.lessons if not file.is_relative_to(state)]

    def _switch_off(self) -> None:
        """Unwatch the project, with a pause over all its past so that it is never read again."""
        core, now = self._core, time.time()
        project = core.registry.get(self._target.project)
        assert project
        project = core.registry.update(project, pauses=((0, now), *project.pauses))
        projects.set_state(core, project.path, "unwatched")
        if not core.wait_for_jobs(GRACE_SECONDS, project):
            raise RetrodError("The project is still being read. Run: retrod wait; then try again.")
        for file in erasure.files_with(Texts([project.id]), core.home.log.parent):
            erasure.scrub(file, Texts([project.id]))
