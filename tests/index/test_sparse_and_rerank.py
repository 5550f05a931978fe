"""The sparse leg in each of its homes, and reranking."""

import math
import threading

import pytest

from hybrid_es import ModelError
from hybrid_es.encoders.models import SparseModel
from tests.support import PETS, ids, verified


@pytest.fixture(params=["embedded", "server", "server's own index"])
def home(request):
    """The options for each place where sparse vectors are searched."""
    url = None if request.param == "embedded" else request.getfixturevalue("server_url")
    return {"url": url, "sparse_home": "server" if "own" in request.param else "faiss"}


def test_the_sparse_leg_scores_by_the_dot_product(create, home, sparse_model):
    model, query = SparseModel.load(sparse_model), "a dog barks at a cat by an oak"
    index = create(documents=PETS, sparse=sparse_model, **home)
    asked = dict(zip(*model.query(query), strict=True))
    documents = model.documents([(f"{pet['title']} {pet['text']}", 0) for pet in PETS], True)
    dots = [sum(asked.get(id, 0) * weight for id, weight in zip(*sparse, strict=True)) for sparse in documents]
    expected = {pet["id"]: dot for pet, dot in zip(PETS, dots, strict=True) if dot}
    assert {hit.id: hit.score for hit in index.search(query, legs=["sparse"])} == pytest.approx(expected, rel=0.01)
    for legs in (["bm25", "sparse"], ["dense", "sparse"], ["bm25", "dense", "sparse"]):
        for fusion in (None, "best"):
            assert set(index.search(query, legs=legs, fusion=fusion, strict=True).hits[0].legs) == set(legs)
    assert ids(index.search(query, legs=["sparse"], depth=1, filter={"term": {"kind": "tree"}})) == ["oak"]


def test_the_sparse_leg_has_windows_updates_and_reindex(create, home, sparse_model):
    index = create(home["url"], [*PETS, {"id": "long", "text": "The committee met. " * 300 + "Penguins huddle."}])
    index.reindex(sparse=sparse_model, sparse_home=home["sparse_home"])
    assert ids(index.search("penguin", legs=["sparse"]))[0] == "long"
    index.add([{"id": "long", "text": "Income"}, {"id": "dog", "text": "penguins"}])
    assert ids(index.search("penguin", legs=["sparse"]))[0] == "dog"
    assert verified(index) == 5


def test_zero_and_nan_weights_are_dropped_and_a_huge_query_is_answered(create, home):
    class Odd:
        name = "odd"

        def encode(self, texts, *, query):
            weights = {"a": {1: 2.0, 2: 0.0, 3: math.nan, 4: -1.0}, "b": {2: 1.0}, "c": {}}
            return [{1: 3.0} | dict.fromkeys(range(2, 2001), 1.0) if query else weights[text] for text in texts]

    index = create(documents=[{"id": id, "text": id} for id in "abc"], dense=None, sparse=Odd(), **home)
    assert {hit.id: hit.score for hit in index.search("q", legs=["sparse"])} == {"a": 6, "b": 1}


def test_a_token_with_a_dot_is_stored(create, home, sparse_model):
    index = create(documents=[{"id": "a", "text": "... u.s. 3.14 ..."}, *PETS], dense=None, sparse=sparse_model, **home)
    assert ids(index.search("3.14", legs=["sparse"]))[0] == "a"


def test_the_cross_encoder_reorders_the_top(create, url):
    right = {"id": "right", "text": "Parliament sits in Canberra, the capital city of that country, Australia."}
    near = {"id": "near", "text": "What is the capital of Australia? What is capital? A quiz."}
    index, query = create(url, [right, near, *PETS]), "what is the capital of Australia"
    hits = index.search(query, rerank=3, rerank_blend=False, strict=True).hits
    assert [hit.rerank_score is not None for hit in hits] == [True] * 3 + [False] * 3
    assert [hit.score for hit in hits[:3]] == sorted((hit.rerank_score for hit in hits[:3]), reverse=True)
    assert hits[1].rerank_score > 0 > hits[2].rerank_score


@pytest.mark.parametrize("options", [{}, {"windows": False}, {"dense": None}], ids=str)
def test_the_reranker_reads_a_long_documents_best_passage(create, options):
    class Finder:
        def score(self, query, texts):
            return [len(text) * ("Canberra" in text) for text in texts]

    long = {"id": "long", "text": "The committee met to review the budget. " * 300 + "Canberra is the capital."}
    [hit] = create(None, [long], reranker=Finder(), **options).search("capital of Australia", rerank=1).hits
    assert 0 < hit.rerank_score < 1600


def test_users_can_bring_a_reranker_and_a_late_one_is_left_behind(create):
    release = threading.Event()

    class Shortest:
        def score(self, query, texts):
            if query == "slow cat":
                release.wait(60)
            return [-len(text) for text in texts]

    index = create(None, PETS, reranker=Shortest())
    assert ids(index.search("cat", rerank=4, rerank_blend=False)) == ["dog", "tax", "cat", "oak"]
    late = index.search("slow cat", rerank=4, timeout=1.5)
    release.set()
    assert (ids(late), list(late.degraded)) == (ids(index.search("slow cat")), ["rerank"])


def test_a_reranker_that_cannot_load_is_an_error(create, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match="nobody/nothing"):
        create(None, PETS, reranker="nobody/nothing").search("cat", rerank=2)
