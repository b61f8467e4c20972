import csv
import io
import json
import os
import shutil
import sqlite3
import time
from contextlib import closing
from datetime import datetime

import pytest

from retrod_agents.claude_code import locations
from retrod_memory.projects import Registry
from support import client
from support.mock_api import MockApi
from support.repos import Repo
from support.scratch import IN_CI, SHARED, until
from support.transcripts import Transcript

ORACLE = SHARED / "data/real/oracle/activity-timing.json"
SAMPLES = SHARED / "data/claude-code/transcripts"


@pytest.fixture(autouse=True)
def zone(home, monkeypatch):
    monkeypatch.setenv("TZ", "UTC")


def seconds(when):
    """A whole timestamp, or a time on 4 May."""
    return datetime.fromisoformat(when if "T" in when else f"2026-05-04T{when}Z").timestamp()


def at(talk, when):
    talk.when = seconds(when) - 0.01
    return talk


def work(folder, prompt, *answers):
    talk = at(Transcript(folder), prompt).prompt("Add the secret plan.")
    for when in answers:
        at(talk, when).say("Working.")
    return talk


def commit(repo, when, *options):
    repo.commit(f"Work at {when}", None, f"--date=@{int(seconds(when))}", *options)


def sheet(retrod, *options, **keywords):
    days = ("--since", "2026-03-01", "--until", "2026-11-30")
    return retrod.json("timesheet", *days, *options, **keywords)["days"]


def minutes(rows, *names):
    return [tuple(row[f"{name}_seconds"] / 60 for name in names or ["human"]) for row in rows]


def delete_transcripts():
    shutil.rmtree(locations.config_folder() / "projects")


@pytest.mark.skipif(not ORACLE.exists(), reason="the original's results are not here")
@pytest.mark.parametrize("number", range(6))
def test_times_match_the_originals(retrod, repo, number):
    case = json.loads(ORACLE.read_text())[number]
    if not case["events"]:
        assert case["expected"]["humanSeconds"] == 0 and sheet(retrod) == []
        return
    # The original is told when the work began and ended. Here, commits say so.
    commit(repo, case["start"])
    commit(repo, case["end"])
    talk = Transcript(repo.path)
    for event in case["events"]:
        at(talk, event["timestamp"])
        (talk.prompt if event["type"] == "user" else talk.say)("Text.")
    (row,), expected = sheet(retrod), case["expected"] | case["expected"]["humanBreakdown"]
    names = {"agent": "agentRunning", "reviewing": "reviewingDeciding"}
    for name in ("human", "agent", "idle", "prompting", "reviewing"):
        assert row[f"{name}_seconds"] == expected[f"{names.get(name, name)}Seconds"]
    table = retrod.run("timesheet", "--until", "2026-05-04").stdout.splitlines()
    formatted = [expected[f"{name}Formatted"] for name in ("human", "agentRunning", "idle")]
    assert table[1].split()[2:5] == formatted


@pytest.mark.skipif(not SAMPLES.exists(), reason="the client's transcripts are not here")
def test_the_clients_own_transcripts_are_read(retrod):
    shutil.copytree(
        SAMPLES, locations.config_folder() / "projects/sample", copy_function=shutil.copy
    )
    report = retrod.json("timesheet", "--all-projects", "--since=2020-01-01", "--until=2999-01-01")
    assert 0 < report["total"]["agent_seconds"] <= report["total"]["human_seconds"]


def test_tool_results_and_subagents_are_agent_time(retrod, repo):
    talk = work(repo.path, "09:00")
    helper = at(at(talk, "09:01").bash("make"), "09:10").subagent("Audit.")
    at(at(helper, "09:30").say("Half way."), "09:50").say("Done.")
    at(talk, "10:15").inject("Not a sign of work.")
    assert minutes(sheet(retrod), "human", "agent", "prompting") == [(50, 49, 1)]


def test_parallel_and_forked_sessions_are_billed_once(retrod, repo, tmp_path):
    first = work(repo.path, "09:00", "09:20")
    shutil.copy(first.path, first.path.with_name("fork.jsonl"))
    work(repo.add_worktree(tmp_path / "branch").path, "09:10", "09:30")
    assert minutes(sheet(retrod)) == [(30,)]


def test_projects_share_the_time_in_which_both_were_active(retrod, repo, tmp_path):
    work(repo.path, "09:00", "09:20")
    work(Repo.create(tmp_path / "blog").path, "09:10", "09:35")
    assert minutes(sheet(retrod), "human", "shared") == [(15, 5)]
    assert minutes(sheet(retrod, "--all-projects")) == [(20,), (15,)]
    assert retrod.json("status")["projects"] == []


