"""The `status` command, and the next step that bare `retrod` gives."""

from collections.abc import Iterator
from typing import Any

from retrod_cli.app import App, command, count, table
from retrod_common import glossary
from retrod_daemon import calls
from retrod_daemon.api import own_hub

_WORK = {
    "spooled": ("new event", "new events"),
    "waiting": ("job waiting", "jobs waiting"),
    "running": ("job running", "jobs running"),
    "dead": ("job failed", "jobs failed"),
}


@command("retrod status --json")
def status(app: App) -> None:
    """Show the daemon, the model, the projects and anything wrong."""
    report = _report(app)
    daemon = report["daemon"]
    work = [count(n, *_WORK[state]) for state, n in report["queue"].items() if n]
    lines = [
        f"Daemon: running (pid {daemon['pid']})" if daemon["running"] else "Daemon: not running",
        "Queue:  " + (", ".join(work) or "empty"),
        *describe_model(report["model"]),
    ]
    if projects := report["projects"]:
        rows = [(each["root"], each["state"], each["proposals"] or "-") for each in projects]
        lines += ["", *table(("PROJECT", "STATE", "PROPOSALS"), rows)]
        lines += glossary.legend(each["state"] for each in projects)
        if any(each["proposals"] for each in projects):
            lines.append("To decide on proposals, run in their project: retrod review")
    app.show(report, *lines, *describe_problems(report["problems"]))


def describe_model(model: dict[str, Any]) -> Iterator[str]:
    through = model["url"] if model["provider"] == "openai" else model["provider"]
    if model["enabled"]:
        yield f"Model:  {model['name']} through {through}, drawing lessons in the background"
    else:
        yield "Model:  off, so lessons are drawn only when you ask: retrod learn"
    if model["enabled"] or model["calls"]:
        made = "{calls:,} of {daily_calls:,} calls".format_map(model)
        tokens = "{tokens:,} of {daily_tokens:,} tokens".format_map(model)
        seconds = model["renews_in_seconds"]
        renewal = f"; renews in {seconds / 3600:.1f} h" if seconds else ""
        yield f"Today:  {made}, {tokens}{renewal}"


def describe_problems(problems: list[dict[str, Any]]) -> Iterator[str]:
    if problems:
        yield ""
    for problem in problems:
        yield f"! {problem['what']}"
        if problem["fix"]:
            yield f"  Run: {problem['fix']}"


def show_next_step(app: App) -> None:
    faults = [problem for problem in _report(app)["problems"] if problem["is_fault"]]
    step = faults[0] if faults else app.call(calls.health_next_step(app.folder))
    fix = step["fix"] or "retrod status"
    if app.is_terminal:
        fix = fix.removesuffix(
            " --distil"
        )  # There, `learn` offers that, and asks before it spends.
    app.show({"why": step["what"], "next": fix}, step["what"], f"Next: {fix}")


def _report(app: App) -> Any:
    from retrod_cli.install.checks import quick

    report = app.call(calls.health_status(own_hub()))
    report["problems"][:0] = quick(app.home, report)
    return report
