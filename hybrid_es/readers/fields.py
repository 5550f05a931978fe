"""From a row to a document: finds the id and the text fields, and spells them as the index does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hybrid_es.core.documents import Document, to_id, values_at
from hybrid_es.core.errors import InputError
from hybrid_es.readers.names import find_column, listed

DISPLACED_ID = "source_id"


@dataclass(frozen=True, slots=True)
class Fields:
    """The index's id field and text fields. A row's id is taken from the first of `id_columns` that it has."""

    id: str
    text: Sequence[str]
    id_columns: Sequence[str]

    def id_of(self, document: Document) -> Any:
        found = [document[self.id]] if self.id in document else values_at(document, self.id)
        return found[0] if len(found) == 1 else None

    def shape(self, values: Mapping[str, Any]) -> Document:
        """Nothing is lost: an id that gives way to another is kept as `source_id`."""
        names = {column: field for field in (*self.text, self.id) if (column := find_column(values, field))}
        document = {names.get(name, name): value for name, value in values.items()}
        # A server refuses `_id` inside a document.
        ids = {self.id: self.id_of(document), "_id": document.pop(find_column(document, "_id") or "_id", None)}
        id = next((ids[name] for name in self.id_columns if not isinstance(ids[name], dict | None)), None)
        if isinstance(id, float) and id.is_integer() and abs(id) < 2**53:  # one gap makes a column of integers float
            id = int(id)
        for other in ids.values():
            if other not in (None, "", id) and str(other) != str(id):
                document.setdefault(DISPLACED_ID, other)
        if id is None or str(ids[self.id]) == str(id):
            return document
        return {self.id: id, **{name: value for name, value in document.items() if name != self.id}}

    def check(self, document: Document) -> None:
        """Refuses what `add` would, in the command's own terms and while the row is still at hand."""
        if (id := self.id_of(document)) in (None, ""):
            raise InputError(f"it has no {self.id!r} (see --id-field); its fields are: {listed(document)}")
        to_id(id)
        if not any(values_at(document, field) for field in self.text):
            wanted = ", ".join(self.text)
            raise InputError(f"it has none of the text fields {wanted} (see --text-fields); it has: {listed(document)}")
