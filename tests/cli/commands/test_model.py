import json
import os
import signal
import subprocess
import threading
import time
from contextlib import closing

import pytest

from retrod_common.text import flat
from retrod_common.times import DAY
from retrod_daemon import config
from retrod_daemon.app import Core
from retrod_handlers.evidence.entry import prepare
from support.endpoint import Endpoint, commit_a_fix, nothing, teaching, turn_on
from support.lessons import UPLOAD
from support.scratch import until
from support.terminal import converse
from support.transcripts import Transcript

pytestmark = pytest.mark.slow


@pytest.fixture
def endpoint(repo):
    commit_a_fix(repo)
    with Endpoint() as endpoint:
        endpoint.answer = teaching(UPLOAD)
        yield endpoint


def test_it_is_off_until_one_command_turns_it_on_in_the_running_daemon(retrod, endpoint):
    retrod.start()
    retrod.run("learn")
    assert "Model:  off" in retrod.run("status").stdout
    turn_on(retrod, endpoint)
    until(lambda: len(retrod.log("lessons.captured")) == 2)
    assert "2 of 20 calls, 2,100 of 250,000 tokens" in retrod.run("status").stdout
    assert retrod.json("status")["model"]["tokens"] == 2100
    assert not retrod.json("model", "off")["enabled"]


def test_learn_asks_only_in_a_terminal_and_spends_only_on_a_yes(retrod, endpoint):
    turn_on(retrod, endpoint)
    assert "Go ahead" not in retrod.run("learn", stdin="y\n").stdout
    assert "Go ahead" not in converse(["retrod", "learn", "--json"], retrod.folder, os.environ)
    screen = converse(["retrod", "learn"], retrod.folder, os.environ, ("Go ahead", "\n"))
    assert "tokens" in screen and endpoint.requests == []
    assert len(retrod.json("learn", "--distil")["distilled"]["proposed"]) == 1
    assert retrod.json("model")["calls"] == 2


def test_the_question_names_each_kind_of_evidence_that_would_be_sent(retrod, endpoint):
    def question():
        return flat(converse(["retrod", "learn"], retrod.folder, os.environ, ("Go ahead", "\n")))

    turn_on(retrod, endpoint)
    usual = question()
    assert "what you typed to agents" in usual and "commit messages" in usual
    assert "findings" not in usual
    with closing(Core(retrod.home)) as core:
        entry = prepare("audit", "findings", "Unchecked input", "Three tasks trusted their input.")
        core.evidence.put(core.registry.at(retrod.folder).id, entry)
    assert "findings of your tasks' audits" in question()


def test_a_run_holds_up_no_command_and_goes_on_after_ctrl_c(retrod, endpoint):
    turn_on(retrod, endpoint)
    over, answer = threading.Event(), endpoint.answer
    endpoint.answer = lambda prompt: (
        over.wait(60) and "" if "<opened>" in prompt else answer(prompt)
    )
    run = subprocess.Popen(retrod.command("learn", "--distil"), cwd=retrod.folder)
    until(lambda: len(endpoint.requests) == 2)
    reserved = retrod.json("model")["tokens"]
    run.send_signal(signal.SIGINT)
    assert run.wait(30) == 1
    over.set()
    assert 1050 < retrod.json("model")["tokens"] < reserved - endpoint.requests[1]["max_tokens"]
    endpoint.answer = answer
    assert len(retrod.json("learn", "--distil")["distilled"]["proposed"]) == 1
    assert ["<opened>\n" in prompt for prompt in endpoint.prompts] == [False, True, True]


def test_a_run_tells_of_a_useless_reply_and_of_its_charge_with_no_usage_reported(retrod, endpoint):
    def answer(prompt):
        text = json.dumps(nothing(prompt)) if endpoint.requests[1:] else "Prose."
        return 200, json.dumps({"choices": [{"message": {"content": text}}]})

    turn_on(retrod, endpoint)
    endpoint.answer = answer
    said = retrod.run("learn", "--distil").stdout
    assert "will be sent again" in said
    assert f"charged {retrod.json('model')['tokens']:,} tokens" in said


