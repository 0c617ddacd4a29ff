"""Memories on their way into the log, by way of the partition that holds their owner."""

import asyncio
import time
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from cuecard._core.memory.records import OPERATION, Memory, Owner, Write
from cuecard._core.memory.rows import MemoryRows, get_memory, resolve_id, why_not_stored
from cuecard._core.rows import ReadableRows
from cuecard._log.protocols import EventLog
from cuecard._log.records import MEMORY_TOPIC, Offsets, Outgoing
from cuecard._log.requests import Asker
from cuecard._log.shares import paced
from cuecard._log.staged_rows import StagedRows
from cuecard._log.tasks import finish_all
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._memory.erasure import Broadcast
from cuecard._memory.table import MemoryTable, OwnerRequest

# Each record is folded without a pause, and the largest still fits Kafka's.
_MEMORIES_PER_RECORD = 16
_OWNERS_AT_ONCE = 16
_LONE_RECORDS_AT_ONCE = 16
# More is an import, for each batch of which a project's many live calls should not all search again.
_ANNOUNCED_TO_PROJECT = 16


class WriteMemories(OwnerRequest[list[str | tuple[str, str]]]):
    """Answers with their ids."""

    slow_s = 120
    memories: list[Memory]
    keeps_ids_apart: bool = False
    """An id that is taken is given up, so that nothing is replaced."""
    explains: bool = False
    """The id of one that wasn't stored comes with the reason."""


class CountReplaced(OwnerRequest[int]):
    memories: list[Memory]
    only_stored: bool = False
    """Leaves out what has expired, and what these take from each other."""


async def count_replaced(
    router: Asker, memories: list[tuple[Owner, Memory]], *, only_stored: bool = False
) -> int:
    """How many other texts would lose their id or their key if these were written now."""
    named: dict[Owner, list[Memory]] = {}
    for owner, memory in memories:
        if memory.id or memory.key:
            named.setdefault(owner, []).append(memory)
    return sum([await router.ask(CountReplaced(*pair, only_stored)) for pair in named.items()])


async def would_delete(router: Asker, memories: list[tuple[Owner, Memory]], now: float) -> bool:
    """Whether any that has already expired would take the place of a stored one."""
    # With no text it differs from whatever is stored, so a repeat of the same text counts too.
    expired = [(owner, replace(m, text="")) for owner, m in memories if m.expired(now)]
    if not expired or await count_replaced(router, expired, only_stored=True):
        return bool(expired)
    # An earlier item can give a stored memory the key that an expired one then takes.
    lasting = [(owner, memory) for owner, memory in memories if not memory.expired(now)]
    with_expired = await count_replaced(router, memories, only_stored=True)
    return with_expired > await count_replaced(router, lasting, only_stored=True)


async def count_replaced_here(request: CountReplaced, table: MemoryTable) -> int:
    trial, now = MemoryRows(StagedRows(table.rows)), time.time()
    writes = paced(Write(request.owner, piece) for piece in _pieces(request.memories))
    retired = [each async for write in writes for each in trial.write(write, now).retired]
    held = (get_memory(table.rows, request.owner.group, memory_id) for memory_id, _ in retired)
    if request.only_stored:
        return sum(memory is not None and not memory.expired(now) for memory in held)
    return len(retired)


async def write(
    router: Asker, broadcast: Broadcast, memories: list[tuple[Owner, Memory]]
) -> tuple[list[str], dict[int, str]]:
    """Their ids, and by its place, why each that wasn't stored wasn't."""
    reasons: dict[int, str] = {}
    places: dict[Owner, list[int]] = {}
    for place, (owner, _) in enumerate(memories):
        places.setdefault(owner, []).append(place)
    ids, slots = [""] * len(memories), asyncio.Semaphore(_OWNERS_AT_ONCE)

    async def write_to(owner: Owner) -> None:
        async with slots:
            own = [memories[place][1] for place in places[owner]]
            written = await router.ask(WriteMemories(owner, own, explains=True))
        for place, outcome in zip(places[owner], written, strict=True):
            if isinstance(outcome, str):
                ids[place] = outcome
            else:
                ids[place], reasons[place] = outcome
        if owner.scope == "global":
            await broadcast.spread_globals(owner.tenant)

    await finish_all(map(write_to, places))
    if announced := [
        owner
        for owner, own in places.items()
        if owner.scope == "user" or (owner.scope == "project" and len(own) <= _ANNOUNCED_TO_PROJECT)
    ]:
        await broadcast.announce(announced)
    return ids, reasons


async def write_here(
    request: WriteMemories, table: MemoryTable, embeddings: EmbeddingQueue, log: EventLog
) -> list[str | tuple[str, str]]:
    rows, group = table.rows, request.owner.group
    given = (_with_free_id(rows, group, m) if request.keeps_ids_apart else m for m in request.memories)
    tenant, shares = request.owner.tenant, table.shares
    memories = await embeddings.with_vectors(
        [_with_known_vector(rows, group, m) async for m in paced(given)], tenant
    )
    # A little at a time, since others' speech waits while the log's records are folded.
    for piece in _pieces(
        memories, 1 if shares.has_company(tenant) or shares.has_live_calls else _LONE_RECORDS_AT_ONCE
    ):
        await table.progress.wait_for_offsets(await append_write(log, Write(request.owner, piece)))
        await asyncio.sleep(0)
    outcomes: list[str | tuple[str, str]] = []
    async for memory in paced(memories):
        memory_id = resolve_id(rows, group, memory)
        reason = request.explains and why_not_stored(rows, group, memory_id, memory, time.time())
        outcomes.append((memory_id, reason) if reason else memory_id)
    if table.retiring:
        await asyncio.wait(set(table.retiring))
    return outcomes


async def append_write(log: EventLog, write: Write) -> Offsets:
    key = write.owner.group.encode()
    partition = log.partition_of(key)
    writes = [Write(write.owner, (), piece) for piece in _pieces(write.withdrawn)]
    writes += [Write(write.owner, piece) for piece in _pieces(write.memories)]
    records = [Outgoing(MEMORY_TOPIC, partition, key, OPERATION.encode(piece)) for piece in writes]
    return (await log.append(records)).get(partition, {})


def _pieces(memories: Sequence[Memory], records: int = 1) -> Iterator[tuple[Memory, ...]]:
    size = records * _MEMORIES_PER_RECORD
    for start in range(0, len(memories), size):
        yield tuple(memories[start : start + size])


def _with_free_id(rows: ReadableRows, group: str, memory: Memory) -> Memory:
    return replace(memory, id="") if get_memory(rows, group, memory.id) else memory


def _with_known_vector(rows: ReadableRows, group: str, memory: Memory) -> Memory:
    held = get_memory(rows, group, resolve_id(rows, group, memory))
    same = held is not None and held.fingerprint == memory.fingerprint
    return replace(memory, vector=held.vector, model=held.model) if held and same else memory
