"""The bodies of requests, which are validated, and of replies, which are only described."""

from __future__ import annotations

from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from hybrid_es.core.errors import Failure
from hybrid_es.core.results import LegHit, Passage
from hybrid_es.index.request import MAX_QUERY_CHARACTERS
from hybrid_es.service.limits import (
    MAX_BATCH_HITS,
    MAX_DOCUMENTS,
    MAX_HITS,
    MAX_NAMES,
    MAX_QUERIES,
    MAX_RERANK,
    MAX_TIMEOUT,
)

Object = dict[str, Any]
Query = Annotated[str, Field(min_length=1, max_length=MAX_QUERY_CHARACTERS)]
Name = Annotated[str, Field(min_length=1, max_length=256)]
Names = Annotated[list[Name], Field(max_length=MAX_NAMES)]
Ids = Annotated[list[str | int], Field(max_length=MAX_DOCUMENTS)]


class _Body(BaseModel):
    model_config = ConfigDict(extra="forbid", strict=True)


class Options(_Body):
    """An option that is absent or null takes the library's default."""

    size: int | None = Field(None, ge=0, le=MAX_HITS, description="Hits on the page; 10 by default.")
    offset: int | None = Field(None, ge=0, le=MAX_HITS, description="Hits before the page.")
    filter: Object | list[Object] | None = Field(None, description="Query DSL; a list means all of its clauses.")
    where: Annotated[list[str], Field(max_length=MAX_NAMES)] | None = Field(
        None, description="Conditions such as city=Oslo and year>=2020, all of which must hold."
    )
    legs: list[Literal["bm25", "dense", "sparse"]] | None = Field(None, description="The legs to run; all by default.")
    fusion: Literal["best", "rrf", "weighted"] | Object | None = Field(
        None, description='A name, or a recipe such as {"method": "rrf", "k": 20}; the saved recipe by default.'
    )
    rerank: int | None = Field(None, ge=0, le=MAX_RERANK, description="Top hits to pass to the cross-encoder.")
    rerank_blend: bool | None = Field(None, description="False takes the cross-encoder's order alone.")
    depth: int | None = Field(None, ge=1, le=MAX_HITS, description="Candidates from each leg.")
    timeout: float | None = Field(None, gt=0, le=MAX_TIMEOUT, description="The deadline, in seconds.")
    strict: bool | None = Field(None, description="Fail rather than give a degraded result.")
    min_score: float | dict[str, float] | None = Field(None, description="The least final score, or each leg's.")
    routing: Name | Names | None = Field(None, description="Search only the documents with this routing.")
    params: Object | None = Field(None, description="Values for the index's bm25_query.")
    exclude: Ids | None = Field(None, description="Ids to leave out.")
    fields: Names | None = Field(None, description="The fields to return; all by default.")
    highlight: bool | None = Field(None, description="Add highlights, as escaped HTML, and each hit's best passage.")
    facets: Names | None = Field(None, description="Fields whose values to count among the candidates.")
    collapse: Name | None = Field(None, description="Keep the best hit for each value of this field.")
    passages: int | None = Field(None, ge=0, le=MAX_HITS, description="Add this many of the hits' best passages.")


class Search(Options):
    model_config = ConfigDict(json_schema_extra={"examples": [{"query": "why does a cat purr", "size": 3}]})

    query: Query = Field(description="Plain text, never syntax.")


class Batch(Options):
    model_config = ConfigDict(json_schema_extra={"examples": [{"queries": ["cats", "dogs"], "size": 3}]})

    queries: list[Query] = Field(max_length=MAX_QUERIES, description="Each is searched with the same options.")

    @model_validator(mode="after")
    def _within_limits(self) -> Self:
        for name, each, most in (("size", self.size, MAX_BATCH_HITS), ("rerank", self.rerank, MAX_RERANK)):
            if (each or 0) * len(self.queries) > most:
                raise ValueError(f"{name} times the number of queries may be at most {most:,}")
        return self


class Add(_Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"documents": [{"id": "a1", "text": "A cat purrs."}]}]})

    documents: list[Object] = Field(max_length=MAX_DOCUMENTS, description="Each replaces the document with its id.")


class Delete(_Body):
    model_config = ConfigDict(json_schema_extra={"examples": [{"ids": ["a1"]}]})

    ids: Ids = Field(description="Ids that do not exist are passed over.")


class Hit(BaseModel):
    id: str
    score: float
    document: Object
    legs: dict[str, LegHit] = Field(description="Only the legs that found it. Ranks start at 1.")
    raised: str | None = Field(None, description="Why it stands above where fusion put it.")
    rerank_score: float | None = None
    highlights: dict[str, list[str]] | None = Field(None, description="Escaped HTML, with <mark> around each term.")
    passage: Passage | None = None
    index: str | None = None
    routing: str | None = None


class Count(BaseModel):
    value: Any
    count: int


class Result(BaseModel):
    hits: list[Hit]
    degraded: dict[str, str] = Field(description="Each stage that failed or is behind, with the reason.")
    timings: dict[str, float] = Field(description="Milliseconds for each stage.")
    facets: dict[str, list[Count]]
    passages: list[Passage]


class Results(BaseModel):
    results: list[Result]


class Added(BaseModel):
    added: int
    unchanged: int
    encoded: int | None = Field(None, description="Not shown to a tenant.")
    failed: int


class Problem(BaseModel):
    error: str = Field(description="The cause, for people.")


class PartlyAdded(Problem, Added):
    failures: list[Failure]


class Deleted(BaseModel):
    deleted: int = Field(description="How many of the documents existed.")


class Stored(BaseModel):
    id: str
    document: Object
