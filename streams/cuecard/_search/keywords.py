"""An inverted index in two sorted arrays. A posting is one integer: a term, then a row that holds it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, compress
from operator import lt
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuecard._search.rows import Mask, Rows
from cuecard._search.terms import FRAGMENT, IDENTIFIER, SPEAKER, TERM_BITS
from cuecard._search.variants import NONE, Variants, Way

Postings = NDArray[np.int64]

_ROW_BITS = 63 - TERM_BITS
_ROW_MASK = (1 << _ROW_BITS) - 1
MAX_ROWS = _ROW_MASK
_NO_ROWS: Rows = np.empty(0, np.int64)

_MAX_RECENT = 1 << 14  # writes go to a small array, so that few of them move a large index's postings
_MAX_QUERY_TERMS = 64
_LEAST_SPOKEN = 4  # a label on fewer memories ("Refunds: ...") is a heading, not a speaker
_UNSEEN_MEMORIES = 50  # assumed beside the real ones, so that a tiny index weighs words as a large one does
_UNSAID_WEIGHT = 0.5  # so that a search of one word does not count as fully matched
_UNSEEN_FRAGMENT_WEIGHT = 0.25  # it is probably no word
_FILLER_WEIGHT = 0.3
_RARE_SHARE = 0.05
_MAX_IDENTIFIER_MEMORIES = 20


@dataclass(frozen=True, slots=True)
class Keyword:
    rows: Rows
    weight: float
    """Its share of the search: more if it is rare. The weights of a search add up to less than 1."""
    rare: bool
    identifier: bool
    way: Way


@dataclass(frozen=True, slots=True)
class Name:
    """A speaker whom the search names."""

    spoke: Rows
    mentioned: Rows


class Lookup(NamedTuple):
    keywords: list[Keyword]
    names: list[Name]
    specificity: float
    """How much the search says: about 1 for each rare word."""


class KeywordIndex:
    def __init__(self) -> None:
        self._settled: Postings = np.empty(0, np.int64)
        self._recent: Postings = np.empty(0, np.int64)

    @property
    def nbytes(self) -> int:
        return self._settled.nbytes + self._recent.nbytes

    def append(self, first_row: int, term_sets: Sequence[set[int]]) -> None:
        postings = np.fromiter(chain.from_iterable(term_sets), np.int64) << _ROW_BITS
        postings |= np.arange(first_row, first_row + len(term_sets)).repeat(list(map(len, term_sets)))
        postings.sort()
        self._recent = _merge(self._recent, postings)
        if len(self._recent) > _MAX_RECENT:
            self._settled, self._recent = _merge(self._settled, self._recent), np.empty(0, np.int64)

    def look_up(self, terms: set[int], fillers: set[int], allowed: Mask, variants: Variants = NONE) -> Lookup:
        """The terms that allowed rows hold, weighed among those rows alone."""
        count = int(np.count_nonzero(allowed))
        among = allowed if count < len(allowed) else None
        held = self.rows_with(variants.all_terms(terms), among)
        ways = variants.resolve(terms, fillers, {term: len(rows) for term, rows in held.items()}, count)
        wanted = sorted(ways, key=lambda term: (not term & IDENTIFIER, term))[:_MAX_QUERY_TERMS]
        held |= self.rows_with([term | SPEAKER for term in wanted if term not in terms], among)
        names, rarities = [], []
        for term in wanted:
            rows, spoke = held.get(term, _NO_ROWS), held.get(term | SPEAKER, _NO_ROWS)
            if len(spoke) >= _LEAST_SPOKEN:
                names.append(Name(spoke, mentioned=rows))
                continue
            if len(spoke):
                rows = np.union1d(rows, spoke)
            weight = rarity(len(rows), count)
            if term in fillers:
                weight *= _FILLER_WEIGHT
            elif term & FRAGMENT and not len(rows):
                weight *= _UNSEEN_FRAGMENT_WEIGHT
            rarities.append((term, rows, weight))
        total = _UNSAID_WEIGHT + sum(weight for _, _, weight in rarities)
        keywords = [
            Keyword(
                rows,
                weight=weight / total,
                rare=term not in fillers and len(rows) <= max(2, _RARE_SHARE * count),
                identifier=bool(term & IDENTIFIER) and len(rows) <= _MAX_IDENTIFIER_MEMORIES,
                way=ways[term],
            )
            for term, rows, weight in rarities
            if len(rows)
        ]
        return Lookup(keywords, names, total)

    def rows_with(self, terms: Sequence[int], among: Mask | None) -> dict[int, Rows]:
        """For each term that any of those rows holds."""
        if not terms:
            return {}
        terms = list(set(terms))
        starts = np.array(terms, np.int64) << _ROW_BITS
        ends = starts | _ROW_MASK
        found: dict[int, Rows] = {}
        for postings in filter(len, (self._settled, self._recent)):
            firsts, lasts = postings.searchsorted(starts).tolist(), postings.searchsorted(ends).tolist()
            for term, first, last in compress(zip(terms, firsts, lasts, strict=True), map(lt, firsts, lasts)):
                rows = postings[first:last] & _ROW_MASK
                found[term] = np.concatenate((found[term], rows)) if term in found else rows
        if among is None:
            return found
        return {term: kept for term, rows in found.items() if len(kept := rows[among[rows]])}

    def compact(self, keep: Mask, new_rows: Rows) -> None:
        postings = _merge(self._settled, self._recent)
        postings = postings[keep[postings & _ROW_MASK]]
        self._settled = postings & ~_ROW_MASK | new_rows[postings & _ROW_MASK]
        self._recent = np.empty(0, np.int64)


def rarity(holders: int, memories: int) -> float:
    """From 1 for a word that no memory holds, down towards 0."""
    return 1 - math.log1p(holders) / math.log(memories + _UNSEEN_MEMORIES)


def _merge(left: Postings, right: Postings) -> Postings:
    merged = np.concatenate((left, right))
    merged.sort(kind="stable")  # linear on two sorted runs
    return merged
