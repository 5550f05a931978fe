"""A test collection: queries, and the judgments of documents for them."""

from __future__ import annotations

import random
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, replace
from numbers import Integral
from typing import Any

import orjson
import xxhash

from hybrid_es.core.documents import to_id, to_json
from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter, as_list
from hybrid_es.index.request import check_query

Ranking = Mapping[str, float]
"""Document ids with their scores. Its order, best first, is what is measured."""
Run = Mapping[str, Ranking]
"""A ranking for each query id."""

MAX_GRADE = 10_000  # trec_eval takes memory in proportion to the highest grade


@dataclass(frozen=True)
class Query:
    """`filter` is query DSL, a condition such as "city=Oslo", or a list of these. Results are split by `segment`."""

    text: str
    _: KW_ONLY
    filter: Filter | str | list[Filter | str] | None = None
    routing: str | None = None
    params: Mapping[str, Any] | None = None
    exclude: Sequence[str] = ()
    segment: str | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "text", check_query(self.text))

    @property
    def conditions(self) -> list[Filter | str]:
        return as_list(self.filter) if self.filter else []


def check_grade(grade: object) -> int:
    if not isinstance(grade, Integral) or abs(int(grade)) > MAX_GRADE:
        raise InputError(f"a grade must be a whole number from -{MAX_GRADE:,} to {MAX_GRADE:,}, not {grade!r:.40}")
    return int(grade)


class Collection:
    """`queries` and `judgments` hold the queries that have both a text and a judgment, in order of id.

    The others cannot be scored. `unjudged` and `textless` list their ids.
    """

    def __init__(
        self,
        queries: Mapping[Any, Query | str],
        judgments: Mapping[Any, Mapping[Any, int]],
        *,
        name: str = "judgments",
    ) -> None:
        if not (
            isinstance(queries, Mapping)
            and isinstance(judgments, Mapping)
            and all(isinstance(grades, Mapping) for grades in judgments.values())
        ):
            raise InputError('A collection looks like Collection({"q1": "a query"}, {"q1": {"a document\'s id": 2}}).')
        asked = {str(id): query for id, query in queries.items()}
        graded = {str(id): grades for id, grades in judgments.items() if grades}
        if not (ids := sorted(asked.keys() & graded.keys())):
            raise InputError(
                f"In {name}, no query has a judgment. The queries' ids start {list(asked)[:3]}, "
                f"and the judgments name {list(graded)[:3]}."
            )
        self.name = name
        self.queries = {id: query if isinstance(query := asked[id], Query) else Query(query) for id in ids}
        self.judgments = {id: {to_id(doc): check_grade(grade) for doc, grade in graded[id].items()} for id in ids}
        self.unjudged = [id for id in asked if id not in graded]
        self.textless = [id for id in graded if id not in asked]

    def __len__(self) -> int:
        return len(self.queries)

    def __repr__(self) -> str:
        return f"<Collection {self.name!r}, {len(self):,} judged queries>"

    @property
    def documents(self) -> set[str]:
        """The ids of the judged documents."""
        return {id for grades in self.judgments.values() for id in grades}

    @property
    def fingerprint(self) -> str:
        """Equal for two collections whose figures can be compared."""
        asked = {id: [q.text, q.conditions, q.routing, q.params, q.exclude] for id, q in self.queries.items()}
        plain = orjson.loads(to_json([asked, self.judgments]))
        return xxhash.xxh3_64_hexdigest(orjson.dumps(plain, option=orjson.OPT_SORT_KEYS))

    def _with(self, queries: Mapping[str, Query]) -> Collection:
        changed = Collection(queries, self.judgments, name=self.name)
        changed.unjudged, changed.textless = self.unjudged, self.textless
        return changed

    def only(self, ids: Iterable[str]) -> Collection:
        return self._with({id: self.queries[id] for id in ids})

    def sample(self, count: int) -> Collection:
        """At most `count` of the queries, drawn at random, and the same ones each time."""
        return self.only(random.Random(0).sample(list(self.queries), min(count, len(self))))

    def filtered(self, *conditions: Filter | str) -> Collection:
        """Every query gains these conditions, beside its own."""
        return self._with({id: replace(q, filter=[*q.conditions, *conditions]) for id, q in self.queries.items()})

    def without_self_hits(self) -> Collection:
        """For queries that are also documents: each leaves out the document that has its id, before the cut."""
        return self._with({id: replace(q, exclude=(*q.exclude, id)) for id, q in self.queries.items()})
