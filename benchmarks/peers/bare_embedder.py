"""The default model on ONNX Runtime with nothing around it: a thread for each core, each with its batches."""

import itertools
import os
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import onnxruntime

from cuecard._search.embedders import _ONNX_TOKENIZER, _ONNX_WEIGHTS, _fetch
from cuecard._search.onnx_embedder import _load_tokenizer


class BareEmbedder:
    def __init__(self) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = options.inter_op_num_threads = 1
        self._session = onnxruntime.InferenceSession(_fetch(_ONNX_WEIGHTS), options)
        self._tokenizer = _load_tokenizer(_fetch(_ONNX_TOKENIZER))

    def rate(self, sentences: Iterator[str], batch: int, seconds: float) -> float:
        """Texts a second."""
        threads, lock, started = os.cpu_count() or 1, threading.Lock(), time.perf_counter()

        def work(_: int) -> float:
            done = 0
            while (elapsed := time.perf_counter() - started) < seconds:
                with lock:
                    texts = list(itertools.islice(sentences, batch))
                done += len(self.embed(texts))
            return done / elapsed

        with ThreadPoolExecutor(threads) as pool:
            return sum(pool.map(work, range(threads)))

    def embed(self, texts: list[str]) -> np.ndarray:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        ids = np.zeros((len(texts), max(map(len, tokens))), np.int64)
        for row, found in zip(ids, tokens, strict=True):
            row[: len(found)] = found
        mask = (ids != 0).astype(np.int64)
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
        states = self._session.run(["last_hidden_state"], inputs)[0]
        return (mask[:, None].astype(np.float32) @ states)[:, 0]
