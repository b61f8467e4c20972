"""Recall with many lessons, through each way that it is asked."""

import itertools
import random

from bench.hooks import installed_hook
from bench.inputs import write_lessons
from bench.timing import compare, process, seconds, show
from retrod_daemon import calls, client
from retrod_daemon.api import Caller
from support.mcp import Mcp
from support.product import Retrod
from support.repos import Repo


def run(home, scale):
    for size in (20, round(10_000 * scale)):
        measure(Retrod(Repo.create(home / f"shop-{size}").path), size)


def measure(retrod, size):
    rng = random.Random(size)
    lessons = write_lessons(retrod, size)
    sessions = map(str, itertools.count())

    def prompt():
        return "Please have a look at " + " ".join(rng.sample(rng.choice(lessons)[0].split(), 8))

    def recall():
        return process(["retrod", "recall", prompt()], folder=retrod.folder)()

    def hook(event, **fields):
        payload = retrod.payload(event, session_id=next(sessions), **fields)
        return process(installed_hook(retrod, event), payload)()

    def inside():
        query = {"caller": Caller(str(retrod.folder)), "queries": [{"query": prompt(), "k": 3}]}
        return seconds(lambda: client.call(retrod.home, calls.recall_search(**query)))

    def read():
        given = {"file_path": str(retrod.folder / rng.choice(lessons)[1])}
        return hook("PostToolUse", tool_name="Read", tool_input=given)

    label = f"{size:,} lessons:"
    recall()
    compare(f"{label} retrod recall, no daemon", recall, runs=3)
    retrod.start()
    show(f"{label} a daemon's first search", f"{inside():.2f} s")
    p95 = sorted(inside() for _ in range(500))[475]
    show(f"{label} search in the daemon, with its socket", f"p95 {p95 * 1000:.1f} ms")
    compare(f"{label} retrod recall", recall, runs=20)
    paste = " ".join(itertools.islice(iter(prompt, None), 20_000))[:1_000_000]
    samples = {
        "prompt hook": lambda: hook("UserPromptSubmit", prompt=prompt()),
        "prompt hook, 1 MB pasted": lambda: hook("UserPromptSubmit", prompt=paste),
        "file hook": read,
        "failure hook": lambda: hook(
            "PostToolUseFailure",
            tool_name="Bash",
            tool_input={"command": "pytest"},
            error=f"Exit code 1\nValueError: {prompt()}",
        ),
        "session start hook": lambda: hook("SessionStart", source="startup"),
    }
    for name, sample in samples.items():
        compare(f"{label} {name}", sample, runs=40, pause=0.02)
    mcp = Mcp(retrod.folder)
    mcp.tool("recall", query=prompt())
    compare(f"{label} MCP recall", lambda: seconds(lambda: mcp.tool("recall", query=prompt())), 60)
    show(f"{label} MCP server", f"{mcp.process.memory_info().rss / 2**20:.1f} MiB")
    retrod.run("stop")
