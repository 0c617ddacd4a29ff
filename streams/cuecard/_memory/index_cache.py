"""Search indexes as a cache over stored memories: loaded on demand, kept current, evicted under a cap."""

import asyncio
from collections import Counter, OrderedDict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from cuecard._core.memory.calls import masked_in_steps
from cuecard._core.memory.records import Hit, Memory, Owner
from cuecard._core.memory.rows import OWNER, get_memory, memories_in
from cuecard._core.recent_text import forget_recent
from cuecard._core.rows import ReadableRows
from cuecard._core.secrets.masking import Masker
from cuecard._core.secrets.steps import Steps, at_once
from cuecard._log.shares import NOBODY, Shares, in_steps
from cuecard._log.staged_rows import scan_paced
from cuecard._recall.archive import Archive
from cuecard._search.index import Entry, Match, MemoryIndex, Query
from cuecard._search.phrasing import forget_wording

T = TypeVar("T")
_Masks = dict[str, Memory]
_APPLY_AT = 64
_COUNTED_EVERY = 8
_READ_FIRST = 6
_RECENT_BYTES, _RECENT_BYTES_EACH = 2**18, 800
# Rows. Beside a thread that runs Python, the loop waits for the interpreter after each call into C.
_BUILT_ON_THE_LOOP = 3000
_INDEXED_AT_ONCE = 16
_MOST_BUILDS = 3  # an owner that is written to without a pause still gets its cards


class OwnerHits(Struct):
    hits: list[Hit]
    near_misses: list[Hit]
    exactness: dict[str, float] = {}
    """By id, where it is not 0."""


@dataclass(slots=True)
class _Recent:
    """Memories that searches found, without their vectors. The next words mostly find the same ones."""

    memories: dict[str, Memory] = field(default_factory=dict)
    nbytes: int = 0

    def get(self, rows: ReadableRows, group: str, memory_id: str) -> Memory | None:
        if (memory := self.memories.get(memory_id)) is None and (
            memory := get_memory(rows, group, memory_id)
        ):
            size = _RECENT_BYTES_EACH + len(memory.searched_text) + len(memory.metadata or "")
            if self.nbytes + size > _RECENT_BYTES:
                self.memories, self.nbytes = {}, 0
            memory = self.memories[memory_id] = replace(memory, vector=None)
            self.nbytes += size
        return memory


@dataclass(slots=True)
class _Slot:
    tenant: str
    loading: asyncio.Future[MemoryIndex]
    changes: dict[str, Memory | None] = field(default_factory=dict)
    nbytes: int = 0
    archive: asyncio.Future[Archive] | None = None
    """Built for the first card, and again after a change."""
    last_archive: Archive | None = None
    archive_bytes: int = 0
    masks: asyncio.Future[_Masks] | None = None
    """By id, what is shown of memories that were stored with a secret in them."""
    recent: _Recent = field(default_factory=_Recent)
    searches: int = 0


