"""The command that sums up recent work."""

import re
from pathlib import Path
from typing import Any

import click

from retrod_cli.app import App, command
from retrod_common.text import flat

_SECTIONS = ("delivered", "made", "ongoing", "next", "gaps")
_MOST_BULLETS = 5
# True of every ordinary repository, so they share a bullet.
_USUAL_GAPS = ("config-missing", "plans-dir-missing", "changelog-missing", "scm-skipped")
# The report gets pasted where Markdown is rendered, so no commit may make a tag or a link.
_MARKUP = re.compile(r"\\|<(?=[A-Za-z/!?])|(?<=\])\(")


@command("retrod standup --hours 84")
@click.option("--hours", type=click.IntRange(1, 24 * 366), default=36, help="By default, 36.")
@click.option("--all-authors", is_flag=True, help="Everybody's commits, not only yours.")
def standup(app: App, hours: int, all_authors: bool) -> None:
    """Sum up recent work: delivered, made, ongoing and next."""
    from retrod_services.reports.standup import gather

    briefing = gather(Path(app.folder), hours, all_authors, app.caller.hub)
    window = {
        "hours": hours,
        "since": briefing.since.isoformat(timespec="seconds"),
        "until": briefing.until.isoformat(timespec="seconds"),
        "author": briefing.author,
        "base": briefing.base,
    }
    sections = {
        name: [item.cleaned()._asdict() for item in getattr(briefing, name)] for name in _SECTIONS
    }
    lines = [
        "## Window",
        f"- Last {hours} h: {briefing.since:%Y-%m-%d %H:%M} to {briefing.until:%Y-%m-%d %H:%M %Z}",
        _bullet(f"Author: {briefing.author or 'everybody'}; base: {briefing.base or 'none'}"),
    ]
    for name, items in (sections | {"gaps": _folded(sections["gaps"])}).items():
        bullets = [_bullet(f"{item['text']} ({item['source']})") for item in items[:_MOST_BULLETS]]
        if len(items) > _MOST_BULLETS:
            bullets.append(f"- … and {len(items) - _MOST_BULLETS:,} more")
        lines += ["", f"## {name.title()}", *(bullets or ["- None"])]
    app.show({"window": window, **sections}, *lines)


def _folded(gaps: list[dict[str, Any]]) -> list[dict[str, Any]]:
    usual = ", ".join(gap["source"] for gap in gaps if gap["source"] in _USUAL_GAPS)
    others = [gap for gap in gaps if gap["source"] not in _USUAL_GAPS]
    return [*others, {"text": "Optional sources that were not read", "source": usual}]


def _bullet(text: str) -> str:
    return "- " + _MARKUP.sub(r"\\\g<0>", flat(text))
