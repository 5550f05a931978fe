"""The fast sweep must be the production fusion, ties included."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hybrid_es import RRF, Recipe, Weighted
from hybrid_es.engines.base import ranked
from hybrid_es.evaluation import Collection
from hybrid_es.evaluation.measures import Measure
from hybrid_es.evaluation.sweep import Sweep, top
from hybrid_es.ranking.fusion import NORMALISATIONS
from hybrid_es.ranking.identifiers import raise_holders

LEGS = ("bm25", "dense", "sparse")
ids = st.sampled_from("abcdefghijkl")
ranking = st.dictionaries(ids, st.sampled_from([-1.0, 0.0, 0.1, 0.2, 0.3, 7.0]) | st.floats(-50, 50, width=32))
weights = st.none() | st.dictionaries(st.sampled_from(LEGS), st.sampled_from([0, 0.1, 0.3, 0.5, 1, 2]), min_size=1)
fusion = st.builds(RRF, st.sampled_from([0, 1, 60]), weights) | st.builds(
    Weighted, weights, norm=st.sampled_from(list(NORMALISATIONS))
)
recipes = st.lists(st.builds(Recipe, fusion, depth=st.sampled_from([1, 3, 100])), min_size=1, max_size=6)
rankings = st.fixed_dictionaries(dict.fromkeys(LEGS, ranking.map(ranked))).filter(lambda legs: any(legs.values()))
holders = st.lists(ids, max_size=2, unique=True)


def served(recipe, legs, raised):
    cut = {leg: ranked(legs[leg], recipe.depth) for leg in LEGS}
    return ranked(raise_holders(recipe.fusion.fuse(cut), {id: ["token"] for id in raised}))


@settings(max_examples=200)
@given(recipes, rankings, holders, st.integers(1, 15))
def test_the_sweep_gives_the_scores_and_the_order_of_a_search(recipes, legs, raised, count):
    names, fused = Sweep(recipes, LEGS).fuse(legs, raised)
    for recipe, row, best in zip(recipes, fused, top(fused, count), strict=True):
        expected = served(recipe, legs, raised)
        assert {id: score for id, score in zip(names, row, strict=True) if score > -np.inf} == expected
        assert [names[column] for column in best if column >= 0] == list(expected)[:count]


@given(
    recipes,
    rankings,
    st.dictionaries(ids, st.integers(-1, 3), min_size=1),
    st.sampled_from(["nDCG", "nDCG-exp", "R", "R(rel=2)", "MRR", "MAP", "P", "Success"]),
    st.integers(1, 15),
)
def test_the_sweep_gives_the_values_of_ir_measures(recipes, legs, grades, kind, cutoff):
    collection, measure = Collection({"q": "text"}, {"q": grades}), Measure.parse(f"{kind}@{cutoff}")
    swept = Sweep(recipes, LEGS).scores(collection, {leg: {"q": run} for leg, run in legs.items()}, measure)
    expected = [measure.score(collection, {"q": served(recipe, legs, [])})[0] for recipe in recipes]
    assert swept[:, 0] == pytest.approx(expected, abs=1e-9)
