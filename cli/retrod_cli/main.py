"""The `retrod` command. A command's module is imported only when it is called."""

import importlib

import click

import retrod_daemon
from retrod_cli.app import App, with_app

# Each module of `commands/`, with the commands in it.
MODULES = {
    "changelog": ["changelog"],
    "daemon": ["start", "stop", "run", "wait", "queue", "logs"],
    "guard": ["guard"],
    "install": ["install", "uninstall", "doctor"],
    "learn": ["learn", "pending", "capture"],
    "lessons": ["add", "list", "show", "edit", "pin", "forget", "undo", "export", "erase"],
    "model": ["model"],
    "projects": ["watch", "unwatch", "pause", "resume", "policy"],
    "recall": ["recall"],
    "recipes": ["recipes"],
    "review": ["review", "approve", "reject"],
    "servers": ["ui", "mcp"],
    "share": ["share"],
    "standup": ["standup"],
    "stats": ["stats"],
    "status": ["status"],
    "timesheet": ["timesheet"],
    "traps": ["traps"],
}
_MODULE_OF = {name: module for module, names in MODULES.items() for name in names}

# The help fits one screen, so it describes these and only names the others.
_EVERYDAY = ("install", "learn", "review", "list", "add", "forget", "share", "status")
_OTHERS = {
    "More (see retrod COMMAND --help)": {
        "Lessons": "ui show edit pin guard undo approve reject recall stats export erase",
        "Evidence": "model pending capture mcp",
        "Projects": "watch unwatch pause resume",
        "Daemon": "start stop run wait queue logs doctor uninstall",
    },
    "For other tools": {
        "dynos-work": "policy",
        "workflow-skills": "traps changelog timesheet standup",
        "ds-crew": "recipes",
    },
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULE_OF)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULE_OF:
            return None
        module = importlib.import_module(f"retrod_cli.commands.{_MODULE_OF[cmd_name]}")
        commands = (item for item in vars(module).values() if isinstance(item, click.Command))
        return next(command for command in commands if command.name == cmd_name)

    def format_options(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        """List the commands. The usage line has the options."""
        formatter.width = max(formatter.width, 80)
        everyday = filter(None, (self.get_command(ctx, name) for name in _EVERYDAY))
        described = {f"{each.name:8}": each.get_short_help_str(68) for each in everyday}
        for heading, rows in ({"Everyday": described} | _OTHERS).items():
            with formatter.section(heading):
                formatter.write_dl(list(rows.items()))


@click.group(
    cls=_Commands,
    invoke_without_command=True,
    options_metavar="[-C DIRECTORY] [--json] [--version]",
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(retrod_daemon.__version__, prog_name="retrod")
@with_app
def main(app: App) -> None:
    """Learn lessons for coding agents. With no command, say what to do next."""
    if click.get_current_context().invoked_subcommand is None:
        from retrod_cli.commands.status import show_next_step

        show_next_step(app)
