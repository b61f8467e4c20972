"""The job that has the background model read a project's evidence, and when it is worth a call."""

import shutil
import time
from collections.abc import Callable
from pathlib import Path

from retrod_common import files
from retrod_common.logs import log
from retrod_common.times import DAY, HOUR
from retrod_handlers import jobs
from retrod_handlers.contract import Context, Effect, HandlerDeps
from retrod_handlers.distil.batch_store import DAEMON
from retrod_handlers.distil.distiller import Distiller, PaidCall, PlannedCall
from retrod_handlers.distil.model import call
from retrod_handlers.distil.model.backoff import Backoff
from retrod_handlers.distil.model.exchange import ModelReply, failure
from retrod_handlers.distil.model.settings import ATTEMPTS, Settings
from retrod_handlers.distil.reading import TooSmall
from retrod_memory.projects import Project, Registry
from retrod_queue.jobs import Job
from retrod_queue.queue import Queue

# Each call repeats the instructions and all that is known, so evidence waits until the sessions
# behind it have earned that. A project starts with some credit, and so learns quickly at first.
TOKENS_PER_SESSION = 1_000
_MOST_CREDIT = 6_000
_LONGEST_WAIT = 3 * DAY
_LOOK_SECONDS = 5


class BackgroundModel:
    kind = "distil"

    def __init__(
        self,
        deps: HandlerDeps,
        registry: Registry,
        queue: Queue,
        distiller: Distiller,
        backoff: Backoff,
        settings: Callable[[], Settings],
        folder: Path,
    ) -> None:
        self.distiller = distiller
        self.backoff = backoff
        self.settings = settings
        self._deps, self._registry, self._queue, self._folder = deps, registry, queue, folder
        self._batches = distiller.reading.batches
        self._adopted = settings()
        self._next_look = self._next_round = 0.0
        self._rooms: dict[Settings, int] = {}
        """The bytes to send to a model whose window has proved smaller than its settings say."""
        # A command that stands in for the daemon may come upon a job, and must not spend.
        self._may_call = False

    def prune(self, context: Context, now: float) -> None:
        self.distiller.reading.expire(context.project, now)

    def queue_due(self, *, at_once: bool = False) -> None:
        """Queue a job for each project that has more to read. Cheap enough for every event."""
        self.adopt_settings()
        now, grown = time.monotonic(), self._deps.evidence.grown
        if not self._adopted.enabled or not (at_once or now >= self._next_look):
            return
        self._may_call, self._next_look = True, now + _LOOK_SECONDS
        if at_once or now >= self._next_round:
            self._next_round = now + HOUR
            grown.update(project.id for project in self._registry.all())
        if not grown or self.backoff.is_on():
            return
        # Evidence that is still being gathered would be sent in two parts.
        lanes = self._queue.busy_lanes(self._queue.last_id())
        lanes -= {(job.project, job.lane) for job in self._queue.failing()}
        busy = set() if at_once else {project for project, _ in lanes}
        for project in self._registry.all():
            if project.id in grown and project.id not in busy:
                grown.discard(project.id)
                if project.state == "watched":
                    self._deps.submit(jobs.distil(project))

    def adopt_settings(self) -> None:
        """Act at once on a change, whether a command or an editor made it."""
        old = self._adopted
        new = self._adopted = self.settings()
        if new == old:
            return
        is_other_model = (old.provider, old.url, old.name) != (new.provider, new.url, new.name)
        if old.enabled and (is_other_model or not new.enabled):
            self._cancel_calls()
        if is_other_model or new.timeout_seconds > old.timeout_seconds or new.window > old.window:
            self._batches.forget_attempts()
        self.backoff.end()
        self._next_look = self._next_round = 0

    def stop(self) -> None:
        if self._may_call:
            self._may_call = False
            self._cancel_calls()

    def run(self, job: Job, context: Context) -> Effect | None:
        """Call the model until it has read all that is due, or cannot go on."""
        project_id, is_begun, useless = context.project.id, False, 0
        while project := self._if_ready(project_id):
            settings = self.settings()
            try:
                reply = self._call_if_due(project, settings, is_begun)
            except TooSmall as error:
                self._rooms.pop(settings, None)
                reply = failure("setup", error)
            except OSError as error:
                log.exception("model.step_failed")
                reply = failure("setup", error)
            if reply is None:
                return None
            is_begun, useless = True, useless + 1 if reply.trouble == "bad reply" else 0
            if self._may_call and settings == self.settings():
                self._back_off_after(reply)
            # Several in a row say more about the model than about the evidence.
            if useless >= ATTEMPTS and self.distiller.plan(project, settings):
                self.backoff.begin("bad reply", reply.cause)
        self._deps.evidence.grown.add(project_id)
        return None

    def _if_ready(self, project_id: str) -> Project | None:
        project = self._registry.get(project_id)
        is_on = self._may_call and self.settings().enabled and not self.backoff.is_on()
        is_free = not self._batches.is_held_by_another(project_id, DAEMON)
        is_watched = project and project.state == "watched" and project.is_there
        return project if is_on and is_free and is_watched else None

    def _call_if_due(
        self, project: Project, settings: Settings, is_begun: bool
    ) -> ModelReply | None:
        if not (
            planned := self.distiller.plan(project, settings, room=self._rooms.get(settings, 0))
        ):
            return None
        credit = self._batches.credit(project.id)
        shown = (entry for line in planned.prompt.lines for entry in line.pending)
        earned = TOKENS_PER_SESSION * len({entry.about.get("session") for entry in shown} - {None})
        left = (_MOST_CREDIT if credit is None else credit) + earned - planned.tokens
        is_paid_for = (earned > 0 and left >= 0) or (credit is None and project.has_learned)
        if not (is_begun or is_paid_for or self._cannot_wait(project, planned)):
            return None
        ticket = self.distiller.begin(project, planned, DAEMON)
        if not isinstance(ticket, PaidCall):
            return ticket
        files.make_private_folder(folder := self._folder / project.id)
        reply = call.ask(planned.request._replace(folder=folder))
        if reply.trouble == "overflow":
            self._rooms[settings] = planned.smaller
        elif not reply.trouble:
            self._batches.set_credit(project.id, max(-_MOST_CREDIT, min(left, _MOST_CREDIT)))
        return self.distiller.finish(
            self._registry.get(project.id) or project, settings, ticket, reply
        )

    def _cannot_wait(self, project: Project, planned: PlannedCall) -> bool:
        prompt, since = planned.prompt, self._deps.evidence.waiting_since(project.id)
        is_old = since is not None and time.time() - since > _LONGEST_WAIT
        return is_old or prompt.is_full or any(line.is_whole for line in prompt.lines)

    def _back_off_after(self, reply: ModelReply) -> None:
        if reply.trouble in (None, "bad reply", "refused", "overflow"):
            self.backoff.end()
        elif reply.trouble == "budget":
            self.backoff.begin("budget", reply.cause, self.distiller.ledger.spend().seconds_left)
        elif reply.trouble:
            self.backoff.begin(reply.trouble, reply.cause, reply.retry_after or 0)

    def _cancel_calls(self) -> None:
        """End the calls in progress, if there are any."""
        shutil.rmtree(self._folder, ignore_errors=True)
