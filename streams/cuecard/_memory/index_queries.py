"""Puts a lookup to one index, in the light of what that index says the talk is about."""

import time
from typing import NamedTuple

import numpy as np

from cuecard._core.memory.records import Owner
from cuecard._core.session.effects import Lookup
from cuecard._search.index import MemoryIndex
from cuecard._search.phrasing import query_to_embed, read_request, topic_terms
from cuecard._search.queries import Query
from cuecard._search.subject import Subject
from cuecard._search.vectors import Floats

_CARRIED_TURNS = 3
_SPARE_MATCHES = 24  # many of a card's matches turn out to be one exchange, or to tell nothing
_QUICK_SPARE_MATCHES = 12
_NO_VECTOR: Floats = np.empty(0, np.float32)


class IndexQuery(NamedTuple):
    query: Query
    """It has no vector yet."""
    own_text: str | None
    """What to embed for it, if the lookup's vector won't do."""


def query_for(index: MemoryIndex, owner: Owner, lookup: Lookup) -> IndexQuery:
    subject, limit, earlier, own_text = Subject(), lookup.limit, tuple[str, ...](), None
    if lookup.occasion:
        subject = index.subject([*lookup.talk, lookup.text])
        limit += _QUICK_SPARE_MATCHES if lookup.is_quick else _SPARE_MATCHES
        earlier = lookup.talk[-_CARRIED_TURNS:] if owner.scope == "global" else ()
        if subject.names and not subject.is_named_now:
            own_text = _without_previous(lookup)
    query = Query(
        lookup.text,
        None if own_text else lookup.previous,
        _NO_VECTOR,
        limit,
        lookup.threshold,
        lookup.feature,
        time.time(),
        lookup.strict,
        lookup.explains,
        lookup.language,
        subject,
        earlier,
        lookup.is_quick,
    )
    return IndexQuery(query, own_text)


def _without_previous(lookup: Lookup) -> str | None:
    """The "they" of "do they have parking?" is the subject, and not what was asked just before."""
    alone = query_to_embed(lookup.text, None)
    differs = alone != read_request(lookup.text, lookup.previous, lookup.language).text
    return alone if differs and topic_terms(alone) else None
