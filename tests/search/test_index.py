"""The index's bookkeeping, on vectors with known cosines."""

import random
import tracemalloc
from dataclasses import replace

import numpy as np
import pytest

from cuecard._search import candidates
from cuecard._search.index import Entry, MemoryIndex, Query
from cuecard._search.nearest import EXACT_LIMIT
from cuecard._search.vectors import pack, unpack

DIMENSIONS = 384
WORDS = [f"{a}{b}{c}x" for a in "bcdfghjklm" for b in "aeiou" for c in "nprstvz"]


def at_cosine(cosine):
    vector = np.zeros(DIMENSIONS, np.float32)
    vector[:2] = cosine, np.sqrt(1 - cosine**2)
    return vector


def entry(id, cosine, **fields):
    return Entry(id, "note", pack(at_cosine(cosine)), 0.0, **fields)


def index_of(entries):
    index = MemoryIndex(DIMENSIONS)
    index.add(entries)
    return index


def query(**fields):
    return replace(Query("topic", None, at_cosine(1), 20, 0.2, None, now=100.0), **fields)


def ids(index, **fields):
    return [match.id for match in index.search(query(**fields)).matches]


def test_what_a_search_keeps_follows_expiry_features_and_writes():
    index = index_of([entry("soon", 0.9, expires_at=150.0), entry("billing", 0.8, feature="billing")])
    assert [ids(index, now=now) for now in (100.0, 150.0, 149.0)] == [
        ["soon", "billing"],
        ["billing"],
        ["soon", "billing"],
    ]
    assert [ids(index, feature=f"other {n}") for n in range(9)] == [["soon"]] * 9
    index.add([entry("new", 0.7)])
    assert ids(index) == ["soon", "billing", "new"]
    index.remove(["soon"])
    assert ids(index) == ["billing", "new"]


