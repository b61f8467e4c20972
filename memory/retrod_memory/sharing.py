"""Share lessons: write public copies to the repository, and keep their views up to date."""

import os
import re
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from retrod_common import checkouts, files, worktree_files
from retrod_common.checkouts import Checkout
from retrod_common.errors import BadFile, RetrodError
from retrod_common.git import git
from retrod_common.redact import without_private
from retrod_memory import views
from retrod_memory.lessons import fileformat
from retrod_memory.lessons.changes import Steps
from retrod_memory.lessons.fields import first_sentence
from retrod_memory.lessons.journal import ChangePart, Journal, LessonChange
from retrod_memory.lessons.layout import SHARED_FOLDER, readable_name
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.merge_tracking import ShareRecord
from retrod_memory.lessons.model import Lesson

ACTION = "sharing"

ShownLessons = Callable[[], Sequence[Lesson]]
"""The worktree's shared lessons as the views should have them, when asked."""

_LISTINGS = {f"the list in {name}": name for name in views.LIST_FILES}
_README = b"""\
# Lessons

What work on this repository has taught, one lesson to a file. Edit, review and delete them like
code. `retrod share` adds to them, and renews the views in `../rules/retrod/` and `../MEMORIES.md`.
"""

# Listed, so that a field added later stays private until somebody decides otherwise.
_KEPT = ("kind", "paths", "severity", "tier", "rule_type", "guard_path")
_SCRUBBED = ("text", "title", "author", "executor", "category", "task", "guard_command")
_COMMIT = re.compile(r"[0-9a-fA-F]{7,64}")
_STARTS, _ENDS = r"(?:(?<=file://)|(?<![\w./~-]))", r"(?![\w-]|\.\w)"
# The accounts of CI runners and container images are the same for everyone.
_ANY_HOME = (
    r"(?:/home|/Users|[A-Z]:\\Users)[/\\]"
    r"(?!(?:runner|node|ubuntu|vscode|linuxbrew|app|Shared)[/\\])[\w.-]++(?=[/\\])"
)
_SHORTEST_ID = 8


class ShareReport(msgspec.Struct):
    shared: list[str]
    """The ids of the lessons that were not shared before."""
    written: list[str]
    removed: list[str]
    problems: list[str]
    needs_retrod: list[dict[str, str]]
    """The id and title of each shared lesson that reaches no agent of a teammate without retrod."""
    listed_in: list[str]
    """The files with a list of the lessons."""
    unread: list[str]
    """Those of them that Claude Code does not load."""


def candidates(memory: Memory, withheld: Container[str]) -> list[Lesson]:
    return [each for each in memory.active() if each.scope == "project" and each.id not in withheld]


def share(
    memory: Memory,
    checkout: Checkout,
    names: Sequence[str] | None,
    *,
    withheld: Mapping[str, str],
    shown: ShownLessons,
    list_in: Container[Path],
    is_loaded: Callable[[Path], bool],
) -> ShareReport:
    """Share the named lessons, or with None all that can be, and refresh the views.

    `list_in` has the files that are to get a list. `is_loaded` says if Claude Code reads one.
    """
    worktree = checkout.worktree
    changed: list[Path] = []

    def parts(journal: Journal) -> Iterator[ChangePart]:
        chosen = candidates(memory, withheld) if names is None else _named(memory, names, withheld)
        tops = checkouts.worktrees(checkout.root)
        # Every lesson is checked before the first is written.
        copies = [(lesson, *_copy(lesson, worktree, tops)) for lesson in chosen]
        local = memory.scope_folder("project")
        record = msgspec.json.encode(ShareRecord.now(worktree))
        steps = Steps(journal)
        if copies and not files.stamp(readme := worktree / SHARED_FOLDER / "README.md"):
            steps.put_in_worktree(readme, _README)
            changed.append(readme)
        for lesson, copy, text in copies:
            steps.put_in_worktree(Path(copy.file), text.encode())
            changed.append(Path(copy.file))
            steps.put(local.merges.file(lesson.id), record)
            steps.carry_guard(lesson, copy, local)
            if lesson.pinned:
                steps.pin(copy, local, True)
            yield steps.part(lesson.id)
            steps = Steps(journal)
        # People edit these files, so undo takes out the block instead of restoring the bytes.
        for label, name in _LISTINGS.items():
            if name in list_in and not views.has_list(worktree / name):
                note = local.folder / f"listed-in-{name.stem}"
                yield ChangePart((label,), (journal.step(note, os.fsencode(worktree)),))

    ids = [each for each in memory.change(ACTION, parts).ids if each not in _LISTINGS]
    refreshed, problems = _refresh_views(memory, worktree, shown, list_in)
    if names is None:
        left = (each.id for each in candidates(memory, ()) if each.id in withheld)
        problems += [_not_shared(name, withheld[name]) for name in left]
    there = {str(path.relative_to(worktree)): path.exists() for path in changed + refreshed}
    written = [name for name, exists in there.items() if exists]
    removed = [name for name, exists in there.items() if not exists]
    listed_in = [str(name) for name in views.LIST_FILES if views.has_list(worktree / name)]
    unread = [name for name in listed_in if not is_loaded(worktree / name)]
    left_out = _left_out(worktree, shown(), unread)
    if (worktree / SHARED_FOLDER).exists() or listed_in:
        problems += _ignored(worktree)
    return ShareReport(ids, written, removed, problems, left_out, listed_in, unread)


