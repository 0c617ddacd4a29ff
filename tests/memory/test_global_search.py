"""A card reads only as many of the knowledge base's matches as it needs, and is the same for it."""

from datetime import date
from types import SimpleNamespace

import numpy as np
import pytest

from cuecard._core.memory.records import Memory, Owner, Source, Write
from cuecard._core.secrets.masking import Masker
from cuecard._core.session.effects import Lookup, Occasion
from cuecard._log.shares import Shares
from cuecard._memory import index_cache
from cuecard._memory.search import MemorySearch
from cuecard._memory.table import MemoryTable
from cuecard._telemetry.metrics import Metrics
from cuecard.pipeline._store.rows import TopicRows

GLOBAL = Owner("default", "global")
GOODS = ["kettles", "boots", "lamps", "sofas", "tents", "watches", "drills", "pianos", "rugs", "kites"]
DISTINCT = [f"Refunds cover {each}" for each in GOODS]


async def searched(texts, words, limit):
    """The card's entries and near misses, and how many memories were read for them."""
    rows, metrics = TopicRows(), Metrics()
    indexes = index_cache.IndexCache("model", 8, 2**20, Masker(), Shares(metrics))
    memories = (Memory(str(n), text, "is", -n, False, (Source("api", 1),)) for n, text in enumerate(texts))
    MemoryTable(rows, None, indexes).write(Write(GLOBAL, tuple(memories)), 1)

    async def global_rows():
        return rows

    embeddings = SimpleNamespace(embedder=SimpleNamespace(name="model"))
    search = MemorySearch(None, metrics, embeddings, indexes, None, SimpleNamespace(global_rows=global_rows))
    lookup = Lookup(words, (GLOBAL,), limit, None, occasion=Occasion("call", date(2026, 1, 1), None))
    found = await search.rank(lookup, np.ones(8, np.float32))
    return found.hits, found.near_misses, len(indexes._slots[rows, GLOBAL.group].recent.memories)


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
