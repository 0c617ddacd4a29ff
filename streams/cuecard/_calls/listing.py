"""Live and recorded calls, the latest to start first."""

import re
import time
from collections.abc import AsyncIterator

from cuecard._calls.requests import CallFilter, ListCalls
from cuecard._core.calls import review
from cuecard._core.calls.records import Head
from cuecard._core.calls.rows import calls_of, hours_from, place_at, place_of
from cuecard._core.calls.sealing import described
from cuecard._core.errors import Invalid
from cuecard._core.memory.erasure import session_subject
from cuecard._core.memory.records import Owner
from cuecard._log.requests import Asker
from cuecard._log.shares import paced
from cuecard._log.staged_rows import scan_paced
from cuecard._sessions.requests import Json
from cuecard._sessions.table import SessionTable

_PLACE = re.compile(r"[0-9]{15}-[0-9a-f]{24}")


async def page(
    router: Asker, partitions: int, tenant: str, only: CallFilter, cursor: str, limit: int
) -> Json:
    if cursor and not _PLACE.fullmatch(cursor):
        raise Invalid.at("cursor", "expected the `next` of an earlier page")
    found = await router.ask_all(ListCalls(n, tenant, only, cursor, limit + 1) for n in range(partitions))
    heads = sorted((head for each in found for head in each), key=place_of)
    following = place_of(heads[limit - 1]) if len(heads) > limit else None
    return {"calls": list(map(review.summary, heads[:limit])), "next": following}


async def list_calls(request: ListCalls, table: SessionTable) -> list[Head]:
    await table.progress.wait_for_offsets({}, latest=True)
    only, calls = request.only, table.recorder.calls
    sessions = [live.session for live in table if live.key[0] == request.tenant]
    live = [described(calls.head(s.info.incarnation), s) async for s in paced(sessions)]
    heads = {head.call: head for head in live if _fits(head, only) and place_of(head) > request.after}
    most = len(heads) + request.limit
    async for head in recorded(table, request.tenant, only, request.after):
        heads[head.call] = head
        if len(heads) >= most:
            break
    return sorted(heads.values(), key=place_of)[: request.limit]


async def recorded(
    table: SessionTable, tenant: str, only: CallFilter, after: str = ""
) -> AsyncIterator[Head]:
    start = max(after, "" if only.until is None else place_at(only.until))
    end = "~" if only.since is None else place_at(only.since) + "~"
    if only.session_id:
        groups = iter([calls_of(session_subject(tenant, only.session_id))])
    elif only.user_id or only.project_id:
        groups = iter(
            [calls_of(Owner.of(tenant, only.user_id, None if only.user_id else only.project_id).group)]
        )
    else:
        groups = hours_from(table.rows, tenant, start)
    async for group in paced(groups):
        links = await scan_paced(table.rows, group)
        async for place in paced(sorted(place for place in links if place > start)):
            if place > end:
                return
            if (head := table.recorder.calls.linked(links[place], time.time())) and _fits(head, only):
                yield head


def _fits(head: Head, only: CallFilter) -> bool:
    named = (
        (only.user_id, head.user_id),
        (only.project_id, head.project_id),
        (only.session_id, head.session_id),
    )
    place = place_at(head.started)  # to the millisecond, so that a call's own `started_at` finds it
    is_in_time = (only.until is None or place_at(only.until) < place) and place <= place_at(only.since or 0)
    return is_in_time and all(sought in (None, own) for sought, own in named)