def after_undo(memory: Memory, worktree: Path, shown: ShownLessons, change: LessonChange) -> None:
    """Take what is no longer shared out of the views."""
    _refresh_views(memory, worktree, shown, list_in=())
    with suppress(BadFile):
        for label, name in _LISTINGS.items():
            if label in change.ids or not memory.shared_files():
                views.remove_list(worktree, name)
        for folder in (
            SHARED_FOLDER,
            views.RULES_FOLDER,
            views.RULES_FOLDER.parent,
            worktree_files.FOLDER,
        ):
            worktree_files.check(worktree / folder)
            with suppress(OSError):
                os.rmdir(worktree / folder)


def worktrees_of(change: LessonChange) -> set[Path]:
    """The worktrees to which a change has shared lessons."""
    found = set()
    for part in change.parts if change.action == ACTION else ():
        for step in part.steps:
            if part.ids[0] in _LISTINGS and step.after:
                found.add(Path(os.fsdecode(step.after)))
            elif os.path.isabs(step.path):
                found.add(Path(step.path).parents[2])
    return found


def stale_rules(worktree: Path, shown: ShownLessons) -> list[Path]:
    """The files in which Claude Code still finds a lesson that has changed or gone."""
    if os.path.isdir(worktree / views.RULES_FOLDER):
        with suppress(BadFile, OSError):
            return list(filter(Path.exists, views.rule_changes(worktree, shown())))
    return []


def check_place(checkout: Checkout, user_folder: Path) -> None:
    """Refuse a place that cannot hold shared lessons. `user_folder` has the user's own rules."""
    worktree = checkout.worktree
    if checkout.git_dir in (None, worktree):
        raise RetrodError(f"{worktree} is not a git working tree. Run this inside one.")
    if (worktree / worktree_files.FOLDER).resolve() == user_folder.resolve():
        raise RetrodError(
            f"Rules in {worktree / worktree_files.FOLDER} would apply to all your projects."
            " Run this inside one of them."
        )
    worktree_files.check(worktree / SHARED_FOLDER)


def _named(memory: Memory, names: Sequence[str], withheld: Mapping[str, str]) -> list[Lesson]:
    found = {lesson.id: lesson for lesson in map(memory.get_active, names)}
    for lesson in found.values():
        if lesson.scope == "operator":
            raise RetrodError(
                f"{lesson.id} is about you, not this project, and is never shared."
                " To give it to the team, add it again without --operator."
            )
        if lesson.scope == "project" and lesson.id in withheld:
            raise RetrodError(_not_shared(lesson.id, withheld[lesson.id]))
    return [lesson for lesson in found.values() if lesson.scope == "project"]


def _not_shared(name: str, reason: str) -> str:
    return f"{name} is withheld, and so not shared: {reason}. Share it from where it holds."


