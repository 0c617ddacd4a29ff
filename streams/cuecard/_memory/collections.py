"""Named sets of an owner's memories, changed one log record at a time so that no reader sees half."""

import asyncio
import heapq
import time
from collections.abc import AsyncIterator, Iterable
from itertools import islice
from typing import Any

from msgspec.structs import replace

from cuecard._core.errors import TooLarge
from cuecard._core.limits import MIB
from cuecard._core.memory import membership
from cuecard._core.memory.contracts import describe
from cuecard._core.memory.records import OPERATION, Memory, Owner, Revise
from cuecard._core.memory.rows import get_memory
from cuecard._core.timestamps import format_time
from cuecard._log.protocols import EventLog
from cuecard._log.records import MEMORY_TOPIC, Outgoing
from cuecard._log.requests import Asker
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._memory.erasure import Broadcast
from cuecard._memory.table import MemoryTable, OwnerRequest

_RECORD_BYTES = 6 * MIB  # below Kafka's largest
_PAGE = 250
_MOST_FILES = 1000
_PAUSE_S = 0.05


class ChangeCollection(OwnerRequest[None]):
    slow_s = 120
    name: str
    memories: list[Memory]
    removed: list[str]


class CountCollections(OwnerRequest[dict[str, int]]):
    """Only workers of an earlier release ask this."""


class DescribeCollections(OwnerRequest[list[dict[str, Any]]]):
    slow_s = 120


class ListCollection(OwnerRequest[dict[str, Any]]):
    name: str
    after: str | None
    limit: int


async def change(router: Asker, broadcast: Broadcast, request: ChangeCollection) -> None:
    await router.ask(request)
    if request.owner.scope == "global":
        await broadcast.spread_globals(request.owner.tenant)
    elif request.owner.scope == "user":
        await broadcast.announce([request.owner])


async def change_here(
    request: ChangeCollection, table: MemoryTable, embeddings: EmbeddingQueue, log: EventLog
) -> None:
    rows, group, name = table.rows, request.owner.group, request.name

    def held(ids: Iterable[str]) -> list[Memory]:
        found = (get_memory(rows, group, id) or get_memory(rows, group, f"{name}:{id}") for id in ids)
        return [memory for memory in found if memory and memory.collection == name]

    # Text that only moves to another id keeps its vector too.
    written = {new.id for new in request.memories}
    leaving = [old for old in held(request.removed) if old.id not in written]
    known = {old.fingerprint: old for old in (*leaving, *held(written))}
    memories = await embeddings.with_vectors(
        [
            replace(new, vector=old.vector, model=old.model) if (old := known.get(new.fingerprint)) else new
            for new in request.memories
        ],
        request.owner.tenant,
    )
    removed = tuple(old.id for old in leaving)
    value = OPERATION.encode(Revise(request.owner, tuple(memories), removed=removed, collection=name))
    if len(value) > _RECORD_BYTES:
        raise TooLarge(f"one change to a collection holds at most {_RECORD_BYTES} bytes: split it")
    partition = log.partition_of(group.encode())
    positions = await log.append([Outgoing(MEMORY_TOPIC, partition, group.encode(), value)])
    await table.progress.wait_for_offsets(positions[partition])
    if table.retiring:
        await asyncio.wait(set(table.retiring))


async def count_here(request: CountCollections, table: MemoryTable) -> dict[str, int]:
    await table.progress.wait_for_offsets({}, latest=True)
    return membership.sizes(table.rows, request.owner.group)


async def describe_here(request: DescribeCollections, table: MemoryTable) -> list[dict[str, Any]]:
    """Each as a `Collection`, by name."""
    await table.progress.wait_for_offsets({}, latest=True)
    group, described = request.owner.group, []
    for name, size in sorted(membership.sizes(table.rows, group).items()):
        synced, files = membership.synced_at(table.rows, group, name), await table.files(group, name)
        listed = [{"name": file, "memories": files[file]} for file in heapq.nsmallest(_MOST_FILES, files)]
        described.append(
            {
                "name": name,
                "memories": size,
                "synced_at": synced and format_time(synced),
                "files": listed,
                "file_count": len(files),
            }
        )
    return described


async def list_here(request: ListCollection, table: MemoryTable) -> dict[str, Any]:
    """A `MemoryPage`."""
    await table.progress.wait_for_offsets({}, latest=True)
    group, now = request.owner.group, time.time()
    rest = membership.members(table.rows, group, request.name, request.after or "")
    listed = list(islice(rest, request.limit))
    found = (get_memory(table.rows, group, memory_id) for _, memory_id in listed)
    return {
        "memories": [describe(request.owner, m) for m in found if m and not m.expired(now)],
        "next": listed[-1][0] if next(rest, None) else None,
    }


async def pages(router: Asker, owner: Owner, name: str) -> AsyncIterator[list[dict[str, Any]]]:
    """At least one. It pauses between them, which leaves live calls their share of the event loop."""
    page = await router.ask(ListCollection(owner, name, None, _PAGE))
    yield page["memories"]
    while page["next"]:
        await asyncio.sleep(_PAUSE_S)
        page = await router.ask(ListCollection(owner, name, page["next"], _PAGE))
        yield page["memories"]
