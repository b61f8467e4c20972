"""The lessons that one worktree sees: the operator's, the project's and the shared ones."""

from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from msgspec.structs import replace

from retrod_common import files
from retrod_common.cache import Derived
from retrod_common.errors import RetrodError, UnknownLesson
from retrod_memory.lessons import fields
from retrod_memory.lessons.changes import Correction, verdicts
from retrod_memory.lessons.folder import SMALL, FileProblem, LessonFolder, Source, folders_of
from retrod_memory.lessons.model import Lesson
from retrod_memory.lessons.scope_folder import ScopeFolder, pin_name
from retrod_memory.lessons.vocabulary import Action, LessonStatus, Scope


class _Active(NamedTuple):
    lessons: tuple[Lesson, ...]
    clashes: tuple[FileProblem, ...]


class LessonReader:
    """The reading half of `Memory`."""

    def __init__(
        self,
        operators: ScopeFolder,
        project: ScopeFolder | None,
        shared: LessonFolder | None,
        traps: Source | None,
    ) -> None:
        self._in_repository: list[Source] = [each for each in (shared, traps) if each]
        self._operators, self._project, self._shared = operators, project, shared
        self.scope_folders = [operators, project] if project else [operators]
        self.has_project = project is not None
        self._active = Derived(lambda *sources: self._merge())

    def active(self) -> tuple[Lesson, ...]:
        """What agents may be given: the same tuple until something changes."""
        return self._current().lessons

    def proposals(self) -> list[Lesson]:
        """The waiting proposals: those that came up most often first, then the oldest.

        A request to retire a lesson lapses while that lesson is not active.
        """
        waiting = sorted(
            self._with_status("proposed"), key=lambda one: (-one.occasions, one.created)
        )
        if any(each.action == "retire" for each in waiting):
            active = {lesson.id for lesson in self.active()}
            return [each for each in waiting if each.action != "retire" or each.replaces in active]
        return waiting

    def requests(self, action: Action, *statuses: LessonStatus) -> list[Lesson]:
        return [r for status in statuses for r in self._with_status(status) if r.action == action]

    def approved(self) -> list[Lesson]:
        """The requests that a person agreed to."""
        return list(self._with_status("approved"))

    def retired(self) -> list[Lesson]:
        return [*self._with_status("forgotten"), *self._with_status("rejected"), *self._gone()]

    def shared_files(self) -> list[Lesson]:
        """The shared lesson files as every clone has them, whatever was forgotten here."""
        return list(self._shared.read().lessons.values()) if self._shared else []

    def in_repository(self) -> list[Lesson]:
        """The shared lessons, and those in other tools' formats."""
        return [one for each in self._in_repository for one in each.read().lessons.values()]

    def problems(self) -> list[FileProblem]:
        """Files that are being left out, and why."""
        broken = [problem for source in self.sources() for problem in source.read().problems]
        counts = [local.sightings.get() for local in self.scope_folders]
        return [
            *broken,
            *self._current().clashes,
            *(c for c in counts if isinstance(c, FileProblem)),
        ]

    def corrections(self, limit: int = 50) -> list[Correction]:
        """What people changed, rejected or forgot, newest first."""
        found = [
            local.corrections / name
            for local in self.scope_folders
            for name in files.names_in(local.corrections)
        ]
        newest = sorted(found, key=lambda path: path.name, reverse=True)
        read = (files.read_json(path, Correction) for path in newest)
        return list(islice((each for each in read if not each.before.action), limit))

    def reason(self, lesson: Lesson) -> str:
        """Why it was rejected or forgotten, as far as anyone said."""
        if lesson.status not in ("rejected", "forgotten"):
            return ""
        given = [
            note.reason for note in verdicts(self.scope_folder(lesson.scope), lesson.id).values()
        ]
        newer = [f"Replaced by {one.id}." for one in self.active() if one.replaces == lesson.id]
        return (given or newer or [""])[-1]

    def sources(self) -> list[Source]:
        private = [source for local in self.scope_folders for source in local.by_status.values()]
        return [*private, *self._in_repository]

    def folders(self) -> list[Path]:
        """The folders of active lessons, for a watcher. They may not exist yet."""
        return [each for source in self._active_sources() for each in folders_of(source)]

    def is_large(self) -> bool:
        """Whether a folder has so many files that it needs telling of an edit in place."""
        held = (source.read() for source in self._active_sources())
        return any(len(each.lessons) + len(each.problems) > SMALL for each in held)

    def refresh(self, *, repository_only: bool = False) -> None:
        for source in self._in_repository if repository_only else self.sources():
            source.refresh()

    def get(self, name: str) -> Lesson:
        """The lesson with this id, or the only one whose id starts so, whatever its status."""
        return self.find(name, self.everything())

    def everything(self) -> list[Lesson]:
        return [*self.active(), *self.proposals(), *self.retired(), *self.approved()]

    def get_active(self, name: str) -> Lesson:
        if (lesson := self.get(name)).status != "active":
            step = "approve" if lesson.status == "proposed" else "undo"
            raise RetrodError(
                f"{lesson.id} is {lesson.status}, not active. First run: retrod {step} {lesson.id}"
            )
        return lesson

    def find(self, name: str, among: Iterable[Lesson]) -> Lesson:
        matches: dict[str, Lesson] = {}
        for lesson in among:
            if name and lesson.id.startswith(name):
                matches.setdefault(lesson.id, lesson)
        if name in matches or len(matches) == 1:
            return matches.get(name) or matches.popitem()[1]
        if matches:
            some = ", ".join(sorted(matches)[:5])
            raise RetrodError(
                f"{fields.quoted(name)} begins several ids ({some}). Give more of it."
            )
        for problem in self.problems():
            if Path(problem.file).stem == name:
                raise RetrodError(str(problem))
        raise UnknownLesson(name, f"No lesson has the id {fields.quoted(name)}. See: retrod list")

    def scope_folder(self, scope: Scope) -> ScopeFolder:
        """Where the local facts about lessons of this scope are kept."""
        if local := self._operators if scope == "operator" else self._project:
            return local
        raise RetrodError("This folder is not a project of retrod's. Run `retrod watch` first.")

    def _current(self) -> _Active:
        # Read before merging: a change in between then only causes one merge too many.
        sources: list[object] = [source.read() for source in self._in_repository]
        for local in self.scope_folders:
            sources += local.by_status["active"].read(), local.pins.get(), local.sightings.get()
        if self._project:
            sources += self._project.forgotten_names.get(), self._project.merges.sharing()
        return self._active.get(*sources)

    def _active_sources(self) -> list[Source]:
        return [*(local.by_status["active"] for local in self.scope_folders), *self._in_repository]

    def _merge(self) -> _Active:
        """Join the active lessons. The first to claim an id has it, and private ones go first."""
        merged: dict[str, Lesson] = {}
        clashes = []
        superseded = self._superseded()
        private = (one for one in self._with_status("active") if one.file not in superseded)
        for lesson in (*private, *self._shared_lessons()):
            first = merged.setdefault(lesson.id, lesson)
            if first.text != lesson.text:
                cause = f"has the id of {first.file}, which is used instead. Rename one of them."
                clashes.append(FileProblem(lesson.file, cause))
        return _Active(tuple(merged.values()), tuple(clashes))

    def _superseded(self) -> dict[str, Lesson]:
        """By file, the private copies of lessons that the repository now has."""
        if not (local := self._project) or not (sharing := local.merges.sharing()).shared:
            return {}
        here, hidden = {one.id for one in self.shared_files()}, local.forgotten_names.get()
        ids = sharing.merged | {
            one for one in sharing.shared if one in here or f"{one}.md" in hidden
        }
        private = local.by_status["active"].read().lessons
        return {private[one].file: private[one] for one in sorted(ids & private.keys())}

    def _gone(self) -> list[Lesson]:
        """The lessons that were merged and are not in this worktree, for undo to restore."""
        if not (superseded := self._superseded()):
            return []
        known = {one.id for one in (*self.shared_files(), *self._with_status("forgotten"))}
        return [
            replace(one, status="forgotten") for one in superseded.values() if one.id not in known
        ]

    def _shared_lessons(self) -> Iterable[Lesson]:
        lessons = self.in_repository()
        if not self._project or not lessons:
            return lessons
        # The name still hides a lesson that was reworded, and the words one that was renamed.
        names = self._project.forgotten_names.get()
        texts = {one.text for one in self._project.by_status["forgotten"].read().lessons.values()}
        kept = (one for one in lessons if f"{one.id}.md" not in names and one.text not in texts)
        return _with_pins_and_sightings(self._project, kept)

    def _with_status(self, status: LessonStatus) -> Iterator[Lesson]:
        for local in self.scope_folders:
            yield from _with_pins_and_sightings(
                local, local.by_status[status].read().lessons.values()
            )


def _with_pins_and_sightings(local: ScopeFolder, lessons: Iterable[Lesson]) -> Iterator[Lesson]:
    """The lessons with their pins and sightings."""
    pins, sightings = local.pins.get(), local.sightings.get()
    pinned_ids = {name.partition("@")[0] for name in pins}
    for lesson in lessons:
        if isinstance(sightings, dict) and (seen := sightings.get(lesson.id)):
            total, evidence = lesson.sightings + seen.count, lesson.evidence + seen.evidence
            lesson = replace(lesson, sightings=total, evidence=evidence)
        if lesson.id in pinned_ids and lesson.status == "active" and pin_name(lesson) in pins:
            lesson = replace(lesson, pinned=True)
        yield lesson
