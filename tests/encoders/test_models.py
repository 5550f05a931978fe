"""Our runtimes against sentence-transformers itself, which runs in a child process."""

import math
import shutil
from pathlib import Path

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from hypothesis import given
from hypothesis import strategies as st

from hybrid_es import HybridIndex, ModelError
from hybrid_es.core.settings import DEFAULT_RERANKER
from hybrid_es.encoders import graph, models, runtime
from hybrid_es.encoders.models import CrossEncoder, DenseModel, SparseModel
from hybrid_es.encoders.windows import cut
from tests.support import DENSE, E5, PETS, ids, run_python

TEXTS = ["Why is the sky blue?", "Rayleigh scattering favours short wavelengths. " * 80, "naïve café 東京 🙂"]


def reference(tmp_path, expression):
    """Evaluates an expression with sentence-transformers' classes and `texts` in scope."""
    script = f"import numpy; from sentence_transformers import *; texts = {TEXTS!r}; "
    run_python(script + f"numpy.save({str(tmp_path / 'reference.npy')!r}, {expression})")
    return np.load(tmp_path / "reference.npy")


def first_windows(model):
    return np.array([windows.vectors[0] for windows in model.documents([(text, 0) for text in TEXTS], False)])


def test_dense_runtimes_match_the_original_and_e5_gets_its_prefixes(tmp_path):
    plain, passages, queries = reference(
        tmp_path,
        f"[SentenceTransformer({DENSE!r}).encode(texts), "
        f"*(SentenceTransformer({E5!r}).encode([p + t for t in texts]) for p in ('passage: ', 'query: '))]",
    )
    assert np.abs(first_windows(DenseModel.load(DENSE, runtime="fp32")) - plain).max() < 1e-4
    assert (first_windows(DenseModel.load(DENSE, runtime="int8")) * plain).sum(axis=1).min() > 0.994
    e5 = DenseModel.load(E5, runtime="fp32")
    assert np.abs(first_windows(e5) - passages).max() < 1e-4
    assert np.abs([e5.query(text) for text in TEXTS] - queries).max() < 1e-4


def test_sparse_weights_match_the_original(sparse_model, tmp_path):
    expected = reference(tmp_path, f"SparseEncoder({sparse_model!r}).encode_document(texts).to_dense().numpy()")
    ours = np.zeros_like(expected)
    model = SparseModel.load(sparse_model, runtime="fp32")
    for row, sparse in zip(ours, model.documents([(text, 0) for text in TEXTS], False), strict=True):
        row[sparse.ids] = sparse.weights
    assert np.abs(ours - expected).max() < 1e-4


def test_a_sparse_model_whose_queries_need_no_inference(sparse_model, tmp_path):
    folder = tmp_path / "router"
    script = f"""
        import sys, numpy, torch
        from sentence_transformers import SparseEncoder
        from sentence_transformers.models import Router
        from sentence_transformers.sparse_encoder.models import SparseStaticEmbedding
        trained = SparseEncoder({sparse_model!r})
        table = SparseStaticEmbedding(trained.tokenizer, weight=torch.linspace(0.5, 3, len(trained.tokenizer)))
        model = SparseEncoder(modules=[Router.for_query_document([table], list(trained))])
        model.save(sys.argv[1])
        rows = [model.encode_query(["Why is the sky blue?"]), model.encode_document(["Light scatters."])]
        numpy.save(sys.argv[1] + ".npy", [row.to_dense().numpy()[0] for row in rows])
    """
    run_python(script, folder)
    model = SparseModel.load(folder, runtime="fp32")
    ours = [model.query("Why is the sky blue?"), *model.documents([("Light scatters.", 0)], False)]
    assert model.runtime == "fp32"
    for sparse, expected in zip(ours, np.load(tmp_path / "router.npy"), strict=True):
        assert sparse.ids.tolist() == np.flatnonzero(expected >= 1e-4).tolist()
        assert sparse.weights == pytest.approx(expected[sparse.ids], abs=1e-4)


def test_the_cross_encoder_matches_the_original():
    expected = CrossEncoder.load(DEFAULT_RERANKER, runtime="torch").score(TEXTS[0], TEXTS)
    assert CrossEncoder.load(DEFAULT_RERANKER, runtime="fp32").score(TEXTS[0], TEXTS) == pytest.approx(
        expected, abs=1e-3
    )
    assert CrossEncoder.load(DEFAULT_RERANKER).score(TEXTS[0], TEXTS) == pytest.approx(expected, abs=0.6)


