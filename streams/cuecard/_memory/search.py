"""One search from start to finish: embed the words, ask each owner's partition, merge."""

import time
import weakref
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec import structs

from cuecard._config import Config
from cuecard._core.errors import Overloaded
from cuecard._core.memory.contracts import MemoryQuery, describe
from cuecard._core.memory.records import Hit, Owner
from cuecard._core.rows import ReadableRows
from cuecard._core.session.effects import Lookup, Occasion
from cuecard._log.protocols import GlobalCopy
from cuecard._log.requests import Asker
from cuecard._memory.embedding_queue import QUERY, URGENT, Embedding, EmbeddingQueue
from cuecard._memory.index_cache import IndexCache, OwnerHits
from cuecard._memory.index_queries import IndexQuery, query_for
from cuecard._memory.quick_vectors import QuickVectors
from cuecard._memory.reembedding import Reembedding
from cuecard._memory.search_result import SearchResult
from cuecard._memory.table import MemoryTable, OwnerRequest
from cuecard._recall.entries import Reader
from cuecard._recall.places import share_places
from cuecard._recall.profile import profile
from cuecard._recall.selection import select, select_global
from cuecard._search.index import query_to_embed
from cuecard._search.languages import ENGLISH
from cuecard._search.phrasing import read_request
from cuecard._search.vectors import Floats
from cuecard._telemetry.metrics import Metrics

_NEAR_MISSES = 3
_MOST_READ_AHEAD = 4  # each holds arrays as long as the index


class SearchOwner(OwnerRequest[OwnerHits]):
    reply = OwnerHits
    lookup: Lookup
    vector: bytes
    model: str


class ReadProfile(OwnerRequest[list[Hit]]):
    reply = list[Hit]
    feature: str | None
    occasion: Occasion


class LoadIndex(OwnerRequest[None]):
    pass


