"""Show what the hooks would give for a prompt and some files, and why, by running their code."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from retrod_agents import adapters
from retrod_agents.event import Event, Moment, ToolCall
from retrod_handlers.worktree_memory import Knowledge
from retrod_memory.lessons.model import Lesson
from retrod_memory.projects import Project
from retrod_memory.recall.wording import Line
from retrod_services.delivery import tool_files
from retrod_services.delivery.dispatch import Dispatcher
from retrod_services.delivery.recipients import Recipient
from retrod_services.delivery.selection import Selection

_UNCALLED = "Neither the prompt nor a file calls for it."
_CROWDED = "Other lessons for the file come first, so it waits until the file is next used."
_UNWATCHED = "This project is not watched. To turn it back on, run there: retrod watch"
_NO_REQUEST = "A prompt of this kind is not a request to the agent, so it brings no lesson."
_NO_ROOM = " It does not fit in the briefing: pin it, or raise briefing_tokens."
_EXPLAINED = 20


class RecallVerdict(NamedTuple):
    lesson: Lesson
    score: float
    inject: bool
    """Whether the prompt or a file calls for it, even if the briefing has already given it."""
    moment: str
    """When it is given: start, prompt or file. Empty if it is not."""
    why: str


class Preview:
    def __init__(
        self,
        hooks: Dispatcher,
        project: Project,
        worktree: Path,
        knowledge: Knowledge,
        agent: Recipient,
    ) -> None:
        self._hooks, self._project, self._cwd = hooks, project, str(worktree)
        self._knowledge, self._agent = knowledge, agent.copy()
        self._everyday = hooks.everyday_words(project)
        self._briefing, left_out = hooks.briefing(project, self._selection())
        self._left_out = {lesson.id for lesson in left_out}
        self._agent.briefed |= {line.id for line in self._briefing}

    def files(self, paths: Sequence[str]) -> list[str]:
        """The paths as a hook would name them."""
        return tool_files.touched(self._opening(paths), self._project)

    def lines(self, prompt: str, paths: Sequence[str]) -> dict[str, list[Line]]:
        """The lines that a session would be given, by moment."""
        played = self._play(self._selection(), self._typing(prompt), paths)
        return {} if self._project.state == "unwatched" else played

    def verdicts(
        self, prompt: str, paths: Sequence[str], k: int, before: str | None = None
    ) -> list[RecallVerdict]:
        """The best `k` lessons, and then any others that the prompt or the files call for."""
        selection, typed, files = self._selection(), self._typing(prompt), self.files(paths)
        played = self._play(selection, typed, paths)
        given = {line.id: (moment, line.why) for moment in played for line in played[moment]}
        # Files can lift a lesson from well below the best `k` for the prompt alone.
        hits = selection.search(prompt, self._everyday, _EXPLAINED if files else max(k, 1), before)
        if typed.is_for_retrod or not typed.is_typed:
            hits = [hit._replace(inject=False, why=_NO_REQUEST) for hit in hits]
        for_files = [
            each for each, _ in selection.matching(files) if not before or each.created < before
        ]
        whys = {hit.lesson.id: hit.why for hit in hits} | {each.id: _CROWDED for each in for_files}
        called = {hit.lesson.id: hit.lesson for hit in hits if hit.inject}
        called |= {each.id: each for each in for_files if each.id in given}
        ranked = self._knowledge.index.search(prompt, files, k, before, (), self._everyday)
        scores = {hit.lesson.id: hit.score for hit in ranked}

        def verdict(lesson: Lesson) -> RecallVerdict:
            score, is_called = scores.get(lesson.id, 0.0), lesson.id in called
            if self._project.state == "unwatched":
                return RecallVerdict(lesson, score, is_called, "", _UNWATCHED)
            if lesson.id in given:
                return RecallVerdict(lesson, score, is_called, *given[lesson.id])
            if reason := selection.reason_to_skip(lesson):
                return RecallVerdict(lesson, score, False, "", f"It is left out because {reason}.")
            if lesson.id in self._agent.briefed:
                return RecallVerdict(
                    lesson, score, is_called, "", "It was already in the briefing."
                )
            why = whys.get(lesson.id, _UNCALLED) + _NO_ROOM * (lesson.id in self._left_out)
            return RecallVerdict(lesson, score, is_called, "", why)

        best = {hit.lesson.id: hit.lesson for hit in ranked}
        return list(map(verdict, (best | called if prompt.strip() else called | best).values()))

    def _play(
        self, selection: Selection, typed: Event, paths: Sequence[str]
    ) -> dict[str, list[Line]]:
        def answer(event: Event) -> list[Line]:
            return self._hooks.choose(event, self._project, self._agent, selection)[1]

        opened = self._opening(paths)
        return {"start": self._briefing, "prompt": answer(typed), "file": answer(opened)}

    def _typing(self, prompt: str) -> Event:
        return adapters.get(adapters.DEFAULT).prompt_event(prompt, self._cwd)

    def _opening(self, paths: Sequence[str]) -> Event:
        tool = ToolCall("read", paths=tuple(paths))
        return Event(moment=Moment.AFTER_TOOL, name="", session="", cwd=self._cwd, tool=tool)

    def _selection(self) -> Selection:
        return Selection(self._knowledge, self._agent.copy())
