"""What a search found, and how to show it to someone who is asking why."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

from msgspec import structs

from cuecard._core.memory import erasure
from cuecard._core.memory.records import Hit
from cuecard._core.rows import ReadableRows
from cuecard._core.session.effects import Lookup
from cuecard._core.timestamps import format_time

_SHOWN_CHARS = 300


def standing(rows: ReadableRows, hits: list[Hit]) -> list[Hit]:
    """Those that aren't erased, and without metadata, which no card shows."""
    return [structs.replace(hit, memory=hit.memory.bare) for hit in erasure.unerased(rows, hits)]


@dataclass(slots=True)
class SearchResult:
    lookup: Lookup
    hits: list[Hit]
    near_misses: list[Hit]
    trigger: str = ""
    at: float = 0
    ms: dict[str, float] = field(default_factory=dict)

    def for_session(self, rows: ReadableRows) -> SearchResult:
        """Without what an erasure that overtook this search covers."""
        return replace(self, hits=standing(rows, self.hits), near_misses=standing(rows, self.near_misses))

    def concerns(self, subject: str) -> bool:
        return any(erasure.concerns(hit, subject) for hit in (*self.hits, *self.near_misses))

    def describe(self) -> dict[str, Any]:
        def shown(hits: list[Hit]) -> list[dict[str, Any]]:
            return [
                hit.found() | {"text": hit.text[:_SHOWN_CHARS], "similarity": hit.similarity} for hit in hits
            ]

        return {
            "at": format_time(self.at),
            "trigger": self.trigger,
            "query": self.lookup.text[:_SHOWN_CHARS],
            "scopes": [owner.scope for owner in self.lookup.owners],
            "feature": self.lookup.feature,
            "hits": shown(self.hits),
            "below_cut": shown(self.near_misses),
            "ms": self.ms,
            "is_quick": self.lookup.is_quick,
        }
