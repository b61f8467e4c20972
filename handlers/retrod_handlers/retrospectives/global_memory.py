"""Exchange rules with the Markdown file that projects share, once a person approves.

Our own lines are added to the file and taken back. Nothing else in it changes.
"""

import hashlib
import os
import re
import stat
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from retrod_common import files, markdown, worktree_files
from retrod_common.errors import BadFile
from retrod_common.logs import log
from retrod_common.text import count, flat
from retrod_handlers.contract import Context
from retrod_handlers.retrospectives.prevention import GLOBAL, MOST_RULES
from retrod_handlers.retrospectives.record import GoldStandard, Latest
from retrod_handlers.retrospectives.rules_file import rules_in
from retrod_memory import gate
from retrod_memory.lessons.capture import draft_of_memory
from retrod_memory.lessons.fields import Refused, quoted
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson
from retrod_memory.restatement import spelling

VARIABLE = "GLOBAL_DYNOS_MEMORY_PATH"
_RULES = "## Prevention Rules (shared by retrod)"
_TITLES = "## Gold Standards (shared by retrod)"


MOST_EACH_WAY = 15
_PUSHED_FILE = "pushed.json"
_LINE = re.compile(r"(?im)^[-* ]*(push|pull): *(\S.*)$")
_NOT_PLAIN = re.compile(r"[\[\]|\n]|```|://|\bwww\.")
# Paths, file names, identifiers, addresses and numbered tasks or tickets.
_PARTICULAR = re.compile(r"[`@\\_]|(?<!and)/|\w\.\w\w|[a-z][A-Z]|\w\(|[#-]\d")


def locate() -> Path | None:
    """Find the file. None when syncing is off. Raises BadFile."""
    if not (setting := os.environ.get(VARIABLE, "").strip()):
        return None
    if not os.path.isabs(path := os.path.expanduser(setting)):
        raise BadFile(setting, f"is a relative path. Set {VARIABLE} to an absolute one.")
    return Path(os.path.realpath(path))


def line_of(rule: Lesson) -> str:
    return f"[{rule.executor or 'all'}][{rule.category or 'general'}] {rule.text}"


def rule_in(line: str) -> Lesson | None:
    return next(iter(rules_in(f"{_RULES}\n{line}")), None) if "\n" not in line else None


def read(path: Path) -> "GlobalFile":
    """Read the file, which may be missing. Raises BadFile."""
    return GlobalFile(markdown.decode(worktree_files.read(path) or b"", path))


class GlobalFile:
    def __init__(self, text: str) -> None:
        self.text = text
        plain = text.removeprefix("\ufeff")
        self._folded = flat(plain.casefold())
        tagged = filter(None, map(rule_in, plain.splitlines()))
        self.rules = list({rule.id: rule for rule in (*rules_in(plain), *tagged)}.values())
        self._texts = {spelling(rule.text) for rule in self.rules}

    def has(self, line: str) -> bool:
        if rule := rule_in(line):
            return spelling(rule.text) in self._texts
        title = " ".join((line.rpartition(" (")[0] or line).casefold().split())
        return bool(re.search(rf"[-*|] {re.escape(title)}(?: [-*|(#]|$)", self._folded))

    def add(self, line: str) -> None:
        """Add a line to the list under our heading, which is made if it is missing."""
        newline = markdown.newline_of(self.text)
        heading = _RULES if (rule := rule_in(line)) else _TITLES
        ours = rf"(?m)^{re.escape(heading)} *\r?\n(?:\r?\n)?(?:- .*\n)*"
        if not (found := re.search(ours, self.text)):
            gap = newline * (1 if self.text.endswith("\n") else 2) if self.text else ""
            self.text += gap + heading + 2 * newline
        at = found.end() if found else len(self.text)
        self.text = f"{self.text[:at]}- {line}{newline}{self.text[at:]}"
        if rule:
            self._texts.add(spelling(rule.text))

    def remove(self, lines: Sequence[str]) -> None:
        for line in lines:
            self.text = re.sub(rf"(?m)^- {re.escape(line)}\r?(?:\n|\Z)", "", self.text, count=1)


def push(path: Path, lines: Sequence[str]) -> list[str]:
    """Add the lines that the file lacks, and return those."""
    added: list[str] = []

    def add_missing(shared: GlobalFile) -> None:
        added.clear()
        for line in dict.fromkeys(lines):
            if not shared.has(line):
                shared.add(line)
                added.append(line)

    _edit(path, add_missing)
    return added


def _edit(path: Path, change: Callable[[GlobalFile], None]) -> None:
    def changed(text: str) -> str:
        change(shared := GlobalFile(text))
        if shared.text != text and path.exists() and not path.stat().st_mode & stat.S_IWUSR:
            raise BadFile(path, "is read-only. Make it writable, or run: retrod undo")
        return shared.text

    files.make_private_folder(path.parent)
    with files.locked(path.parent):
        markdown.edit(path, changed, new_mode=0o600)


