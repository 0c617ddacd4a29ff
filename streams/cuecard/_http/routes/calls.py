"""Finding and reviewing calls."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response

from cuecard._calls import listing, reading
from cuecard._calls.requests import CallFilter
from cuecard._core.errors import Invalid
from cuecard._core.parsing import check_id
from cuecard._core.timestamps import parse_time
from cuecard._http.call_bodies import CallList, CallRecord
from cuecard._http.context import After, RequestContext, reply
from cuecard._http.routes._route import ApiRoute

router = APIRouter(tags=["calls"], route_class=ApiRoute)
_Only = Annotated[str | None, Query(min_length=1)]
_Time = Annotated[
    str | None, Query(description="Of the call's start. RFC 3339, or epoch seconds or milliseconds.")
]


@router.get("/v1/calls", response_model=CallList)
async def list_calls(
    request: Request,
    user_id: _Only = None,
    project_id: _Only = None,
    session_id: _Only = None,
    since: _Time = None,
    until: _Time = None,
    cursor: str = "",
    limit: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """Live and recorded calls, the latest to start first."""
    context = RequestContext.of(request)
    tenant, worker = context.caller(request, "read").tenant, context.worker
    for name, given in (("user_id", user_id), ("project_id", project_id), ("session_id", session_id)):
        check_id(name, given or "", worker.config)
    only = CallFilter(user_id, project_id, session_id, _time("since", since), _time("until", until))
    found = await listing.page(worker.router, worker.runtime.partitions, tenant, only, cursor, limit)
    return reply(found | {"keep_calls_days": worker.config.keep_calls_days})


@router.get("/v1/calls/{id}", response_model=CallRecord)
async def read_call(
    request: Request,
    id: str,
    after: After = None,
    call: Annotated[
        str | None, Query(description="Which of this session id's calls. Default: the latest.")
    ] = None,
) -> Response:
    """What was said, each card that the agent was given, and what was remembered."""
    context = RequestContext.of(request)
    session, worker = context.session(request, "read", id, after), context.worker
    return reply(await reading.read(worker.router, worker.runtime.partitions, session, call or None))


def _time(name: Literal["since", "until"], given: str | None) -> float | None:
    if not given:
        return None
    try:
        # An offset's plus sign becomes a space in a query that wasn't encoded.
        return parse_time(
            float(given)
            if given.replace(".", "", 1).isdecimal()
            else "+".join(given.rsplit(" ", "T" in given))
        )
    except ValueError as error:
        raise Invalid.at(name, str(error)) from None
