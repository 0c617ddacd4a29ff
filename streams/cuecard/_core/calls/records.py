"""The parts of a call's record. Stored: fields may be added, with defaults."""

from typing import Literal

from msgspec import Struct

from cuecard._core.events import Role
from cuecard._core.memory.records import Scope
from cuecard._core.session.card import Section
from cuecard._core.session.effects import Lookup

Via = Literal["read", "tool", "push"]
LeftOut = Literal["sensitive", "erased", "not_reported"]
MOST_BYTES = 2**20
"""Of a call's turns, and again of all else, so that cards can't crowd out the transcript."""


class Head(Struct, omit_defaults=True):
    tenant: str
    session_id: str
    call: str
    """Tells apart the calls that have used one session id."""
    started: float
    status: str = "active"
    user_id: str | None = None
    project_id: str | None = None
    platform: str = ""
    feature: str | None = None
    language: str | None = None
    ended: float | None = None
    end_reason: str | None = None
    subjects: tuple[str, ...] = ()
    """Whose erasure takes the whole record."""
    sealed: float | None = None
    """When its session was cleared. Until then it is not listed, and its words may yet prove secret."""
    expires_at: float | None = None
    is_cut: bool = False
    is_reported: bool = False
    """Its turns are those of a hosted platform's report."""
    added: int = 0
    turn_bytes: int = 0
    other_bytes: int = 0
    sensitive_sections: tuple[Section, ...] = ()
    last_cards: dict[str, str] = {}
    """A digest of the latest of each kind, so that polling or a second stream adds nothing."""


class Item(Struct, frozen=True, omit_defaults=True, tag=True, kw_only=True):
    logged: float
    subjects: tuple[str, ...] = ()
    """Whose erasure takes its words."""


class Shown(Item, frozen=True):
    """A memory as cards put it. It is stored once a call, so that erasing it rewrites no card."""

    text: str
    scope: Scope
    ids: tuple[str, ...]
    """The memory that leads, then the others that it quotes."""


class Turn(Item, frozen=True):
    role: Role
    at: float
    text: str = ""
    turn_id: str | None = None
    left_out: LeftOut | None = None
    is_altered: bool = False
    """Something in it was masked or forgotten."""
    interrupted: bool = False
    tool_name: str | None = None
    tool_calls: tuple[tuple[str, str], ...] = ()


class Match(Struct, frozen=True, array_like=True):
    shown: str
    """The name of its `Shown`."""
    score: float
    similarity: float


class Search(Item, frozen=True):
    trigger: str
    lookup: Lookup
    """Without the talk before it, which the turns give. Its text is empty if that was left out."""
    hits: tuple[Match, ...]
    below_cut: tuple[Match, ...]
    ms: dict[str, float]


class Line(Struct, frozen=True, array_like=True):
    section: Section
    text: str = ""
    shown: str | None = None
    """In place of a text."""


class Card(Item, frozen=True):
    via: Via
    parts: tuple[Line | str, ...]
    searches: tuple[str, ...]
    """Their names."""
    unfitted: tuple[str, ...] = ()
    """The names of what was found for it and not shown."""
    pending: bool = False
    user_id: str | None = None
    project_id: str | None = None
    unsearched: str = ""
    feature: str | None = None
    """If it filtered the memories."""
    is_global_only: bool = False


class ToolUse(Item, frozen=True):
    name: str
    arguments: str = "{}"


class Told(Struct, frozen=True, array_like=True):
    at: float
    turn_id: str | None
    speaker: str | None
    subject: str


class Distilled(Item, frozen=True):
    """Which turns became which memories, until sealing gives each turn its subjects."""

    told: tuple[Told, ...]


AnyItem = Shown | Turn | Search | Card | ToolUse | Distilled
Items = dict[str, AnyItem]
"""By row name, in whose order the items of each kind were made."""
