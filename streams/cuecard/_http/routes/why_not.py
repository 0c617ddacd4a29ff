"""Why a memory is not on a card."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from cuecard._calls.requests import ReadRecordedFacts
from cuecard._core.errors import Invalid
from cuecard._core.events import Contract
from cuecard._core.memory.contracts import StoredMemory
from cuecard._core.memory.records import Scope
from cuecard._core.parsing import check_id
from cuecard._core.session.why_not import Reason
from cuecard._http.bodies import Answer
from cuecard._http.context import RequestContext, reply
from cuecard._http.routes._route import ApiRoute
from cuecard._sessions.why_not import ReadLiveFacts

router = APIRouter(tags=["sessions"], route_class=ApiRoute)
_Name = Annotated[str, Field(min_length=1)]


class WhyNotQuery(Contract):
    memory: _Name
    """Its id."""
    scope: Scope | None = None
    """Default: wherever the id is found among the card's owners."""
    owner: _Name | None = None
    """With `scope`, the user or project that has it, if that is not the session's."""
    card: Annotated[int, Field(ge=1, le=2**31)] | None = None
    """The number of a recorded card. Default: the live card."""
    call: _Name | None = None
    """With `card`, which of the calls that used this session id. Default: the latest."""
    after: list[str] = Field(default=[])
    """Tokens from `POST /v1/events`, or `latest`: wait until those events are applied."""


class WhyNot(Answer):
    on_card: bool
    reason: Reason
    detail: str
    """For people: the figures, and what to change."""
    memory: StoredMemory | None
    """As it is stored now."""


@router.get("/v1/sessions/{id}/why-not", response_model=WhyNot)
async def explain_memory(request: Request, id: str, asked: Annotated[WhyNotQuery, Query()]) -> Response:
    """Why a memory is not on the card. It doesn't count as a read of the card."""
    context = RequestContext.of(request)
    session = context.session(request, "read", id, asked.after)
    for name in ("memory", "owner", "call"):
        check_id(name, getattr(asked, name) or "", context.worker.config)
    if asked.owner and asked.scope not in ("user", "project"):
        raise Invalid.at("owner", "needs scope=user or scope=project")
    if asked.call and not asked.card:
        raise Invalid.at("call", "needs the number of a card")
    facts = await context.ask(
        ReadRecordedFacts(session, asked.call, asked.card) if asked.card else ReadLiveFacts(session)
    )
    explainer = context.worker.explainer
    return reply(await explainer.explain(session.tenant, facts, asked.memory, asked.scope, asked.owner))
