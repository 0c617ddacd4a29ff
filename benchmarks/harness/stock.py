"""Servers that already hold memories, embedded once here and stored with the product's own codecs."""

import asyncio
import itertools
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness.rig import EMBEDDED, KAFKA, Rig
from benchmarks.harness.topics import TopicWriter
from benchmarks.load import speech
from benchmarks.load.calls import Calls
from benchmarks.load.client import Client, WrongAnswer
from cuecard._core.events import DEFAULT_TENANT
from cuecard._core.memory.records import OPERATION, Memory, Owner, Source, Write
from cuecard._core.memory.rows import MemoryRows
from cuecard._core.rows import TEXT
from cuecard._embedded.database import Database
from cuecard._log.records import MEMORY_TOPIC
from cuecard._log.staged_rows import StagedRows
from cuecard._search.embedders import Embedder
from cuecard._search.vectors import Floats, pack
from tests.support.servers import Server

_MEMORIES_PER_RECORD = 16
_WARM_UP_SEARCHES = 20


@dataclass
class Stocked:
    server: Server
    client: Client
    users: list[str]

    async def open_sessions(self, rig: Rig, count: int) -> list[str]:
        """Past the number of users, sessions share them."""
        sessions = [rig.name("call") for _ in range(count)]
        await Calls(self.client).open(dict(zip(sessions, itertools.cycle(self.users))))
        for session in sessions[: len(self.users)]:  # the greeting's card, which reads the user's archive
            await self.client.call("GET", f"/v1/sessions/{session}/context?after=latest&wait_ms=20000")
        return sessions

    async def checkpointed(self) -> None:
        await _checkpointed(self.client)


@asynccontextmanager
async def stocked(
    rig: Rig,
    runtime: str,
    users: int,
    global_memories: int = 0,
    others: dict[Owner, int] | None = None,
    **settings: Any,
) -> AsyncIterator[Stocked]:
    """Each user has an own copy of the same memories. Every index is loaded, by a search that isn't timed.

    `others` are further owners, each with its number of memories. Their indexes are not loaded.
    """
    names = [f"user-{number}" for number in range(users)]
    texts, vectors = _corpus(rig.embedder, rig.memories_per_user)
    own = tuple(map(partial(_memory, rig.embedder), texts, vectors))
    writes = [Write(Owner(DEFAULT_TENANT, "user", name), own) for name in names]
    if global_memories:
        writes.append(Write(Owner(DEFAULT_TENANT, "global"), tuple(_pairs(rig.embedder, global_memories))))
    writes += [Write(owner, tuple(_pairs(rig.embedder, count))) for owner, count in (others or {}).items()]
    prepare = partial(write_database, writes, rig.embedder.name) if runtime == EMBEDDED else None
    with rig.serve(runtime, prepare, **settings) as (server, client):
        if runtime == KAFKA:
            await write_topic(server, client, writes)
        for user in itertools.islice(itertools.cycle(names or [None]), max(users, _WARM_UP_SEARCHES)):
            await client.call("POST", "/v1/memories/search", {"query": next(rig.sentences), "user_id": user})
        if (held := await client.metric("memories ")) != sum(len(write.memories) for write in writes):
            raise WrongAnswer(f"the server holds {held:.0f} memories, which is not what it was given")
        yield Stocked(server, client, names)


async def write_topic(server: Server, client: Client, writes: list[Write]) -> None:
    """Returns once the server has folded and checkpointed them."""
    TopicWriter(server.broker, f"{server.topic_prefix}.{MEMORY_TOPIC}").write(_records(writes))
    memories = sum(len(write.memories) for write in writes)
    async with asyncio.timeout(180):
        while await client.metric("memories ") < memories:
            await asyncio.sleep(0.2)
        await _checkpointed(client)


async def _checkpointed(client: Client) -> None:
    folded = time.monotonic()
    while await client.metric("checkpoint_age_seconds ") > time.monotonic() - folded:
        await asyncio.sleep(0.2)


@cache
def _corpus(embedder: Embedder, count: int) -> tuple[list[str], Floats]:
    texts = speech.memories(count)
    return texts, embedder.embed(texts)


def _memory(embedder: Embedder, text: str, vector: Floats) -> Memory:
    sources = (Source("api", 0),)
    return Memory("", text, "is", time.time(), False, sources, vector=pack(vector), model=embedder.name)


def _pairs(embedder: Embedder, count: int) -> Iterator[Memory]:
    """Two sentences each, with the mean of their vectors: embedding 100,000 would take minutes."""
    texts, vectors = _corpus(embedder, 500)
    for number in range(count):
        gap, first = divmod(number, len(texts))
        second = (first + gap + 1) % len(texts)
        vector = vectors[first] + vectors[second]
        yield _memory(embedder, f"{texts[first]} {texts[second]}", vector / np.linalg.norm(vector))


def write_database(writes: Iterable[Write], model: str, folder: Path) -> None:
    with ThreadPoolExecutor() as thread:  # the caller's event loop is running
        thread.submit(asyncio.run, _checkpoint(writes, model, folder)).result()


async def _checkpoint(writes: Iterable[Write], model: str, folder: Path) -> None:
    folder.mkdir()
    with closing(Database(folder, fsync=False)) as database:
        rows = StagedRows(database)
        stored = MemoryRows(rows)
        for write in writes:
            stored.write(write, time.time())
        rows.put("meta", "model", TEXT.encode(model))
        async with database.transaction():
            await database.write_rows(rows.seal())


def _records(writes: list[Write]) -> Iterator[tuple[bytes, bytes]]:
    for write in writes:
        for start in range(0, len(write.memories), _MEMORIES_PER_RECORD):
            piece = Write(write.owner, write.memories[start : start + _MEMORIES_PER_RECORD])
            yield write.owner.group.encode(), OPERATION.encode(piece)
