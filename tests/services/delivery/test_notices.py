from retrod_agents.claude_code import locations
from retrod_handlers.notices import WEEK, Notices
from retrod_queue.database import Database
from support.lessons import UPLOAD
from support.repos import Repo
from support.tasks import write_tasks

RULE = {"content": "Always sign your commits.", "lesson_kind": "rule"}


def notice(retrod, source="startup", **fields):
    return (retrod.hook("SessionStart", source=source, **fields) or {}).get("systemMessage")


def test_news_is_one_line_once_a_week_over_all_projects(retrod, tmp_path):
    retrod.capture({"content": UPLOAD}, RULE)
    assert notice(retrod, "resume") is notice(retrod, "compact") is None
    assert notice(retrod, env={"CLAUDE_CODE_ENTRYPOINT": "sdk-cli"}) is None
    line = notice(retrod)
    assert "A 409 means" in line and "retrod review" in line and "\n" not in line
    retrod.folder = Repo.create(tmp_path / "other").path
    retrod.capture(RULE)
    assert notice(retrod) is None


def test_a_fault_is_told_at_once_and_clears_on_recovery(retrod, repo):
    write_tasks(repo.path, 1, seed=1)
    locations.config_folder().write_text("")
    retrod.run("learn", status=1)
    assert "retrod status" in notice(retrod)
    assert notice(retrod, "resume") is None
    locations.config_folder().unlink()
    retrod.run("learn")
    assert "retrod status" not in (notice(retrod) or "")


def test_ignored_notices_come_less_often_until_one_is_heeded(tmp_path):
    notices, weeks = Notices(Database(tmp_path / "db")), []
    for week in range(100, 150):
        if notices.is_due(week * WEEK):
            notices.record_shown("p", week * WEEK)
            weeks.append(week - 100)
        if week == 146:
            notices.reset_backoff()
    assert weeks == [0, 2, 6, 14, 30, 46, 47, 49]
