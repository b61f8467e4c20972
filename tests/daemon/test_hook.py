import shutil
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from retrod_agents.plugin import SCRIPT
from retrod_cli.install import plugins
from retrod_daemon import events, hook
from retrod_queue.spool import Spool
from support.scratch import processes, until


def spooled(retrod):
    return [each for batch in Spool(retrod.home.spool).batches() for each in batch]


def answer_once(retrod, answer):
    retrod.home.create()
    listener = socket.socket(socket.AF_UNIX)
    with retrod.home.socket_address() as address:
        listener.bind(address)
    listener.listen()

    def serve():
        with listener, listener.accept()[0] as connection:
            if connection.makefile("rb").read():
                connection.sendall(answer)

    threading.Thread(target=serve, daemon=True).start()


def test_an_event_is_spooled_privately_and_without_the_sessions_credentials(retrod):
    retrod.hook("SessionStart", env={"ANTHROPIC_API_KEY": "made-up", "CLAUDE_PROJECT_DIR": "/p"})
    [file] = spooled(retrod)
    event = events.parse(file.data)
    assert (event.id, event.environment["CLAUDE_PROJECT_DIR"]) == (file.name, "/p")
    assert b"made-up" not in file.data
    assert (retrod.home.spool / file.name).stat().st_mode & 0o777 == 0o600


def test_the_installed_hook_imports_only_modules_written_in_c(retrod):
    def imported(*arguments):
        command = [sys.executable, "-X", "importtime", "-I", "-S", *arguments]
        payload = retrod.payload("PostToolUse", tool_name="Bash")
        lines = subprocess.run(command, input=payload, capture_output=True).stderr.splitlines()
        return {line.split()[-1].decode() for line in lines}

    retrod.run("install", "--no-service")
    retrod.home.launch.unlink()
    script = plugins.of("claude").folder / SCRIPT
    names = imported(script, *retrod.hook_command("PostToolUse")[4:]) - imported("-c", "pass")
    assert names <= {"retrod_pipe", "_socket", "select", "fcntl"}
    assert len(spooled(retrod)) == 1


def test_events_that_need_not_last_are_not_spooled(retrod):
    retrod.hook("UserPromptSubmit", prompt="Hello")
    retrod.hook("PostToolUse", tool_name="Read", tool_response='say "Bash"')
    assert spooled(retrod) == []


@pytest.mark.parametrize(
    "raw", [b"", b"\xff\0\0", b"[]", b'{"cwd": 3}', b'{"a":' * 100_000], ids=len
)
def test_garbage_is_refused_and_harms_nothing(retrod, repo, raw):
    retrod.start()
    assert retrod.hook("SessionStart", raw=raw) is None
    assert retrod.json("wait")["queue"]["spooled"] == 0
    assert len(retrod.log("event.refused")) == 1


def test_text_cut_in_the_middle_of_an_emoji_is_still_an_event(retrod):
    retrod.after_bash(command="echo \ud83d \U0001f600 \\ud83d")
    assert events.parse(spooled(retrod)[0].data).tool.command == "echo ? \U0001f600 \\ud83d"


def test_a_spool_that_cannot_be_written_is_no_failure(retrod, monkeypatch):
    retrod.home.create()
    shutil.rmtree(retrod.home.spool)
    monkeypatch.setattr(retrod.home, "create", lambda: None)
    assert retrod.hook("Stop") is None


@pytest.mark.parametrize(
    ("event", "answer", "printed"),
    [
        ("SessionStart", b'{"a": 1}\n', {"a": 1}),
        ("SessionStart", b'{"a": {}', None),
        ("Stop", b'{"a": 1}\n', None),
        ("PreCompact", b'{"a": 1}\n', None),
    ],
)
def test_only_whole_answers_are_printed_and_only_where_harmless(retrod, event, answer, printed):
    answer_once(retrod, answer)
    assert retrod.hook(event) == printed


@pytest.mark.parametrize("event", ["Stop", "UserPromptSubmit"])
def test_input_that_is_late_keeps_nobody_waiting_and_is_not_lost(retrod, event):
    retrod.home.create()
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(retrod.hook_command(event), **pipes) as process:
        assert (process.stdout.read(), process.stderr.read(), process.wait()) == (b"", b"", 0)
        if event == "Stop":
            process.stdin.write(retrod.payload(event))
            process.stdin.close()
            [file] = until(lambda: spooled(retrod))
            assert events.parse(file.data).name == event
    until(lambda: not processes(Path.home()))


def test_the_spool_holds_only_the_output_that_is_used(retrod):
    printed = {"stdout": 'KEY="made-up" {[\\', "stderr": ""}
    retrod.after_bash("cat .env", tool_response=printed, tool_use_id="t")
    retrod.after_bash("pytest | tail", tool_response={"stdout": "1 failed"})
    long = "first " + "é\\ middle " * 50_000 + "last"
    for error in (long, long.replace("middle", "<private>", 5000).replace("<private>", "x", 4999)):
        retrod.hook("PostToolUseFailure", tool_name="Bash", error=error)
    quiet, piped, failed, private = (events.parse(file.data).tool for file in spooled(retrod))
    assert (quiet.command, quiet.id, quiet.output) == ("cat .env", "t", "")
    assert piped.output == "1 failed"
    assert failed.output.startswith("first") and failed.output.endswith("last")
    assert len(failed.output) < 20_000 and "last" not in private.output


def test_a_full_spool_takes_no_more_tool_calls(retrod):
    retrod.home.create()
    for number in range(hook.MOST_SPOOLED_CALLS):
        (retrod.home.spool / str(number)).touch()
    retrod.after_bash()
    retrod.hook("SessionEnd")
    assert Spool(retrod.home.spool).count() == hook.MOST_SPOOLED_CALLS + 1


def test_nothing_is_spooled_from_a_folder_that_is_off(retrod, repo, home):
    worktree = repo.add_worktree(home / "feature").path
    retrod.run("unwatch", repo.path.parent)
    for folder in (repo.path / "src", worktree):
        retrod.after_bash(cwd=folder, env={"CLAUDE_PROJECT_DIR": str(folder)})
    assert spooled(retrod) == []
    retrod.run("watch")
    retrod.after_bash()
    assert len(spooled(retrod)) == 1


def test_a_daemon_that_cannot_start_is_reported_once_a_session(retrod):
    retrod.home.create()
    retrod.home.launch.write_bytes(b"/dev/null\0\0/no/such/python\0\0A=b")
    for session in ("s1", "s2"):
        assert "retrod doctor" in retrod.hook("SessionStart", session_id=session)["systemMessage"]
        assert retrod.hook("UserPromptSubmit", session_id=session, prompt="Hello") is None
