"""Read a hook's message, and find the project and working trees that its event is about."""

import os
import re
from pathlib import Path

from retrod_agents import adapters
from retrod_agents.event import Event
from retrod_common import checkouts, files, mounts
from retrod_common.checkouts import Checkout
from retrod_memory.projects import Project, Registry

PREFIX = b"hook\0"


_FOLDER_IN_COMMAND = re.compile(r"""(?:\bcd|\bpushd|\s-C) +("[^"]+"|'[^']+'|[^\s;&|()]+)""")
_LOOKED_AT = 4000
_MOST_FOLDERS = 8


class BadEvent(Exception):
    """The hook was fed something other than an agent's event."""


def parse(message: bytes) -> Event:
    header, _, payload = message.partition(b"\0\0")
    named = header.removeprefix(PREFIX).decode(errors="replace").split("\0")
    fields = dict(field.partition("=")[::2] for field in named)
    try:
        adapter = adapters.get(fields.pop("agent", ""))
        event = adapter.parse_event(fields.pop("event", ""), payload, fields)
    except (ValueError, RecursionError) as error:
        raise BadEvent(str(error)) from None
    if not os.path.isabs(event.cwd) or "\0" in event.cwd:
        raise BadEvent("cwd is not an absolute path")
    event.agent, event.id, event.environment = adapter.name, fields.pop("id", ""), fields
    return event


def project_of(event: Event, registry: Registry) -> tuple[Project, Checkout]:
    """The project, registered if it is new.

    An agent that wanders into some other folder is still working on the one that it started in.
    """
    checkout = registry.locate(Path(event.cwd))
    if event.launch_folder not in ("", event.cwd):
        launched = registry.locate(_launch_folder(event))
        if _is_submodule_of(checkout, launched) or not _belongs(checkout, event, registry):
            checkout = launched
    if not os.path.isdir(checkout.root):
        checkout = _of_removed_worktree(event) or checkout
    if not (registry.at(checkout.root) or os.path.isdir(checkout.root)):
        raise BadEvent(f"{checkout.root} no longer exists")
    if not files.is_utf8(checkout.root) or not files.is_utf8(checkout.worktree):
        raise BadEvent("the project's path is not UTF-8")
    return registry.register(checkout.root), checkout


def worktrees_used(
    event: Event, project: Project, checkout: Checkout, registry: Registry
) -> list[tuple[Project, Path]]:
    """Where the session may have committed: its own working tree, and any that a command names."""
    found = {}
    if checkout.git_dir:
        found[checkout.worktree if os.path.isdir(event.cwd) else Path(event.cwd)] = project
    names = _FOLDER_IN_COMMAND.findall(event.tool.command[:_LOOKED_AT])[:_MOST_FOLDERS]
    for name in names if event.cwd == str(checkout.worktree) else [".", *names]:
        folder = Path(event.cwd, os.path.expanduser(name.strip("\"'").replace("\0", "")))
        if not mounts.is_folder(folder):
            continue
        other = registry.locate(folder)
        if _belongs(other, event, registry) and files.is_utf8(other.root / other.worktree):
            found.setdefault(other.worktree, registry.register(other.root))
    return [(owner, worktree) for worktree, owner in found.items() if owner.state == "watched"]


def guarding_projects(
    event: Event, project: Project, registry: Registry
) -> list[tuple[Project, Path]]:
    """The other project whose guards hold: where the session began, or the submodule it is in."""
    if event.launch_folder in ("", event.cwd):
        return []
    places = {registry.locate(each) for each in (Path(event.cwd), _launch_folder(event))}
    known = ((registry.at(each.root), each.worktree) for each in places)
    return [
        (other, worktree)
        for other, worktree in known
        if other and other.id != project.id and other.state != "unwatched"
        if checkouts.real_folder(event.cwd).is_relative_to(worktree)
    ]


def _is_submodule_of(inner: Checkout, outer: Checkout) -> bool:
    parent = checkouts.superproject(inner)
    return parent is not None and (parent == outer or _is_submodule_of(parent, outer))


def _belongs(checkout: Checkout, event: Event, registry: Registry) -> bool:
    is_inside = checkout.root.is_relative_to(_launch_folder(event))
    return bool(checkout.git_dir and (is_inside or registry.at(checkout.root)))


def _launch_folder(event: Event) -> Path:
    return checkouts.real_folder(event.launch_folder or event.cwd)


def _of_removed_worktree(event: Event) -> Checkout | None:
    link = event.environment.get("git_link", "").removeprefix("gitdir:").strip()
    private = Path(os.path.normpath(_launch_folder(event) / link))
    return checkouts.locate(private.parent.parent) if private.parent.name == "worktrees" else None
