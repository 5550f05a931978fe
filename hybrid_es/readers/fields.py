"""From a row to a document: finds the id and the text fields, and spells them as the index does."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from hybrid_es.core.documents import Document, values_at
from hybrid_es.readers.names import find_column

ID_NAMES = ("id", "_id", "doc_id", "document_id", "docno")
DISPLACED_ID = "source_id"


@dataclass(frozen=True, slots=True)
class Fields:
    """`named` means that the user chose the id's column, so that no other may stand in for it."""

    id: str
    text: Sequence[str]
    named: bool = False

    @property
    def id_names(self) -> tuple[str, ...]:
        # Dumps and exports hold `_id`, and it is the one id that is sure to be unique.
        return (self.id,) if self.named else ("_id", "id", *ID_NAMES) if self.id == "id" else (self.id, *ID_NAMES)

    def id_of(self, document: Document) -> Any:
        found = [document[self.id]] if self.id in document else values_at(document, self.id)
        return found[0] if len(found) == 1 else None

    def shape(self, values: Mapping[str, Any]) -> Document:
        """Nothing is lost: an id that gives way to another is kept as `source_id`."""
        names = {column: field for field in self.text if (column := find_column(values, field))}
        usable = [name for name, value in values.items() if value not in (None, "") and not isinstance(value, dict)]
        nested = "." in self.id and values_at(dict(values), self.id)
        column = None if nested else find_column(usable, *self.id_names)
        if column and (column == "_id" or find_column([column], self.id)):
            names[column] = self.id
        document = {names.get(name, name): value for name, value in values.items() if name != "_id"}
        if column:
            id = values[column]
            whole = isinstance(id, float) and id.is_integer() and abs(id) < 2**53  # a gap makes a column float
            document = {self.id: None, **document} if self.id not in document else document
            document[self.id] = int(id) if whole else id
        for name in ("_id", self.id):
            if name != column and values.get(name) not in (None, ""):
                if str(values[name]) != str(self.id_of(document)) and not (nested and name == self.id):
                    document.setdefault(DISPLACED_ID, values[name])
                elif name == self.id:
                    document[name] = values[name]
        return document
