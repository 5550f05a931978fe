import asyncio
import subprocess
import sys

import pytest
from langchain_core.language_models import ParrotFakeChatModel
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
from langchain_core.runnables import ConfigurableField, RunnablePassthrough
from langchain_core.structured_query import Comparator, Comparison, Operation, Operator
from langchain_core.tools import create_retriever_tool
from langchain_tests.integration_tests import RetrieversIntegrationTests

from hybrid_es import HybridIndex, InputError
from hybrid_es.integrations.langchain import HybridRetriever
from tests.integrations.frameworks import ALL, ANSWER, DOCUMENTS, MANUAL, offline  # noqa: F401

pytestmark = pytest.mark.usefixtures("offline")


@pytest.fixture
def index(create):
    return create(None, DOCUMENTS)


@pytest.mark.anyio
class TestStandardSuite(RetrieversIntegrationTests):
    retriever_constructor = HybridRetriever
    retriever_query_example = "a pet that purrs"

    @pytest.fixture(autouse=True)
    def _index(self, index):
        self.index = index

    @pytest.fixture
    def anyio_backend(self):
        return "asyncio"

    @property
    def retriever_constructor_params(self):
        return {"index": self.index}


def test_documents_are_the_hits_of_a_search(index):
    hits = index.search("bark", size=2).hits
    documents = HybridRetriever(index=index, k=2).invoke("bark")
    assert [(d.id, d.metadata["hybrid_es"]["score"]) for d in documents] == [(hit.id, hit.score) for hit in hits]
    dog = next(document for document in documents if document.id == "dog")
    assert dog.page_content == "Dogs\n\nA dog barks at strangers."
    assert dog.metadata.keys() == {"id", "title", "kind", "year", "tags", "added", "hybrid_es"}
    assert dog.metadata["hybrid_es"]["legs"].keys() == {"bm25", "dense"}


def test_a_chain_puts_the_best_passage_in_the_prompt(index):
    retriever = HybridRetriever(index=index, k=1, passages=True)
    chain = (
        {"context": retriever | (lambda documents: documents[0].page_content), "question": RunnablePassthrough()}
        | ChatPromptTemplate.from_template("{context}\n\n{question}")
        | ParrotFakeChatModel()
        | StrOutputParser()
    )
    question = "Where is the boathouse key?"
    prompt = chain.invoke(question)
    assert ANSWER in prompt
    assert len(prompt) < len(MANUAL["text"]) / 4
    assert asyncio.run(chain.ainvoke(question)) == prompt
    [passage] = retriever.invoke(question)
    origin = passage.metadata["hybrid_es"]
    assert (origin["id"], MANUAL[origin["field"]][origin["start"] : origin["end"]]) == ("manual", passage.page_content)


def test_it_works_as_a_tool_in_a_batch_and_with_configurable_fields(index):
    retriever = HybridRetriever(index=index, k=1)
    assert create_retriever_tool(retriever, "find", "Finds.").invoke({"query": "tax"}).endswith("due in April.")
    assert [found[0].id for found in retriever.batch(["purr", "oak"])] == ["cat", "oak"]
    configurable = retriever.configurable_fields(filter=ConfigurableField("filter"))
    assert configurable.invoke("purr", {"configurable": {"filter": {"kind": "tree"}}})[0].id == "oak"


def test_filters(create, url):
    retriever = HybridRetriever(index=create(url, DOCUMENTS), k=10)
    late = Comparison(Comparator.GT, "added", {"date": "2021-01-01", "type": "date"})
    cases = [
        ({}, ALL),
        ({"kind": "pet", "year": 2021}, {"dog"}),
        ({"kind": ["tree", "money"]}, {"oak", "tax"}),
        ({"kind": {"$in": []}}, set()),
        ({"kind": {"$nin": ["pet", "manual"]}}, {"oak", "tax"}),
        ({"year": {"$gte": 2021, "$lt": 2023}}, {"dog", "oak"}),
        ({"year": {"$between": [2020, 2021]}}, {"cat", "dog"}),
        ({"year": {"$ne": 2020}}, ALL - {"cat"}),
        ({"year": {"$exists": False}}, {"manual"}),
        ({"tags": {"$all": ["furry", "loud"]}}, {"dog"}),
        ({"$or": [{"kind": "tree"}, {"$and": [{"kind": "pet"}, {"year": {"$lte": 2020}}]}]}, {"oak", "cat"}),
        ({"$or": []}, set()),
        ({"$not": {"kind": "pet"}}, ALL - {"cat", "dog"}),
        ({"term": {"kind": "tree"}}, {"oak"}),
        ([{"term": {"kind": "pet"}}, {"range": {"year": {"gt": 2020}}}], {"dog"}),
        (Operation(Operator.AND, [late, Comparison(Comparator.CONTAIN, "tags", "furry")]), {"dog"}),
    ]
    for filter, wanted in cases:
        assert {document.id for document in retriever.invoke("animals", filter=filter)} == wanted, filter


def test_a_calls_filter_cannot_widen_the_retrievers(index):
    for retriever in (
        HybridRetriever(index=index, filter={"kind": "pet"}),
        HybridRetriever(index=index, search_kwargs={"filter": {"kind": "pet"}, "k": 4}),
    ):
        assert [d.id for d in retriever.invoke("bark", filter={"year": {"$gt": 2020}})] == ["dog"]


def test_search_options_pass_through(index):
    retriever = HybridRetriever(index=index, search_kwargs={"legs": ["bm25"], "fields": ["year"]})
    [cat] = retriever.invoke("purrs")
    assert (cat.page_content, cat.metadata["year"]) == ("Cats\n\nA cat purrs when it is content.", 2020)
    assert "kind" not in cat.metadata
    assert len(retriever.invoke("purrs", legs=["dense"])) == 4


def test_what_cannot_be_run_is_refused_by_name(index):
    for options, message in [
        ({"filter": {"kind": {"$regex": "p.*"}}}, "regex"),
        ({"filter": {"$xor": []}}, r"\$xor"),
        ({"filter": {"kind": {"$in": "pet"}}}, "needs a list"),
        ({"filter": {"title": "Cats"}}, "text field"),
        ({"filter": "kind=pet"}, "is a dict"),
        ({"size": 3}, "retriever's own"),
        ({"fetch_k": 3}, "fetch_k"),
    ]:
        with pytest.raises(InputError, match=message):
            HybridRetriever(index=index).invoke("bark", **options)


def test_a_filter_on_an_attached_index_finds_the_exact_subfield(http, server_url, name, tmp_path):
    for id, city in enumerate(["New York", "York"]):
        http("PUT", f"/{name}/_doc/{id}?refresh=true", {"body": "A guide to the city.", "city": city})
    with HybridIndex.attach(name, server_url, tmp_path, text_fields=["body"]) as index:
        [found] = HybridRetriever(index=index).invoke("guide", filter={"city": "New York"})
    assert (found.id, found.page_content) == ("0", "A guide to the city.")


@pytest.mark.parametrize(
    ("extra", "package"), [("langchain", "langchain_core"), ("llamaindex", "llama_index"), ("haystack", "haystack")]
)
def test_a_missing_extra_names_its_install_command(extra, package):
    script = f"import sys; sys.modules[{package!r}] = None; import hybrid_es.integrations.{extra}"
    errors = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stderr
    assert errors.strip().endswith(f"pip install 'hybrid-es[{extra}]'")
