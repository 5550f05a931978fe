"""`evaluate`, from Python and from the command line, and its gate."""

import json
import sys
from math import log2

import pytest

from hybrid_es import RRF, DegradedError, HybridError, HybridIndex, InputError, Recipe, Weighted
from hybrid_es.evaluation import Collection, GateError, Query, evaluate, load
from hybrid_es.readers.tables import read_table, write_csv
from tests.evaluation.conftest import DOCUMENTS
from tests.proxy import refusal


def test_each_system_is_what_search_serves(create, url, judged):
    index = create(url, [*DOCUMENTS, *({"id": n, "text": f"Bark the {n}th."} for n in range(12))])
    index.save_recipe(Recipe(Weighted(), depth=10))  # asking for 100 hits must not deepen it
    result = evaluate(index, judged, systems={"rrf": {"fusion": RRF()}}, timed=0)
    for id, query in judged.queries.items():
        for system, options in {"hybrid": {}, "rrf": {"fusion": RRF()}, "dense": {"legs": ["dense"]}}.items():
            served = [(hit.id, hit.score) for hit in index.search(query.text, **options)]
            assert list(result.runs[system][id].items())[:10] == served


def test_the_figures_and_the_counts(result):
    assert list(result.means) == ["bm25", "dense", "hybrid"]
    by_query = dict(zip(result.collection.queries, result.scores["bm25"]["nDCG@10"], strict=True))
    assert (by_query["feline"], by_query["pump"]) == (0, 1)
    assert result.means["bm25"]["nDCG@10"] == pytest.approx(sum(by_query.values()) / 4)
    assert result.segments["meaning"].means["dense"]["nDCG@10"] == pytest.approx(1 / (1 + 1 / log2(3)))
    assert {name: len(part.collection) for name, part in result.segments.items()} == {
        "(none)": 1,
        "meaning": 1,
        "words": 2,
    }
    coverage = result.coverage
    assert (coverage.queries_without_judgments, coverage.absent_documents, coverage.first_absent) == (1, 1, ["lion"])
    assert "Queries with no hits, which score 0: bm25 1." in result.notes()
    assert all(0 < latency.median <= latency.p95 for latency in map(result.latency.get, result.means))


def test_the_curves_are_what_those_searches_score(shop, judged, result):
    systems = {"k": {"fusion": RRF(5)}, "weight": {"fusion": Weighted({"bm25": 0.7, "dense": 0.3})}}
    means = evaluate(shop, judged, systems=systems, timed=0).means
    assert result.curves.k[5] == pytest.approx(means["k"]["nDCG@10"])
    assert result.curves.weights["dense"][0.3] == pytest.approx(means["weight"]["nDCG@10"])
    assert result.curves.weights["dense"][0] == pytest.approx(means["bm25"]["nDCG@10"])


def test_each_query_has_its_own_filter(shop):
    queries = {
        "tree": Query("bark", filter="kind=tree"),
        "pet": Query("bark", filter=[{"term": {"kind": "pet"}}, "year>2020"]),
        "any": Query("bark"),
    }
    collection = Collection(queries, {id: {"oak": 1} for id in queries})
    run = evaluate(shop, collection.filtered("year<2023"), timed=0).runs["hybrid"]
    assert {id: sorted(hits) for id, hits in run.items()} == {
        "tree": ["oak"],
        "pet": ["dog"],
        "any": ["cat", "dog", "oak", "twin-a", "twin-b", "twin-c"],
    }
    with pytest.raises(InputError, match=r"Query 'any': .*'colour'"):
        evaluate(shop, collection.filtered("colour=red"))


def test_each_query_has_its_own_routing(http, name, server_url, tmp_path, dense_model):
    http.put(name, {"a": {"text": "red shoes"}, "both": {"text": "red socks"}}, routing="north")
    http.put(name, {"b": {"text": "red hats"}}, routing="south")
    queries = {"n": Query("red", routing="north"), "s": Query("red", routing="south")}
    with HybridIndex.attach(name, server_url, tmp_path, text_fields=["text"]) as index:
        run = evaluate(index, Collection(queries, {"n": {"a": 1}, "s": {"b": 1}}), timed=0).runs["hybrid"]
    assert {id: sorted(hits) for id, hits in run.items()} == {"n": ["a", "both"], "s": ["b"]}


