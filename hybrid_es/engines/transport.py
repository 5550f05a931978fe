"""Plain JSON through the official client's transport: one code path for Elasticsearch 8 and 9, and OpenSearch.

The client's own methods send `compatible-with` media types, which other versions reject. Its transport neither
sends the client's credentials nor raises on an error status, so this adapter does both.
"""

from __future__ import annotations

import os
import re
import time
from collections.abc import Callable, Iterator
from typing import Any, TypeVar
from urllib.parse import quote, urlencode

import elastic_transport
import orjson

from hybrid_es.core.errors import AccessError, DeadlineError, EngineError, HybridError, IndexNotFoundError, InputError

T = TypeVar("T")

TIMEOUT = 60.0
PATIENCE = 120.0  # how long a write waits for a server that is busy, restarting or blocked
_CONNECTION_PATIENCE = 30.0
TRANSIENT = (429, 502, 503, 504)


def backoff(patience: float) -> Iterator[None]:
    """Yields at once, then after longer and longer pauses, until `patience` seconds are spent."""
    end, pause = time.monotonic() + patience, 0.05
    yield
    while time.monotonic() + pause < end:
        time.sleep(pause)
        pause = min(2 * pause, 2.0)
        yield


def steadily(ask: Callable[[], T]) -> T:
    """A shard is briefly away when an alias swaps or a replica takes over."""
    for pause in (0.05, 0.25):
        try:
            return ask()
        except (EngineError, IndexNotFoundError) as error:
            if getattr(error, "status", 404) not in (404, 500, 503):
                raise
            time.sleep(pause)
    return ask()


def path(*parts: str, **params: object) -> str:
    given = {name: str(v).lower() if isinstance(v, bool) else v for name, v in params.items() if v is not None}
    return "/" + "/".join(quote(part, safe="") for part in parts) + ("?" + urlencode(given) if given else "")


def lines(*values: object) -> bytes:
    return b"".join(orjson.dumps(value, option=orjson.OPT_APPEND_NEWLINE) for value in values)


def describe(error: Any) -> tuple[str, str]:
    """The type of a server's error, and its reasons down to the root."""
    if not isinstance(error, dict):
        return "", str(error)[:300]
    reasons = []
    cause: Any = error
    while cause:
        reasons.append(cause.get("reason") or cause.get("type"))
        shards = cause.get("failed_shards")
        cause = shards[0]["reason"] if shards else cause.get("caused_by")
    root = (error.get("root_cause") or [error])[0]
    text = ": ".join(dict.fromkeys(str(reason) for reason in reasons if reason != "all shards failed"))
    return root.get("type", ""), text[:600] or "all shards failed"


