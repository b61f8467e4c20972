"""Commands that start and stop the daemon, and look at its queue and its log."""

import json
import os
from collections import deque
from datetime import datetime
from typing import Any

import click

from retrod_cli.app import App, command, common_options, count, printable, table
from retrod_cli.log_reader import LEVELS, Filter, LogReader, duplicates_of
from retrod_common import glossary
from retrod_daemon import calls

_ids = click.argument("ids", nargs=-1, type=click.IntRange(1, 2**62))
_COLOURS = {"warning": "yellow", "error": "red", "critical": "red"}


@command("retrod run")
def run(app: App) -> None:
    """Run the daemon in the foreground."""
    from retrod_cli.install import plugins
    from retrod_daemon import daemon

    plugins.refresh(app.home)
    daemon.run(app.home)


@command("retrod start")
def start(app: App) -> None:
    """Start the daemon in the background, and return when it is ready."""
    from retrod_cli.install import lifecycle

    pid = lifecycle.start(app.home)
    app.show({"running": True, "pid": pid}, f"The daemon is running (pid {pid}).")


@command("retrod stop")
def stop(app: App) -> None:
    """Stop the daemon once its running jobs are done."""
    from retrod_cli.install import lifecycle

    pid = lifecycle.stop(app.home)
    said = f"Stopped the daemon (pid {pid})." if pid else "The daemon was not running."
    app.show({"running": False, "stopped": pid}, said)


@command("retrod wait --timeout 30")
@click.option("--timeout", type=click.FloatRange(0, 1e6), metavar="S", help="Fail after S seconds.")
def wait(app: App, timeout: float | None) -> None:
    """Look for new work, and return when all of it is done."""
    queue = app.call(calls.queue_wait(timeout=timeout), patience=timeout and timeout + 30)
    dead = f" {count(queue['dead'], 'job has', 'jobs have')} failed. To see why: retrod queue list"
    app.show({"queue": queue}, "Up to date." + (dead if queue["dead"] else ""))


@click.group(epilog="\b\nExample:\n  retrod queue list")
@common_options
def queue() -> None:
    """Show, retry or drop the daemon's jobs. A dead job is one that failed every attempt."""


@command("retrod queue list --dead", "list")
@click.option("--dead", is_flag=True, help="Only jobs that have used up their attempts.")
@click.option("-n", "limit", type=click.IntRange(1, 10**9), default=200, help="At most this many.")
def list_jobs(app: App, dead: bool, limit: int) -> None:
    """List the jobs that are dead, running or waiting."""
    jobs = app.call(calls.queue_jobs(["dead"] if dead else ["dead", "running", "waiting"], limit))
    columns = ("id", "state", "kind", "attempts", "root", "error")
    rows = [[job[column] if job[column] is not None else "" for column in columns] for job in jobs]
    lines = table([column.upper() for column in columns], rows) if jobs else ["No jobs."]
    app.show(jobs, *lines, *glossary.legend(job["state"] for job in jobs))


@command("retrod queue retry 41")
@_ids
@click.option("--all", "everything", is_flag=True, help="Every dead or failing job.")
def retry(app: App, ids: tuple[int, ...], everything: bool) -> None:
    """Give jobs a fresh set of attempts, starting now."""
    jobs = app.call(calls.queue_retry(ids=_chosen(ids, everything)))
    app.show(jobs, f"{count(len(jobs), 'job')} will run again.")


@command("retrod queue drop 41")
@_ids
@click.option("--all", "everything", is_flag=True, help="Every dead job.")
def drop(app: App, ids: tuple[int, ...], everything: bool) -> None:
    """Give up on jobs for good."""
    jobs = app.call(calls.queue_drop(ids=_chosen(ids, everything)))
    app.show(jobs, f"Dropped {count(len(jobs), 'job')}.")


def _chosen(ids: tuple[int, ...], everything: bool) -> list[int] | None:
    if bool(ids) == everything:
        raise click.UsageError("Give job ids from `retrod queue list`, or --all.")
    return list(ids) or None


for subcommand in (list_jobs, retry, drop):
    queue.add_command(subcommand)


@command("retrod logs -f --level warning")
@click.option("-f", "--follow", is_flag=True, help="Keep printing new lines.")
@click.option(
    "-n", "--lines", type=click.IntRange(0, 10**9), default=200, help="Past lines to show."
)
@click.option("-l", "--level", type=click.Choice(LEVELS, False), default="debug", help="At least.")
@click.option("--event", metavar="GLOB", help="By event name, such as 'job.*'.")
@click.option("--id", "trace", metavar="ID", help="One hook event or job, and all that it led to.")
@click.option("--project", metavar="PATH", help="One project, by folder or id.")
@click.option("--grep", metavar="TEXT", help="Lines that contain this text.")
def logs(app: App, follow: bool, lines: int, project: str | None, **criteria: Any) -> None:
    """Show the log."""
    if project and os.path.isdir(project):
        project = app.call(calls.projects_identify(os.path.abspath(project)))
    duplicates = duplicates_of(criteria["trace"], app.home.log) if criteria["trace"] else []
    wanted = Filter(project=project, duplicates=duplicates, **criteria)
    reader = LogReader(app.home.log)
    for record in deque(filter(wanted, reader.past()), lines):
        _print(app, record)
    if follow:
        for record in filter(wanted, reader.future()):
            _print(app, record)


def _print(app: App, record: dict[str, Any]) -> None:
    if app.as_json:
        click.echo(json.dumps(record))
        return
    when = datetime.fromisoformat(record.pop("time")).astimezone().strftime("%b %d %H:%M:%S")
    level, name, trace = record.pop("level"), record.pop("event"), record.pop("exception", "")
    fields = " ".join(f"{key}={_quoted(value)}" for key, value in record.items())
    heading = click.style(f"{level:7} {name:17}", fg=_COLOURS.get(level), bold=True)
    click.echo(f"{click.style(when, dim=True)} {heading} {printable(fields)}")
    if trace:
        click.echo(printable(trace))


def _quoted(value: object) -> str:
    is_bare = isinstance(value, str) and value.split() == [value]
    return str(value) if is_bare else json.dumps(value, ensure_ascii=False)
