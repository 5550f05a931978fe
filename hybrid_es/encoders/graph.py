"""Writes a BERT-family model as an ONNX graph for one unpadded text.

It is written from the weights rather than traced: with no masks or shape arithmetic and one fused QKV product, it
ran 1.6 times as fast as torch's own export. One text a run also keeps int8's scales free of other texts.
The graph's input is the sum of the embeddings, which the caller looks up in a memory-mapped table.
"""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from hybrid_es.core.encoding import Floats

_BERT = (
    *("attention.self.query", "attention.self.key", "attention.self.value", "attention.output.dense"),
    *("attention.output.LayerNorm", "intermediate.dense", "output.dense", "output.LayerNorm"),
)
_MPNET = ("attention.attn.q", "attention.attn.k", "attention.attn.v", "attention.attn.o", "attention.LayerNorm")
_DISTILBERT = (
    *("attention.q_lin", "attention.k_lin", "attention.v_lin", "attention.out_lin"),
    *("sa_layer_norm", "ffn.lin1", "ffn.lin2", "output_layer_norm"),
)
FAMILIES = {
    "bert": ("encoder.layer", _BERT),
    "roberta": ("encoder.layer", _BERT),
    "xlm-roberta": ("encoder.layer", _BERT),
    "mpnet": ("encoder.layer", _MPNET + _BERT[5:]),
    "distilbert": ("transformer.layer", _DISTILBERT),
}
_TRANSFORMS = (
    ("cls.predictions.transform.dense", "cls.predictions.transform.LayerNorm"),
    ("vocab_transform", "vocab_layer_norm"),
    ("lm_head.dense", "lm_head.layer_norm"),
)
_CLASSIFIERS = (("pooler.dense", "classifier"), ("classifier.dense", "classifier.out_proj"))
_VOCABULARY_BLOCK = 512  # a block's scores stay in the CPU's cache until their maximum is taken
_WORTH_EVENING = 1.5  # scaling a layer's inputs is one more pass over them
_CONTRIB = "com.microsoft"


@dataclass(frozen=True)
class Architecture:
    """`head` is "mean", "cls", "splade" or "score". A SPLADE model's last layer is in `weights` as "decoder".

    `peaks` holds, for each linear layer, the largest size that each of its inputs took on some text.
    """

    family: str
    layers: int
    heads: int
    epsilon: float
    head: str
    weights: Mapping[str, Floats]
    position_bias: Floats | None = None
    peaks: Mapping[str, Floats] = field(default_factory=dict)


def write(model: Architecture, pair_limit: int | None) -> bytes:
    """Weights are rounded to 8 bits, such that each two neighbours sum to about `pair_limit` at most. None is fp32."""
    return _Writer(model, pair_limit).finish()


def saturation_probe() -> bytes:
    """Means of a row, by the largest 8-bit weights. A CPU that saturates gives about a half for a row of ones."""
    writer = _Writer(Architecture("", 0, 0, 0, "", {}), 254)
    return writer.graph(writer.linear("x", np.full((64, 64), 1 / 64, np.float32), np.zeros(64, np.float32)), 64)


