"""Searches for speech and the profile, from the step's request to the result that goes back into it."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from cuecard._core.errors import Unavailable
from cuecard._core.memory.records import Owner
from cuecard._core.rows import ReadableRows
from cuecard._core.session import searching
from cuecard._core.session.effects import LoadProfile, Search
from cuecard._core.session.inputs import ProfileRead, SearchAnswered, SearchPreviewed
from cuecard._log.shares import Pace, Shares
from cuecard._log.tasks import Channel, Tasks
from cuecard._memory.embedding_queue import PARTIAL, URGENT, Embedding
from cuecard._memory.search import LoadIndex, MemorySearch, ReadProfile
from cuecard._memory.search_result import SearchResult, standing
from cuecard._search.vectors import Floats
from cuecard._sessions.live_session import Deliver, LiveSession
from cuecard._sessions.load_shedding import PartialSearchQueue
from cuecard._telemetry.logs import Trace

_RETRY_SEARCH_S = 0.25
_PREVIEW_S = 0.02  # enough to ask another worker, and not to load an index


@dataclass
class Prefetcher:
    search: MemorySearch
    partials: PartialSearchQueue
    channel: Channel
    rows: ReadableRows
    tasks: Tasks
    trace: Trace

    def request(self, live: LiveSession, search: Search, deliver: Deliver) -> None:
        """A speaker has one place in each queue, so a noisy session can't crowd it."""
        key = (live, search.speaker)
        if key in self.partials:
            self.search.metrics.searches["shed"].inc()
        if search.may_wait:
            self.partials.offer(key, partial(self._start, live, search, deliver), live.key[0])
        else:
            self.partials.withdraw(key)
            self._start(live, search, deliver)

    def abandon(self, live: LiveSession) -> None:
        for speaker in live.session.prefetch:
            self.partials.withdraw((live, speaker))

    async def preview(self, live: LiveSession, deliver: Deliver) -> None:
        """For a reader who waits no longer: quick results for the words that the model is still on."""
        previews = []
        for speaker, side in live.session.prefetch.items():
            if side.wanted and side.sent > max(side.answered, side.previewed) and not live.gone:
                lookup = searching.lookup(live.session, side.wanted, live.session.settings.search_limit)
                if (vector := self.search.quick_vector(lookup, partly=True)) is not None:
                    work = (self._preview, live, Search(speaker, side.sent, lookup, True, False), vector)
                    previews.append(self.tasks.start(self._shares.run(live.key[0], "live", *work, deliver)))
        if previews:
            try:
                await asyncio.wait(previews, timeout=_PREVIEW_S)
            finally:
                for each in previews:
                    each.cancel()

    async def _preview(self, live: LiveSession, search: Search, vector: Floats, deliver: Deliver) -> None:
        with contextlib.suppress(Unavailable):
            found = await self.search.find_quickly(search.lookup, vector, search.speaker)
            found, side = found.for_session(self.rows), live.session.prefetch[search.speaker]
            if search.request > max(side.answered, side.previewed) and not live.gone:
                live.log_search(found)
                deliver(live, SearchPreviewed(search.speaker, search.request, found.hits))

    def load_profile(self, live: LiveSession, load: LoadProfile, deliver: Deliver) -> None:
        self.channel(self.tasks.job(partial(self._load_profile, live, load, deliver)))

    async def _load_profile(self, live: LiveSession, load: LoadProfile, deliver: Deliver) -> None:
        while not live.gone and live.session.profile.sent == load.request:
            try:
                entries = await self.search.router.ask(ReadProfile(load.owner, load.feature, load.occasion))
                return deliver(live, ProfileRead(load.request, standing(self.rows, entries)))
            except Unavailable:
                await asyncio.sleep(_RETRY_SEARCH_S)
            except Exception:
                deliver(live, ProfileRead(load.request, []))  # or every read would wait for it
                raise
        return None

    async def preload(self, owners: Iterable[Owner]) -> None:
        with contextlib.suppress(Unavailable):
            for owner in owners:
                await self.search.router.ask(LoadIndex(owner))

    @property
    def _shares(self) -> Shares:
        return self.search.embeddings.shares

    def _start(self, live: LiveSession, search: Search, deliver: Deliver) -> asyncio.Future[Floats] | None:
        """Returns the model's run, if it takes one."""
        if search.request <= live.session.prefetch[search.speaker].answered:
            return None
        urgent, queued = search.urgent, live.embedding.get(search.speaker)
        if queued and queued.started is None and queued.result.cancel():
            del live.embedding[search.speaker]
            self.search.metrics.searches["shed"].inc()
            urgent |= queued.priority == URGENT  # whoever waited for that one now waits for this
        vector = self.search.quick_vector(search.lookup) if search.may_wait and not urgent else None
        if search.may_wait:
            self.search.metrics.partial_searches["model" if vector is None else "words"].inc()
        embedding = None
        if vector is None:
            embedding = self.search.embed(search.lookup, URGENT if urgent else PARTIAL)
            live.embedding[search.speaker] = embedding
            find = partial(self.search.find, search.lookup, embedding, search.speaker)
        else:
            find = partial(self.search.find_quickly, search.lookup, vector, search.speaker)
        pace: Pace = "live" if urgent else "patient"
        run = partial(self._shares.run, live.key[0], pace)
        self.channel(self.tasks.job(partial(run, self._search, live, search, find, embedding, deliver)))
        return embedding.result if embedding else None

    async def _search(
        self,
        live: LiveSession,
        search: Search,
        find: Callable[[], Awaitable[SearchResult]],
        embedding: Embedding | None,
        deliver: Deliver,
    ) -> None:
        outcomes, side = self.search.metrics.searches, live.session.prefetch[search.speaker]
        while True:
            try:
                found = await find()
                break
            except Unavailable:
                outcomes["retried"].inc()
                await asyncio.sleep(_RETRY_SEARCH_S)
                if live.gone or side.sent != search.request:
                    return
            except Exception:
                # Otherwise every read would wait for a result that will never come.
                deliver(live, SearchAnswered(search.speaker, search.request, []))
                raise
        if embedding and live.embedding.get(search.speaker) is embedding:
            del live.embedding[search.speaker]
        found = found.for_session(self.rows)
        outdated = search.request <= side.answered
        outcomes["outdated" if outdated else "hit" if found.hits else "empty"].inc()
        self.trace(live.key[1], "search result", hits=len(found.hits), ms=found.ms, outdated=outdated)
        if not outdated and not live.gone:
            live.log_search(found)
            deliver(live, SearchAnswered(search.speaker, search.request, found.hits, found.lookup.is_quick))
