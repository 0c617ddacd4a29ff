"""All that can change a session: an event, time passing, a reader, or slow work that has come back."""

from collections.abc import Sequence
from dataclasses import dataclass

from cuecard._core.events import Event, Speaker
from cuecard._core.forgetting.stored import Forgetting
from cuecard._core.history import Message
from cuecard._core.memory.facts import Fact, FactSource
from cuecard._core.memory.records import Erase, Hit, Merge, Retire
from cuecard._core.session.context import Rejected


class Tick:
    """`next_deadline` has come."""


class Resumed:
    """The session was loaded after a restart, so its unanswered work must be asked for again."""


class CardWanted:
    """A reader is waiting, so what is left of a debounce is skipped, and a quick result won't do."""


class MemoryAdded:
    """A memory was stored, which the latest words may find or the profile may show."""


class Erased:
    """The session, or its user or project, was erased."""


@dataclass(frozen=True, slots=True)
class SearchAnswered:
    speaker: Speaker
    request: int
    hits: list[Hit]
    is_quick: bool = False


@dataclass(frozen=True, slots=True)
class SearchPreviewed:
    """A quick result, to show until the request is answered."""

    speaker: Speaker
    request: int
    hits: list[Hit]


@dataclass(frozen=True, slots=True)
class ProfileRead:
    request: int
    entries: list[Hit]


@dataclass(frozen=True, slots=True)
class Summarised:
    request: int
    text: str | None


@dataclass(frozen=True, slots=True)
class FactsExtracted:
    sources: Sequence[FactSource]
    facts: Sequence[Fact] = ()


@dataclass(frozen=True, slots=True)
class ForgetAsked:
    """By the `forget` tool."""

    topic: str


@dataclass(frozen=True, slots=True)
class Forgotten:
    request: Forgetting


@dataclass(frozen=True, slots=True)
class ParentRead:
    """Empty if there is no such parent."""

    user_id: str | None = None
    project_id: str | None = None
    messages: Sequence[Message] = ()


@dataclass(frozen=True, slots=True)
class Used:
    """A tool was called, or the prompt was augmented."""

    tool: str | None = None
    augmenting: bool = False


@dataclass(frozen=True, slots=True)
class FieldsIgnored:
    warnings: Sequence[str]


@dataclass(frozen=True, slots=True)
class DeadLettered:
    event: Event | None
    rejection: Rejected


Signal = Tick | Resumed | CardWanted | MemoryAdded | Erased | Erase | Retire | Merge | Used | DeadLettered
Input = (
    Event
    | Signal
    | SearchAnswered
    | SearchPreviewed
    | ProfileRead
    | Summarised
    | FactsExtracted
    | ParentRead
    | ForgetAsked
    | Forgotten
    | FieldsIgnored
)
