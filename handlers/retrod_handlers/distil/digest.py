"""Choose the evidence that is worth a model's reading, and write it as numbered lines."""

import re
import time
from collections import Counter, defaultdict
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import groupby

from retrod_common.git import HASH
from retrod_common.text import clip, clip_middle, clip_start, flat
from retrod_handlers.evidence.entry import LONGEST_TITLE, Evidence
from retrod_handlers.evidence.kinds import KINDS
from retrod_memory.lessons.model import Lesson

_LONGEST_IN_FULL = 4000
_LONGEST_EPISODE = 1400
_LONGEST_STEP = 50
_PLENTY_SAID = 180_000
_LONGEST_OF_PLENTY = 200
_REVIEWS_OF_PLENTY = 40
_MARKS = {"": "", "lesson": "[needs a reason] ", "severe": "[needs a severe lesson] "}


class DigestLine:
    """Entries that are the same words, error or change. At least one of them is pending."""

    def __init__(self, entries: list[Evidence]) -> None:
        self.entries = entries
        self.pending = [entry for entry in entries if entry.state == "pending"]
        self.kind = entries[0].kind
        self.longest = LONGEST_TITLE
        self.occasions = occasions(entries)
        self.shown = _best_remedy(entries) if self.kind == "failure" else self.pending[0]

    @property
    def is_whole(self) -> bool:
        """Whether it must be answered, and so is shown in full."""
        return KINDS[self.kind].shown == "whole" or self.shown.requires == "severe"

    @property
    def text(self) -> str:
        entry = self.shown
        if self.is_whole or KINDS[self.kind].shown == "excerpt":
            text = in_full(entry, _LONGEST_IN_FULL if self.is_whole else _LONGEST_EPISODE)
            return _MARKS[entry.requires] + re.sub(r"\n+", "\n  ", text)
        times = f"({self.occasions} sessions) " if self.occasions > 1 else ""
        after = _shortened(entry.about.get("after", "")) if self.occasions == 1 else ""
        line = times + clip_middle(entry.title, self.longest)
        return flat(f"{line} [after: {after}]" if after else line)

    @property
    def heading(self) -> str:
        """What it has in common with the lines around it."""
        if self.kind == "said":
            return f"# {day(self.shown.when)} {self.shown.occasion}"
        return f"# {day(self.shown.when)[:7]}" if self.kind == "commit" else ""


def occasions(entries: Iterable[Evidence]) -> int:
    """In how many independent sessions or commits these came up. A copied commit counts once."""
    return len({(entry.kind == "commit" and entry.key) or entry.occasion for entry in entries})


def cited(entries: Iterable[Evidence], lessons: Iterable[Lesson]) -> set[str]:
    """The ids of the commit entries that these lessons cite, by a full hash or a short one."""
    names = (each.get("commit", "").lower() for lesson in lessons for each in lesson.evidence)
    hashes = tuple(filter(HASH.fullmatch, names))
    commits = (entry for entry in entries if entry.kind == "commit")
    return {entry.id for entry in commits if any(c.startswith(hashes) for c in entry.commits)}


def select(
    groups: Iterable[list[Evidence]], without: Container[str] = ()
) -> tuple[list[DigestLine], list[DigestLine]]:
    """The lines to read, in order, and those to pass over. A first failure waits for a second."""
    by_kind = defaultdict(list)
    left = ([entry for entry in group if entry.id not in without] for group in groups)
    for line in (
        DigestLine(each) for each in left if any(entry.state == "pending" for entry in each)
    ):
        if line.kind != "failure" or line.occasions > 1:
            by_kind[line.kind].append(line)
    chosen, passed_over = [], _thin_out(by_kind["said"])
    for kind, treatment in KINDS.items():
        lines = sorted(by_kind[kind], key=worth, reverse=True)
        most = max(treatment.most_read or len(lines), sum(line.is_whole for line in lines))
        chosen += _in_order_of_time(lines[:most]) if kind in ("said", "commit") else lines[:most]
        passed_over += lines[most:]
    return chosen, passed_over


def render(numbered: Sequence[tuple[int, DigestLine]]) -> Iterator[str]:
    """The lines of one kind, under headings that give their date."""
    for heading, group in groupby(numbered, key=lambda pair: pair[1].heading):
        if heading:
            yield " ".join(heading.split()[:2])
        yield from (f"{number} {line.text}" for number, line in group)


def in_full(entry: Evidence, limit: int) -> str:
    text = entry.text if entry.title[:80] in entry.text[:400] else f"{entry.title}\n{entry.text}"
    return clip_middle(text, limit)  # An episode ends with what was found.


def day(when: float) -> str:
    return time.strftime("%Y-%m-%d", time.localtime(when))


def worth(line: DigestLine) -> tuple[object, ...]:
    # A failure that was got past teaches more than one that a test merely logs.
    remedied = sum(bool(entry.about.get("worked")) for entry in line.entries)
    return line.is_whole, line.occasions + 3 * remedied, line.shown.score, line.shown.when


def _thin_out(said: list[DigestLine]) -> list[DigestLine]:
    """Of very many lines, shorten the long ones, and take out and return older reviewers' words."""
    if sum(len(line.text.encode()) for line in said) <= _PLENTY_SAID:
        return []
    for line in said:
        line.longest = _LONGEST_OF_PLENTY
    reviews = [line for line in said if line.shown.about.get("by") == "reviewer"]
    older = set(sorted(reviews, key=worth, reverse=True)[_REVIEWS_OF_PLENTY:])
    said[:] = [line for line in said if line not in older]
    return list(older)


def _shortened(step: str) -> str:
    """Keep the start of a command, which names it, and the end of a remark, which asks."""
    return (clip_start if step.startswith("…") else clip)(step, _LONGEST_STEP)


def _in_order_of_time(lines: list[DigestLine]) -> list[DigestLine]:
    """Sort lines by time, keeping each session together although sessions overlap."""
    lines = sorted(lines, key=lambda line: line.shown.when)
    starts: dict[str, int] = {}
    for line in lines:
        starts.setdefault(line.shown.occasion, len(starts))
    return sorted(lines, key=lambda line: starts[line.shown.occasion])


def _best_remedy(failures: list[Evidence]) -> Evidence:
    """The failure whose remedy worked most often, and skips no check."""
    worked = Counter(each.about["worked"] for each in failures if each.about.get("worked"))
    return max(
        reversed(failures),
        key=lambda each: (not each.about.get("skips_check"), worked[each.about.get("worked", "")]),
    )
