"""The contract for searching, on both engines."""

import asyncio
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from hybrid_es import RRF, DegradedError, Feedback, HybridIndex, InputError, Recipe, Smoothing, Weighted
from hybrid_es.core.process import cores
from hybrid_es.encoders.models import DenseModel
from hybrid_es.engines.embedded import EmbeddedEngine
from hybrid_es.engines.server import ServerEngine
from hybrid_es.index import handle
from tests.support import PETS, eventually, ids

FILLER = "The committee met on Tuesday to review the budget and the minutes of the last meeting. "


def test_each_hit_shows_its_legs_and_scores_by_rrf(create, url):
    result = create(url, PETS).search("a puppy that barks", size=1000)
    assert ids(result)[:2] == ["dog", "oak"]
    assert len(result.hits) == 4
    for hit in result.hits:
        assert hit.document == next(pet for pet in PETS if pet["id"] == hit.id)
        assert set(hit.legs) == ({"bm25", "dense"} if hit.id in ("dog", "oak") else {"dense"})
        assert hit.score == pytest.approx(sum(1 / (60 + leg.rank) for leg in hit.legs.values()))
    assert result.degraded == {}
    assert {"bm25", "dense", "fusion", "fetch", "total"} <= set(result.timings)
    assert json.loads(json.dumps(result.to_dict()))["hits"][0]["legs"]["dense"]["rank"] == 1


def test_the_legs_overlap(create, url, monkeypatch):
    index, meeting = create(url, PETS), threading.Barrier(2, timeout=20)
    for owner, method in ((ServerEngine if url else EmbeddedEngine, "bm25"), (DenseModel, "query")):
        real = getattr(owner, method)
        monkeypatch.setattr(owner, method, lambda *arguments, real=real: (meeting.wait(), real(*arguments))[1])
    assert set(index.search("cat", strict=True).hits[0].legs) == {"bm25", "dense"}
    assert set(asyncio.run(index.asearch("cat", strict=True)).hits[0].legs) == {"bm25", "dense"}


@pytest.mark.parametrize("options", [{}, {"fusion": "best"}, {"filter": {"term": {"kind": "pet"}}, "size": 1}])
def test_batches_and_async_give_what_search_gives(create, url, options):
    index, queries = create(url, PETS), ["cat", "money owed", "bark", "cat"]
    expected = [index.search(query, **options).hits for query in queries]
    assert [result.hits for result in index.search_many(queries, **options)] == expected
    assert asyncio.run(index.asearch("bark", **options)).hits == expected[2]
    assert index.search_many([]) == []


def test_a_crowd_of_threads_gets_what_one_gets(create, url):
    index, queries = create(url, PETS), ["cat", "money owed", "bark"] * 20
    with ThreadPoolExecutor(4 * cores()) as threads:
        assert [result.hits for result in threads.map(index.search, queries)] == [index.search(q).hits for q in queries]


@pytest.mark.parametrize(
    ("options", "queued"), [({}, 1), ({"fusion": "best"}, 1), ({"size": 100}, 0), ({"timeout": 9}, 0)]
)
def test_only_a_quick_embedded_search_joins_the_line(create, url, monkeypatch, options, queued):
    index, line = create(url, PETS), []
    monkeypatch.setattr(handle, "in_turn", lambda work: (line.append(work), work(True))[1])
    assert ids(index.search("cat", **options))[0] == "cat"
    assert len(line) == (0 if url else queued)


def test_an_empty_index_has_no_hits(create, url):
    index = create(url)
    for options in ({}, {"fusion": "best"}, {"filter": {"term": {"a": 1}}}, {"highlight": True, "facets": ["a"]}):
        assert index.search("cat X-100", strict=True, **options).hits == []


def test_a_query_is_text_and_never_syntax(create, url):
    index = create(url, PETS)
    for query in [
        'cat AND "dog',
        "(cat",
        "cat*",
        "/cat/",
        "title: cat",
        "-cat",
        "cat^9 ~",
        "{{query}} cat",
        "cat\0\ud800",
    ]:
        assert "cat" in ids(index.search(query, legs=["bm25"], strict=True)), query
    for query in ("the of and", "*", "?!"):
        result = index.search(query, strict=True)
        assert [set(hit.legs) for hit in result.hits] == [{"dense"}] * 4


def test_a_very_long_query_gets_an_answer_or_a_refusal(create, url):
    index = create(url, PETS)
    query = "purrs " + " ".join(f"word{n}x" for n in range(5000))
    for fusion in (None, "best"):
        hits = {hit.id: hit for hit in index.search(query, fusion=fusion, strict=True).hits}
        assert hits["cat"].legs["bm25"].rank == 1
    with pytest.raises(InputError, match="longer than 100,000"):
        index.search("a " * 60_000)


