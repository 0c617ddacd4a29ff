"""A partition's long-term memory: the fold of its writes and erasures, which keeps the indexes current."""

import asyncio
import heapq
from collections import Counter
from itertools import islice
from operator import attrgetter
from typing import TypeVar

from cuecard._core.memory import membership
from cuecard._core.memory.records import Memory, Merge, Owner, Write
from cuecard._core.memory.rows import Folded, MemoryRows, get_memory, memories_in
from cuecard._core.rows import Rows
from cuecard._log.progress import Progress
from cuecard._log.requests import Request
from cuecard._log.shares import paced
from cuecard._log.staged_rows import scan_paced
from cuecard._memory.census import Census
from cuecard._memory.index_cache import IndexCache

T = TypeVar("T")
_SORTED_AT_ONCE = 250
_OWNERS_WITH_FILES = 64
_WHEN = attrgetter("when")


class OwnerRequest(Request[T]):
    owner: Owner

    @property
    def address(self) -> str:
        return self.owner.group


class MemoryTable:
    def __init__(self, rows: Rows, progress: Progress, indexes: IndexCache) -> None:
        self.rows = rows
        self.progress = progress
        self.retiring: set[asyncio.Future[None]] = set()
        """Announcements of superseded memories, which a writer waits for."""
        self.census, self.shares = Census(rows), indexes.shares
        self._indexes = indexes
        self._memories = MemoryRows(rows)
        self._listing: tuple[str, list[Memory]] | None = None
        self._changes = 0
        self._files: dict[str, dict[str, Counter[str]]] = {}

    def __len__(self) -> int:
        return self._memories.count

    def write(self, write: Write, logged: float) -> Folded:
        return self._index(self._memories.write(write, logged))

    def erase(self, subject: str, logged: float) -> None:
        self._indexes.erased(self.rows, subject)
        self._index(self._memories.erase(subject, logged))

    def merge(self, merge: Merge, logged: float) -> None:
        self._index(self._memories.merge(merge, logged))

    def expire(self, group: str, memory_id: str, now: float) -> None:
        self._index(self._memories.expire(group, memory_id, now))

    def set_vector(self, group: str, embedded: Memory) -> None:
        self._index(self._memories.set_vector(group, embedded))

    def holds_any_from(self, subject: str) -> bool:
        return self._memories.holds_any_from(subject)

    async def listing(self, group: str) -> list[Memory]:
        """Oldest first. The last one made is kept, since a reader comes back for the next page."""
        await self.progress.wait_for_offsets({}, latest=True)
        if self._listing and self._listing[0] == group:
            return self._listing[1]
        rows, changes, runs = iter((await scan_paced(self.rows, group)).items()), self._changes, []
        async for some in paced(iter(lambda: dict(islice(rows, _SORTED_AT_ONCE)), {})):
            runs.append(sorted(memories_in(some), key=_WHEN))
        memories = [memory async for memory in paced(heapq.merge(*runs, key=_WHEN))]
        if changes == self._changes:
            self._listing = (group, memories)
        return memories

    async def files(self, group: str, collection: str) -> Counter[str]:
        """How many of its memories each file gave. Counted again only after a change to the owner's."""
        # A change during the count discards `known`, and so the result.
        known = self._files[group] = self._files.pop(group, {})
        if len(self._files) > _OWNERS_WITH_FILES:
            del self._files[next(iter(self._files))]
        if collection not in known:
            counts = Counter[str]()
            async for _, memory_id in paced(membership.members(self.rows, group, collection, "")):
                memory = get_memory(self.rows, group, memory_id)
                if memory and memory.origin and memory.origin.file:
                    counts[memory.origin.file] += 1
            known[collection] = counts
        return known[collection]

    def forget_listing(self) -> None:
        self._listing = None

    def close(self) -> None:
        self._indexes.drop(self.rows)

    def _index(self, folded: Folded) -> Folded:
        for owner, change in folded.counted:
            self.census.note(owner, change)
        for group, memory_id, memory in folded.changed:
            self._changes += 1
            self._files.pop(group, None)
            if self._listing and self._listing[0] == group:
                self._listing = None
            self._indexes.changed(self.rows, group, memory_id, memory)
        return folded
