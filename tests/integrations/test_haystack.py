import asyncio
import os

os.environ["HAYSTACK_TELEMETRY_ENABLED"] = "false"  # read when Haystack is imported

import pytest
from haystack import Pipeline
from haystack.components.builders import PromptBuilder
from haystack.telemetry import _telemetry
from haystack.testing.document_store import FilterDocumentsTest
from haystack.utils import Secret

from hybrid_es import HybridIndex, InputError, Weighted
from hybrid_es.integrations.haystack import HybridRetriever
from tests.integrations.frameworks import ANSWER, DOCUMENTS, MANUAL, offline  # noqa: F401

pytestmark = pytest.mark.usefixtures("offline")

PETS = {"field": "meta.kind", "operator": "==", "value": "pet"}
LATE = {"field": "meta.year", "operator": ">", "value": 2020}


@pytest.fixture
def index(create):
    return create(None, DOCUMENTS)


def ids(output):
    return [document.id for document in output["documents"]]


def rag(retriever):
    pipeline = Pipeline()
    pipeline.add_component("retriever", retriever)
    template = "{% for document in documents %}{{ document.content }}{% endfor %}"
    pipeline.add_component("prompt", PromptBuilder(template, required_variables="*"))
    pipeline.connect("retriever.documents", "prompt.documents")
    return pipeline


class AsStore:
    """The two methods that Haystack's filter suite calls, the second answered by the retriever."""

    def __init__(self, index):
        self.index = index

    def write_documents(self, documents):
        self.index.add({"id": document.id, "text": document.content, **document.meta} for document in documents)

    def filter_documents(self, filters=None):
        return HybridRetriever(self.index, top_k=100).run("document", filters)["documents"]


class TestStandardFilterSuite(FilterDocumentsTest):
    @pytest.fixture(scope="class", params=["embedded", "server"])
    @classmethod
    def url(cls, request):
        return request.getfixturevalue("server_url") if request.param == "server" else None

    @pytest.fixture(scope="class")
    @classmethod
    def shared(cls, url, tmp_path_factory, dense_model):
        folder = tmp_path_factory.mktemp("haystack")
        with HybridIndex.create(f"test-haystack-{os.urandom(5).hex()}", url, folder) as index:
            yield index
        HybridIndex.drop(index.name, url, folder)

    @pytest.fixture
    def document_store(self, shared):
        shared.delete([id for id, _ in shared.export()])
        return AsStore(shared)

    @staticmethod
    def assert_documents_are_equal(received, expected):
        def plain(document):
            return document.content, {k: v for k, v in document.meta.items() if k not in ("id", "hybrid_es")}

        assert {d.id: plain(d) for d in received} == {d.id: plain(d) for d in expected}


def test_a_pipeline_puts_the_best_passage_in_the_prompt(index):
    assert _telemetry.telemetry is None
    pipeline = rag(HybridRetriever(index, top_k=1, passages=True))
    asked = {"retriever": {"query": "Where is the boathouse key?"}}
    output = pipeline.run(asked, include_outputs_from={"retriever"})
    assert ANSWER in output["prompt"]["prompt"]
    [passage] = output["retriever"]["documents"]
    origin = passage.meta["hybrid_es"]
    assert (origin["id"], MANUAL["text"][origin["start"] : origin["end"]]) == ("manual", passage.content)
    assert asyncio.run(pipeline.run_async(asked))["prompt"] == output["prompt"]


def test_documents_are_the_hits_of_a_search(index):
    documents = HybridRetriever(index).run("bark", top_k=3)["documents"]
    assert [(d.id, d.score) for d in documents] == [(hit.id, hit.score) for hit in index.search("bark", size=3)]
    assert ids(HybridRetriever(index).run("bark", {"field": "id", "operator": "in", "value": ["tax"]})) == ["tax"]


def test_filter_policies(index):
    assert set(ids(HybridRetriever(index, filters=PETS).run("bark"))) == {"cat", "dog"}
    assert set(ids(HybridRetriever(index, filters=PETS).run("bark", LATE))) == {"dog", "oak", "tax"}
    either = {"operator": "OR", "conditions": [LATE]}
    assert ids(HybridRetriever(index, filters=PETS, filter_policy="merge").run("bark", either)) == ["dog"]


def test_a_saved_pipeline_loads_and_runs(create, url, tmp_path):
    name = create(url, DOCUMENTS).name
    options = {"fusion": Weighted({"bm25": 0.9, "dense": 0.1})}
    pipeline = rag(HybridRetriever(name, url=url, data_dir=tmp_path, filters=PETS, top_k=1, search_kwargs=options))
    loaded = Pipeline.loads(pipeline.dumps(), allowed_modules=["hybrid_es.*"])
    assert loaded.dumps() == pipeline.dumps()
    assert loaded.run({"retriever": {"query": "bark"}})["prompt"]["prompt"] == "Dogs\n\nA dog barks at strangers."
    loaded.close()


def test_no_credential_is_saved(index, monkeypatch):
    monkeypatch.setenv("TEST_PASSWORD", "hunter2")
    secret = Secret.from_env_var("TEST_PASSWORD")
    saved = HybridRetriever("pets", url="http://127.0.0.1:1", user="me", password=secret).to_dict()
    assert "hunter2" not in repr(saved)
    assert HybridRetriever.from_dict(saved).password.resolve_value() == "hunter2"
    with pytest.raises(InputError, match="never saved"):
        HybridRetriever("pets", url="http://me:hunter2@127.0.0.1:1").to_dict()
    with pytest.raises(InputError, match="are Secrets"):
        HybridRetriever("pets", api_key="hunter2")
    with pytest.raises(InputError, match="Give its name"):
        HybridRetriever(index).to_dict()
