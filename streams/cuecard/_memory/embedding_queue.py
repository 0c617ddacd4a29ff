"""Embeds off the event loop: finals first, then queries, then partials, then bulk work.

A tenant that crowds the others comes after all of them, and leaves them a thread.
"""

import asyncio
import heapq
import itertools
import threading
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from time import perf_counter

from msgspec.structs import replace

from cuecard._core.memory.records import Memory
from cuecard._log.shares import NOBODY, Share, Shares
from cuecard._search.embedders import Embedder
from cuecard._search.index import text_to_embed
from cuecard._search.vectors import Floats, pack

# Priority is a head start in seconds, so that nothing waits for ever.
URGENT, QUERY, PARTIAL, BULK = 0.0, 0.05, 0.5, 1.0
_BULK_JOBS_PER_THREAD = 8


@dataclass(slots=True, eq=False)
class Embedding:
    work: Callable[[], Floats]
    priority: float
    share: Share
    result: asyncio.Future[Floats]
    queued: float = field(default_factory=perf_counter)
    started: float | None = None
    finished: float = 0


class EmbeddingQueue:
    def __init__(self, embedder: Embedder, threads: int, shares: Shares) -> None:
        self.model = embedder.name
        self.dimensions = embedder.dimensions
        self.shares = shares
        self.waiting = 0
        self.urgent: Counter[str] = Counter()
        """By tenant."""
        self.embedder = embedder
        self._queues: dict[Share, list[tuple[float, int, Embedding]]] = {}
        self._changed, self._closed = threading.Condition(), False
        self._open_to_crowding = max(1, threads - 1)
        self._tickets = itertools.count()
        self._threads = [
            threading.Thread(target=self._work, name="embed", daemon=True) for _ in range(threads)
        ]
        for thread in self._threads:
            thread.start()

    def submit(self, text: str, priority: float, tenant: str = NOBODY) -> Embedding:
        """Cancelling the job's result takes it out of the queue."""
        return self.run(lambda: self.embedder.embed([text])[0], priority, tenant)

    def run(self, work: Callable[[], Floats], priority: float, tenant: str = NOBODY) -> Embedding:
        job = Embedding(work, priority, self.shares.of(tenant), asyncio.get_running_loop().create_future())
        self._count(job, +1)
        job.result.add_done_callback(lambda _: self._count(job, -1))
        with self._changed:
            queue = self._queues.setdefault(job.share, [])
            heapq.heappush(queue, (job.queued + priority, next(self._tickets), job))
            self._changed.notify()
        return job

    async def with_vectors(self, memories: Sequence[Memory], tenant: str = NOBODY) -> list[Memory]:
        embedded, at_once = list(memories), _BULK_JOBS_PER_THREAD * len(self._threads)
        missing = [i for i, m in enumerate(memories) if m.vector is None or m.model != self.model]
        waiting, share = iter(missing), self.shares.of(tenant)
        # With every core embedding, the event loop and the broker would wait for one as each call ends.
        beside_calls = share.slots("embedding beside calls", max(1, len(self._threads) - 1))

        # One text a job, so that a caller's final never waits behind more than one.
        async def drain() -> None:
            for i in waiting:
                slots = beside_calls if self.shares.has_live_calls else share.slots("embedding", at_once)
                async with slots:
                    text = text_to_embed(memories[i].searched_text, memories[i].speaker)
                    vector = await self.submit(text, BULK, tenant).result
                embedded[i] = replace(memories[i], vector=pack(vector), model=self.model)

        await asyncio.gather(*(drain() for _ in range(min(len(missing), at_once))))
        return embedded

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()
        for thread in self._threads:
            thread.join(timeout=1)

    def _count(self, job: Embedding, change: int) -> None:
        self.waiting += change
        if job.priority == URGENT:
            self.urgent[job.share.tenant] += change
            if not self.urgent[job.share.tenant]:
                del self.urgent[job.share.tenant]

    def _work(self) -> None:
        crowding = False
        while True:
            with self._changed:
                self._open_to_crowding += crowding
                while not self._closed and (job := self._next()) is None:
                    self._changed.wait()
                if self._closed or job is None:
                    return
                self._open_to_crowding -= (crowding := job.share.crowds)
                if self._queues:
                    self._changed.notify()
            if not job.result.done():
                self._embed(job)

    def _next(self) -> Embedding | None:
        share = min(
            (share for share in self._queues if self._open_to_crowding > 0 or not share.crowds),
            key=lambda share: (share.crowds and share.used, self._queues[share][0]),
            default=None,
        )
        if share is None:
            return None
        job = heapq.heappop(self._queues[share])[2]
        if not self._queues[share]:
            del self._queues[share]
        return job

    def _embed(self, job: Embedding) -> None:
        job.started = perf_counter()
        outcome: Floats | Exception
        try:
            outcome = job.work()
        except Exception as error:  # handed to whoever waits for the job
            outcome = error
        job.finished = perf_counter()
        if not (loop := job.result.get_loop()).is_closed():
            loop.call_soon_threadsafe(_deliver, job, outcome, job.finished - job.started)


def _deliver(job: Embedding, outcome: Floats | Exception, seconds: float) -> None:
    job.share.charge(seconds)
    if job.result.done():
        return
    if isinstance(outcome, Exception):
        job.result.set_exception(outcome)
    else:
        job.result.set_result(outcome)
