"""Query vectors for unfinished speech, from word vectors that are learnt as they are first needed."""

import asyncio
from dataclasses import dataclass, field
from functools import partial

from cuecard._memory.embedding_queue import BULK, EmbeddingQueue
from cuecard._search.vectors import Floats
from cuecard._search.word_vectors import SAMPLE, WordVectors, says_most

_MOST_TENANTS = 256
_MOST_WANTED = 256


@dataclass(slots=True)
class _Vocabulary:
    """Each tenant has its own, or the speed of a search would tell what another's callers have said."""

    known: bytearray
    wanted: set[int] = field(default_factory=set)
    is_learning: bool = False


class QuickVectors:
    def __init__(self, embeddings: EmbeddingQueue) -> None:
        self._embeddings = embeddings
        self._words = WordVectors.of(embeddings.embedder)
        self._sample: dict[int, Floats] = {}
        self._tenants: dict[str, _Vocabulary] = {}

    def __len__(self) -> int:
        return sum(each.known.count(1) for each in self._tenants.values())

    def vector(self, text: str, tenant: str, *, partly: bool = False) -> Floats | None:
        """None until all its pieces are known, or with `partly` those that say most. It never waits."""
        if (words := self._words) is None:
            return None
        own = self._tenants.pop(tenant) if tenant in self._tenants else _Vocabulary(bytearray(len(words)))
        self._tenants[tenant] = own
        if len(self._tenants) > _MOST_TENANTS:
            self._tenants.pop(next(iter(self._tenants))).wanted.clear()
        pieces = words.pieces(text)
        known = [piece for piece in pieces if own.known[piece]]
        if len(known) < len(pieces):
            if len(own.wanted) < _MOST_WANTED:
                own.wanted.update(set(pieces).difference(known))
            if not own.is_learning:
                self._learn(words, own, tenant)
            if not (partly and says_most(known, pieces)):
                return None
        return words.vector(known) if known else None

    def _learn(self, words: WordVectors, own: _Vocabulary, tenant: str) -> None:
        """One piece a job, so that a final never waits behind more."""
        own.is_learning = bool(own.wanted)
        if own.wanted:
            piece = min(own.wanted if words.is_ready else set(SAMPLE) - self._sample.keys())
            job = self._embeddings.run(partial(words.measure, piece), BULK, tenant)
            job.result.add_done_callback(partial(self._measured, words, own, tenant, piece))

    def _measured(
        self, words: WordVectors, own: _Vocabulary, tenant: str, piece: int, result: asyncio.Future[Floats]
    ) -> None:
        own.is_learning = False  # after a failure, which the loop logs, the next search tries again
        if words.is_ready:
            words.keep(piece, result.result())
            own.known[piece] = 1
            own.wanted.discard(piece)
        else:
            self._sample[piece] = result.result()
            if len(self._sample) == len(SAMPLE):
                words.prepare([self._sample[each] for each in SAMPLE])
        self._learn(words, own, tenant)
