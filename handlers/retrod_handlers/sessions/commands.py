"""Tell what a shell command tries to do, and how it failed. Hooks ask, so this stays light."""

import hashlib
import os
import re
from functools import lru_cache
from itertools import chain, filterfalse, pairwise

import msgspec

from retrod_common import shell
from retrod_common.patterns import lazy_regex
from retrod_common.shell import Words

LOOKED_AT = 2000

_PROBES = frozenset(
    """ls ll cat bat head tail less grep egrep rg ag find fd test [ [[ which type command whereis
    stat file wc pwd cd pushd popd echo printf true false sleep diff cmp sed awk cut tr sort uniq
    jq yq tee xargs tree du df ps pgrep lsof kill pkill date printenv export set unset source .
    mkdir touch rm cp mv ln chmod readlink realpath basename dirname whoami uname man exit wait
    for while until if do done then else fi { } gh retrod""".split()  # noqa: SIM905
)
_LOOKING_TASKS = ("ls", "list", "show", "view", "info", "ps", "logs", "get", "version")
_WRAPPERS = frozenset(
    "sudo time env nice nohup exec timeout npx bunx uvx bash sh zsh".split()  # noqa: SIM905
)
_INTERPRETERS = frozenset(["python", "node", "ruby", "perl", "php", "tsx", "ts-node"])
_TAKES_VALUE = frozenset(
    "-C -j -k -n -p -f --filter --prefix --with --project --directory --cwd --tb".split()  # noqa: SIM905
)
_GIT_CHECKS = frozenset(["commit", "push", "pull", "merge", "rebase", "cherry-pick", "clone"])
_TASK = re.compile(r"[a-z][\w:-]*")
_OPTION_OR_REDIRECTION = re.compile(r"[-+<>&]|\d*$")

_HEAD, _TAIL = 3000, 4000
_VERDICT_WITHIN = 1500
_LONGEST_LINE = 300
_LONGEST_SIGNATURE = 120

_COLOUR = lazy_regex(r"\x1b\[[0-9;?]{0,20}[A-Za-z]")
_HIDES_STATUS = lazy_regex(r"[|;\n]")
# How test runners, compilers and shells report a failure.
_SOME_FAILED = lazy_regex(r"\b[1-9]\d* (?:fail(?:ed|ing|ures?)?|errors?)\b")
_NONE_FAILED = lazy_regex(r"\b0 fail|\b\d+ pass(?:ed|ing)\b")
_REPORTS_ERROR = lazy_regex(
    r"(?m)^ ?(?:FAIL(?:ED)?\b|--- FAIL|npm (?:ERR!|error)|Traceback \(most recent"
    r"|(?:\w*[Ee]rror(?:\[\w+\])?|fatal|panic):|make(?:\[\d+\])?: \*\*\*|\[\S+\] ERROR task failed)"
    r"|\berror (?:TS|CS|MSB|NU)\d|\bBUILD FAIL|\bERR_PNPM_"
)
# Said in place of any work, so even a command that only looks has failed.
_DID_NOT_START = lazy_regex(
    r"(?i)[^\n]{0,200}(?:command not found|: not found|no module named|"
    r"(?:unknown|unrecognized|invalid|illegal) (?:option|flag|(?:sub)?command|argument|json field))"
)
_SYSTEM_ERROR = lazy_regex(
    r"\bE(?:CONN[A-Z]+|ADDRINUSE|ACCES|NOENT|NOTFOUND|LIFECYCLE)\b"
    r"|^(?:curl: \(|CONFLICT \(|\w+ ERROR )"
    r"|^(?:\w+: )?(?i:could not|cannot|unable to) (?:find|locate) "
    r"|(?i:: (?:permission denied|connection refused|no such file or directory))"
)
_COMMITTED = lazy_regex(r"(?m)^(?:\[.* |commit )?[0-9a-f]{7,40}\b")
# The forms in which compilers, linters and test runners state an error.
_STATEMENT = lazy_regex(
    r"(?:E +)?(?:[\w.]*(?:Error|Exception)|error|fatal|panic)(?:\[\w+\])?:|--- FAIL:|\(fail\) "
    r"|FAILED \S|\S+(?::\d+:\d+|\(\d+,\d+\))(?::| -) (?!warn|note)"
    r"|\[ERROR\] (?:Failed to execute|\S+:\[\d+,\d+\])"
)
_COMPLAINT = lazy_regex(
    r"error|\berr\b|fail|fatal|panic|exception|denied|refus|reject|invalid|illegal|unable|cannot"
    r"|can't|could ?n.t|not found|no such|no match|no module|missing|undefined|unknown"
    r"|unrecognized|unsupported|timed out|conflict|usage:|^e "
)
# Stack frames, quoted source, logs and passing tests name things that are not at fault.
_BYSTANDER = lazy_regex(
    r'File "|at \S|[✓✔$>+#]\s|ok\b|(?:--- )?PASS|===|___|\d+ ?[|:│]\s|\(pass\)|[{\[]|\d[\d/-]{7}'
    r"|(?i:warn|hint|note|info)|Traceback|raise |throw |.*(?:\bPASSED\b|[{;]$)"
)
# Task runners put the task's name before each line.
_LABEL = lazy_regex(r"^\[[a-z][\w:-]*\] +")
_LOCATION = lazy_regex(r"^\S+?(?:(?::\d+)++|\(\d+,\d+\))(?::| -)? ")
_FOLDERS = lazy_regex(r"(?<![\w.~@-])[\w.~@-]*+/(?:[\w.~@-]*+/)*+(?=[\w.])")
_NUMBER = lazy_regex(r"\b(?:0x)?[0-9a-f-]{7,}\b(?<![a-f-]{7})|(?<![A-Za-z\d])\d[\d.:]*+(?:m?s\b)?")
_WORD = lazy_regex(r"\S*/\S*|(?<=script )\S+|(?<=\)\.)\w+|([^\W\d_]{2,})")
# A line of these words and of paths alone says that something failed, but not what.
_STOCK = frozenset(
    """an and assert assertionerror at build check checks code command elifecycle emitted err error
    errors exit exited expect expected fail failed failing failure failures false fatal file files
    finished found in lint make ms non npm of pass passed problem problems process received run
    running script skipped some status suite suites summary task test tests the this to
    total true typecheck warning warnings were while with zero""".split()  # noqa: SIM905
)
_FILTERS = frozenset(["grep", "egrep", "rg", "wc", "head", "awk", "sed", "cut", "jq"])


