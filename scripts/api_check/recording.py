"""Records what passes through the official client's transport, and which fields of each reply are looked at."""

import ast
import json
import re
import traceback
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch
from urllib.parse import parse_qsl, unquote, urlsplit

from elastic_transport import Transport

from hybrid_es import engines

ANYTHING = ...
"""In place of a value that was absent, or that has fields of its own."""

Trail = tuple[str | int, ...]
_SOURCES = sorted(Path(engines.__file__).parent.glob("server*.py"))


class Sent(NamedTuple):
    """An NDJSON body is a list, without the users' documents."""

    method: str
    path: str
    query: dict[str, Any]
    body: Any


class Read(NamedTuple):
    """`failed` says that the reply was an error."""

    method: str
    path: str
    trail: Trail
    value: Any
    failed: bool = False


class _Watched(dict[str, Any]):
    note: Callable[[str], None]

    def __getitem__(self, key: str) -> Any:
        self.note(key)
        return super().__getitem__(key)

    def __contains__(self, key: Any) -> bool:
        self.note(key)
        return super().__contains__(key)

    def get(self, key: str, default: Any = None) -> Any:
        self.note(key)
        return super().get(key, default)


def _watch(value: Any, trail: Trail, note: Callable[[Trail, Any], None]) -> Any:
    if isinstance(value, list):
        return [_watch(item, (*trail, 0), note) for item in value]
    if not isinstance(value, dict) or trail[-1:] in (("_source",), ("_meta",)):  # no specification covers those
        return value
    watched = _Watched({key: _watch(inner, (*trail, key), note) for key, inner in value.items()})
    watched.note = lambda key: note((*trail, key), value.get(key))
    return watched


def _ours(value: dict[str, Any]) -> dict[str, Any]:
    """A reindex hands a server its own mapping back, where OpenSearch adds a field that no specification has."""
    return {name: inner for name, inner in value.items() if name != "print_format"}


def _body(path: str, data: bytes | None) -> Any:
    values = [json.loads(line, object_hook=_ours) for line in (data or b"null").splitlines()]
    if path.endswith("_msearch"):
        return values
    if path.endswith("_bulk"):
        actions, lines = [], iter(values)
        for action in lines:
            actions.append(action)
            if action.keys() & {"index", "create"}:
                next(lines)
        return actions
    if path.endswith("_settings") and values[0]:  # the specifications nest what a server also takes with dots
        nested: dict[str, Any] = {}
        for name, value in values[0].items():
            *parents, leaf = name.split(".")
            level = nested
            for parent in parents:
                level = level.setdefault(parent, {})
            level[leaf] = False if value is None else value  # they have no way to say that null resets a setting
        return nested
    return values[0]


def _shape(item: Sent | Read) -> str:
    return re.sub(r"[0-9a-f]{6,}|\d+", "0", repr(item))


class Recording:
    """Nothing is recorded while `mode` is None."""

    def __init__(self) -> None:
        self.mode: str | None = None
        self.sent: dict[str, Sent] = {}
        self.reads: dict[str, Read] = {}
        self.routes: dict[str, set[tuple[str, str]]] = defaultdict(set)
        self._callers: set[tuple[str, str]] = set()

    @contextmanager
    def installed(self) -> Iterator[None]:
        perform = Transport.perform_request

        def recorded(transport: Transport, method: str, target: str, **options: Any) -> Any:
            meta, reply = perform(transport, method, target, **options)
            if self.mode is None:
                return meta, reply
            path, failed = unquote(urlsplit(target).path), meta.status >= 300
            query = {k: {"true": True, "false": False}.get(v, v) for k, v in parse_qsl(urlsplit(target).query)}
            sent = Sent(method, path, query, _body(path, options.get("body")))
            self.sent[_shape(sent)] = sent
            self.routes[self.mode].add((method, path))
            self._callers |= {(Path(frame.filename).name, frame.name) for frame in traceback.extract_stack()}

            def note(trail: Trail, value: Any) -> None:
                if path.endswith("_refresh") and trail == ("timed_out",):  # asked of every reply, and needed of none
                    return
                read = Read(method, path, trail, value if isinstance(value, str | int | float) else ANYTHING, failed)
                self.reads[_shape(read._replace(value=type(value)))] = read

            return meta, _watch(reply, (), note)

        with patch.object(Transport, "perform_request", recorded):
            yield

    def unreached(self) -> list[str]:
        """The server engine's functions that send a request, themselves or through a helper, and were not seen to."""
        calls = {
            (file.name, node.name): {inner.attr for inner in ast.walk(node) if isinstance(inner, ast.Attribute)}
            for file in _SOURCES
            for node in ast.walk(ast.parse(file.read_text()))
            if isinstance(node, ast.FunctionDef)
        }
        direct = {"request", "persist"}
        helpers = {name for (_, name), used in calls.items() if used & direct and name.startswith("_")} | {"_hits"}
        senders = {function for function, used in calls.items() if used & (direct | helpers)}
        return sorted(f"{name} in {file}" for file, name in senders - self._callers)