@pytest.mark.parametrize(
    ("query", "options", "cause"),
    [
        (" ", {}, "empty"),
        (None, {}, "string"),
        ("q", {"size": -1}, "size"),
        ("q", {"size": 10**6}, "size"),
        ("q", {"legs": ["sparse"]}, "legs are bm25, dense"),
        ("q", {"legs": "bm25"}, "list"),
        ("q", {"legs": []}, "empty"),
        ("q", {"fusion": "finest"}, "best"),
        ("q", {"fusion": Weighted({"bm26": 1})}, "bm26"),
        ("q", {"offset": 95}, "beyond the depth"),
        ("q", {"filter": "year=1"}, "one query clause"),
        ("q", {"limit": 3}, "Unknown option"),
    ],
)
def test_a_bad_request_names_its_cause(create, query, options, cause):
    with pytest.raises(InputError, match=cause):
        create().search(query, **options)


def test_ties_break_by_id_and_pages_have_no_repeat_or_gap(create, url):
    names = [f"d{n:03}" for n in range(150)]
    index = create(url, [{"id": id, "text": "the same heron"} for id in reversed(names)], shards=1)
    for options in ({}, {"legs": ["bm25"]}, {"legs": ["dense"]}, {"fusion": Weighted()}):
        pages = [ids(index.search("heron", size=25, offset=offset, **options)) for offset in range(0, 100, 25)]
        assert [id for page in pages for id in page] == names[:100]
    assert ids(index.search("heron", offset=140, depth=150)) == names[140:]


def test_an_answer_past_the_token_limit_is_found_and_votes_once(create, url):
    answer = "Penguins huddle together to survive the Antarctic winter."
    long = {"id": "long", "title": "Minutes", "text": FILLER * 60 + answer + " " + FILLER * 2}
    index = create(url, [*PETS, long])
    assert index.status().vectors > 8
    result = index.search("how do flightless birds keep warm at the south pole", highlight=True, passages=2)
    assert (ids(result)[0], ids(result).count("long")) == ("long", 1)
    assert result.hits[0].score <= 2 / 61
    for passage in (result.hits[0].passage, result.passages[0]):
        assert answer in passage.text
        assert long[passage.field][passage.start : passage.end] == passage.text


def test_chinese_needs_no_spaces(create, url):
    texts = {"wall": "长城是中国古代的军事防御工程", "tea": "绿茶是一种未经发酵的饮料"}
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()], language="chinese", dense=None)
    [hit] = index.search("防御", highlight=True).hits
    assert hit.id == "wall"
    assert hit.score > 0
    assert hit.highlights == {"text": ["长城是中国古代的军事<mark>防御</mark>工程"]}


def test_the_language_and_boosts_shape_bm25(create, url):
    documents = [{"id": "a", "title": "Katzen", "text": "Tiere"}, {"id": "b", "title": "Tiere", "text": "Katzen"}]
    index = create(url, documents, language="german", text_fields=["title", "text^3"], dense=None)
    first, second = index.search("Katze").hits
    assert first.id == "b"
    assert first.score == pytest.approx(3 * second.score)


def test_k1_and_b_reach_the_server(create, server_url):
    documents = [{"id": "short", "text": "owl"}, {"id": "long", "text": "owl owl " + FILLER * 5}]
    assert ids(create(server_url, documents, dense=None, b=0).search("owl")) == ["long", "short"]


def test_a_results_page(create, url):
    index = create(url, [*PETS, {"id": "xss", "text": "<b>bark</b> & <script>", "kind": "tree"}])
    result = index.search("bark", fields=["year"], highlight=True, facets=["kind"])
    hits = {hit.id: hit for hit in result.hits}
    assert hits["dog"].document == {"year": 2021}
    assert hits["dog"].highlights == {"text": ["A dog <mark>barks</mark> at strangers."]}
    assert hits["xss"].highlights == {"text": ["&lt;b&gt;<mark>bark</mark>&lt;/b&gt; &amp; &lt;script&gt;"]}
    assert result.facets == {"kind": [("pet", 2), ("tree", 2), ("money", 1)]}
    kinds = [hit.document["kind"] for hit in index.search("bark").hits]
    assert [hit.document["kind"] for hit in index.search("bark", collapse="kind").hits] == list(dict.fromkeys(kinds))


def test_min_score_can_return_nothing(create, url):
    index = create(url, PETS)
    assert index.search("quantum chromodynamics", min_score={"dense": 0.4}).hits == []
    assert ids(index.search("kitten", min_score={"dense": 0.4})) == ["cat"]
    assert ids(index.search("purrs", min_score=0.02)) == ["cat"]


def test_a_self_hit_is_dropped_before_the_cut(create, url):
    hits = create(url, PETS).search(PETS[1]["text"], exclude=["dog"], depth=1, legs=["bm25"]).hits
    assert [(hit.id, hit.legs["bm25"].rank) for hit in hits] == [("oak", 1)]


def test_users_can_bring_a_fusion(create):
    class LastFirst:
        def fuse(self, runs):
            return {key: rank for rank, key in enumerate(runs["dense"])}

    index = create(None, PETS)
    assert ids(index.search("cat", fusion=LastFirst())) == ids(index.search("cat", legs=["dense"]))[::-1]


