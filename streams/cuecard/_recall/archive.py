"""One owner's memories as calls of exchanges, with what has revised what. Built once, for searches."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from cuecard._core.memory.records import Memory
from cuecard._core.secrets.steps import Steps
from cuecard._core.speech.cues import has, spoken
from cuecard._recall import revisions
from cuecard._recall.exchange import CALLER, Exchange, role_of
from cuecard._recall.segmenting import alone, exchanges_of
from cuecard._search.vectors import Floats, unpack_all

# These bound the time that building takes. An older memory is still found, as a line of its own.
_RECENT_MEMORIES = 2000
_MOST_REVISERS = 100
_BYTES_PER_MEMORY = 5500  # with what searches keep


class Archive:
    @classmethod
    def of(cls, memories: Iterable[Memory], earlier: "Archive | None" = None) -> Steps["Archive"]:
        """The calls that an `earlier` archive has unchanged aren't read again."""
        yield from (archive := cls())._build(memories, earlier)
        return archive

    def _build(self, memories: Iterable[Memory], earlier: "Archive | None") -> Steps[None]:
        ordered = sorted(memories, key=lambda memory: memory.when)
        kept = [*filter(_lasts, ordered[:-_RECENT_MEMORIES]), *ordered[-_RECENT_MEMORIES:]]
        self.pinned = [memory for memory in kept if memory.pinned]
        turns: dict[tuple[str | None, str], list[Memory]] = defaultdict(list)
        for memory in kept:
            turns[(memory.conversation, "") if role_of(memory) else (None, memory.id)].append(memory)
        known = earlier._read if earlier else {}
        self._read: dict[tuple[Memory, ...], list[Exchange]] = {}
        for said in map(tuple, turns.values()):
            read = self._read[said] = []
            for exchange in known.get(said) or (exchanges_of(said) if role_of(said[0]) else [alone(said[0])]):
                read.append(exchange)
                yield
        self.calls = [call for call in self._read.values() if call and not call[0].is_note]
        """In the order in which they began."""
        every = [exchange for call in self._read.values() for exchange in call]
        for exchange in every:
            if not exchange.is_note:  # most notes are never looked at closely
                exchange.read()
                yield
        self.exchanges = sorted((e for e in every if e.informs), key=lambda e: e.when)
        self.places = {exchange: place for place, exchange in enumerate(self.exchanges)}
        self.statements = [e for e in self.exchanges if e.told and (e.lead.dated or e.lead.key)]
        """Those that can be later than another."""
        self.told = np.array([bool(exchange.told) for exchange in self.exchanges], np.bool_)
        self._holding: dict[int, list[int]] = defaultdict(list)
        for place, exchange in enumerate(self.exchanges):
            for stem in exchange.stems:
                self._holding[stem].append(place)
            yield
        self.later_statements: dict[tuple[Exchange, ...], list[tuple[Exchange, float]]] = {}
        """For the last few threads that were a best match, how closely each later statement is related."""
        self._vectors: dict[int, Floats] = {}
        if first := next((memory.vector for memory in kept if memory.vector), None):
            self._matrix(len(first) - 1)  # here, and not in the first search
        self.nbytes = _BYTES_PER_MEMORY * len(kept)
        self._of = dict.fromkeys((memory.id for memory in kept), None) | {
            m.id: e for e in every for m in e.memories
        }
        self._later: dict[Exchange, list[Exchange]] = defaultdict(list)
        self._earlier: dict[Exchange, list[Exchange]] = defaultdict(list)
        self._revisers = list(filter(revisions.may_revise, self.exchanges))[-_MOST_REVISERS:]
        for call in self.calls:
            for place, exchange in enumerate(call):
                if revisions.is_correction(call, place):
                    self._link(exchange, revisions.corrected_in_call(call, place))
                yield
        for exchange in self._revisers:
            self._link(exchange, revisions.revised_by(exchange, self.exchanges))
            yield

    def holding(self, stem: int) -> list[int]:
        """The places in `exchanges` of those that hold it."""
        return self._holding.get(stem, [])

    def cosines(self, vector: Floats) -> Floats:
        """Of each of `exchanges`. 0 for one that isn't embedded."""
        cosines: Floats = self._matrix(len(vector)) @ vector
        return cosines

    def _matrix(self, size: int) -> Floats:
        if size not in self._vectors:
            firsts = (exchange.memories[0].vector for exchange in self.exchanges)
            packed = [vector if vector and len(vector) == size + 1 else None for vector in firsts]
            matrix = self._vectors[size] = unpack_all(packed, size)
            for row, exchange in zip(matrix, self.exchanges, strict=True):
                if not exchange.is_note and exchange.vector is not None and len(exchange.vector) == size:
                    row[:] = exchange.vector
        return self._vectors[size]

    def exchange_of(self, memory: Memory) -> Exchange | None:
        """None for a turn that tells nothing, such as a greeting."""
        return self._of[memory.id] if memory.id in self._of else alone(memory)

    def later(self, exchange: Exchange) -> list[Exchange]:
        """All that revise it, or revise those in turn. Newest first."""
        if not self._later and not self._revisers:
            return []
        found: list[Exchange] = []
        waiting = [exchange]
        if exchange.lead.id not in self._of:
            found = [new for new in self._revisers if any(revisions.revised_by(new, [exchange]))]
            waiting = list(found)
        while waiting:
            fresh = [
                new for new in self._later.get(waiting.pop(), ()) if new not in found and new is not exchange
            ]
            found += fresh
            waiting += fresh
        return sorted(found, key=lambda new: new.when, reverse=True)

    def earlier(self, exchange: Exchange) -> list[Exchange]:
        """What it revises."""
        return self._earlier.get(exchange, [])

    def _link(self, new: Exchange, revised: Iterable[Exchange]) -> None:
        for old in revised:
            if old not in self._earlier[new]:
                self._earlier[new].append(old)
                self._later[old].append(new)


def _lasts(memory: Memory) -> bool:
    return (
        memory.pinned
        or bool(memory.key)
        or (role_of(memory) == CALLER and has("lasting", spoken(memory.text)))
    )
