"""Answer a hook, in the JSON that its agent expects."""

import re
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from retrod_agents import adapters
from retrod_agents.event import Event, Moment, Reply
from retrod_common.errors import RetrodError
from retrod_common.logs import log
from retrod_common.mounts import Unreachable
from retrod_common.text import first_few
from retrod_daemon import events, recovery
from retrod_daemon.api import Caller, health, lessons, model
from retrod_daemon.app import Core
from retrod_handlers import jobs
from retrod_memory.formats.workflow_skills.config import HUB_VARIABLE
from retrod_memory.projects import Project
from retrod_memory.recall.wording import Line, block, one_line
from retrod_services.delivery import tool_files
from retrod_services.delivery.guards import GuardChecks

Send = Callable[[bytes], bool]
"""Ends the conversation with these bytes. False if the other side had already gone."""

_REMEMBER = re.compile(r"/remember\s+(\S.*)", re.DOTALL)


class HookReplies:
    def __init__(self, core: Core, events_at: Callable[[Path], list[str]]) -> None:
        self._core = core
        self._events_at = events_at
        self._guards = GuardChecks(core.memories, core.recipients)
        self._dispatcher = core.dispatcher  # Built now, so that no hook waits for that.
        self._notice_lock = threading.Lock()
        self._told_of_config: set[tuple[str, str]] = set()

    def answer(self, message: bytes, send: Send) -> None:
        try:
            event = events.parse(message)
            project, checkout = events.project_of(event, self._core.registry)
        except (events.BadEvent, Unreachable):
            return  # If it mattered it was spooled, and is reported from there.
        if project.state == "unwatched":
            return
        hub = event.environment.get(HUB_VARIABLE, "")
        adapter = adapters.get(event.agent)
        adapter.observe(event)

        def reply(what: Reply) -> bool:
            output = adapter.render_reply(event, what)
            return send(msgspec.json.encode(output) + b"\n" if output else b"")

        if event.moment is Moment.BEFORE_TOOL:
            places = [(project, checkout.worktree)]
            places += events.guarding_projects(event, project, self._core.registry)
            for place in places:
                let_pass = partial(send, b"") if place is places[-1] else None
                if self._guards.stop(event, *place, lambda why: reply(Reply(denial=why)), let_pass):
                    break
            return
        if remembered := _remember(self._core, event, checkout.worktree, hub):
            reply(remembered)
            return
        delivery = self._dispatcher.deliver(event, project, checkout.worktree)
        notice = self._notice(event, project, checkout.worktree, hub)
        if self._core.config.announce_lessons:
            notice = notice or _announcement(delivery.at_action)
        notice = notice and f"retrod: {one_line(notice, 300)}"
        delivery.record(reply(Reply(delivery.context, notice)))
        self._note_task_edit(event, project, checkout.worktree)
        self._core.staleness.queue_if_due(project, checkout.worktree, event.id, hub)

    def _notice(self, event: Event, project: Project, worktree: Path, hub: str) -> str:
        is_seen_turn = event.moment in (Moment.START, Moment.PROMPT)
        if is_seen_turn and (error := self._core.config_file.problem()):
            is_told = (event.session, error.cause) in self._told_of_config
            self._told_of_config.add((event.session, error.cause))
            return (
                "" if is_told else f"Nothing is learned until the settings are corrected. {error}"
            )
        if event.start != "new":
            return ""
        core, now = self._core, time.time()
        # A line shown to nobody would use up a rare notice for nothing.
        is_seen = event.is_attended
        if is_seen and (loss := recovery.announce(core.home)):
            return loss
        if fault := next((p for p in health.problems(core, project.id) if p["is_fault"]), None):
            return f"{one_line(fault['what'], 200)} Run: retrod status"
        if not is_seen:
            return ""
        if core.model.settings().enabled and (held := core.model.backoff.announce()):
            return f"{one_line(held, 250)} Run: retrod status"
        with self._notice_lock:
            if project.state != "watched" or not core.notices.is_due(now):
                return ""
            visible = core.memories.at(project, worktree, hub)
            waiting = len(visible.memory.proposals()), model.has_unread(core, project.id)
            if notice := core.notices.compose(project.id, visible.given(), *waiting):
                core.notices.record_shown(project.id, now)
            return notice

    def _note_task_edit(self, event: Event, project: Project, worktree: Path) -> None:
        """Queue a task that the agent has just edited.

        In a large project, an old one has no watch.
        """
        if event.tool.kind != "edit" or event.tool.has_failed or project.state != "watched":
            return
        for path in map(Path, tool_files.written(event, project)):
            if path.name == jobs.RETROSPECTIVE and path.parent.parent == Path(".dynos"):
                task = worktree / path.parent
                # Where there is a watch, it has heard of the same write first.
                fields = {"hook": event.name, "same_as": self._events_at(task)}
                log.info("event.received", event_id=event.id, project=project.id, **fields)
                self._core.submit(jobs.changed_tasks(project, [task], event.id))


def _announcement(lines: list[Line]) -> str:
    given = [f'"{line.title}" [{line.id}]' for line in lines if line.is_lesson]
    return f"reminded the agent of {first_few(given, 1)}" if given else ""


def _remember(core: Core, event: Event, worktree: Path, hub: str) -> Reply | None:
    """Save the text of `/remember TEXT` when the person types it. None for any other event.

    The words come from the prompt, never from the agent, so nothing else can skip review this way.
    """
    if not (event.is_typed and (typed := _REMEMBER.match(event.prompt))) or event.subagent:
        return None
    said_in = {"session": event.session}
    try:
        lesson = lessons.add(
            core, Caller(str(worktree), hub), typed[1], "project", kind="rule", evidence=said_in
        )
    except RetrodError as error:
        outcome = f"That was not saved: {one_line(str(error), 250)}"
        return _remember_reply(outcome, "Tell the user why, and do not capture it in other words.")
    return _remember_reply(
        _outcome(lesson), "Follow it, and do not capture it again.", *_warnings(lesson)
    )


def _outcome(lesson: dict[str, Any]) -> str:
    if not (lesson["new"] or lesson["updated"]):
        return f"That is lesson {lesson['id']} already, which is active."
    return f"Saved as lesson {lesson['id']}, which is active now. To take it back: retrod undo"


def _warnings(lesson: dict[str, Any]) -> Iterator[str]:
    """The warnings that `add` would print.

    Whether two lessons disagree is for the agent to judge.
    """
    if lesson["similar"]:
        yield (
            "If it contradicts or repeats one of these, tell the user and offer to remove that one"
            " (for a lesson: retrod forget ID):"
        )
    for each in lesson["similar"]:
        yield f"- {each['file'] if each['scope'] == 'native' else each['id']}: {each['text']}"
    yield from (f"Tell the user: {problem}" for problem in lesson["problems"])


def _remember_reply(outcome: str, *next_steps: str) -> Reply:
    lines = [Line("", one_line(text)) for text in (outcome, *next_steps)]
    return Reply(block(lines), f"retrod: {outcome}")
