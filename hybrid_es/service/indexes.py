"""The routes on one index. A docstring here is also the route's description in OpenAPI."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from fastapi import APIRouter, Request, Response
from starlette.exceptions import HTTPException

from hybrid_es import RRF, AddError, AddReport, DeadlineError, DegradedError, Recipe, SearchResult, Weighted
from hybrid_es.core.checks import check_range
from hybrid_es.core.filters import all_of, check_filter
from hybrid_es.service import schemas
from hybrid_es.service.filters import check_allowed
from hybrid_es.service.gate import Call, Reading, Writing
from hybrid_es.service.limits import MAX_HITS
from hybrid_es.service.replies import WITHHELD, log, reply

reading = APIRouter(prefix="/indexes/{name}", route_class=Reading)
writing = APIRouter(prefix="/indexes/{name}", route_class=Writing)

_NAMED = {"best": "best", "rrf": RRF(), "weighted": Weighted()}


def _options(call: Call, body: schemas.Options) -> dict[str, Any]:
    given = body.model_fields_set - {"query", "queries", "where"}
    options = {name: value for name in given if (value := getattr(body, name)) is not None}
    # A condition in `where` may itself be JSON, so the check comes after the two are joined.
    filter = all_of(check_filter(body.filter or None), call.index.where(*body.where) if body.where else None)
    if filter is not None:
        check_allowed(filter)
    if isinstance(body.fusion, dict):
        options["fusion"] = Recipe.from_dict(body.fusion)
        check_range("The fusion's depth", options["fusion"].depth, 1, MAX_HITS, whole=True)
    elif body.fusion:
        options["fusion"] = _NAMED[body.fusion]
    if body.timeout:
        options["timeout"] = max(body.timeout - call.elapsed, 0)
    return options | {"filter": filter}


def _results(call: Call, body: schemas.Options, search: Callable[..., list[SearchResult]]) -> list[dict[str, Any]]:
    try:
        results = search(**_options(call, body))
    except (DeadlineError, DegradedError):
        if body.timeout and call.elapsed >= body.timeout:  # the client's choice, not the service's fault
            raise HTTPException(408, f"The search did not finish within its timeout of {body.timeout:g} s.") from None
        raise
    plain = [result.to_dict() for result in results]
    for result, shown in zip(results, plain, strict=True):
        call.gate.metrics.searched(call.index.name, result)
        if result.degraded and call.grant.filter:
            log.warning("A search was degraded: %s", result.degraded)
            shown["degraded"] = dict.fromkeys(result.degraded, WITHHELD)
    return plain


@reading.post("/search", response_model=schemas.Result)
async def search(name: str, body: schemas.Search, request: Request) -> Response:
    """Runs the legs side by side and fuses them. The reply is what `hybrid-es search --json` prints."""
    call: Call = request.state.call

    def work() -> Response:
        return reply(_results(call, body, lambda **options: [call.index.search(body.query, **options)])[0])

    return await call.run(work, body.timeout)


@reading.post("/search/batch", response_model=schemas.Results)
async def search_batch(name: str, body: schemas.Batch, request: Request) -> Response:
    """One result for each query, in order."""
    call: Call = request.state.call

    def work() -> Response:
        return reply({"results": _results(call, body, partial(call.index.search_many, body.queries))})

    return await call.run(work, body.timeout)


@reading.get("/status", response_model=schemas.Object)
async def status(name: str, request: Request) -> Response:
    """Counts, lag and settings. A tenant is told only the number of its own documents."""
    call: Call = request.state.call
    if call.grant.filter:
        return await call.run(lambda: reply({"name": name, "documents": len(call.index)}))
    return await call.run(lambda: reply(call.index.status().to_dict()))


@reading.get("/documents/{id:path}", response_model=schemas.Stored)
async def get_document(name: str, id: str, request: Request) -> Response:
    """One document by its id."""
    call: Call = request.state.call

    def work() -> Response:
        if id not in (found := call.index.get([id])):
            raise HTTPException(404, "No document has that id.")
        return reply({"id": id, "document": found[id]})

    return await call.run(work)


@writing.post("/documents", response_model=schemas.Added, responses={422: {"model": schemas.PartlyAdded}})
async def add(name: str, body: schemas.Add, request: Request) -> Response:
    """Stores or replaces documents by id. If some fail, the rest are stored, and the status is 422."""
    call: Call = request.state.call

    def counts(report: AddReport) -> dict[str, int]:
        # A text is encoded once for the whole index, so that count would show whether another tenant holds it.
        return {key: count for key, count in asdict(report).items() if key != "encoded" or not call.grant.filter}

    def work() -> Response:
        try:
            return reply(counts(call.index.add(body.documents)))
        except AddError as error:
            return reply({"error": str(error), **counts(error.report), "failures": error.failures}, 422)

    return await call.run(work)


@writing.post("/delete", response_model=schemas.Deleted)
async def delete(name: str, body: schemas.Delete, request: Request) -> Response:
    """Deletes documents by id. Another tenant's document counts as absent."""
    call: Call = request.state.call
    return await call.run(lambda: reply({"deleted": call.index.delete(body.ids)}))