def _copy(lesson: Lesson, worktree: Path, tops: list[Path]) -> tuple[Lesson, str]:
    if not (cleaned := _public_copy(lesson, tops)).text:
        raise RetrodError(f"All of {lesson.id} is marked <private>. Leave it out, or edit it.")
    title = cleaned.title or first_sentence(cleaned.text)
    file = worktree / SHARED_FOLDER / readable_name(lesson.id, title)
    text = fileformat.render(cleaned)
    if worktree_files.read(file) not in (None, text.encode()):
        raise BadFile(file, f"exists, and is not {lesson.file}. Rename one of them.")
    return fileformat.parse(text, file, "shared"), text


def _refresh_views(
    memory: Memory, worktree: Path, shown: ShownLessons, list_in: Container[Path]
) -> tuple[list[Path], list[str]]:
    """Rewrite each view that can be, and return the changed files and the problems."""
    memory.refresh(repository_only=True)
    lessons, changed = list(shown()), list[Path]()
    problems = [str(each) for each in memory.problems() if Path(each.file).is_relative_to(worktree)]
    try:
        for file, content in views.rule_changes(worktree, lessons).items():
            changed += [file] if worktree_files.put(file, content) else []
    except BadFile as error:
        problems.append(str(error))
    for name in views.LIST_FILES:
        try:
            changed += views.write_list(worktree, name, lessons, create=name in list_in)
        except BadFile as error:
            problems.append(str(error))
    return changed, problems


def _left_out(worktree: Path, lessons: Sequence[Lesson], unread: list[str]) -> list[dict[str, str]]:
    """The lessons in no view that an agent loads. Most other agents load AGENTS.md."""
    read = (name for name in views.LIST_FILES if name == views.AGENTS or str(name) not in unread)
    listed = {lesson_id for name in read for lesson_id in views.listed(worktree / name)}
    ruled = views.wanted_rules(lessons)
    left = (
        each for each in lessons if each.id not in listed and views.rule_name(each) not in ruled
    )
    return [{"id": lesson.id, "title": lesson.title} for lesson in left]


def _ignored(worktree: Path) -> list[str]:
    probes = [str(folder / "any.md") for folder in (SHARED_FOLDER, views.RULES_FOLDER)]
    found = git(worktree, "check-ignore", "--", *probes, check=False).splitlines()
    return [
        f"git ignores {Path(name).parent}/, so nobody else will get it. Allow it in .gitignore."
        for name in found
    ]


def _public_copy(lesson: Lesson, worktrees: Iterable[Path]) -> Lesson:
    """The lesson without anything about this machine and its sessions."""
    tops = sorted(map(str, worktrees), key=len, reverse=True)
    homes = {str(Path.home()), str(Path.home().resolve())} - {"/"}
    local_ids = {each.get(key, "") for each in lesson.evidence for key in ("id", "session")}

    def scrub(text: str) -> str:
        text = without_private(text)
        for top in tops:
            inside = rf"{_STARTS}{re.escape(top)}(?:(/)(?=[\w.*])|{_ENDS})"
            text = re.sub(inside, lambda found: "" if found[1] else ".", text)
        for home in (*map(re.escape, homes), _ANY_HOME):
            text = re.sub(f"{_STARTS}{home}{_ENDS}", "~", text)
        for name in local_ids:
            if len(name) >= _SHORTEST_ID and not any(c.startswith(name) for c in commits):
                text = text.replace(name, "…")
        return text.strip()

    cited = dict.fromkeys(each.get("commit", "") for each in lesson.evidence)
    commits = list(filter(_COMMIT.fullmatch, cited))
    values: dict[str, Any] = {name: getattr(lesson, name) for name in _KEPT}
    values |= {name: scrub(getattr(lesson, name)) for name in _SCRUBBED}
    for name in ("tags", "asks"):
        values[name] = tuple(filter(None, map(scrub, getattr(lesson, name))))
    # The day on which it was learned is the day of a session. That of sharing is in git anyway.
    copy = Lesson(id=lesson.id, created=date.today().isoformat(), **values)
    # A title that was cut from the text may end in the middle of a path, where no pattern sees it.
    is_cut = lesson.title.endswith("…") and copy.text != lesson.text
    # One that only repeats the text would go on saying it after a teammate's correction.
    is_spare = is_cut or lesson.title == first_sentence(lesson.text)
    evidence = tuple({"commit": commit} for commit in commits[:20])
    return replace(copy, title="" if is_spare else copy.title, evidence=evidence)