def test_a_session_follows_the_agent_only_into_another_known_project(retrod, repo, tmp_path):
    blog, stray = (Repo.create(tmp_path / name).path for name in ("blog", "stray"))
    retrod.run("watch", folder=blog)
    talk = work(repo.path, "09:00")
    for talk.cwd, when in (stray, "09:10"), (blog, "09:20"), (blog, "09:25"):
        at(talk, when).say("Here.")
    rows = sheet(retrod, "--all-projects")
    assert [(row["project"], row["human_seconds"]) for row in rows] == [
        ("blog", 300),
        ("shop", 600),
    ]


def test_only_the_users_commits_count_and_each_once(retrod, repo, tmp_path):
    work(repo.path, "09:00", "09:10")
    commit(repo, "09:20")
    repo.git("branch", "before-rebase")
    repo.git("commit", "-q", "--amend", "--allow-empty", "-m", "Work at 09:20", "-m", "Reworded.")
    commit(repo, "09:30", "--author=Else <else@example.com>")
    commit(repo, "09:35", "--author=Dev <DEV@example.com>")
    repo.git("clone", "-q", ".", tmp_path / "clone")
    retrod.run("watch", folder=tmp_path / "clone")
    (row,) = sheet(retrod, "--all-projects")
    assert (row["project"], row["commits"], row["human_seconds"]) == ("shop", 2, 35 * 60)


def test_work_is_cut_at_local_midnight_and_the_night_is_not_idle(retrod, repo, monkeypatch):
    work(repo.path, "14:50", "15:15")
    work(repo.path, "2026-05-05T15:20Z", "2026-05-05T15:21Z")
    monkeypatch.setenv("TZ", "JST-9")
    assert minutes(sheet(retrod), "human", "idle") == [(10, 0), (15, 0), (1, 0)]
    one_day = retrod.json("timesheet", "--since", "2026-05-05", "--until", "2026-05-05")
    assert minutes(one_day["days"]) == [(15,)]


@pytest.mark.parametrize(("day", "hours"), [("2026-03-08", 23), ("2026-11-01", 25)])
@pytest.mark.parametrize("rule", ["EST5EDT,M3.2.0,M11.1.0", "CST5CDT,M3.2.0/0,M11.1.0/1"])
def test_a_day_on_which_clocks_change_has_its_true_length(
    retrod, repo, monkeypatch, day, hours, rule
):
    talk = Transcript(repo.path)
    for step in range(100):
        talk.when = seconds(f"{day}T00:07Z") + step * 1200
        talk.say("Working.")
    monkeypatch.setenv("TZ", rule)
    assert minutes(row for row in sheet(retrod) if row["date"] == day) == [(hours * 60,)]


def test_a_session_outlives_its_transcript_with_no_command_run_in_between(retrod, repo):
    work(repo.path, "07:00", "07:05")  # From before retrod was installed.
    talk = work(repo.path, "09:00", "09:20")
    retrod.start()
    retrod.hook("SessionEnd", transcript_path=str(talk.path))
    until(lambda: any(line["kind"] == "activity" for line in retrod.log("job.done")))
    delete_transcripts()
    assert minutes(sheet(retrod), "human", "idle") == [(25, 115)]
    with closing(sqlite3.connect(retrod.home.database)) as db:
        kept = db.execute("SELECT * FROM activity, activity_marks").fetchall()
    assert kept and "secret plan" not in repr(kept)


def test_a_removed_worktrees_session_stays_with_its_project(retrod, repo, tmp_path):
    talk = work(repo.add_worktree(tmp_path / "branch").path, "09:00", "09:20")
    repo.git("worktree", "remove", tmp_path / "branch")
    retrod.hook("SessionEnd", transcript_path=str(talk.path))
    retrod.run("wait")
    assert minutes(sheet(retrod)) == [(20,)]


def test_a_moved_project_keeps_its_days(retrod, repo, tmp_path):
    retrod.run("watch")
    work(repo.path, "09:00", "09:20")
    before = sheet(retrod)
    registry = Registry(retrod.home.state)
    registry.update(registry.at(repo.path), path=str(moved := repo.path.rename(tmp_path / "new")))
    assert minutes(sheet(retrod, folder=moved)) == minutes(before) == [(20,)]


def test_a_transcript_that_grows_breaks_or_is_replaced_loses_nothing(retrod, repo):
    talk = work(repo.path, "09:00", "09:10")
    assert minutes(sheet(retrod)) == [(10,)]
    with talk.path.open("ab") as file:
        file.write(b'{"message": \xff\n{"type": "user", "message": {}, "timestamp": "soon"}\n')
    at(talk, "09:20").say("More.")
    assert minutes(sheet(retrod)) == [(20,)]
    work(repo.path, "09:25", "09:26", "09:27", "09:28", "09:30").path.replace(talk.path)
    assert minutes(sheet(retrod)) == [(30,)]


