"""A call and its record, as the routes give them."""

from typing import Literal

from cuecard._core.calls.records import LeftOut, Via
from cuecard._core.events import Contract, Role
from cuecard._core.memory.contracts import StoredMemory
from cuecard._core.memory.records import Scope
from cuecard._core.session.state import Status
from cuecard._http.bodies import Answer


class CallSummary(Contract):
    session_id: str
    call: str
    """Tells apart the calls that have used one session id."""
    is_live: bool
    """Its session still exists, as it does for `end_grace_s` after the end."""
    status: Status
    user_id: str | None
    project_id: str | None
    platform: str
    feature: str | None
    language: str | None
    started_at: str
    ended_at: str | None
    end_reason: str | None
    expires_at: str | None
    """Null while it is live."""


class CallList(Answer):
    calls: list[CallSummary]
    next: str | None
    """Pass it as `cursor`. Null on the last page."""
    keep_calls_days: float | None


class RecordedToolCall(Contract):
    name: str
    arguments: str
    """JSON, unless it was cut or something was left out of it."""


class OwnToolCall(RecordedToolCall):
    at: str


class RecordedTurn(Contract):
    number: int
    role: Role
    turn_id: str | None
    at: str
    text: str | None
    left_out: LeftOut | None
    interrupted: bool
    tool_name: str | None
    tool_calls: list[RecordedToolCall]


class RecordedMemory(Contract):
    id: str | None
    """Null once it has been erased."""
    scope: Scope | None
    text: str


class ShownMemory(RecordedMemory):
    section: Literal["memories", "profile"]


class RecordedHit(RecordedMemory):
    score: float
    similarity: float
    on_card: bool


class RecordedSearch(Contract):
    trigger: str
    """`user` or `agent` for speech, `query` for a reader's own words."""
    query: str | None
    """Null if any of its turn was masked or left out."""
    scopes: list[Scope]
    feature: str | None
    hits: list[RecordedHit]
    below_cut: list[RecordedHit]
    ms: dict[str, float]


class RecordedCard(Contract):
    number: int
    at: str
    via: Via
    after_turn: int | None
    """The last turn that had begun."""
    text: str
    pending: bool
    memories: list[ShownMemory]
    searches: list[RecordedSearch]


class CallRecord(CallSummary, Answer):
    keeps_cards: bool
    """False for a live call that will leave no record. It then has only the turns in its history."""
    is_cut: bool
    """It reached its size limit, and lacks some of what followed."""
    turns: list[RecordedTurn]
    cards: list[RecordedCard]
    tool_calls: list[OwnToolCall]
    """Of cuecard's own tools."""
    remembered: list[StoredMemory]
    """The memories that are now held from this call."""
