"""The command that shows whether the lessons work, and what they cost."""

from collections.abc import Iterator
from datetime import datetime
from typing import Any

import click

from retrod_cli import completion
from retrod_cli.app import App, command, count, table
from retrod_cli.lesson_text import doubts, when_and_why
from retrod_daemon import calls

Data = dict[str, Any]

_MOST_ROWS = 20
_MOST_OFFERS = 10
_MOST_POINTS = 26
_MISTAKE_COLUMNS = {"before": "BEFORE", "after": "AFTER", "after_shown": "ONCE GIVEN"}
_BARS = "▁▂▃▄▅▆▇█"
_NO_CAUSE = "These are counts. They do not prove that a lesson was the cause."


@command("retrod stats k3xq")
@click.argument("name", metavar="[ID]", required=False, shell_complete=completion.any_lesson)
def stats(app: App, name: str | None) -> None:
    """Show whether what each lesson is about has stopped coming up."""
    if name:
        found = app.call(calls.stats_lesson(app.caller, name=name), patience=None)
        app.show(found, *_lesson(found))
    else:
        found = app.call(calls.stats_overview(app.caller, with_idle=app.as_json), patience=None)
        app.show(found, *_overview(found))


def _overview(found: Data) -> Iterator[str]:
    rows, total = found["lessons"], found["lesson_count"]
    yield f"{found['project']}: {count(found['sessions'], 'session')}, {count(total, 'lesson')}"
    if outcomes := sorted((row for row in rows if row["outcome"]), key=_most_repeated):
        yield ""
        for row in outcomes[:_MOST_ROWS]:
            yield f"{row['id']}  {row['title']}\n    {row['outcome']}"
        yield from _more(len(outcomes) - _MOST_ROWS)
        yield ""
    spent = f"{found['tokens_spent']:,} spent in {count(found['model_calls'], 'model call')}"
    yield f"Tokens: {found['tokens_injected']:,} given to agents, {spent}"
    yield from _trends(found["series"])
    if used := [row for row in rows if row["shown"] or row["mistakes"]]:
        yield from _usage(used[:_MOST_ROWS])
        yield from _more(len(used) - _MOST_ROWS)
    if unused := total - len(used):
        yield f"\nNot given yet: {count(unused, 'lesson')}."
    if outcomes or any(map(_mistakes, used)):
        yield f"\n{_NO_CAUSE}"
    if offered := [row for row in rows if row["offer"]]:
        yield "\nWorth rewording or forgetting:"
        for row in offered[:_MOST_OFFERS]:
            yield f"{row['id']}  {row['title']}"
            yield from (f"    {line}" for line in _offer(row["offer"]))
        yield from _more(len(offered) - _MOST_OFFERS)


def _lesson(row: Data) -> Iterator[str]:
    yield f"{row['id']}  {row['title']}"
    if row["outcome"]:
        yield row["outcome"]
    yield f"Given {count(row['shown'], 'time')}, in {count(row['shown_in_sessions'], 'session')}."
    yield from doubts(row)
    cells: list[tuple[object, ...]] = [
        ("sessions", row["sessions_before"], row["sessions_after"], "")
    ]
    for kind, counts in row["mistakes"].items():
        cells.append(("guarded calls" if kind == "guard" else f"the same {kind}", *counts.values()))
    yield ""
    yield from table((f"Learned {_day(row['since'])}", "BEFORE", "AFTER", "ONCE GIVEN"), cells)
    yield _NO_CAUSE if row["mistakes"] else "No error or stopped call is linked to it."
    yield from _trends(row["series"])
    if row["latest_showings"] or row["latest_mistakes"]:
        yield ""
    yield from (f"given    {when_and_why(each)}" for each in row["latest_showings"])
    for each in row["latest_mistakes"]:
        yield f"{each['kind']:8} {_day(each['time'])} {' '.join(each['what'].split())[:100]}"
    if row["offer"]:
        yield ""
        yield from _offer(row["offer"])


def _most_repeated(row: Data) -> tuple[int, int]:
    return -row["seen"]["since"], -row["seen"]["before"]


def _mistakes(row: Data) -> list[Data]:
    return [each for kind, each in row["mistakes"].items() if kind != "guard"]


def _usage(rows: list[Data]) -> Iterator[str]:
    """A table of how often each lesson was given and, where that is known, its mistake made."""
    columns = _MISTAKE_COLUMNS if any(map(_mistakes, rows)) else {}

    def cells(row: Data) -> tuple[object, ...]:
        made = _mistakes(row)
        totals = (sum(each[key] for each in made) if made else "-" for key in columns)
        return row["id"], row["shown"], _day(row["last_shown"]), *totals, row["title"]

    also = ", and its mistake made before it existed, after, and once given" if columns else ""
    yield f"\nHow often each lesson was given{also}:"
    yield from table(("ID", "GIVEN", "LAST", *columns.values(), "TITLE"), list(map(cells, rows)))


def _trends(series: list[Data]) -> list[str]:
    rows = []
    for each in series:
        points = each["points"][-_MOST_POINTS:]
        low, high = min(0, *(p["y"] for p in points)), max(p["y"] for p in points)
        bars = "".join(_BARS[round(7 * (p["y"] - low) / (high - low or 1))] for p in points)
        worse = next((p["x"] for p in reversed(points) if p["regression"]), "")
        latest = f"{points[-1]['y']:,.2f}".removesuffix(".00")
        rows.append((f"{each['label']}, by {each['per']}", bars, latest, worse))
    header = ("", "TREND", "LATEST", "LAST GOT WORSE" if any(row[-1] for row in rows) else "")
    return ["", *table(header, rows)] if rows else []


def _offer(offer: Data) -> list[str]:
    return [offer["why"], "To reword it: {}   To forget it: {}".format(*offer["commands"])]


def _more(number: int) -> list[str]:
    return [f"And {number:,} more, which --json lists."] if number > 0 else []


def _day(time: float | None) -> str:
    return datetime.fromtimestamp(time).strftime("%Y-%m-%d") if time else "-"
