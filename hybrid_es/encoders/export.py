"""Saves all that a later process needs to run a model without torch, and the answers to check itself against."""

from __future__ import annotations

import json
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import xxhash

from hybrid_es.core.encoding import Floats
from hybrid_es.core.files import checksum, write_json
from hybrid_es.encoders import graph
from hybrid_es.encoders.original import Original
from hybrid_es.encoders.runtime import GRAPHS, probes

_LARGEST_GRAPH = 1_900_000_000  # protobuf's limit is 2 GiB


def export(original: Original, out: Path) -> None:
    model, kind = original.model, original.kind
    routes = {} if kind == "cross" else getattr(model[0], "sub_modules", {})
    modules = [model] if kind == "cross" else list(model)
    if "document" in routes:
        modules[:1] = routes["document"]
    tokenizer = modules[0].tokenizer
    getattr(tokenizer, "backend_tokenizer", tokenizer).save(str(out / "tokenizer.json"))
    limit = getattr(modules[0], "max_seq_length", None) or getattr(modules[0], "max_length", None)
    limit = int(min(limit or 512, 2048))  # attention is quadratic, and windows cover the rest
    poolings = [_pooling(module) for module in modules if type(module).__name__ == "Pooling"]
    weights = sorted(original.folder.rglob("*.safetensors")) or sorted(original.folder.rglob("*.bin"))
    identity = json.dumps([list(map(checksum, weights)), original.prefixes, limit, poolings])
    expected = [original.run(probes(kind, query), query) for query in (True, False)]
    np.save(out / "expected.npy", np.concatenate(expected))
    manifest: dict[str, Any] = {
        "fingerprint": xxhash.xxh3_128_hexdigest(identity.encode()),
        "revision": original.revision,
        "prefixes": original.prefixes,
        "limit": limit,
        "normalise": getattr(model, "similarity_fn_name", None) != "dot" or type(modules[-1]).__name__ == "Normalize",
        "logarithms": 2 if getattr(modules[-1], "activation_function", None) == "log1p_relu" else 1,
    }
    if "query" in routes and type(routes["query"][0]).__name__ == "SparseStaticEmbedding":
        np.save(out / "query_weights.npy", _array(routes["query"][0].weight))
    head = {"cross": "score", "sparse": "splade"}.get(kind) or "".join(poolings)
    transformer = model.model if kind == "cross" else getattr(modules[0], "auto_model", None)
    if transformer is not None and transformer.config.model_type in graph.FAMILIES:
        # A reranker's scores lie far apart beside its rounding errors, so evening its inputs would only cost time.
        _write_graphs(transformer, head, limit, {} if kind == "cross" else _peaks(original, transformer), out)
    write_json(out / "manifest.json", {**manifest, "files": {path.name: checksum(path) for path in out.iterdir()}})


def _pooling(module: Any) -> str:
    return str(getattr(module, "pooling_mode", None) or module.get_pooling_mode_str())


def _array(tensor: Any) -> Floats:
    return np.asarray(tensor.detach().float().cpu().numpy())


def _peaks(original: Original, transformer: Any) -> dict[str, Floats]:
    peaks: dict[str, Floats] = {}

    def note(name: str, layer: Any, inputs: Any) -> None:
        peaks[name] = np.abs(_array(inputs[0])).reshape(-1, layer.in_features).max(axis=0)

    for name, layer in transformer.base_model.named_modules():
        if hasattr(layer, "in_features"):
            layer.register_forward_pre_hook(partial(note, name))
    original.run(probes(original.kind, True) + probes(original.kind, False), False)
    return peaks


def _write_graphs(transformer: Any, head: str, limit: int, peaks: dict[str, Floats], out: Path) -> None:
    """Writes nothing for a model that the graph cannot express. The check at load catches subtler differences."""
    config, base = transformer.config, transformer.base_model_prefix + "."
    weights = {name.removeprefix(base): _array(tensor) for name, tensor in transformer.state_dict().items()}
    words = weights.pop("embeddings.word_embeddings.weight")
    if head not in ("mean", "cls", "splade", "score") or sum(w.nbytes for w in weights.values()) > _LARGEST_GRAPH:
        return
    bias = None
    if config.model_type == "mpnet":
        bias = _array(transformer.base_model.encoder.compute_position_bias(_zeros(limit)))[0]
    if head == "splade" and (decoder := transformer.get_output_embeddings()) is not None:
        weights |= {"decoder.weight": _array(decoder.weight), "decoder.bias": _array(decoder.bias)}
    epsilon = getattr(config, "layer_norm_eps", 1e-12)
    shape = (config.model_type, config.num_hidden_layers, config.num_attention_heads, epsilon)
    try:
        for name, pair_limit in GRAPHS.items():
            model = graph.Architecture(*shape, head, weights, bias, peaks)
            (out / f"{name}.onnx").write_bytes(graph.write(model, pair_limit))
    except KeyError:  # a head or layer that we do not know
        return
    first = 0 if config.model_type in ("bert", "distilbert") else config.pad_token_id + 1
    positions = weights["embeddings.position_embeddings.weight"][first:]
    types = weights.get("embeddings.token_type_embeddings.weight", np.zeros_like(positions[:1]))
    (out / "saturation.onnx").write_bytes(graph.saturation_probe())
    np.save(out / "words.npy", words)
    np.save(out / "positions.npy", positions + types[0])
    np.save(out / "second_text.npy", types[-1] - types[0])


def _zeros(tokens: int) -> Any:
    import torch

    return torch.zeros(1, tokens, 1)
