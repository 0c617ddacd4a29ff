"""What is asked of the partitions about calls."""

from msgspec import Struct

from cuecard._core.calls.records import Head, Turn
from cuecard._core.session.card_facts import CardFacts
from cuecard._log.requests import PartitionRequest
from cuecard._sessions.requests import Json, SessionRequest


class CallFilter(Struct, frozen=True):
    user_id: str | None = None
    project_id: str | None = None
    session_id: str | None = None
    since: float | None = None
    until: float | None = None


class Span(Struct, frozen=True):
    """The log time in which a session id meant one call."""

    start: float = 0
    end: float | None = None

    def holds(self, logged: float) -> bool:
        return self.start <= logged and (self.end is None or logged < self.end)


class ListCalls(PartitionRequest[list[Head]]):
    reply, slow_s = list[Head], 30
    tenant: str
    only: CallFilter
    after: str
    """The place of the last call on the page before."""
    limit: int


class ReadCall(SessionRequest[tuple[Json, Span]]):
    reply, slow_s = tuple[Json, Span], 30
    call: str | None


class ReadRecordedFacts(SessionRequest[CardFacts]):
    reply, slow_s = CardFacts, 30
    call: str | None
    card: int


class ListRemembered(PartitionRequest[list[Json]]):
    slow_s = 30
    tenant: str
    session_id: str
    span: Span


class KeepReport(SessionRequest[None]):
    """Answers once it is checkpointed, since it is in no log."""

    slow_s = 120
    head: Head
    """For a call that never had a session."""
    turns: list[Turn]
