"""The model as sentence-transformers runs it. Only child processes import this: FAISS and torch clash on macOS."""

from __future__ import annotations

import json
import os
import re
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from hybrid_es.core.encoding import Floats
from hybrid_es.core.errors import ModelError

_DAY = 86_400
_NOT_NEEDED = ["onnx/*", "openvino/*", "*.onnx", "*.h5", "*.ot", "*.msgpack", "*.tflite", "*.gguf"]
_BATCH_TOKENS = {"dense": 32_768, "cross": 32_768, "sparse": 8192}  # SPLADE has a vocabulary of scores for each
_INSTRUCTION = "Represent this sentence for searching relevant passages: "
# Families that were trained with prefixes, and whose own configuration may not list them.
_PREFIXES = (
    (r"(^|[^a-z0-9])e5-(small|base|large)(?!.*instruct)", ("query: ", "passage: ")),
    (r"bge-(small|base|large)-en", (_INSTRUCTION, "")),
    (r"bge-(small|base|large)-zh", ("为这个句子生成表示以用于检索相关文章：", "")),
    (r"nomic-embed-text", ("search_query: ", "search_document: ")),
)


def bound_hub_timeouts() -> None:
    """The hub's HTTP client overflows on a timeout past 24 days, which is how people write "never"."""
    for name in {"HF_HUB_ETAG_TIMEOUT", "HF_HUB_DOWNLOAD_TIMEOUT"} & os.environ.keys():
        os.environ[name] = str(min(int(os.environ[name] or _DAY), _DAY))


def download(kind: str, name: str, revision: str | None) -> tuple[Path, str | None]:
    """The model's folder, and its revision if it came from the hub."""
    if Path(name).is_dir():
        return Path(name), None
    bound_hub_timeouts()
    from huggingface_hub import errors, snapshot_download

    repository = name if "/" in name or kind != "dense" else f"sentence-transformers/{name}"
    try:
        folder = Path(snapshot_download(repository, revision=revision, ignore_patterns=[*_NOT_NEEDED, "*.bin"]))
        if not any(folder.rglob("*.safetensors")):
            folder = Path(snapshot_download(repository, revision=revision, ignore_patterns=_NOT_NEEDED))
    except Exception as error:
        if isinstance(error, errors.GatedRepoError) or re.search(r"\b403\b", f"{error} {error.__cause__}"):
            raise ModelError(
                f'Access to the model "{name}" was refused. Check its name. If it is gated, accept its terms at '
                f"https://huggingface.co/{repository}, then run `hf auth login` or set HF_TOKEN."
            ) from None
        raise ModelError(
            f'The model "{name}" is not a folder here, and could not be downloaded ({type(error).__name__}). '
            "Check its name and the network."
        ) from None
    return folder, folder.name


def _check_complete(name: str, folder: Path) -> None:
    """Without these files sentence-transformers would guess a pooling or a length, and give other vectors."""
    listing = folder / "modules.json"
    missing = [] if listing.exists() else [listing.name]
    for module in json.loads(listing.read_bytes()) if listing.exists() else []:
        pattern = {"Pooling": "config.json", "Transformer": "sentence_*_config.json"}.get(module["type"].split(".")[-1])
        if pattern and not any((folder / module["path"]).glob(pattern)):
            missing.append(str(Path(module["path"], pattern)))
    if missing:
        raise ModelError(
            f'"{name}" lacks {", ".join(missing)}: it is half downloaded, or is not a sentence-transformers model.'
        )


class Original:
    def __init__(self, kind: str, name: str, revision: str | None, device: str | None) -> None:
        self.kind = kind
        self.folder, self.revision = download(kind, name, revision)
        if kind == "dense":
            _check_complete(name, self.folder)
        import sentence_transformers as library
        import torch

        torch.backends.cuda.enable_cudnn_sdp(False)  # it plans anew for each shape, for longer than a batch runs
        loader = {"dense": "SentenceTransformer", "sparse": "SparseEncoder", "cross": "CrossEncoder"}[kind]
        self.model: Any = getattr(library, loader)(str(self.folder), device=device).eval()
        self.on_gpu = self.model.device.type == "cuda"
        self.model = self.model.half() if self.on_gpu else self.model.float()
        self.prefixes = self._prefixes(name)

    def _prefixes(self, name: str) -> tuple[str, str]:
        prompts = getattr(self.model, "prompts", None) or {}
        default = prompts.get(getattr(self.model, "default_prompt_name", None)) or ""
        document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus") or default
        if (query := prompts.get("query") or default) or document or self.kind != "dense":
            return query, document
        card = self.folder / "README.md"  # a copy in a folder of any name still says what it is
        titles = re.findall(r"^(?:# |- name: )(.*)", card.read_text(errors="replace"), re.M) if card.exists() else []
        names = " ".join([Path(name).name, *titles[:2]]).lower()
        return next((prefixes for pattern, prefixes in _PREFIXES if re.search(pattern, names)), ("", ""))

    def run(self, texts: Sequence[Any], query: bool) -> Floats:
        """A row for each text, or for each pair of texts. sentence-transformers batches them by length."""
        options = {"batch_size": 128 if self.on_gpu and self.kind != "sparse" else 16, "show_progress_bar": False}
        if self.kind == "cross":
            from torch.nn import Identity

            scores = self.model.predict(list(map(tuple, texts)), activation_fn=Identity(), **options)
            return np.asarray(scores, np.float32).reshape(len(texts), -1)
        encode = self.model.encode_query if query else self.model.encode_document
        rows = encode(list(texts), prompt=self.prefixes[not query], convert_to_tensor=True, **options)
        return np.asarray(rows.to_dense().float().cpu().numpy())

    def run_tokens(self, tokens: Sequence[Sequence[int]], second_texts: Sequence[int] | None) -> Floats:
        """As `run` for documents or pairs, from their tokens. Batches are of like length, longest first.

        Sparse rows are nearly all zeros, so they are given as (row, id, weight).
        """
        import torch

        lengths = np.array(list(map(len, tokens)))
        order, start, rows = np.argsort(-lengths, kind="stable"), 0, []
        while start < len(order):
            places = np.arange(longest := lengths[order[start]])
            batch = order[start : (start := start + max(_BATCH_TOKENS[self.kind] // longest, 1))]
            inside = places < lengths[batch, None]
            ids = np.full(inside.shape, self.model.tokenizer.pad_token_id)
            ids[inside] = np.fromiter(chain.from_iterable(tokens[i] for i in batch), np.int64)
            features = {"input_ids": ids, "attention_mask": inside}
            if second_texts is not None and "token_type_ids" in self.model.tokenizer.model_input_names:
                features["token_type_ids"] = inside & (places >= np.array(second_texts)[batch, None])
            given = {name: torch.from_numpy(array).to(self.model.device).long() for name, array in features.items()}
            with torch.inference_mode():
                if self.kind == "cross":
                    rows.append(self.model.model(**given).logits)
                else:
                    rows.append(self.model(given, task="document")["sentence_embedding"])
        found = torch.cat(rows)[np.argsort(order)].float()
        if self.kind == "sparse":
            found = torch.column_stack([found.nonzero(), found[found != 0]])
        return np.asarray(found.cpu().numpy())
