"""Keeps what was read from recent texts, since each partial, search and turn reads its neighbours again."""

from collections.abc import Callable
from functools import lru_cache, wraps
from typing import TypeVar

T = TypeVar("T")
LONGEST_CHARS = 500
_clearing: list[Callable[[], None]] = []


def kept_for_recent(texts: int) -> Callable[[Callable[[str], T]], Callable[[str], T]]:
    """Nobody may change a result."""

    def decorate(read: Callable[[str], T]) -> Callable[[str], T]:
        kept = lru_cache(texts)(read)
        _clearing.append(kept.cache_clear)

        @wraps(read)
        def read_once(text: str) -> T:
            return kept(text) if len(text) <= LONGEST_CHARS else read(text)

        return read_once

    return decorate


def forget_recent() -> None:
    """They are callers' words, which must not outlast an erasure."""
    for clear in _clearing:
        clear()
