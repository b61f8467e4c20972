import os
import time

import pytest

from retrod_common import git
from retrod_common.errors import RetrodError
from retrod_common.repository import Repository
from support.repos import Repo


def test_a_stream_that_stalls_is_ended(repo, monkeypatch):
    monkeypatch.setattr(git, "TIMEOUT_SECONDS", 0.1)
    os.mkfifo(repo.path / "names")
    repo.git("config", "mailmap.file", "names")
    with pytest.raises(git.GitError, match="git log hung"):
        list(Repository(repo.path).log(["HEAD"]))


def trunks(repo):
    return list(Repository(repo.path).trunks())


def test_a_remotes_default_branch_is_the_trunk_whatever_its_name(repo, tmp_path):
    repo.git("branch", "-m", "stable/next")
    repo.git("clone", "-q", ".", tmp_path / "clone")
    clone = Repo(tmp_path / "clone")
    clone.git("checkout", "-qb", "feature")
    assert trunks(clone) == ["refs/remotes/origin/stable/next", "refs/heads/stable/next"]
    assert trunks(repo) == ["refs/heads/stable/next"]


def test_a_stale_branch_of_a_usual_name_comes_after_the_one_in_use(repo, monkeypatch):
    repo.git("branch", "master")
    repo.git("branch", "-m", "main", "development")
    monkeypatch.setenv("GIT_COMMITTER_DATE", f"{int(time.time()) + 60} +0000")
    repo.commit("Later")
    assert trunks(repo) == ["refs/heads/development", "refs/heads/master"]


def test_the_log_has_renames_and_lists_nothing_unasked(repo):
    repo.git("mv", "README.md", "a b.md")
    moved = repo.commit("Move it\n\nIt reads better.")
    [commit] = Repository(repo.path).log([moved], "--no-walk", "--raw", "-M")
    assert (commit.hash, commit.subject) == (moved, "Move it")
    assert [(c.status, c.path, c.new_path) for c in commit.changes] == [
        ("R", "README.md", "a b.md")
    ]
    assert list(Repository(repo.path).log([])) == []


def test_an_old_git_is_named_as_the_cause(repo, tmp_path, monkeypatch):
    (tmp_path / "git").write_text("#!/bin/sh\necho git version 2.17.1; exit 129\n")
    (tmp_path / "git").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    git.require_version.cache_clear()
    with pytest.raises(RetrodError, match=r"needs git 2\.31 or later, and found 2\.17\.1"):
        list(Repository(repo.path).log(["HEAD"]))
