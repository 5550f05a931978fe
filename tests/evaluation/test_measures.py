"""The measures, the statistics, and the run files that must give other tools the same figures."""

import json
from math import log2

import numpy as np
import pytest
import pytrec_eval
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from hybrid_es import InputError
from hybrid_es.evaluation import Collection, trec
from hybrid_es.evaluation.measures import Measure, choose_measures
from hybrid_es.evaluation.significance import Difference, holm, interval, paired
from tests.support import run_python

ONE = Collection({"q": "text"}, {"q": {"a": 3, "b": 1, "c": 0, "spam": -2, "unfound": 2}})
RANKING = {"x": 9.0, "b": 8.0, "spam": 7.0, "a": 6.0}
TREC_EVAL = {"nDCG@10": "ndcg_cut_10", "R@100": "recall_100", "MAP@100": "map_cut_100", "P@10": "P_10"}
RANX = {
    "nDCG@10": "ndcg@10",
    "nDCG-exp@10": "ndcg_burges@10",
    "R@100": "recall@100",
    "MRR@10": "mrr@10",
    "MAP@100": "map@100",
    "P@10": "precision@10",
}


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("nDCG@10", (1 / log2(3) + 3 / log2(5)) / (3 + 2 / log2(3) + 1 / 2)),
        ("nDCG-exp@10", (1 / log2(3) + 7 / log2(5)) / (7 + 3 / log2(3) + 1 / 2)),
        ("nDCG(dcg='exp-log2')@2", (1 / log2(3)) / (7 + 3 / log2(3))),
        ("recall@10", 2 / 3),
        ("R(rel=2)@10", 1 / 2),
        ("MRR@10", 1 / 2),
        ("RR@1", 0),
        ("map@10", (1 / 2 + 2 / 4) / 3),
        ("P@5", 2 / 5),
        ("Success@2", 1),
        ("Judged@10", 3 / 4),
    ],
)
def test_each_measure_by_hand(name, expected):
    assert Measure.parse(name).score(ONE, {"q": RANKING}) == pytest.approx([expected])


def test_a_judged_query_with_no_hits_scores_zero():
    three = Collection(dict.fromkeys("abc", "text"), {id: {"d": 1} for id in "abc"})
    for measure in choose_measures(None, three):
        assert measure.score(three, {"a": {"d": 1.0}, "b": {}})[1:].tolist() == [0, 0]


@pytest.mark.parametrize("name", ["nDCG", "nDCG@0", "nDCG@99999", "F1@10", "nDCG(rel=2)@10", ""])
def test_an_unknown_measure_is_refused(name):
    with pytest.raises(InputError, match="such as nDCG@10"):
        Measure.parse(name)


def test_grades_too_high_for_exponential_gain():
    percent = Collection({"q": "text"}, {"q": {"a": 100}})
    assert "nDCG-exp@10" not in map(str, choose_measures(None, percent))
    with pytest.raises(InputError, match="grades up to 16, not 100"):
        choose_measures(["nDCG-exp@10"], percent)


def test_the_interval_and_the_test_are_scipys():
    one, other = np.random.default_rng(1).random((2, 40))
    expected, found = stats.ttest_rel(one, other), paired(one, other)
    assert (found.p, found.low, found.high) == pytest.approx((expected.pvalue, *expected.confidence_interval()))
    assert (found.wins, found.losses) == ((one > other).sum(), (one < other).sum())
    assert interval(one) == pytest.approx(tuple(stats.ttest_1samp(one, 0).confidence_interval()))


@pytest.mark.parametrize(("count", "p"), [(1, 1), (3, 1 / 4), (8, 1 / 128)])
def test_a_few_identical_wins_prove_little(count, p):
    assert paired(np.ones(count), np.zeros(count)).p == p
    assert paired(np.ones(count), np.ones(count)).p == 1


