"""The table of kinds of evidence, and how each is kept and shown to a model."""

from typing import Literal, NamedTuple

Kind = Literal["said", "failure", "commit", "session", "findings", "docs", "recipes"]


class Treatment(NamedTuple):
    tag: str
    """Its section in a prompt. Its instructions are in distil/prompts/KIND.md."""
    description: str
    """For the person who is asked whether it may be sent."""
    shown: Literal["title", "excerpt", "whole"]
    """How much of it a model skims. What is shown whole must be answered."""
    most_read: int | None = None
    """How many lines are read at most. The best are chosen."""
    must_recur: bool = False
    """Whether a lesson from it waits for a second occasion."""
    is_from_transcript: bool = False
    """Then its words expire, and its instructions are repeated when a draft is checked."""
    needs_agent: bool = False
    """Whether answering it takes tools, which a model that retrod calls does not have."""


KINDS: dict[Kind, Treatment] = {
    "findings": Treatment("findings", "findings of your tasks' audits", "whole"),
    "recipes": Treatment("recipes", "verified recipes", "whole"),
    "docs": Treatment("docs", "libraries that your tasks used", "whole", needs_agent=True),
    "said": Treatment(
        "said", "what you typed to agents", "title", must_recur=True, is_from_transcript=True
    ),
    "failure": Treatment(
        "failures", "failed commands", "title", 25, must_recur=True, is_from_transcript=True
    ),
    "session": Treatment("sessions", "passages of sessions", "excerpt", 6, is_from_transcript=True),
    "commit": Treatment("commits", "commit messages", "title", 600, must_recur=True),
}
"""In the order of reading."""
