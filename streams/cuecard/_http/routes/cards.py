"""The card."""

from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field, model_validator

from cuecard._core.errors import Invalid
from cuecard._core.events import Contract
from cuecard._core.limits import MAX_QUERY_CHARS, MAX_WAIT_MS
from cuecard._core.session import card
from cuecard._http.bodies import Card
from cuecard._http.context import RequestContext, reply
from cuecard._http.routes._route import ApiRoute
from cuecard._sessions.requests import CardOptions, ReadCard, SessionRef

router = APIRouter(tags=["sessions"], route_class=ApiRoute)


class CardQuery(Contract):
    after: list[str] = Field(default=[])
    """Tokens from `POST /v1/events`, or `latest`: wait until those events are applied."""
    query: Annotated[str, Field(max_length=MAX_QUERY_CHARS)] = ""
    format: card.Format = "detailed"
    include: list[str] = Field(default=[])
    """Of page, user, memories, profile, custom."""
    memory_limit: Annotated[int, Field(ge=0, le=20)] | None = None
    wait_ms: Annotated[int, Field(ge=0, le=MAX_WAIT_MS)] = 100

    @model_validator(mode="before")
    @classmethod
    def _without_blanks(cls, given: dict[str, Any]) -> dict[str, Any]:
        """A gateway's URL template leaves a parameter blank when it has no value for it."""
        return {name: value for name, value in given.items() if value != ""}


@router.get("/v1/sessions/{id}/context", response_model=Card)
async def read_context(request: Request, id: str, asked: Annotated[CardQuery, Query()]) -> Response:
    """The card. A search that misses `wait_ms` never blocks it: it is served with `pending`."""
    context = RequestContext.of(request)
    session = context.session(request, "read", id, asked.after)
    return reply(await context.ask(card_request(session, asked)))


def card_request(session: SessionRef, asked: CardQuery) -> ReadCard:
    options = CardOptions(asked.query, asked.format, _sections(asked.include), asked.memory_limit)
    return ReadCard(session, options, asked.wait_ms)


def _sections(include: list[str]) -> tuple[card.Section, ...]:
    names = {name.strip().lower() for given in include for name in given.split(",")} - {""}
    if not names <= set(card.SECTIONS):
        raise Invalid.at("include", f"expected any of {', '.join(card.SECTIONS)}")
    return tuple(section for section in card.SECTIONS if section in names) or card.SECTIONS
