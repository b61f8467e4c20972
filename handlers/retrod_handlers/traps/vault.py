"""Send traps to the spec-memo vault and search it, through its `memo` command alone.

Each trap waits as a file until `memo` has taken it. A job is queued only when there is a command
to run, so waiting for one uses up no attempts and holds up nothing.
"""

import hashlib
import os
import shutil
import signal
import subprocess
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from retrod_common import files
from retrod_common.errors import BadFile, RetrodError
from retrod_common.logs import log
from retrod_common.redact import redact
from retrod_common.text import count, flat
from retrod_handlers.contract import Context, Effect
from retrod_handlers.problems import Problems
from retrod_memory.formats.workflow_skills import config
from retrod_memory.formats.workflow_skills.traps import StoredTrap, parse_traps
from retrod_memory.lessons import fields
from retrod_memory.lessons.model import Lesson
from retrod_queue.jobs import Job, NewJob

READ_SECONDS = 5
WRITE_SECONDS = 20
AUTHOR = "spec-memo"
_LONGEST_QUERY = 2000

_MOST_REFUSALS = 20
_HUB = "vault-hub"


class VaultUnreachable(RetrodError):
    """The command cannot be run or does not answer, as opposed to refusing one request."""


class Upsert(msgspec.Struct, frozen=True, rename="kebab"):
    slug: str
    title: str
    severity: str
    path_patterns: str
    body: str


class _Memo:
    def __init__(self, command: str) -> None:
        self._command = os.path.expanduser(command)

    def missing(self) -> str:
        """Why there is no command to run; empty if there is one."""
        if not self._command:
            return "no command is named for it. Set `memo_command` in config.yaml"
        if not self._program():
            return f"{self._command} is not installed. Install it, or correct `memo_command`"
        return ""

    def upsert(self, root: Path, trap: Upsert) -> None:
        self._run("upsert", root, WRITE_SECONDS, {"kind": "trap", **msgspec.to_builtins(trap)})

    def search(self, root: Path, query: str, limit: int) -> list[Lesson]:
        """What the vault has, less whatever the gate refuses."""
        asked = {"query": redact(query[:_LONGEST_QUERY]), "kinds": "trap", "limit": str(limit)}
        output = self._run("search", root, READ_SECONDS, asked)
        try:
            found = msgspec.json.decode(output)
        except (msgspec.DecodeError, RecursionError):
            found = None
        if isinstance(found, dict):
            found = next((found[k] for k in ("hits", "records", "results") if k in found), None)
        if not isinstance(found, list):
            raise RetrodError("memo search did not answer with a JSON list. Check its version.")
        return list(filter(None, map(_lesson, found[:limit])))

    def _program(self) -> str | None:
        # A relative path, even on the PATH, could be a file of the repository.
        found = shutil.which(self._command)
        return found if found and os.path.isabs(found) else None

    def _run(self, verb: str, root: Path, seconds: float, options: dict[str, str]) -> bytes:
        command = [self._program() or "", verb]
        for name, value in (options | {"cwd": str(root)}).items():
            # memo takes a value that starts with a dash for an option, and cuts `--name=a=b` short.
            if value := value.replace("\0", " "):
                command += [f"--{name}", f" {value}" if value.startswith("-") else value]
        pipe = subprocess.PIPE
        try:
            with subprocess.Popen(
                [*command, "--json"],
                cwd="/",
                stdin=subprocess.DEVNULL,
                stdout=pipe,
                stderr=pipe,
                start_new_session=True,
            ) as process:
                try:
                    output, errors = process.communicate(timeout=seconds)
                except subprocess.TimeoutExpired:
                    os.killpg(process.pid, signal.SIGKILL)
                    cause = f"memo {verb} took over {seconds} s. Try it by hand."
                    raise VaultUnreachable(cause) from None
        except OSError as error:
            raise VaultUnreachable(
                f"memo cannot be run ({error.strerror}). Try it by hand."
            ) from None
        if process.returncode:
            said = " ".join(redact((errors or output)[:4000].decode(errors="replace")).split())
            raise RetrodError(f"memo {verb} failed ({said[:200]}). Try it by hand.")
        return output


