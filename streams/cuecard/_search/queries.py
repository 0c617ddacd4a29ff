"""What an index is asked, and what it answers."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from cuecard._search.candidates import Pool
from cuecard._search.keywords import Lookup
from cuecard._search.layout import Allowed
from cuecard._search.phrasing import Request
from cuecard._search.subject import Subject
from cuecard._search.vectors import Floats


class Reading(NamedTuple):
    """All that an index makes of a query without its vector, and so can while the model runs."""

    allowed: Allowed
    """Any change to the index makes a new one, which shows that the rest is out of date."""
    request: Request
    lookup: Lookup
    carried: Floats | None
    pools: list[Pool]


@dataclass(frozen=True, slots=True)
class Query:
    text: str
    previous: str | None
    vector: Floats
    """The embedding of `query_to_embed(text, previous)`."""
    limit: int
    threshold: float | None
    """The least cosine. None cuts nothing."""
    feature: str | None
    """None is no filter. A memory with no feature qualifies under any."""
    now: float
    strict: bool = True
    """Whether to judge relevance by more than the cosine. See `ranking.relevant`."""
    explains: bool = True
    """Whether to give the near misses too."""
    language: str | None = None
    subject: Subject = field(default_factory=Subject)
    earlier: Sequence[str] = ()
    """The last turns, oldest first, whose words stand in for a subject that has no name."""
    is_quick: bool = False
    """`vector` is a sum of word vectors, which has a gate of its own."""
    reading: Reading | None = None
    """From `MemoryIndex.read`. It saves time, and changes no result."""


@dataclass(frozen=True, slots=True)
class Match:
    id: str
    score: float
    """From 0 to 1, and comparable across indexes."""
    similarity: float
    """The cosine."""
    exactness: float = 0
    """1 if it holds an identifier that was asked for, and a half for a name that sounds like one."""


@dataclass(frozen=True, slots=True)
class Ranking:
    matches: list[Match]
    near_misses: list[Match]
    """The best few that were not relevant enough."""
