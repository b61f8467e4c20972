"""The command that shows the time spent on each project."""

import sys
from datetime import date, datetime, timedelta
from typing import Any

import click

from retrod_cli.app import App, Date, command, printable, table
from retrod_common.text import flat
from retrod_daemon import calls

_USUAL_DAYS = 7
_DAY = Date(["%Y-%m-%d", "%Y/%m/%d"])
_TIMES = ("human", "agent", "idle", "shared")

TimesheetRow = dict[str, Any]


@command("retrod timesheet --since 2026-05-01 --until 2026-05-31 --csv")
@click.option("--since", type=_DAY, help="The first day. By default, a week is shown.")
@click.option("--until", type=_DAY, help="The last day. By default, today.")
@click.option("--all-projects", is_flag=True, help="Every project, not only this one.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, with decimal hours.")
def timesheet(
    app: App, since: datetime | None, until: datetime | None, all_projects: bool, as_csv: bool
) -> None:
    """Show human, agent and idle time per day."""
    from retrod_services.reports import timesheet

    if as_csv and app.as_json:
        raise click.UsageError("Give either --csv or --json.")
    first, last = _days(since, until)
    start, end = timesheet.reach(first, last)
    activity = app.call(
        calls.timesheet_activity(root=app.folder, since=start, until=end), patience=None
    )
    for problem in activity["unreadable"]:
        click.echo(
            printable(f"{problem}, so its time is missing. Check its permissions."), err=True
        )
    rows = timesheet.rows(activity["worked"], first, last)
    rows = [row for row in rows if all_projects or row["root"] == activity["root"]]
    if as_csv:
        _write_csv(rows)
        return
    counted = [*(f"{name}_seconds" for name in _TIMES), "commits"]
    total = {key: sum(row[key] for row in rows) for key in counted}
    report = {"since": str(first), "until": str(last), "days": rows, "total": total}
    nothing = f"No work from {first} to {last}. To look further, give --since or --all-projects."
    app.show(report, *(_timesheet_table(rows, total) if rows else [nothing]))


def _days(since: datetime | None, until: datetime | None) -> tuple[date, date]:
    if any(given and not 1970 <= given.year < 3000 for given in (since, until)):
        raise click.UsageError("Give a date from 1970 to 2999, such as 2026-05-01.")
    last = until.date() if until else date.today()
    first = since.date() if since else last - timedelta(_USUAL_DAYS - 1)
    if first > last:
        raise click.UsageError(f"--since {first} is after the last day, {last}.")
    return first, last


def _timesheet_table(rows: list[TimesheetRow], total: TimesheetRow) -> list[str]:
    times = _TIMES if total["shared_seconds"] else _TIMES[:-1]
    names = {row["root"]: row["project"] for row in rows}
    label = "project" if len(set(names.values())) == len(names) else "root"
    cells = [
        [row["date"], row[label], *(_clock(row[f"{t}_seconds"]) for t in times), row["commits"]]
        for row in (*rows, total | {"date": "Total", label: ""})
    ]
    lines = table(("DATE", "PROJECT", *map(str.upper, times), "COMMITS"), cells)
    if total["shared_seconds"]:
        lines += ["", "SHARED was billed to other projects that were active at the same time."]
    return lines


def _clock(seconds: int) -> str:
    hours, minutes = divmod((seconds + 30) // 60, 60)
    return f"{hours}:{minutes:02}"


def _write_csv(rows: list[TimesheetRow]) -> None:
    import csv

    writer = csv.writer(sys.stdout, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(["date", "project", "root", *(f"{name}_hours" for name in _TIMES), "commits"])
    for row in rows:
        hours = [round(row[f"{name}_seconds"] / 3600, 4) for name in _TIMES]
        names = _as_text(row["project"]), _as_text(row["root"])
        writer.writerow([row["date"], *names, *hours, row["commits"]])


def _as_text(cell: str) -> str:
    """Quote a cell that starts like a formula, which a spreadsheet would run."""
    cell = printable(flat(cell))
    return f"'{cell}" if cell.startswith(("=", "+", "-", "@")) else cell
