import json
import threading

import pytest

from retrod_common.times import DAY
from retrod_daemon.api import model
from support.endpoint import lines, nothing
from support.repos import Repo


def faults(core):
    return [problem["what"] for problem in model.problems(core) if problem["is_fault"]]


def test_at_the_cap_work_waits_and_resumes_the_next_day(
    computer, core, project, endpoint, store, work
):
    model.configure(core, {"daily_calls": 1})
    for source in ("one", "two"):
        store(source)
        work()
    assert (len(endpoint.requests), core.evidence.count(project.id)) == (1, 1)
    assert "1 of 1 calls" in core.model.backoff.announce()
    assert (core.model.backoff.announce(), len(faults(core))) == ("", 1)
    computer["uptime"] += DAY
    work()
    assert (core.evidence.count(project.id), faults(core)) == (0, [])


def test_a_call_that_could_break_the_token_budget_is_not_made(core, endpoint, store, work):
    model.configure(core, {"daily_tokens": 3000})
    store()
    work()
    assert endpoint.requests == []
    model.configure(core, {"daily_tokens": 6000})
    work()
    assert (model.show(core)["calls"], model.show(core)["tokens"]) == (1, 1050)


@pytest.mark.parametrize(
    "lack",
    [
        {"key_file": "/no/such/key"},
        {"provider": "claude", "program": "/bin/false", "environment": ["GATEWAY_TOKEN"]},
    ],
)
def test_a_call_that_lacks_its_credential_uses_none_of_the_budget(
    core, endpoint, store, work, lack
):
    model.configure(core, lack)
    store()
    work()
    assert (endpoint.requests, len(faults(core))) == ([], 1)
    assert (model.show(core)["calls"], model.show(core)["tokens"]) == (0, 0)


def test_the_most_that_a_call_can_cost_is_spent_before_it_is_made(core, endpoint, store, work):
    during = []
    endpoint.answer = lambda prompt: during.append(model.show(core)) or nothing(prompt)
    store()
    work()
    [request] = endpoint.requests
    assert during[0]["tokens"] > request["max_tokens"] + len(endpoint.prompts[0]) / 4


@pytest.mark.parametrize(
    ("change", "calls"),
    [
        ({"wall": 1e9 + 9 * DAY}, 1),
        ({"wall": 0}, 1),
        ({"boot": "second", "uptime": 900, "wall": 1e9 + 3600}, 1),
        ({"boot": "second", "uptime": 900, "wall": 1e9 + DAY}, 0),
        ({"boot": "second", "uptime": DAY, "wall": 0}, 0),
    ],
)
def test_only_time_that_passes_refills_the_budget(computer, core, change, calls):
    ledger = core.model.distiller.ledger
    ledger.reserve(core.model.settings(), "project", 10)
    computer.update(change)
    assert ledger.spend().calls == calls


@pytest.mark.parametrize(
    ("status", "words"), [(401, "not logged in"), (429, "usage limit"), (503, "cannot be reached")]
)
def test_an_outage_uses_no_attempt_and_is_announced_once(
    computer, core, project, endpoint, store, work, status, words
):
    endpoint.answer = lambda prompt: (status, "No.")
    store()
    said = []
    for _ in range(4):
        work()
        work()
        said.append(core.model.backoff.announce())
        computer["uptime"] += 4 * 3600
    assert len(endpoint.requests) == model.show(core)["calls"] == 4
    assert [words in line for line in said if line] == [True]
    assert words in faults(core)[0]
    endpoint.answer = nothing
    work()
    assert (core.evidence.count(project.id), faults(core)) == (0, [])


def test_a_moment_without_a_network_troubles_nobody(core, project, endpoint, store, work):
    endpoint.shutdown()
    endpoint.server_close()
    store()
    work()
    assert (model.problems(core), model.show(core)["tokens"]) == ([], 0)
    assert core.model.backoff.is_on()


def test_one_projects_call_holds_up_no_other_and_a_paused_one_is_never_sent(
    core, endpoint, store, work, tmp_path
):
    other, paused = (core.registry.register(Repo.create(tmp_path / n).path) for n in "ab")
    for owner in ("first", "other", "paused"):
        store(owner, **{"other": {"owner": other}, "paused": {"owner": paused}}.get(owner, {}))
    core.registry.set_state(paused, "paused", 1)
    both = threading.Barrier(2, timeout=30)
    endpoint.answer = lambda prompt: [both.wait(), nothing(prompt)][1]
    work()
    assert not both.broken and "of paused" not in "".join(endpoint.prompts)


def test_sessions_are_read_in_batches_that_they_have_paid_for(
    core, project, repo, endpoint, store, work
):
    repo.commit(
        "Add rules",
        {"CLAUDE.md": "".join(f"# Part {n}\n{f'Be kind {n}. ' * 40}\n" for n in range(40))},
    )
    model.configure(core, {"daily_calls": 60})
    for number in range(60):
        store(f"session {number}")
        work()
    sent = sum(len(json.dumps(request)) for request in endpoint.requests) / 4
    shown = [line for prompt in endpoint.prompts for line in lines(prompt).values()]
    assert len(shown) == len(set(shown)) > 50 and sent / 60 < 1500


def test_evidence_does_not_wait_long_for_more(core, project, endpoint, store, work):
    core.model.distiller.reading.batches.set_credit(project.id, -5000)
    store()
    work()
    assert endpoint.requests == []
    core.db.execute("UPDATE evidence SET changed = changed - ?", [4 * DAY])
    work()
    assert len(endpoint.requests) == 1


def test_a_budget_below_one_full_call_gets_a_smaller_one(core, endpoint, store, work):
    model.configure(core, {"context_tokens": 32_000, "daily_tokens": 12_000})
    for number in range(100):
        store(str(number), "Many words. " * 40)
    during = []
    endpoint.answer = lambda prompt: during.append(model.show(core)["tokens"]) or nothing(prompt)
    work()
    assert during and max(during) <= 12_000


def test_evidence_that_grows_during_a_call_is_sent_again(core, project, endpoint, store, work):
    endpoint.answer = lambda prompt: (
        store(text="A change, since undone.", when=1) and nothing(prompt)
    )
    store(when=1)
    work()
    assert ["undone" in prompt for prompt in endpoint.prompts] == [False, True]
    assert core.evidence.count(project.id) == 0
