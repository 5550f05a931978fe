import asyncio

import pytest
from llama_index.core.llms import MockLLM
from llama_index.core.query_engine import RetrieverQueryEngine
from llama_index.core.retrievers import QueryFusionRetriever
from llama_index.core.vector_stores import FilterOperator, MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.utils import build_metadata_filter_fn

from hybrid_es import InputError
from hybrid_es.integrations.llamaindex import HybridRetriever
from tests.integrations.frameworks import ANSWER, DOCUMENTS, MANUAL, offline  # noqa: F401

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
def index(create):
    return create(None, DOCUMENTS)


def found(index, filters):
    return {item.node_id for item in HybridRetriever(index, similarity_top_k=10, filters=filters).retrieve("animals")}


def test_nodes_are_the_hits_of_a_search(index):
    retriever = HybridRetriever(index, similarity_top_k=3)
    nodes = retriever.retrieve("bark")
    assert [(node.node_id, node.score) for node in nodes] == [(h.id, h.score) for h in index.search("bark", size=3)]
    assert asyncio.run(retriever.aretrieve("bark")) == nodes


def test_a_query_engine_puts_the_best_passage_in_the_prompt(index):
    # With no limit of tokens, this model answers with its prompt.
    engine = RetrieverQueryEngine.from_args(HybridRetriever(index, similarity_top_k=1, passages=True), llm=MockLLM())
    response = engine.query("Where is the boathouse key?")
    assert ANSWER in str(response)
    assert "title: House manual" in str(response)
    assert "hybrid_es" not in str(response)
    [node] = [source.node for source in response.source_nodes]
    assert (node.ref_doc_id, MANUAL["text"][node.start_char_idx : node.end_char_idx]) == ("manual", node.text)
    assert str(asyncio.run(engine.aquery("Where is the boathouse key?"))) == str(response)


def test_a_fusing_retriever_sees_one_node_for_one_document(index):
    legs = [HybridRetriever(index, similarity_top_k=2, legs=[leg]) for leg in ("bm25", "dense")]
    fused = QueryFusionRetriever(legs, llm=MockLLM(), num_queries=1, similarity_top_k=10, mode="reciprocal_rerank")
    assert sorted(node.node_id for node in fused.retrieve("bark")) == ["dog", "oak"]


def test_filters_match_what_llamaindex_itself_would(create, url):
    index, by_id = create(url, DOCUMENTS), {document["id"]: document for document in DOCUMENTS}
    conditions = [
        *(("year", operator, 2021) for operator in ("==", "!=", ">", ">=", "<", "<=")),
        *(("kind", operator, ["pet", "tree"]) for operator in ("in", "nin")),
        *(("tags", operator, ["furry", "loud"]) for operator in ("any", "all")),
        ("tags", "contains", "tall"),
        ("tags", "is_empty", None),
        ("added", ">", "2021-12-31"),
        ("absent", "==", "x"),
    ]
    each = [MetadataFilter(key=key, operator=operator, value=value) for key, operator, value in conditions]
    cases = [MetadataFilters(filters=[filter]) for filter in each]
    cases += [
        MetadataFilters(filters=filters, condition=condition)
        for condition in ("and", "or", "not")
        for filters in ([each[3], each[6]], [])
    ]
    for filters in cases:
        assert found(index, filters) == set(filter(build_metadata_filter_fn(by_id.get, filters), by_id)), filters


def test_filters_nest(index):
    pet, young = MetadataFilter(key="kind", value="pet"), MetadataFilter(key="year", operator=">", value=2020)
    either = [MetadataFilters(filters=[pet, young]), MetadataFilter(key="kind", value="money")]
    assert found(index, MetadataFilters(filters=either, condition="or")) == {"dog", "tax"}


def test_what_cannot_be_run_is_refused_by_name(index):
    with pytest.raises(InputError, match="text_match"):
        found(index, MetadataFilter(key="kind", operator=FilterOperator.TEXT_MATCH, value="pe"))
    with pytest.raises(InputError, match="takes MetadataFilters"):
        found(index, {"kind": "pet"})
