"""mem0 behind cuecard's routes, with as little else as will do. It runs in .venv-torch.

It reads the profile when a call starts, searches the caller's memories and the knowledge base for what the
caller says, and stores the call's turns when it ends. Events are not checked, masked or logged.
"""

import asyncio
import copy
import itertools
import os
import pickle
import queue
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import faiss

from benchmarks.load import business
from benchmarks.peers.asgi import serve
from benchmarks.peers.mem0_setup import STORE, open_mem0
from cuecard._core.settings import SessionSettings
from cuecard._search.vectors import unpack

_SETTINGS = SessionSettings()
_SHOP = "shop"
_THREADS = min(4, os.cpu_count() or 1)
_FINAL, _GREETING, _STORING, _PARTIAL = range(4)


class Mem0:
    """A collection for each owner: the FAISS store filters after searching, so a shared one finds nothing."""

    def __init__(self, folder: str, embedder: str, vectors_file: str, callers: int, entries: int) -> None:
        self._folder, self._template = f"{folder}/owners", open_mem0(folder, embedder)
        self._loaded: dict[str, Any] = {}
        self._storing = {_SHOP: threading.Lock()}
        vectors = {text: unpack(each) for text, each in pickle.loads(Path(vectors_file).read_bytes()).items()}
        self._stock(_SHOP, [{"data": entry.text} for entry in business.knowledge(entries)], vectors)
        for who in map(business.caller, range(callers)):
            turns = [text for call in who.past_calls for each in call for text in (each.user, each.agent)]
            profile = [{"data": text, "profile": True} for _, text in who.profile]
            self._stock(who.id, profile + [{"data": text} for text in turns], vectors)
        self._of(_SHOP)

    def profile(self, user: str) -> dict[str, Any]:
        found = self._of(user).get_all(filters={"user_id": user, "profile": True})["results"]
        return {"text": "\n".join(each["memory"] for each in found), "memories": []}

    def search(self, user: str, words: str) -> dict[str, Any]:
        limit, least = _SETTINGS.search_limit, _SETTINGS.similarity_threshold
        own, shared = (
            [
                {"text": hit["memory"], "score": hit["score"], "scope": scope}
                for hit in self._of(owner).search(
                    words, filters={"user_id": owner}, top_k=limit, threshold=least
                )["results"]
            ]
            for owner, scope in ((user, "user"), (_SHOP, "global"))
        )
        rest = sorted(own[1:] + shared[1:], key=lambda hit: -hit["score"])
        return {"memories": (own[:1] + shared[:1] + rest)[:limit]}  # as cuecard shares the places

    def add(self, user: str, message: dict[str, str]) -> None:
        with self._storing[user]:
            self._of(user).add([message], user_id=user, infer=False)

    def texts(self, user: str) -> list[str]:
        return [each["data"] for each in list(self._of(user).vector_store.docstore.values())]

    def _store(self, owner: str) -> Any:
        return type(self._template.vector_store)(owner, self._folder, **STORE)

    def _stock(self, owner: str, payloads: list[dict[str, Any]], vectors: dict[str, Any]) -> None:
        self._storing[owner] = threading.Lock()
        owned = [payload | {"user_id": owner} for payload in payloads]
        self._store(owner).insert([vectors[payload["data"]] for payload in payloads], owned)

    def _of(self, owner: str) -> Any:
        """Read from disk when first needed, as cuecard's indexes are. All share one model."""
        if owner not in self._loaded:
            memory = copy.copy(self._template)
            memory.vector_store = self._store(owner)
            self._loaded.setdefault(owner, memory)
        return self._loaded[owner]


@dataclass
class Call:
    user: str
    card: asyncio.Future[Any]
    turns: list[dict[str, str]] = field(default_factory=list)
    words: str = ""
    timer: asyncio.TimerHandle | None = None


class App:
    def __init__(self, mem0: Mem0) -> None:
        self._mem0 = mem0
        self._calls: dict[str, Call] = {}
        self._jobs: queue.PriorityQueue[Any] = queue.PriorityQueue()
        self._tickets = itertools.count()

    async def answer(self, path: str, body: Any) -> Any:
        if path == "/v1/events":
            for event in body if isinstance(body, list) else [body]:
                self._hear(event)
            return {"token": "none"}
        _, _, kind, name, _ = path.split("/")
        if kind == "users":
            return self._mem0.texts(name)
        card = self._calls[name].card
        await asyncio.wait([card], timeout=2)
        if not card.done() or card.cancelled():
            return {"text": "", "memories": [], "pending": True}
        return card.result() | {"pending": False}

    def _hear(self, event: dict[str, str]) -> None:
        if event["type"] == "session.started":
            greeting = self._submit(_GREETING, partial(self._mem0.profile, event["user_id"]))
            self._calls[event["session_id"]] = Call(event["user_id"], greeting)
        elif event["type"] == "session.ended":
            call = self._calls.pop(event["session_id"])
            for turn in call.turns:  # singly, so that a final never waits for a whole call
                self._submit(_STORING, partial(self._mem0.add, call.user, turn))
        else:
            self._hear_speech(self._calls[event["session_id"]], event)

    def _hear_speech(self, call: Call, event: dict[str, str]) -> None:
        words, is_final = event["text"], event["state"] != "partial"
        if is_final:
            call.turns.append(
                {"role": "user" if event["speaker"] == "user" else "assistant", "content": words}
            )
        if event["speaker"] != "user":
            return
        if not is_final and (words == call.words or len(words) < _SETTINGS.user_input_threshold):
            return
        call.words = words
        if call.timer:
            call.timer.cancel()
        if is_final:
            self._search(call, _FINAL)
        else:
            debounce_s = _SETTINGS.debounce_ms / 1000
            call.timer = asyncio.get_running_loop().call_later(debounce_s, self._search, call, _PARTIAL)

    def _search(self, call: Call, priority: int) -> None:
        """As in cuecard, newer words take the place of older ones that are still waiting."""
        call.card.cancel()
        call.card = self._submit(priority, partial(self._mem0.search, call.user, call.words))

    def _submit(self, priority: int, work: Callable[[], Any]) -> asyncio.Future[Any]:
        result = asyncio.get_running_loop().create_future()
        self._jobs.put((priority, next(self._tickets), work, result))
        return result

    def work(self) -> None:
        faiss.omp_set_num_threads(1)
        while True:
            _, _, work, result = self._jobs.get()
            if not result.done():
                result.get_loop().call_soon_threadsafe(_deliver, result, work())


def _deliver(result: asyncio.Future[Any], value: Any) -> None:
    if not result.done():
        result.set_result(value)


def main(port: str, folder: str, embedder: str, vectors_file: str, callers: str, entries: str) -> None:
    sys.setswitchinterval(0.001)  # as cuecard does
    if embedder == "torch":
        os.environ["OMP_NUM_THREADS"] = os.environ["MKL_NUM_THREADS"] = "1"
    app = App(Mem0(folder, embedder, vectors_file, int(callers), int(entries)))
    for _ in range(_THREADS):
        threading.Thread(target=app.work, daemon=True).start()
    serve(port, app.answer)


if __name__ == "__main__":
    main(*sys.argv[1:])
