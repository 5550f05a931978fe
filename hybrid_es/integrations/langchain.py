"""A LangChain retriever. It needs the extra `langchain`."""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from typing import Any

from hybrid_es import HybridIndex, InputError
from hybrid_es.core.documents import RESERVED
from hybrid_es.core.filters import Filter, all_of, is_clause
from hybrid_es.integrations.conditions import compare, every, none, some
from hybrid_es.integrations.retrieving import needing, retrieve

with needing("langchain"):
    from langchain_core.callbacks import AsyncCallbackManagerForRetrieverRun, CallbackManagerForRetrieverRun
    from langchain_core.documents import Document
    from langchain_core.retrievers import BaseRetriever
    from langchain_core.structured_query import Comparison, Operation
    from pydantic import ConfigDict, Field

_JOINS = {"and": every, "or": some, "not": none, "nor": none}


def _has_operators(value: Any) -> bool:
    return isinstance(value, Mapping) and bool(value) and all(str(key).startswith("$") for key in value)


def _operator(index: HybridIndex, field: str, operator: str, value: Any) -> Filter:
    if operator == "$exists":
        return compare(index, field, "ne" if value else "eq", None)
    if operator == "$between" and isinstance(value, list | tuple) and len(value) == 2:
        return every([compare(index, field, "gte", value[0]), compare(index, field, "lte", value[1])])
    return compare(index, field, operator.removeprefix("$"), value)


def _entry(index: HybridIndex, key: str, value: Any) -> Filter:
    if key.startswith("$"):
        if key[1:] not in _JOINS:
            raise InputError(f"Unknown filter operator {key!r}. Join filters with $and, $or or $not.")
        return _JOINS[key[1:]](to_filter(index, part) for part in (value if isinstance(value, list) else [value]))
    if _has_operators(value):
        return every(_operator(index, key, operator, operand) for operator, operand in value.items())
    return compare(index, key, "in" if isinstance(value, list) else "eq", value)


def to_filter(index: HybridIndex, filter: Any) -> Filter:
    """From `{"kind": "pet", "year": {"$gte": 2021}}`, a `Comparison` or `Operation`, query DSL, or a list of them."""
    if isinstance(filter, Comparison):
        comparator, value = filter.comparator.value, filter.value
        if isinstance(value, dict):  # how the query constructor writes a date
            value = value.get(value.get("type"), value)
        return compare(index, filter.attribute, "eq" if comparator == "contain" else comparator, value)
    if isinstance(filter, Operation):
        return _JOINS[filter.operator.value](to_filter(index, part) for part in filter.arguments)
    if isinstance(filter, list):
        return every(to_filter(index, part) for part in filter)
    if not isinstance(filter, dict):
        raise InputError(f'A filter is a dict such as {{"year": {{"$gte": 2021}}}}, not {filter!r:.80}.')
    if is_clause(filter) and not _has_operators(filter) and not _has_operators(*filter.values()):
        return filter
    return every(_entry(index, str(key), value) for key, value in filter.items())


class HybridRetriever(BaseRetriever):
    """The best `k` documents or, with `passages`, the best `k` passages. `search_kwargs` go to `HybridIndex.search`.

    `invoke` takes `k`, `passages`, `filter` and any search option. Its filter narrows the retriever's own.
    """

    model_config = ConfigDict(arbitrary_types_allowed=True, extra="forbid")

    index: HybridIndex
    k: int = 4
    passages: bool = False
    filter: Any = None
    search_kwargs: dict[str, Any] = Field(default_factory=dict)

    def _search(
        self, query: str, k: int | None = None, passages: bool | None = None, filter: Any = None, **options: Any
    ) -> list[Document]:
        options = {**self.search_kwargs, **options}
        options.pop("verbose", None)  # LangChain's own, which it hands on
        # A vector store's retriever takes these two in `search_kwargs`, so people put them there.
        count, filters = options.pop("k", self.k), (self.filter, options.pop("filter", None), filter)
        found = retrieve(
            self.index,
            query,
            count=count if k is None else k,
            passages=self.passages if passages is None else passages,
            filter=all_of(*(to_filter(self.index, given) for given in filters if given is not None)),
            options=options,
        )
        return [Document(item.text, id=item.id, metadata={**item.metadata, RESERVED: item.details}) for item in found]

    def _get_relevant_documents(
        self, query: str, *, run_manager: CallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return self._search(query, **options)

    async def _aget_relevant_documents(
        self, query: str, *, run_manager: AsyncCallbackManagerForRetrieverRun, **options: Any
    ) -> list[Document]:
        return await asyncio.to_thread(self._search, query, **options)