def test_a_query_has_one_vector_whether_it_runs_alone_or_in_a_crowd(dense_model, monkeypatch):
    vectors = []
    for until in (-math.inf, math.inf):
        monkeypatch.setattr(runtime.Graph, "_crowded_until", until)
        vectors.append([dense_model.query(text).tolist() for text in TEXTS])
    assert vectors[0] == vectors[1]


def test_an_export_that_fails_its_check_gives_way_to_the_original(dense_model, monkeypatch):
    monkeypatch.setattr(models, "_loaded", {})
    monkeypatch.setattr(runtime.Graph, "run", lambda graph, tokens, query: np.ones(384, np.float32))
    model = DenseModel.load(DENSE, runtime="int8")
    monkeypatch.undo()
    assert (model.runtime, model.ref) == ("torch", dense_model.ref)
    ours, theirs = (m.documents([(text, 0) for text in TEXTS], True) for m in (dense_model, model))
    for a, b in zip(ours, theirs, strict=True):
        assert a.spans.tolist() == b.spans.tolist()
        assert (a.vectors * b.vectors).sum(axis=1).min() > 0.98


def test_beside_a_gpu_queries_stay_on_the_cpu_and_documents_go_as_tokens(sparse_model, monkeypatch):
    """The child is only told that it has a GPU, so it runs the same batches on the CPU."""
    kinds = {DenseModel: DENSE, SparseModel: sparse_model, CrossEncoder: DEFAULT_RERANKER}
    dense, sparse, cross = (kind.load(name, runtime="fp32") for kind, name in kinds.items())
    monkeypatch.setattr(models, "_loaded", {})
    monkeypatch.setattr(models.shutil, "which", lambda program: program)
    monkeypatch.setattr(runtime.Child, "finds_gpu", lambda child: True)
    beside = [kind.load(name) for kind, name in kinds.items()]
    assert beside[0].query(TEXTS[0]) @ dense.query(TEXTS[0]) > 0.98
    assert beside[0]._child._process is None
    texts = [(text, 0) for text in TEXTS]
    for ours, expected in zip(beside[0].documents(texts, True), dense.documents(texts, True), strict=True):
        assert ours.vectors == pytest.approx(expected.vectors, abs=2e-3)
    for ours, expected in zip(beside[1].documents(texts, True), sparse.documents(texts, True), strict=True):
        ours, expected = (np.bincount(*weights, 50_000) for weights in (ours, expected))
        assert np.abs(ours - expected).max() < 0.02
    assert beside[2].score(TEXTS[0], TEXTS) == pytest.approx(cross.score(TEXTS[0], TEXTS), abs=0.05)
    assert [model.runtime for model in beside] == ["gpu"] * 3


def test_a_cpu_that_saturates_gets_seven_bits(dense_model, monkeypatch, tmp_path):
    (probe := tmp_path / "probe.onnx").write_bytes(graph.saturation_probe())
    mean = runtime._session(probe).run(None, {"x": np.ones((16, 64), np.float32)})[0].mean()
    clipped = 32767 / (2 * 255 * 127)  # two products are summed in 16 bits
    assert mean == pytest.approx(clipped if runtime.saturates(probe) else 1, abs=1e-3)
    monkeypatch.setattr(models, "_loaded", {})
    monkeypatch.setattr(models, "saturates", lambda probe: True)
    model = DenseModel.load(DENSE, runtime="int8")
    assert (model.runtime, model.ref) == ("int7", dense_model.ref)


def test_seven_bits_never_clip(tmp_path):
    """Inputs of one size all become 255, which is the worst case."""
    weight = np.random.default_rng(0).uniform(0, 1, (48, 64)).astype(np.float32) ** 4
    writer = graph._Writer(graph.Architecture("", 0, 0, 0, "", {}), runtime.GRAPHS["int7"])
    (file := tmp_path / "graph.onnx").write_bytes(writer.graph(writer.linear("x", weight, weight[:, 0] * 0), 64))
    whole, scales = writer.rounded(weight)
    assert whole.max() > 100
    for rows in (1, 16):
        [sums] = runtime._session(file).run(None, {"x": np.ones((rows, 64), np.float32)})
        assert sums[-1] == pytest.approx(whole.sum(axis=0) * scales, rel=1e-5)


