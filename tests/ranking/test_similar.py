"""The arithmetic of smoothing, against its plain definition."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es.core.encoding import Sparse
from hybrid_es.ranking import similar
from hybrid_es.ranking.variants import Variant


@given(
    st.integers(0, 999), st.integers(2, 150), st.integers(2, 80), st.sampled_from([0, 5]), st.sampled_from([0, 0.05])
)
def test_likeness_is_the_dot_product_less_both_means(seed, documents, count, width, density):
    rng = np.random.default_rng(seed)
    held = (rng.random((documents, 300)) * (rng.random((documents, 300)) < density)).astype(np.float32)
    vectors = rng.normal(size=(documents, width)).astype(np.float32)
    owners, ids = np.nonzero(held)
    products = held @ held.T + vectors @ vectors.T
    np.fill_diagonal(products, 0)
    means = products.sum(axis=1) / (documents - 1)
    found = similar.likeness(owners, Sparse((ids * 3001).astype(np.uint32), held[owners, ids]), vectors, count)
    others = ~np.eye(documents, dtype=bool)[:count]
    expected = (products - (means[:, None] + means) / 2)[:count]
    assert np.allclose(found[others], expected[others], atol=1e-4)
    scores = rng.normal(size=documents)
    smoothed = similar.smooth(scores, similar.neighbours(found, 8), 0.4)
    assert scores.min() - 1e-9 <= smoothed.min() <= smoothed.max() <= scores.max() + 1e-9


def test_a_score_moves_toward_its_neighbours_and_stays_if_it_has_none():
    likeness = np.array([[9, -1, 2, 1], [-1, 9, 0, -1]], float)
    smoothed = similar.smooth(np.array([1, 0.8, 0.5, 0]), similar.neighbours(likeness, 8), 0.5)
    assert smoothed == pytest.approx([0.5 + 0.5 * (4 * 0.5 + 1 * 0) / 5, 0.8])


@given(st.integers(0, 999), st.integers(2, 30), st.integers(1, 30), st.integers(0, 40))
def test_coverage_weighs_the_terms_held_or_lent_and_their_variants(seed, documents, count, words):
    rng = np.random.default_rng(seed)
    held = rng.random((documents, 60)) < 0.2
    owners, ids = np.nonzero(held)
    idf = {term: rng.uniform(0.1, 9) for term in sorted(rng.choice(80, words, replace=False))}
    neighbours = similar.neighbours(rng.normal(size=(min(count, documents), documents)), 3)
    asked = Sparse(np.array(list(idf), np.uint32), np.array(list(idf.values())))
    variants = [Variant("", rng.integers(60), term, rng.random()) for term in [*idf][::3] * 2]
    terms = Sparse(ids.astype(np.uint32), rng.uniform(0.1, 1, len(ids)))
    found = similar.coverage(owners, terms, asked, neighbours, variants)
    own = np.pad(held, ((0, 0), (0, 20))).astype(float)
    for variant in variants:
        own[:, variant.of] = np.maximum(own[:, variant.of], variant.weight * held[:, variant.id])
    for document, shares in enumerate(neighbours):
        total = sum(idf[term] * max(own[document, term], 0.9 * shares @ own[:, term]) for term in idf)
        assert found[document] == pytest.approx(total / max(words / 16, 1), abs=1e-3)
