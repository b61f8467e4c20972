"""Guards: lessons that stop a tool call once, so that the agent reads them before it acts.

Only a person puts one in force. A guard can deny a call, and never grants one.
"""

from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from weakref import WeakKeyDictionary

import msgspec

from retrod_agents import adapters
from retrod_agents.event import Event
from retrod_common import shell, worktree_files
from retrod_common.cache import Derived
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_handlers.worktree_memory import WorktreeMemories, WorktreeMemory
from retrod_memory.formats.workflow_skills.config import HUB_VARIABLE
from retrod_memory.lessons.changes import (
    GuardState,
    Steps,
    guard_fingerprint,
    guard_state,
    revise,
)
from retrod_memory.lessons.journal import ChangePart, Journal
from retrod_memory.lessons.layout import SHARED_FOLDER
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project
from retrod_memory.recall import guard_patterns, wording
from retrod_memory.recall.wording import Line
from retrod_services.delivery import tool_files
from retrod_services.delivery.recipients import Recipient, Recipients
from retrod_services.delivery.selection import Chosen, Selection, in_a_stop

STOPPED, REPEATED, BEFORE_WRITE = "guard", "guard-repeated", "write"

_WAY_ON = (
    "retrod stopped this call before it ran, to give you the above from the user's memory. Follow"
    " it if it applies. If this call is still right, you may repeat it on purpose, and retrod will"
    " not stop it again."
)


class Guard(msgspec.Struct, frozen=True):
    id: str
    title: str
    text: str
    scope: str
    file: str
    command: str
    path: str
    state: GuardState
    fingerprint: str = msgspec.field(name="seal")
    """Stands for this pattern and text. `approve` takes it as proof of what the person saw."""
    withheld: str = ""
    """Why it stops nothing in this worktree, whatever its state."""


def listed(memory: Memory) -> list[Guard]:
    return [described(memory, lesson) for lesson in memory.active() if lesson.is_guard]


def described(memory: Memory, lesson: Lesson) -> Guard:
    state: GuardState = "waiting" if lesson.is_guard else "off"
    if lesson.is_guard and (memory.has_project or lesson.scope == "operator"):
        state = guard_state(lesson, memory.scope_folder(lesson.scope))
    about = lesson.id, lesson.title, lesson.text, lesson.scope, lesson.file
    return Guard(*about, lesson.guard_command, lesson.guard_path, state, guard_fingerprint(lesson))


def arm(memory: Memory, name: str, command: str, path: str) -> Guard:
    """Give a lesson a guard and turn it on.

    Both patterns are replaced, so none is approved unseen.
    """
    guard_patterns.check(command, path)

    def parts(journal: Journal) -> Iterator[ChangePart]:
        steps = Steps(journal)
        lesson = _with_patterns(steps, memory.get_active(name), command, path)
        steps.decide_guard(lesson, memory.scope_folder(lesson.scope), "on")
        yield steps.part(lesson.id)

    return _after(memory, memory.change("guarding", parts).ids[0])


def approve(memory: Memory, name: str, fingerprint: str) -> Guard:
    def parts(journal: Journal) -> Iterator[ChangePart]:
        steps, lesson = Steps(journal), _guard(memory, name)
        if guard_fingerprint(lesson) != fingerprint:
            raise RetrodError(f"{lesson.id} has just changed. See it: retrod guard {lesson.id}")
        guard_patterns.check(lesson.guard_command, lesson.guard_path)
        steps.decide_guard(lesson, memory.scope_folder(lesson.scope), "on")
        yield steps.part(lesson.id)

    return _after(memory, memory.change("guarding", parts).ids[0])


def disarm(memory: Memory, name: str) -> Guard:
    """Turn a guard off. A shared lesson keeps its pattern, for the teammates who want it."""

    def parts(journal: Journal) -> Iterator[ChangePart]:
        steps, lesson = Steps(journal), _guard(memory, name)
        is_shared = lesson.scope == "shared"
        if not is_shared:
            _with_patterns(steps, lesson, "", "")
        steps.decide_guard(lesson, memory.scope_folder(lesson.scope), "off" if is_shared else None)
        yield steps.part(lesson.id)

    return _after(memory, memory.change("unguarding", parts).ids[0])


def _guard(memory: Memory, name: str) -> Lesson:
    if not (lesson := memory.get_active(name)).is_guard:
        raise RetrodError(
            f"{lesson.id} has no pattern. To give it one: retrod guard {lesson.id} --command WORDS"
        )
    return lesson


def _with_patterns(steps: Steps, lesson: Lesson, command: str, path: str) -> Lesson:
    if lesson.scope == "shared" and f"/{SHARED_FOLDER}/" not in lesson.file:
        raise RetrodError(
            f"{lesson.file} is in another tool's format, which has no place for a pattern."
            " Write the guard as a lesson: retrod add TEXT --guard-command WORDS"
        )
    text, after = revise(lesson, {"guard_command": command, "guard_path": path}, None)
    file = Path(lesson.file)
    if guard_fingerprint(after) == guard_fingerprint(lesson):
        return after
    if lesson.scope == "shared":
        newline = "\r\n" if b"\r\n" in (worktree_files.read(file) or b"") else "\n"
        steps.put_in_worktree(file, text.replace("\n", newline).encode())
    else:
        steps.put(file, text.encode())
    return after


