"""Combines a cross-encoder's scores for the top of a ranking with that ranking."""

from __future__ import annotations

from collections.abc import Mapping

from hybrid_es.ranking.fusion import RRF, min_max

_K = 10
_FEWEST = 20  # fewer count as this many, or the first of two or three could never be passed
_REACH = 0.5  # the most that a judged document gains, as a share of the gap between the first and the last judged


def reorder(fused: Mapping[str, float], judged: Mapping[str, float], *, blend: bool) -> dict[str, float]:
    """Documents that were not judged keep their order, below all that were."""
    if blend:
        scores = RRF(_K).fuse({"fused": fused})
        reach = _REACH * (1 / (_K + 1) - 1 / (_K + max(len(judged), _FEWEST)))
        shares, _ = min_max(list(judged.values()))
        return scores | {key: scores[key] + reach * share for key, share in zip(judged, shares, strict=True)}
    by_judge = dict(sorted(judged.items(), key=lambda pair: -pair[1]))
    lowest = min(judged.values())
    return by_judge | {key: lowest - rank for rank, key in enumerate((key for key in fused if key not in judged), 1)}