class IndexCache:
    def __init__(
        self,
        model: str,
        dimensions: int,
        most_bytes: float,
        masker: Masker,
        shares: Shares,
        *,
        english_only: bool = True,
    ) -> None:
        self._masker, self._english_only, self.shares = masker, english_only, shares
        self._bytes: Counter[str] = Counter()
        self._model = model
        self._dimensions = dimensions
        self._most_bytes = most_bytes
        self._slots: OrderedDict[tuple[ReadableRows, str], _Slot] = OrderedDict()
        self._erasures = 0

    @property
    def nbytes(self) -> int:
        return self._bytes.total()

    async def search(
        self,
        rows: ReadableRows,
        owner: Owner,
        query: Query,
        suffices: Callable[[list[Hit]], bool] | None = None,
    ) -> OwnerHits:
        """The best few matches are read first, and the rest only unless that `suffices`."""
        group = owner.group
        masks = await self._masks(rows, group) if await self.load(rows, group) is not None else {}
        # Nothing is awaited after this, or a sync could change the rows and not the index.
        index = await self.load(rows, group)
        if index is None:
            return OwnerHits([], [])

        slot = self._slots.get((rows, group))
        recent = slot.recent if slot else _Recent()

        def hits(matches: list[Match]) -> list[Hit]:
            return [
                Hit(owner, _shown(memory, masks), round(match.score, 4), round(match.similarity, 4))
                for match in matches
                if (memory := recent.get(rows, group, match.id))
            ]

        ranking = index.search(query)
        exactness = {match.id: match.exactness for match in ranking.matches if match.exactness}
        best = hits(ranking.matches[:_READ_FIRST])
        if len(ranking.matches) > _READ_FIRST and (exactness or not (suffices and suffices(best))):
            best += hits(ranking.matches[_READ_FIRST:])
        found = OwnerHits(best, hits(ranking.near_misses), exactness)
        if slot and slot.nbytes:
            slot.searches += 1
            if slot.searches % _COUNTED_EVERY == 1:  # searches leave caches behind
                self._apply((rows, group), slot)
        return found

    async def load(self, rows: ReadableRows, group: str) -> MemoryIndex | None:
        """None if the owner has no memories."""
        key = (rows, group)
        slot = self._slots.get(key)
        if slot is None:
            if (owner := OWNER.get(rows, group, "owner")) is None:
                return None
            building = self._from_rows(owner.tenant, rows, group, partial(self._build, group), "index")
            slot = self._slots[key] = _Slot(owner.tenant, building)
        self._slots.move_to_end(key)
        try:
            index = slot.loading.result() if slot.loading.done() else await asyncio.shield(slot.loading)
        except Exception:
            self.drop(rows, group)
            raise
        if slot.changes or not slot.nbytes:
            self._apply(key, slot)
        return index

    def loaded(self, rows: ReadableRows, group: str) -> MemoryIndex | None:
        """If it can be read at once."""
        slot = self._slots.get((rows, group))
        return slot.loading.result() if slot and slot.nbytes and not slot.changes else None

    async def archive(self, rows: ReadableRows, group: str) -> Archive | None:
        """None if the owner has no memories."""
        for _ in range(_MOST_BUILDS):
            masks = await self._masks(rows, group) if await self.load(rows, group) else None
            slot = self._slots.get((rows, group))
            if slot is None or masks is None:
                return None
            if slot.archive is None:
                build = partial(_archive_of, earlier=slot.last_archive, masks=masks)
                slot.archive = self._from_rows(slot.tenant, rows, group, build, "archive")
            building = slot.archive
            archive = building.result() if building.done() else await asyncio.shield(building)
            if slot.archive is building and self._slots.get((rows, group)) is slot:
                if slot.last_archive is not archive:
                    slot.last_archive, slot.archive_bytes = archive, archive.nbytes
                    self._apply((rows, group), slot)
                break
        return archive

    async def _masks(self, rows: ReadableRows, group: str) -> _Masks:
        for _ in range(_MOST_BUILDS):
            slot = self._slots.get((rows, group))
            masks = slot.masks if slot else None
            if masks is None:
                tenant = slot.tenant if slot else NOBODY
                masks = self._from_rows(tenant, rows, group, partial(_masks_of, masker=self._masker), "index")
            if slot:
                slot.masks = masks
            found = masks.result() if masks.done() else await asyncio.shield(masks)
            if slot is None or slot.masks is masks:
                break
        return found

    def _from_rows(
        self,
        tenant: str,
        rows: ReadableRows,
        group: str,
        build: Callable[[dict[str, bytes]], Steps[T]],
        kind: str,
    ) -> asyncio.Future[T]:
        async def work() -> T:
            erasures = self._erasures
            scanned = await scan_paced(rows, group)
            try:
                if len(scanned) > _BUILT_ON_THE_LOOP:
                    return await self.shares.in_thread(tenant, partial(at_once, build(scanned)), kind)
                return await in_steps(build(scanned))
            finally:
                if erasures != self._erasures:  # it may have gone on reading what was erased
                    forget_wording()
                    forget_recent()

        return asyncio.create_task(self.shares.run(tenant, "patient", work))

    def holds(self, rows: ReadableRows, group: str) -> bool:
        return (rows, group) in self._slots

    def changed(self, rows: ReadableRows, group: str, memory_id: str, memory: Memory | None) -> None:
        if slot := self._slots.get((rows, group)):
            slot.changes[memory_id], slot.archive = memory, None
            slot.recent.memories.pop(memory_id, None)
            if _outdates(slot.masks, memory_id, memory, self._masker):
                slot.masks = None
            if memory is None:  # its words must not linger
                slot.last_archive = None
            if not slot.nbytes:
                return
            index = slot.loading.result()
            may_be_empty = memory is None and len(slot.changes) >= len(index)
            if may_be_empty or len(slot.changes) >= _APPLY_AT:
                self._apply((rows, group), slot)
                # Or every caller whose memories have expired would leave one behind, up to the cap.
                if not len(index):
                    self.drop(rows, group)

    def erased(self, rows: ReadableRows, subject: str) -> None:
        self._erasures += 1
        self.drop(rows, subject)
        forget_wording()

    def drop(self, rows: ReadableRows, group: str | None = None) -> None:
        for key in [(rows, group)] if group else [key for key in self._slots if key[0] is rows]:
            if slot := self._slots.pop(key, None):
                self._bytes[slot.tenant] -= slot.nbytes

    def _build(self, group: str, scanned: dict[str, bytes]) -> Steps[MemoryIndex]:
        index = MemoryIndex(self._dimensions, english_only=self._english_only)
        memories = memories_in(scanned)
        size = _INDEXED_AT_ONCE if len(scanned) <= _BUILT_ON_THE_LOOP else len(scanned)
        for start in range(0, len(memories), size):
            index.add(self._entry(group, memory) for memory in memories[start : start + size])
            yield
        return index

    def _apply(self, key: tuple[ReadableRows, str], slot: _Slot) -> None:
        index, changes, slot.changes = slot.loading.result(), slot.changes, {}
        index.remove([memory_id for memory_id, memory in changes.items() if memory is None])
        index.add([self._entry(key[1], memory) for memory in changes.values() if memory])
        if self._slots.get(key) is not slot:
            return
        self._resize(slot, index.nbytes + slot.archive_bytes + slot.recent.nbytes + 1)
        while self.nbytes > self._most_bytes and (oldest := self._next_to_leave(but=key)):
            self.drop(*oldest)
        if self.nbytes > self._most_bytes:  # the last index has to stay, but its archive can be built again
            self._resize(slot, slot.nbytes - slot.archive_bytes)
            slot.archive, slot.last_archive, slot.archive_bytes = None, None, 0

    def _resize(self, slot: _Slot, nbytes: int) -> None:
        self._bytes[slot.tenant] += nbytes - slot.nbytes
        slot.nbytes = nbytes

    def _next_to_leave(self, but: tuple[ReadableRows, str]) -> tuple[ReadableRows, str] | None:
        """The least recently used, of the tenant that holds the most."""
        for tenant, _ in self._bytes.most_common():
            for key, slot in self._slots.items():
                if slot.tenant == tenant and key != but:
                    return key
        return None

    def _entry(self, group: str, memory: Memory) -> Entry:
        return Entry(
            id=memory.id,
            text=memory.searched_text,
            # Another model's vector is as good as none, until it has been embedded again.
            vector=memory.vector if memory.model == self._model else None,
            at=memory.at,
            feature=memory.feature,
            conversation=memory.conversation,
            speaker=memory.speaker,
            expires_at=memory.expires_at,
            order=memory.order,
            topic=memory.topic,
            is_shared=group.startswith("global/"),
        )


def _outdates(
    masks: asyncio.Future[_Masks] | None, memory_id: str, memory: Memory | None, masker: Masker
) -> bool:
    """A call's new memories are masked already, but an import can bring old ones."""
    if memory and memory.is_operators:
        return False
    if masks is None or not masks.done() or masks.exception() or memory_id in masks.result():
        return True
    return memory is not None and masker.may_bear_on_a_secret(memory.searched_text)


def _masks_of(scanned: dict[str, bytes], masker: Masker) -> Steps[_Masks]:
    rewrites = yield from masked_in_steps(memories_in(scanned), masker)
    return {old.id: new for old, new in rewrites if new}


def _shown(memory: Memory, masks: _Masks) -> Memory:
    new = None if memory.is_operators else masks.get(memory.id)
    return replace(memory, text=new.text, reply_to=new.reply_to) if new else memory


def _archive_of(scanned: dict[str, bytes], earlier: Archive | None, masks: _Masks) -> Steps[Archive]:
    return Archive.of((_shown(memory, masks) for memory in memories_in(scanned)), earlier)
