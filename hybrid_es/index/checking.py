"""`status`: counts and lag, and the full comparison of FAISS with the engine."""

from __future__ import annotations

import numpy as np

from hybrid_es.core.encoding import Floats, vectors_of
from hybrid_es.core.results import Status
from hybrid_es.engines.base import seq_among
from hybrid_es.index.generation import Generation
from hybrid_es.index.live import Live
from hybrid_es.vectors.segment import rounded
from hybrid_es.vectors.view import View

_PAGE = 512


def _holds(view: View, row: int, vectors: Floats) -> bool:
    """Exactly these vectors, or exactly what a large segment rounds them to."""
    held = view.windows(np.array([row]), vectors.shape[1])[1]
    if np.array_equal(held, vectors):
        return True
    small = rounded(vectors)
    return np.array_equal(held, small["vectors"] * small["vectors_scales"][:, None])


def _differences(generation: Generation) -> list[str]:
    """A plain scan that shares no reasoning with the follower: every document's version, text and vectors."""
    engine, view, differences = generation.engine, generation.segments.view(), []
    unseen = view.alive.copy()
    for partition in engine.partitions():
        seqs = engine.seqs(partition, None)
        for start in range(0, len(seqs), _PAGE):
            among = seq_among(seqs[start : start + _PAGE])
            records = engine.records(partition, among, _PAGE, generation.settings.embedded_fields)
            digests = [generation.encoders.text(record.document).digest for record in records]
            encodings = generation.store.encodings(digests)
            rows = view.rows([record.key for record in records])
            current = view.rows_of_versions(partition, np.array([record.seq for record in records], np.int64))
            unseen[rows[rows >= 0]] = False
            for record, digest, row, same in zip(records, digests, rows, rows == current, strict=True):
                if row < 0:
                    differences.append(f"{record.key!r} is missing")
                elif not same or digest not in encodings:
                    differences.append(f"{record.key!r} is out of date")
                elif len(vectors := vectors_of(encodings[digest])) and not _holds(view, row, vectors):
                    differences.append(f"{record.key!r} has the wrong vectors")
    return differences + [f"{key!r} is no longer in the index" for key in view.keys(np.flatnonzero(unseen))]


def status(live: Live, generation: Generation, verify: bool) -> Status:
    view = generation.segments.view()
    return Status(
        name=live.home.name,
        engine=live.home.description,
        documents=sum(generation.engine.count(None).values()),
        followed=view.size,
        vectors=view.vector_count(),
        lag=generation.follower.lag(),
        error=live.error,
        settings=generation.settings.to_dict(),
        differences=_differences(generation) if verify else None,
    )
