"""Write project_rules.md and the router's policy files from a project's tasks."""

import hashlib
import os
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from retrod_agents.claude_code import locations
from retrod_common import files
from retrod_common.errors import BadFile
from retrod_common.logs import log
from retrod_handlers.contract import Context
from retrod_handlers.retrospectives import policies, rules_file
from retrod_handlers.retrospectives.analysis import Analysis, Analyst, Totals, label
from retrod_handlers.retrospectives.dynos_store import find_store
from retrod_handlers.retrospectives.prevention import LEGACY, PreventionRules, cap
from retrod_handlers.retrospectives.record import (
    BASELINE_FILE,
    LARGEST_FILE,
    RECORD,
    Baseline,
    GoldStandard,
    Latest,
    Summary,
    Tables,
    TasksRecord,
    read_record,
)
from retrod_handlers.retrospectives.rules_file import plain
from retrod_handlers.retrospectives.sources import Sources
from retrod_handlers.retrospectives.task import Task

RULES_FILE = "project_rules.md"
TASKS_WITH_FINDINGS_READ = 30


class Publication:
    """Writes one job's files. Any step can be repeated, and none overwrites what is not saved."""

    def __init__(self, context: Context, sources: Sources, rules: PreventionRules) -> None:
        self._project, self._folder = context
        self._sources = sources
        self._rules = rules
        self._rules_file = locations.memory_folder(self._project) / RULES_FILE
        self._record = read_record(self._folder)
        self._owner = _digest(os.fsencode(self._project.path))
        self._signature = rules_file.signature(self._owner)
        self._now = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())

    def publish(self, tasks: list[Task], analyst: Analyst) -> None:
        store = self._store()
        existing = self._read(self._rules_file)
        if existing and self._is_someones_own(existing):
            self._keep_copy(self._rules_file)
        older = [existing or ""]
        if not self._record.adopted:
            older.append((self._read(store / RULES_FILE) if store else None) or "")
            self._adopt_rules(older)

        baseline = self._stored_baseline() or self._adopt_baseline(older, tasks)
        analysis = analyst.analyse(tasks, baseline, self._record.had_baseline, self._now)
        if analysis.baseline:
            self._save(self._folder / BASELINE_FILE, analysis.baseline)

        tables = policies.tables_of(analysis)
        gold = _gold_standards(analysis.totals.gold, self._sources)
        rules = cap(self._rules.of(self._project), analysis.totals.recent)
        # The time shown moves only when something else does, so a rerun changes no byte.
        shown = policies.with_pins(tables, self._sources)
        page = partial(rules_file.render, analysis, shown, rules, gold, self._owner)
        digest = _digest(page(now="").encode())
        updated = self._record.updated if digest == self._record.digest else self._now

        outputs: dict[Path, str | bytes] = {}
        text = page(now=updated)
        if existing is not None:
            outputs[self._rules_file] = text
        if store:
            outputs |= self._router_files(store, analysis, tables, updated)

        record = TasksRecord(
            adopted=self._record.adopted or existing is not None,
            had_baseline=self._record.had_baseline or analysis.baseline is not None,
            digest=digest,
            written=_digest(text.encode()),
            overwritten=self._record.overwritten
            if existing == text
            else _digest(older[0].encode()),
            updated=updated,
            summary=Summary(len(tasks), list(map(str, outputs)), gold, analysis.totals.recent),
            tables=tables,
            latest=_latest(tasks, analysis.totals),
        )
        # First, or after a crash the next run would take our own file for an edited one.
        self._save(self._folder / RECORD, record)
        for path, content in outputs.items():
            if files.replace(path, content):
                log.info("file.written", file=str(path))
            self._sources.seen.note(path)

    def _is_someones_own(self, text: str) -> bool:
        """Whether project_rules.md was written by somebody else, or edited since we wrote it."""
        known = self._record.written, self._record.overwritten
        is_edited = bool(self._record.written) and _digest(text.encode()) not in known
        is_ours = self._signature in text
        return rules_file.NOTICE not in text or (is_ours and is_edited)

    def _router_files(
        self, store: Path, analysis: Analysis, tables: Tables, updated: str
    ) -> dict[Path, bytes]:
        totals, agents = analysis.totals, policies.learned_agents(store, self._sources)
        dated = {"updated": updated}
        values: dict[str, Any] = {
            "effectiveness-scores.json": [msgspec.structs.asdict(r) | dated for r in analysis.rows],
            "spawn-budget-policy.json": policies.spawn_budget(totals) | {"computed_at": updated},
        }
        if routes := policies.route_policy(totals, agents):
            values["route-policy.json"] = routes
        else:
            cause = f"would hold over {policies.MOST_ROUTES:,} routes. Use fewer task types."
            self._sources.skip(BadFile(store / "route-policy.json", cause))
        if not analysis.cold_start:
            try:
                pinned = policies.pinned_models(store / "model-policy.json")
            except BadFile:
                pinned = {}
                self._keep_copy(store / "model-policy.json")
            thresholds = {role: entry | dated for role, entry in tables.skip_policy.items()}
            values["model-policy.json"] = policies.model_policy(totals, tables.model_policy, pinned)
            values["skip-policy.json"] = policies.skip_policy(totals, agents, thresholds)
        return {
            store / name: msgspec.json.format(msgspec.json.encode(value)) + b"\n"
            for name, value in values.items()
        }

    def _store(self) -> Path | None:
        try:
            return self._sources.store or find_store(self._project.root, create=True)
        except BadFile as error:
            self._sources.seen.note(error.path)
            self._sources.skip(error)
            return None

    def _adopt_rules(self, texts: list[str]) -> None:
        foreign = [text for text in texts if rules_file.NOTICE not in text]
        if found := {rule.id: rule for text in foreign for rule in rules_file.rules_in(text)}:
            self._rules.adopt(self._project, list(found.values()))

    def _stored_baseline(self) -> Baseline | None:
        try:
            return files.read_json(self._folder / BASELINE_FILE, Baseline, LARGEST_FILE)
        except FileNotFoundError:
            return None
        except BadFile:
            self._keep_copy(self._folder / BASELINE_FILE)
            return None

    def _adopt_baseline(self, texts: list[str], tasks: list[Task]) -> Baseline | None:
        last = max((task.id for task in tasks if task.scores), default="")
        for text in texts:
            is_another_projects = rules_file.NOTICE in text and self._signature not in text
            if not is_another_projects and (
                baseline := rules_file.baseline_in(text, last, self._now)
            ):
                return baseline
        return None

    def _read(self, path: Path) -> str | None:
        """None for a file that cannot be read, and so must not be overwritten."""
        self._sources.seen.note(path)
        try:
            return files.read_text(path, LARGEST_FILE)
        except FileNotFoundError:
            return ""
        except BadFile as error:
            self._sources.skip(error)
            return None

    def _save(self, path: Path, value: object) -> None:
        files.replace_json(path, value)
        self._sources.seen.note(path)

    def _keep_copy(self, path: Path) -> None:
        with suppress(FileNotFoundError, BadFile):
            data = files.read_bytes(path, LARGEST_FILE)
            copy = self._folder / "replaced" / f"{path.stem}-{_digest(data)}{path.suffix}"
            if files.replace(copy, data):
                log.warning("file.set_aside", file=str(path), copy=str(copy))


def _latest(tasks: list[Task], totals: Totals) -> Latest:
    names = sorted(task.name for task in tasks)[-TASKS_WITH_FINDINGS_READ:]
    roles = {*totals.repairs, *(role for role, _, _ in totals.quality)}
    return Latest(
        folders=[name for name in names if name.isprintable()],
        current_task=max(totals.recent, default=LEGACY),
        categories=[category for category, count in totals.top_categories() if count > 0],
        executors=sorted(role for role in roles if role.endswith("executor")),
    )


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]


class _Manifest(msgspec.Struct):
    title: Any = None


def _gold_standards(tasks: list[Task], sources: Sources) -> list[GoldStandard]:
    """The tasks with their titles, grouped by type and otherwise in the order given."""
    found = [
        GoldStandard(plain(label(task)), plain(task.type or ""), _title(task, sources))
        for task in tasks
    ]
    return sorted(found, key=lambda gold: gold.task_type)


def _title(task: Task, sources: Sources) -> str:
    for path in sources.task_files(task.name, "manifest.json"):
        if manifest := sources.read_json(path, _Manifest, LARGEST_FILE):
            return plain(manifest.title) if isinstance(manifest.title, str) else ""
    return ""
