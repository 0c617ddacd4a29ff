"""Of a long text, the part that a search matched."""

import textwrap
from collections import Counter

from cuecard._core.speech.turns import sentences
from cuecard._search.terms import terms

_HEADING_CHARS = 60


Pieces = list[tuple[str, set[int]]]
"""Each with its terms."""


def pieces_of(text: str, most: int) -> Pieces:
    pieces = (piece for sentence in sentences(text) for piece in _wrapped(sentence, most // 2))
    return [(piece, terms(piece)) for piece in pieces]


def excerpt(parts: Pieces, sought: frozenset[int], most: int) -> str:
    """The best sentence with what follows it, since an answer follows its question. Else the start."""
    pieces = [piece for piece, _ in parts]
    held = [own & sought for _, own in parts]
    counts = Counter(term for found in held for term in found)
    weights = [sum(1 / counts[term] for term in found) for found in held]
    start = end = max(range(len(pieces)), key=weights.__getitem__, default=0)
    # A short first line is usually the title, without which the rest could be about anything.
    heading = pieces[0] if start and len(pieces[0]) <= _HEADING_CHARS else ""
    room = most - len(heading)
    while end < len(pieces) and len(pieces[end]) < room:
        room, end = room - len(pieces[end]) - 1, end + 1
    while start and len(pieces[start - 1]) < room:
        room, start = room - len(pieces[start - 1]) - 1, start - 1
    before, after = [heading, "…"] if start else [], ["…"] if end < len(pieces) else []
    return " ".join(filter(None, [*before, *pieces[start:end], *after]))


def _wrapped(sentence: str, width: int) -> list[str]:
    """Most need no wrapping, which is slow."""
    is_whole = 0 < len(sentence) <= width and sentence.isprintable() and sentence[-1] != " "
    return [sentence] if is_whole else textwrap.wrap(sentence, width)