def test_a_distillation_on_request_keeps_to_the_budget(retrod, endpoint):
    turn_on(retrod, endpoint, "--daily-calls", 0)
    done = retrod.run("learn", "--distil", status=1)
    assert "will stop part way" in done.stdout and "--daily-calls" in done.stderr
    assert endpoint.requests == []


def test_since_keeps_earlier_words_from_the_model_though_they_have_been_read(retrod, endpoint):
    turn_on(retrod, endpoint)
    endpoint.answer = nothing
    Transcript(retrod.folder, when=time.time() - 200 * DAY).prompt("Old words.")
    Transcript(retrod.folder).prompt("New words.")
    retrod.run("learn")
    since = time.strftime("%F", time.localtime(time.time() - 5 * DAY))
    assert retrod.json("learn", "--since", since, "--distil")["read"]["prompts"] == 1
    retrod.run("learn", "--distil")
    sent = [("Old words" in each, "New words" in each) for each in endpoint.prompts]
    assert sent == [(False, True), (True, False)]


def test_a_run_sends_less_after_an_overflow_though_no_daemon_runs(retrod, endpoint):
    turn_on(retrod, endpoint)
    talk = Transcript(retrod.folder)
    for number in range(60):
        talk.prompt(f"Look at part {number}. {'And more. ' * 9}")
    refusal = 400, "context length exceeded"
    endpoint.answer = lambda prompt: refusal if len(prompt) > 10_000 else nothing(prompt)
    retrod.run("learn", "--distil")
    assert sum(len(prompt) > 10_000 for prompt in endpoint.prompts) == 1
    assert retrod.json("pending") == []


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["claude"], "not on the PATH"),
        (["openai", "--model", "m", "--url", "localhost/v1"], "url must be like"),
        (["openai", "--model", "m", "--url", "http://me:word@localhost/v1"], "no password"),
        (["--daily-calls", "-1"], "daily_calls"),
    ],
)
def test_a_wrong_setting_is_refused_and_not_saved(retrod, arguments, words, monkeypatch):
    monkeypatch.setenv("PATH", os.get_exec_path()[0])
    assert words in retrod.run("model", *arguments, status=1).stderr
    assert not retrod.home.config.exists()


@pytest.mark.parametrize(
    "before",
    [
        "# mine\nworkers: 2",
        "\ufeff# mine\r\nmodel:\r\n    daily_calls: 3  # mine\r\n\r\n# mine\r\nworkers: 2\r\n",
        "model:  # mine\nworkers: 2\n",
        "model:\n  name: sonnet # mine",
        "model: {name: sonnet}  # mine\n",
        "model: {}\n",
    ],
)
def test_saving_keeps_the_persons_keys_comments_and_link(tmp_path, before):
    file, link = tmp_path / "dotfile", tmp_path / "config.yaml"
    file.write_bytes(before.encode())
    link.symlink_to(file)
    old = config.load(link)
    config.ConfigFile(link).save_model({"daily_calls": 7, "name": "no"})
    new, after = config.load(link), file.read_bytes().decode()
    assert (new.model.daily_calls, new.model.name, new.workers) == (7, "no", old.workers)
    assert link.is_symlink() and after.count("# mine") == before.count("# mine")
    assert after.count("\r") in (0, after.count("\n"))


def test_a_mistake_made_while_the_daemon_runs_names_its_key_and_stops_the_model(retrod, endpoint):
    turn_on(retrod, endpoint)
    retrod.start()
    retrod.configure(retrod.home.config.read_text() + "  daily_cals: 3\n")
    report = retrod.json("model")
    assert not report["enabled"] and "model.daily_calls" in report["problems"][0]["what"]
