"""Queries and judgments from the rows of a file, whatever a team has called the columns."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import orjson

from hybrid_es.core.documents import to_id
from hybrid_es.core.errors import InputError
from hybrid_es.evaluation.collection import Query, check_grade
from hybrid_es.readers.tables import Row, find_column

QUERY_ID = ("query_id", "qid", "topic_id", "topic", "question_id")
QUERY = ("query", "query_text", "question", "search_term", "keywords")
OWN_ID = (*QUERY_ID, "_id", "id", "number")
OWN_TEXT = (*QUERY, "text", "title")
DOCUMENT = ("doc_id", "corpus_id", "document_id", "docno", "product_id", "passage_id", "doc", "_id", "id")
GRADE = ("grade", "rating", "relevance", "judgment", "judgement", "label", "rel", "relevant", "score")
_LISTS = ("judgments", "judgements", "ratings", "qrels", "relevant", "relevant_ids", "relevant_docs", "doc_ids")
_OPTIONS = ("filter", "routing", "params", "segment")
_WORDS = {"true": 1, "yes": 1, "false": 0, "no": 0}
Values = Mapping[str, Any]


@contextmanager
def _located(path: Path, row: Row) -> Iterator[None]:
    try:
        if row.error:
            raise InputError(row.error)
        yield
    except InputError as error:
        cause = str(error).removesuffix(".")
        raise InputError(f"{path}, line {row.line}: {cause[0].lower()}{cause[1:]}.") from None


def _cell(values: Values, *names: str) -> Any:
    """None where there is no such column, or it is blank."""
    value = values[column] if (column := find_column(values, *names)) else None
    return (value.strip() or None) if isinstance(value, str) else value


def _needed(values: Values, what: str, names: tuple[str, ...]) -> Any:
    if not find_column(values, *names):
        have = ", ".join(map(repr, list(values)[:12]))
        raise InputError(f"there is no column for {what} among {have:.300}. Name one {names[0]!r}")
    if (value := _cell(values, *names)) is None:
        raise InputError(f"{what} is blank")
    return value


def _grade(value: Any) -> int:
    text = unicodedata.normalize("NFKC", str(value)).strip().lower().replace("\u2212", "-")
    if (
        re.fullmatch(r"[+-]?\d{1,9}([.,]\d*)?(e[+-]?\d\d?)?", text)
        and (number := float(text.replace(",", "."))) % 1 == 0
    ):
        return check_grade(int(number))
    return check_grade(_WORDS.get(text, value))


def _words(text: Any) -> Any:
    """A query's text with its white space made plain. A spreadsheet's number is a text too."""
    return " ".join(str(text).split()) if isinstance(text, str | int | float) else text


class Gathering:
    """Queries and judgments, file by file. Two rows may repeat each other, but not disagree."""

    def __init__(self, segment: str) -> None:
        self.queries: dict[str, Query] = {}
        self.judgments: dict[str, dict[str, int]] = {}
        self._segment = segment
        self._by_text: dict[str, str] = {}
        self._spellings: dict[str, str] = {}

    def _segment_of(self, values: Values) -> str | None:
        """Head and head are one segment, under the spelling that came first."""
        if (name := _cell(values, self._segment)) is None:
            return None
        return self._spellings.setdefault(unicodedata.normalize("NFKC", str(name)).casefold().rstrip("."), str(name))

    def _query(self, values: Values, text: Any) -> Query:
        """BEIR keeps a query's other fields under `metadata`."""
        if isinstance(metadata := _cell(values, "metadata"), dict):
            values = {**metadata, **values}
        params, routing = _cell(values, "params"), _cell(values, "routing", "_routing")
        try:
            params = orjson.loads(params) if isinstance(params, str) else params
        except orjson.JSONDecodeError as error:
            raise InputError(f"params is not valid JSON: {error}") from None
        return Query(
            _words(text),
            filter=_cell(values, "filter"),
            routing=None if routing is None else to_id(routing),
            params=params,
            segment=self._segment_of(values),
        )

    def add_queries(self, path: Path, rows: Iterable[Row]) -> None:
        for row in rows:
            with _located(path, row):
                query = self._query(row.values, _needed(row.values, "the query's text", OWN_TEXT))
                named = find_column(row.values, *OWN_ID)
                id = to_id(_needed(row.values, "the query's id", OWN_ID)) if named else query.text
                if self.queries.setdefault(id, query) != query:
                    raise InputError(f"the id {id!r:.80} was already given to another query")
                self._by_text.setdefault(query.text, id)

    def add_judgments(self, path: Path, rows: Iterable[Row]) -> None:
        for row in rows:
            with _located(path, row):
                lists = (_cell(row.values, name) for name in _LISTS)
                listed = next((value for value in lists if isinstance(value, list | dict)), None)
                query = self._query_of(row.values, QUERY_ID if listed is None else OWN_ID)
                grades = self.judgments.setdefault(query, {})
                for id, grade in _one(row.values, self._segment) if listed is None else _many(listed):
                    if grades.setdefault(id, grade) != grade:
                        raise InputError(
                            f"the document {id!r:.80} is graded {grade} for the query {query!r:.80}, "
                            f"and was graded {grades[id]} before. Keep one of the two"
                        )

    def _query_of(self, values: Values, id_names: tuple[str, ...]) -> str:
        """A row names its query by id, by text or by both. The first row that gives a query's text defines it."""
        if find_column(values, *id_names):
            id, text = to_id(_needed(values, "the query's id", id_names)), _cell(values, *QUERY)
        else:
            text = _words(_needed(values, "the query", QUERY))
            if (id := self._by_text.get(str(text), str(text))) in self.queries and self._by_text:
                return id
        if text is None:
            return id
        query = self._query(values, text)
        first = self.queries.setdefault(id, query)
        for name in ("text", *_OPTIONS):
            if (now := getattr(query, name)) not in (None, before := getattr(first, name)):
                raise InputError(
                    f"the query {id!r:.80} had another {name} before: {before!r:.80}, not {now!r:.80}. "
                    "Make them agree, or give each query its own query_id"
                )
        return id


def _one(values: Values, segment: str = "segment") -> list[tuple[str, int]]:
    """A blank grade is no judgment. With no column that could be a grade, every document listed is relevant."""
    id = to_id(_needed(values, "the document's id", DOCUMENT))
    if find_column(values, *GRADE):
        return [] if (grade := _cell(values, *GRADE)) is None else [(id, _grade(grade))]
    known = {find_column(values, name) for name in (*QUERY_ID, *QUERY, *DOCUMENT, *_OPTIONS, segment)}
    return [(id, _needed(values, "the grade", GRADE) if values.keys() - known else 1)]


def _many(listed: list[Any] | dict[str, Any]) -> list[tuple[str, int]]:
    if isinstance(listed, dict):
        return [(to_id(id), _grade(grade)) for id, grade in listed.items()]
    return [pair for item in listed for pair in (_one(item) if isinstance(item, dict) else [(to_id(item), 1)])]