@pytest.mark.parametrize(("family", "pooling"), [("mpnet", "cls"), ("roberta", "cls")])
def test_other_families_and_poolings_match_the_original(family, pooling, tmp_path):
    """A small model with random weights, large enough for attention to matter."""
    script = f"""
        import sys, numpy, torch
        from sentence_transformers import SentenceTransformer, models
        from transformers import AutoConfig, AutoModel, AutoTokenizer
        torch.manual_seed(0)
        sizes = dict(hidden_size=32, intermediate_size=48, num_hidden_layers=2, num_attention_heads=4)
        model = AutoModel.from_config(AutoConfig.for_model({family!r}, vocab_size=30522, **sizes))
        for name, values in model.named_parameters():
            values.data += 0.3 * torch.randn_like(values)
        model.save_pretrained(sys.argv[1])
        tokenizer = AutoTokenizer.from_pretrained({DENSE!r}, model_input_names=["input_ids", "attention_mask"])
        tokenizer.save_pretrained(sys.argv[1])
        modules = [models.Transformer(sys.argv[1], max_seq_length=128), models.Pooling(32, {pooling!r})]
        SentenceTransformer(modules=modules).save(sys.argv[1])
        numpy.save(sys.argv[1] + ".npy", SentenceTransformer(sys.argv[1]).encode({TEXTS!r}, normalize_embeddings=True))
    """
    run_python(script, tmp_path / "model")
    model = DenseModel.load(tmp_path / "model", runtime="fp32")
    assert model.runtime == "fp32"
    assert np.abs(first_windows(model) - np.load(tmp_path / "model.npy")).max() < 1e-4


def test_a_vector_does_not_depend_on_its_neighbours(dense_model):
    alone = dense_model.documents([(TEXTS[0], 0)], True)[0]
    assert np.array_equal(alone.vectors, dense_model.documents([(text, 0) for text in TEXTS], True)[0].vectors)


@given(st.lists(st.sampled_from(["owl", "antidisestablishmentarianism", "東京", "x.y", "🙂"]), min_size=1, max_size=90))
def test_windows_fit_and_cover_the_text(dense_model, words):
    text = " ".join(words)
    windows = cut(
        dense_model._tokenizer.encode(text, add_special_tokens=False), text, 24, whole=True, heading=len(words[0])
    )
    assert all(0 < len(window.tokens) <= 24 for window in windows)
    covered = {place for window in windows for place in range(window.start, window.end)}
    assert covered >= {place for place, character in enumerate(text) if character != " "}


def test_another_model_of_the_same_width_is_refused_but_another_runtime_is_not(create, url, name, tmp_path):
    create(url, PETS)
    with pytest.raises(ModelError, match=r"all-MiniLM-L6-v2, not intfloat/e5-small-v2.*reindex"):
        HybridIndex.open(name, url, tmp_path, dense=E5)
    with HybridIndex.open(name, url, tmp_path, dense=DENSE, runtime="fp32") as index:
        assert (ids(index.search("kitten"))[0], index.add(PETS).encoded) == ("cat", 0)


def test_offline_an_absent_or_half_downloaded_model_is_a_clear_error(create, tmp_path, monkeypatch):
    half = tmp_path / "half"
    whole = Path(snapshot_download(DENSE, allow_patterns=["*.json", "*.safetensors"]))
    shutil.copytree(whole, half, ignore=shutil.ignore_patterns("1_Pooling", "onnx", "openvino"))
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with pytest.raises(ModelError, match=r"1_Pooling.*half downloaded"):
        create(dense=half)
    with pytest.raises(ModelError, match=r"nobody/nothing.*could not be downloaded"):
        create(dense="nobody/nothing")
    assert ids(create(None, PETS).search("kitten"))[0] == "cat"


def test_a_gated_model_says_how_to_get_access(create, proxy, monkeypatch):
    proxy.rule = lambda request, forward: (403, {"error": "Access to this model is restricted."})
    monkeypatch.setenv("HF_ENDPOINT", proxy.url)
    monkeypatch.setenv("HF_HUB_ETAG_TIMEOUT", "9999999999")  # the request is still sent
    monkeypatch.delenv("HF_HUB_OFFLINE", raising=False)
    with pytest.raises(ModelError, match=r"accept its terms.*HF_TOKEN"):
        create(sparse="somebody/gated")


def test_users_can_bring_encoders(create, name, tmp_path):
    class Vowels:
        name = "vowels"

        def encode(self, texts, *, query):
            return [[text.count(vowel) + 0.01 for vowel in "aeiou"] for text in texts]

    index = create(None, [{"id": "a", "text": "banana"}, {"id": "o", "text": "voodoo"}], dense=Vowels())
    assert ids(index.search("oo")) == ["o", "a"]
    with pytest.raises(ModelError, match="Pass it as dense="):
        HybridIndex.open(name, None, tmp_path)
