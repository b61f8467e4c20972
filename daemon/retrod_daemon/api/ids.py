"""Find what an id belongs to: a lesson, an entry of evidence, a job, a session or a project."""

import re
import shlex
from typing import Any

import msgspec

from retrod_common.errors import RetrodError, UnknownLesson
from retrod_daemon.api import Caller, lessons, projects, queue, recall
from retrod_daemon.app import Core
from retrod_handlers.commits import reachability
from retrod_memory.projects import Project

_JOB_ID = "[0-9]{1,15}"
_EVENT_ID = "[0-9a-f]{12,}-[0-9a-f]+"
_SHORT_HASH = "[0-9a-f]{7,64}"
_SHORTEST_SESSION_ID = 8


def show(core: Core, caller: Caller, name: str) -> dict[str, Any]:
    """The thing with this id. `is` says what it is, and `elsewhere` in which other project."""
    visible = projects.visible_to(core, caller)
    # A whole id of another kind comes before the start of a lesson's.
    is_lesson = any(each.id == name for each in visible.memory.everything())
    if not is_lesson and (found := _job(core, name) or _entry(core, caller, name)):
        return found
    try:
        return lessons.show(core, caller, name) | {"is": "lesson", "elsewhere": ""}
    except UnknownLesson:
        if not (project := _project_with_lesson(core, caller, name)):
            raise
    lesson = lessons.show(core, caller._replace(folder=project.path), name)
    return lesson | {"is": "lesson", "elsewhere": project.path}


def explain(core: Core, caller: Caller, name: str) -> str:
    """Say what has this id, which no lesson here does, and what can be done with it."""
    word = shlex.quote(name)
    for entry in projects.visible_to(core, caller).native_lessons():
        if entry.id == name:
            return f"{name} is part of {entry.file}, which retrod only reads. Edit that file."
    if _job(core, name):
        return f"{name} is a job, not a lesson. See: retrod show {word}"
    if _entry(core, caller, name):
        return f"{name} is an entry of evidence, not a lesson. See: retrod show {word}"
    if project := _project_with_lesson(core, caller, name):
        return f"{name} is in another project. Add to the command: -C {shlex.quote(project.path)}"
    if project := core.registry.get(name):
        return f"{name} is a project. For its lessons: retrod -C {shlex.quote(project.path)} list"
    for project in _projects(core, caller) if len(name) >= _SHORTEST_SESSION_ID else []:
        was_given = core.recipients.history(project.id, 1, session=name)
        if was_given or core.history.has_session(project.id, name):
            command = f"retrod -C {shlex.quote(project.path)} recall --session {word}"
            return f"{name} is a session. For the lessons that it was given: {command}"
    if re.fullmatch(_EVENT_ID, name):
        return f"{name} has the form of an event's id. For its log: retrod logs --id {word}"
    if recall.uses_vault(core, caller):
        return (
            f"No lesson here has the id {word}. If a search listed it, it is a trap in the"
            " spec-memo vault, which retrod can only search. Add --json to the search for its text."
        )
    return ""


def _projects(core: Core, caller: Caller) -> list[Project]:
    """The caller's project, then the others that are there and not unwatched."""
    own = projects.find(core, caller.folder)
    others = (p for p in core.registry.all() if p != own and p.state != "unwatched" and p.is_there)
    return [*([own] if own else []), *others]


def _project_with_lesson(core: Core, caller: Caller, name: str) -> Project | None:
    for project in _projects(core, caller):
        held = core.library.memory(project, project.root, caller.hub).everything()
        if any(lesson.id == name for lesson in held):
            return project
    return None


def _job(core: Core, name: str) -> dict[str, Any] | None:
    job = core.queue.get(int(name)) if re.fullmatch(_JOB_ID, name) else None
    return queue.describe(core, job) | {"is": "job", "elsewhere": ""} if job else None


def _entry(core: Core, caller: Caller, name: str) -> dict[str, Any] | None:
    """The entry with this id, or with a commit whose hash starts so."""
    if not re.fullmatch(_SHORT_HASH, name):  # An entry's id has that form too.
        return None
    own = projects.find(core, caller.folder)
    for project in _projects(core, caller):
        entry = core.evidence.get(project.id, name) or core.evidence.with_commit(project.id, name)
        if entry is None:
            continue
        # Agents run this too, and a commit that has left git must not reach them.
        if reachability.gone(project, [entry]):
            raise RetrodError(f"{name} is evidence from a commit that is no longer in git.")
        elsewhere = "" if project == own else project.path
        return msgspec.structs.asdict(entry) | {"is": "evidence", "elsewhere": elsewhere}
    return None
