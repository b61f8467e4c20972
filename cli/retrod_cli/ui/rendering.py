"""Set up the templates and their filters. Every value is escaped: no filter returns markup."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import PurePath
from typing import Any, NamedTuple, get_args

import jinja2
from markupsafe import Markup

from retrod_cli import lesson_text
from retrod_cli.ui.events import EVENTS, JOBS
from retrod_common.glossary import MEANINGS
from retrod_common.text import count, printable
from retrod_memory.lessons.fields import repeats
from retrod_memory.lessons.vocabulary import LessonKind, Severity

_HUNK = re.compile(r"[^+-].{0,300}? @@(?: |$)")
_QUOTATION = re.compile(r'("[^"]*"|“[^”]*”)')
_IN_A_HUNK = {"+": "added", "-": "removed"}
_SHOWN_APART = ("time", "level", "event", "project", "root", "event_id", "exception", "kind")


MOST_POINTS = 100


def _as_text(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


def _evidence_lines(entry: dict[str, Any]) -> Iterator[tuple[str, str]]:
    """Each line, after the name of its style."""
    is_in_hunk, previous = False, ""
    for line in entry["text"].removeprefix(entry["title"] + "\n").splitlines():
        if entry["kind"] == "commit" and _HUNK.match(line):
            is_in_hunk = True
            yield "hunk", line
        elif is_in_hunk:
            yield _IN_A_HUNK.get(line[:1], ""), line
        else:
            yield "label" if line.endswith(":") and not previous else "", line
        previous = line


def _names(roots: Iterable[str]) -> dict[str, str]:
    """For each project's folder, as much of the end of its path as tells it from the others."""
    paths = {root: PurePath(root).parts for root in roots}
    ends = {root: [parts[-n:] for n in range(1, len(parts) + 1)] for root, parts in paths.items()}
    uses = Counter(end for each in ends.values() for end in each)
    return {
        root: str(PurePath(*next((end for end in each if uses[end] == 1), paths[root])))
        for root, each in ends.items()
    }


def _local(moment: float | str, form: str = "%Y-%m-%d %H:%M") -> str:
    if isinstance(moment, str):
        return datetime.fromisoformat(moment).astimezone().strftime(form)
    return datetime.fromtimestamp(moment).strftime(form)


def _figure(value: float) -> str:
    for size, suffix in ((1e6, "M"), (1e3, "k")):
        if value >= size:
            return f"{round(value / size, 1):g}{suffix}"
    return f"{round(value, 2):g}"


def _log_fields(record: dict[str, Any]) -> Iterator[tuple[str, str]]:
    for name, value in record.items():
        if name not in _SHOWN_APART and value not in (None, "", []):
            yield name, ", ".join(map(str, value)) if isinstance(value, list) else str(value)


class Dot(NamedTuple):
    across: str
    down: str
    name: str
    value: float
    is_regression: bool


class Chart(NamedTuple):
    dots: list[Dot]
    ticks: list[tuple[str, float]]
    """How far down each line of the grid is, and its value."""


def _plot(series: dict[str, Any]) -> Chart:
    """Place a series of two points or more. Positions are percentages, so text keeps its size."""
    points = series["points"][-MOST_POINTS:]
    top = _round_up(max(point["y"] for point in points))

    def down(value: float) -> str:
        return f"{100 - 100 * max(value, 0) / top:.2f}%"

    def across(place: int) -> str:
        return f"{100 * place / (len(points) - 1):.2f}%"

    dots = [
        Dot(across(place), down(point["y"]), point["x"], point["y"], point["regression"])
        for place, point in enumerate(points)
    ]
    return Chart(dots, [(down(value), value) for value in (0, top / 2, top)])


def _round_up(value: float) -> float:
    """Round up to a number whose half is round too."""
    if value <= 1:
        return 1
    unit = 10.0 ** math.floor(math.log10(value))
    return next(unit * step for step in (1, 2, 4, 6, 8, 10) if unit * step >= value)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("retrod_cli.ui"),
    autoescape=True,
    finalize=_as_text,
    auto_reload=False,
    trim_blocks=True,
    lstrip_blocks=True,
)
TEMPLATES.globals.update(KINDS=get_args(LessonKind), SEVERITIES=get_args(Severity))
TEMPLATES.globals.update(EVENTS=EVENTS, JOBS=JOBS, MEANINGS=MEANINGS)
TEMPLATES.tests.update(titled=lambda lesson: not repeats(lesson["title"], lesson["text"]))
TEMPLATES.filters.update(
    counted=count,
    figure=_figure,
    plot=_plot,
    split_at_quotations=_QUOTATION.split,
    times=lambda row, when: sum(kind[when] for kind in row["mistakes"].values()),
    evidence_lines=_evidence_lines,
    local=_local,
    log_fields=_log_fields,
    names=_names,
    number="{:,}".format,
    written=lesson_text.written,
)
