"""Read a project's past, and have a model or an agent draw lessons from it."""

from collections.abc import Generator
from typing import Any

import msgspec

from retrod_common.errors import RetrodError
from retrod_daemon.api import Caller, evidence, health, model, projects
from retrod_daemon.app import Core
from retrod_handlers.distil.model.settings import Settings
from retrod_memory.projects import Project

_PROGRESS_SECONDS = 0.3
_SHOWN = 5
# Claude Code puts a longer result of a tool in a file.
_AGENTS_ROOM = 45_000


def read(
    core: Core, folder: str, since: float | None = None
) -> Generator[dict[str, int], None, dict[str, Any]]:
    """Read the project's tasks, sessions and history. No model is called."""
    project = _watched(projects.register(core, folder))
    core.spool_consumer.drain()
    for job in core.queue.failing():
        if job.project == project.id:
            core.queue.revive(job)
    first_job = core.queue.last_id() + 1
    project = core.registry.update(project, has_learned=True)
    core.submit(*core.handlers.learn(core.context(project), since))
    core.scan(project)
    while not core.wait_for_jobs(_PROGRESS_SECONDS, project):
        yield core.queue.progress(project.id, first_job)
    lines = evidence.best_lines(core, project, since=since or 0)
    failures = [line for line in lines if line.kind == "failure"][:_SHOWN]
    return {
        "project": project.path,
        "retrospectives": core.tasks_of(project),
        "read": core.evidence.totals(project.id, since or 0),
        "failures": [line.shown.about | {"sessions": line.occasions} for line in failures],
        "pending": core.evidence.count(project.id),
        "candidates": [line.shown for line in lines[:_SHOWN]],
        "problems": health.problems(core, project.id),
        "next": health.next_step(core, folder),
    }


def quote(
    core: Core, caller: Caller, settings: dict[str, Any], since: float
) -> dict[str, Any] | None:
    """What having this model read everything would send. None if there is nothing to send."""
    project = _watched(projects.require(core, caller.folder))
    return core.model.distiller.quote(
        project, msgspec.convert(settings, Settings), caller.hub, since
    )


def begin_call(
    core: Core, caller: Caller, settings: dict[str, Any], pid: int, since: float, room: int
) -> Any:
    """The next request, paid for, for the caller to send. None if done, and "busy" for not yet."""
    from retrod_handlers.distil.distiller import PaidCall
    from retrod_handlers.distil.model.backoff import describe

    project, distiller = _watched(projects.require(core, caller.folder)), core.model.distiller
    if core.is_capture_blocked():
        raise RetrodError("config.yaml has a mistake, or has just changed. Run: retrod status")
    if distiller.reading.batches.is_held_by_another(project.id, pid):
        return "busy"
    chosen = msgspec.convert(settings, Settings)
    if not (planned := distiller.plan(project, chosen, caller.hub, since=since, room=room)):
        core.finish_own_jobs(project)
        return None
    if not isinstance(ticket := distiller.begin(project, planned, pid), PaidCall):
        step = f"To go on, run `retrod learn` tomorrow, or first: {model.RAISE_BUDGET}"
        raise RetrodError(f"{describe('budget', ticket.cause)} {step}")
    reads = sorted({line.kind for line in planned.prompt.lines})
    request = planned.request._asdict() | {"settings": None}
    return {
        "ticket": ticket,
        "request": request,
        "reads": reads,
        "tokens": planned.tokens,
        "smaller": planned.smaller,
    }


def finish_call(
    core: Core, caller: Caller, settings: dict[str, Any], ticket: list[int], reply: list[Any]
) -> dict[str, Any]:
    from retrod_handlers.distil.distiller import PaidCall
    from retrod_handlers.distil.model.exchange import ModelReply

    project, chosen = projects.require(core, caller.folder), msgspec.convert(settings, Settings)
    return core.model.distiller.finish(
        project, chosen, PaidCall(*ticket), ModelReply(*reply), caller.hub
    )._asdict()


def next_batch(core: Core, caller: Caller, known: list[str]) -> str:
    """The next prompt for an agent, without the instructions that it has had."""
    from retrod_handlers.distil.batch import instructions

    if not known:
        for _ in read(core, caller.folder):
            pass
    project, reading = _watched(projects.require(core, caller.folder)), core.model.distiller.reading
    if not (prompt := reading.next_prompt(project, _AGENTS_ROOM, caller.hub, for_agent=True)):
        return "Nothing is pending."
    batch = reading.batches.hand_out(project.id, "agent", prompt.batch)
    new = [name for name in prompt.instructions if name not in known]
    had = msgspec.json.encode([*known, *new]).decode()
    return (
        f"{instructions(new)}\n{prompt.data}\n\nAnswer with one `capture` call whose `batch` is"
        f' "{batch}", even if you found nothing. Then call `pending` with `known`: {had}.'
    )


def answer_batch(
    core: Core, caller: Caller, batch: object, answer: dict[str, Any]
) -> dict[str, Any]:
    from retrod_handlers.distil.answer import Answer

    project, reading = _watched(projects.require(core, caller.folder)), core.model.distiller.reading
    handed_out = reading.batches.get(project.id, batch)
    if handed_out is None or handed_out.author != "agent":
        raise RetrodError("That batch has been answered, or was never given. Call `pending`.")
    checked = msgspec.to_builtins(msgspec.convert({"memories": []} | answer, Answer))
    reply = reading.apply(project, handed_out._replace(answer=checked), caller.hub)
    core.finish_own_jobs(project)
    return {key: value for key, value in reply.items() if key != "resolved"} | {"ok": True}


def _watched(project: Project) -> Project:
    if project.state != "watched":
        step = "retrod resume" if project.state == "paused" else "retrod watch"
        raise RetrodError(f"{project.root} is {project.state}. To learn from it, first run: {step}")
    return project
