"""The languages whose words are known, and which of them a text is in."""

import re
import threading
import tomllib
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import Stemmer

_ACCENT = re.compile(r"[\u0300-\u036f]")
_NOT_LATIN = re.compile(r"[^\W\d_\u0000-\u024f\u1e00-\u1eff]")
_ROOT_LETTERS = 5  # in place of a stemmer
_stemmer_lock = threading.Lock()


@dataclass(frozen=True, slots=True, eq=False)
class Language:
    code: str
    stemmer: Any = None
    stop_words: frozenset[str] = frozenset()
    small_talk: frozenset[str] = frozenset()
    pleasantries: re.Pattern[str] | None = None

    def stem(self, word: str) -> str:
        with _stemmer_lock:
            return self.stemmer.stemWord(word) if self.stemmer else word[:_ROOT_LETTERS]

    def stems(self, words: list[str]) -> list[str]:
        with _stemmer_lock:
            return self.stemmer.stemWords(words) if self.stemmer else [word[:_ROOT_LETTERS] for word in words]


_KNOWN = {
    code: Language(
        code,
        Stemmer.Stemmer(data["stemmer"], 0),
        frozenset(data["stop_words"].split()),
        frozenset(data["small_talk"].split()),
        re.compile(rf"\b(?:{'|'.join(data['pleasantries'])})\b"),
    )
    for code, data in tomllib.loads(files(__package__).joinpath("languages.toml").read_text("utf-8")).items()
}
_COMMON_WORDS = {language: language.stop_words | language.small_talk for language in _KNOWN.values()}
ENGLISH = _KNOWN["en"]
UNKNOWN = Language("")
_NOT_ENGLISH = frozenset().union(*_COMMON_WORDS.values()) - _COMMON_WORDS[ENGLISH]


def without_accents(text: str) -> str:
    return text if text.isascii() else _ACCENT.sub("", unicodedata.normalize("NFD", text))


def language_of(words: Sequence[str], tag: str | None = None) -> Language:
    """By its common words. `tag` is the session's, such as "es-MX", and holds unless they say otherwise."""
    expected = _KNOWN.get(re.split("[-_]", tag)[0].lower(), UNKNOWN) if tag else ENGLISH
    text = " ".join(words)
    if not text.isascii() and 2 * len(_NOT_LATIN.findall(text)) > len(text):
        return UNKNOWN
    distinct = set(without_accents(text).split())
    if expected is ENGLISH and distinct.isdisjoint(_NOT_ENGLISH):
        return ENGLISH
    votes = {language: len(distinct & common) for language, common in _COMMON_WORDS.items()}
    best = max(votes, key=votes.__getitem__)
    if expected is UNKNOWN:  # short words are shared between languages, so it takes many
        return best if 2 * votes[best] > len(distinct) > 2 else UNKNOWN
    return best if votes[best] > votes[expected] and votes[best] >= min(2, len(distinct)) else expected
