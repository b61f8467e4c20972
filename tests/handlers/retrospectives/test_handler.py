import json
import os
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from types import SimpleNamespace

import pytest

from retrod_common.logs import start as start_log
from retrod_handlers.retrospectives import collection, handler
from retrod_handlers.retrospectives.policies import written_policy
from support import tasks

FILE = "task-retrospective.json"


@pytest.fixture
def parsed(monkeypatch):
    """The retrospectives that are opened, as they are."""
    paths, read = [], collection.read_task
    monkeypatch.setattr(
        collection, "read_task", lambda path, name: paths.append(path) or read(path, name)
    )
    return paths


@contextmanager
def capture_logs(site):
    """Give a list that holds the block's events once it ends."""
    events, file = [], site.root.parent / "captured.log"
    file.write_text("")
    with start_log(file, "debug", megabytes=5, older_files=1):
        yield events
    events += map(json.loads, file.read_text().splitlines())


def logged(logs, event):
    return [entry["file"] for entry in logs if entry["event"] == event]


def quality(policy):
    return policy["effectiveness"][0]["quality_ema"]


def test_a_project_without_tasks_gets_no_file(site, home):
    before = set(site.root.rglob("*")) | set(home.rglob("*"))
    assert site.scan() is site.run() is site.summary() is None
    assert set(site.root.rglob("*")) | set(home.rglob("*")) == before
    assert not site.context.folder.exists()


def test_a_later_rerun_changes_no_byte(site, monkeypatch):
    tasks.write_tasks(site.root, 12, seed=1)
    with capture_logs(site) as logs:
        site.scan()
    before = site.outputs()
    assert logged(logs, "file.written") == list(before) and len(before) == 6
    epoch = time.gmtime(0)
    monkeypatch.setattr(time, "gmtime", lambda *_: epoch)
    site.restart()
    with capture_logs(site) as logs:
        site.scan()
        site.run()
    assert site.outputs() == before and not logs


def test_deleted_and_overwritten_outputs_come_back(site):
    site.add_all(*[0.9] * 5)
    site.scan()
    site.scan()
    before = site.outputs()
    for path in map(Path, before):
        for damage in path.unlink, lambda path=path: path.write_text("Something else"):
            damage()
            site.scan()
            assert site.outputs() == before


def test_outputs_stay_when_the_last_task_goes(site):
    folder = site.add(1)
    site.scan()
    assert site.hint(site.delete_task(folder)) is None
    assert "Tasks analyzed: 1" in site.rules_file.read_text()


def test_a_half_written_file_is_reported_once_and_read_when_complete(site):
    site.add(1)
    file = site.add(2) / FILE
    whole = file.read_text()
    file.write_text(whole[:40])
    with capture_logs(site) as logs:
        assert site.scan()["tasks"] == site.hint(site.add(1))["tasks"] == 1
    assert logged(logs, "file.skipped") == list(site.skipped()) == [str(file)]
    file.write_text(whole)
    assert site.hint(file.parent)["tasks"] == 2
    assert site.skipped() == {}


@pytest.mark.parametrize(
    "content",
    [b"", b"[]", b'{"task_id": "\xff"}', b"[" * 100_000, b"{}" + b" " * 300_000],
    ids=["empty", "list", "not UTF-8", "deep", "large"],
)
def test_an_unusable_file_is_skipped(site, content):
    site.add(1)
    file = site.add(2) / FILE
    file.write_bytes(content)
    assert site.scan()["tasks"] == 1
    assert list(site.skipped()) == [str(file)]


@pytest.mark.parametrize(
    "wrong",
    [None, True, float("nan"), 10**400, "word", [1], {"a": [None]}],
    ids=lambda v: str(v)[:8],
)
def test_a_field_of_the_wrong_type_costs_only_that_field(site, wrong):
    example = next(tasks.generate(1)).files[FILE]
    for number, field in enumerate(example):
        site.add(number, **example | {"task_id": f"task-{number}", field: wrong})
    policy = site.scan()
    assert (policy["tasks"], policy["scored_tasks"]) == (len(example), len(example) - 1)
    named = [cause for cause in site.skipped().values() if "quality_score" in cause]
    assert len(named) == (wrong is not None)


