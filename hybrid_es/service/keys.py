"""API keys, and what each one may do. Only their digests are kept."""

from __future__ import annotations

import hashlib
import logging
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import orjson

from hybrid_es.core.errors import InputError
from hybrid_es.core.filters import Filter, check_filter

log = logging.getLogger(__name__)

_FIELDS = ("key", "sha256", "access", "filter", "indexes", "name")
_SHORT = 16


@dataclass(frozen=True, slots=True)
class Grant:
    """`filter` makes its holder a tenant. `indexes` is None for every index that is served."""

    write: bool = False
    filter: Filter | None = None
    indexes: frozenset[str] | None = None


def digest(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _plain(key: Any, where: str) -> str:
    if not isinstance(key, str) or not re.fullmatch(r"[!-~]+", key := key.strip()):
        raise InputError(f"{where}: a key is a string of printable ASCII characters, with no space.")
    if len(key) < _SHORT:
        log.warning("%s: a key of under %d characters can be guessed.", where, _SHORT)
    return digest(key)


def _entry(entry: Any, where: str) -> tuple[str, Grant]:
    """A slip never widens a key, and no message quotes the entry, where a key may stand in the wrong place."""
    if not isinstance(entry, dict) or entry.keys() - set(_FIELDS):
        raise InputError(f"{where}: expected an object with no other fields than {', '.join(_FIELDS)}.")
    if ("key" in entry) == ("sha256" in entry):
        raise InputError(f'{where}: give one of "key" and "sha256".')
    hashed = _plain(entry["key"], where) if "key" in entry else str(entry["sha256"]).lower()
    if not re.fullmatch(r"[0-9a-f]{64}", hashed):
        raise InputError(f'{where}: "sha256" is 64 hexadecimal digits.')
    if (access := str(entry.get("access", "read")).lower()) not in ("read", "write"):
        raise InputError(f'{where}: "access" is "read" or "write".')
    names = entry.get("indexes", [])
    if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
        raise InputError(f'{where}: "indexes" is a list of names.')
    try:
        filter = check_filter(entry.get("filter"))
    except InputError:
        filter = None
    if "filter" in entry and filter is None:
        raise InputError(f'{where}: "filter" is a query clause, such as {{"term": {{"tenant": "a"}}}}.')
    return hashed, Grant(access == "write", filter, frozenset(names) if "indexes" in entry else None)


def _file(path: Path) -> Iterator[tuple[str, Grant]]:
    try:
        stored = orjson.loads(path.read_text("utf-8-sig"))
    except OSError as error:  # the path is not quoted: it may be a key, put in the wrong variable
        raise InputError(f"Cannot read the file that --keys or HYBRID_ES_KEYS names: {error.strerror}.") from None
    except ValueError as error:
        raise InputError(f"{path} is not JSON in UTF-8: {error}.") from None
    entries = stored["keys"] if isinstance(stored, dict) and stored.keys() == {"keys"} else stored
    if not isinstance(entries, list) or not entries:
        raise InputError(f'{path} must hold at least one key, as in [{{"key": "...", "access": "read"}}].')
    return (_entry(entry, f"{path}, entry {number}") for number, entry in enumerate(entries, 1))


class Keys:
    """False if there are none, which leaves the service open to this machine and read-only."""

    def __init__(self, grants: Iterable[tuple[str, Grant]] = ()) -> None:
        self._grants: dict[str, Grant] = {}
        for hashed, grant in grants:
            if self._grants.setdefault(hashed, grant) != grant:
                raise InputError("One key is given twice, with different rights.")

    @classmethod
    def load(cls, path: Path | None, environment: Mapping[str, str]) -> Keys:
        """Those of the file, and of HYBRID_ES_READ_KEY and HYBRID_ES_WRITE_KEY. An empty variable gives none."""
        variables = {"HYBRID_ES_READ_KEY": Grant(), "HYBRID_ES_WRITE_KEY": Grant(write=True)}
        plain = [(_plain(key, name), grant) for name, grant in variables.items() if (key := environment.get(name))]
        return cls([*(_file(path) if path else ()), *plain])

    def __bool__(self) -> bool:
        return bool(self._grants)

    def find(self, authorization: str) -> Grant | None:
        """Digests are compared, so the time taken says nothing about any key."""
        scheme, _, key = authorization.partition(" ")
        return self._grants.get(digest(key.strip())) if scheme.lower() == "bearer" else None