class _Writer:
    def __init__(self, model: Architecture, pair_limit: int | None) -> None:
        self.model, self.pair_limit = model, pair_limit
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def ops(self, kind: str, *inputs: Any, outputs: int, **attributes: Any) -> list[str]:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                array = np.asarray(value, np.int64) if isinstance(value, list) else np.ascontiguousarray(value)
                self.constants.append(numpy_helper.from_array(array, f"c{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        results = [f"t{len(self.nodes)}_{i}" for i in range(outputs)]
        self.nodes.append(helper.make_node(kind, names, results, **attributes))
        return results

    def op(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        return self.ops(kind, *inputs, outputs=1, **attributes)[0]

    def pair(self, name: str) -> tuple[Floats, Floats]:
        return self.model.weights[f"{name}.weight"], self.model.weights[f"{name}.bias"]

    def present(self, choices: tuple[tuple[str, str], ...]) -> tuple[str, str]:
        return {f"{names[0]}.weight" in self.model.weights: names for names in choices}[True]

    def rounded(self, weight: Floats) -> tuple[Any, Floats]:
        pairs = np.abs(np.add.reduceat(weight, range(0, weight.shape[1], 2), axis=1)).max(axis=1)
        scale = np.maximum(np.maximum(np.abs(weight).max(axis=1), 1e-12) / 127, pairs / (self.pair_limit or 1))
        return np.round(weight / scale[:, None]).astype(np.int8).T, scale

    def linear(self, x: str, weight: Floats, bias: Floats, *, name: str = "", exact: bool = False) -> str:
        if exact or self.pair_limit is None:
            return self.op("Gemm", x, weight.T, bias)
        # A few inputs are huge and would use up the 8 bits, so part of their size moves into their weights.
        if (peaks := self.model.peaks.get(name)) is not None:
            factors = np.maximum(peaks / np.maximum(2 * np.median(peaks), 1e-6), 1) ** np.float32(0.6)
            if factors.max() > _WORTH_EVENING:
                x, weight = self.op("Mul", x, 1 / factors), weight * factors
        return self.op("DynamicQuantizeMatMul", x, *self.rounded(weight), "", bias, domain=_CONTRIB)

    def norm(self, x: str, name: str) -> str:
        return self.op("LayerNormalization", x, *self.pair(name), epsilon=self.model.epsilon)

    def first_row(self, x: str, axis: int) -> str:
        return self.op("Slice", x, [0], [1], [axis])

    def attention(self, x: str, pairs: list[tuple[Floats, Floats]], bias: str | None, name: str) -> str:
        """`pairs` holds the weights and biases of the query, the key and the value."""
        width = len(pairs[0][1])
        fused = self.linear(x, *(np.concatenate(arrays) for arrays in zip(*pairs, strict=True)), name=name)
        q, k, v = self.ops("Split", self.op("Reshape", fused, [1, -1, 3 * width]), outputs=3, axis=2, num_outputs=3)
        options = {"num_heads": self.model.heads, "scale": 1.0, "domain": _CONTRIB}
        mixed = self.op("MultiHeadAttention", q, k, v, *(["", "", bias] if bias else []), **options)
        return self.op("Reshape", mixed, [-1, width])

    def first_attention(self, x: str, pairs: list[tuple[Floats, Floats]], bias: str | None) -> str:
        """`attention` for the first token alone. The weights are applied to its one row, not to every token's.

        The key's bias adds the same to each score, and so drops out.
        """
        query, (key, _), (value, shift) = pairs
        heads, width = self.model.heads, len(shift)
        q = self.op("Reshape", self.linear(self.first_row(x, 0), *query, exact=True), [heads, 1, -1])
        q = self.op("Reshape", self.op("MatMul", q, key.reshape(heads, -1, width)), [heads, width])
        added = [self.op("Reshape", self.first_row(bias, 2), [heads, -1])] if bias else []
        mixed = self.op("MatMul", self.op("Softmax", self.op("Gemm", q, x, *added, transB=1), axis=-1), x)
        values = value.reshape(heads, -1, width).transpose(0, 2, 1)
        mixed = self.op("MatMul", self.op("Reshape", mixed, [heads, 1, width]), values)
        return self.op("Add", self.op("Reshape", mixed, [1, width]), shift)

    def layer(self, x: str, number: int, bias: str | None) -> str:
        stem, parts = FAMILIES[self.model.family]
        query, key, value, output, norm1, up, down, norm2 = (f"{stem}.{number}.{part}" for part in parts)
        weight, shift = self.pair(query)
        root = np.float32((len(shift) // self.model.heads) ** 0.5)
        pairs = [(weight / root, shift / root), self.pair(key), self.pair(value)]
        if number == self.model.layers - 1 and self.model.head in ("cls", "score"):  # only one token is read
            mixed, x = self.first_attention(x, pairs, bias), self.first_row(x, 0)
        else:
            mixed = self.attention(x, pairs, bias, query)
        # Sum, not Add: the runtime would fuse Add into a SkipLayerNormalization that is four times slower.
        x = self.norm(self.op("Sum", self.linear(mixed, *self.pair(output), name=output), x), norm1)
        hidden = self.op("Gelu", self.linear(x, *self.pair(up), name=up), domain=_CONTRIB)
        return self.norm(self.op("Sum", self.linear(hidden, *self.pair(down), name=down), x), norm2)

    def largest_logits(self, x: str) -> str:
        """The maximum over tokens commutes with SPLADE's activation, and with the positive int8 scales."""
        transform, norm = self.present(_TRANSFORMS)
        x = self.norm(self.op("Gelu", self.linear(x, *self.pair(transform), exact=True), domain=_CONTRIB), norm)
        weight, bias = self.pair("decoder")
        starts = range(0, len(weight), _VOCABULARY_BLOCK)
        if self.pair_limit is None:
            blocks = [self.op("MatMul", x, weight[start : start + _VOCABULARY_BLOCK].T) for start in starts]
        else:
            whole, scales = self.rounded(weight)
            q, scale, zero = self.ops("DynamicQuantizeLinear", x, outputs=3)
            blocks = [
                self.op("MatMulInteger", q, whole[:, start : start + _VOCABULARY_BLOCK], zero) for start in starts
            ]
        largest = self.op("Concat", *(self.op("ReduceMax", block, [0]) for block in blocks), axis=1)
        if self.pair_limit is not None:
            largest = self.op("Mul", self.op("Mul", self.op("Cast", largest, to=onnx.TensorProto.FLOAT), scale), scales)
        return self.op("Add", largest, bias)

    def finish(self) -> bytes:
        x, bias = self.norm("x", "embeddings.LayerNorm"), None
        if self.model.position_bias is not None:
            length = self.op("Shape", "x", end=1)
            ends = self.op("Concat", length, length, axis=0)
            bias = self.op("Slice", self.model.position_bias[None], [0, 0], ends, [2, 3])
        for number in range(self.model.layers):
            x = self.layer(x, number, bias)
        if self.model.head == "mean":
            x = self.op("ReduceMean", x, [0])
        elif self.model.head == "splade":
            x = self.largest_logits(x)
        elif self.model.head == "score":
            pooler, classifier = self.present(_CLASSIFIERS)
            x = self.op("Tanh", self.linear(x, *self.pair(pooler), exact=True))
            x = self.linear(x, *self.pair(classifier), exact=True)
        return self.graph(x, len(self.pair("embeddings.LayerNorm")[0]))

    def graph(self, output: str, width: int) -> bytes:
        inputs = [helper.make_tensor_value_info("x", onnx.TensorProto.FLOAT, ["tokens", width])]
        outputs = [helper.make_tensor_value_info(output, onnx.TensorProto.FLOAT, None)]
        graph = helper.make_graph(self.nodes, "encoder", inputs, outputs, self.constants)
        opsets = [helper.make_opsetid("", 18), helper.make_opsetid(_CONTRIB, 1)]
        return bytes(helper.make_model(graph, opset_imports=opsets, ir_version=9).SerializeToString())
