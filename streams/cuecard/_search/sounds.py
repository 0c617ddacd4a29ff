"""Keys that are equal for words that sound alike, since a recogniser spells a rare name by ear."""

import re
from collections.abc import Sequence
from functools import lru_cache

from jellyfish import metaphone

from cuecard._search.languages import without_accents

LONG_KEY = 5
"""From this length, two keys are rarely equal by chance."""
_LEAST_KEY_OF_TWO = 3
_MOST_PIECES = 5
_MOST_LETTERS = 30
# Metaphone knows English spelling. These are Irish, Polish, Czech and French.
_FOREIGN = {"bh": "v", "mh": "v", "dh": "", "sz": "sh", "cz": "ch", "eau": "o"}
_FOREIGN_SPELLING = re.compile("|".join(_FOREIGN))
# A phone line blurs these.
_ALIKE = str.maketrans("XB0EIOU", "SPTAAAA")
_SILENT = re.compile(r"(?<=.)[HWY]")
_DOUBLED = re.compile(r"(.)\1+")
_DOUBLED_VOWEL = re.compile(r"^([aeo])\1")  # Metaphone would lose it


@lru_cache(maxsize=1 << 14)
def sound(word: str) -> str:
    """Empty for what isn't a word in Latin letters."""
    word = without_accents(word)
    if not (word.isascii() and word.isalpha() and len(word) <= _MOST_LETTERS):
        return ""
    word = _DOUBLED_VOWEL.sub(r"\1", _FOREIGN_SPELLING.sub(lambda found: _FOREIGN[found[0]], word))
    return _DOUBLED.sub(r"\1", _SILENT.sub("", metaphone(word).translate(_ALIKE)))


def blurred(key: str) -> list[str]:
    """A long key, with each of its consonants unheard."""
    return [key[:n] + key[n + 1 :] for n in range(len(key))] if len(key) > LONG_KEY + 1 else []


def pieced_together(words: Sequence[str]) -> list[tuple[int, int, str]]:
    """The start, end and key of each run of words that may be one: "a tour of a statin"."""
    keys = list(map(sound, words))
    later = [(key.lstrip("AHWY"), bool(key), len(word)) for key, word in zip(keys, words, strict=True)]
    runs = []
    for start, key in enumerate(keys):
        letters, end, least = len(words[start]), start + 1, _LEAST_KEY_OF_TWO
        for inner, has_sound, length in later[end : start + _MOST_PIECES] if key else ():
            if not has_sound:
                break
            key += inner.removeprefix(key[-1])
            letters += length
            end += 1
            if letters > LONG_KEY + 1 and len(key) >= least:
                runs.append((start, end, key))
            least = LONG_KEY
    return runs
