"""Time every command, hook, page and tool, in multiples of a bare `python -I -S -c pass`."""

import argparse
import importlib
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

from bench import Skipped
from support import scratch

USUAL = [
    "history",  # First: its peak memory is that of any process so far.
    "hooks",
    "guards",
    "commands",
    "tasks",
    "recall",
    "recipes",
    "ui",
    "traps",
    "truth",
    "transcripts",
    "timesheet",
    "jobs",
    "gate_refusals",
    "redaction",
    "recall_quality",
    "peers",
]
LONG = [
    "recall_held_out",
    "learning",
    "replay",
    "real_commands",
    "idle",
    "flood",
    "backlog",
    "hook_faults",
    "crashes",
    "installs",
]
VARIABLES = """environment:
  RETROD_BENCH_DYNOS       checkouts of dynos-work, separated as PATH is
  RETROD_BENCH_CLAUDE_MEM  a folder with claude-mem installed, as bench/claude_mem.py describes
  RETROD_BENCH_SESSIONS    real sessions, and in RETROD_BENCH_KEYS their labels: see bench/replay.py
  RETROD_BENCH_RECALL      labelled queries, as bench/recall_quality.py describes"""


def main():
    parser = argparse.ArgumentParser(
        "python -m bench",
        description=__doc__,
        epilog=f"usual: {' '.join(USUAL)}\nonly when named: {' '.join(LONG)}\n\n{VARIABLES}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("names", nargs="*", metavar="NAME", help="by default, the usual ones")
    parser.add_argument("--scale", type=float, default=1, help="multiply the large inputs by this")
    options = parser.parse_args()
    if unknown := set(options.names) - {*USUAL, *LONG}:
        parser.error(f"there is no benchmark {min(unknown)}. For the names, add --help")
    if failed := [name for name in options.names or USUAL if not passes(name, options.scale)]:
        sys.exit(f"\nFailed: {' '.join(failed)}")


def passes(name, scale):
    module, started = importlib.import_module(f"bench.{name}"), time.monotonic()
    print(f"\n## {name}: {module.__doc__.splitlines()[0]}", flush=True)
    with tempfile.TemporaryDirectory(prefix="retrod-bench-") as folder:
        home = Path(folder).resolve()
        os.environ.clear()
        os.environ.update(scratch.environment(home, Path(sys.executable).parent))
        try:
            module.run(home, scale)
        except Skipped as reason:
            print(f"Skipped: {reason}")
        except Exception:
            traceback.print_exc(file=sys.stdout)
            return False
        finally:
            for process in scratch.processes(home):
                scratch.kill(process)
    print(f"({time.monotonic() - started:.0f} s)", flush=True)
    return True


main()
