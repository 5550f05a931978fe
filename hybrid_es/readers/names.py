"""Column names, however they were typed."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterable
from functools import lru_cache
from itertools import islice


@lru_cache(4096)
def folded(name: str) -> str:
    """The same for `Query ID`, `query-id` and `queryId`. A leading underscore counts: `_id` is not `id`."""
    return re.sub(r"(?!^)[\s_-]+", "", unicodedata.normalize("NFKC", name).strip().casefold())


def find_column(columns: Iterable[str], *names: str) -> str | None:
    """The column for the first of `names` that has one, whatever its letter case, spaces, hyphens and underscores."""
    have = list(columns)
    for name in names:
        if name in have:
            return name
        wanted = folded(name)
        for column in have:
            if folded(column) == wanted:
                return column
    return None


def listed(names: Iterable[str]) -> str:
    """For a message: short, and with no control character."""
    return ", ".join(name[:40] if name.isprintable() else repr(name[:40]) for name in islice(names, 20)) or "none"
