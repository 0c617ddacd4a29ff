"""Events in, and the ones that could not be used."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response

from cuecard._core.errors import Unauthorized
from cuecard._core.events import Event
from cuecard._http.access import Caller
from cuecard._http.bodies import DeadLetterPage, Receipt
from cuecard._http.context import RequestContext, reply
from cuecard._http.openapi import takes
from cuecard._http.routes._route import ApiRoute
from cuecard._partition.dead_letters import ListDeadLetters
from cuecard._sessions.requests import NoteUse, SessionRef

router = APIRouter(tags=["events"], route_class=ApiRoute)


@router.post("/v1/events", status_code=202, response_model=Receipt, openapi_extra=takes(Event | list[Event]))
async def publish_events(request: Request) -> Response:
    """Answers once the events are durable. If one is bad, none is stored. After a 5xx, retry with ids."""
    context = RequestContext.of(request)
    caller = context.caller(request)
    permit = caller.permit if caller.session_id else None
    tenant = caller.tenant if permit else caller.need("publish").tenant
    await check_token(context, caller)
    return reply(await context.worker.ingest.publish(tenant, await context.json(request), permit), 202)


async def check_token(context: RequestContext, caller: Caller) -> None:
    if caller.session_id:
        info = await context.ask(NoteUse(SessionRef(caller.tenant, caller.session_id)))
        if info.incarnation != caller.incarnation:
            raise Unauthorized("the session token is for an earlier session with this id")


@router.get("/v1/dead-letters", response_model=DeadLetterPage)
async def list_dead_letters(
    request: Request, cursor: str | None = None, limit: Annotated[int, Query(ge=1, le=1000)] = 100
) -> Response:
    """The tenant's records that could not be used, each with its reason."""
    context = RequestContext.of(request)
    return reply(
        await context.ask(ListDeadLetters(0, context.caller(request, "admin").tenant, cursor, limit))
    )
