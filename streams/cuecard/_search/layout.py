"""What a search needs of an index's rows that doesn't depend on its words, so that it can be kept."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from cuecard._search.rows import UNSET, Mask, Rows, Table


class Layout:
    """Candidates, and their neighbours. A candidate's slot is its place in `rows`."""

    def __init__(self, table: Table, rows: Rows) -> None:
        count = len(rows)
        self.rows = rows
        self.slots = np.full(len(table["at"]) + 1, count, np.int32)
        """By row. Other rows, and NO_ROW, share one more slot at the end."""
        self.slots[rows] = np.arange(count)
        self.embedded: Mask = table["embedded"][rows]
        self.spoken: Mask = table["conversation"][rows] != UNSET
        self.question_share = table["question_share"][rows].astype(np.float32)
        self.neighbours: Rows | None = None
        """The slots of the turns one before, two before, one after and two after. None with no turns."""
        self.answers: Mask = self.spoken
        """Those that follow a question."""
        if self.spoken.any():
            self.neighbours = _neighbours(table, rows, self.slots)
            self.answers = np.append(table["asks"][rows], False).take(self.neighbours[0])

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in vars(self).values() if each is not None)


@dataclass(slots=True)
class Allowed:
    """The rows that a search under one feature may find, between one expiry and the next."""

    mask: Mask
    count: int
    since: float
    until: float
    layout: Layout | None = None
    """Of all of them, where they are few enough to be scored."""

    @staticmethod
    def of(table: Table, feature: int, now: float) -> "Allowed":
        expiries, features = table["expires_at"], table["feature"]
        mask = expiries > now
        since, until = expiries[~mask].max(initial=-math.inf), expiries[mask].min(initial=math.inf)
        if feature != UNSET:
            mask &= (features == UNSET) | (features == feature)
        return Allowed(mask, int(np.count_nonzero(mask)), float(since), float(until))

    @property
    def nbytes(self) -> int:
        return self.mask.nbytes + (self.layout.nbytes if self.layout else 0)


def _neighbours(table: Table, rows: Rows, slots: NDArray[np.int32]) -> Rows:
    count = len(rows)
    neighbours = np.full((4, count + 1), count)
    for near, far, column in ((0, 1, "before"), (2, 3, "after")):
        neighbours[near, :count] = slots.take(table[column][rows])
        neighbours[far] = neighbours[near].take(neighbours[near])
    return np.ascontiguousarray(neighbours[:, :count])
