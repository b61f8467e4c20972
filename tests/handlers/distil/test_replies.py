import itertools
import threading

import pytest

from retrod_daemon.api import model
from retrod_handlers.distil.model import clock
from retrod_handlers.distil.model.settings import ATTEMPTS
from support import secrets
from support.endpoint import lines, nothing, teaching
from support.lessons import UPLOAD
from support.scratch import until


@pytest.fixture
def never():
    """An answer that does not come until the test is over."""
    over = threading.Event()
    yield lambda prompt: over.wait(60) and ""
    over.set()


def test_an_answer_becomes_a_proposal_by_the_model(core, endpoint, memory, store, work, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfmade-up\r\n")
    model.configure(core, {"key_file": str(tmp_path / "key")})
    endpoint.answer = teaching(UPLOAD, stated=True)
    store()
    work()
    assert [(each.text, each.author) for each in memory.proposals()] == [(UPLOAD, "model:tiny")]
    [request] = endpoint.requests
    assert request["authorization"] == "Bearer made-up"
    lessons = request["response_format"]["json_schema"]["schema"]["properties"]["memories"]
    assert lessons["maxItems"] == 3


@pytest.mark.parametrize(
    "answer",
    [
        lambda prompt: "I have looked, and here are my thoughts.",
        lambda prompt: {"memories": "all of them"},
        lambda prompt: "[" * 100_000,
        lambda prompt: "x" * 2_000_000,
        lambda prompt: {"memories": teaching(UPLOAD)(prompt)["memories"] * 401},
        lambda prompt: {"proposals": [{"content": UPLOAD}]},
    ],
    ids=["prose", "invalid", "deep", "huge", "too many", "other keys"],
)
def test_a_useless_reply_changes_nothing_and_is_retried_a_few_times(
    core, project, endpoint, memory, store, work, answer
):
    endpoint.answer = answer
    store()
    work()
    work()
    assert (len(endpoint.requests), core.evidence.count(project.id)) == (ATTEMPTS, 1)
    assert not memory.proposals() and not memory.active()
    assert "/remember" in model.problems(core)[0]["what"]


def test_what_a_useless_reply_left_unread_is_sent_again_in_two_halves(
    core, project, endpoint, store, work
):
    endpoint.answer = lambda prompt: nothing(prompt) if endpoint.requests[1:] else "Prose."
    for number in range(16):
        store(str(number))
    work()
    assert [len(lines(prompt)) for prompt in endpoint.prompts] == [16, 8, 8]
    assert core.evidence.count(project.id) == 0


def test_a_call_that_the_laptop_slept_through_uses_no_attempt(
    core, endpoint, store, work, never, monkeypatch
):
    model.configure(core, {"timeout_seconds": 0.1})
    monkeypatch.setattr(clock, "seconds_asleep", itertools.count(0, 3600).__next__)
    endpoint.answer = never
    store()
    for _ in range(ATTEMPTS):
        model.retry(core)
    assert core.db.value("SELECT count(*) FROM model_attempts") == 0
    assert model.show(core)["calls"] == ATTEMPTS


def test_after_an_overflow_less_is_sent(core, project, endpoint, store, work):
    refusal = 400, "the request exceeds the available context size"
    endpoint.answer = lambda prompt: refusal if len(prompt) > 9_000 else nothing(prompt)
    for number in range(30):
        store(str(number), "Many words. " * 40)
    work()
    assert len(lines(endpoint.prompts[1])) < len(lines(endpoint.prompts[0]))
    assert (core.evidence.count(project.id), model.problems(core)) == (0, [])


def test_a_window_that_fits_nothing_is_reported(core, endpoint, store, work):
    endpoint.answer = lambda prompt: (400, "maximum context length is 512 tokens")
    store()
    work()
    assert "model.context_tokens" in model.problems(core)[0]["what"]


def test_a_redirect_is_not_followed(core, endpoint, store, work):
    endpoint.answer = lambda prompt: (302, "")
    store()
    work()
    assert "HTTP 302" in model.problems(core)[0]["what"]


def test_an_answer_that_was_paid_for_survives_a_failure_to_apply_it(
    core, endpoint, memory, store, work, monkeypatch
):
    def fail(*_, **__):
        raise OSError("No space left on device")

    endpoint.answer = teaching(UPLOAD, stated=True)
    store()
    with monkeypatch.context() as patch:
        patch.setattr(core.outcomes, "apply", fail)
        work()
    assert not memory.proposals()
    model.retry(core)
    assert (len(endpoint.requests), len(memory.proposals())) == (1, 1)


def test_no_secret_from_a_server_is_kept(core, retrod, endpoint, store, work, tmp_path):
    key, (text, secret) = "plainlookingkey", secrets.planted()["github"]
    (tmp_path / "key").write_text(key)
    model.configure(core, {"key_file": str(tmp_path / "key")})
    endpoint.answer = lambda prompt: (401, f"{key} is wrong")
    store()
    work()
    endpoint.answer = teaching(f"{UPLOAD} {text}", stated=True)
    model.retry(core)
    kept = b"".join(file.read_bytes() for file in retrod.home.state.rglob("*") if file.is_file())
    assert b"is wrong" in kept and key.encode() not in kept and secret.encode() not in kept


def test_turning_it_off_ends_the_call(core, endpoint, store, never):
    endpoint.answer = never
    store()
    core.model.queue_due()
    core.workers.start()
    until(lambda: endpoint.requests)
    model.configure(core, {"enabled": False})
    assert core.wait_for_jobs(30)
    assert (model.show(core)["calls"], model.problems(core)) == (1, [])


def test_an_entry_that_a_content_filter_refuses_does_not_block_the_rest(
    core, project, endpoint, store, work
):
    refusal = 400, '{"error": {"code": "content_filter"}}'
    endpoint.answer = lambda prompt: refusal if "Rude" in prompt else nothing(prompt)
    rude = store("one", "Rude.")
    store("two")
    store("three")
    work()
    assert [piece.id for piece in core.evidence.best(project.id, None)] == [rude]