class Transport:
    def __init__(self, url: str | None, client: Any, **connection: Any) -> None:
        self._owned = client is None
        if client is None:
            client = _connect(url, **connection)
        elif url is not None or any(value is not None for value in connection.values()):
            raise InputError("Give either client=, or a URL and its credentials, not both.")
        if not isinstance(transport := getattr(client, "transport", None), elastic_transport.Transport) or isinstance(
            transport, elastic_transport.AsyncTransport
        ):
            raise InputError(f"client= must be an elasticsearch.Elasticsearch, not {type(client).__name__}.")
        self._transport, self._pid = transport, os.getpid()
        self._headers = {name.lower(): value for name, value in client._headers.items()} | {
            "accept": "application/json"
        }
        self._timeout = client._request_timeout if isinstance(client._request_timeout, int | float) else TIMEOUT
        self.hosts = ", ".join(sorted(node.base_url for node in transport.node_pool.all()))

    def _own_transport(self) -> elastic_transport.Transport:
        if self._pid != os.getpid():  # sockets that came through a fork are the parent's
            nodes = list(self._transport.node_pool.all())
            self._transport = elastic_transport.Transport([node.config for node in nodes], node_class=type(nodes[0]))
            self._pid = os.getpid()
        return self._transport

    def request(self, method: str, target: str, body: object = None, *, deadline: float | None = None) -> Any:
        """Bytes are sent as NDJSON. A node that does not answer is passed over for the next."""
        timeout = self._timeout if deadline is None else deadline - time.monotonic()
        if timeout <= 0:
            raise DeadlineError("The deadline passed.")
        kind = "application/x-ndjson" if isinstance(body, bytes) else "application/json"
        try:
            meta, reply = self._own_transport().perform_request(
                method,
                target,
                body=body if body is None or isinstance(body, bytes) else orjson.dumps(body),
                headers=self._headers if body is None else {**self._headers, "content-type": kind},
                request_timeout=timeout,
                retry_on_status=(),
                retry_on_timeout=False,
            )
        except elastic_transport.ConnectionTimeout:
            raise DeadlineError(f"The server at {self.hosts} did not answer within {timeout:.3g} s.") from None
        except elastic_transport.TlsError as error:
            raise AccessError(f"TLS with {self.hosts} failed: {error.message}. Is ca_certs needed?") from None
        except elastic_transport.TransportError as error:
            cause = re.sub(r"^.*: (?=\[Errno)|<[^>]*>:? ?", "", str(error.message))[:200]
            raise EngineError(f"Cannot reach a server at {self.hosts}: {cause}") from None
        if meta.status >= 300:
            raise self.failure(meta.status, reply.get("error", reply) if isinstance(reply, dict) else reply)
        if not isinstance(reply, dict):
            raise EngineError(f"What answers at {self.hosts} is not Elasticsearch or OpenSearch.", meta.status)
        return reply

    def persist(self, method: str, target: str, body: object) -> Any:
        """For requests that are safe to repeat: retries through overload and lost connections."""
        started = time.monotonic()
        for _ in backoff(PATIENCE):
            try:
                return self.request(method, target, body)
            except EngineError as error:
                lost = error.status is None and not isinstance(error, AccessError)
                if error.status not in TRANSIENT and not (lost and time.monotonic() < started + _CONNECTION_PATIENCE):
                    raise
                last = error
        raise last

    def failure(self, status: int, error: Any) -> HybridError:
        kind, reason = describe(error)
        if status == 401:  # the reply may quote what was sent
            return AccessError(f"The server at {self.hosts} refused the credentials (401).", status, kind)
        if status == 403:
            return AccessError(f"The server at {self.hosts} denied the request (403): {reason}", status, kind)
        if kind == "index_not_found_exception":
            return IndexNotFoundError(f"The server at {self.hosts} has {reason}.")
        if status == 400:
            return InputError(f"The server refused the request: {reason} [{kind}]")
        return EngineError(f"The server at {self.hosts} failed ({status}): {reason}", status, kind)

    def close(self) -> None:
        if self._owned and self._pid == os.getpid():
            self._transport.close()


class _Json(elastic_transport.JsonSerializer):
    def json_loads(self, data: bytes) -> Any:
        return orjson.loads(data)


def _connect(url: str | None, **connection: Any) -> Any:
    from elasticsearch import Elasticsearch

    given = {name: value for name, value in connection.items() if value is not None}
    if "ca_certs" in given:
        given["ca_certs"] = os.fspath(given["ca_certs"])
    if isinstance(given.get("api_key"), str) and not (given["api_key"].isascii() and given["api_key"].isprintable()):
        raise InputError("The API key holds a line break or another character that no key has.")
    try:
        hosts = None if url is None else list(map(_with_port, re.split(r",\s*(?=https?://)", url.strip())))
        return Elasticsearch(hosts, serializer=_Json(), connections_per_node=64, **given)
    except (ValueError, TypeError, OSError):  # their messages may quote the URL, and so its password
        raise InputError(
            "Cannot use these connection settings. A URL looks like http://localhost:9200; give it or a cloud id, "
            "at most one kind of credentials, and ca_certs only with https and a file that exists."
        ) from None


def _with_port(url: str) -> str:
    """The client wants a port, which a URL behind a proxy often leaves out."""
    match = re.fullmatch(r"(https?)://((?:[^/]*@)?[^/:@]+)(/.*)?", url)
    return f"{match[1]}://{match[2]}:{443 if match[1] == 'https' else 80}{match[3] or ''}" if match else url
