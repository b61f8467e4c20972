"""Searching a set of lessons: for a prompt, a file or an error."""

from collections.abc import Collection, Sequence
from functools import partial

from retrod_memory.lessons.model import Lesson
from retrod_memory.recall import query
from retrod_memory.recall.failures import Failure
from retrod_memory.recall.postings import Analysis, Postings
from retrod_memory.recall.ranking import FITTED, Hit, Ranked, Tuning, decide, rank

_ERROR_CANDIDATES = 10
_RARE_IN_AN_ERROR = 0.01
_LONGEST_TITLE = 400


class Index:
    """A search index of lessons. It is immutable, so any number of threads may search it.

    Given a `previous` index or its analysis, only the lessons that changed are analysed.
    """

    def __init__(
        self,
        lessons: Sequence[Lesson],
        previous: "Index | Analysis | None" = None,
        tuning: Tuning = FITTED,
    ) -> None:
        known = previous.analysis if isinstance(previous, Index) else previous
        self._table = Postings(lessons, known or Analysis())
        self.analysis: Analysis = self._table.analysis
        self._tuning = tuning

    def search(
        self,
        text: str,
        paths: Sequence[str] = (),
        k: int = 3,
        before: str | None = None,
        exclude: Collection[str] = (),
        everyday: query.Everyday = query.NO_PROMPTS,
    ) -> list[Hit]:
        """The best `k` lessons, best first. Only the first can be marked for injection.

        `before` (YYYY-MM-DD) leaves out those created on or after that day; `exclude` is ids.
        """
        table, tuning = self._table, self._tuning
        eligible: Collection[int] = table.lessons
        if before:
            eligible = {slot for slot, lesson in table.lessons.items() if lesson.created < before}
        asked = query.parse(text, paths, tuning.path_word, everyday)
        ranking = rank(table, asked, max(k, 0), eligible, frozenset(exclude), tuning)
        slot = table.titled(text[:_LONGEST_TITLE])
        is_title = bool(ranking) and slot in eligible and table.lessons[slot].id not in exclude
        if is_title:
            others = (each for each in ranking if each.slot != slot)
            ranking = [Ranked(slot, ranking[0].score, ""), *others][:k]
        hits = list(decide(table, asked, ranking, len(eligible), tuning))
        if is_title:
            hits[0] = hits[0]._replace(inject=True, why="The prompt is its title.")
        return hits

    def sharing(self, terms: Collection[str], k: int) -> list[Lesson]:
        """The `k` lessons that best match these terms, with no verdict on how well."""
        table = self._table
        asked = query.Query(dict.fromkeys(terms, 1.0), {}, frozenset(), [], [])
        ranking = rank(table, asked, k, table.lessons, (), self._tuning)
        return [table.lessons[each.slot] for each in ranking]

    def for_path(self, path: str) -> list[Lesson]:
        """The lessons whose globs match a repository's file: most specific, then most severe."""
        lessons = self._table.lessons
        found = self._table.covering(path)

        def order(slot: int) -> tuple[int, int, str]:
            return -found[slot], -lessons[slot].severity_level, lessons[slot].id

        return [lessons[slot] for slot in sorted(found, key=order)]

    def for_error(self, command: str, output: str) -> list[Hit]:
        """The lessons that quote a failed command's error or name its rare identifiers."""
        table = self._table
        failure = Failure(command, output)
        asked = query.parse("\n".join(failure.lines), (), self._tuning.path_word)

        is_rare = partial(table.is_rare, share=_RARE_IN_AN_ERROR)
        hits = []
        for slot, score, _ in rank(
            table, asked, _ERROR_CANDIDATES, table.lessons, (), self._tuning
        ):
            lesson = table.lessons[slot]
            if reason := failure.match_in(f"{lesson.title}\n{lesson.text}", is_rare):
                hits.append(Hit(lesson, score, True, f"It {reason} from the error."))
        return hits
