"""What went into one card, live or recorded, from which to tell why a memory is not on it."""

from msgspec import Struct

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
