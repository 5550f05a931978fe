"""The two makers spell kNN differently, and a tour records only its own server's way. This gives the other."""

from typing import Any

import numpy as np

from api_check.recording import Read, Sent
from hybrid_es.engines import server_vectors


def _respelled(value: Any, opensearch: bool) -> Any:
    if isinstance(value, list):
        return [_respelled(item, opensearch) for item in value]
    if not isinstance(value, dict):
        return value
    if value.get("type") in ("knn_vector", "dense_vector"):
        return server_vectors.vector_field(32, opensearch)
    if isinstance(value.get("nested"), dict) and value["nested"].get("path") == server_vectors.WINDOWS:
        asked = value["nested"]["query"]["knn"]
        return server_vectors.knn(np.ones(32), 10, asked.get(server_vectors.VECTOR, asked).get("filter"), opensearch)
    return {name: _respelled(inner, opensearch) for name, inner in value.items() if opensearch or name != "knn"}


def spelled_for(opensearch: bool, seen: list[Sent | Read]) -> list[Sent | Read]:
    """`version.distribution` is read to tell the makers apart: only OpenSearch has it."""
    return [
        item._replace(body=_respelled(item.body, opensearch)) if isinstance(item, Sent) else item
        for item in seen
        if opensearch or getattr(item, "trail", ()) != ("version", "distribution")
    ]
