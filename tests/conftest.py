import os
import signal
import sys
import tempfile
import time
from pathlib import Path

import pytest
from hypothesis import settings

from support import scratch
from support.product import Retrod
from support.repos import Repo

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
# A shell's background job ignores Ctrl-C, and the commands that tests start would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="Also run the end-to-end tests.")


def pytest_collection_modifyitems(config, items):
    for item in items:
        if item.path.parent.name in ("e2e", "faults"):
            item.add_marker(pytest.mark.slow)
        if item.get_closest_marker("slow") and not config.getoption("slow"):
            item.add_marker(pytest.mark.skip(reason="slow: run with --slow"))


@pytest.fixture(autouse=True)
def home(request, tmp_path_factory, monkeypatch):
    """Every test gets a scratch home and a clean environment, and leaves no process behind."""
    folder = tmp_path_factory.mktemp("home").resolve()
    for name in list(os.environ):
        if not name.startswith("PYTEST_"):
            monkeypatch.delenv(name)
    for name, value in scratch.environment(folder, Path(sys.executable).parent).items():
        monkeypatch.setenv(name, value)
    time.tzset()
    monkeypatch.setattr(tempfile, "tempdir", None)  # So that it reads TMPDIR again.
    monkeypatch.chdir(folder)
    monkeypatch.setattr(Retrod, "in_process", not request.node.get_closest_marker("slow"))
    yield folder
    for process in scratch.processes(folder):
        scratch.kill(process)


@pytest.fixture
def repo(tmp_path):
    """An ordinary repository with one commit."""
    return Repo.create(tmp_path.resolve() / "shop")


@pytest.fixture
def retrod(repo):
    """The product, run from inside `repo`."""
    return Retrod(repo.path)
