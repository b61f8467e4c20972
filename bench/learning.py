"""Real sessions: what a model is shown of them, at what cost, and how fast they are read.

It takes the same input as bench/replay.py. The model is a stand-in that finds nothing, and a
token is counted as four bytes of a request.
"""

import json
import os
import resource
import shutil
import subprocess
import time
from bisect import bisect_left
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from bench.replay import repositories
from bench.timing import show
from retrod_common.times import DAY
from retrod_handlers.evidence.entry import evidence_id
from support.endpoint import Endpoint, turn_on
from support.product import Retrod


def run(home, scale):
    for repository in repositories():
        print(f"{repository.name}, {len(repository.sessions)} sessions")
        profile = repository.root.parent / ".claude"
        first_run(fresh(home / "first", repository, profile), repository, profile)
        month(fresh(home / "month", repository, home / "month/.claude"), repository, profile)


def first_run(retrod, repository, profile):
    files = list(profile.glob("projects/*/*.jsonl"))
    seconds, peak = _cpu_and_memory(retrod, "learn")
    show("  first learn", f"{seconds / _json_seconds(files):.1f}x json.loads, {peak:.0f} MiB")
    pending = retrod.json("pending", "--all")
    with _model(retrod) as endpoint:
        retrod.run("learn", "--distil")
    show("  input of the first run, before any draft is opened", f"{_tokens(endpoint):,} tokens")

    shown = {each for call in retrod.log("model.answered") for each in call["evidence"]}
    said = [entry for entry in pending if entry["id"] in shown and entry["type"] == "said"]
    topics = [each for each in repository.labels("said") if each["sure"] and each["sessions"] > 1]
    twice = sum(len(_sessions_stating(topic, said)) > 1 for topic in topics)
    show("  repeated topics shown from two sessions", f"{twice} of {len(topics)}")


def month(retrod, repository, profile):
    """The busiest 30 days, each session ending in turn, with the background model on."""
    origins = [exchanges[0].prompt.origin for exchanges in repository.sessions]
    starts = [origin.when or 0 for origin in origins]
    spans = ((first, bisect_left(starts, when + 30 * DAY)) for first, when in enumerate(starts))
    first, last = max(spans, key=lambda span: span[1] - span[0])
    with _model(retrod, "--daily-calls", "1000", "--daily-tokens", "9000000") as endpoint:
        retrod.start()
        for file in repository.files[first:last]:
            copy = Path(os.environ["CLAUDE_CONFIG_DIR"]) / file.relative_to(profile)
            copy.parent.mkdir(parents=True, exist_ok=True)
            session = {"session_id": file.stem, "transcript_path": copy}
            retrod.hook("SessionStart", source="startup", **session)
            shutil.copyfile(file, copy)
            retrod.hook("SessionEnd", **session)
            retrod.run("wait")
        retrod.run("stop")
    each, calls = _tokens(endpoint) // (last - first), len(endpoint.requests)
    show(f"  a month of {last - first} sessions", f"{each:,} tokens a session, in {calls} calls")


def fresh(folder, repository, profile):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    os.environ.update(RETROD_HOME=str(folder / "retrod"), CLAUDE_CONFIG_DIR=str(profile))
    return Retrod(repository.root)


@contextmanager
def _model(retrod, *options):
    with Endpoint() as endpoint:
        endpoint.answer = lambda prompt: {"memories": []}
        turn_on(retrod, endpoint, "--context-tokens", "150000", *options)
        yield endpoint


def _sessions_stating(topic, entries):
    return {
        entry["about"]["session"]
        for entry in entries
        for record in topic["said"]
        if entry["id"] == evidence_id(f"said:{record}:{entry['key']}")
    }


def _tokens(endpoint):
    sent = (json.dumps(request, ensure_ascii=False) for request in endpoint.requests)
    return sum(len(text.encode()) for text in sent) // 4


def _cpu_and_memory(retrod, *arguments):
    """The CPU seconds of a command and its children, and the most MiB that they held together."""
    before, peak = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), 0
    command = psutil.Popen(retrod.command(*arguments), cwd=retrod.folder, stdout=subprocess.DEVNULL)
    while command.poll() is None:
        with suppress(psutil.Error):
            family = [command, *command.children(recursive=True)]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.05)
    assert command.returncode == 0
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before, peak / 2**20


def _json_seconds(files):
    started = time.process_time()
    for file in files:
        with file.open("rb") as lines:
            for line in lines:
                with suppress(ValueError):
                    json.loads(line)
    return time.process_time() - started
