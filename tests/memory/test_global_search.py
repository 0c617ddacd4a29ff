"""A card reads only as many of the knowledge base's matches as it needs, and is the same for it."""

import asyncio
from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from cuecard._core.memory.records import Memory, Owner, Source, Write
from cuecard._core.secrets.masking import Masker
from cuecard._core.session.effects import Lookup, Occasion
from cuecard._log.shares import Shares
from cuecard._memory import index_cache
from cuecard._memory.embedding_queue import Embedding
from cuecard._memory.search import MemorySearch
from cuecard._memory.table import MemoryTable
from cuecard._search.keywords import KeywordIndex
from cuecard._telemetry.metrics import Metrics
from cuecard.pipeline._store.rows import TopicRows

GLOBAL = Owner("default", "global")
GOODS = ["kettles", "boots", "lamps", "sofas", "tents", "watches", "drills", "pianos", "rugs", "kites"]
VECTOR = np.ones(8, np.float32)
DISTINCT = [f"Refunds cover {each}" for each in GOODS]


def knowing(texts):
    rows, metrics = TopicRows(), Metrics()
    indexes = index_cache.IndexCache("model", 8, 2**20, Masker(), Shares(metrics))
    memories = (Memory(str(n), text, "is", -n, False, (Source("api", 1),)) for n, text in enumerate(texts))
    (table := MemoryTable(rows, None, indexes)).write(Write(GLOBAL, tuple(memories)), 1)

    async def global_rows():
        return rows

    embeddings = SimpleNamespace(embedder=SimpleNamespace(name="model"))
    search = MemorySearch(None, metrics, embeddings, indexes, None, SimpleNamespace(global_rows=global_rows))
    return search, table


def for_a_card(words, limit):
    return Lookup(words, (GLOBAL,), limit, None, occasion=Occasion("call", date(2026, 1, 1), None))


async def searched(texts, words, limit):
    """The card's entries and near misses, and how many memories were read for them."""
    search, table = knowing(texts)
    found = await search.rank(for_a_card(words, limit), VECTOR)
    return found.hits, found.near_misses, len(search.indexes._slots[table.rows, GLOBAL.group].recent.memories)


@pytest.mark.parametrize(
    ("texts", "words", "limit", "reads_all"),
    [
        (DISTINCT, "refunds", 3, False),
        (DISTINCT, "refunds", 5, True),
        ([DISTINCT[0]] * 6 + DISTINCT, "refunds", 3, True),
        ([*DISTINCT, "Refunds cover model ZX48213"], "refunds for ZX48213", 3, True),
    ],
    ids=["enough", "a longer card", "repeats", "an identifier"],
)
async def test_the_rest_are_read_only_if_they_could_change_the_card(
    texts, words, limit, reads_all, monkeypatch
):
    hits, near_misses, read = await searched(texts, words, limit)
    assert len(hits) == limit and (read == len(texts)) == reads_all
    monkeypatch.setattr(index_cache, "_READ_FIRST", len(texts))
    assert await searched(texts, words, limit) == (hits, near_misses, len(texts))


@pytest.mark.parametrize("is_written", [False, True])
async def test_words_are_looked_up_while_the_model_runs_and_again_after_a_write(is_written, monkeypatch):
    (search, table), lookup = knowing(DISTINCT), for_a_card("refunds for canoes", 3)
    await search.rank(lookup, VECTOR)
    looked_up, look_up = [], KeywordIndex.look_up
    monkeypatch.setattr(KeywordIndex, "look_up", lambda *given: looked_up.append(1) or look_up(*given))
    embedding = Embedding(None, 0, None, asyncio.get_running_loop().create_future())
    finding = asyncio.create_task(search.find(lookup, embedding, "user"))
    await asyncio.sleep(0)
    assert len(looked_up) == 1
    if is_written:
        canoes = Memory("new", "Refunds cover canoes", "is", 0, False, (Source("api", 2),))
        table.write(Write(GLOBAL, (canoes,)), 2)
    embedding.result.set_result(VECTOR)
    hits = (await finding).hits
    assert len(looked_up) == 1 + is_written and (hits[0].memory.id == "new") == is_written
    assert hits == (await search.rank(lookup, VECTOR)).hits


async def test_a_long_queue_for_the_model_is_not_all_read_ahead(monkeypatch):
    (search, _), lookup = knowing(DISTINCT), for_a_card("refunds", 3)
    await search.rank(lookup, VECTOR)
    looked_up, look_up = [], KeywordIndex.look_up
    monkeypatch.setattr(KeywordIndex, "look_up", lambda *given: looked_up.append(1) or look_up(*given))
    for _ in range(2):  # cancelled searches give their places back
        looked_up.clear()
        queue = [Embedding(None, 0, None, asyncio.get_running_loop().create_future()) for _ in range(50)]
        finding = [asyncio.create_task(search.find(lookup, each, "user")) for each in queue]
        await asyncio.sleep(0)
        assert len(looked_up) == 4
        for each in queue:
            each.result.cancel()
        await asyncio.wait(finding)
