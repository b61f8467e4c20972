"""Each agent's hooks, whole process, with the shell where the agent uses one."""

import sys

from bench.timing import compare, process
from retrod_agents import adapters
from retrod_agents.base import Target
from retrod_agents.plugin import SCRIPT, never_failing
from retrod_cli.install import plugins
from support.product import Retrod
from support.repos import Repo

COMMAND, OUTPUT = {"command": "pytest -q"}, "....\n" * 400
PROMPT = {"prompt": "Add paging to the order history, and test it."}
BASH = {"tool_name": "Bash", "tool_input": COMMAND, "tool_response": {"stdout": OUTPUT}}
FIELDS = {
    "SessionStart": {"source": "startup"},
    "UserPromptSubmit": PROMPT,
    "PreToolUse": {"tool_name": "Agent", "tool_input": {"prompt": "Find the callers of pay()."}},
    "PostToolUse": BASH,
    "PostToolUseFailure": BASH | {"error": "Exit code 1\nKeyError: 'total'"},
    "SubagentStart": {"agent_id": "a1", "agent_type": "Explore"},
}
# The shell command that each of the others sends with its tool events.
CALLS = {
    "codex": BASH | {"tool_response": OUTPUT},
    "opencode": {"tool": "bash", "args": COMMAND, "metadata": {"output": OUTPUT, "exit": 0}},
    "copilot": {
        "toolName": "bash",
        "toolArgs": COMMAND,
        "toolResult": {"textResultForLlm": OUTPUT},
    },
}
THROUGH_A_SHELL = ("codex", "copilot")


def run(home, scale):
    retrod = Retrod(Repo.create(home / "shop").path)
    retrod.start()
    retrod.run("learn")
    for event in adapters.get("claude").hooks:
        time_hook(retrod, event, event, **FIELDS.get(event, {}))
    large = BASH | {"tool_response": {"stdout": "x" * round(1_000_000 * scale)}}
    time_hook(retrod, f"PostToolUse, {scale:g} MB of output", "PostToolUse", **large)
    for agent, call in CALLS.items():
        for event, hook in adapters.get(agent).hooks.items():
            fields = call if hook.moment.name.endswith("TOOL") else PROMPT
            session = {"session_id": agent, "sessionId": agent}
            time_hook(retrod, f"{agent} {event}", event, agent, **session, **fields)
    retrod.run("stop")
    time_hook(retrod, "PostToolUse, daemon down", "PostToolUse", **BASH)


def installed_hook(retrod, event, agent="claude"):
    """The hook's command as agents run it, which is from bytecode."""
    plugin, command = plugins.of("claude"), retrod.hook_command(event, agent)
    if not plugin.is_current(target := Target(sys.executable, str(retrod.home.state))):
        plugin.write(target)
    command[command.index("-S") + 1] = str(plugin.folder / SCRIPT)
    return command


def time_hook(retrod, label, event, agent="claude", **fields):
    command = installed_hook(retrod, event, agent)
    if agent in THROUGH_A_SHELL:
        command, label = ["bash", "-c", never_failing(command)], f"{label}, with its shell"
    sample = process(command, retrod.payload(event, **fields), retrod.folder)
    compare(label, sample, runs=60, pause=0.02)
