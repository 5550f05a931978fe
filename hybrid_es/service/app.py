"""The ASGI application: the routes on indices, those about the service itself, and the pages."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from fastapi import APIRouter, FastAPI, Request, Response
from fastapi.responses import FileResponse, PlainTextResponse
from fastapi.staticfiles import StaticFiles
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.exceptions import HTTPException

from hybrid_es import HybridIndex
from hybrid_es.service import schemas
from hybrid_es.service.edge import Edge
from hybrid_es.service.gate import Gate
from hybrid_es.service.indexes import reading, writing
from hybrid_es.service.keys import Keys
from hybrid_es.service.limits import Limits
from hybrid_es.service.replies import RETRY, problem, reply

_PAGE = Path(__file__).with_name("page")

public = APIRouter()
keyed = APIRouter()


@public.get("/health", response_model=schemas.Object, openapi_extra={"security": []})
async def health() -> Response:
    """200 while the process answers. It needs no key, and asks nothing of the engine."""
    return reply({"status": "ok"})


@public.get("/ready", response_model=schemas.Object, openapi_extra={"security": []})
async def ready(request: Request) -> Response:
    """200 once every index has caught up; 503 until then, and while following one fails. It needs no key."""
    if any(index.behind for index in request.app.state.gate.indexes.values()):
        return problem(503, "An index is catching up, or cannot be followed.", RETRY)
    return reply({"status": "ready"})


@public.get("/", include_in_schema=False)
async def search_page() -> Response:
    return FileResponse(_PAGE / "search.html")


@public.get("/docs", include_in_schema=False)
async def reference_page() -> Response:
    return FileResponse(_PAGE / "reference.html")


@keyed.get("/indexes", response_model=schemas.Object)
async def list_indexes(request: Request) -> Response:
    """The indices that this key may use, each with its legs, text fields and saved recipe."""
    gate: Gate = request.app.state.gate
    described = [
        {
            "name": name,
            "legs": index.settings.legs,
            "id_field": index.settings.id_field,
            "text_fields": index.settings.read_fields,
            "recipe": index.recipe.to_dict(),
        }
        for name, index in gate.visible(gate.grant(request)).items()
    ]
    return reply({"indexes": described})


@keyed.get("/metrics", response_class=PlainTextResponse)
def metrics(request: Request) -> Response:
    """Prometheus metrics. They cover every tenant and index, so a key that is limited to some is refused."""
    gate: Gate = request.app.state.gate
    if (grant := gate.grant(request)).filter or grant.indexes is not None:
        raise HTTPException(403, "Metrics need a key with no filter and no list of indexes.")
    return Response(gate.metrics.render(gate.indexes), media_type=CONTENT_TYPE_LATEST)


async def _refused(request: Request, error: HTTPException) -> Response:
    return problem(error.status_code, error.detail, error.headers)


async def _failed(request: Request, error: Exception) -> Response:
    return problem(500, "The service failed; its log has the cause.")


def create_app(indexes: Iterable[HybridIndex], keys: Keys, limits: Limits) -> FastAPI:
    """Owns the indices: at shutdown it lets the work in progress finish, and closes them."""
    gate = Gate({index.name: index for index in indexes}, keys, limits)

    @asynccontextmanager
    async def lifespan(app: FastAPI) -> AsyncIterator[None]:
        yield
        gate.threads.shutdown()
        for index in gate.indexes.values():
            index.close()

    errors: dict[int | str, Any] = {
        status: {"description": text, "content": {"application/json": {"schema": schemas.Problem.model_json_schema()}}}
        for status, text in (("4XX", "The request was refused."), ("5XX", "The engine or a model failed."))
    }
    app = FastAPI(
        title="hybrid-es",
        summary="Hybrid search: BM25, dense and sparse legs, fused.",
        version=version("hybrid-es"),
        docs_url=None,  # FastAPI's own pages load their scripts from other sites
        redoc_url=None,
        redirect_slashes=False,
        lifespan=lifespan,
        responses=errors,
        exception_handlers={HTTPException: _refused, Exception: _failed},
    )
    app.state.gate = gate
    for router in (reading, writing, keyed, public):
        app.include_router(router)
    app.mount("/static", StaticFiles(directory=_PAGE), "static")
    app.add_middleware(Edge, metrics=gate.metrics, local_only=not keys)
    if keys:  # the gate checks the key; describing it by a dependency would add work to every request
        described = app.openapi()
        described["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        described["security"] = [{"key": []}]
    return app
