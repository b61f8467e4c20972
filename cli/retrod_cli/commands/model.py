"""The command that sets up the background model."""

import os
from typing import TYPE_CHECKING, Any

import click

from retrod_cli.app import App, command
from retrod_cli.commands.status import describe_model, describe_problems
from retrod_common.errors import RetrodError
from retrod_daemon import calls

if TYPE_CHECKING:
    from retrod_handlers.distil.model.settings import Settings

_ACTIONS = click.Choice(["claude", "codex", "openai", "off", "retry"], case_sensitive=False)
_key_file = click.Path(exists=True, dir_okay=False)


@command("retrod model claude\n  retrod model openai --url http://localhost:11434/v1 --model qwen3")
@click.argument("action", type=_ACTIONS, required=False)
@click.option("--model", "name", metavar="NAME", help="The model's name. For claude: sonnet.")
@click.option("--url", help="For openai: the endpoint's address, usually ending in /v1.")
@click.option("--key-file", type=_key_file, help="For openai: a file that holds the API key.")
@click.option("--context-tokens", type=int, help="For openai: the server's context window.")
@click.option("--timeout-seconds", type=float, help="How long to wait for a reply.")
@click.option("--daily-calls", type=int, help="At most this many calls a day.")
@click.option("--daily-tokens", type=int, help="At most this many tokens a day.")
def model(
    app: App,
    action: str | None,
    name: str | None,
    url: str | None,
    key_file: str | None,
    **limits: float | None,
) -> None:
    """Turn the background model on or off, or show what it has spent.

    With `retry`, it tries again now after a lost login, a usage limit or an outage.
    """
    is_agent = action in ("claude", "codex")
    if action != "openai" and (url or key_file or (name and not is_agent)):
        raise click.UsageError("--url and --key-file go with openai; --model with any provider.")
    changes: dict[str, Any] = {"enabled": False} if action == "off" else {}
    if action and is_agent:
        changes = _turn_on(action) | _agent(action, name, app.call(calls.model_report()))
    elif action == "openai":
        changes = _turn_on(action) | _openai(name, url, key_file)
    changes |= {key: value for key, value in limits.items() if value is not None}

    if changes:
        report = app.call(calls.model_configure(changes=changes), patience=None)
    if action == "retry":
        report = app.call(calls.model_retry(), patience=None)
    elif not changes:
        report = app.call(calls.model_report())
    lines = [*describe_model(report), *_advice(report, action)]
    app.show(report, *lines, *describe_problems(report["problems"]))


def _turn_on(provider: str) -> dict[str, Any]:
    from retrod_handlers.distil.model import environment
    from retrod_handlers.distil.model.call import PROVIDERS

    saved = environment.to_setting(PROVIDERS[provider].variables(os.environ))
    return {"enabled": True, "provider": provider, "environment": saved}


def _agent(provider: str, name: str | None, before: dict[str, Any]) -> dict[str, str]:
    from retrod_handlers.distil.model import program
    from retrod_handlers.distil.model.settings import DEFAULT_MODELS

    if not (path := program.find(provider)):
        raise RetrodError(f"{provider} is not on the PATH. Install it, then try again.")
    usual = before["name"] if before["provider"] == provider else DEFAULT_MODELS[provider]
    return {"name": name or usual, "program": path}


def _openai(name: str | None, url: str | None, key_file: str | None) -> dict[str, str]:
    from retrod_handlers.distil.model import openai

    if not (name and url):
        raise click.UsageError("openai needs --url and --model.")
    # Always set, so that one endpoint's key is never sent to the next.
    key_file = os.path.abspath(key_file) if key_file else ""
    openai.read_key(key_file)
    return {"name": name, "url": url, "key_file": key_file}


def _advice(report: dict[str, Any], action: str | None) -> list[str]:
    if not report["enabled"]:
        return (
            [] if action else ["To have lessons drawn in the background, run: retrod model claude"]
        )
    lines = [] if action in (None, "retry") else _describe_environment(report)
    if action == "openai":
        window = f"{report['context_tokens']:,}"
        lines.append(f"The server needs a context window of {window} tokens (--context-tokens).")
    if not report["is_daemon_running"]:
        lines.append("It works while the daemon runs. To start that now, run: retrod start")
    return lines


def describe_sending(settings: "Settings") -> list[str]:
    """Say who receives the evidence, and which agents' sessions they would not otherwise see."""
    from retrod_agents import adapters
    from retrod_cli.install import plugins
    from retrod_handlers.distil.model import call

    recipient = call.recipient(settings)
    present = (each.adapter for each in map(plugins.of, adapters.NAMES) if each.has_agent())
    others = ", ".join(each.display_name for each in present if each.vendor not in recipient)
    sends = f"The background model sends excerpts of your sessions and commits to {recipient}."
    return [sends, *([f"That includes your sessions in {others}."] if others else [])]


def _describe_environment(report: dict[str, Any]) -> list[str]:
    import msgspec

    from retrod_handlers.distil.model import call, environment
    from retrod_handlers.distil.model.settings import Settings

    settings = msgspec.convert({key: report[key] for key in Settings.__struct_fields__}, Settings)
    saved, _ = environment.from_setting(settings.environment)
    lines = describe_sending(settings)
    lines += [f"Calls keep this shell's {', '.join(saved)}."] if saved else []
    try:
        call.variables_for(settings, environment.places(os.environ))
    except RetrodError as error:
        lines.append(f"Background calls will wait, because {error}.")
    return lines
