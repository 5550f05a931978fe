"""Replies as JSON, and the status and wording of each error for the one who asked."""

from __future__ import annotations

import logging
from collections.abc import Mapping

from starlette.exceptions import HTTPException
from starlette.responses import Response

from hybrid_es.core.documents import to_json
from hybrid_es.core.errors import DeadlineError, HybridError, InputError, ReadOnlyError
from hybrid_es.service.keys import Grant

log = logging.getLogger(__name__)

RETRY = {"retry-after": "1"}
WITHHELD = "It failed or is behind; the service's log has the cause."


def reply(value: object, status: int = 200, headers: Mapping[str, str] | None = None) -> Response:
    return Response(to_json(value), status, headers, "application/json")


def problem(status: int, message: str, headers: Mapping[str, str] | None = None) -> Response:
    return reply({"error": message}, status, headers)


def refusal(error: HybridError, grant: Grant) -> HTTPException:
    """A failure that is not the request's own may name hosts, folders or others' documents: no tenant reads it."""
    if isinstance(error, InputError | ReadOnlyError):
        return HTTPException(400 if isinstance(error, InputError) else 403, str(error))
    log.warning("A request failed: %s", error)
    return HTTPException(
        504 if isinstance(error, DeadlineError) else 503, WITHHELD if grant.filter else str(error), RETRY
    )
