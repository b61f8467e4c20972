"""List the handlers, and build them and the parts that they share.

The larger parts are imported and built on first use, so a command that runs with no daemon pays
only for what it needs.
"""

from __future__ import annotations

import threading
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar, cast

from retrod_common.errors import BadFile
from retrod_daemon import config
from retrod_daemon.home import Home
from retrod_handlers import jobs
from retrod_handlers.contract import Context, Handler, HandlerDeps, Handlers
from retrod_handlers.evidence.store import EvidenceStore
from retrod_handlers.notices import Notices
from retrod_handlers.problems import Problems
from retrod_handlers.sessions.history import SessionHistory
from retrod_memory.projects import Project, Registry
from retrod_queue.database import Database
from retrod_queue.queue import Queue
from retrod_services.delivery.recipients import Recipients
from retrod_services.reports.command_log import CommandLog

if TYPE_CHECKING:
    from retrod_daemon.watcher import Watcher
    from retrod_handlers.commits.store import CommitStore
    from retrod_handlers.distil.background import BackgroundModel
    from retrod_handlers.distil.distiller import Distiller
    from retrod_handlers.distil.model.backoff import Backoff
    from retrod_handlers.distil.model.budget import Ledger
    from retrod_handlers.distil.model.clock import Clock
    from retrod_handlers.distil.outcome import Outcomes
    from retrod_handlers.recipes.handler import Recipes
    from retrod_handlers.retrospectives.insights import Insights
    from retrod_handlers.retrospectives.prevention import PreventionRules
    from retrod_handlers.retrospectives.record import Summary
    from retrod_handlers.sessions.activity import Activity
    from retrod_handlers.sessions.bookmarks import Bookmarks
    from retrod_handlers.staleness.handler import Staleness
    from retrod_handlers.traps.index_handler import TrapIndexes
    from retrod_handlers.traps.vault import Vault
    from retrod_handlers.worktree_memory import WorktreeMemories
    from retrod_memory.lessons.library import Library
    from retrod_memory.lessons.memory import Memory
    from retrod_services.delivery.dispatch import Dispatcher

T = TypeVar("T")
H = TypeVar("H", bound=Handler)

_HANDLERS: dict[str, str] = {}
"""By kind of job, the attribute of `Parts` that holds its handler."""
_building = threading.RLock()


class _built_once(cached_property[T]):
    """A property built once, whichever threads ask.

    Building it may create tables, so its first use must be outside a transaction.
    """

    def __get__(self, instance: Any, owner: Any = None) -> T:  # type: ignore[override]
        with _building:
            return cast(T, super().__get__(instance, owner))


def _handler(kind: str) -> Callable[[Callable[[Parts], H]], _built_once[H]]:
    """List the method as the one that builds the handler of this kind of job."""

    def register(build: Callable[[Parts], H]) -> _built_once[H]:
        _HANDLERS[kind] = build.__name__
        return _built_once(build)

    return register


