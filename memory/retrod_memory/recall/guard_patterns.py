"""Match a command or a path against a guard's pattern. `fnmatch` does not backtrack."""

import re
from collections.abc import Sequence
from fnmatch import fnmatchcase
from functools import lru_cache
from itertools import pairwise, takewhile

from retrod_common import globs, shell
from retrod_common.errors import RetrodError
from retrod_common.shell import Words

_CHOICE = re.compile(r"([^{}]*+)\{([^{},]*+,[^{}]*+)\}([^{}]*+)")
_SHORT_OPTIONS = re.compile(r"-[A-Za-z]++")
# Their first operand says what they do: `git stash push` is no `git push`.
_WITH_SUBCOMMANDS = frozenset(["git", "npm", "cargo", "go", "pip", "uv", "terraform", "helm", "gh"])


class CommandPattern:
    def __init__(self, pattern: str) -> None:
        self._steps = shell.split(pattern)

    def matches(self, commands: Sequence[Words]) -> bool:
        """Whether the commands hold the pattern's steps, such as `curl | sh`, in that order."""
        rest = iter(commands)
        found = (any(_is_step(step, words) for words in rest) for step in self._steps)
        return bool(self._steps) and all(found)


class PathPattern:
    def __init__(self, pattern: str) -> None:
        self._globs = [glob for glob in globs.parse(pattern) if not glob.negated]

    def __bool__(self) -> bool:
        return bool(self._globs)

    def matches(self, path: str) -> bool:
        return any(glob.matches(globs.segments(path)) for glob in self._globs)


def check(command: str, path: str) -> None:
    """Refuse a pattern that could never match what its author meant."""
    if not (command.strip() or path.strip()):
        raise RetrodError("The pattern is empty. Give a command or a path to stop.")
    if command and not shell.split(command):
        raise RetrodError('The pattern has no command. Give its words, as in "git push --force".')
    if re.search(r"^\^|\\[sbdw]|\w\.[*+] | \.[*+] ", command):
        raise RetrodError(
            'The pattern looks like a regular expression. Give words, as in "git push --force".'
        )
    if path and not PathPattern(path):
        raise RetrodError('The path matches no file. Give a glob, such as "src/generated/**".')


def _is_step(step: Words, words: Words) -> bool:
    if "*" in (pattern := " ".join(step)):
        # As one glob over the line, in which quoted prose has no say.
        line = " ".join("_" if " " in word else word for word in words)
        if fnmatchcase(line, pattern):
            return True
    if step[0].startswith("-"):
        return _has_arguments(step, words[1:])
    name = words[0] if "/" in step[0] else shell.program(words[0])
    if not _fits(name.removeprefix("./"), step[0].removeprefix("./")):
        return False
    if name in _WITH_SUBCOMMANDS and step[1:] and step[1][:1].isalpha():
        pairs = pairwise(words)
        opening = list(takewhile(lambda pair: "-" in (pair[0][:1], pair[1][:1]), pairs))
        if not any(_fits(word, step[1]) for word in words[1 : len(opening) + 2]):
            return False
    return _has_arguments(step[1:], words[1:])


def _has_arguments(wanted: Words, given: Words) -> bool:
    """Whether all wanted words are given: options anywhere, and operands in their order."""
    rest = iter(given)
    return all(
        any(_has_option(given, option) for option in _choices(each))
        if all(choice.startswith("-") for choice in _choices(each))
        else each == "*" or any(_fits(word, each) for word in rest)
        for each in wanted
    )


def _has_option(given: Words, option: str) -> bool:
    options = [word for word in given if word.startswith("-")]
    if any(fnmatchcase(name, option) for word in options for name in (word, word.split("=")[0])):
        return True
    letters = "".join(filter(_SHORT_OPTIONS.fullmatch, options))
    return bool(_SHORT_OPTIONS.fullmatch(option)) and set(option) <= set(letters)


@lru_cache(maxsize=256)  # Guards mostly name the same few programs and subcommands.
def _fits(word: str, pattern: str) -> bool:
    spellings = {word, word.removeprefix("./").rstrip("/")}
    return word == pattern or any(fnmatchcase(s, c) for c in _choices(pattern) for s in spellings)


def _choices(pattern: str) -> list[str]:
    if found := _CHOICE.fullmatch(pattern):
        return [found[1] + choice + found[3] for choice in found[2].split(",")]
    return [pattern]
