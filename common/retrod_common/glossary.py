"""What the words mean that are stored or typed as values, for wherever one is shown."""

from collections.abc import Iterable

MEANINGS = {
    "gotcha": "something to watch out for, and a lesson's kind unless you choose another",
    "watched": "retrod learns from its sessions, and gives them its lessons",
    "paused": "retrod learns nothing new from it, but still gives its lessons",
    "unwatched": "retrod learns nothing from it, and gives no lessons",
    "dead": "it has failed every attempt, and waits for you to retry or drop it",
}


def legend(words: Iterable[str]) -> list[str]:
    """Lines to put below a table, for those of its words that need explaining."""
    used = set(words)
    lines = [f"{word}: {meaning}." for word, meaning in MEANINGS.items() if word in used]
    return ["", *lines] if lines else []
