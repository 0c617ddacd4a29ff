"""Memories as API callers write and read them."""

from typing import Annotated, Any, Self

import msgspec
from msgspec.structs import replace
from pydantic import AfterValidator, Field, model_validator

from cuecard._core.digest import digest
from cuecard._core.errors import TooLarge
from cuecard._core.events import Contract, Id
from cuecard._core.limits import MAX_QUERY_CHARS, Limits
from cuecard._core.memory.records import Kind, Memory, Origin, Owner, Scope, Source, Via
from cuecard._core.parsing import check_id
from cuecard._core.timestamps import AtOffset, Timestamp, format_time

CollectionName = Annotated[str, Field(min_length=1, max_length=64, pattern=r"^[^:]*$")]
"""A colon parts it from the id of an entry."""


def _has_text(text: str) -> str:
    if not text.strip():
        raise ValueError("must not be blank")
    return text


def _check_size(field: str, value: str, limits: Limits) -> None:
    if (size := len(value.encode())) > limits.max_memory_bytes:
        message = f"{size} bytes; the limit is {limits.max_memory_bytes} (max_memory_bytes)"
        raise TooLarge(f"{field}: {message}", [(field, message)])


_Text = Annotated[str, AfterValidator(_has_text)]


class MemoryOrigin(Contract):
    collection: CollectionName | None = None
    file: Annotated[str, Field(max_length=1000)] | None = None
    heading: Annotated[str, Field(max_length=1000)] | None = None


class MemorySource(Contract):
    via: Via
    session_id: Id | None = None
    user_id: Id | None = None
    turn_id: Id | None = None


class NewMemory(Contract):
    """Needs an owner: `user_id`, `project_id`, or `scope: "global"`. With both ids, the project owns it."""

    text: _Text
    user_id: Id | None = None
    project_id: Id | None = None
    scope: Scope | None = None
    id: Id | None = None
    """Writing an id again replaces that memory."""
    feature: Id | None = None
    kind: Kind = "is"
    key: Id | None = None
    """Per owner and key, the memory with the latest `at` is the only one kept."""
    at: Timestamp | None = None
    conversation: Id | None = None
    speaker: Id | None = None
    expires_at: Timestamp | None = None
    metadata: dict[str, Any] | None = None
    pinned: bool | None = None
    """A user's pinned memories head their profile."""
    reply_to: str | None = None
    """For a short reply of the caller's, the agent's words that it answers."""
    topic: Annotated[str, Field(max_length=200)] | None = None
    """What it is about, as callers name it: a product, a place, a document's title."""
    utc_offset: Annotated[int, Field(gt=-1440, lt=1440)] | None = None
    """Minutes east of UTC where it happened, by which it is dated. Default: the offset in `at`."""
    at_offset: AtOffset = None
    sources: Annotated[list[MemorySource], Field(max_length=16)] | None = None
    """As exported, so that erasing a session still finds what it gave."""
    origin: MemoryOrigin | None = None
    """Where it was imported from. In a collection, its id is `COLLECTION:ID`."""

    @model_validator(mode="after")
    def _has_one_owner(self) -> Self:
        implied = "project" if self.project_id else "user" if self.user_id else None
        if implied is None and self.scope != "global":
            raise ValueError('a memory needs an owner: user_id, project_id or scope "global"')
        if implied and self.scope not in (None, implied):
            raise ValueError(f'scope "{self.scope}" contradicts {implied}_id')
        return self

    def owner(self, tenant: str) -> Owner:
        return Owner.of(tenant, self.user_id, self.project_id)

    def record(self, now: float, limits: Limits, where: str = "") -> Memory:
        metadata = None if self.metadata is None else msgspec.json.encode(self.metadata).decode()
        for field, value in (("text", self.text), ("reply_to", self.reply_to), ("metadata", metadata)):
            _check_size(where + field, value or "", limits)
        for source in self.sources or ():
            for name in (source.session_id, source.user_id, source.turn_id):
                check_id(f"{where}sources", name or "", limits)
        sources = tuple(Source(s.via, 0, s.session_id, s.user_id, s.turn_id) for s in self.sources or ())
        memory = Memory(
            id=self.id or "",
            text=self.text,
            kind=self.kind,
            at=now if self.at is None else self.at,
            dated=self.at is not None,
            sources=sources or (Source("api", 0, user_id=self.user_id if self.project_id else None),),
            feature=self.feature,
            key=self.key,
            conversation=self.conversation,
            speaker=self.speaker,
            expires_at=self.expires_at,
            metadata=metadata,
            pinned=bool(self.pinned),
            reply_to=self.reply_to or None,
            topic=" ".join((self.topic or "").split()) or None,
            utc_offset=(self.at_offset or None) if self.utc_offset is None else self.utc_offset,
            origin=Origin(**dict(self.origin)) if self.origin else None,
        )
        if memory.collection is None:
            return memory
        prefix = f"{memory.collection}:"
        own_id = (self.id or "").removeprefix(prefix) or digest(self.key or memory.fingerprint)
        return replace(memory, id=check_id(f"{where}id", prefix + own_id, limits))


