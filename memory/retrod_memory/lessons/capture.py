"""Take lessons from a model: check each item, and hold back what a person must approve."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

from msgspec.structs import replace

from retrod_common import globs
from retrod_common.errors import RetrodError
from retrod_common.patterns import lazy_regex
from retrod_memory import gate
from retrod_memory.lessons import fields
from retrod_memory.lessons.fields import Refused, quoted
from retrod_memory.lessons.intake import Accepted, Intake
from retrod_memory.lessons.memory import Memory
from retrod_memory.lessons.model import Lesson, References
from retrod_memory.lessons.scope_folder import Reach
from retrod_memory.projects import Project
from retrod_memory.restatement import Passages

CaptureOrigin = Literal["cli", "mcp", "evidence"]
"""What the live conversation taught, by command or tool; or what a background model distilled."""

MAX_BATCH = 1_000
BAD_SHAPE = -32602

MAX_CONTENT = 4_000
SHORTEST_RULE = 15

_TIERS = {
    "fact": "semantic",
    "entity": "semantic",
    "skill": "procedural",
    "episode": "episodic",
    "working": "working",
    "archive": "archival",
}
_SAME_NAME = (
    *("title", "paths", "asks", "severity", "evidence"),
    *("executor", "category", "task", "replaces", "guard_command"),
)

_STATED_RULE = lazy_regex(
    r"(?i)(?:standing rule|from now on|the (?:convention|rule) (?:here )?is"
    r"|(?:the )?user(?:'s rule| (?:requires|insists|mandates|forbids|demands)"
    r"| (?:said|says|stated|asked|told)\b.{0,40}\b(?:always|never|must)))\b"
)
_VERBS = (
    "add|ask|attach|avoid|branch|call|check|commit|create|document|follow|format|get|go|include"
    "|keep|leave|lint|log|make|merge|open|pass|prefer|put|raise|read|rebase|request|return|review"
    "|run|send|sign|squash|stop|take|tell|test|update|use|wait|work|write"
)
_WORK = r"(?:commit|push|merge|pull request|pr|change|fix|feature|release|task)(?:e?s)?"
_ORDERS = (
    r"(?:^|, )(?:please |you |we )?(?:always|never|do not|don't|under no circumstances)\b",
    r"\b(?:you|we) (?:must|should (?:always|never))\b",  # you must sign commits
    r"^(?:every|each|all|no)\b.{0,60}\b(?:must|shall)\b",  # every endpoint must have a test
    rf"^(?:(?:every|each|all|any) (?:\w+ )?)?{_WORK} (?:must|needs?|requires?)\b",
    rf"^(?:{_VERBS})\b.{{0,80}}\b(?:every|each|any) (?:\w+ ){{0,2}}{_WORK}\b",  # lint each commit
    r"(?:\bnot|n't) (?:done|complete|finished|ready) (?:without|until|unless)\b",
    r"\b(?:is|are) (?:mandatory|forbidden|prohibited|banned)\b|\bno exceptions$",
)
_ORDER = lazy_regex("|".join(_ORDERS))
_REASON = lazy_regex(
    r"\b(?:because|since|otherwise|or else|or (?:it|they|the)|as (?:it|they|the)|so|due to"
    r"|to (?:avoid|prevent))\b|, (?:which|it|they) "
)
_CLAUSE_END = lazy_regex(r"[.:;!](?: +|$)| ?\u2014 ?| - ")
_WHAT_TO_DO = lazy_regex(rf"^(?:{_VERBS}|only|no)\b|\binstead\b")


def capture(
    memory: Memory,
    request: Any,
    origin: CaptureOrigin,
    native: Sequence[Lesson] = (),
    *,
    author: str = "",
    session: str = "",
    check: Callable[[int, Any], Any] = lambda index, item: item,
) -> dict[str, Any]:
    """Answer a decoded request. Raises RetrodError, with nothing written, when it is malformed.

    `check` sees each memory first, and can amend or refuse it: only the caller has the evidence.
    """
    memories, policies = _lists(request)
    author = author or ("model" if origin == "evidence" else "agent")

    def read_memory(numbered: tuple[int, Any], project: Project | None) -> Lesson:
        item = check(*numbered)
        draft = draft_of_memory(item, project, is_distilled=origin == "evidence")
        # Only the agent can say that this is no rule of its own making. If it does not, it waits.
        is_declared = origin != "mcp" or any(map(item.get, ("lesson_kind", "kind", "executor")))
        return draft if is_declared else replace(draft, status="proposed")

    with memory.intake("capture") as intake:
        batch = _Batch(memory, intake, origin, Passages(native), author, session)
        results = [batch.take(read_memory, numbered) for numbered in enumerate(memories)]
        rules = [batch.take(_draft_of_policy, item) for item in policies]
    return _reply(memories, results, rules)


def needs_approval(draft: Lesson, origin: CaptureOrigin) -> bool:
    """Whether the draft must wait for a person as a proposal."""
    drawn = origin == "evidence" or bool(draft.evidence)
    if draft.status == "proposed" or draft.replaces or draft.is_guard or draft.tier == "working":
        return True
    if draft.kind == "rule":
        from_findings = draft.executor and _cites_findings(draft.evidence)
        return not from_findings or draft.scope == "operator" or globs.is_wide(draft.paths)
    return drawn or (origin == "mcp" and (draft.scope == "operator" or draft.kind == "preference"))


@dataclass
class _Batch:
    """What the items of one request have in common."""

    memory: Memory
    intake: Intake
    origin: CaptureOrigin
    native: Passages
    author: str
    session: str

    def take(self, read: Callable[[Any, Project | None], Lesson], item: Any) -> Accepted | str:
        """What became of the item, or why it was refused."""
        try:
            return self._file(read(item, self.memory.project))
        except RetrodError as error:
            return str(error)

    def _file(self, draft: Lesson) -> Accepted:
        # What the user had to say in a session, although it is written down, needs reviewing.
        was_said = any("session" in each for each in draft.evidence)
        if not (draft.action or was_said) and (entry := self.native.containing(draft.text)):
            raise Refused(f"{entry.file} already says this. Drop it, or change that file.")
        if draft.replaces:
            old = self.memory.find(draft.replaces, self.memory.active())
            draft = replace(draft, replaces=old.id, scope=self.memory.scope_folder(old.scope).reach)
        drawn = bool(draft.evidence)
        said = fields.clean({"evidence": {"session": self.session}, "author": self.author})
        draft = replace(
            draft,
            status="proposed" if needs_approval(draft, self.origin) else "active",
            author=said["author"],
            evidence=draft.evidence or said["evidence"],
        )
        if not draft.action:
            return self.intake.from_model(draft, drawn=drawn)
        ask = self.intake.advise if draft.action == "advise" else self.intake.ask
        if (outcome := ask(draft)).lesson.status != "proposed":
            raise Refused(f"the user has answered this already, in {outcome.lesson.id}. Drop it.")
        return outcome


def _lists(request: Any) -> tuple[list[Any], list[Any]]:
    if isinstance(request, dict) and request.keys() & {"memories", "proposals", "resolves"}:
        memories, policies = request.get("memories", []), request.get("proposals", [])
        if isinstance(memories, list) and isinstance(policies, list):
            if len(memories) + len(policies) > MAX_BATCH:
                raise RetrodError(f"A capture takes at most {MAX_BATCH:,} items. Send fewer.")
            return memories, policies
    raise RetrodError('The request has no list of memories. Send {"memories": [{"content": ...}]}.')


def _reply(
    memories: list[Any], results: list[Accepted | str], rules: list[Accepted | str]
) -> dict[str, Any]:
    ids, warnings, failures = [], [], []
    for index, (item, result) in enumerate(zip(memories, results, strict=True)):
        if isinstance(result, str):
            failures.append({"index": index, "reason": result})
            continue
        ids.append(result.lesson.id)
        if found := gate.warnings(item["content"]):
            warnings.append({"index": index, "memory_id": result.lesson.id, "warnings": found})
    waiting = sum(isinstance(x, Accepted) and x.lesson.status == "proposed" for x in results)
    taken = [result for result in (*results, *rules) if isinstance(result, Accepted)]
    return {
        "ok": bool(taken) or not (results or rules),
        "stored": len(ids) - waiting,
        "waiting": waiting,
        "failed": len(failures),
        "ids": ids,
        "warnings": warnings,
        "failures": failures,
        "proposed": _ids(each for each in taken if each.lesson.status == "proposed"),
        "restated": _ids(each for each in taken if not each.new),
        "proposals": [
            {"ok": False, "reason": rule, "code": BAD_SHAPE}
            if isinstance(rule, str)
            else {"ok": True, "id": rule.lesson.id}
            for rule in rules
        ],
    }


def _ids(outcomes: Iterable[Accepted]) -> list[str]:
    return list(dict.fromkeys(outcome.lesson.id for outcome in outcomes))


def _cites_findings(evidence: References) -> bool:
    return bool(evidence) and all("findings" in each for each in evidence)


def draft_of_memory(item: Any, project: Project | None, is_distilled: bool = False) -> Lesson:
    """An item of `memories` as a draft lesson. Raises Refused if it cannot be one."""
    if not isinstance(item, dict):
        raise Refused('not an object. Send {"content": "..."}.')
    content = _content(item.get("content"))
    if item.get("source"):
        raise Refused("it has a source, so it was read rather than learned. Drop it.")
    tags = item["about"] if isinstance(item.get("about"), list | str) else None
    if item.get("retires"):
        reason = {"text": content, "replaces": item["retires"], "evidence": item.get("evidence")}
        return Lesson(id="", action="retire", **fields.clean(reason | {"tags": tags}))
    sources = fields.clean({"evidence": item.get("evidence")}).get("evidence", ())
    if any("family" in each for each in sources):
        return _advice(content, item)
    named_kind = _word(item, "lesson_kind")
    prevents = bool(item.get("executor"))
    if prevents and len(content) < SHORTEST_RULE:
        raise Refused(f"not a durable learning: under {SHORTEST_RULE} characters. State the rule.")
    # What a person will review may be as short as they said it, in any language.
    is_reviewed = is_distilled or sources or prevents or named_kind == "rule"
    if not is_reviewed and (cause := gate.not_durable(content)):
        raise Refused(f"{cause}.")
    kind = _word(item, "kind") or "fact"
    if kind not in _TIERS:
        raise Refused(f"kind: {quoted(item['kind'])} is unknown. Use fact or skill.")
    tier = fields.clean({"tier": item.get("tier") or _TIERS[kind]})
    scope = _reach(item.get("scope"), project)
    if _is_stated_rule(content) or (not named_kind and (prevents or _is_bare_order(content))):
        named_kind = "rule"
    usual = "preference" if scope == "operator" else "pattern" if kind == "skill" else "gotcha"
    given = {key: item.get(key) for key in (*_SAME_NAME, "rule_type")}
    given |= {"text": content, "kind": named_kind or usual, "tags": tags}
    return _draft(given | tier, scope, project)


def _draft_of_policy(item: Any, project: Project | None) -> Lesson:
    """A standing rule, as `{kind_type, facets, payload}`."""
    if not isinstance(item, dict) or not isinstance(payload := item.get("payload"), dict):
        raise Refused('not an object with a payload. Send {"kind_type", "facets", "payload"}.')
    if "provenance" in item or "provenance" in payload:
        raise Refused("provenance is recorded by retrod. Leave it out.")
    family, _, rule_type = _word(item, "kind_type").partition(":")
    if family != "policy" or not rule_type:
        raise Refused("kind_type must be policy:TYPE, such as policy:testing.")
    facets = item.get("facets")
    if not isinstance(facets, dict) or not facets.get("project"):
        raise Refused("facets.project is missing. Name the project where the rule was stated.")
    if (severity := _word(payload, "severity")) not in fields.POLICY_SEVERITIES:
        raise Refused(f"payload.severity must be one of {', '.join(fields.POLICY_SEVERITIES)}.")
    if (reach := _word(payload, "reach")) not in ("operator", "project"):
        raise Refused("payload.reach must be operator or project.")
    given = {key: payload.get(key) for key in ("title", "paths", "evidence", "replaces")}
    given |= {"text": _content(payload.get("rule")), "kind": "rule", "rule_type": rule_type}
    given |= {"severity": severity, "said_in": facets["project"]}
    scope = "operator" if reach == "operator" else f"project:{facets['project']}"
    return _draft(given, _reach(scope, project), project)


def _advice(content: str, item: dict[str, Any]) -> Lesson:
    """A request to add a rule to a recipe store. It is never given as a lesson."""
    given = {"text": content, "title": item.get("title"), "evidence": item["evidence"]}
    return Lesson(id="", kind="pattern", action="advise", **fields.clean(given))


def _draft(given: dict[str, Any], scope: Reach, project: Project | None) -> Lesson:
    if given["kind"] == "rule" and not any(map(given.get, ("executor", "category", "task"))):
        given["rule_type"] = given.get("rule_type") or "development"
        given.setdefault("said_in", project.root.name if project else "")
    return Lesson(id="", scope=scope, **fields.clean(given))


def _content(value: Any) -> str:
    if not isinstance(value, str) or not (content := value.strip()):
        raise Refused("empty. Give the lesson as text.")
    if len(content) > MAX_CONTENT:
        raise Refused(f"over {MAX_CONTENT:,} characters. Say it in one to three sentences.")
    return content


def _word(item: dict[str, Any], key: str) -> str:
    if not isinstance(value := item.get(key) or "", str):
        raise Refused(f"{key}: must be text.")
    return value.strip().lower()


def _reach(scope: Any, project: Project | None) -> Reach:
    if scope in ("operator", "operator:local"):
        return "operator"
    if scope in (None, "", "project"):
        return "project"
    segments = scope.casefold().split("/") if isinstance(scope, str) else []
    named = {segment.removeprefix("project:") for segment in segments if "project:" in segment}
    if named and (project is None or named <= {project.root.name.casefold(), project.id}):
        return "project"
    here = f"project:{project.root.name}" if project else "project"
    raise Refused(f"scope: {quoted(scope)} is not this project. Use {here} or operator:local.")


def _is_stated_rule(text: str) -> bool:
    """Whether the text calls itself a rule, or the user's demand."""
    return bool(_STATED_RULE.match(text))


def _is_bare_order(text: str) -> bool:
    """Whether the text is an order that holds at all times, and gives no reason."""
    text = " ".join(text.lower().replace("\N{RIGHT SINGLE QUOTATION MARK}", "'").split())
    clauses = _CLAUSE_END.split(text.replace("**", ""))
    if _REASON.search(text) or not any(map(_ORDER.search, clauses)):
        return False
    return not any(map(_explains, clauses))


def _explains(clause: str) -> bool:
    """Whether the clause gives a reason, as "it deadlocks" does and "no exceptions" does not."""
    is_sentence = len(clause.split()) >= 3 or clause.startswith(("it ", "they "))
    return is_sentence and not _ORDER.search(clause) and not _WHAT_TO_DO.search(clause)