def test_a_byte_order_mark_makes_no_difference(site):
    file = site.add(1) / FILE
    clean = site.scan()
    file.write_text(json.dumps(json.loads(file.read_text()), indent=1), "utf-8-sig", newline="\r\n")
    assert site.scan() == clean


def test_worktrees_add_their_tasks_and_the_main_checkout_wins(site, repo, tmp_path):
    site.add(1, 0.5)
    site.scan()
    side = repo.add_worktree(tmp_path.resolve() / "side").path
    policy = site.hint(site.add(1, 0.1, root=side), site.add(2, 0.5, root=side))
    assert (policy["tasks"], quality(policy)) == (2, 0.5)


def test_a_task_outlives_its_worktree_through_its_stored_copy(site, repo, tmp_path):
    side = repo.add_worktree(tmp_path.resolve() / "side").path
    kept, lost = islice(tasks.generate(1), 2)
    kept.write(side)
    kept.flush(side, site.store)
    lost.write(side)
    assert site.scan()["tasks"] == 2
    repo.git("worktree", "remove", "--force", str(side))
    assert site.run()["recent_tasks"] == [kept.id]


def test_a_stored_copy_without_a_flush_line_gives_way_to_the_projects(site):
    copy = site.store / "retrospectives/task-20260501-001.json"
    copy.parent.mkdir(parents=True)
    (site.add(1, 0.1) / FILE).rename(copy)
    folder = site.add(1, 0.5)
    assert quality(site.scan()) == 0.5
    assert quality(site.hint(site.delete_task(folder))) == 0.1


def test_a_flush_line_counts_once_it_is_whole_and_until_the_log_is_replaced(site):
    folder = site.add(1, 0.1)
    tasks.Task(folder.name, {FILE: json.loads((folder / FILE).read_text())}).flush(
        site.root, site.store
    )
    site.add(1, 0.5)
    log = site.root / ".dynos/events.jsonl"
    line = log.read_text()
    for text, expected in (line[:50], 0.5), (line, 0.1), ("{}\n" * 100, 0.5):
        log.write_text(text)
        assert quality(site.scan()) == expected


def test_links_and_ids_do_not_lead_out_of_the_repository(site, tmp_path):
    outside = site.add(9, 1.0, root=tmp_path / "outside", title="Private")
    event = {"event": "learned_agent_applied", "agent_name": "x", "segment_id": "backend-executor"}
    (outside / "events.jsonl").write_text(json.dumps(event))
    escape = os.path.relpath(outside, site.root / ".dynos")
    first = site.add(1, 1.0, task_id=escape, agent_source={"backend-executor": "learned:x"})
    site.scan()
    links = [first / "manifest.json", site.add(2) / FILE, site.root / ".dynos/task-3"]
    for link, target in zip(
        links, [outside / "manifest.json", outside / FILE, outside], strict=True
    ):
        link.unlink(missing_ok=True)
        link.symlink_to(target)
    for policy in site.hint(first, links[1].parent, links[2]), site.hint(links[2]), site.scan():
        assert policy["tasks"] == 1 and policy["effectiveness"][0]["source"] == "generic"
    assert "Private" not in site.rules_file.read_text()
    assert set(site.skipped()) == set(map(str, links))


def test_a_linked_dynos_folder_is_reported_and_not_read(site, tmp_path):
    folder = site.add(1, root=tmp_path / "outside")
    (site.root / ".dynos").symlink_to(folder.parent)
    assert site.scan() is site.hint(site.root / ".dynos" / folder.name) is None
    assert list(site.skipped()) == [str(site.root / ".dynos")]


def test_a_path_that_dynos_work_refuses_still_gets_the_rules_file(make_site, tmp_path):
    site = make_site(tmp_path / "my shop")
    site.add(1)
    assert site.scan()["outputs"] == [str(site.rules_file)]
    assert "git init" in site.skipped()[str(site.root)]


