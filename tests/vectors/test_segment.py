"""Each kind of FAISS index against an exact scan."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es.core.encoding import Encoding, Sparse, Windows, unit
from hybrid_es.vectors import nearest
from hybrid_es.vectors.segment import Segment, merge_from

COUNT = 12_000


def stored(encodings, folder):
    rows = ((n + 1, str(n), 1, n, encoding.pack()) for n, encoding in enumerate(encodings))
    checksums = Segment.build(1, COUNT + 1, rows, quick=False).write(folder / "segment")
    return Segment.read(1, COUNT + 1, folder / "segment", checksums)


def recall(segment, queries, exact, allowed):
    found = 0
    for query, scores in zip(queries, exact, strict=True):
        rows, got = segment.top(query, 10, allowed)
        assert allowed is None or allowed[rows].all()
        best = np.argsort(-(scores if allowed is None else np.where(allowed, scores, -np.inf)))[:10]
        found += len(set(best) & set(rows[np.argsort(-got)[:10]]))
    return found / (10 * len(queries))


@pytest.mark.parametrize(("scan", "codes"), [(COUNT, COUNT), (100, COUNT), (100, 100)], ids=["scan", "codes", "lists"])
def test_dense_recall_holds_under_any_filter(scan, codes, monkeypatch, tmp_path):
    monkeypatch.setattr(nearest, "SCAN_UP_TO", scan)
    monkeypatch.setattr(nearest, "CODES_UP_TO", codes)
    rng = np.random.default_rng(0)
    points = unit(
        rng.normal(size=(60, 64))[rng.integers(60, size=COUNT + 50)] + 0.7 * rng.normal(size=(COUNT + 50, 64))
    )
    queries, vectors = points[:50].astype(np.float32), points[50:].astype(np.float16)
    segment = stored((Encoding(Windows(vector[None], np.array([[0, 1]]))) for vector in vectors), tmp_path)
    exact = queries @ vectors.astype(np.float32).T
    for share in (None, 0.9, 0.3, 0.002):
        assert recall(segment, queries, exact, share and rng.random(COUNT) < share) >= 0.99, share


def test_a_large_segment_rounds_its_vectors_and_keeps_their_scores(monkeypatch, tmp_path):
    rng = np.random.default_rng(0)
    query, *vectors = unit(rng.normal(size=(5000, 384))).astype(np.float32)
    vectors[7] *= 0
    vectors[8] *= 100
    encodings = [Encoding(Windows(vector[None], np.array([[0, 1]]))) for vector in vectors]
    plain = stored(encodings, tmp_path / "plain")
    monkeypatch.setattr("hybrid_es.vectors.segment.HALVES_UP_TO", 100)
    rounded = stored(encodings, tmp_path / "rounded")
    exact, near = (segment.score(query, np.arange(len(vectors))) for segment in (plain, rounded))
    assert (np.abs(near - exact) <= 0.002 * np.linalg.norm(vectors, axis=1)).all()
    assert rounded.direction_sum == pytest.approx(plain.direction_sum, abs=0.3)
    sizes = [sum(path.stat().st_size for path in (tmp_path / name).glob("*/*")) for name in ("plain", "rounded")]
    assert sizes[1] < 0.7 * sizes[0]


def test_the_sparse_sketch_finds_the_exact_top(tmp_path):
    rng = np.random.default_rng(0)

    def sparse(terms):
        ids = np.unique(rng.zipf(1.2, terms) % 30_000)
        return Sparse(ids.astype(np.uint32), rng.exponential(size=len(ids)).astype(np.float16).astype(np.float32) + 1)

    documents, queries = [sparse(80) for _ in range(COUNT)], [sparse(20) for _ in range(30)]
    segment = stored((Encoding(sparse=document) for document in documents), tmp_path)
    exact = [segment.score(query, np.arange(COUNT)) for query in queries]
    asked = dict(zip(*queries[0], strict=True))
    assert exact[0][0] == pytest.approx(sum(asked.get(i, 0) * w for i, w in zip(*documents[0], strict=True)), rel=1e-3)
    assert recall(segment, queries, exact, None) >= 0.99


@given(st.lists(st.integers(1, 1000), max_size=200))
def test_merging_keeps_the_segments_few(writes):
    sizes = []
    for new in writes:
        start = merge_from(sizes, new, 8)
        sizes[start:] = [new + sum(sizes[start:])]
        assert all(larger > 8 * smaller for larger, smaller in itertools.pairwise(sizes))
    assert sum(sizes) == sum(writes)
