"""Gets distilled memories into the log."""

import asyncio
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from cuecard._core.errors import Unavailable
from cuecard._core.memory import erasure
from cuecard._core.memory.records import Memory, Owner, Write
from cuecard._core.memory.repeats import repeats_memory
from cuecard._core.rows import ReadableRows
from cuecard._core.session.effects import Lookup
from cuecard._log.protocols import EventLog
from cuecard._log.shares import paced
from cuecard._log.tasks import Tasks, retry
from cuecard._memory.search import MemorySearch
from cuecard._memory.writes import append_write
from cuecard._search.vectors import unpack

_REPEAT_SIMILARITY = 0.4


@dataclass
class _Queue:
    """One owner's writes. A revision must reach the log after what it revises."""

    turn: asyncio.Lock = field(default_factory=asyncio.Lock)
    withdrawn: deque[set[object]] = field(default_factory=deque)
    """What each write that is waiting takes back, in order."""


def _telling(memory: Memory) -> object:
    return memory.fingerprint, memory.sources[0].giver


class Rememberer:
    def __init__(self, search: MemorySearch, log: EventLog, rows: ReadableRows, tasks: Tasks) -> None:
        self._search, self._log, self._rows, self._tasks = search, log, rows, tasks
        self._shares = search.embeddings.shares
        self._writing: WeakValueDictionary[Owner, _Queue] = WeakValueDictionary()

    def remember(self, write: Write) -> None:
        queue = self._writing.setdefault(write.owner, _Queue())
        queue.withdrawn.append(set(map(_telling, write.withdrawn)))
        share = self._shares.of(write.owner.tenant)
        work = self._shares.run(share.tenant, "bulk", self._remember, write, queue, self._tasks.rushed)

        def stored(_: object) -> None:
            share.unstored -= 1

        share.unstored += 1
        self._tasks.start(work, blocks_checkpoint=True).add_done_callback(stored)

    async def _remember(self, write: Write, queue: _Queue, rushed: asyncio.Future[None]) -> None:
        async with queue.turn:
            queue.withdrawn.popleft()
            preparing = asyncio.create_task(
                self._shares.run(write.owner.tenant, "bulk", self._prepare, write)
            )
            try:
                either: list[asyncio.Future[Any]] = [preparing, rushed]
                await asyncio.wait(either, return_when=asyncio.FIRST_COMPLETED)
            finally:
                preparing.cancel()
            # A slow embedder mustn't hold up an erasure, nor a broken one lose words: the owner embeds later.
            memories = (
                preparing.result() if preparing.done() and not preparing.exception() else write.memories
            )
            # The owner checks too, but erased words shouldn't enter the log again at all.
            kept = tuple(
                m for m in memories if not erasure.is_erased(self._rows, write.owner, "", m.sources[0])
            )
            # Or a replay would put a half sentence beside its whole, until the withdrawal came again.
            kept = tuple(m for m in kept if not any(gone and _telling(m) in gone for gone in queue.withdrawn))
            await retry(lambda: append_write(self._log, Write(write.owner, kept, write.withdrawn)))

    async def _prepare(self, write: Write) -> Sequence[Memory]:
        embedded = await self._search.embeddings.with_vectors(write.memories, write.owner.tenant)
        return [memory async for memory in paced(embedded) if not await self._is_repeat(write.owner, memory)]

    async def _is_repeat(self, owner: Owner, memory: Memory) -> bool:
        """An agent that repeats what it recalled must not make it a new memory."""
        if memory.speaker != "agent":
            return False
        source = memory.sources[0]
        owners = {owner, Owner(owner.tenant, "global")}
        if source.user_id:
            owners.add(Owner(owner.tenant, "user", source.user_id))
        lookup = Lookup(
            memory.text, tuple(owners), limit=3, threshold=_REPEAT_SIMILARITY, strict=False, explains=False
        )
        try:
            found = await self._search.rank(lookup, unpack(memory.vector or b""))
        except Unavailable:
            return False
        return any(
            repeats_memory(memory.text, hit.memory.text)
            for hit in found.hits
            if not all(s.turn_id == source.turn_id and s.logged == source.logged for s in hit.memory.sources)
        )
