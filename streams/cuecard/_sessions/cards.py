"""Reading a card: from the cache if it can be, and otherwise after a bounded wait for searches."""

import asyncio
import time
from itertools import chain, zip_longest

from cuecard._core.calls.recorder import Served, keeps
from cuecard._core.digest import digest
from cuecard._core.errors import NotFound, Overloaded, Unavailable
from cuecard._core.session import card, searching
from cuecard._core.session.effects import Lookup
from cuecard._core.session.inputs import CardWanted, Used
from cuecard._core.session.prefetch import Prefetch
from cuecard._core.session.profile import Profile
from cuecard._core.session.state import Session
from cuecard._memory.search import MemorySearch
from cuecard._memory.search_result import SearchResult
from cuecard._sessions.live_session import LiveSession
from cuecard._sessions.reads import find
from cuecard._sessions.requests import Json, ReadCard
from cuecard._sessions.table import SessionTable

_CACHED_CARDS = 8


async def read_card(request: ReadCard, table: SessionTable, search: MemorySearch) -> Json:
    live = await find(request.ref, table)
    if request.as_tool:
        table.step(live, Used("getContext"))
        table.recorder.note_tool(
            live.session, "getContext", {"query": request.options.query}, table.progress.clock.now()
        )
    # A card is recorded as it is made, and a tool's has to be each time.
    is_fresh = request.as_tool and keeps(live.session)
    answer, waited = None if is_fresh else live.cards.get(request.options), False
    if answer is None:
        answer, waited = await _compose(request, live, table, search)
    state = "pending" if answer["pending"] else "waited" if waited else "fresh"
    search.metrics.card_reads[state].inc()
    table.trace(request.ref.id, "card read", memories=len(answer["memories"]), state=state)
    return answer


async def _compose(
    request: ReadCard, live: LiveSession, table: SessionTable, search: MemorySearch
) -> tuple[Json, bool]:
    """The answer, and whether it had to wait."""
    session, options = _open(live), request.options
    route, settings = card.route(options.query, options.include), session.settings
    limit = settings.search_limit if options.memory_limit is None else options.memory_limit
    # Only search_limit memories are prefetched; more take a search of their own.
    deeper = session.prefetch["user"].wanted if route.prefetched and limit > settings.search_limit else None
    lookups = [searching.lookup(session, query, limit) for query in (route.search, deeper) if query and limit]
    waited = bool(lookups) or _is_pending(session, route)
    deadline = time.monotonic() + request.wait_ms / 1000
    searches = [asyncio.create_task(_search(lookup, live, table, search)) for lookup in lookups]
    try:
        if _is_pending(session, route):
            await _await_prefetch(live, table, route, deadline)
        if searches:
            await asyncio.wait(searches, timeout=max(0, deadline - time.monotonic()))
        results = [each.result() if each.done() else None for each in searches]
    finally:
        for each in searches:
            each.cancel()
    if live.gone:
        return await _compose(request, await find(request.ref, table), table, search)
    _open(live)

    held = card.prefetched_hits(session) if route.prefetched else []
    if deeper and results and results[-1] is not None:
        held = [*results[-1].hits, *held]
    asked = results[0].hits if route.search and results and results[0] else []
    hits = card.first_distinct(filter(None, chain(*zip_longest(asked, held))), limit)
    pending = None in results or _is_pending(session, route)
    layout = card.lay_out(session, hits, route.sections, options.form)
    text, shown = card.text_of(layout), card.hits_in(layout, "memories")
    if keeps(session):
        behind = [*(live.latest_searches() if route.prefetched else ()), *filter(None, results)]
        found = [*asked, *held, *(session.profile.entries if "profile" in route.sections else ())]
        served = Served("tool" if request.as_tool else "read", layout, found, behind, pending)
        table.recorder.note_card(session, served, table.progress.clock.now())
    answer = {
        "text": text,
        "memories": [hit.found() for hit in shown],
        "pending": pending,
        "version": digest(text),
    }
    if not lookups and not pending and len(live.cards) < _CACHED_CARDS:
        live.cards[options] = answer
    return answer, waited


def _is_pending(session: Session, route: card.Route) -> bool:
    searching = route.prefetched and any(side.pending for side in session.prefetch.values())
    return searching or ("profile" in route.sections and session.profile.pending)


async def _await_prefetch(live: LiveSession, table: SessionTable, route: card.Route, deadline: float) -> None:
    """For what has been asked so far. Later speech doesn't prolong the wait."""
    if route.prefetched:
        table.step(live, CardWanted())
    session = live.session
    parts: list[Prefetch | Profile] = [*session.prefetch.values()] if route.prefetched else []
    awaited = [(part, part.sent) for part in parts + [session.profile] * ("profile" in route.sections)]
    while (
        not live.gone and any(part.answered < sent for part, sent in awaited) and time.monotonic() < deadline
    ):
        await table.changed(live.key, deadline)
    if route.prefetched:
        await table.effects.prefetcher.preview(live, table.step)


async def _search(
    lookup: Lookup, live: LiveSession, table: SessionTable, search: MemorySearch
) -> SearchResult | None:
    try:
        found = (await search.query(lookup, "query")).for_session(table.rows)
    except (Unavailable, Overloaded):
        return None
    live.log_search(found)
    return found


def _open(live: LiveSession) -> Session:
    if live.session.info.ended is not None:
        raise NotFound("the session has ended")
    return live.session