def _after(memory: Memory, lesson_id: str) -> Guard:
    return described(memory, memory.get(lesson_id))


class _Armed(NamedTuple):
    lesson: Lesson
    command: guard_patterns.CommandPattern
    files: guard_patterns.PathPattern


class GuardChecks:
    """Checks each tool call against the guards in force, and each write against severe lessons."""

    def __init__(self, memories: WorktreeMemories, recipients: Recipients) -> None:
        self._memories = memories
        self._recipients = recipients
        self._held: WeakKeyDictionary[WorktreeMemory, Derived[list[_Armed]]] = WeakKeyDictionary()

    def stop(
        self,
        event: Event,
        project: Project,
        worktree: Path,
        deny: Callable[[str], bool],
        let_pass: Callable[[], object] | None = None,
    ) -> bool:
        """Stop the call if a lesson of this project calls for that, and say whether one did.

        `deny` is given the reason, and says whether the hook was still there to take it.
        `let_pass` comes before a repeat is recorded, so that the call need not wait for the disk.
        """
        visible = self._memories.at(project, worktree, event.environment.get(HUB_VARIABLE, ""))
        paths = tool_files.written(event, project)
        guarded = self._guarded(visible, event.tool.command, paths)
        if not (guarded or paths):
            return False
        agent = self._recipients.of(event)
        with agent.lock:
            due = {STOPPED: self._unheeded(guarded, agent, event)}
            if paths:
                severe = _severe(
                    Selection(visible.knowledge(event.profile), agent), paths, agent, event
                )
                ids = {lesson.id for lesson, _ in guarded}
                due[BEFORE_WRITE] = [each for each in severe if each[0].id not in ids]
            lines = {moment: in_a_stop(chosen) for moment, chosen in due.items()}
            if stopping := [line for some in lines.values() for line in some]:
                if not deny(_reason(stopping)):
                    return True
                agent.shown |= {line.id for line in stopping}
                agent.stopped_calls |= {line.id: event.tool.id for line in stopping}
            else:
                if let_pass:
                    let_pass()
                lines = {REPEATED: [Line(lesson.id, "", why) for lesson, why in guarded]}
            for moment, some in lines.items():
                self._record(event, project, agent, moment, some)
        return bool(stopping)

    def _unheeded(self, guarded: Chosen, agent: Recipient, event: Event) -> Chosen:
        """The matching guards that have yet to stop this agent.

        Being shown a lesson is not enough.
        """
        earlier = self._recipients.given_at(agent, STOPPED) if guarded else set()
        return [
            (lesson, why)
            for lesson, why in guarded
            if (lesson.id, why) not in earlier or _is_unread(lesson, agent, event)
        ]

    def _record(
        self, event: Event, project: Project, agent: Recipient, moment: str, lines: list[Line]
    ) -> None:
        if lines:
            self._recipients.record(project.id, agent, moment, lines)
            who = {"session": agent.session, "agent": agent.id or "main", "project": project.id}
            name = "guard.repeated" if moment == REPEATED else "guard.stopped"
            log.info(name, lessons=[line.id for line in lines], event_id=event.id, **who)

    def _guarded(self, visible: WorktreeMemory, command: str, paths: list[str]) -> Chosen:
        armed = self._armed(visible)
        commands = shell.commands(command) if armed else []
        found = []
        for lesson, pattern, files in armed:
            if pattern.matches(commands):
                found.append((lesson, f"the command matches {lesson.guard_command}"))
            elif any(map(files.matches, paths)):
                found.append((lesson, f"the file matches {lesson.guard_path}"))
        return found

    def _armed(self, visible: WorktreeMemory) -> list[_Armed]:
        memory = visible.memory
        approvals = [folder.guard_approvals.get() for folder in memory.scope_folders]
        if not any(approvals):
            return []
        armed = self._held.setdefault(visible, Derived(_in_force))
        return armed.get(memory, visible.given(), *approvals)


def _in_force(memory: Memory, lessons: Iterable[Lesson], *_approvals: object) -> list[_Armed]:
    return [
        _Armed(
            each,
            guard_patterns.CommandPattern(each.guard_command),
            guard_patterns.PathPattern(each.guard_path),
        )
        for each in lessons
        if each.is_guard and guard_state(each, memory.scope_folder(each.scope)) == "on"
    ]


def _severe(selection: Selection, paths: list[str], agent: Recipient, event: Event) -> Chosen:
    matches = selection.matching(paths)
    unread = [
        (each, why) for each, why in matches if not each.is_guard and _is_unread(each, agent, event)
    ]
    return unread + selection.before_writing(paths)


def _reason(lines: list[Line]) -> str:
    """The text of a denial. A lesson is first, as Claude Code shows the person only one line."""
    first, *rest = lines
    return f"{first.text.removeprefix('- ')}\n{wording.block([*rest, Line('', _WAY_ON)])}"


def _is_unread(lesson: Lesson, agent: Recipient, event: Event) -> bool:
    """Whether this call was sent along with the stopped one, before the agent could read why."""
    stopped = agent.stopped_calls.pop(lesson.id, "")
    return bool(stopped) and adapters.get(event.agent).was_sent_with(event, stopped)
