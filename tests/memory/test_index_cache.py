import asyncio

import numpy as np

from cuecard._core.memory.erasure import memory_subject
from cuecard._core.memory.records import Memory, Owner, Source, Write
from cuecard._core.secrets.masking import Masker
from cuecard._log import shares
from cuecard._log.shares import Shares
from cuecard._memory.index_cache import IndexCache
from cuecard._memory.table import MemoryTable
from cuecard._search.index import Query
from cuecard._search.phrasing import read_request
from cuecard._search.sounds import sound
from cuecard._search.terms import term
from cuecard._search.variants import _sounds_of
from cuecard._telemetry.metrics import Metrics
from cuecard.pipeline._store.rows import TopicRows

ADA = Owner("default", "user", "ada")


def write(*names, owner=ADA):
    memories = (
        Memory(name, f"A {name}", "is", 1, False, (Source("api", 0),), expires_at=9) for name in names
    )
    return Write(owner, tuple(memories))


async def test_an_index_leaves_with_its_last_memory_and_comes_back_with_the_next():
    rows, indexes = (
        TopicRows(),
        IndexCache("model", 8, most_bytes=2**20, masker=Masker(), shares=Shares(Metrics())),
    )
    table = MemoryTable(rows, None, indexes)
    table.write(write("parcel", "refund"), 1)
    await indexes.load(rows, ADA.group)
    table.write(write("invoice"), 2)
    table.erase(memory_subject(ADA.group, "parcel"), 3)
    table.expire(ADA.group, "refund", 10)
    assert indexes.holds(rows, ADA.group)

    table.expire(ADA.group, "invoice", 10)
    assert (indexes.holds(rows, ADA.group), indexes.nbytes) == (False, 0)
    table.write(write("booking"), 11)
    assert len(await indexes.load(rows, ADA.group)) == 1


async def test_a_memory_that_a_search_has_read_is_counted_and_is_not_kept_past_a_change():
    rows, indexes = TopicRows(), IndexCache("model", 8, 2**20, Masker(), Shares(Metrics()))
    table, query = (
        MemoryTable(rows, None, indexes),
        Query("a", None, np.ones(8, np.float32), 9, None, None, 0),
    )

    async def found():
        return {hit.memory.text for hit in (await indexes.search(rows, ADA, query)).hits}

    table.write(write("parcel", "refund"), 1)
    await indexes.load(rows, ADA.group)
    unsearched = indexes.nbytes
    assert await found() == {"A parcel", "A refund"} and indexes.nbytes > unsearched + 1000
    table.write(Write(ADA, (Memory("parcel", "Rewritten", "is", 2, False, (Source("api", 0),)),)), 2)
    table.erase(memory_subject(ADA.group, "refund"), 3)
    assert not indexes._slots[rows, ADA.group].recent.memories
    assert await found() == {"Rewritten"}


async def test_the_tenant_with_the_most_in_the_cache_loses_its_oldest_first():
    rows, indexes = TopicRows(), IndexCache("model", 8, 2**20, Masker(), Shares(Metrics()))
    table, noisy = MemoryTable(rows, None, indexes), [Owner("noisy", "user", str(n)) for n in range(9)]
    for owner in (ADA, *noisy):
        table.write(write("parcel", owner=owner), 1)
        await indexes.load(rows, owner.group)
        if owner is ADA:
            indexes._most_bytes = 4.5 * indexes.nbytes
    assert [owner for owner in (ADA, *noisy) if indexes.holds(rows, owner.group)] == [ADA, *noisy[-3:]]


def words_kept():
    return [cache.cache_info().currsize for cache in (term, sound, _sounds_of, read_request)]


async def test_an_erasure_leaves_no_word_that_was_stored_or_sought():
    rows, indexes = TopicRows(), IndexCache("model", 8, 2**20, Masker(), Shares(Metrics()))
    table = MemoryTable(rows, None, indexes)
    table.write(write("Zorblatt"), 1)
    await indexes.search(rows, ADA, Query("is it Zorblatt", None, np.ones(8, np.float32), 9, None, None, 0))
    assert all(words_kept())
    table.erase(ADA.group, 2)
    assert not any(words_kept())


async def test_an_index_that_was_half_built_at_an_erasure_leaves_no_word_either(monkeypatch):
    monkeypatch.setattr(shares, "_STEP_S", 0)
    rows, indexes = TopicRows(), IndexCache("model", 8, 2**20, Masker(), Shares(Metrics()))
    table = MemoryTable(rows, None, indexes)
    table.write(write(*(f"Zorblatt {n}" for n in range(100))), 1)
    term.cache_clear()
    query = Query("a", None, np.ones(8, np.float32), 9, None, None, 0)
    searching = asyncio.create_task(indexes.search(rows, ADA, query))
    while not term.cache_info().currsize:
        await asyncio.sleep(0)
    table.erase(ADA.group, 2)
    assert not (await searching).hits
    assert not any(words_kept())
