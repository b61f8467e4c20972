import os
import shutil

import pytest

from retrod_common import files
from retrod_common.cache import UNSETTLED, settled
from retrod_memory.disk_cache import prune_caches
from retrod_memory.lessons import fileformat
from retrod_memory.lessons.folder import SMALL, LessonFolder
from support.scratch import until


def texts(snapshot):
    return {key: lesson.text for key, lesson in snapshot.lessons.items()}


@pytest.fixture
def large(tmp_path):
    (folder := tmp_path / "lessons").mkdir()
    for number in range(SMALL * 2):
        (last := folder / f"n{number}.md").write_text(f"Lesson {number}.")
    until(lambda: settled(files.stamp(last)) != UNSETTLED)
    return folder


@pytest.fixture
def parsed(monkeypatch):
    names, read = [], fileformat.read
    monkeypatch.setattr(
        fileformat,
        "read",
        lambda path, *rest: names.append(os.path.basename(path)) or read(path, *rest),
    )
    return names


def test_a_small_folder_sees_every_change_at_once_even_within_a_clock_tick(tmp_path):
    lessons = LessonFolder(tmp_path / "lessons")
    assert texts(lessons.read()) == {}
    lessons.folder.mkdir()
    for number in range(100, 150):
        (lessons.folder / "a.md").write_text(str(number))
        assert texts(lessons.read()) == {"a": str(number)}
    (lessons.folder / "a.md").unlink()
    assert texts(lessons.read()) == {}


def test_the_snapshot_is_the_same_object_until_a_lesson_changes(large):
    lessons = LessonFolder(large)
    first = lessons.read()
    (large / "n1.md").touch()
    (large / ".n1.md.swp").touch()
    (large / "README.md").write_text("About these lessons.")
    assert lessons.read() is lessons.refresh() is lessons.refresh(["n1.md", "none.md"]) is first


def test_a_large_folder_parses_only_what_changed(large, parsed):
    lessons = LessonFolder(large)
    lessons.read()
    parsed.clear()
    (large / "n1.md").write_text("Edited.")
    assert texts(lessons.refresh(["n1.md"]))["n1"] == "Edited."
    (large / "new.md").write_text("Pulled.")
    assert texts(lessons.read())["new"] == "Pulled."
    assert set(parsed) == {"n1.md", "new.md"}


def test_after_a_change_that_it_was_told_of_a_large_folder_needs_only_a_listing(large, monkeypatch):
    lessons = LessonFolder(large)
    lessons.read()
    files.replace(large / "n1.md", b"Saved by an editor.")
    (large / "n2.md").unlink()
    (large / "ours.md").write_text("Approved.")
    lessons.refresh(["ours.md"])
    stamped, stamp = set(), files.stamp
    monkeypatch.setattr(files, "stamp", lambda path: stamped.add(path) or stamp(path))
    found = texts(lessons.read())
    assert (found["n1"], found["ours"]) == ("Saved by an editor.", "Approved.")
    assert "n2" not in found and len(stamped) < 5


def test_the_cache_saves_parsing_but_is_never_trusted_over_the_files(large, tmp_path, parsed):
    caches = tmp_path / "cache"
    expected = texts(LessonFolder(large, caches=caches).read()) | {"n1": "Edited."}
    (large / "n1.md").write_text("Edited.")
    parsed.clear()
    assert texts(LessonFolder(large, caches=caches).read()) == expected
    assert parsed == ["n1.md"]
    [file] = caches.iterdir()
    for damaged in (file.read_bytes().replace(b"Lesson 2.", b"Lesson 9."), b"\x00damaged"):
        file.write_bytes(damaged)
        assert texts(LessonFolder(large, caches=caches).read()) == expected


def test_a_small_folder_is_cached_too(tmp_path, parsed):
    (folder := tmp_path / "lessons").mkdir()
    for text in ("One.", "Two."):
        (file := folder / "a.md").write_text(text)
        until(lambda file=file: settled(files.stamp(file)) != UNSETTLED)
        parsed.clear()
        for _ in range(2):
            assert texts(LessonFolder(folder, caches=tmp_path / "cache").read()) == {"a": text}
        assert parsed == ["a.md"]


@pytest.mark.parametrize("after", [None, "Ask <private>Roe</private> first.", "---\n[\n---\nHi"])
def test_the_cache_keeps_no_text_that_has_left_the_files(large, tmp_path, after):
    for number in range(200):
        (large / f"more{number}.md").write_text(f"More {number}.")
    (file := large / "a.md").write_text("Ask Roe first.")
    until(lambda: settled(files.stamp(file)) != UNSETTLED)
    LessonFolder(large, caches=(caches := tmp_path / "cache")).read()
    [cache] = caches.iterdir()
    assert b"Ask Roe" in cache.read_bytes()
    file.write_text(after) if after else file.unlink()
    LessonFolder(large, caches=caches).read()
    assert b"Ask Roe" not in cache.read_bytes()


def test_bad_files_are_named_and_hide_no_others(tmp_path):
    (tmp_path / "good.md").write_text("Fine.")
    (tmp_path / "yaml.md").write_text("---\npaths: [\n---\nHi")
    (tmp_path / "binary.md").write_bytes(b"\xff\xfe")
    (tmp_path / "huge.md").write_text("a " * 40_000)
    (tmp_path / "link.md").symlink_to("good.md")
    (tmp_path / "folder.md").mkdir()
    (tmp_path / "bell\a.md").write_text("Fine.")
    os.mkfifo(tmp_path / "pipe.md")
    snapshot = LessonFolder(tmp_path).read()
    assert texts(snapshot) == {"good": "Fine."}
    assert len({problem.file for problem in snapshot.problems}) == 7
    assert all(str(problem).isprintable() for problem in snapshot.problems)


def test_lessons_in_subfolders_are_read_and_followed(large):
    lessons = LessonFolder(large)
    lessons.read()
    for name in ("kiln/deep/probe", "kiln/n1", "glaze/n1", ".git/hidden", "a (b), " + "c" * 150):
        (large / name).parent.mkdir(parents=True, exist_ok=True)
        (large / f"{name}.md").write_text(name)
    (large / "loop").symlink_to(large)
    found = texts(lessons.read())
    assert len(found) == SMALL * 2 + 4
    assert (found["probe"], found["n1"], found["kiln.n1"]) == (
        "kiln/deep/probe",
        "Lesson 1.",
        "kiln/n1",
    )
    (large / "kiln/deep/probe.md").unlink()
    assert "probe" not in lessons.read().lessons


def test_the_cache_of_a_folder_goes_with_it(large, tmp_path):
    LessonFolder(large, caches=(caches := tmp_path / "cache")).read()
    prune_caches(caches)
    assert len(list(caches.iterdir())) == 1
    shutil.rmtree(large)
    prune_caches(caches)
    assert list(caches.iterdir()) == []
