"""Reading and erasing a session."""

import asyncio
import random
from collections.abc import AsyncIterator
from typing import Annotated, Any, Literal

import msgspec
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import StreamingResponse
from sse_starlette import EventSourceResponse, ServerSentEvent

from cuecard._core.errors import Unavailable
from cuecard._core.history import Provider
from cuecard._core.session.stream import Cursor
from cuecard._http.bodies import HistoryView, SessionList, SessionState
from cuecard._http.context import After, RequestContext, reply
from cuecard._http.routes._route import ApiRoute
from cuecard._sessions.requests import AwaitNews, ListSessions, ReadHistory, ReadState, SessionRef

router = APIRouter(tags=["sessions"], route_class=ApiRoute)
_HEARTBEAT_S = 5
_RETRY_S = 0.5


@router.get("/v1/sessions/{id}/history", response_model=HistoryView)
async def read_history(
    request: Request,
    id: str,
    after: After = None,
    view: Literal["window", "full"] = "window",
    provider: Provider = "openai",
    strict: Annotated[bool, Query(description="Alternate roles strictly, for local chat templates.")] = False,
) -> Response:
    """The conversation, in a shape that the provider accepts."""
    context = RequestContext.of(request)
    return reply(
        await context.ask(ReadHistory(context.session(request, "read", id, after), view, provider, strict))
    )


@router.get("/v1/sessions/{id}", response_model=SessionState)
async def read_session(request: Request, id: str, after: After = None) -> Response:
    context = RequestContext.of(request)
    return reply(await context.ask(ReadState(context.session(request, "read", id, after))))


@router.get("/v1/sessions", response_model=SessionList)
async def list_sessions(request: Request, limit: Annotated[int, Query(ge=1, le=1000)] = 100) -> Response:
    """The most recently active first."""
    context = RequestContext.of(request)
    tenant, worker = context.caller(request, "read").tenant, context.worker
    found = [
        s for n in range(worker.runtime.partitions) for s in await context.ask(ListSessions(n, tenant, limit))
    ]
    return reply({"sessions": sorted(found, key=lambda session: session["active_at"], reverse=True)[:limit]})


@router.delete("/v1/sessions/{id}", status_code=204)
async def erase_session(request: Request, id: str, after: After = None) -> Response:
    """Erases the session and what was distilled from it, even long after it has ended."""
    context = RequestContext.of(request)
    session = context.session(request, "admin", id, after)
    # The erasure is logged after whatever the tokens cover, so there is nothing to wait for.
    await context.worker.broadcast.erase_session(session.tenant, session.id)
    return Response(status_code=204)


@router.get(
    "/v1/sessions/{id}/stream",
    response_class=StreamingResponse,
    responses={200: {"content": {"text/event-stream": {"schema": {"type": "string"}}}}},
)
async def stream_session(request: Request, id: str, after: After = None) -> Response:
    """Server-sent events. It may open before the session exists, and starts with the current context."""
    context = RequestContext.of(request)
    session = context.session(request, "read", id, after)
    news, cursor = await context.ask(AwaitNews(session))
    events = _events(context, SessionRef(session.tenant, session.id), news, cursor, request.state.ended)
    # Or streams that were opened together would beat together, and stall every call each time.
    every_s = random.uniform(_HEARTBEAT_S / 2, _HEARTBEAT_S)
    return EventSourceResponse(events, ping=every_s, sep="\n", ping_message_factory=_heartbeat)


def _heartbeat() -> ServerSentEvent:
    return ServerSentEvent(comment="heartbeat", sep="\n")


async def _events(
    context: RequestContext,
    session: SessionRef,
    news: list[dict[str, Any]],
    cursor: Cursor,
    ended: asyncio.Event,
) -> AsyncIterator[ServerSentEvent]:
    if not news:
        yield _heartbeat()  # some proxies hold the headers back until there is a body
    while not ended.is_set():
        for output in news:
            data = msgspec.json.encode(output).decode()
            yield ServerSentEvent(data, event=output["type"], id=output["id"], sep="\n")
        poll = asyncio.create_task(next_news(context, session, cursor))
        waits: list[asyncio.Task[Any]] = [poll, asyncio.create_task(ended.wait())]
        try:
            await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        finally:
            for wait in waits:
                wait.cancel()
        news, cursor = poll.result() if poll.done() else ([], cursor)


async def next_news(
    context: RequestContext, session: SessionRef, cursor: Cursor
) -> tuple[list[dict[str, Any]], Cursor]:
    try:
        return await context.ask(AwaitNews(session, cursor, _HEARTBEAT_S))
    except Unavailable:
        await asyncio.sleep(_RETRY_S)
        return [], cursor
