"""`tune`, `tune_bm25` and `compare`."""

import json
import random
import tempfile

import numpy as np
import pytest

from hybrid_es import HybridIndex, InputError, ModelError, Recipe
from hybrid_es.evaluation import Collection, compare, evaluate, tune, tune_bm25
from hybrid_es.evaluation.scratch import PREFIX
from hybrid_es.evaluation.selection import choose
from tests.evaluation.conftest import DOCUMENTS
from tests.support import DENSE, E5, ids

# No query shares a word with its answer, and each shares one with a decoy. So BM25 misleads, and should weigh less.
PAIRS = [
    *[("car", "automobile"), ("doctor", "physician"), ("sofa", "couch"), ("movie", "film"), ("lawyer", "attorney")],
    *[("kid", "child"), ("sea", "ocean"), ("gift", "present"), ("bike", "bicycle"), ("shop", "store")],
    *[("trash", "garbage"), ("taxi", "cab"), ("rabbit", "bunny"), ("autumn", "fall season")],
]
FILLER = "The quarterly audit of the pension fund found errors in the ledger, and the board delayed its vote on bylaws."
SYNONYMS = [
    *({"id": word, "text": synonym} for word, synonym in PAIRS),
    *({"id": f"decoy-{word}", "text": f"{FILLER} {word} {FILLER}"} for word, _ in PAIRS),
]
WORDS = {word: word for word, _ in PAIRS}
ANSWERS = {word: {word: 1} for word in WORDS}


@pytest.fixture
def no_scratch_left(tmp_path, monkeypatch):
    (temporary := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(temporary))
    yield
    assert list(temporary.glob(f"{PREFIX}*")) == []


def test_a_real_gain_is_found_and_is_what_a_search_then_scores(create):
    index, collection = create(None, SYNONYMS), Collection(WORDS, ANSWERS)
    before = evaluate(index, collection, timed=0).means["hybrid"]["nDCG@10"]
    tuning = tune(index, collection)
    assert (tuning.improved, index.recipe) == (True, Recipe())
    assert tuning.recipe.identifiers
    assert tuning.choice.before == pytest.approx(before)
    index.save_recipe(tuning.recipe)
    after = evaluate(index, collection, timed=0).means["hybrid"]["nDCG@10"]
    assert after == pytest.approx(tuning.to_frame()["nDCG@10"].iloc[0])
    assert after > before + 0.2
    assert not tune(index, collection, feedback=False).improved


def test_the_sweep_keeps_identifiers_first_as_a_search_does(shop, judged):
    tuning = tune(shop, judged, feedback=False, depths=[3])
    for place in range(1, len(tuning.recipes), 12):
        real = evaluate(shop, judged, systems={"it": {"fusion": tuning.recipes[place]}}, measures=["nDCG@10"], timed=0)
        assert tuning.means[place] == pytest.approx(real.means["it"]["nDCG@10"])


def test_three_legs_are_tuned_and_the_depth_that_paging_relies_on_is_kept(create, judged, sparse_model):
    index = create(None, DOCUMENTS, sparse=sparse_model)
    index.save_recipe(Recipe(depth=300))
    recipes = tune(index, judged).recipes
    assert {recipe.depth for recipe in recipes} == {300, 600}
    assert {"bm25": 0.2, "dense": 0.4, "sparse": 0.4} in [recipe.fusion.weights for recipe in recipes]
    assert list(evaluate(index, judged, timed=0).curves.weights) == ["bm25", "dense", "sparse"]


def test_shuffled_judgments_give_no_gain(create, cli, name, beir):
    index = create(None, SYNONYMS)
    drawn = random.Random(0).sample(SYNONYMS, len(WORDS))
    shuffled = {word: {document["id"]: 1} for word, document in zip(WORDS, drawn, strict=True)}
    printed = json.loads(cli("tune", name, beir(WORDS, train=shuffled), "--save", "--no-feedback", "--json").stdout)
    assert (printed["improved"], printed["saved"], printed["recipe"]) == (False, False, Recipe().to_dict())
    index.sync()
    assert index.settings.recipe is None


def test_the_best_of_many_noisy_candidates_is_rarely_believed():
    collection = Collection(dict.fromkeys(range(100, 200), "text"), {n: {"a": 1} for n in range(100, 200)})
    believed = 0
    for seed in range(100):
        noise = np.random.default_rng(seed).random((200, 100))

        def measured(candidate, queries, noise=noise):
            return noise[candidate][[int(id) - 100 for id in queries.queries]]

        believed += choose(noise, collection, None, measured).improved
    assert believed <= 5


def test_a_gain_that_does_not_hold_on_the_held_out_queries_is_refused(create):
    index = create(None, SYNONYMS)
    decoys = Collection({f"other-{w}": w for w in WORDS}, {f"other-{w}": {f"decoy-{w}": 1} for w in WORDS})
    tuning = tune(index, Collection(WORDS, ANSWERS), held_out=decoys, feedback=False)
    assert max(tuning.means) > tuning.means[0] + 0.2
    assert (tuning.choice.gain.verdict, tuning.recipe) == ("worse", Recipe())
    with pytest.raises(InputError, match="that are not held out"):
        tune(index, decoys, held_out=decoys)