class Parts:
    """What jobs and calls work with. `Core` adds the queue that runs them."""

    def __init__(self, home: Home, watcher: Watcher | None, tolerates_bad_config: bool) -> None:
        self.home = home
        self.config_file = config.ConfigFile(home.config)
        if isinstance(loaded := self.config_file.get(), BadFile) and not tolerates_bad_config:
            raise loaded
        self.config = config.Config() if isinstance(loaded, BadFile) else loaded
        self.registry = Registry(home.state)
        self.handlers = Handlers(_HANDLERS, lambda kind: getattr(self, _HANDLERS[kind]))
        self._watcher = watcher

    def _connect(self, db: Database, submit: jobs.Submit) -> None:
        """Build the small parts, whose tables the others read."""
        self.db, self.queue = db, Queue(db, self.config.retry)
        self.problems = Problems(db)
        self.evidence = EvidenceStore(db, self.home.state / "projects")
        self.recipients = Recipients(db)
        self.notices = Notices(db)
        self.history = SessionHistory(db)
        self.deps = HandlerDeps(
            db,
            self.evidence,
            self.problems,
            submit,
            self.config.exclude,
            self.history,
            self.registry.switched_off,
        )
        self.command_log = CommandLog(db, self.evidence.erased, self.deps.scope)

    # The handlers, by kind of job.

    @_handler("tasks")
    def _tasks_handler(self) -> Handler:
        from retrod_handlers.retrospectives.handler import Retrospectives

        return Retrospectives(self.problems, self.rules, self.insights.if_due, self.deps.submit)

    @_handler("insights")
    def insights(self) -> Insights:
        from retrod_handlers.retrospectives.insights import Insights

        return Insights(self.deps, self.library, self.rules)

    @_handler("task-files")
    def _task_files_handler(self) -> Handler:
        from retrod_handlers.commits.task_files import TaskFiles

        return TaskFiles(self.deps, self.commits)

    @_handler("session-commits")
    def _session_commits_handler(self) -> Handler:
        from retrod_handlers.commits.handlers import SessionCommits

        return SessionCommits(self.deps.submit)

    @_handler("commit")
    def _commit_handler(self) -> Handler:
        from retrod_handlers.commits.handlers import CommitReader

        return CommitReader(self.deps, self.commits)

    @_handler("history")
    def _history_handler(self) -> Handler:
        from retrod_handlers.commits.handlers import History

        return History(self.deps, self.commits)

    @_handler("diffs")
    def _diffs_handler(self) -> Handler:
        from retrod_handlers.commits.handlers import Diffs

        return Diffs()

    @_handler("archive")
    def _archive_handler(self) -> Handler:
        from retrod_handlers.commits.task_files import Archive

        return Archive(self.deps, self.commits)

    @_handler("session-note")
    def _session_note_handler(self) -> Handler:
        from retrod_handlers.sessions.handlers import SessionStarts

        return SessionStarts(self.bookmarks)

    @_handler("transcript")
    def _transcript_handler(self) -> Handler:
        from retrod_handlers.sessions.handlers import Transcripts

        return Transcripts(self.deps, self.bookmarks, self.activity)

    @_handler("session-sweep")
    def _session_sweep_handler(self) -> Handler:
        from retrod_handlers.sessions.handlers import Sweeps

        return Sweeps(self.deps, self.bookmarks)

    @_handler("checkpoint")
    def _checkpoint_handler(self) -> Handler:
        from retrod_handlers.sessions.handlers import Checkpoints

        return Checkpoints(self.deps)

    @_handler("activity")
    def activity(self) -> Activity:
        from retrod_handlers.sessions.activity import Activity

        return Activity(self.db, self.registry)

    @_handler("recipes")
    def recipes(self) -> Recipes:
        from retrod_handlers.recipes.handler import Recipes

        return Recipes(self.deps, self.library)

    @_handler("trap-index")
    def trap_indexes(self) -> TrapIndexes:
        from retrod_handlers.traps.index_handler import TrapIndexes

        return TrapIndexes(self.library, self.problems, self.config.trap_locks, self.follow_folder)

    @_handler("vault")
    def vault(self) -> Vault:
        from retrod_handlers.traps.vault import Vault

        return Vault(self.config.memo_command, self.problems)

    @_handler("truth")
    def staleness(self) -> Staleness:
        from retrod_handlers.staleness.handler import Staleness

        return Staleness(
            self.library,
            self.registry,
            self.home.cache,
            self.deps.submit,
            self.follow,
            self.publish_rules,
        )

    @_handler("distil")
    def model(self) -> BackgroundModel:
        from retrod_handlers.distil.background import BackgroundModel

        return BackgroundModel(
            self.deps,
            self.registry,
            self.queue,
            self.distiller,
            self.backoff,
            self.config_file.model,
            self.home.model_call,
        )

    # What the handlers and the calls share.

    @_built_once
    def library(self) -> Library:
        from retrod_memory.lessons.library import Library

        return Library(self.home.state, self.registry)

    @_built_once
    def memories(self) -> WorktreeMemories:
        from retrod_handlers.worktree_memory import WorktreeMemories

        return WorktreeMemories(
            self.library, self.staleness.given, self._follow_lessons, self.home.cache
        )

    @_built_once
    def outcomes(self) -> Outcomes:
        from retrod_handlers.distil.outcome import Outcomes

        return Outcomes(self.deps, self.memories, self.notices, self.staleness.learned)

    @_built_once
    def distiller(self) -> Distiller:
        from retrod_handlers.distil.distiller import Distiller
        from retrod_handlers.distil.reading import BatchReader

        return Distiller(self.db, BatchReader(self.deps, self.memories, self.outcomes), self.ledger)

    @_built_once
    def ledger(self) -> Ledger:
        from retrod_handlers.distil.model.budget import Ledger

        return Ledger(self.db, self._model_clock, self.home.state / "model-spend.json")

    @_built_once
    def backoff(self) -> Backoff:
        from retrod_handlers.distil.model.backoff import Backoff

        return Backoff(self.db, self._model_clock)

    @_built_once
    def _model_clock(self) -> Clock:
        from retrod_handlers.distil.model.clock import Clock

        return Clock(self.db)

    @_built_once
    def rules(self) -> PreventionRules:
        from retrod_handlers.retrospectives.prevention import PreventionRules

        return PreventionRules(self.library, self.staleness.given)

    @_built_once
    def commits(self) -> CommitStore:
        from retrod_handlers.commits.store import CommitStore

        return CommitStore(self.deps)

    @_built_once
    def bookmarks(self) -> Bookmarks:
        from retrod_handlers.sessions.bookmarks import Bookmarks

        return Bookmarks(self.db)

    @_built_once
    def dispatcher(self) -> Dispatcher:
        from retrod_services.delivery.dispatch import Dispatcher

        return Dispatcher(
            self.memories,
            self.recipients,
            self.evidence,
            self.tasks_of,
            self.staleness.unchecked,
            self.config.briefing_tokens,
        )

    # What one part asks of another.

    def context(self, project: Project) -> Context:
        return Context(project, self.registry.folder(project))

    def tasks_of(self, project: Project) -> Summary | None:
        from retrod_handlers.retrospectives import gold

        return gold.summary_for_agents(self.registry.folder(project))

    def follow(self, project: Project) -> None:
        if self._watcher:
            self._watcher.follow(project, follows_head=self.staleness.is_used_by(project))

    def follow_folder(self, folder: Path) -> None:
        if self._watcher:
            self._watcher.follow_folder(folder)

    def _follow_lessons(self, memory: Memory) -> None:
        if self._watcher:
            self._watcher.follow_lessons(memory)

    def publish_rules(self, project: Project) -> None:
        if project.state == "watched" and self.tasks_of(project):
            self.deps.submit(jobs.changed_tasks(project, []), jobs.insights(project, None))