def test_a_transcript_that_cannot_be_read_is_tried_each_time(retrod, home):
    odd = home / ".codex/sessions/2026/05/04/rollout-1.jsonl"
    odd.parent.mkdir(parents=True)
    odd.write_text('{"event": "start"}\n')
    for _ in range(2):
        assert str(odd) in retrod.run("timesheet", "--until=2026-05-04").stderr


@pytest.mark.skipif(os.geteuid() == 0, reason="root can read any file")
def test_an_unreadable_transcript_is_named_and_the_rest_count(retrod, repo):
    work(repo.path, "09:00", "09:10")
    (barred := work(repo.path, "12:00", "12:10").path).chmod(0)
    done = retrod.run("timesheet", "--until=2026-05-04")
    assert str(barred) in done.stderr and "0:10" in done.stdout


@pytest.mark.skipif(not (client.PROGRAM or IN_CI), reason="CLAUDE_BIN is not set")
def test_a_real_session_is_kept_by_its_hooks_alone(retrod, repo):
    retrod.run("install", "--no-service")
    script = {"WAIT": [client.bash("sleep 2"), {"text": "Done."}]}
    with MockApi() as api:
        client.Claude(api, repo.path).run("WAIT", script, allowed_tools=["Bash"])
    until(lambda: any(line["kind"] == "activity" for line in retrod.log("job.done")))
    delete_transcripts()
    assert retrod.json("timesheet")["total"]["agent_seconds"] >= 2


def test_a_pause_stays_out_however_short(retrod, repo):
    registry = Registry(retrod.home.state)
    pauses = (seconds("09:05"), seconds("09:15")), (seconds("10:00"), None)
    registry.update(registry.register(repo.path), pauses=pauses)
    work(repo.path, "09:00", "09:10", "09:20", "10:05", "10:10")
    commit(repo, "09:12")
    (row,) = sheet(retrod)
    assert (row["human_seconds"], row["idle_seconds"], row["commits"]) == (600, 0, 0)


def test_csv_has_decimal_hours_and_no_formulas(retrod, tmp_path):
    (folder := tmp_path.resolve() / '=1+1,"x"').mkdir()
    work(folder, "09:00", "09:15")
    printed = retrod.run("timesheet", "--csv", "--until=2026-05-04", folder=folder).stdout
    (row,) = csv.DictReader(io.StringIO(printed))
    assert (row["project"], row["human_hours"]) == ('\'=1+1,"x"', "0.25")


def test_the_default_is_the_last_seven_days(retrod, repo):
    for days in 1, 8:
        talk = Transcript(repo.path, when=time.time() - days * 86_400).prompt("Begin.")
        talk.when += 60 * days
        talk.say("Done.")
    assert retrod.json("timesheet")["total"]["human_seconds"] == 60
    assert "No work" in retrod.run("timesheet", "--until=2020-01-01").stdout
    for wrong in ["--since=2999-01-01"], ["--until=0001-01-01"], ["--csv", "--json"]:
        retrod.run("timesheet", *wrong, status=2)


@pytest.mark.parametrize("is_purged", [False, True])
def test_commits_that_were_squashed_away_still_count(retrod, repo, is_purged):
    day = time.strftime("%Y-%m-%d", time.gmtime(time.time() - 3 * 86400))
    talk = work(repo.path, f"{day}T09:00Z", f"{day}T09:10Z")
    repo.git("switch", "-qc", "feature")
    commit(repo, f"{day}T09:20Z")
    commit(repo, f"{day}T09:40Z")
    repo.git("switch", "-q", "main")
    repo.git("branch", "-qD", "feature")
    if is_purged:
        retrod.hook("SessionEnd", transcript_path=str(talk.path))
        retrod.run("wait")
        repo.git("reflog", "expire", "--expire=now", "--all")
    [row] = retrod.json("timesheet", "--since", day, "--until", day)["days"]
    assert (row["commits"], row["human_seconds"]) == (2, 40 * 60)


def test_work_in_two_clones_is_one_projects(retrod, repo, home):
    repo.git("clone", "-q", ".", second := home / "second")
    for folder, hour in (repo.path, 10), (second, 12):
        retrod.run("watch", folder)
        work(folder, f"{hour}:00:00", f"{hour}:05:00")
    [row] = sheet(retrod, folder=second)
    assert minutes([row]) == minutes(sheet(retrod)) == [(10,)]
