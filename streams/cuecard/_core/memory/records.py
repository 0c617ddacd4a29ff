"""A memory, who owns it and where it came from. Stored: fields may only be appended, with defaults."""

from datetime import date
from typing import Any, Literal

from msgspec import Struct, structs

from cuecard._core.digest import digest
from cuecard._core.local_time import Zone, local_date
from cuecard._core.rows import Codec
from cuecard._core.timestamps import format_time
from cuecard._core.wording import plain_words

Scope = Literal["user", "project", "global"]
Kind = Literal["is", "happened", "done"]
Via = Literal["api", "conversation", "goal", "tool_failure", "completion", "extraction", "remember"]
DETAIL_KEYS = "user."
"""Starts the keys under which `user` events are kept."""
NAME_KEY = DETAIL_KEYS + "name"
LAST_CALL = "Last call"
PROFILE_MARK = "📇"
"""Heads the profile, and is nowhere else on a card."""


class Owner(Struct, frozen=True):
    tenant: str
    scope: Scope
    id: str = ""

    @staticmethod
    def of(tenant: str, user_id: str | None, project_id: str | None) -> "Owner":
        """With both ids it is the project, and with neither it is global."""
        if project_id:
            return Owner(tenant, "project", project_id)
        return Owner(tenant, "user", user_id) if user_id else Owner(tenant, "global")

    @property
    def group(self) -> str:
        """Names the owner's rows and is its Kafka key. A digest, so that no id outlives an erasure."""
        return f"{'global' if self.scope == 'global' else 'owner'}/{digest(self.tenant, self.scope, self.id)}"


class Source(Struct, frozen=True, array_like=True, gc=False):
    via: Via
    logged: float
    """Log time of the input, or 0 to take the write's own. Erasure goes by this, never by `at`."""
    session_id: str | None = None
    user_id: str | None = None
    turn_id: str | None = None
    left_project: str | None = None
    """The group of the project that it was said in, if its session then moved to another."""

    @property
    def giver(self) -> tuple[Via, str | None, str | None]:
        """Equal for tellings that replace each other, and that one withdrawal takes back."""
        return self.via, self.session_id, self.user_id


class Origin(Struct, frozen=True, array_like=True, gc=False):
    collection: str | None = None
    file: str | None = None
    heading: str | None = None


# It can be in no cycle, and there are so many that a collection which walked them would stall calls.
class Memory(Struct, frozen=True, array_like=True, gc=False):
    id: str
    """Empty on a write that leaves the choice to the owner."""
    text: str
    kind: Kind
    at: float
    dated: bool
    """Whether `at` is when it happened, rather than just when it was written."""
    sources: tuple[Source, ...]
    feature: str | None = None
    key: str | None = None
    conversation: str | None = None
    speaker: str | None = None
    expires_at: float | None = None
    metadata: str | None = None
    """As JSON."""
    order: int = 0
    vector: bytes | None = None
    model: str = ""
    """What made `vector`."""
    pinned: bool = False
    reply_to: str | None = None
    """The agent's words, for a reply that means little without them."""
    utc_offset: int | None = None
    """Minutes east of UTC where it happened."""
    topic: str | None = None
    """What it is about: a product, a place, a document's title."""
    origin: Origin | None = None
    edited: float = 0
    """Log time of the last change to its words or its pin."""

    @property
    def when(self) -> tuple[float, int]:
        """Sorts oldest first."""
        return self.at, self.order

    @property
    def collection(self) -> str | None:
        return self.origin.collection if self.origin else None

    @property
    def fingerprint(self) -> str:
        """Equal for duplicates."""
        # Only the end is stripped of punctuation: "-5" and "5" are different facts.
        text = " ".join(self.text.lower().split()).rstrip(".!。") if plain_words(self.text) else self.text
        parts = (text, self.kind, self.feature, self.key, self.speaker)
        if self.topic:
            return digest(*parts, plain_words(self.reply_to or ""), self.topic.casefold())
        return digest(*parts, plain_words(self.reply_to)) if self.reply_to else digest(*parts)

    @property
    def wording(self) -> str:
        """Unlike the fingerprint, it changes with a capital or a full stop."""
        return digest(self.fingerprint, self.text, self.reply_to)

    @property
    def bare(self) -> "Memory":
        """Without what no card shows."""
        return structs.replace(self, vector=None, metadata=None)

    @property
    def searched_text(self) -> str:
        """A reply is found by its question, and with it is a statement."""
        return f"{self.reply_to.replace('?', '.')} {self.text}" if self.reply_to else self.text

    @property
    def is_operators(self) -> bool:
        """Written through the API, and so never masked or forgotten."""
        return any(source.via == "api" for source in self.sources)

    @property
    def is_user_detail(self) -> bool:
        """From a `user` event, which comes from the operator's backend."""
        return (self.key or "").startswith(DETAIL_KEYS) and self.sources[0].via == "conversation"

    def day(self, zone: Zone) -> date:
        """Where it happened. A turn with no offset of its own was probably said in the reader's `zone`."""
        unknown = zone if self.sources[0].via != "api" else 0
        return local_date(self.at, unknown if self.utc_offset is None else self.utc_offset)

    def expired(self, now: float) -> bool:
        return self.expires_at is not None and self.expires_at <= now


