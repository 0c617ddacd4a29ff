"""Other terms under which a word is stored or sought: its language's stem, its sound, a dictated code."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import pairwise
from typing import Literal

from cuecard._search.dictation import Code, read_dictation
from cuecard._search.languages import ENGLISH, Language, language_of
from cuecard._search.sounds import LONG_KEY, blurred, pieced_together, sound
from cuecard._search.terms import SPEAKER, sound_term, term

Way = Literal["word", "sound", "guess"]
"""How a term was come by. A guess is a short sound, which many words share."""

_CAPITALISED = re.compile(r"\b[A-ZÀ-Þ][^\W\d_]{2,}")
_LEAST_LETTERS = 4
_LONG_WORD = 9  # such as a medicine's name
_MOST_WORDS = 60
_MOST_ALIKE = 20
_MOST_ALIKE_SHARE = 0.1


@dataclass(frozen=True, slots=True)
class Variants:
    """Those of a search. They count only where an index holds them."""

    stems: dict[int, int] = field(default_factory=dict)
    """English ones, which all memories have, for those of another language."""
    sounds: dict[int, tuple[int, Way]] = field(default_factory=dict)
    """By a word's term: its sound."""
    pieced: dict[int, tuple[list[int], Way]] = field(default_factory=dict)
    """By a run's sound, or its spelling as one word: the terms of its words."""
    codes: list[list[int]] = field(default_factory=list)
    """For each, the likeliest reading first."""

    def all_terms(self, terms: set[int]) -> list[int]:
        sounds = (key for key, _ in self.sounds.values())
        codes = (form for forms in self.codes for form in forms)
        return [
            *terms,
            *(term | SPEAKER for term in terms),
            *self.stems.values(),
            *sounds,
            *self.pieced,
            *codes,
        ]

    def resolve(
        self, terms: set[int], fillers: set[int], held: Mapping[int, int], memories: int
    ) -> dict[int, Way]:
        """The terms to look up. `held` counts the memories that hold each."""
        wanted: dict[int, Way] = dict.fromkeys(terms, "word")
        alike = {
            key for key, count in held.items() if count <= max(_MOST_ALIKE, _MOST_ALIKE_SHARE * memories)
        }
        for word in terms - fillers:
            key, way = self.sounds.get(word, (0, "guess"))
            if word in held or word | SPEAKER in held:
                continue
            if self.stems.get(word) in held:
                wanted[self.stems[word]] = wanted.pop(word)
            elif key in alike:
                del wanted[word]
                wanted[key] = way
        for key, (pieces, way) in self.pieced.items():
            if key not in alike:
                continue
            unheld = [piece for piece in pieces if piece not in held]
            if way != "guess" or unheld == pieces:
                wanted = {each: how for each, how in wanted.items() if each not in unheld} | {key: way}
        for forms in self.codes:
            if found := next((form for form in forms if form in held), None):
                wanted = {each: how for each, how in wanted.items() if each not in forms} | {found: "word"}
        return wanted


NONE = Variants()


def held_variants(text: str, words: Sequence[str]) -> set[int]:
    language = language_of(words)
    found = {term(word, language) for word in words} if language is not ENGLISH else set()
    found.update(term(form) for code in read_dictation(text, language).codes for form in code.forms)
    # A recogniser that writes no capitals leaves no sign of which words are names.
    least = _LEAST_LETTERS if text.islower() else _LONG_WORD
    found.update(
        *map(_sounds_of, [*_CAPITALISED.findall(text), *[word for word in words if len(word) >= least]])
    )
    return found - {0}


def sought_variants(words: Sequence[str], codes: Sequence[Code], language: Language) -> Variants:
    words = words[-_MOST_WORDS:]
    own = [term(word, language) for word in words]
    keys = [
        sound(word) if each and len(word) >= _LEAST_LETTERS else ""
        for word, each in zip(words, own, strict=True)
    ]
    found = Variants(codes=[[term(form) for form in (*code.forms, *code.guesses)] for code in codes])
    for word, each, key in zip(words, own, keys, strict=True):
        if language is not ENGLISH:
            found.stems[each] = term(word)
        if key:
            found.sounds[each] = sound_term(key), _way(key)
    lengths = list(map(len, keys))
    for start, end, key in pieced_together(words) if language is ENGLISH else ():
        pieces, size = own[start:end], len(key)
        if not (any(pieces) if size >= LONG_KEY else all(pieces)):
            continue
        # A word with a neighbour attached is no new word.
        if size > max(lengths[start:end]) + (end - start > 2 or 0 in pieces):
            found.pieced[sound_term(key)] = pieces, _way(key)
    for start, (first, second) in enumerate(pairwise(words)):
        if (first + second).isalpha() and any(own[start : start + 2]):
            found.pieced[term(first + second)] = own[start : start + 2], "word"
    return found


def forget_words() -> None:
    for kept in (term, sound, _sounds_of):
        kept.cache_clear()


def _way(key: str) -> Way:
    return "sound" if len(key) >= LONG_KEY else "guess"


@lru_cache(maxsize=1 << 14)
def _sounds_of(word: str) -> tuple[int, ...]:
    key = sound(word.lower()) if term(word.lower()) else ""
    return tuple(map(sound_term, [key, *blurred(key)])) if len(key) > 1 else ()