def test_a_self_hit_is_dropped_before_the_cut(shop):
    collection = Collection({"twin-a": "A pump moves water."}, {"twin-a": {"twin-b": 1}})
    asked = {"measures": ["P@1"], "runs": {"old": {"twin-a": {"twin-a": 2, "twin-b": 1}}}, "timed": 0}
    kept, dropped = evaluate(shop, collection, **asked), evaluate(shop, collection.without_self_hits(), **asked)
    assert [means["P@1"] for means in kept.means.values()] == [0, 0, 0, 0]
    assert [means["P@1"] for means in dropped.means.values()] == [1, 1, 1, 1]
    assert "--exclude-self" in kept.notes()[-1]


def test_a_degraded_search_is_never_scored(create, server_url, proxy, name, tmp_path, judged):
    create(server_url, DOCUMENTS)
    with HybridIndex.open(name, proxy.url, tmp_path, follow=False) as index:
        searches = []

        def break_bm25(done):
            searches.append(done)
            if len(searches) == 2:  # both legs have been scored, and the hybrid is next
                proxy.rule = lambda request, forward: refusal(500, "broken") if b"multi_match" in request.body else None

        with pytest.raises(DegradedError, match="bm25"):
            evaluate(index, judged, progress=break_bm25)
        assert list(index.search("bark").degraded) == ["bm25"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"systems": {"hybrid": {"rerank": 5}}}, "Two systems are named 'hybrid'"),
        ({"systems": {"lax": {"strict": False}}}, "cannot set 'strict'"),
        ({"systems": {"odd": {"legs": ["sparse"]}}}, "legs are bm25, dense"),
        ({"against": "old"}, "no system 'old'"),
        ({"runs": {"old": {"other": {"a": 1}}}}, "none of the judged queries"),
    ],
)
def test_a_mistake_is_found_before_any_search(shop, judged, options, message):
    with pytest.raises(InputError, match=message):
        evaluate(shop, judged, **options, progress=pytest.fail)


def test_judgments_of_another_index_are_refused(shop):
    with pytest.raises(InputError, match=r"None of the 1 documents .* such as 'MED-10'"):
        evaluate(shop, Collection({"q": "bark"}, {"q": {"MED-10": 1}}))


def test_unjudged_hits_go_out_for_labelling_and_come_back(shop, tmp_path):
    (tmp_path / "old.jsonl").write_text('{"query": "=bark", "relevant": ["oak"]}')
    result, path = evaluate(shop, load(tmp_path / "old.jsonl"), timed=0), tmp_path / "new.csv"
    assert result.write_unjudged(path, shop, depth=2) == 1
    assert '"\'=bark"' in path.read_text()
    [row] = [row.values for row in read_table(path)]
    assert (row["doc_id"], row["grade"], row["document_text"]) == ("dog", "", "Dogs A dog barks at strangers.")
    write_csv(path, list(row), [list((row | {"grade": 2}).values())])
    assert load(tmp_path / "old.jsonl", path).judgments == {"=bark": {"oak": 1, "dog": 2}}
    with pytest.raises(InputError, match="may hold labels"):
        result.write_unjudged(path, shop)


def test_a_result_becomes_a_dataframe_and_displays(result, monkeypatch):
    assert result.to_frame().to_dict("index") == result.means
    assert result.per_query_frame().loc[("bm25", "pump"), ["segment", "nDCG@10"]].tolist() == ["words", 1]
    figure = f"{result.means['hybrid']['nDCG@10']:.4f}"
    assert f"<td>{figure}</td>" in result._repr_html_()
    assert f"hybrid  {figure}" in str(result)
    monkeypatch.setitem(sys.modules, "pandas", None)
    with pytest.raises(HybridError, match=r"pip install 'hybrid-es\[pandas\]'"):
        result.to_frame()


