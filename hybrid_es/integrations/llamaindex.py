"""A LlamaIndex retriever. It needs the extra `llamaindex`."""

from __future__ import annotations

import asyncio
from typing import Any

from hybrid_es import HybridIndex, InputError
from hybrid_es.core.documents import RESERVED
from hybrid_es.core.filters import Filter
from hybrid_es.integrations.conditions import compare, every, none, some
from hybrid_es.integrations.retrieving import Retrieved, needing, retrieve

with needing("llamaindex"):
    from llama_index.core.callbacks import CallbackManager
    from llama_index.core.retrievers import BaseRetriever
    from llama_index.core.schema import NodeRelationship, NodeWithScore, QueryBundle, RelatedNodeInfo, TextNode
    from llama_index.core.vector_stores import FilterCondition, FilterOperator, MetadataFilter, MetadataFilters

_JOINS = {FilterCondition.AND: every, FilterCondition.OR: some, FilterCondition.NOT: none}
_SYNONYMS = {"any": "in", "contains": "eq"}


def to_filter(index: HybridIndex, filters: MetadataFilters | MetadataFilter) -> Filter:
    if isinstance(filters, MetadataFilters):
        join = _JOINS[filters.condition or FilterCondition.AND] if filters.filters else every
        return join(to_filter(index, part) for part in filters.filters)
    if not isinstance(filters, MetadataFilter):
        raise InputError(f"filters takes MetadataFilters, not {filters!r:.80}. Pass query DSL as filter=.")
    if filters.operator == FilterOperator.IS_EMPTY:
        return compare(index, filters.key, "eq", None)
    name = filters.operator.name.lower()
    return compare(index, filters.key, _SYNONYMS.get(name, name), filters.value)


def _node(item: Retrieved) -> NodeWithScore:
    # Fusing retrievers match nodes by a hash of text and metadata, so nothing of this one query may go in them.
    node = TextNode(
        id_=item.id,
        text=item.text,
        metadata={**item.metadata, RESERVED: item.origin},
        excluded_llm_metadata_keys=[RESERVED],
        excluded_embed_metadata_keys=[RESERVED],
        start_char_idx=item.passage.start if item.passage else None,
        end_char_idx=item.passage.end if item.passage else None,
        relationships={NodeRelationship.SOURCE: RelatedNodeInfo(node_id=item.hit.id)},
    )
    return NodeWithScore(node=node, score=item.score)


class HybridRetriever(BaseRetriever):
    """The best documents or, with `passages`, the best passages. Other `options` go to `HybridIndex.search`."""

    def __init__(
        self,
        index: HybridIndex,
        *,
        similarity_top_k: int = 4,
        filters: MetadataFilters | None = None,
        passages: bool = False,
        callback_manager: CallbackManager | None = None,
        **options: Any,
    ) -> None:
        super().__init__(callback_manager=callback_manager)
        self.index, self.similarity_top_k, self.filters = index, similarity_top_k, filters
        self.passages, self.options = passages, options

    def _retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        found = retrieve(
            self.index,
            query_bundle.query_str,
            count=self.similarity_top_k,
            passages=self.passages,
            filter=None if self.filters is None else to_filter(self.index, self.filters),
            options=self.options,
        )
        return list(map(_node, found))

    async def _aretrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return await asyncio.to_thread(self._retrieve, query_bundle)
