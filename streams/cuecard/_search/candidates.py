"""Picks the memories worth scoring: all of a small index, a few hundred of a large one."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from cuecard._search.keywords import Keyword
from cuecard._search.nearest import EXACT_LIMIT, VectorIndex
from cuecard._search.rows import NO_ROW, Mask, Rows, Table
from cuecard._search.vectors import Codes, Floats

_SHORTLIST = 384
_QUICK_SHORTLIST = 128
_SEEDS = 64
_MAX_KEYWORD_ROWS = 8000
_SAMPLED = 16


class Pool(NamedTuple):
    """Rows to pick from, and those that a search's words nominate."""

    allowed: Mask
    nominated: Rows
    size: int
    coverage: Floats | None
    """By row. None where all are nominated."""


def pool_of(table: Table, allowed: Mask, keywords: list[Keyword], limit: int, is_quick: bool) -> Pool:
    size = max(_QUICK_SHORTLIST if is_quick else _SHORTLIST, 4 * limit)
    if np.count_nonzero(allowed) <= EXACT_LIMIT:
        return Pool(allowed, np.flatnonzero(allowed), size, None)
    coverage = np.zeros(len(allowed), np.float32)
    for keyword in keywords:
        np.add.at(coverage, keyword.rows, np.float32(keyword.weight))
    rows = distinct(_rarest_rows(keywords))
    return Pool(allowed, _top(rows, coverage[rows], size, table), size, coverage)


def pick_candidates(
    vectors: VectorIndex, table: Table, pool: Pool, query: Codes, keywords: list[Keyword], limit: int
) -> Rows:
    allowed, rows, size, coverage = pool
    if coverage is None:
        return rows
    if query.any():
        rows = distinct([rows, _nearest(vectors, table, allowed, query, size)])
    meaning = np.where(table["embedded"][rows], vectors.cosines(query, rows), coverage[rows])
    rows = _top(rows, meaning + coverage[rows], max(_SEEDS, 2 * limit), table)

    for _ in range(2 if table["conversation"][rows].any() else 0):
        rows = distinct([rows, table["before"][rows], table["after"][rows]])
        rows = rows[rows != NO_ROW]
    return distinct([rows[allowed[rows]], *(keyword.rows for keyword in keywords if keyword.identifier)])


def _nearest(vectors: VectorIndex, table: Table, allowed: Mask, query: Codes, size: int) -> Rows:
    distances, usable = vectors.distances(query), allowed & table["embedded"]
    # A sample tells how near the nearest are, for a fraction of the time that it takes to find them.
    sample = distances[::_SAMPLED]
    place = min(2 * size // _SAMPLED, len(sample) - 1)
    rows = np.flatnonzero(usable & (distances <= np.partition(sample, place)[place]))
    if len(rows) < size:
        rows = np.flatnonzero(usable)
    return _top(rows, -distances[rows], size, table)


def _rarest_rows(keywords: list[Keyword]) -> list[Rows]:
    """Common words add to a candidate's score, but nominate none once rarer ones have given enough."""
    groups = [np.empty(0, np.int64)]
    for keyword in sorted(keywords, key=lambda keyword: len(keyword.rows)):
        if len(groups) > 1 and sum(map(len, groups)) + len(keyword.rows) > _MAX_KEYWORD_ROWS:
            break
        groups.append(keyword.rows)
    return groups


def _top(rows: Rows, values: NDArray[Any], size: int, table: Table) -> Rows:
    """The rows with the highest values. Ties go to the later write, never to a row's place."""
    if len(rows) <= size:
        return rows
    cut = np.partition(values, -size)[-size]
    above, tied = rows[values > cut], rows[values == cut]
    room = size - len(above)
    order = table["order"][tied]
    return np.concatenate((above, tied[order >= np.partition(order, -room)[-room]]))


def distinct(groups: list[Rows]) -> Rows:
    # Several times faster than np.unique on a few hundred rows.
    rows = np.concatenate(groups)
    rows.sort()
    first = np.ones(len(rows), np.bool_)
    first[1:] = rows[1:] != rows[:-1]
    return rows[first]
