"""The service's processes: one socket, one worker or several, and a clean stop."""

from __future__ import annotations

import logging
import os
import signal
import socket
import sys
import tempfile
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from fastapi import FastAPI
from uvicorn.config import STARTUP_FAILURE
from uvicorn.supervisors import Multiprocess

from hybrid_es import HybridError, HybridIndex, InputError
from hybrid_es.service.app import create_app
from hybrid_es.service.connection import BoundedConnection
from hybrid_es.service.edge import is_loopback
from hybrid_es.service.keys import Keys
from hybrid_es.service.limits import Limits
from hybrid_es.service.metrics import SHARED_FOLDER

log = logging.getLogger(__name__)

_CATCH_UP_SECONDS = 10
_DRAIN_SECONDS = 30


@dataclass(frozen=True)
class Plan:
    """All that a worker needs. `opening` holds the keyword arguments of `HybridIndex.open`."""

    names: Sequence[str]
    opening: dict[str, Any] = field(repr=False)
    keys: Keys
    limits: Limits

    def app(self) -> FastAPI:
        """A short catch-up ends before the first answer. A long one goes on behind /ready, so that /health answers."""
        with ExitStack() as opened:
            indexes = [opened.enter_context(HybridIndex.open(name, **self.opening, wait=False)) for name in self.names]
            end = time.monotonic() + _CATCH_UP_SECONDS
            while any(index.behind for index in indexes) and time.monotonic() < end:
                time.sleep(0.02)
            opened.pop_all()
        return create_app(indexes, self.keys, self.limits)

    def check(self) -> None:
        """Before any worker starts, so that a wrong name is reported once, and a model is exported once."""
        for name in self.names:
            HybridIndex.open(name, **self.opening, wait=False, follow=False).close()

    def worker_app(self) -> FastAPI:
        logging.getLogger("elastic_transport").setLevel(logging.CRITICAL)  # our own error says it once
        try:
            return self.app()
        except (HybridError, OSError) as error:
            log.error("%s", error)
            sys.exit(STARTUP_FAILURE)


def _listen(host: str, port: int) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(f"Cannot listen on {host}, port {port}: {error.strerror}. See --host and --port.") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # or a reply's body waits 40 ms behind its headers
    return listener


def configure(app: FastAPI | Callable[[], FastAPI], workers: int = 1, access_log: bool = False) -> uvicorn.Config:
    return uvicorn.Config(
        app,
        factory=not isinstance(app, FastAPI),
        workers=workers,
        loop="asyncio",  # uvloop takes up new connections so slowly under load that they queue, unseen and unshed
        http=BoundedConnection,
        ws="none",
        log_level="info" if access_log else "warning",
        access_log=access_log,
        server_header=False,
        proxy_headers=False,
        timeout_keep_alive=75,  # longer than a load balancer's usual 60 s, so that it is the one to close
        timeout_graceful_shutdown=_DRAIN_SECONDS,
        timeout_worker_healthcheck=60,  # loading a model on a busy machine is not a hang
    )


def _supervise(config: uvicorn.Config, listener: socket.socket) -> None:
    with tempfile.TemporaryDirectory(prefix="hybrid-es-metrics-") as folder:
        os.environ[SHARED_FOLDER] = folder
        supervisor = Multiprocess(config, [listener])
        supervisor.run()
    if any(worker.exitcode == STARTUP_FAILURE for worker in supervisor.processes):
        raise HybridError("A worker could not start.")


def run(plan: Plan, host: str, port: int, workers: int, access_log: bool, announce: Callable[[str], object]) -> None:
    """Serves until SIGTERM or SIGINT, then answers the requests in progress and ends with status 0."""
    if not plan.keys and not is_loopback(host):
        raise InputError(
            f"Without keys the service listens only on loopback, not on {host!r}. "
            "Set HYBRID_ES_READ_KEY or HYBRID_ES_WRITE_KEY, or pass --keys FILE."
        )
    with _listen(host, port) as listener:
        for stop in (signal.SIGTERM, signal.SIGINT):  # uvicorn raises the signal again once it has drained
            signal.signal(stop, lambda *_: sys.exit(0))
        if workers > 1:
            plan.check()
        config = configure(plan.app() if workers == 1 else plan.worker_app, workers, access_log)
        announce(f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}")
        if workers == 1:
            uvicorn.Server(config).run([listener])
        else:
            _supervise(config, listener)
