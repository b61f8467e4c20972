import shutil
from contextlib import closing

import pytest

from retrod_common import files
from retrod_common.cache import UNSETTLED, settled
from retrod_daemon.app import Core
from retrod_memory.recall.postings import Content
from support.lessons import UPLOAD, UPLOAD_TASK
from support.scratch import until

TASK = "Rotate the kiln shelves before glazing."


@pytest.fixture
def lessons(retrod):
    """A folder with enough lessons for their index to be saved."""
    folder = retrod.home.state / "projects" / retrod.json("watch")["id"] / "lessons"
    folder.mkdir(parents=True, exist_ok=True)
    for number in range(150):
        (folder / f"n{number}.md").write_text(f"Topic{number} has a lesson of its own.")
    (file := folder / "upload.md").write_text(UPLOAD)
    until(lambda: settled(files.stamp(file)) != UNSETTLED)
    return folder


@pytest.fixture
def analysed(monkeypatch):
    ids, weights = [], Content.weights
    monkeypatch.setattr(Content, "weights", lambda self: ids.append(self.id) or weights(self))
    return ids


def found(retrod, task):
    return [each["id"] for each in retrod.json("recall", task)]


def cached(retrod):
    return b"".join(file.read_bytes() for file in retrod.home.cache.glob("*.msgpack"))


def test_a_later_process_analyses_only_the_lessons_that_changed(retrod, lessons, analysed):
    first = retrod.json("recall", UPLOAD_TASK)
    analysed.clear()
    assert retrod.json("recall", UPLOAD_TASK) == first
    assert analysed == []
    (lessons / "upload.md").write_text(TASK)
    assert (found(retrod, UPLOAD_TASK), found(retrod, TASK)) == ([], ["upload"])
    assert set(analysed) == {"upload"}


def test_pausing_a_project_analyses_no_lesson_again(retrod, repo, lessons, analysed):
    with closing(Core(retrod.home)) as core:
        project = core.registry.at(repo.path)
        core.memories.at(project, repo.path).knowledge()
        shutil.rmtree(retrod.home.cache)
        analysed.clear()
        paused = core.registry.update(project, state="paused")
        index = core.memories.at(paused, repo.path).knowledge().index
    assert index.search(UPLOAD_TASK)[0].lesson.id == "upload"
    assert analysed == []


def test_a_damaged_index_is_made_again(retrod, lessons):
    first = retrod.json("recall", UPLOAD_TASK)
    for file in retrod.home.cache.glob("*.msgpack"):
        file.write_bytes(file.read_bytes().replace(b"\xa6upload", b"\xa6upland"))
    assert retrod.json("recall", UPLOAD_TASK) == first


def test_the_saved_index_has_no_native_memory_and_no_erased_lesson(retrod, repo, lessons):
    repo.write("CLAUDE.md", f"- {TASK}\n")
    assert found(retrod, TASK)
    assert b"by_term" in cached(retrod) and b"kiln" not in cached(retrod)
    retrod.run("erase", "upload", "--yes")
    assert found(retrod, UPLOAD_TASK) == []
    assert b"by_term" in cached(retrod) and b"succeed" not in cached(retrod)