class Quote(Struct, frozen=True, array_like=True):
    """What a card shows of one memory."""

    memory: Memory
    text: str
    speaker: str | None
    earlier: bool = False
    """Something later has revised it."""


class Hit(Struct, frozen=True, omit_defaults=True):
    """A memory that was found, and on a card the whole entry that it leads."""

    owner: Owner
    memory: Memory
    """Without its vector."""
    score: float
    similarity: float
    quotes: tuple[Quote, ...] = ()
    label: str = ""
    ahead_of: tuple[str, ...] = ()
    """Ids of older memories on its subject, which it must not follow."""
    claim: float = 0
    """Counts with its score when places are shared out."""

    @property
    def memories(self) -> tuple[Memory, ...]:
        return (self.memory, *[quote.memory for quote in self.quotes])

    @property
    def text(self) -> str:
        if len(self.quotes) < 2:
            return self.memory.text
        earlier = " ".join(quote.text for quote in self.quotes if quote.earlier)
        current = " ".join(quote.text for quote in self.quotes if not quote.earlier)
        return f"{current} (earlier: {earlier})" if earlier else current

    def found(self) -> dict[str, Any]:
        """A `FoundMemory`, as JSON."""
        memory, scope = self.memory, self.owner.scope
        return {
            "id": memory.id,
            "text": self.text,
            "score": self.score,
            "scope": scope,
            "at": format_time(memory.at),
        }


class Write(Struct, frozen=True, tag="write"):
    owner: Owner
    memories: tuple[Memory, ...]
    withdrawn: tuple[Memory, ...] = ()
    """What a session gave earlier and has since revised."""


class Revise(Write, frozen=True, tag="revise"):
    """A change to a collection."""

    removed: tuple[str, ...] = ()
    """Ids that leave it in the same instant as `memories` arrive."""
    collection: str | None = None
    """Counts as synced, even if nothing in it changes."""


class Edit(Write, frozen=True, tag="edit"):
    """Gives stored memories the words of `memories`: the one that was edited, then replies that quote it."""

    was: tuple[str, ...] = ()
    """The `wording` of each. One that has since gone, or been given other words, is left alone."""
    pinned: bool | None = None
    """For the first."""


class Erase(Struct, frozen=True, tag="erase"):
    """Sent to every partition, since any may hold a session, a project or a card that it touches."""

    subject: str


class Retire(Struct, frozen=True, tag="retire"):
    """Sent to every partition, to take superseded memories off live cards."""

    owner: Owner
    memories: tuple[tuple[str, str], ...]
    """Id and fingerprint."""


class Merge(Struct, frozen=True, tag="merge"):
    """Sent to every partition: one user's live sessions, and what they gave to projects, become another's."""

    tenant: str
    user_id: str
    into: str


Operation = Write | Revise | Edit | Erase | Retire | Merge
MEMORY: Codec[Memory] = Codec(Memory)
OPERATION: Codec[Operation] = Codec(Operation)
