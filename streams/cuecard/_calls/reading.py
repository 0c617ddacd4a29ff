"""One call's record. While its session lasts, it is read as it would be sealed."""

import time

from cuecard._calls.listing import recorded
from cuecard._calls.requests import CallFilter, ListRemembered, ReadCall, ReadRecordedFacts, Span
from cuecard._core.calls import sealing
from cuecard._core.calls.recorder import keeps
from cuecard._core.calls.records import Head, Items
from cuecard._core.calls.review import Review, summary
from cuecard._core.calls.rows import PREFIX, items_in
from cuecard._core.errors import NotFound
from cuecard._core.memory.contracts import describe
from cuecard._core.memory.erasure import session_subject
from cuecard._core.memory.rows import given_by
from cuecard._core.session.card_facts import CardFacts
from cuecard._log.requests import Asker
from cuecard._log.shares import paced
from cuecard._log.staged_rows import scan_paced
from cuecard._memory.table import MemoryTable
from cuecard._sessions.requests import Json, SessionRef
from cuecard._sessions.table import SessionTable


async def read(router: Asker, partitions: int, ref: SessionRef, call: str | None) -> Json:
    record, span = await router.ask(ReadCall(ref, call))
    found = await router.ask_all(ListRemembered(n, ref.tenant, ref.id, span) for n in range(partitions))
    return record | {"remembered": [memory for each in found for memory in each]}


async def read_call(request: ReadCall, table: SessionTable) -> tuple[Json, Span]:
    review = await _review(request.ref, request.call, table)
    live = table.get(request.ref.tenant, request.ref.id)
    own = review.head.started
    starts = [
        head.started
        async for head in recorded(table, review.head.tenant, CallFilter(session_id=request.ref.id))
    ]
    starts += [live.session.info.opened] if live and live.session.info.incarnation != review.head.call else []
    span = Span(
        own if min(starts, default=own) < own else 0, min((s for s in starts if s > own), default=None)
    )
    record = summary(review.head) | {
        "keeps_cards": review.head.sealed is not None or bool(live and keeps(live.session)),
        "is_cut": review.head.is_cut,
        "turns": [review.turn(n + 1) async for n in paced(range(len(review.turns)))],
        "cards": [review.card(n + 1) async for n in paced(range(len(review.cards)))],
        "tool_calls": review.tool_calls(),
    }
    return record, span


async def read_recorded_facts(request: ReadRecordedFacts, table: SessionTable) -> CardFacts:
    return (await _review(request.ref, request.call, table)).facts(request.card)


async def list_remembered(request: ListRemembered, table: MemoryTable) -> list[Json]:
    await table.progress.wait_for_offsets({}, latest=True)
    given = given_by(table.rows, session_subject(request.tenant, request.session_id))
    held = [
        (owner, memory)
        async for owner, memory in paced(given)
        if any(s.session_id == request.session_id and request.span.holds(s.logged) for s in memory.sources)
    ]
    held.sort(key=lambda pair: pair[1].when)
    return [describe(*pair) async for pair in paced(held) if not pair[1].expired(time.time())]


async def latest_record(table: SessionTable, ref: SessionRef, call: str | None = None) -> Head | None:
    heads = [head async for head in recorded(table, ref.tenant, CallFilter(session_id=ref.id))]
    return next((head for head in heads if call in (None, head.call)), None)


async def _review(ref: SessionRef, call: str | None, table: SessionTable) -> Review:
    progress = table.progress
    await progress.wait_for_offsets(ref.after.get(progress.partition, {}), latest=True)
    while True:
        live = table.get(ref.tenant, ref.id)
        if live and call in (None, live.session.info.incarnation):
            session = live.session
            head = sealing.described(table.recorder.calls.head(session.info.incarnation), session)
            noted = await _items(table, head) if keeps(session) else {}
            fit = sealing.fit_to_keep(table.recorder.words(session), head, noted, is_final=False)
        elif found := await latest_record(table, ref, call):
            live, head = None, found
            fit = iter((await _items(table, head)).items())
        else:
            raise NotFound(_why_none(ref, table))
        requests = table.requests_to_forget(head.tenant, head.user_id) if live else []
        items = {
            name: kept
            async for name, item in paced(fit)
            if (kept := sealing.standing(table.rows, head, requests, item))
        }
        # An emptied session no longer knows what was secret.
        if not (live and live.gone):
            return Review(head, items)


async def _items(table: SessionTable, head: Head) -> Items:
    scanned = await scan_paced(table.rows, PREFIX + head.call)
    return {name: item async for name, item in paced(items_in(scanned))}


def _why_none(ref: SessionRef, table: SessionTable) -> str:
    is_off = table.policy.keep_calls_days is None
    if not table.knows(ref.tenant, ref.id):
        gone = (
            "ended calls are not kept (keep_calls_days)" if is_off else "its record has expired or was erased"
        )
        return f"no such call: it never began, or {gone}"
    if is_off:
        return "the call has ended, and ended calls are not kept (keep_calls_days)"
    return "the call has ended and has no record: it was erased, has expired, or had remember = false"