def corpus(size):
    """Clustered vectors, in conversations, with every kind of field."""
    numbers, choices = np.random.default_rng(size), random.Random(size)
    centres = numbers.standard_normal((size // 20, DIMENSIONS), np.float32)
    vectors = centres[numbers.integers(len(centres), size=size)]
    vectors += numbers.standard_normal(vectors.shape, np.float32)
    return [
        Entry(
            f"m{number}",
            " ".join(choices.choices(WORDS, k=8)) + choices.choice(".?"),
            pack(vector) if number % 50 else None,
            at=float(number // 7),
            feature=choices.choice([None, None, None, "billing", "travel"]),
            conversation=choices.choice([None, f"call {number // 40}"]),
            speaker=choices.choice([None, "user", "Ada"]),
            expires_at=choices.choice([None] * 8 + [50.0, 150.0]),
            order=number,
        )
        for number, vector in enumerate(vectors)
    ]


def queries(entries):
    return [
        query(text=source.text[:14], vector=unpack(source.vector), feature=source.feature, limit=5)
        for source in entries[1:50]
    ]


@pytest.mark.parametrize("size", [300, 2 * EXACT_LIMIT])
def test_words_that_were_read_ahead_give_the_same_result_even_if_the_index_changes_meanwhile(size):
    entries = corpus(size)
    index = index_of(entries)
    for number, asked in enumerate(queries(entries)[:12]):
        ahead = replace(asked, reading=index.read(replace(asked, vector=np.empty(0, np.float32))))
        assert not index.has_changed(ahead.reading) and index.read(ahead) is ahead.reading
        assert index.search(ahead) == index.search(asked)
        index.add([Entry(f"new {number}", asked.text, pack(asked.vector), 0.0, order=size + number)])
        assert index.has_changed(ahead.reading)
        assert index.search(ahead) == index.search(asked)
        assert f"new {number}" in [match.id for match in index.search(ahead).matches]


@pytest.mark.parametrize("strict", [True, False])
def test_the_threshold_is_the_least_cosine(strict):
    ranking = index_of([entry("c", 0.1), entry("a", 1.0), entry("b", 0.5)]).search(query(strict=strict))
    assert [(match.id, round(match.similarity, 2)) for match in ranking.matches] == [("a", 1.0), ("b", 0.5)]
    assert 1 >= ranking.matches[0].score > ranking.matches[1].score > 0
    assert [match.id for match in ranking.near_misses] == ["c"]


def test_only_a_strict_search_wants_more_than_the_threshold():
    index = index_of([entry("weak", 0.22), entry("opposite", -0.5)])
    assert ids(index) == []
    assert ids(index, strict=False) == ["weak"]
    assert ids(index, threshold=None) == ["weak", "opposite"]


def test_removed_memories_leave_no_gaps():
    index = index_of([entry(str(number), 1 - number / 20) for number in range(10)])
    index.remove(["0", "1", "unknown"])
    assert ids(index, limit=2) == ["2", "3"]
    index.remove(["2"])
    assert ids(index, limit=5) == list("34567")
    assert ids(index, limit=20) == list("3456789")
    index.remove(list("3456789"))
    assert (len(index), ids(index)) == (0, [])
    index.add([entry("again", 0.9)])
    assert ids(index) == ["again"]


def test_the_same_id_replaces():
    index = index_of([entry("a", 0.0), replace(entry("a", 0.9), text="order 48213")])
    assert (len(index), ids(index)) == (1, ["a"])
    index.add([entry("a", 0.0)])
    assert (len(index), ids(index, text="48213")) == (1, [])


def test_a_bad_vector_changes_nothing():
    index = index_of([entry("a", 0.9)])
    with pytest.raises(ValueError, match="3 dimensions, not 384"):
        index.add([entry("a", 0.0), Entry("b", "note", pack(np.ones(3, np.float32)), 0.0)])
    assert ids(index) == ["a"]


def test_equal_scores_go_to_the_newer_memory():
    index = index_of([replace(entry(id, 0.8), at=at) for id, at in [("b", 1.0), ("c", 2.0), ("a", 1.0)]])
    assert ids(index, limit=2) == ["c", "a"]


@pytest.mark.parametrize("crowd", [5, EXACT_LIMIT + 500])
def test_filters_apply_before_ranking(crowd):
    index = index_of(
        [entry(f"other {number}", 0.99, feature="travel") for number in range(crowd)]
        + [entry(f"expired {number}", 0.99, expires_at=100.0) for number in range(crowd)]
        + [entry(f"far {number}", -0.5) for number in range(crowd)]
        + [entry("billing", 0.6, feature="billing"), entry("any", 0.5, expires_at=101.0)]
    )
    assert ids(index, feature="billing", limit=2) == ["billing", "any"]
    assert ids(index, limit=1)[0].startswith("other")


@pytest.mark.parametrize("size", [300, 2 * EXACT_LIMIT])
def test_results_do_not_depend_on_the_history_of_writes(size):
    entries = corpus(size)
    shuffled = random.Random(1).sample(entries, size)
    doomed = [replace(source, id=f"doomed {source.id}") for source in shuffled[: size // 2]]
    index = index_of(doomed + [replace(source, vector=None, text="draft") for source in shuffled[:30]])
    index.add(shuffled[100:])
    index.remove([source.id for source in doomed[20:]])
    for source in shuffled[:100]:
        index.add([source])
    index.remove([source.id for source in doomed[:20]])

    fresh = index_of(entries)
    for search in queries(entries):
        assert index.search(search) == fresh.search(search)
        assert index.search(search).matches


def test_a_large_index_finds_nearly_what_an_exact_search_does(monkeypatch):
    entries = corpus(10_000)
    index = index_of(entries)

    def found():
        return {(each.text, match.id) for each in queries(entries) for match in index.search(each).matches}

    approximate = found()
    monkeypatch.setattr(candidates, "EXACT_LIMIT", len(entries))
    exact = found()
    assert len(approximate & exact) >= 0.95 * len(exact) > 200


def test_a_large_index_finds_keywords_whatever_the_vectors_say():
    entries = corpus(2 * EXACT_LIMIT)
    assert ids(index_of([*entries, replace(entry("order", -0.9), text="ZX48213")]), text="48213") == ["order"]
    unembedded = [replace(source, vector=None, text="note", conversation=None) for source in entries]
    parcels = [Entry(str(number), "parcel", None, number, order=number) for number in range(500)]
    assert ids(index_of(unembedded + parcels), text="parcels", limit=2) == ["499", "498"]


def test_nbytes_follows_what_is_allocated():
    entries = corpus(1000)
    index_of(entries)  # fills the cache of words, which all indexes share
    tracemalloc.start()
    index = index_of(entries)
    allocated = tracemalloc.get_traced_memory()[0] + len(entries) * DIMENSIONS  # FAISS is not traced
    tracemalloc.stop()
    assert index.nbytes == pytest.approx(allocated, rel=0.15)
    index.remove([source.id for source in entries[100:]])
    assert index.nbytes < allocated / 5
