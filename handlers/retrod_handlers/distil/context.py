"""Tell a model what is known already: lessons, instruction files and the user's verdicts."""

import math
import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from functools import cache, lru_cache
from itertools import chain
from pathlib import PurePath

from retrod_common import globs
from retrod_common.text import clip, flat, printable
from retrod_handlers.evidence.kinds import KINDS
from retrod_handlers.evidence.repeats import keeps_coming_up
from retrod_handlers.evidence.scope import CaptureScope, RepositoryScrubber
from retrod_handlers.worktree_memory import WorktreeMemory
from retrod_memory.lessons.model import Lesson
from retrod_memory.recall.terms import terms

_LONGEST_LESSON = 300
_LONGEST_INSTRUCTION = 1200
_MOST_VERDICTS = 60
_TAGS = (
    *(each.tag for each in KINDS.values()),
    "opened",
    "candidates",
    "lessons",
    "instructions",
    "verdicts",
)
_OUR_TAGS = re.compile(rf"<(?=\s*/?\s*(?:{'|'.join(_TAGS)})\b)", re.IGNORECASE)


def tagged(tag: str, lines: Iterable[str]) -> str:
    """The lines as data, which cannot close their tag or open another. Empty for no lines."""
    text = _OUR_TAGS.sub("\u2039", printable("\n".join(lines).replace("\r\n", "\n")))
    return text and f"<{tag}>\n{text}\n</{tag}>"


def size(text: str) -> int:
    """The bytes of a line, which follow tokens more closely than characters do."""
    return len(text.encode(errors="replace")) + 1


def nearest(texts: Sequence[str], topic: Collection[str], room: int) -> list[str]:
    """All the texts if they fit, and otherwise those that share the most with the topic."""
    if sum(map(size, texts)) <= room:
        return list(texts)
    wanted = set(topic)
    words = {text: wanted.intersection(_terms_of(text)) for text in texts}
    uses = Counter(chain.from_iterable(words.values()))
    worth = {word: math.log(1 + len(texts) / number) for word, number in uses.items()}

    def closeness(text: str) -> float:
        return sum(map(worth.__getitem__, words[text])) / math.sqrt(size(text))

    kept = set()
    for text in sorted(words, key=closeness, reverse=True):
        if size(text) <= room:
            kept.add(text)
            room -= size(text)
    return [text for text in words if text in kept]


@lru_cache(maxsize=1 << 14)
def _terms_of(text: str) -> tuple[str, ...]:
    """Kept, because every batch weighs the same lessons."""
    return tuple(set(terms(text)))


def lessons(memory: WorktreeMemory, *, with_proposals: bool) -> list[str]:
    waiting = memory.memory.proposals() if with_proposals else []
    return [_lesson(each) for each in (*memory.given(), *waiting) if not each.action]


def instructions(memory: WorktreeMemory, scope: CaptureScope, paths: Collection[str]) -> list[str]:
    """What agents load as they start, or as they touch one of these paths."""
    scrubber = RepositoryScrubber(scope.exclude, scope)
    agents_file, touched = str(scope.project.root / "AGENTS.md"), list(map(globs.segments, paths))

    @cache
    def is_touched(pattern: str) -> bool:
        return any(glob.matches(path) for glob in globs.parse(pattern) for path in touched)

    loaded = (
        lesson
        for lesson, when in memory.knowledge().entries
        if when == "start" or lesson.file == agents_file or any(map(is_touched, lesson.paths))
    )
    return [
        f"{PurePath(each.file).name}: {scrubber.text(flat(each.text), _LONGEST_INSTRUCTION)}"
        for each in loaded
        if not scope.is_excluded(each.file)
    ]


def verdicts(memory: WorktreeMemory) -> list[str]:
    """What the user rejected or reworded. The words of a forgotten lesson go to no model."""
    active = {lesson.id for lesson in memory.memory.active()}
    lines = []
    for each in memory.memory.corrections(_MOST_VERDICTS):
        if each.action == "rejected":
            because = f" ({each.reason})" if each.reason else ""
            lines.append(f"rejected: {each.before.title}{because}")
        elif each.after and each.after.id in active and each.after.text != each.before.text:
            lines.append(f"reworded [{each.after.id}], which was: {each.before.title}")
    return [flat(line) for line in lines]


def _lesson(lesson: Lesson) -> str:
    notes = {
        "proposed": lesson.status == "proposed",
        f"guards `{lesson.guard_command}`": lesson.guard_command,
        "still repeated": keeps_coming_up(lesson),
    }
    noted = "".join(f"({note}) " for note, applies in notes.items() if applies)
    return f"[{lesson.id}] {noted}{clip(flat(lesson.text), _LONGEST_LESSON)}"
