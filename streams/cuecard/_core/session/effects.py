"""What a step asks the edge to do. Slow work comes back as an input that names its request."""

from dataclasses import dataclass
from datetime import date

from msgspec import Struct

from cuecard._core.events import Speaker
from cuecard._core.history import Message
from cuecard._core.local_time import Zone
from cuecard._core.memory.records import Owner, Write
from cuecard._core.outputs import DeadLetterReason, Output


class Occasion(Struct, frozen=True):
    """The call that a card is for."""

    session_id: str
    today: date
    zone: Zone
    user_id: str | None = None


class Lookup(Struct, frozen=True):
    text: str
    owners: tuple[Owner, ...]
    limit: int
    threshold: float
    feature: str | None = None
    previous: str | None = None
    strict: bool = True
    """False leaves `threshold` as the only test of relevance."""
    without_turn: tuple[str, str] | None = None
    """Session and turn whose own memories are left out, so that an utterance never finds itself."""
    explains: bool = True
    """Whether to give the near misses too."""
    occasion: Occasion | None = None
    """Given, the result is entries for a card, and not single memories."""
    language: str | None = None
    talk: tuple[str, ...] = ()
    """Both speakers' earlier turns and the page, oldest first, which show what the search is about."""
    is_quick: bool = False
    """Its vector is a sum of word vectors, and not the model's."""


@dataclass(frozen=True, slots=True)
class Search:
    speaker: Speaker
    request: int
    lookup: Lookup
    urgent: bool
    may_wait: bool
    """The words are unfinished, and nobody has asked for the result, so a quick one will do."""


@dataclass(frozen=True, slots=True)
class Emit:
    output: Output


@dataclass(frozen=True, slots=True)
class Remember:
    write: Write


@dataclass(frozen=True, slots=True)
class RecordTurns:
    """Compaction has taken these out of the history, or cut them short."""

    messages: list[Message]


@dataclass(frozen=True, slots=True)
class Preload:
    owners: tuple[Owner, ...]


@dataclass(frozen=True, slots=True)
class LoadProfile:
    request: int
    owner: Owner
    feature: str | None
    occasion: Occasion


@dataclass(frozen=True, slots=True)
class Summarise:
    """See to `pending_summary`."""


@dataclass(frozen=True, slots=True)
class Extract:
    """See to the session's `fact_sources`."""


@dataclass(frozen=True, slots=True)
class Forget:
    """See to the session's requests to forget."""


@dataclass(frozen=True, slots=True)
class FetchParent:
    """Read the session's parent, for `ParentRead`."""


@dataclass(frozen=True, slots=True)
class Decided:
    """Nothing to do: a decision about a search, for metrics and tracing."""

    speaker: Speaker
    decision: str


@dataclass(frozen=True, slots=True)
class Reject:
    """The event belongs in the dead letters."""

    reason: DeadLetterReason
    detail: str


Effect = (
    Reject
    | Search
    | Emit
    | Remember
    | RecordTurns
    | Preload
    | LoadProfile
    | Summarise
    | Extract
    | Forget
    | FetchParent
    | Decided
)