@dataclass
class MemorySearch:
    config: Config
    metrics: Metrics
    embeddings: EmbeddingQueue
    indexes: IndexCache
    router: Asker
    global_copy: GlobalCopy
    _queries: Counter[str] = field(default_factory=Counter)
    _waiting: int = 0
    """Searches that are waiting for the model."""
    _global_rows: weakref.ref[ReadableRows] | None = None
    """As the last search had them. A closed partition's must be freed."""

    def __post_init__(self) -> None:
        self._quick = QuickVectors(self.embeddings)
        self.metrics.word_vectors.set_function(self._quick.__len__)

    def quick_vector(self, lookup: Lookup, *, partly: bool = False) -> Floats | None:
        """None where it takes the model."""
        request = read_request(lookup.text, lookup.previous, lookup.language)
        if request.language is not ENGLISH:
            return None
        return self._quick.vector(request.text, lookup.owners[0].tenant, partly=partly)

    async def find_quickly(self, lookup: Lookup, vector: Floats, trigger: str) -> SearchResult:
        started = time.perf_counter()
        found = await self.rank(structs.replace(lookup, is_quick=True, explains=False), vector)
        seconds = time.perf_counter() - started
        return self._timed(found, trigger, {"queue": 0, "embed": 0, "index": seconds, "total": seconds})

    def embed(self, lookup: Lookup, priority: float) -> Embedding:
        return self.embeddings.submit(
            query_to_embed(lookup.text, lookup.previous), priority, lookup.owners[0].tenant
        )

    async def for_api(self, tenant: str, query: MemoryQuery) -> list[dict[str, Any]]:
        owners = [Owner(tenant, "project", query.project_id)] if query.project_id else []
        owners += [Owner(tenant, "user", query.user_id)] if query.user_id else []
        lookup = Lookup(
            text=query.query,
            owners=(*owners, Owner(tenant, "global")),
            limit=query.limit or self.config.search_limit or 1,
            threshold=self.config.similarity_threshold if query.threshold is None else query.threshold,
            feature=query.feature,
            strict=query.threshold is None,
            explains=False,
        )
        found = await self.query(lookup, "api")
        return [describe(hit.owner, hit.memory) | {"score": hit.score} for hit in found.hits]

    async def query(self, lookup: Lookup, trigger: str) -> SearchResult:
        """A search that a reader asks for. Each tenant's are bounded, so they can't crowd out live calls."""
        tenant = lookup.owners[0].tenant
        if self._queries[tenant] >= self.config.max_queued_searches:
            raise Overloaded("too many searches are under way (max_queued_searches)")
        self._queries[tenant] += 1
        try:
            return await self.find(lookup, self.embed(lookup, QUERY), trigger)
        finally:
            self._queries[tenant] -= 1

    async def find(self, lookup: Lookup, embedding: Embedding, trigger: str) -> SearchResult:
        is_worth_it = not embedding.result.done() and self._waiting < _MOST_READ_AHEAD
        ahead = self._read_ahead(lookup) if is_worth_it else None
        self._waiting += 1
        try:
            vector = await embedding.result
        finally:
            self._waiting -= 1
        embedded = time.perf_counter()
        found = await self.rank(lookup, vector, ahead)
        ended, started = time.perf_counter(), embedding.started or embedding.queued
        stages = {
            "queue": started - embedding.queued + embedded - embedding.finished,
            "embed": embedding.finished - started,
            "index": ended - embedded,
            "total": ended - embedding.queued,
        }
        return self._timed(found, trigger, stages)

    def _read_ahead(self, lookup: Lookup) -> IndexQuery | None:
        """Does the words' part of searching the knowledge base here, while the model runs on another core."""
        owner, rows = lookup.owners[-1], None if self._global_rows is None else self._global_rows()
        if rows is None or owner.scope != "global" or not (index := self.indexes.loaded(rows, owner.group)):
            return None
        query, own_text = query_for(index, owner, lookup)
        return IndexQuery(replace(query, reading=index.read(query)), own_text)

    def _timed(self, found: SearchResult, trigger: str, stages: dict[str, float]) -> SearchResult:
        for stage, seconds in stages.items():
            self.metrics.search_seconds[stage].observe(seconds)
            found.ms[stage] = round(seconds * 1000, 2)
        found.trigger, found.at = trigger, time.time()
        return found

    async def rank(self, lookup: Lookup, vector: Floats, ahead: IndexQuery | None = None) -> SearchResult:
        hits, near_misses = [], []
        for owner in lookup.owners:
            if owner.scope == "global":
                rows = await self.global_copy.global_rows()
                self._global_rows = weakref.ref(rows)
                found = await self._search_global(rows, owner, lookup, vector, ahead)
            else:
                found = await self.router.ask(
                    SearchOwner(owner, lookup, vector.tobytes(), self.embeddings.model)
                )
            hits += found.hits
            near_misses += found.near_misses
        hits = sorted(without_own_turn(hits, lookup), key=lambda hit: -hit.score)
        chosen = share_places(hits, lookup.limit) if lookup.occasion else hits[: lookup.limit]
        shown = {(hit.owner, hit.memory.id) for hit in chosen}
        beaten = [hit for hit in (*hits, *near_misses) if (hit.owner, hit.memory.id) not in shown]
        return SearchResult(lookup, chosen, sorted(beaten, key=lambda hit: -hit.score)[:_NEAR_MISSES])

    async def search_here(
        self, request: SearchOwner, table: MemoryTable, reembedding: Reembedding
    ) -> OwnerHits:
        vector = np.frombuffer(request.vector, np.float32)
        if request.model != self.embeddings.model:
            vector = await self.embed(request.lookup, QUERY).result
        owner, lookup, group = request.owner, request.lookup, request.owner.group
        await reembedding.make_searchable(group)
        archive = await self.indexes.archive(table.rows, group) if lookup.occasion else None
        found = await self.search_index(table.rows, owner, lookup, vector)
        if not (archive and lookup.occasion):
            return found
        reader, matches = (
            Reader(owner, lookup.feature, time.time(), lookup.occasion),
            without_own_turn(found.hits, lookup),
        )
        return _with_entries(found, select(matches, found.exactness, archive, reader, lookup, vector))

    async def _search_global(
        self, rows: ReadableRows, owner: Owner, lookup: Lookup, vector: Floats, ahead: IndexQuery | None
    ) -> OwnerHits:
        if not lookup.occasion:
            return await self.search_index(rows, owner, lookup, vector, ahead=ahead)
        entries: list[Hit] = []

        def fill_the_card(best: list[Hit]) -> bool:
            chosen = select_global(best, {}, lookup)
            if len(chosen) == lookup.limit and len(best) >= lookup.limit + _NEAR_MISSES:
                entries.extend(chosen)
            return bool(entries)

        found = await self.search_index(rows, owner, lookup, vector, fill_the_card, ahead)
        return _with_entries(found, entries or select_global(found.hits, found.exactness, lookup))

    async def search_index(
        self,
        rows: ReadableRows,
        owner: Owner,
        lookup: Lookup,
        vector: Floats,
        suffices: Callable[[list[Hit]], bool] | None = None,
        ahead: IndexQuery | None = None,
    ) -> OwnerHits:
        index = await self.indexes.load(rows, owner.group)
        if index is None:
            return OwnerHits([], [])
        is_current = ahead and ahead.query.reading and not index.has_changed(ahead.query.reading)
        query, own_text = ahead if ahead and is_current else query_for(index, owner, lookup)
        if own_text:
            own = self._quick.vector(own_text, owner.tenant, partly=True) if lookup.is_quick else None
            vector = (
                await self.embeddings.submit(own_text, URGENT, owner.tenant).result if own is None else own
            )
        return await self.indexes.search(
            rows, owner, replace(query, vector=vector, now=time.time()), suffices
        )

    async def profile_here(self, request: ReadProfile, table: MemoryTable) -> list[Hit]:
        archive = await self.indexes.archive(table.rows, request.owner.group)
        return (
            profile(archive, Reader(request.owner, request.feature, time.time(), request.occasion))
            if archive
            else []
        )

    async def load_here(self, request: LoadIndex, table: MemoryTable) -> None:
        await self.indexes.load(table.rows, request.owner.group)


def without_own_turn(hits: list[Hit], lookup: Lookup) -> list[Hit]:
    turn = lookup.without_turn
    return [
        hit for hit in hits if not turn or any((s.session_id, s.turn_id) != turn for s in hit.memory.sources)
    ]


def _with_entries(found: OwnerHits, entries: list[Hit]) -> OwnerHits:
    shown = {memory.id for entry in entries for memory in entry.memories}
    beaten = [hit for hit in found.hits if hit.memory.id not in shown]
    return OwnerHits(entries, [*beaten[:_NEAR_MISSES], *found.near_misses])
