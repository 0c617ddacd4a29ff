"""Tries one memory against a card's search, where its owner's memories are, by the search's own rules."""

import math
import time
from dataclasses import replace

from msgspec import structs

from cuecard._core.memory import erasure
from cuecard._core.memory.records import Hit, Memory
from cuecard._core.memory.rows import get_memory, successor_of
from cuecard._core.rows import ReadableRows
from cuecard._core.session.effects import Lookup
from cuecard._core.session.why_not import Held, Trial
from cuecard._log.staged_rows import scan_paced
from cuecard._memory.embedding_queue import QUERY
from cuecard._memory.index_cache import OwnerHits
from cuecard._memory.search import MemorySearch, without_own_turn
from cuecard._memory.table import MemoryTable, OwnerRequest
from cuecard._recall.entries import Reader
from cuecard._recall.exchange import Exchange
from cuecard._recall.look_alikes import look_alikes
from cuecard._recall.past_calls import has_lapsed
from cuecard._recall.relevance import Question
from cuecard._recall.repeats import repeats, rewords
from cuecard._recall.segmenting import alone
from cuecard._recall.selection import select, select_global
from cuecard._search.phrasing import read_request
from cuecard._search.vectors import Floats, unpack

_MOST_MATCHES = 200


class FindMemory(OwnerRequest[Held]):
    reply, slow_s = Held, 30
    id: str


class TryMemory(OwnerRequest[Trial | None]):
    """None if the memory has gone."""

    reply, slow_s = Trial | None, 30
    id: str
    lookup: Lookup
    shown: list[str]
    """Those of this owner's memories that are on the card."""


async def find_here(request: FindMemory, table: MemoryTable) -> Held:
    rows, owner, group = table.rows, request.owner, request.owner.group
    if memory := get_memory(rows, group, request.id):
        return Held(owner, structs.replace(memory, vector=None))
    if erasure.cutoff(rows, erasure.memory_subject(group, request.id)):
        return Held(owner, is_erased=True)
    # An id that its writer didn't choose is the fingerprint, which is all that a key remembers.
    scanned = await scan_paced(rows, group)
    holder = await table.shares.in_thread(owner.tenant, lambda: successor_of(scanned, request.id))
    successor = get_memory(rows, group, holder) if holder else None
    return Held(owner, successor=successor.bare if successor else None)


async def try_here(request: TryMemory, table: MemoryTable, search: MemorySearch) -> Trial | None:
    return await try_in(table.rows, request, search)


async def try_in(rows: ReadableRows, request: TryMemory, search: MemorySearch) -> Trial | None:
    owner, lookup = request.owner, request.lookup
    vector = await search.embed(lookup, QUERY).result
    archive = None if owner.scope == "global" else await search.indexes.archive(rows, owner.group)
    if (memory := get_memory(rows, owner.group, request.id)) is None:
        return None
    exchange_of = archive.exchange_of if archive else alone
    exchange = exchange_of(memory)
    turns = {memory.id, *(each.id for each in exchange.memories)} if exchange else {memory.id}

    async def matching(**relaxed: object) -> OwnerHits:
        wide = structs.replace(lookup, limit=_MOST_MATCHES, explains=False, **relaxed)
        return await search.search_index(rows, owner, wide, vector)

    def own(found: OwnerHits) -> list[Hit]:
        return [hit for hit in found.hits if hit.memory.id in turns]

    found, subjectless = await matching(), await matching(occasion=None)
    ungated = await matching(occasion=None, strict=False)
    everything = await matching(occasion=None, strict=False, threshold=-1)
    similarity = max((hit.similarity for hit in own(everything)), default=_cosine(memory, vector, search))
    passes = bool(own(ungated)) or similarity >= lookup.threshold
    is_crowded_out = passes and len(found.hits) >= _MOST_MATCHES and not own(found)
    trial = Trial(
        similarity,
        matches=bool(own(found)) or is_crowded_out,
        matches_without_subject=bool(own(subjectless)),
        passes_threshold=passes,
        is_small_talk=read_request(lookup.text, lookup.previous, lookup.language).small_talk,
        is_own_turn=not without_own_turn([Hit(owner, memory, 0, 0)], lookup),
        tells_nothing=archive is not None and not _is_quoted(memory, exchange),
    )
    if exchange is None:
        return trial
    held = (get_memory(rows, owner.group, each) for each in request.shown)
    shown = [each for each in map(exchange_of, filter(None, held)) if each]
    same = (other for other in shown if other is exchange or _says_again(exchange, other, bool(archive)))
    rivals = [(each, hit) for hit in found.hits if (each := exchange_of(hit.memory))]
    named = [each for each, hit in rivals if found.exactness.get(hit.memory.id) == 1]
    words = Question.of(lookup.text, lookup.previous, lookup.language).words
    is_named = any(found.exactness.get(each) == 1 for each in turns)
    trial = structs.replace(
        trial,
        repeated=next((_words(other) for other in same), None) if trial.matches else None,
        is_look_alike=bool(rivals and not is_named and look_alikes(rivals[0][0], [exchange], words, named)),
    )
    if archive is None or lookup.occasion is None:
        is_chosen = is_crowded_out or bool(select_global(own(found), found.exactness, lookup))
        return structs.replace(trial, is_chosen_alone=is_chosen)

    reader = Reader(owner, lookup.feature, time.time(), lookup.occasion)
    chosen = select(own(found), found.exactness, archive, reader, lookup, vector)
    later = list(filter(reader.may_see, archive.later(exchange)))
    revision = next((new for new in later if new in shown), next(iter(later), None))
    features = (quote.memory.feature for quote in exchange.quotes)
    is_filtered = not replace(reader, now=-math.inf).may_see(exchange)
    return structs.replace(
        trial,
        feature=next(each for each in features if each and each != lookup.feature) if is_filtered else None,
        has_expired_turn=not replace(reader, feature=None).may_see(exchange),
        revision=_words(revision) if revision else None,
        is_revision_shown=revision in shown,
        is_chosen_alone=is_crowded_out or any(m.id in turns for hit in chosen for m in hit.memories),
        has_lapsed=has_lapsed(exchange, reader),
    )


def _is_quoted(memory: Memory, exchange: Exchange | None) -> bool:
    return bool(exchange and exchange.informs and any(q.memory.id == memory.id for q in exchange.quotes))


def _says_again(exchange: Exchange, other: Exchange, is_own: bool) -> bool:
    return repeats(exchange, other) or (is_own and rewords(exchange, other))


def _words(exchange: Exchange) -> str:
    return " ".join(quote.text for quote in exchange.quotes)


def _cosine(memory: Memory, vector: Floats, search: MemorySearch) -> float:
    """For one that is too far down a large index to be scored."""
    is_embedded = memory.vector and memory.model == search.embeddings.model
    return float(unpack(memory.vector) @ vector) if memory.vector and is_embedded else 0
