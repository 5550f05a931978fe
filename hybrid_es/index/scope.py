"""What a scoped handle may write. Only the engine can judge a filter, so writing needs one that we can judge too."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

from hybrid_es.core.documents import Document, values_at
from hybrid_es.core.errors import InputError, ReadOnlyError
from hybrid_es.core.filters import Filter, as_list, field_and_value


class WriteScope:
    def __init__(self, filter: Filter, text_fields: Collection[str]) -> None:
        self._conditions = self._terms(filter)
        if any(field in text_fields or field.startswith("_") for field, _ in self._conditions):
            raise ReadOnlyError("A handle that is scoped by a text field or a metadata field cannot write.")

    def _terms(self, filter: Filter) -> list[tuple[str, list[Any]]]:
        [(kind, body)] = filter.items()
        if kind == "bool" and body.keys() <= {"filter", "must"}:
            return [term for clauses in body.values() for clause in as_list(clauses) for term in self._terms(clause)]
        if kind in ("term", "terms"):
            field, asked = field_and_value(kind, body)
            if not isinstance(asked, dict) or asked.keys() == {"value"}:
                return [(field, as_list(asked["value"] if isinstance(asked, dict) else asked))]
        raise ReadOnlyError("A scoped handle can write only if its filter is made of term and terms clauses.")

    def owns(self, document: Document) -> bool:
        """Every value counts: a document that another tenant can also see is not this one's to change."""
        return all(
            (values := values_at(document, field)) and {repr(value) for value in values} <= set(map(repr, allowed))
            for field, allowed in self._conditions
        )

    def admit(self, document: Document) -> Document:
        """Fills in the scope's field where it is absent and has one possible value."""
        lacking = {f: allowed[0] for f, allowed in self._conditions if len(allowed) == 1 and not values_at(document, f)}
        if not self.owns(document := document | lacking):
            raise InputError(f"it is outside this scope, by {', '.join(field for field, _ in self._conditions)}")
        return document