def test_the_command_saves_for_every_searcher_and_leaves_the_test_split_alone(create, cli, url, name, beir):
    index, answers = create(url, SYNONYMS), list(ANSWERS.items())
    folder = beir(WORDS, train=dict(answers[:4]), dev=dict(answers[4:]), test={"car": {"car": "malformed"}})
    assert ids(index.search("car"))[0] == "decoy-car"
    done = cli("tune", name, folder, "--no-feedback", "--save", url=url)
    assert "10 queries, held out in beir/dev" in done.stdout
    assert f"Saved in {name}" in done.stdout
    index.sync()
    assert ids(index.search("car"))[0] == "car"


def titled(words):
    """The answer has the word once, in its title. A decoy has it twice, in its text."""
    answers = [{"id": word, "title": f"{word} guide", "text": "all about it"} for word in words]
    return answers + [{"id": f"decoy-{word}", "title": "other guide", "text": f"{word} {word} it"} for word in words]


def test_boosts_are_tried_on_a_copy(create, no_scratch_left):
    index = create(None, titled(WORDS), dense=None)
    settings, collection = index.settings, Collection(WORDS, ANSWERS)
    tuning = tune_bm25(index, collection)
    assert (tuning.options, tuning.flags) == ({"text_fields": ("title^2", "text")}, "--text-fields 'title^2,text'")
    assert index.settings == settings
    index.reindex(**tuning.options)
    assert evaluate(index, collection, timed=0).means["hybrid"]["nDCG@10"] == max(tuning.means) == 1
    with pytest.raises(InputError, match="k1 and b are fixed"):
        tune_bm25(index, collection, k1=[2])
    with pytest.raises(InputError, match="has the field 'titel'"):
        tune_bm25(index, collection, text_fields=[["titel^2", "text"]])
    with pytest.raises(InputError, match="no fusion to tune"):
        tune(index, collection)


def scratch_names(proxy):
    return {request.path.split("?")[0][1:] for request in proxy.requests if request.method == "PUT"}


def test_k1_and_b_are_tried_without_writing_to_the_live_index(create, cli, server_url, proxy, http, name, beir):
    long = [{"id": word, "text": f"{word} {word} {FILLER} {FILLER}"} for word in WORDS]
    create(server_url, [*long, *({"id": f"decoy-{word}", "text": word} for word in WORDS)], dense=None)
    grid = "--k1", "1.2", "--b", "0", "--text-fields", "title,text"
    done = cli("tune", name, beir(WORDS, train=ANSWERS), *grid, url=proxy.url)
    assert done.stdout.endswith(f"To apply it, run: hybrid-es reindex {name} --b 0\n")
    live = [request for request in proxy.requests if name in request.path or name.encode() in request.body]
    assert all(request.method == "GET" or "search" in request.path for request in live)
    assert len(scratch_names(proxy)) == 2
    assert not scratch_names(proxy) & http("GET", "/_alias").keys()


def test_a_scratch_copy_is_removed_after_an_interruption(create, server_url, proxy, http, no_scratch_left):
    def interrupt(done):
        raise KeyboardInterrupt

    index = create(server_url, titled(WORDS), dense=None)
    with pytest.raises(KeyboardInterrupt):
        tune_bm25(index, Collection(WORDS, ANSWERS), url=proxy.url, progress=interrupt)
    [made] = scratch_names(proxy)
    assert made.startswith(PREFIX)
    assert made not in http("GET", "/_alias")


def test_compare_shows_relevance_speed_and_size(on_shop, beir, result, sparse_model, tmp_path, no_scratch_left):
    models = "--dense", E5, "--sparse", sparse_model
    printed = json.loads(on_shop("compare", beir(), *models, "--json", "--report", tmp_path / "report.html").stdout)
    for system, same in {"bm25": "bm25", "all-MiniLM-L6-v2": "dense", "bm25+all-MiniLM-L6-v2": "hybrid"}.items():
        assert printed["systems"][system]["nDCG@10"] == result.means[same]["nDCG@10"]
    assert printed["against"] == "bm25+all-MiniLM-L6-v2"
    assert len(printed["systems"]) == len(printed["latency_ms"]) == 7
    assert [cost["leg"] for cost in printed["models"].values()] == ["dense", "dense", "sparse"]
    assert all(cost["vectors_mb"] > 0 and cost["documents_per_second"] > 0 for cost in printed["models"].values())
    assert "bm25+e5-small-v2" in (tmp_path / "report.html").read_text()


def test_compare_on_a_sample_keeps_the_judged_documents(shop, tmp_path, no_scratch_left):
    collection = Collection({"q": "bark"}, {"q": {"oak": 1, "dog": 1}})
    comparison = compare(shop, collection, dense=[DENSE], documents=3)
    assert list(comparison.costs) == ["all-MiniLM-L6-v2"]
    assert comparison.documents == 3 < len(DOCUMENTS)
    assert comparison.to_frame().loc["all-MiniLM-L6-v2", "R@100"] == 1
    with pytest.raises(ModelError):
        compare(shop, collection, dense=[DENSE, ""], progress=pytest.fail)


def test_an_attached_index_is_copied_unless_its_mapping_matters(http, name, server_url, tmp_path, no_scratch_left):
    http.put(name, {document.pop("id"): document for document in titled(WORDS)})
    collection = Collection(WORDS, ANSWERS)
    with HybridIndex.attach(name, server_url, tmp_path, dense=None) as index:
        assert tune_bm25(index, collection).options == {"text_fields": ("title^2", "text")}
        with pytest.raises(InputError, match="neither its mapping nor its routing"):
            tune_bm25(index, collection.filtered("title=guide"))
