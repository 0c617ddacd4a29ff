"""Changes a stored memory's words or its pin, and nothing else about it."""

import asyncio
import time
from functools import partial

from msgspec.structs import replace

from cuecard._core.errors import Conflict, NotFound
from cuecard._core.memory.editing import reworded
from cuecard._core.memory.records import OPERATION, Edit, Memory
from cuecard._core.memory.rows import get_memory
from cuecard._core.secrets.masking import Masker
from cuecard._log.protocols import EventLog
from cuecard._log.records import MEMORY_TOPIC, Outgoing
from cuecard._log.requests import Asker
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._memory.erasure import Broadcast
from cuecard._memory.table import MemoryTable, OwnerRequest


class EditMemory(OwnerRequest[Memory]):
    reply, slow_s = Memory, 120
    id: str
    text: str | None
    pinned: bool | None


async def edit(router: Asker, broadcast: Broadcast, request: EditMemory) -> Memory:
    memory = await router.ask(request)
    if request.owner.scope == "global":
        await broadcast.spread_globals(request.owner.tenant)
    else:
        await broadcast.announce([request.owner])
    return memory


async def edit_here(
    request: EditMemory, table: MemoryTable, embeddings: EmbeddingQueue, log: EventLog, masker: Masker
) -> Memory:
    await table.progress.wait_for_offsets({}, latest=True)
    owner, old = request.owner, _held(request, table)
    if old.collection:
        raise Conflict(
            f"this memory is an entry of the collection {old.collection}, whose next sync would undo the "
            "change: change its source, and sync again"
        )
    before, after = [old], [old]
    if request.text not in (None, old.text):
        others = await table.listing(owner.group) if old.speaker or not old.is_operators else []
        pairs = await table.shares.in_thread(
            owner.tenant, partial(reworded, old, request.text or "", others, masker)
        )
        before = [was for was, _ in pairs]
        after = await embeddings.with_vectors([replace(new, vector=None) for _, new in pairs], owner.tenant)
    operation = Edit(owner, tuple(after), was=tuple(m.wording for m in before), pinned=request.pinned)
    partition = log.partition_of(key := owner.group.encode())
    positions = await log.append([Outgoing(MEMORY_TOPIC, partition, key, OPERATION.encode(operation))])
    await table.progress.wait_for_offsets(positions[partition])
    held = _held(request, table)
    if table.retiring:
        await asyncio.wait(set(table.retiring))
    if held.wording != after[0].wording:
        raise Conflict("another write changed this memory meanwhile: read it again")
    return replace(held, vector=None)


def _held(request: EditMemory, table: MemoryTable) -> Memory:
    memory = get_memory(table.rows, request.owner.group, request.id)
    if memory is None or memory.expired(time.time()):
        raise NotFound("no such memory")
    return memory
