"""`english.toml`, compiled, and text in the form that its cues match."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files

from cuecard._core.recent_text import kept_for_recent

_DATA = tomllib.loads(files(__package__).joinpath("english.toml").read_text("utf-8"))
_CONTRACTIONS: dict[str, str] = _DATA["contractions"]
_ENDINGS = {"n't": " not", "'re": " are", "'ll": " will", "'ve": " have", "'d": " would", "'s": " s"}
_ENDING = re.compile(f"({'|'.join(_ENDINGS)})$")
_WORD = re.compile(r"\w+(?:'\w+)?")

WORDS = {name: frozenset(_WORD.findall(words)) for name, words in _DATA["words"].items()}
_NO_TOPIC = WORDS["no_topic"]
WEEKDAYS: list[str] = _DATA["words"]["weekday"].split()
NUMBERS: list[str] = _DATA["words"]["number"].split()
MONTHS: list[str] = _DATA["words"]["month"].split()
COUNTS: dict[str, int] = _DATA["counts"]
RELATIVE_DAYS: dict[str, tuple[str, int, int]] = _DATA["relative_days"]


def compile_cues(cues: Iterable[str]) -> re.Pattern[str]:
    listed = re.sub(r"\{([a-z_]+)\}", lambda name: f"(?:{'|'.join(sorted(WORDS[name[1]]))})", "|".join(cues))
    return re.compile(rf"\b(?:{listed})\b")


CUES = {name: compile_cues(cues) for name, cues in _DATA["cues"].items()}
VALUES = {name: compile_cues(cues) for name, cues in _DATA["values"].items()}
SUBJECTS = {name: compile_cues(cues["about"]) for name, cues in _DATA["subjects"].items()}
SINGLE_VALUES = {
    name: compile_cues(cues["value"]) for name, cues in _DATA["subjects"].items() if "value" in cues
}


@kept_for_recent(512)
def spoken(text: str) -> str:
    """The same for a typist and for a recogniser that writes no capitals or punctuation."""
    words = _WORD.findall(text.lower().replace("’", "'").replace("_", " "))
    return " ".join([_written_out(word) if "'" in word else _CONTRACTIONS.get(word, word) for word in words])


def _written_out(word: str) -> str:
    return _CONTRACTIONS.get(word.replace("'", "")) or _ENDING.sub(lambda end: _ENDINGS[end[0]], word)


def has(cue: str, words: str) -> bool:
    return CUES[cue].search(words) is not None


def matching(patterns: dict[str, re.Pattern[str]], words: str) -> frozenset[str]:
    return frozenset(name for name, pattern in patterns.items() if pattern.search(words))


def holders(words: str) -> frozenset[str]:
    """Who or where else, besides the caller, the words are about."""
    return frozenset(found["holder"] or "elsewhere" for found in CUES["holder"].finditer(words))


def topic_words(words: str) -> list[str]:
    return [word for word in words.split() if word not in _NO_TOPIC]


def figures(words: str) -> set[str]:
    """The numbers in it, as digits. Those in words are read up to ninety-nine."""
    found, tens = set(), 0
    for word in words.split():
        if word.isalpha() and word not in WORDS["number"]:
            tens = 0
            continue
        place = NUMBERS.index(word) if word in WORDS["number"] else None
        if place is not None and place < 10 and tens:
            found.add(str(tens + place))
        tens = 10 * (place - 18) if place is not None and 20 <= place < 28 else 0
        found.update(re.findall(r"\d+", word) if place is None else [str(tens or place)])
    return found
