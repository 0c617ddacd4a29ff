"""The kinds of secret, what stands in for each, and `english.toml`, compiled."""

import re
import tomllib
from collections.abc import Iterable
from importlib.resources import files
from typing import Literal, NamedTuple, get_args

from cuecard._core.recent_text import kept_for_recent

Kind = Literal[
    "card_number",
    "security_code",
    "pin",
    "password",
    "one_time_code",
    "bank_account",
    "national_id",
    "api_key",
]
KINDS: tuple[Kind, ...] = get_args(Kind)
OTHER = "other"
"""The kind of what an operator's pattern matches, and of a number in a sensitive turn."""
MASKS = {
    "card_number": "[card number]",
    "security_code": "[security code]",
    "pin": "[PIN]",
    "password": "[password]",
    "one_time_code": "[one-time code]",
    "bank_account": "[bank account]",
    "national_id": "[national id]",
    "api_key": "[API key]",
    OTHER: "[secret]",
}
MASKED = re.compile("|".join([*map(re.escape, MASKS.values()), r"\[card ending \d{4}\]", r"\[number\]"]))


class Found(NamedTuple):
    start: int
    end: int
    kind: str
    value: str
    """Its digits or its letters, by which it is known when it is said again."""


def _any_of(cues: Iterable[str]) -> str:
    return "|".join(cues).replace(" ", r"[\s_-]?").replace("'", "['’]")


def _between_words(pattern: str) -> re.Pattern[str]:
    return re.compile(rf"(?<![^\W_])(?=\w)(?:{pattern})(?![^\W_])")


_DATA = tomllib.loads(files(__package__).joinpath("english.toml").read_text("utf-8"))
LABEL = _between_words("|".join(f"(?P<{name}>{_any_of(cues)})" for name, cues in _DATA["labels"].items()))
_PASSWORD_CUES = [*_DATA["labels"]["password"], *_DATA["labels"]["api_key"]]
_PASSWORD_LABEL = re.compile(_any_of(_PASSWORD_CUES))
_PASSWORD_ENDINGS = {word for cue in _PASSWORD_CUES for word in cue.split()[-1].strip("()").split("|")}
CUES = {name: _between_words(_any_of(cues)) for name, cues in _DATA["cues"].items()}
FOLLOWS = {
    name: re.compile(rf"\s?(?:{_any_of(cues)})(?![^\W_])", re.IGNORECASE)
    for name, cues in _DATA["cues"].items()
}
"""The same cues, for matching straight after something."""
WORDS = {name: frozenset(words.split()) for name, words in _DATA["words"].items()}
_LETTERS = re.compile(r"[^\W\d_]+")


def lowered(text: str) -> str:
    """For `LABEL` and `CUES`, which are several times faster for not ignoring case. Every place stays put."""
    return text.replace("İ", "i").lower()


@kept_for_recent(4096)
def names_a_password(text: str) -> bool:
    """Or an API key. Every partial asks this of earlier turns, so a plain search rules most out first."""
    text = lowered(text)
    return any(map(text.__contains__, _PASSWORD_ENDINGS)) and bool(_PASSWORD_LABEL.search(text))


def words_in(text: str) -> list[str]:
    return _LETTERS.findall(text.lower())


def other_words(text: str) -> int:
    """How many words say more than that a number is coming."""
    return sum(len(word) > 1 and word not in WORDS["linking"] for word in words_in(MASKED.sub("", text)))