def test_holms_correction():
    raw = {"a": 0.04, "b": 0.01, "c": 0.03, "d": 0.6}
    corrected = holm({name: Difference(0.1, 0, 0, p, 0, 0) for name, p in raw.items()})
    assert {name: gap.p for name, gap in corrected.items()} == pytest.approx(
        {"a": 0.09, "b": 0.04, "c": 0.09, "d": 0.6}
    )
    assert [gap.verdict for gap in corrected.values()] == ["within noise", "better", "within noise", "within noise"]


@given(st.lists(st.sampled_from([1e9, 17.25, 1 / 61 + 1e-12, 1 / 61, 1e-30, 0.0, -3.0]), min_size=1, max_size=30))
def test_a_run_files_scores_fall_strictly_even_in_32_bits(tmp_path, scores):
    ranking = {f"d{n:02}": score for n, score in enumerate(sorted(scores, reverse=True))}
    trec.write_run(tmp_path / "run", {"q": ranking}, "name")
    written = np.array([line.split()[4] for line in (tmp_path / "run").read_text().splitlines()], np.float32)
    assert (np.diff(written) < 0).all()
    assert written == pytest.approx(list(ranking.values()), rel=1e-4, abs=1e-7)
    assert list(trec.read_run(tmp_path / "run", ONE)["q"]) == list(ranking)


def test_pytrec_eval_gives_our_figures_from_our_files(result, judged, tmp_path):
    assert len(set(list(result.runs["bm25"]["pump"].values())[:3])) == 1, "the twins must tie"
    evaluator = pytrec_eval.RelevanceEvaluator(judged.judgments, set(TREC_EVAL.values()))
    for system, path in result.write_runs(tmp_path).items():
        theirs = evaluator.evaluate(pytrec_eval.parse_run(path.read_text().splitlines()))
        means = {name: sum(q[key] for q in theirs.values()) / len(judged) for name, key in TREC_EVAL.items()}
        assert means == pytest.approx({name: result.means[system][name] for name in TREC_EVAL}, abs=1e-6)


def test_ranx_gives_our_figures_from_our_files(result, judged, tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_DISABLE_JIT", "1")  # compiling takes a minute, and these runs are tiny
    script = """
        import json, sys, ranx
        qrels, measures = ranx.Qrels(json.loads(sys.argv[1])), json.loads(sys.argv[2])
        runs = map(ranx.Run.from_file, sys.argv[3:])
        print(json.dumps([ranx.evaluate(qrels, run, measures, make_comparable=True) for run in runs]))
    """
    paths = result.write_runs(tmp_path)
    printed = run_python(script, json.dumps(judged.judgments), json.dumps(list(RANX.values())), *paths.values())
    for system, theirs in zip(paths, json.loads(printed), strict=True):
        assert theirs == pytest.approx({key: result.means[system][name] for name, key in RANX.items()}, abs=1e-6)


def test_an_outside_run_is_read_as_trec_eval_reads_it(tmp_path):
    (tmp_path / "run").write_text("q Q0 a 1 1.0 x\nq Q0 b 2 1.0 x\n\nq\tQ0\tc\t3\t2e0\tx\r\n")
    assert list(trec.read_run(tmp_path / "run", ONE)["q"]) == ["c", "b", "a"]


def test_ids_with_spaces_survive_a_run_file(tmp_path):
    spaced = Collection({"red shoes": "red shoes"}, {"red shoes": {"my file.md": 1, "a%20b": 1}})
    run = {"red shoes": {"my file.md": 2.0, "a%20b": 1.0}}
    trec.write_run(tmp_path / "run", run, "name")
    assert trec.read_run(tmp_path / "run", spaced) == run


@pytest.mark.parametrize(
    ("line", "cause"),
    [("q Q0 b 2 high x", "'high' is not a number"), ("q Q0 a 2 0.5 x", "'a' twice"), ("q b 2", "has the fields")],
)
def test_a_malformed_run_gives_its_line(tmp_path, line, cause):
    (tmp_path / "run").write_text(f"q Q0 a 1 1.0 x\n{line}\n")
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        trec.read_run(tmp_path / "run", ONE)
