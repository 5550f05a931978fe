"""Every error that the library raises."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass


class HybridError(Exception):
    """Base of all our errors. The message names the cause and never holds a credential."""


class InputError(HybridError, ValueError):
    """An argument, query, filter or file is wrong."""


class IndexNotFoundError(HybridError):
    """No index of that name."""


class IndexExistsError(HybridError):
    """The name is taken."""


class ReadOnlyError(HybridError):
    """This handle may not write."""


class FormatError(HybridError):
    """Stored data is of a newer format, or damaged beyond what can be rebuilt."""


class ModelError(HybridError):
    """A model cannot be loaded, or is not the index's."""


class EngineError(HybridError):
    """The engine or the local disk failed. `status` is the server's HTTP status, if it answered."""

    def __init__(self, message: str, status: int | None = None, kind: str = "") -> None:
        super().__init__(message)
        self.status = status
        self.kind = kind


class AccessError(EngineError):
    """The server refused the credentials, or they lack a privilege."""


class DeadlineError(EngineError):
    """The work did not finish in time."""


class DegradedError(HybridError):
    """Under `strict`, or with no leg left: part of a search failed."""

    def __init__(self, degraded: dict[str, str]) -> None:
        super().__init__("The search is incomplete. " + " ".join(f"{leg}: {why}" for leg, why in degraded.items()))
        self.degraded = degraded


class MovedError(HybridError):
    """The index was rebuilt under a handle, which must re-read its settings."""


class DamagedCacheError(HybridError):
    """The local vector cache is unreadable, and must be rebuilt from the engine."""


@dataclass(frozen=True, slots=True)
class Failure:
    """A document that was not stored. `position` counts from 0 in the input."""

    position: int
    id: str | None
    reason: str


@dataclass(frozen=True, slots=True)
class AddReport:
    """`added` counts the documents accepted; `unchanged` and `encoded` are parts of it."""

    added: int = 0
    unchanged: int = 0
    encoded: int = 0
    failed: int = 0


class AddError(HybridError):
    """Some documents failed. All the others were stored."""

    def __init__(self, report: AddReport, failures: Sequence[Failure]) -> None:
        shown = "; ".join(
            f"{f'document {f.position + 1}' if f.id is None else repr(f.id)}: {f.reason}" for f in failures[:3]
        )
        more = f"; and {len(failures) - 3} more" if len(failures) > 3 else ""
        super().__init__(f"{len(failures)} failed and {report.added} were stored. {shown}{more}")
        self.report = report
        self.failures = tuple(failures)
