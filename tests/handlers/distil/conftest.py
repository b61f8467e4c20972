import time
from contextlib import closing

import pytest

from retrod_daemon.api import model
from retrod_daemon.app import Core
from retrod_handlers.distil.model.clock import ClockReading
from retrod_handlers.evidence.entry import prepare
from support.endpoint import Endpoint


@pytest.fixture
def endpoint():
    with Endpoint() as endpoint:
        yield endpoint


@pytest.fixture
def core(retrod, endpoint):
    retrod.home.create()
    with closing(Core(retrod.home)) as core:
        model.configure(
            core, {"enabled": True, "provider": "openai", "url": endpoint.url, "name": "tiny"}
        )
        yield core


@pytest.fixture
def project(core, repo):
    return core.registry.register(repo.path)


@pytest.fixture
def store(core, project):
    def store(source="one", text="", owner=project, kind="said", **fields):
        """Something said in a session of its own."""
        fields = {"when": time.time(), "about": {"session": source}, "key": source} | fields
        entry = prepare(source, kind, text or f"Words of {source}", text, **fields)
        core.evidence.put(owner.id, entry)
        return entry.id

    return store


@pytest.fixture
def work(core):
    def work():
        core.model.queue_due(at_once=True)
        assert core.wait_for_jobs(60)

    return work


@pytest.fixture
def memory(core, project):
    return core.memories.at(project, project.root).memory


@pytest.fixture
def computer(monkeypatch):
    """Its clocks stand still until a test changes them."""
    state = {"boot": "first", "uptime": 500.0, "wall": 1e9}
    monkeypatch.setattr(ClockReading, "take", lambda: ClockReading(**state))
    return state