def test_the_gate(shop, judged, result, tmp_path):
    mean, baseline = result.means["hybrid"]["nDCG@10"], tmp_path / "baseline.json"
    result.save_baseline(baseline)
    result.check(floors={"ndcg@10": mean}, baseline=baseline, max_drop=0)
    with pytest.raises(GateError, match=r"hybrid's nDCG@10 is .* floor of 0\.999. bm25's R@100 is 0\.7500"):
        result.check(floors={"nDCG@10": 0.999, "bm25:R@100": 0.8})
    saved = json.loads(baseline.read_text())
    saved["systems"]["hybrid"]["nDCG@10"] += 0.01
    baseline.write_text(json.dumps(saved))
    result.check(baseline=baseline, max_drop=0.011)
    with pytest.raises(GateError, match="below the baseline"):
        result.check(baseline=baseline)
    with pytest.raises(InputError, match="other queries, filters or judgments"):
        evaluate(shop, judged.sample(2), timed=0).check(baseline=baseline)
    with pytest.raises(InputError, match="'sparse', which was not measured"):
        result.check(floors={"sparse:nDCG@10": 0})
    with pytest.raises(InputError, match="from 0 to 1"):
        result.check(floors={"nDCG@10": float("nan")})


def test_the_command_prints_json_and_writes_files(on_shop, beir, result, tmp_path):
    out = tmp_path / "new" / "folder"
    files = "--runs", out, "--report", out / "report.html", "--unjudged", out / "label.csv"
    done = on_shop("evaluate", beir(), "--json", *files)
    assert json.loads(done.stdout)["systems"] == result.means
    assert {path.name for path in out.iterdir()} == {
        "bm25.trec",
        "dense.trec",
        "hybrid.trec",
        "report.html",
        "label.csv",
    }

    more = "--fusion", "weighted", "--rerank", 3, "--system", 'words={"fusion": {"weights": {"dense": 0}}}'
    done = on_shop("evaluate", beir(), "--json", "--run", f"old={out / 'hybrid.trec'}", "--against", "old", *more)
    printed = json.loads(done.stdout)
    assert list(printed["systems"]) == ["bm25", "dense", "hybrid", "weighted", "rerank-3", "words", "old"]
    assert printed["systems"]["old"] == result.means["hybrid"]
    assert printed["systems"]["words"]["R@100"] == result.means["bm25"]["R@100"]
    assert printed["differences"]["hybrid"]["nDCG@10"]["p"] == 1


def test_the_command_fails_on_a_drop_and_keeps_the_baseline(create, cli, name, beir, tmp_path):
    index, baseline = create(None, DOCUMENTS), tmp_path / "baseline.json"
    done = cli("evaluate", name, beir(), "--floor", "P(rel=2)@1=0.25", "--save-baseline", baseline)
    assert (done.exit_code, done.stderr) == (0, "The gate passed.\n")
    assert "absent from the index: 1 of 8, such as 'lion'" in done.stdout
    saved = baseline.read_text()
    index.delete(["belt"])
    done = cli("evaluate", name, beir(), "--json", "--baseline", baseline, "--save-baseline", baseline)
    assert (done.exit_code, baseline.read_text()) == (1, saved)
    assert "below the baseline" in done.stderr
    assert json.loads(done.stdout)["coverage"]["absent_documents"] == 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--floor", "0.7"], "--floor looks like"),
        (["--floor", "nDCG@10=70"], "from 0 to 1"),
        (["--baseline", "absent.json"], "Cannot read the baseline"),
        (["--system", "deep"], "--system looks like"),
        (["--system", 'deep={"deep": 1}'], "Unknown option 'deep'"),
        (["--run", "absent.trec"], "There is no file"),
        (["--split", "train"], "Choose from: test"),
    ],
)
def test_the_command_names_a_mistake(on_shop, beir, arguments, message):
    done = on_shop("evaluate", beir(), "--json", *arguments)
    assert (done.exit_code, done.stdout) == (1, "")
    assert message in done.stderr