def test_a_saved_recipe_reaches_every_searcher(create, url, name, tmp_path):
    index = create(url, PETS)
    with HybridIndex.open(name, url, tmp_path / "other" if url else tmp_path) as other:
        index.save_recipe(RRF(k=1))
        eventually(lambda: other.recipe == Recipe(RRF(k=1)))
        assert other.search("purrs").hits[0].score == pytest.approx(1)


def test_feedback_finds_what_shares_no_word_with_the_query(create, url):
    texts = {"seed": "zorblat quenching of annealed steel", "kin": "quenching annealed steel", "far": "a cat"}
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()], dense=None)
    assert ids(index.search("zorblat")) == ["seed"]
    assert ids(index.search("zorblat", fusion=Recipe(Weighted(), feedback=Feedback()))) == ["seed", "kin"]


def test_feedback_learns_from_the_documents_what_an_unknown_word_means(create):
    texts = ["the zorblat barks and fetches sticks", "a puppy on a leash", "zebra crossing", "cobalt alloys", "tax law"]
    index = create(None, [{"id": n, "text": text} for n, text in enumerate(texts)])

    def lead(usage):
        recipe = Recipe(Weighted(), feedback=Feedback(dense=0.01, terms=0, usage=usage))
        scores = {hit.id: hit.legs["dense"].score for hit in index.search("zorblat", fusion=recipe).hits}
        return scores["1"] - scores["2"]

    assert lead(0) < 0 < lead(10)


def test_coverage_prefers_all_the_words_to_one_of_them_repeated(create, url):
    texts = {"one": "pump pump pump", "both": FILLER * 3 + "The pump has a valve.", "other": "valve", "cat": "a cat"}
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()])

    def first(coverage, **options):
        recipe = Recipe(Weighted(), smoothing=Smoothing(weight=0, coverage=coverage))
        return ids(index.search("pump valve", fusion=recipe, strict=True, **options))[0]

    assert first(0) != "both" == first(100)
    assert first(100, legs=["dense"]) != "both"


def test_best_does_not_reward_the_words_that_frame_a_question(create, url):
    texts = {"answer": "Bleeding radiators releases trapped air.", "frame": "How do I vote, and where can I?"}
    texts |= {str(n): f"{FILLER} {n}" for n in range(5)}
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()])
    assert ids(index.search("how can I vent radiators, and where do I?", fusion="best"))[0] == "answer"


@pytest.mark.parametrize("word", ["colour", "COLOUR", "collor"])
def test_feedback_takes_another_spelling_for_the_word(create, url, word):
    texts = {"a": "chart collar", "b": "chart Color", "c": "chart", "d": "color", "e": "collar"}
    index = create(url, [{"id": id, "text": text} for id, text in texts.items()], dense=None)

    def hits(**options):
        recipe = Recipe(Weighted(), feedback=Feedback(terms=1, **options), smoothing=Smoothing(weight=0))
        return index.search(f"{word} chart", fusion=recipe, strict=True).hits

    assert [hit.id for hit in hits(variants=0)] == ["c", "a", "b"]
    found = [hit.id for hit in hits()]
    assert found.index("b") < found.index("a")
    assert "d" in found


def test_a_variant_counts_less_than_the_word_itself(create, url):
    texts = ["hypotension in adults", "hypertension in adults", "adults", "tax law"]
    index = create(url, [{"id": n, "text": text} for n, text in enumerate(texts)], dense=None)
    for n in (0, 1):
        assert ids(index.search(texts[n], fusion="best"))[0] == str(n)


def test_feedback_can_reward_the_words_in_the_order_asked(create, url):
    index = create(url, [{"id": "a", "text": "house boat"}, {"id": "b", "text": "boat house"}], dense=None)
    for pairs, first in ((0, "a"), (0.2, "b")):
        assert ids(index.search("boat house", fusion=Recipe(feedback=Feedback(pairs=pairs))))[0] == first


def test_best_is_saved_with_weights_for_the_legs_that_the_index_has(create):
    index = create(None, PETS, dense=None)
    index.save_recipe("best")
    assert set(index.recipe.fusion.weights) == {"bm25"}
    assert index.search("cat", fusion=index.recipe).hits == index.search("cat", fusion="best").hits


def test_a_failed_or_late_leg_degrades_the_result(create, url, monkeypatch):
    index, release = create(url, PETS), threading.Event()
    for fault, reason in ((lambda *_: 1 / 0, "division"), (lambda *_: release.wait(60), "deadline")):
        monkeypatch.setattr(DenseModel, "query", fault)
        for fusion in (None, "best"):
            result = index.search("purrs", timeout=1.5, fusion=fusion)
            assert ids(result) == ["cat"]
            assert reason in result.degraded["dense"]
        with pytest.raises(DegradedError, match=reason):
            index.search("purrs", timeout=1, strict=True)
        with pytest.raises(DegradedError, match=reason):
            index.search("purrs", timeout=0.1, legs=["dense"])
    release.set()
