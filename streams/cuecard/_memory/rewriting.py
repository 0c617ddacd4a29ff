"""Takes words out of stored memories for good: what is left is written afresh, and the old is erased."""

from collections.abc import Sequence

from msgspec.structs import replace

from cuecard._core.digest import digest
from cuecard._core.forgetting.stored import Forgetting, forgotten
from cuecard._core.memory.calls import Rewrite, masked
from cuecard._core.memory.erasure import memory_subject
from cuecard._core.memory.records import Memory, Owner
from cuecard._core.secrets.masking import Masker
from cuecard._log.requests import Asker
from cuecard._memory.erasure import Broadcast
from cuecard._memory.table import MemoryTable, OwnerRequest
from cuecard._memory.writes import WriteMemories


class FindForgotten(OwnerRequest[list[Rewrite]]):
    reply, slow_s = list[Rewrite], 120
    request: Forgetting


class FindUnmasked(OwnerRequest[list[Rewrite]]):
    reply, slow_s = list[Rewrite], 120


async def find_forgotten(request: FindForgotten, table: MemoryTable) -> list[Rewrite]:
    memories = await table.listing(request.owner.group)
    return await table.shares.in_thread(
        request.sender, lambda: list(forgotten(request.owner, memories, request.request)), "forgetting"
    )


async def find_unmasked(request: FindUnmasked, table: MemoryTable, masker: Masker) -> list[Rewrite]:
    memories = await table.listing(request.owner.group)
    return await table.shares.in_thread(request.sender, lambda: masked(memories, masker))


async def rewrite(router: Asker, broadcast: Broadcast, owner: Owner, rewrites: Sequence[Rewrite]) -> None:
    """If it fails halfway, nothing is lost: repeat it."""
    if left := [replace(new, id=_fresh_id(old, new), vector=None) for old, new in rewrites if new]:
        await router.ask(WriteMemories(owner, left))
    if rewrites:
        await broadcast.erase(owner.tenant, *{memory_subject(owner.group, old.id) for old, _ in rewrites})


def _fresh_id(old: Memory, new: Memory) -> str:
    """The old id is a digest of the old words. Or, after an edit, of the very words that are left."""
    return digest(old.id) if new.fingerprint == old.id else ""