def _lesson(hit: Any) -> Lesson | None:
    with suppress(fields.Refused):
        if isinstance(hit, dict) and (name := str(hit.get("id") or "")[: fields.MAX_LINE]):
            text = hit.get("body") or hit.get("snippet") or hit.get("title")
            known = fields.clean({"title": hit.get("title") or name, "text": text or name}, name)
            return Lesson(id=flat(name), scope="shared", author=AUTHOR, **known)
    return None


class Vault:
    kind = "vault"

    def __init__(self, command: str, problems: Problems) -> None:
        self._memo, self._problems = _Memo(command), problems

    def send(self, context: Context, traps: Iterable[StoredTrap], hub: str) -> int:
        """Put whole traps in the outbox, and return how many."""
        whole = [(trap.lesson, trap.block) for trap in traps if trap.lesson and trap.block]
        files.replace(context.folder / _HUB, hub)
        for lesson, block in whole:
            paths = parse_traps(block)[0].path_pattern.replace("`", "").replace(";", ",")
            name = hashlib.sha256(lesson.id.encode()).hexdigest()[:16]
            trap = Upsert(lesson.id, lesson.title, lesson.severity, paths, block)
            files.replace_json(_outbox(context) / f"{name}.json", trap)
        return len(whole)

    def scan(self, context: Context, event_id: str | None) -> list[NewJob]:
        if not _waiting(context) or self.obstacle(context):
            return []
        project = context.project.id
        return [NewJob(project, self.kind, self.kind, coalesce_key="", event_id=event_id)]

    def obstacle(self, context: Context) -> str:
        """Why nothing can be sent now; empty if it can."""
        try:
            is_on = config.load(context.project.root, _hub(context)).routing.vault
        except BadFile as error:
            return str(error).rstrip(".")
        off = "it is off in the project's main checkout. They are sent if it is turned on"
        return self._memo.missing() if is_on else off

    def status(self, context: Context) -> str:
        """What `retrod status` should say; empty if nothing."""
        if not (waiting := len(_waiting(context))) or not (obstacle := self.obstacle(context)):
            return ""
        traps = count(waiting, "trap waits", "traps wait")
        return f"{_outbox(context)}: {traps} for the vault of {context.project.root}: {obstacle}."

    def run(self, job: Job, context: Context) -> Effect:
        causes: dict[str, str] = {}
        for file in [] if self.obstacle(context) else _waiting(context):
            try:
                seen, trap = files.stamp(file), files.read_json(file, Upsert)
                self._memo.upsert(context.project.root, trap)
                if files.stamp(file) == seen:
                    file.unlink()
                log.info("vault.written", trap=trap.slug)
            except FileNotFoundError:
                continue
            except RetrodError as error:
                causes[str(file)] = f"still waits for the vault: {error}"
                if isinstance(error, VaultUnreachable) or len(causes) >= _MOST_REFUSALS:
                    break
        return lambda: self._problems.report(context.project.id, self.kind, causes)

    def search(self, root: Path, query: str, limit: int) -> list[Lesson]:
        """Raises RetrodError if the vault cannot be read."""
        if missing := self._memo.missing():
            raise VaultUnreachable(f"{missing}.")
        return self._memo.search(root, query, limit)


def _hub(context: Context) -> str:
    """That of whoever sent last: its config says whether the vault is on."""
    try:
        return files.read_text(context.folder / _HUB)
    except FileNotFoundError:
        return ""


def _outbox(context: Context) -> Path:
    return context.folder / "vault-outbox"


def _waiting(context: Context) -> list[Path]:
    outbox = _outbox(context)
    return sorted(outbox.glob("[!.]*.json")) if os.path.isdir(outbox) else []
