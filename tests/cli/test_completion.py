"""The Tab key, in real shells that were set up with the lines in docs/setup.md."""

import os
import re
import shutil
import subprocess

import pytest

from support import scratch, terminal
from support.lessons import ERROR_LESSON, UPLOAD

pytestmark = pytest.mark.slow

SHELLS = {
    "bash": ["bash", "--noprofile", "--rcfile", "{}", "-i"],
    "zsh": ["zsh", "--no-globalrcs", "-i"],
    # fish insists on a controlling terminal.
    "fish": ["setsid", "--ctty", "--wait", "fish", "--init-command", "source {}", "-i"],
}


def setup_line(shell):
    page = (scratch.PROJECT / "docs/setup.md").read_text()
    return re.search(rf"^.*_RETROD_COMPLETE={shell}_source.*$", page, re.MULTILINE)[0]


def offered(line, folder):
    """What zsh is told: each value with its description."""
    words = {"COMP_WORDS": line, "COMP_CWORD": str(line.count(" "))}
    env = os.environ | words | {"_RETROD_COMPLETE": "zsh_complete"}
    done = subprocess.run(["retrod"], cwd=folder, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
    lines = done.stdout.splitlines()
    return dict(zip(lines[1::3], lines[2::3], strict=True))


def everything_in(folder):
    return {path: path.stat().st_mtime_ns for path in folder.rglob("*")}


@pytest.mark.parametrize("shell", SHELLS)
def test_a_shell_completes_commands_subcommands_options_and_ids(shell, retrod, repo, home):
    if not (shutil.which(shell) and shutil.which(SHELLS[shell][0])):
        (pytest.fail if scratch.IN_CI else pytest.skip)(f"{shell} is not installed")
    lesson = retrod.add(UPLOAD)
    before = "autoload -Uz compinit; compinit -u\n" if shell == "zsh" else ""
    (home / ".zshrc").write_text(f"{before}{setup_line(shell)}\necho READY\n")
    # Or fish would index the manual pages in the background.
    (home / ".local/share/fish/generated_completions").mkdir(parents=True)
    terminal.converse(
        [word.format(home / ".zshrc") for word in SHELLS[shell]],
        repo.path,
        os.environ | {"TERM": "xterm"},
        ("READY", "retrod que\tli\t--js\t > ~/jobs\n"),
        ("", "retrod sho\t\t--js\t > ~/lesson\n"),
        ("", "exit\n"),
    )
    assert (home / "jobs").read_text() == "[]\n"
    assert f'"id": "{lesson}"' in (home / "lesson").read_text()


def test_each_command_is_offered_the_ids_that_it_takes(retrod, repo, home):
    ours, everywhere = retrod.add(UPLOAD), retrod.add(ERROR_LESSON, "--operator")
    gone = retrod.add("Prices are kept in cents.")
    retrod.run("forget", gone)
    repo.write(".claude/lessons/tabs.md", "Makefiles need tabs.\n")

    assert offered("retrod pin t", repo.path)["tabs"] == "Makefiles need tabs"
    assert set(offered("retrod show ", repo.path)) == {ours, everywhere, gone, "tabs"}
    assert set(offered(f"retrod forget {ours} ", repo.path)) == {everywhere, "tabs"}
    assert offered("retrod approve ", repo.path) == {}
    assert set(offered("retrod pin ", home)) == {everywhere}
    assert ours in offered(f"retrod -C {repo.path} pin ", home)


def test_a_repository_cannot_put_its_own_words_on_the_command_line(repo):
    for name in ("$(date)", "a;b", "--all", "two words", "two\nlines", "README"):
        repo.write(f".claude/lessons/{name}.md", "Makefiles need tabs.\n")
    repo.write(".claude/lessons/broken.md", "---\ntitle: [\n")
    os.mkfifo(repo.path / ".claude/lessons/pipe.md")
    assert offered("retrod show ", repo.path) == {"broken": "_", "pipe": "_"}


def test_completing_writes_nothing_and_starts_nothing(retrod, repo, home):
    for _ in ("with no state folder", "with one"):
        before = everything_in(home) | everything_in(repo.path)
        for line in ("retrod ", "retrod install --", "retrod queue ", "retrod forget "):
            offered(line, repo.path)
        assert everything_in(home) | everything_in(repo.path) == before
        assert scratch.processes(home) == []
        retrod.run("install", "--no-service")
        retrod.add(UPLOAD)
