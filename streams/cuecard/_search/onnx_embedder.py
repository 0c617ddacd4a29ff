"""The default model: int8 weights on ONNX Runtime, mean-pooled."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
import tokenizers

from cuecard._search.terms import UNSPACED_CHARACTER
from cuecard._search.vectors import Floats

_MAX_TOKENS = 256
_MAX_CHARACTERS = 16 * _MAX_TOKENS


class OnnxEmbedder:
    def __init__(self, weights: Path, tokenizer: Path) -> None:
        self.name = f"onnx-mean-{_MAX_TOKENS}:{_digest(weights, tokenizer)}"
        self._tokenizer = _load_tokenizer(tokenizer)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(weights, options, providers=["CPUExecutionProvider"])
        self.dimensions = len(self._embed_one(""))
        self.english_only = self._tokenizer.encode("狗").ids == self._tokenizer.encode("สุนัข").ids

    def embed(self, texts: Sequence[str]) -> Floats:
        # Activations are quantised over a whole batch, which would let one text shift another's vector.
        vectors = np.zeros((len(texts), self.dimensions), np.float32)
        for row, text in enumerate(texts):
            if not (self.english_only and _mostly_unspaced(text[:_MAX_CHARACTERS])):
                vectors[row] = self._embed_one(text)
        return vectors

    def pieces(self, text: str) -> list[int]:
        """With the marks for its start and end."""
        # The tokenizer refuses lone surrogates, which JSON can carry.
        return list(self._tokenizer.encode(text[:_MAX_CHARACTERS].encode(errors="replace").decode()).ids)

    def pooled(self, pieces: Sequence[int]) -> Floats:
        ids = np.array([pieces], np.int64)
        inputs = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        pooled: Floats = self._session.run(["last_hidden_state"], inputs)[0][0].sum(axis=0)
        return pooled

    def _embed_one(self, text: str) -> Floats:
        pooled = self.pooled(self.pieces(text))
        return pooled / np.float32(np.linalg.norm(pooled))


def _mostly_unspaced(text: str) -> bool:
    """An English model reads such text as "unknown, unknown", and would call any two alike."""
    return not text.isascii() and 2 * len(UNSPACED_CHARACTER.findall(text)) > len(text)


def _digest(*files: Path) -> str:
    digest = hashlib.sha256()
    for path in files:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return digest.hexdigest()[:16]


def _load_tokenizer(path: Path) -> Any:
    library: Any = tokenizers
    tokenizer = library.Tokenizer.from_file(str(path))
    if hasattr(tokenizer, "compile"):
        library.set_max_threads(1)
        tokenizer.padding = None
        tokenizer.truncation = library.Truncation(max_length=_MAX_TOKENS)
        return tokenizer.compile()
    # Before tokenizers 1.0, where installing transformers holds it.
    tokenizer.no_padding()
    tokenizer.enable_truncation(_MAX_TOKENS)
    return tokenizer
