"""A rough query vector without running the model: the sum of what each of its word pieces adds to a text."""

import math
from collections.abc import Sequence
from typing import Protocol, cast

import numpy as np

from cuecard._search.embedders import Embedder
from cuecard._search.vectors import Floats

# The figures here and the quick gate in ranking.py hold for the default model alone.
_MODEL = "onnx-mean-256:80f4ac48976a8863"
_PIECES = 30_522
_FIRST_WORD = 1990  # from here its vocabulary is in order of frequency, and before it are single characters
_LEAST_RANK = 5
# A piece is read alone and among other words, where one that says little moves the text little.
_FRAMES = (("", ""), ("the window and the", "in a letter"))
_COMMON_SHARE = 0.8
_SCALE = 0.001  # keeps a vector within half precision

SAMPLE = range(2100, 12_000, 200)
"""Pieces whose mean stands for what all pieces have in common."""


class _Model(Protocol):
    dimensions: int

    def pieces(self, text: str) -> list[int]: ...

    def pooled(self, pieces: Sequence[int]) -> Floats: ...


def _rarity(piece: int) -> float:
    return math.log(max(piece - _FIRST_WORD, _LEAST_RANK))


def says_most(some: Sequence[int], pieces: Sequence[int]) -> bool:
    """Whether they can stand for all the pieces. Scaled to unit length, "what is my" finds any "my"."""
    return 2 * sum(_rarity(piece) ** 2 for piece in some) >= sum(_rarity(piece) ** 2 for piece in pieces)


class WordVectors:
    """A row for each piece of the vocabulary, so it is bounded, and shows neither who said one nor when."""

    def __init__(self, model: _Model) -> None:
        self._model = model
        self._rows = np.zeros((_PIECES, model.dimensions), np.float16)  # untouched pages take no memory
        self._common: Floats = np.zeros(model.dimensions, np.float32)
        self.is_ready = False
        self._frames: list[tuple[list[int], list[int], Floats]] = []

    @staticmethod
    def of(embedder: Embedder) -> "WordVectors | None":
        return WordVectors(cast("_Model", embedder)) if embedder.name == _MODEL else None

    def __len__(self) -> int:
        return _PIECES

    def pieces(self, text: str) -> list[int]:
        return sorted(set(self._model.pieces(text)[1:-1]))

    def measure(self, piece: int) -> Floats:
        """What the piece adds to a text. It runs the model, and may be called from any thread."""
        pieces, pooled = self._model.pieces, self._model.pooled
        if not self._frames:
            sides = [(pieces(before)[:-1], pieces(after)[1:]) for before, after in _FRAMES]
            self._frames = [(before, after, pooled(before + after)) for before, after in sides]
        added: Floats = np.sum([pooled([*a, piece, *b]) - empty for a, b, empty in self._frames], axis=0)
        return added

    def prepare(self, sample: Sequence[Floats]) -> None:
        """With the measures of `SAMPLE`."""
        self._common = _COMMON_SHARE * np.mean(sample, axis=0)
        self.is_ready = True

    def keep(self, piece: int, measured: Floats) -> None:
        own = measured - self._common
        self._rows[piece] = own * (np.linalg.norm(own) * _rarity(piece) * _SCALE)

    def vector(self, pieces: Sequence[int]) -> Floats:
        """Of unit length, or zeros for no pieces."""
        total: Floats = self._rows.take(pieces, axis=0).astype(np.float32).sum(axis=0)
        return total / np.float32(math.sqrt(total @ total) or 1)