class MemoryChange(Contract):
    """Needs at least one field. The rest of the memory stays as it is."""

    text: _Text | None = None
    pinned: bool | None = None
    """A user's pinned memories head their profile."""

    @model_validator(mode="after")
    def _changes_something(self) -> Self:
        if self.text is None and self.pinned is None:
            raise ValueError("give text or pinned; nothing else of a memory can be edited")
        return self

    def check_size(self, limits: Limits) -> None:
        _check_size("text", self.text or "", limits)


class StoredMemory(Contract):
    id: str
    text: str
    scope: Scope
    user_id: str | None
    project_id: str | None
    kind: Kind
    at: str
    dated: bool
    """False if `at` is only the time of writing."""
    feature: str | None
    key: str | None
    conversation: str | None
    speaker: str | None
    expires_at: str | None
    metadata: dict[str, Any] | None
    pinned: bool
    reply_to: str | None
    topic: str | None
    utc_offset: int | None
    sources: list[MemorySource]
    origin: MemoryOrigin | None


class ScoredMemory(StoredMemory):
    score: float
    """From 0 to 1. Only the order is contract."""


def describe(owner: Owner, memory: Memory) -> dict[str, Any]:
    """A `StoredMemory`, as JSON."""
    return {
        "id": memory.id,
        "text": memory.text,
        "scope": owner.scope,
        "user_id": owner.id if owner.scope == "user" else None,
        "project_id": owner.id if owner.scope == "project" else None,
        "kind": memory.kind,
        "at": format_time(memory.at),
        "dated": memory.dated,
        "feature": memory.feature,
        "key": memory.key,
        "conversation": memory.conversation,
        "speaker": memory.speaker,
        "expires_at": None if memory.expires_at is None else format_time(memory.expires_at),
        "metadata": memory.metadata and msgspec.json.decode(memory.metadata),
        "pinned": memory.pinned,
        "reply_to": memory.reply_to,
        "topic": memory.topic,
        "utc_offset": memory.utc_offset,
        "sources": [
            {"via": s.via, "session_id": s.session_id, "user_id": s.user_id, "turn_id": s.turn_id}
            for s in memory.sources
        ],
        "origin": memory.origin and msgspec.structs.asdict(memory.origin),
    }


class MemoryQuery(Contract):
    """Searches the named user and project, and the global memories."""

    query: Annotated[str, Field(min_length=1, max_length=MAX_QUERY_CHARS)]
    user_id: Id | None = None
    project_id: Id | None = None
    feature: Id | None = None
    limit: Annotated[int, Field(ge=1, le=100)] | None = None
    """Default: the `search_limit` setting."""
    threshold: Annotated[float, Field(ge=-1, le=1)] | None = None
    """Least cosine similarity. Given, it is the only test of relevance."""
