"""Gathers what it takes to tell why a memory is not on a card. It reads no card, and changes no session."""

import time
from collections import Counter
from dataclasses import dataclass, field

from msgspec import structs

from cuecard._core.errors import NotFound, Overloaded, Unavailable
from cuecard._core.memory.contracts import describe
from cuecard._core.memory.records import Owner, Scope
from cuecard._core.session import why_not
from cuecard._core.session.card_facts import CardFacts
from cuecard._core.session.effects import Lookup
from cuecard._core.session.live_card import LiveCard
from cuecard._memory.embedding_queue import QUERY
from cuecard._memory.search import MemorySearch
from cuecard._memory.trials import FindMemory, TryMemory, try_in
from cuecard._sessions.reads import find
from cuecard._sessions.requests import Json, SessionRequest
from cuecard._sessions.table import SessionTable

_MORE_PLACES = 50


class ReadLiveFacts(SessionRequest[CardFacts]):
    reply = CardFacts


async def read_live_facts(request: ReadLiveFacts, table: SessionTable) -> CardFacts:
    live = await find(request.ref, table)
    if live.session.info.ended is not None:
        raise NotFound("the session has ended, and has no live card: name a recorded one with `card`")
    return LiveCard(live.session).facts({search.trigger: search.lookup for search in live.searches or ()})


@dataclass
class Explainer:
    search: MemorySearch
    _running: Counter[str] = field(default_factory=Counter)

    async def explain(
        self, tenant: str, facts: CardFacts, memory_id: str, scope: Scope | None, owner_id: str | None
    ) -> Json:
        """Each tenant's are bounded, as searches are, so that they can't crowd out live calls."""
        if self._running[tenant] >= self.search.config.max_queued_searches:
            raise Overloaded("too many searches are under way (max_queued_searches)")
        owners = [each for each in why_not.owners(facts, tenant) if scope in (None, each.scope)]
        if scope and (owner_id or not owners):
            owners = [Owner(tenant, scope, owner_id or "")]
        self._running[tenant] += 1
        try:
            return await self._explain(facts, memory_id, owners)
        finally:
            self._running[tenant] -= 1

    async def _explain(self, facts: CardFacts, memory_id: str, owners: list[Owner]) -> Json:
        held = why_not.meant(
            facts, await self.search.router.ask_all(FindMemory(o, memory_id) for o in owners)
        )
        owner, memory = held.owner, held.memory
        verdict = why_not.before_searching(facts, memory_id, held, time.time())
        if verdict is None:
            assert memory
            reruns = [await self._rerun(facts, owner, memory_id, lookup) for lookup in facts.lookups]
            verdict = why_not.after_searching(facts, owner, memory, reruns)
        return {
            "on_card": verdict.reason == "on_card",
            "reason": verdict.reason,
            "detail": verdict.detail,
            "memory": describe(owner, memory) if memory else None,
        }

    async def _rerun(self, facts: CardFacts, owner: Owner, memory_id: str, lookup: Lookup) -> why_not.Rerun:
        search = self.search
        vector = await search.embed(lookup, QUERY).result
        found = await search.rank(lookup, vector)
        wider = await search.rank(structs.replace(lookup, limit=_MORE_PLACES), vector)
        request = TryMemory(owner, memory_id, lookup, [i for i in facts.shown if facts.shows(owner.scope, i)])
        if owner.scope == "global":  # every worker searches its own copy
            trial = await try_in(await search.global_copy.global_rows(), request, search)
        else:
            trial = await search.router.ask(request)
        if trial is None:
            raise Unavailable("the memory has just changed")
        return why_not.Rerun(lookup, found.hits, wider.hits, trial)
