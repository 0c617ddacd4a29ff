"""mem0 as its peers run it, in .venv-torch: the FAISS store, no language model, and two embedders."""

import os
from functools import lru_cache
from typing import Any

from benchmarks.peers.bare_embedder import BareEmbedder

STORE = {"distance_strategy": "cosine", "embedding_model_dims": 384}


class OnnxEmbedding:
    """cuecard's own int8 model. mem0 takes any embedder through LangChain; this spares it that layer too."""

    def __init__(self) -> None:
        self._model = BareEmbedder()
        # The caller's memories and the knowledge base are two searches for the same words.
        self._vector = lru_cache(16)(lambda text: self._model.embed([text])[0].tolist())

    def embed(self, text: str, memory_action: str | None = None) -> list[float]:
        return self._vector(text)


def open_mem0(folder: str, embedder: str) -> Any:
    """`embedder` is `torch`, as mem0 comes, or `onnx`."""
    os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder)  # read on import
    from mem0 import Memory

    unused = {"provider": "openai", "config": {"api_key": "unused"}}
    torch = {"provider": "huggingface", "config": {"model": "sentence-transformers/all-MiniLM-L6-v2"}}
    memory = Memory.from_config(
        {
            "vector_store": {"provider": "faiss", "config": {"path": f"{folder}/{embedder}", **STORE}},
            "embedder": torch if embedder == "torch" else unused,
            "llm": unused,
        }
    )
    if embedder == "onnx":
        memory.embedding_model = OnnxEmbedding()
    return memory
