"""Commands that install retrod, remove it and check the installation."""

from __future__ import annotations

import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from retrod_agents import adapters
from retrod_cli.app import App, command, count, say
from retrod_cli.commands import model

if TYPE_CHECKING:  # The help imports this module, so what takes time is imported on use.
    from retrod_cli.install.installer import AgentSetup
    from retrod_handlers.distil.model.settings import Settings

_agents = click.option(
    "--agent",
    "agents",
    type=click.Choice(adapters.NAMES, case_sensitive=False),
    multiple=True,
    help="Only this agent. May be repeated.",
)


@command("retrod install\n  retrod install --agent codex")
@_agents
@click.option(
    "--service/--no-service",
    default=None,
    help="Run the daemon as a service, or let a session start it. A service, except on macOS.",
)
def install(app: App, agents: tuple[str, ...], service: bool | None) -> None:
    """Connect your coding agents, and set up the daemon."""
    import msgspec

    from retrod_cli.install import installer
    from retrod_daemon import config

    # A launch agent may not read ~/Documents. A daemon that a hook starts may, if the terminal may.
    wants_service = sys.platform != "darwin" if service is None else service
    done = installer.install(app.home, agents, wants_service)
    lines = [line for connection in done.agents for line in _describe(connection)]
    if done.service:
        how = f"{done.manager} runs it (pid {done.pid}), as set up in {done.service}"
    else:
        how = "the next session starts it" + ", since no systemd or launchd answers" * wants_service
    lines.append(f"{'Daemon:':13}{how}")
    if done.replaced:
        stays = f"What was learned in {done.replaced} stays there."
        lines.append(f"{'State:':13}{app.home.state}. {stays}")
    if connected := [each.agent for each in done.agents if not each.error]:
        lines.append(
            "Sessions that start from now on are given lessons, and retrod learns from them."
        )
    if len(set(connected)) > 1:
        lines.append(
            "A bare /remember in one agent has its model read excerpts of all agents' sessions."
        )
    if (settings := config.load(app.home.config).model).enabled:
        lines += [*model.describe_sending(settings), "To turn it off, run: retrod model off"]
    app.show(msgspec.to_builtins(done) | {"next": "retrod learn"}, *lines)
    if not app.as_json:
        if app.is_terminal and not settings.enabled:
            _offer_model(app, settings, connected)
        say("Next, in a project: retrod learn")
    if any(connection.error for connection in done.agents):
        raise SystemExit(1)


def _describe(connection: AgentSetup) -> list[str]:
    label = f"{adapters.get(connection.agent).display_name}:"
    result = (
        f"not connected. {connection.error}"
        if connection.error
        else f"connected, in {connection.plugin}"
    )
    return [f"{label:13}{result}", *(" " * 13 + note for note in connection.notes)]


def _offer_model(app: App, settings: Settings, agents: list[str]) -> None:
    """Ask whether to learn in the background, unless that has been answered."""
    import msgspec

    from retrod_cli.install.plugins import Receipt
    from retrod_handlers.distil.model.call import PROVIDERS
    from retrod_handlers.distil.model.settings import Settings

    receipt = Receipt.read(app.home)
    name = next((each for each in PROVIDERS if each in agents and shutil.which(each)), None)
    if receipt.has_offered_model or not name:
        return
    login = f"your {adapters.get(name).display_name} login"
    budget = f"{settings.daily_calls:,} calls and {settings.daily_tokens:,} tokens a day"
    say(
        f"\nretrod can learn in the background, through {login}.",
        *model.describe_sending(msgspec.convert({"provider": name}, Settings)),
        f"It spends at most {budget}.",
    )
    is_wanted = click.confirm("Learn in the background?")
    receipt.has_offered_model = True
    receipt.save(app.home)
    if is_wanted:
        click.get_current_context().invoke(model.model, action=name)
    else:
        say(f"To turn it on later, run: retrod model {name}")


@command("retrod uninstall")
@_agents
def uninstall(app: App, agents: tuple[str, ...]) -> None:
    """Remove the plugins and the service, and keep your lessons."""
    from retrod_cli.install import installer

    removed, left = installer.uninstall(app.home, agents)
    memory = str(app.home.state) if app.home.state.exists() else None
    lines = [f"Removed {path}" for path in removed] or [
        f"Nothing is installed for {app.home.state}"
    ]
    if removed:
        lines.append("Sessions that are open may report a harmless hook error until they end.")
    kept = f"Your lessons stay in {memory}" if memory else "There were no lessons to keep."
    app.show({"removed": removed, "memory": memory, "left": left}, *lines, *left, kept)


@command("retrod doctor")
def doctor(app: App) -> None:
    """Check every part, and say how to fix what is wrong."""
    from retrod_cli.install.diagnosis import Doctor
    from retrod_common import checkouts

    project = checkouts.locate(Path(app.folder)).worktree
    results = [_check_json(*each) for each in Doctor(app.home, project).examine()]
    failed = sum(not result["ok"] for result in results)
    lines = [line for result in results for line in _check_lines(result)]
    ending = f"{count(failed, 'check')} failed." if failed else "All is well."
    app.show({"ok": not failed, "checks": results}, *lines, "", ending)
    if failed:
        raise SystemExit(1)


def _check_json(name: str, verdict: str | list[dict[str, Any]]) -> dict[str, Any]:
    detail, problems = (verdict, []) if isinstance(verdict, str) else ("", verdict)
    ok = not any(problem["is_fault"] for problem in problems)
    return {"name": name, "ok": ok, "detail": detail, "problems": problems}


def _check_lines(result: dict[str, Any]) -> list[str]:
    texts = [result["detail"]] if result["detail"] else []
    for problem in result["problems"]:
        texts += [problem["what"], *([f"Run: {problem['fix']}"] if problem["fix"] else [])]
    label = f"{'ok' if result['ok'] else 'FAULT':5}  {result['name']:8}  "
    return [label + texts[0], *(" " * len(label) + text for text in texts[1:])]