class Check(msgspec.Struct, frozen=True, array_like=True):
    """A step of a command that does more than look, such as a build or a run of tests."""

    program: str
    task: str = ""
    """As `lint` is in `npm run lint`."""
    targets: Words = ()

    @property
    def key(self) -> str:
        return f"{self.program} {self.task}".strip()

    def covers(self, failed: "Check", error: str) -> bool:
        """Whether this passing shows that the other would: another task or file settles nothing."""
        if self.program != failed.program:
            return False
        if self.task != failed.task:  # Only a folder, taken for a task, can hold the other.
            return any(target.startswith(f"{self.task}/") for target in failed.targets if self.task)
        if not self.targets or "." in self.targets or self.targets[0].endswith("..."):
            return True
        return any(
            ("." in target and target in error)
            or any(each.startswith(target) or target.startswith(each) for each in failed.targets)
            for target in self.targets
        )


def command_key(command: str) -> str | None:
    """What a command tries to do, such as `pytest` or `npm build`. None if it only looks."""
    # The steps before the last one only prepare for it.
    return next((check.key for check in reversed(checks_of(command))), None)


@lru_cache(maxsize=256)
def checks_of(command: str) -> tuple[Check, ...]:
    return tuple(filter(None, map(_check, steps_of(command))))


@lru_cache(maxsize=256)
def steps_of(command: str) -> tuple[Words, ...]:
    """The simple commands, each from its real program on: without `FOO=1 timeout 60 uv run`."""
    steps = shell.split(shell.without_heredocs(command)[:LOOKED_AT])
    return tuple(filter(None, map(_unwrapped, steps)))


