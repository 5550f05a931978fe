"""Admission. A request's key, rights and share of the worker are settled before any of its body is read."""

from __future__ import annotations

import asyncio
import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, ClassVar, get_type_hints

import orjson
from fastapi.routing import APIRoute
from pydantic import BaseModel, ValidationError
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from hybrid_es import HybridError, HybridIndex
from hybrid_es.service.keys import Grant, Keys
from hybrid_es.service.limits import MAX_NESTING, MAX_REQUEST_BYTES, Limits
from hybrid_es.service.metrics import Metrics
from hybrid_es.service.replies import RETRY, refusal


class Gate:
    """One worker's indices, keys and capacity. Its counts change only on the event loop."""

    def __init__(self, indexes: Mapping[str, HybridIndex], keys: Keys, limits: Limits) -> None:
        self.indexes, self.keys, self.limits = indexes, keys, limits
        self.metrics = Metrics()
        self.threads = ThreadPoolExecutor(limits.concurrency, "hybrid_es-request")
        self.turns = defaultdict[str, asyncio.Semaphore](lambda: asyncio.Semaphore(limits.threads))
        self._busy = self._writing = 0

    def grant(self, request: Request) -> Grant:
        if not self.keys:
            return Grant()
        if (grant := self.keys.find(request.headers.get("authorization", ""))) is None:
            message = "The key is missing or wrong. Send the header Authorization: Bearer KEY."
            raise HTTPException(401, message, {"www-authenticate": "Bearer"})
        return grant

    def visible(self, grant: Grant) -> dict[str, HybridIndex]:
        return {name: index for name, index in self.indexes.items() if grant.indexes is None or name in grant.indexes}

    def index(self, name: str, grant: Grant) -> HybridIndex:
        """An index that the key may not use looks the same as one that does not exist."""
        if name not in (visible := self.visible(grant)):
            raise HTTPException(404, f"No index of that name is served. Choose from: {', '.join(visible)}.")
        return visible[name].scoped(grant.filter) if grant.filter else visible[name]

    @contextmanager
    def slot(self, writes: bool) -> Iterator[None]:
        """Writes can wait minutes for a blocked engine, so they never hold every slot."""
        if self._busy >= self.limits.concurrency or (writes and 2 * self._writing >= self.limits.concurrency):
            raise HTTPException(429, "The service is at its limit of concurrent requests. Try again shortly.", RETRY)
        self._busy, self._writing = self._busy + 1, self._writing + writes
        try:
            with self.metrics.in_progress.track_inprogress():
                yield
        finally:
            self._busy, self._writing = self._busy - 1, self._writing - writes


@dataclass(frozen=True, slots=True)
class Call:
    """An admitted request. `index` is already narrowed to the key's tenant."""

    gate: Gate
    grant: Grant
    index: HybridIndex
    route: str
    admitted: float = field(default_factory=time.monotonic)

    @property
    def elapsed(self) -> float:
        return time.monotonic() - self.admitted

    async def run(self, work: Callable[[], Response], timeout: float | None = None) -> Response:
        """Each route has its own line, so a search never waits behind batches or writes."""
        turns = self.gate.turns[self.route]
        try:
            async with asyncio.timeout(min(timeout or math.inf, self.gate.limits.wait_seconds)):
                await turns.acquire()
        except TimeoutError:
            raise HTTPException(503, "The service was too busy to start this request in time.", RETRY) from None
        try:
            return await asyncio.get_running_loop().run_in_executor(self.gate.threads, work)
        except HybridError as error:
            raise refusal(error, self.grant) from None
        finally:
            turns.release()


async def _read(request: Request, most: int, seconds: float) -> bytes:
    too_large = f"The body is larger than {most:,} bytes."
    if int(request.headers.get("content-length", 0)) > most:
        raise HTTPException(413, too_large)
    body = bytearray()
    try:
        async with asyncio.timeout(seconds):
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    raise HTTPException(413, too_large)
    except (TimeoutError, ClientDisconnect):
        raise HTTPException(408, f"The body did not arrive within {seconds:g} s.", {"connection": "close"}) from None
    return bytes(body)


def parse(body: bytes) -> Any:
    try:
        value = orjson.loads(body.decode("utf-8-sig"))
    except ValueError as error:
        raise HTTPException(400, f"The body is not JSON in UTF-8: {error}.") from None
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_NESTING):
        inner = (item for outer in level for item in (outer.values() if isinstance(outer, dict) else outer))
        if not (level := [item for item in inner if isinstance(item, dict | list)]):
            return value
    raise HTTPException(400, f"The body is nested more than {MAX_NESTING} deep.")


def _validate(model: type[BaseModel], value: Any) -> BaseModel:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        causes = (f"{'.'.join(map(str, e['loc'])) or 'The body':.80}: {e['msg']}." for e in error.errors()[:3])
        raise HTTPException(400, " ".join(causes)) from None


class Reading(APIRoute):
    """A route on one index. Its endpoint finds its `Call` in `request.state.call`, and has no other way to an index.

    The body is read here, within the limits, and as JSON whatever its label: `curl -d` calls it a form.
    """

    writes: ClassVar[bool] = False

    def get_route_handler(self) -> Callable[[Request], Any]:
        model = get_type_hints(self.endpoint).get("body")

        async def admit(request: Request) -> Response:
            gate: Gate = request.app.state.gate
            grant = gate.grant(request)
            index = gate.index(request.path_params["name"], grant)
            if self.writes and not grant.write:
                reason = "This key is" if gate.keys else "Without keys (see HYBRID_ES_WRITE_KEY), the service is"
                raise HTTPException(403, f"{reason} read-only.")
            with gate.slot(self.writes):
                request.state.call = Call(gate, grant, index, self.name)
                arguments = {**request.path_params, "request": request}
                if model:
                    most = gate.limits.upload_bytes if self.writes else MAX_REQUEST_BYTES
                    arguments["body"] = _validate(model, parse(await _read(request, most, gate.limits.body_seconds)))
                response: Response = await self.endpoint(**arguments)
                return response

        return admit


class Writing(Reading):
    writes = True
