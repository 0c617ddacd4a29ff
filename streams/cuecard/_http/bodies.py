"""Request and response bodies that are neither events nor memories."""

from typing import Annotated, Any

from pydantic import Field

from cuecard._core.events import Contract, Id
from cuecard._core.memory.contracts import NewMemory, ScoredMemory, StoredMemory
from cuecard._core.outputs import FoundMemory, Output
from cuecard._core.session.state import Status


class FieldError(Contract):
    field: str
    message: str


class Problem(Contract):
    title: str
    status: int
    detail: str
    errors: list[FieldError] | None = None


class Answer(Contract):
    warnings: list[str] | None = None
    """Input that was not used, such as an unknown field. For people; at most ten."""


class Receipt(Answer):
    accepted: int
    token: str
    """Pass it as `after` to read your own writes."""


class Card(Answer):
    text: str
    memories: list[FoundMemory]
    pending: bool
    """A search missed `wait_ms`, so the memories may be from earlier words."""
    version: str
    """Opaque, for equality only."""


class HistoryView(Answer):
    messages: list[dict[str, Any]]
    """In the provider's own shape."""
    system: str | None = None
    """For providers that take instructions apart from the messages."""
    tokens: int
    hud: str | None
    """Put it into the model's next request: for Anthropic, as the last message's last text block."""
    receipt: str | None = None
    """For Anthropic. Send it with the reply's `turn`, so that its thinking blocks stay valid."""
    status: Status


class SessionSummary(Contract):
    session_id: str
    status: Status
    user_id: str | None
    project_id: str | None
    platform: str
    feature: str | None
    language: str | None
    started_at: str
    active_at: str


class SessionMemory(FoundMemory):
    on_card: bool
    """Whether the card shows it. One that was found may not fit."""


class SessionState(SessionSummary, Answer):
    parent_session_id: str | None
    ended_at: str | None
    end_reason: str | None
    failure: dict[str, str] | None
    page: dict[str, Any] | None
    user: dict[str, Any] | None
    custom: dict[str, Any]
    memories: list[SessionMemory]
    pending: bool
    changed_at: dict[str, str]
    """When `page`, `user`, `custom` and `memories` last changed."""
    last_search: dict[str, Any]
    """By speaker, why the last search did or didn't run. The wording is not contract."""
    rejected: list[dict[str, Any]]
    """Recent events that were dead-lettered, each with its `reason` and `detail`."""
    ignored: list[str]
    """Fields of its recent events that were not used. For people."""
    settings: dict[str, Any]
    diagnostics: dict[str, Any]
    """For people. Not contract."""


class SessionList(Answer):
    sessions: list[SessionSummary]


class NewAugmentation(Contract):
    id: Id
    content: str
    priority: int = 50


class PromptRequest(Contract):
    base: str
    language: Id | None = None
    """Default: the session's."""
    add: Annotated[list[NewAugmentation], Field(max_length=100)] | None = None
    disable: Annotated[list[str], Field(max_length=100)] | None = None


class ListedAugmentation(NewAugmentation):
    enabled: bool


class Prompt(Answer):
    prompt: str
    augmentations: list[ListedAugmentation]


class ToolResult(Answer):
    text: str


class SessionToken(Answer):
    token: str
    expires_at: str


class NotStored(Contract):
    index: int
    reason: str
    """For people."""


class MemoryIds(Answer):
    ids: list[str]
    not_stored: list[NotStored] | None = None
    """The writes that left nothing to serve, by their place in the request."""
    replaced: int | None = None
    """With `count_replaced`: how many other texts lost their id or their key to these."""


class CollectionChange(Contract):
    write: list[NewMemory] | None = None
    """They need name no owner."""
    remove: list[Id] | None = None


class Synced(Answer):
    added: int
    changed: int
    removed: int
    unchanged: int


class Remembered(Answer):
    session_id: str


class MergeRequest(Contract):
    into: Id


class MaskedMemory(Contract):
    id: str
    """The id that it had. It gets a new one."""
    text: str
    """As masked."""


class Masked(Answer):
    masked: list[MaskedMemory]


class Merged(Answer):
    moved: int
    """Memories."""


class SearchResult(Answer):
    memories: list[ScoredMemory]


class MemoryPage(Answer):
    memories: list[StoredMemory]
    next: str | None
    """Pass it as `cursor`. Null on the last page."""


class DeadLetterPage(Answer):
    dead_letters: list[Output]
    next: str | None