def _check(words: Words) -> Check | None:
    if not words or "--version" in words or "--help" in words:
        return None
    program = re.sub(r"(?:(?<=python)|(?<=pip))[\d.]+$", "", shell.program(words[0]))
    if not program or program in _PROBES:
        return None
    if program in _INTERPRETERS and "-m" in words[1:3]:
        return _check(words[words.index("-m") + 1 :][:20])
    operands = _operands(words)
    if program in _INTERPRETERS:
        if flag := next((word for word in words[1:3] if word in ("-c", "-e", "--test")), None):
            return Check(program, flag, operands)
        return _check(operands)
    if operands[1:] and operands[0] in ("run", "compose"):
        operands = operands[1:]
    task = operands[0] if operands and _TASK.fullmatch(operands[0]) else ""
    if program == "git":
        return Check(program, task) if task in _GIT_CHECKS else None
    return None if task in _LOOKING_TASKS else Check(program, task, operands[bool(task) :])


def _unwrapped(words: Words) -> Words:
    at = 0
    while at < len(words):
        word = words[at]
        if words[at : at + 2] in shell.RUNNERS or word in _TAKES_VALUE:
            at += 2
        elif word in _WRAPPERS or "=" in word or not word or word[0] in "-0123456789<>":
            at += 1
        else:
            return (*word.split(), *words[at + 1 :])  # `sh -c` has its command in one word
    return ()


def _operands(words: Words) -> Words:
    return tuple(
        os.path.normpath(word)
        for before, word in pairwise(words)
        if before not in _TAKES_VALUE
        and not before.endswith((">", "<"))
        and not _OPTION_OR_REDIRECTION.match(word)
    )


def has_failed(command: str, output: str, *, by_status: bool) -> bool:
    """Whether it failed, going by its exit status or, where a pipe hides that, by its output."""
    if by_status:
        return True
    if not _HIDES_STATUS.search(command):
        return False
    if _DID_NOT_START.match(output) and not _only_prints(command):
        return True
    key = command_key(command)
    # A commit that was made repeats its message, which may speak of failures.
    if key is None or (key == "git commit" and _COMMITTED.search(output)):
        return False
    ending = _COLOUR.sub("", output[-_VERDICT_WITHIN:])
    # Tests that pass may log errors, so only what follows their count matters.
    after_count = _NONE_FAILED.split(ending)[-1]
    if _SOME_FAILED.search(ending) or _REPORTS_ERROR.search(after_count):
        return True
    lines = filterfalse(_BYSTANDER.match, _lines(after_count))
    forms = _STATEMENT.match, _DID_NOT_START.match, _SYSTEM_ERROR.search
    return any(is_in(line) for line in lines for is_in in forms)


def may_hide_failure(command: str) -> bool:
    """Whether a check's output is filtered so that its summary may be lost with its status."""
    programs = {words[0] for words in steps_of(command)}
    return "|" in command and bool(command_key(command) and programs & _FILTERS)


def error_line(output: str) -> str:
    """The line that best says what went wrong. Empty if none says more than that something did."""
    # A long run prints errors that it gets past, and ends with those that it does not.
    ending = output if len(output) <= _TAIL else output[-_TAIL:].partition("\n")[2]
    return _first_error(ending) or _first_error(output[:_HEAD])


def signature(output: str) -> str:
    """An id that is the same whenever this error comes back. Empty if there is no `error_line`."""
    general = _general(error_line(output))[:_LONGEST_SIGNATURE]
    return hashlib.sha256(general.encode(errors="replace")).hexdigest()[:12] if general else ""


def _lines(text: str) -> list[str]:
    trimmed = (line.strip()[:_LONGEST_LINE] for line in _COLOUR.sub("", text).splitlines())
    return [_LABEL.sub("", line) for line in trimmed]


def _first_error(text: str) -> str:
    lines = _lines(text)
    complaints = (line for line in lines if _COMPLAINT.search(line.lower()))
    candidates = chain(filter(_STATEMENT.match, lines), filterfalse(_BYSTANDER.match, complaints))
    return next(filter(_is_telling, candidates), "")


def _is_telling(line: str) -> bool:
    return not _STOCK.issuperset(filter(None, _WORD.findall(_LOCATION.sub("", line).lower())))


def _general(line: str) -> str:
    """Without what differs from run to run: places, folders, counts, times and hashes."""
    return " ".join(_NUMBER.sub("N", _FOLDERS.sub("", _LOCATION.sub("", line))).lower().split())


def _only_prints(command: str) -> bool:
    """Whether its output is a file's text, which may quote any error."""
    programs = [words[0] for words in steps_of(command) if words[0] != "cd"]
    return not programs or programs[0] in ("cat", "head", "tail", "grep", "rg", "sed", "echo")
