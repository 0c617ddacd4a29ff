"""What went into one card, live or recorded, from which to tell why a memory is not on it."""

from msgspec import Struct

from cuecard._core.memory.records import Scope
from cuecard._core.session.effects import Lookup


class CardFacts(Struct, frozen=True):
    user_id: str | None
    project_id: str | None
    lookups: list[Lookup]
    """The searches behind it."""
    unsearched: str
    """Why there were none, or why the caller's latest words were not searched. Empty if they were."""
    found: list[str]
    """Ids of the memories that its searches and its profile gave it."""
    shown: list[str]
    """Those that fitted."""
    at: float | None = None
    """When a recorded card was served."""
    shown_scopes: dict[str, list[Scope]] = {}
    """Whose each of `shown` is, where that is known: two owners can use one id."""
    overridden: list[str] = []
    """Ids of the profile's details that the call's own `user` events have given afresh."""
    feature: str | None = None
    """The feature that filters it, for a card with no `lookups` to tell."""
    is_global_only: bool = False
    """Likewise, for `search_global_only`."""
    pending: bool = False
    """A search for it had not finished."""

    def shows(self, scope: Scope, memory_id: str) -> bool:
        return memory_id in self.shown and scope in self.shown_scopes.get(memory_id, [scope])
