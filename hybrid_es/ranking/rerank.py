"""Combines a cross-encoder's scores for the top of a ranking with that ranking."""

from __future__ import annotations

from collections.abc import Mapping

from hybrid_es.ranking.fusion import RRF

_K = 10


def reorder(fused: Mapping[str, float], judged: Mapping[str, float], *, blend: bool) -> dict[str, float]:
    """Documents that were not judged keep their order, below all that were."""
    by_judge = dict(sorted(judged.items(), key=lambda pair: -pair[1]))
    if blend:
        return RRF(_K).fuse({"fused": fused, "judged": by_judge})
    lowest = min(judged.values(), default=0.0)
    return by_judge | {key: lowest - rank for rank, key in enumerate((key for key in fused if key not in judged), 1)}