def test_the_store_of_an_older_dynos_work_is_not_hidden(site, home):
    older = home / ".dynos/projects" / str(site.root).strip("/").replace("/", "-")
    older.mkdir(parents=True)
    (older / "policy.json").write_text("{}")
    site.add(1)
    site.scan()
    assert (older / "route-policy.json").exists()
    assert list(older.parent.iterdir()) == [older]


def test_a_damaged_project_id_is_reported_and_left(site):
    file = site.root / ".git/dynos-project-id"
    file.write_text("../../elsewhere")
    site.add(1)
    assert site.scan()["outputs"] == [str(site.rules_file)]
    assert list(site.skipped()) == [str(file)]
    file.unlink()
    assert len(site.scan()["outputs"]) > 1


def test_only_the_hinted_task_is_parsed(site, parsed):
    later = tasks.write_tasks(site.root, 20, seed=1)
    for task in islice(tasks.generate(1), 20):
        task.flush(site.root, site.store)
    site.scan()
    assert len(parsed) == 20
    folder = next(later).write(site.root)
    assert site.hint(folder)["tasks"] == site.scan()["tasks"] == 21
    assert parsed[20:] == [str(folder / FILE)]


def test_a_project_that_left_memory_is_parsed_again_only_if_it_changed(
    make_site, tmp_path, parsed, monkeypatch
):
    monkeypatch.setattr(handler, "TASKS_HELD", 2)
    one, two = make_site(tmp_path / "one"), make_site(tmp_path / "two")
    two.handler = one.handler
    for site in one, two:
        site.add_all(0.9, 0.9, 0.9)
    for site in one, two, one, two:
        site.scan()
    assert len(parsed) == 6
    one.add(4)
    assert one.scan()["tasks"] == 4
    assert len(parsed) == 10


def test_projects_run_side_by_side(make_site, tmp_path):
    sites = [make_site(tmp_path / f"shop{number}") for number in range(4)]
    shared = sites[0].handler

    def work(site):
        for number in range(8):
            shared.run(
                SimpleNamespace(event_id=None, payload={"changed": {str(site.add(number)): True}}),
                site.context,
            )
        return site.summary().tasks

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, sites)) == [8] * 4


@pytest.mark.parametrize(
    ("file", "content"),
    [
        (
            "model-policy.json",
            {"backend-executor:feature": {"model": "opus", "source": "explicit_policy"}},
        ),
        ("policy.json", {"model_overrides": {"backend-executor": "opus"}}),
        (
            "policy.json",
            {"model_overrides": {"backend-executor": "haiku", "backend-executor:feature": "opus"}},
        ),
    ],
)
def test_the_policy_shows_a_model_that_the_user_pinned(site, file, content):
    site.add_all(*[0.9] * 5)
    assert site.scan()["model_policy"]["backend-executor:feature"]["model"] == "sonnet"
    (site.store / file).write_text(json.dumps(content))
    shown = written_policy(site.context)["model_policy"]["backend-executor:feature"]
    assert (shown["model"], shown["pinned"]) == ("opus", True)
    site.scan()
    assert site.table("Model Policy")[0][2:4] == ["opus", "pinned"]


def test_one_capitalised_key_counts_like_the_rest(site):
    site.add(1, Findings_By_Category={"sec": 2})
    site.scan()
    assert site.table("Top Finding Categories") == [["1", "sec", "2"]]


def test_an_edit_to_the_generated_file_is_copied_before_it_is_overwritten(site):
    site.hint(site.add(1)), site.hint(site.add(2))
    assert not (site.context.folder / "replaced").exists()
    site.rules_file.write_text(site.rules_file.read_text() + "My own note.\n")
    site.scan()
    [copy] = (site.context.folder / "replaced").iterdir()
    assert "My own note." in copy.read_text()


@pytest.mark.parametrize("dies_at", ["project_rules.md", "retrospectives.json"])
def test_a_crash_between_writes_does_not_look_like_an_edit(site, monkeypatch, dies_at):
    def replace(source, target, real=os.replace):
        if Path(target).name == dies_at:
            raise SystemExit
        real(source, target)

    site.hint(site.add(1))
    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", replace)
        site.hint(site.add(2))
    assert site.scan()["tasks"] == 2
    assert not (site.context.folder / "replaced").exists()
