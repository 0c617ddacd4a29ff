"""A session in memory, with the timer, tasks and caches that a restart can do without."""

import asyncio
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from cuecard._core.events import Speaker
from cuecard._core.session.card import speakers_heard
from cuecard._core.session.inputs import Input
from cuecard._core.session.state import Session
from cuecard._memory.embedding_queue import Embedding
from cuecard._memory.search_result import SearchResult
from cuecard._sessions.storage import Saved

_SEARCHES_SHOWN = 12


@dataclass(slots=True, eq=False)
class LiveSession:
    session: Session
    saved: Saved = field(default_factory=Saved)
    gone: bool = False
    """Cleared or emptied: results that are still on their way belong to nobody."""
    timer: asyncio.TimerHandle | None = None
    timer_due: float = 0
    embedding: dict[Speaker, Embedding] = field(default_factory=dict)
    busy: set[str] = field(default_factory=set)
    """The kinds of model work that are under way; each runs one at a time."""
    cards: dict[object, dict[str, Any]] = field(default_factory=dict)
    searches: deque[SearchResult] | None = None
    speech_ended: float | None = None

    @property
    def key(self) -> tuple[str, str]:
        return self.session.info.tenant, self.session.info.id

    def log_search(self, search: SearchResult) -> None:
        if self.searches is None:
            self.searches = deque(maxlen=_SEARCHES_SHOWN)
        self.searches.append(search)

    def latest_searches(self, *speakers: Speaker) -> list[SearchResult]:
        """Those whose hits the session holds, as far as this worker ran them. By default, a card's."""
        latest = {search.trigger: search for search in self.searches or ()}
        sides = self.session.prefetch
        return [
            latest[s] for s in speakers or speakers_heard(self.session) if s in latest and sides[s].wanted
        ]


Deliver = Callable[[LiveSession, Input], None]
"""Steps a session with the result of slow work."""
