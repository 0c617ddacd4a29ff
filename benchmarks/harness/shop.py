"""The invented shop's memories with their vectors, which are made once and kept under .cache/."""

import hashlib
import itertools
import os
import pickle
import shutil
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cached_property
from pathlib import Path

from benchmarks.harness.rig import CACHE, Rig
from benchmarks.harness.stock import write_database
from benchmarks.load import business, speech
from benchmarks.load.calls import TURN_S
from cuecard._core.events import DEFAULT_TENANT
from cuecard._core.memory.records import Memory, Owner, Source, Write
from cuecard._core.rows import FORMAT_VERSION
from cuecard._search.vectors import pack

_FIRST_CALL = 1_767_258_000  # 2026-01-01, 09:00 UTC
_BETWEEN_CALLS_S = 23 * 86_400


class Shop:
    def __init__(self, rig: Rig, callers: int | None = None) -> None:
        every = rig.size(1000, 40)
        self.callers, self.entries = min(callers or every, every), rig.size(10_000, 1000)
        self._embedder = rig.embedder
        self._knowledge = business.knowledge(self.entries)
        self.memories = self.entries + self.callers * len(self._turns_and_profile(business.caller(0), {}))

    @cached_property
    def vectors_file(self) -> Path:
        """A pickle of each text's packed vector."""
        texts = [entry.text for entry in self._knowledge] + business.profile_texts()
        texts += [text for each in business.exchanges() for text in (each.user, each.agent)]
        path = CACHE / f"vectors-{_digest(self._embedder.name, *texts)}.pickle"
        if not path.exists():
            print(f"  embedding {len(texts):,} texts, once", flush=True)
            with ThreadPoolExecutor(os.cpu_count()) as pool:
                packed = pool.map(lambda text: pack(self._embedder.embed([text])[0]), texts)
                path.with_suffix(".tmp").write_bytes(pickle.dumps(dict(zip(texts, packed, strict=True))))
            path.with_suffix(".tmp").rename(path)
        return path

    def writes(self) -> Iterator[Write]:
        vectors, model = pickle.loads(self.vectors_file.read_bytes()), self._embedder.name
        entries = tuple(
            Memory("", text, "is", _FIRST_CALL, False, (Source("api", 0),), topic=topic, **fields)
            for text, topic in self._knowledge
            for fields in [{"vector": vectors[text], "model": model}]
        )
        yield Write(Owner(DEFAULT_TENANT, "global"), entries)
        for who in map(business.caller, range(self.callers)):
            yield Write(Owner(DEFAULT_TENANT, "user", who.id), self._turns_and_profile(who, vectors))

    def copy_database(self, folder: Path) -> None:
        sources = (Path(path).read_text() for path in (__file__, business.__file__, speech.__file__))
        kept = CACHE / f"shop-{_digest(self.vectors_file.name, self.callers, FORMAT_VERSION, *sources)}"
        if not kept.exists():
            print(f"  storing {self.memories:,} memories, once", flush=True)
            with tempfile.TemporaryDirectory(dir=CACHE) as draft:
                write_database(self.writes(), self._embedder.name, Path(draft, "data"))
                Path(draft, "data").rename(kept)
        shutil.copytree(kept, folder)

    def _turns_and_profile(self, who: business.Caller, vectors: dict[str, bytes]) -> tuple[Memory, ...]:
        def memory(text: str, kind: str, at: float, source: Source, **fields: object) -> Memory:
            embedded = {"vector": vectors.get(text), "model": self._embedder.name}
            return Memory("", text, kind, at, kind == "happened", (source,), **embedded, **fields)

        memories = [
            memory(text, "is", _FIRST_CALL, Source("api", 0), key=key, pinned=not key)
            for key, text in who.profile
        ]
        for number, call in enumerate(who.past_calls):
            session, began = f"{who.id}-past-{number}", _FIRST_CALL + number * _BETWEEN_CALLS_S
            turns = itertools.chain(*((("user", each.user), ("agent", each.agent)) for each in call))
            for turn, (speaker, text) in enumerate(turns):
                source, at = Source("conversation", 0, session, who.id, str(turn)), began + turn * TURN_S / 2
                memories.append(memory(text, "happened", at, source, conversation=session, speaker=speaker))
        return tuple(memories)


def _digest(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
