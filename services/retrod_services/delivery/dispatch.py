"""Decide what context goes back to the agent for one hook's event."""

import time
from collections.abc import Callable
from dataclasses import replace
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from retrod_agents import adapters
from retrod_agents.event import Event, Moment
from retrod_common.logs import log
from retrod_handlers.evidence.store import EvidenceStore
from retrod_handlers.retrospectives.record import Summary
from retrod_handlers.sessions import commands
from retrod_handlers.worktree_memory import WORKTREES_HELD, Knowledge, WorktreeMemories
from retrod_memory.formats.workflow_skills.config import HUB_VARIABLE
from retrod_memory.projects import Project
from retrod_memory.recall import wording
from retrod_memory.recall.query import Everyday, everyday
from retrod_memory.recall.wording import Line
from retrod_services.delivery import recipes, tool_files
from retrod_services.delivery.recipients import BRIEFING, Recipient, Recipients
from retrod_services.delivery.selection import Briefing, Selection

_PROMPTS_COUNTED = 500
_RECOUNT_SECONDS = 300
# Lines without text, which mark how far a subagent has got.
_STARTED, _TASK_KNOWN = Line("@started", ""), Line("@task", "")


class Delivery(NamedTuple):
    context: str
    at_action: list[Line]
    """The lines that a tool call brought."""
    record: Callable[[bool], None]
    """To be called after the answer, with whether the hook was still there to take it."""


class Dispatcher:
    def __init__(
        self,
        memories: WorktreeMemories,
        recipients: Recipients,
        evidence: EvidenceStore,
        tasks_of: Callable[[Project], Summary | None],
        unchecked: Callable[[Project, Path, bool, str], frozenset[str]],
        briefing_tokens: int,
    ) -> None:
        self._memories = memories
        self._recipients = recipients
        self._tasks_of = tasks_of
        self._unchecked = unchecked
        self._evidence = evidence
        self._briefing_tokens = briefing_tokens

    def deliver(self, event: Event, project: Project, worktree: Path) -> Delivery:
        agent = self._recipients.of(event)
        is_start = event.moment is Moment.START
        is_briefed = is_start or agent.is_owed_briefing or _is_new_subagent(agent)
        hub = event.environment.get(HUB_VARIABLE, "")
        # Asked first: a check that ends in between then holds back too much, not too little.
        unchecked = self._unchecked(project, worktree, is_briefed, hub)
        knowledge = self._memories.at(project, worktree, hub).knowledge(event.profile)
        with agent.lock:
            is_emptied = is_start and agent.start_over(event)
            selection = Selection(knowledge, agent, unchecked)
            briefing = self.briefing(project, selection).lines if is_briefed else []
            if is_briefed:
                agent.is_owed_briefing = bool(unchecked)
            moment, lines = self.choose(event, project, agent, selection)
            briefed = {line.id for line in briefing} - agent.briefed
            shown = {line.id for line in lines} - agent.shown
            agent.briefed |= briefed
            agent.shown |= shown
            context = wording.block(briefing + lines)
            if is_start and adapters.get(event.agent).drops_repeated_briefing:
                context = self._briefing_to_send(context, project, agent, knowledge)

        def record(was_taken: bool) -> None:
            if is_emptied:
                self._recipients.record_compaction(agent)
            if was_taken:
                self._record(event, project, agent, BRIEFING, briefing)
                self._record(event, project, agent, moment, lines)
                return
            with agent.lock:
                agent.briefed -= briefed
                agent.shown -= shown
                agent.is_owed_briefing |= is_briefed

        return Delivery(context, lines if moment in ("file", "failure") else [], record)

    def _record(
        self, event: Event, project: Project, agent: Recipient, moment: str, lines: list[Line]
    ) -> None:
        if any(line.text for line in lines):
            self._recipients.record(project.id, agent, moment, lines)
        if lessons := [line.id for line in lines if line.is_lesson]:
            who = {"session": agent.session, "agent": agent.id or "main", "project": project.id}
            log.info("lessons.shown", lessons=lessons, moment=moment, event_id=event.id, **who)

    def briefing(self, project: Project, selection: Selection) -> Briefing:
        tasks, is_learning = self._tasks_of(project), project.state == "watched"
        return selection.briefing(tasks, self._briefing_tokens, invites=is_learning)

    def everyday_words(self, project: Project) -> Everyday:
        """The words that the person uses so often here that they say nothing about a task."""
        return _everyday_words(self._evidence, project.id, int(time.time() / _RECOUNT_SECONDS))

    def _briefing_to_send(
        self, news: str, project: Project, agent: Recipient, knowledge: Knowledge
    ) -> str:
        """The new briefing, or else the last again: Claude Code drops an exact repeat."""
        afresh = Selection(knowledge, replace(agent, shown=set(), briefed=set()))
        if news or wording.block(self.briefing(project, afresh).lines) != agent.briefing:
            agent.briefing = news
        return agent.briefing

    def choose(
        self, event: Event, project: Project, agent: Recipient, selection: Selection
    ) -> tuple[str, list[Line]]:
        """The moment's name and its lines. Nothing is recorded, so a preview can ask too."""
        if event.moment is Moment.START:
            return BRIEFING, []
        if agent.id and _TASK_KNOWN.id not in agent.shown:
            return "subagent", self._for_subagent(event, project, selection)
        if event.moment is not Moment.PROMPT:
            return _after_tool(event, project, selection)
        is_request = event.is_typed and not event.is_for_retrod
        lines = self._for_task(event.prompt, event, project, selection) if is_request else []
        return "prompt", lines

    def _for_subagent(self, event: Event, project: Project, selection: Selection) -> list[Line]:
        """A subagent's lines: its role's rules at once, and its task's lesson once known."""
        if lines := selection.unseen([_STARTED]):
            lines += selection.for_role(self._tasks_of(project))
        task = adapters.get(event.agent).subagent_task(event)
        if task is None and event.moment is Moment.SUBAGENT_START:
            return lines
        lines += self._for_task(task or "", event, project, selection)
        return [*lines, *_after_tool(event, project, selection)[1], _TASK_KNOWN]

    def _for_task(
        self, task: str, event: Event, project: Project, selection: Selection
    ) -> list[Line]:
        lines = selection.for_task(task, self.everyday_words(project))
        return lines + selection.unseen(recipes.lines_for(task, Path(event.cwd)))


@lru_cache(maxsize=WORKTREES_HELD)
def _everyday_words(evidence: EvidenceStore, project_id: str, period: int) -> Everyday:
    return everyday(evidence.latest_titles(project_id, "said", _PROMPTS_COUNTED))


def _is_new_subagent(agent: Recipient) -> bool:
    return bool(agent.id) and _STARTED.id not in agent.shown


def _after_tool(event: Event, project: Project, selection: Selection) -> tuple[str, list[Line]]:
    tool = event.tool
    has_failed = tool.command and commands.has_failed(
        tool.command, tool.output, by_status=tool.has_failed
    )
    for_error = selection.for_failure(tool.command, tool.output) if has_failed else []
    is_opened = tool.kind in ("read", "edit")
    for_files = selection.for_files(tool_files.touched(event, project), is_opened=is_opened)
    return "failure" if for_error else "file", for_error + for_files
