"""What every request passes through: the check of Host and Origin, the security headers and the count."""

from __future__ import annotations

import ipaddress
import re
import time

from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from hybrid_es.service.metrics import Metrics
from hybrid_es.service.replies import problem

_POLICY = (
    b"default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    b"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"
)
_HEADERS = [
    (b"content-security-policy", _POLICY),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def is_loopback(host: str) -> bool:
    """By its spelling alone: any other name could be pointed elsewhere, or at us, by whoever owns it."""
    try:
        return host.lower() == "localhost" or ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return False


def _is_local(headers: Headers) -> bool:
    host = headers.get("host", "")
    return is_loopback(re.sub(r":\d+$", "", host)) and headers.get("origin", f"http://{host}") == f"http://{host}"


class Edge:
    """`local_only` keeps pages of other sites, in a browser on this machine, from using a service that has no keys."""

    def __init__(self, app: ASGIApp, metrics: Metrics, local_only: bool) -> None:
        self._app, self._metrics, self._local_only = app, metrics, local_only

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        app, started, status = self._app, time.perf_counter(), 500

        async def send_with_headers(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status, message["headers"] = message["status"], [*message["headers"], *_HEADERS]
            await send(message)

        if self._local_only and not _is_local(Headers(scope=scope)):
            app = problem(403, "Without keys, the service refuses a Host or an Origin other than its own on loopback.")
        try:
            await app(scope, receive, send_with_headers)
        finally:
            self._metrics.answered(getattr(scope.get("route"), "name", "other"), status, time.perf_counter() - started)