def carry_out(path: Path, folder: Path, memory: Memory) -> None:
    """Push what was approved, and take back what was pushed on an approval since undone."""
    pushed: dict[str, list[str]] = {}
    with suppress(FileNotFoundError, BadFile):
        pushed = files.read_json(folder / _PUSHED_FILE, dict[str, list[str]], 16 * files.MIB)
    approved = {request.id: request for request in memory.requests("sync", "approved")}
    for name in sorted(pushed.keys() - approved.keys()):
        if lines := pushed.pop(name):
            _edit(path, partial(GlobalFile.remove, lines=lines))
        files.replace_json(folder / _PUSHED_FILE, pushed)
    for name in sorted(approved.keys() - pushed.keys()):
        lines = _lines(approved[name], "push")
        pushed[name] = push(path, lines) if lines else []
        files.replace_json(folder / _PUSHED_FILE, pushed)
        pulled = sum({"sync": name} in lesson.evidence for lesson in memory.active())
        log.info("global.synced", pushed=len(pushed[name]), pulled=pulled, file=str(path))


def propose(
    shared: GlobalFile,
    context: Context,
    memory: Memory,
    rules: list[Lesson],
    latest: Latest,
    gold: list[GoldStandard],
) -> None:
    """Ask about the lines to push and pull that the person has not answered before."""
    answered = set()
    for request in memory.requests("sync", "approved", "rejected"):
        answered |= {d for ref in request.evidence for d in ref.get("offered", "").split()}
        answered |= {_digest(line) for _, line in _LINE.findall(request.text)}

    def first(lines: Iterable[str]) -> list[str]:
        new = (line for line in lines if _digest(line) not in answered and not gate.unsafe(line))
        return list(dict.fromkeys(islice(new, MOST_EACH_WAY)))

    ours = _general(rules, gold, context.project.root.name)
    pushes = first(line for line in ours if not shared.has(line))
    with memory.intake("comparison") as intake:
        pulls = first(line for line, rule in _matching(shared, latest) if not intake.existing(rule))
    if not (pushes or pulls):
        memory.withdraw("sync")
        return
    lines = [*(f"- push: {line}" for line in pushes), *(f"- pull: {line}" for line in pulls)]
    if (over := min(len(pulls), len(rules) + len(pulls) - MOST_RULES)) > 0:
        lines.append(
            f"Agents get {MOST_RULES} prevention rules, the project's own first, so"
            f" {count(over, 'pulled rule')} would be given only if pinned."
        )
    text = "\n".join([f"Exchange these with the file that {VARIABLE} names:", *lines])
    memory.ask(
        "sync",
        text,
        subject=text,
        title=f"Push {len(pushes)} to global memory, and pull {len(pulls)}",
        evidence={"offered": " ".join(map(_digest, pushes + pulls))},
    )


def pulled_by(request: Lesson, task: str) -> list[Lesson]:
    """The rules that approving this request brings, as the person left it. Raises Refused."""
    if not _LINE.search(request.text):
        raise Refused(f"{request.id} has no `push:` or `pull:` line. Keep one, or reject it.")
    source = ({"sync": request.id},)
    return [replace(_draft(line, task), evidence=source) for line in _lines(request, "pull")]


def _general(rules: Iterable[Lesson], gold: list[GoldStandard], project: str) -> Iterator[str]:
    """Lines for the rules and titles that say nothing of this project in particular."""
    name = r"[\W_]?".join(map(re.escape, re.findall(r"[^\W_]+", project)))

    def is_general(text: str) -> bool:
        is_named = name and re.search(rf"(?i)(?<!\w){name}s?(?!\w)", text)
        return not (is_named or _NOT_PLAIN.search(text) or _PARTICULAR.search(text))

    for rule in rules:
        is_ours = rule.scope == "project" and rule.author != GLOBAL
        if is_ours and is_general(f"{rule.executor} {rule.category} {rule.text}"):
            read_back = rule_in(line := line_of(rule))
            if read_back and read_back.text == rule.text:
                yield line
    for each in gold:
        if each.title and is_general(line := f"{each.title} ({each.task_type or 'task'})"):
            yield line


def _matching(shared: GlobalFile, latest: Latest) -> Iterator[tuple[str, Lesson]]:
    """The rules that pass the gate and are for one of this project's executors or categories."""
    executors = {name.casefold().removesuffix("-executor") for name in latest.executors}
    categories = {name.casefold() for name in latest.categories}
    for rule in shared.rules:
        executor, category = rule.executor.casefold(), rule.category.casefold()
        is_for_all = not executor and category in ("", "general")
        if is_for_all or category in categories or executor.removesuffix("-executor") in executors:
            with suppress(Refused):
                yield line_of(rule), _draft(line_of(rule), latest.current_task)


def _draft(line: str, task: str) -> Lesson:
    rule = rule_in(line)
    if rule is None or _NOT_PLAIN.search(rule.text):
        raise Refused(f"{quoted(line)} is not a rule. Write: [executor][category] Plain sentence.")
    item = {"content": rule.text, "executor": rule.executor, "category": rule.category}
    draft = draft_of_memory(item | {"lesson_kind": "rule", "task": task}, None)
    return replace(draft, author=GLOBAL)


def _lines(request: Lesson, direction: str) -> list[str]:
    return [line.strip() for way, line in _LINE.findall(request.text) if way.lower() == direction]


def _digest(line: str) -> str:
    return hashlib.sha256(flat(line.casefold()).encode()).hexdigest()[:8]
