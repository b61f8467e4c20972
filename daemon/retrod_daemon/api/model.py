"""Turn the background model on and off, and report what it has spent."""

from typing import Any

import msgspec

from retrod_daemon.api import Problem, problem
from retrod_daemon.app import Core
from retrod_handlers.distil.model.settings import ATTEMPTS, Settings

RAISE_BUDGET = "retrod model --daily-calls N --daily-tokens N"
_RETRY = "retrod model retry"


def show(core: Core) -> dict[str, Any]:
    spend = core.ledger.spend()
    return msgspec.structs.asdict(settings(core)) | {
        "calls": spend.calls,
        "tokens": spend.tokens,
        "renews_in_seconds": round(spend.seconds_left) if spend.calls else None,
    }


def report(core: Core) -> dict[str, Any]:
    error = core.config_file.problem()
    found = [problem(str(error), is_fault=True)] if error else problems(core)
    return show(core) | {"problems": found, "is_daemon_running": core.is_daemon}


def configure(core: Core, changes: dict[str, Any]) -> dict[str, Any]:
    core.config_file.save_model(changes)
    core.model.adopt_settings()
    core.backoff.cut_short()
    return report(core)


def retry(core: Core) -> dict[str, Any]:
    core.backoff.cut_short()
    core.model.queue_due(at_once=True)
    core.wait_for_jobs(None)
    return report(core)


def problems(core: Core) -> list[Problem]:
    is_on = settings(core).enabled
    found = []
    if is_on and (held := core.backoff.trouble()):
        fix = RAISE_BUDGET if held[0] == "budget" else _RETRY
        found.append(problem(held[1], fix, is_fault=True))
    for project in core.registry.all() if is_on else []:
        if project.state == "watched" and (
            n := core.distiller.reading.batches.given_up(project.id)
        ):
            what = (
                f"{project.root}: after {ATTEMPTS} tries, the model has no usable answer for {n} of"
                " the entries of evidence. Type /remember in Claude Code, or choose another model."
            )
            found.append(problem(what))
    return found


def settings(core: Core) -> Settings:
    return core.config_file.model()


def has_unread(core: Core, project_id: str) -> bool:
    """Whether evidence waits that no model will read unless the person asks."""
    return not settings(core).enabled and core.evidence.waiting_since(project_id) is not None
