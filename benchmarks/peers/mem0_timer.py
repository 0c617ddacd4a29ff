"""Times mem0's `search` and `add` inside its own process, for one user, with each embedder."""

import itertools
import os
import sys
import time
from statistics import median
from typing import Any

import torch

from benchmarks.load import speech
from benchmarks.peers.asgi import serve
from benchmarks.peers.mem0_setup import open_mem0

_USER = "caller"


class Timed:
    def __init__(self, folder: str, embedder: str, memories: int) -> None:
        self._memory = open_mem0(folder, embedder)
        self._warm_up = speech.sentences(seed=1)
        if embedder == "torch":
            torch.set_num_threads(min({1, os.cpu_count() or 1}, key=self._search_ms))
        started = time.perf_counter()
        for text in speech.memories(memories):
            self._memory.add(text, user_id=_USER, infer=False)
        self.adds_per_s = memories / (time.perf_counter() - started)

    def search(self, words: str) -> dict[str, Any]:
        started = time.perf_counter()
        found = self._memory.search(words, filters={"user_id": _USER}, top_k=3)
        ms = (time.perf_counter() - started) * 1000
        return {"memories": [{"text": hit["memory"]} for hit in found["results"]], "ms": ms}

    def _search_ms(self, threads: int) -> float:
        torch.set_num_threads(threads)
        return median(self.search(words)["ms"] for words in itertools.islice(self._warm_up, 15))


def main(port: str, folder: str, memories: str) -> None:
    timed = {embedder: Timed(folder, embedder, int(memories)) for embedder in ("torch", "onnx")}

    async def answer(path: str, body: dict[str, str]) -> dict[str, Any]:
        if path == "/search":
            return timed[body["embedder"]].search(body["query"])
        rates = {embedder: each.adds_per_s for embedder, each in timed.items()}
        return {"adds_per_s": rates, "torch_threads": torch.get_num_threads()}

    serve(port, answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
