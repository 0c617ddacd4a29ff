"""Reads a conversation line by line for secrets. A label reaches a few words on, and a question a few lines.

Every look around is bounded, so the time taken is linear in the text.
"""

import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from cuecard._core.recent_text import LONGEST_CHARS, kept_for_recent
from cuecard._core.secrets import passwords, shapes
from cuecard._core.secrets.numbers import RUN, Number, is_quantity, number_in, without_numbers
from cuecard._core.secrets.steps import Steps, at_once, matches
from cuecard._core.secrets.vocabulary import CUES, FOLLOWS, LABEL, MASKED, Found, lowered, other_words

T = TypeVar("T")
ORDINARY = "ordinary"
UNSURE = "unsure"
"""The kind of a number that nothing has named."""
_DIGITS = {
    "card_number": range(4, 41),
    "card": range(12, 41),
    "security_code": range(3, 5),
    "pin": range(4, 9),
    "one_time_code": range(4, 9),
    "bank_account": range(6, 35),
    "national_id": range(4, 13),
}
_LABEL_REACH_CHARS = 160
_LABEL_REACH_WORDS = 6
_QUESTION_REACH_LINES = 5
_TOPIC_REACH_LINES = 8
_RETRY_REACH_LINES = 2
_MOST_PIECES = 19


class Line(NamedTuple):
    role: str
    text: str


@dataclass(slots=True)
class _Label:
    kind: str
    line: int
    end: int
    """Where it, or the last number that it covered, ends."""
    is_answered: bool = False
    is_asked: bool = False
    is_expiry: bool = False
    pieces: list[str] = field(default_factory=list)


def find(lines: Iterable[Line]) -> list[list[Found]]:
    """For each line, its secrets, and its other numbers as `ORDINARY` or `UNSURE`."""
    return at_once(find_in_steps(lines))


def find_in_steps(lines: Iterable[Line]) -> Steps[list[list[Found]]]:
    reader = _Reader()
    for line in lines:
        yield from reader.read(line)
    return reader.found


def _each(pattern: re.Pattern[str], text: str, make: Callable[[re.Match[str]], T | None]) -> Steps[list[T]]:
    made = []
    for match in matches(pattern, text):
        if match and (one := make(match)):
            made.append(one)
        yield
    return made


def _holds(pattern: re.Pattern[str], text: str) -> Steps[bool]:
    for match in matches(pattern, text):
        if match:
            return True
        yield
    return False


def _blanked(text: str, found: list[re.Match[str]]) -> str:
    parts, done = [], 0
    for match in found:
        parts += [text[done : match.start()], "\0" * len(match[0])]
        done = match.end()
    return "".join([*parts, text[done:]])


class _Marked(NamedTuple):
    """What a line shows by itself."""

    shapes: list[Found]
    names_a_bank: bool
    names_security: bool
    has_label: bool
    marks: list[re.Match[str] | Number]
    """Its labels, masks and numbers, in order."""


@kept_for_recent(2048)
def _marked(text: str) -> _Marked:
    return at_once(_marked_in_steps(text))


def _marked_in_steps(text: str) -> Steps[_Marked]:
    by_shape = yield from _each(shapes.SHAPES, text, shapes.secret_in)
    names_a_bank = yield from _holds(CUES["bank"], lowered(text))
    # A mask keeps its place, so that its own words are no label.
    masks = list(MASKED.finditer(text))
    bare = lowered(_blanked(text, masks))
    names_security = yield from _holds(CUES["security"], bare)
    labels = yield from _each(LABEL, bare, lambda label: label)
    marks: list[tuple[int, re.Match[str] | Number]] = [(mark.start(), mark) for mark in (*labels, *masks)]
    numbers = yield from _each(RUN, _blanked(bare, labels), number_in)
    marks += [(number.start, number) for number in numbers]
    in_order = [mark for _, mark in sorted(marks, key=lambda pair: pair[0])]
    return _Marked(by_shape, names_a_bank, names_security, bool(labels), in_order)


class _Reader:
    def __init__(self) -> None:
        self.found: list[list[Found]] = []
        self._label: _Label | None = None
        self._secret: _Label | None = None
        """The latest label of a secret number. Until the talk moves on, it takes any unnamed one."""
        self._ordinary_line = self._bank_line = self._security_line = -_TOPIC_REACH_LINES - 1
        self._unnamed: dict[str, list[tuple[int, Number]]] = {}

    @property
    def _now(self) -> int:
        return len(self.found) - 1

    def read(self, line: Line) -> Steps[None]:
        text = line.text
        marked = _marked(text) if len(text) <= LONGEST_CHARS else (yield from _marked_in_steps(text))
        self.found.append(list(marked.shapes))
        if marked.names_a_bank:
            self._bank_line = self._now
        if marked.names_security:
            self._security_line = self._now
        self._carry_over(line, has_label=marked.has_label)
        yield
        for mark in marked.marks:
            yield
            if isinstance(mark, Number):
                self._take_number(line, mark)
            elif mark.re is LABEL:
                self._take_label(line, mark)
            elif self._label:
                self._label.is_answered, self._label.line, self._label.end = True, self._now, mark.end()

    def _carry_over(self, line: Line, *, has_label: bool) -> None:
        label, opening = self._label, line.text[:_LABEL_REACH_CHARS]
        if label is None and self._secret is None:
            return
        others = other_words(without_numbers(opening))
        asks = line.role != "user" and others > 1 and CUES["other_question"].search(lowered(opening))
        if asks and not has_label:
            self._label = self._secret = None
        elif label is None:
            return
        elif self._now - label.line > (
            1 if label.kind == ORDINARY and self._secret else _QUESTION_REACH_LINES
        ) or (
            label.is_answered and (others > 1 + (line.role == "user") or label.kind in (ORDINARY, "password"))
        ):
            self._label = None
        elif label.kind == "password" and line.role == "user" and not has_label:
            given = list(passwords.answer(line.text))
            self.found[-1] += given
            label.is_answered = bool(given)

    def _take_label(self, line: Line, label: re.Match[str]) -> None:
        kind, held = self._kind_of(label), self._label
        is_negated = CUES["negates"].search(label.string[max(0, label.start() - 20) : label.start()].rstrip())
        if held and held.line == self._now and not held.is_answered:
            # "The PIN for your card", or "which phone number shall I send the code to?"
            between = label.string[held.end : label.start()]
            if label.lastgroup in ("card", "code") or (
                held.is_asked and len(between) < 40 and "?" not in between
            ):
                return
        if kind is None or (is_negated and kind == ORDINARY):
            return
        self._label = _Label(kind, self._now, label.end())
        if kind == ORDINARY:
            self._ordinary_line, self._label.is_expiry = self._now, label[0].startswith("exp")
            before = label.string[max(0, label.start() - 20) : label.start()]
            self._label.is_asked = bool(re.search(r"\b(?:which|what) $", before))
        elif kind in ("password", "api_key"):
            last_label = held.end if held and (held.line, held.kind) == (self._now, kind) else 0
            given = list(passwords.beside_label(line.text, label, kind, last_label))
            self.found[-1] += given
            self._label.is_answered = bool(given) or not passwords.is_asked_for(line.text, label)
        elif kind != "card":
            self._secret = self._label

    def _kind_of(self, label: re.Match[str]) -> str | None:
        def is_recent(line: int) -> bool:
            return self._now - line <= _TOPIC_REACH_LINES

        if label.lastgroup == "account":
            return "bank_account" if is_recent(self._bank_line) else ORDINARY
        if label.lastgroup != "code":
            return label.lastgroup
        # "The code" and "the digits" are whatever was last spoken of.
        secret = self._secret if self._secret and is_recent(self._secret.line) else None
        if secret and secret.kind == "card_number" and secret.is_answered:
            return "security_code"
        if secret and (secret.line >= self._ordinary_line or not secret.is_answered):
            return secret.kind
        if is_recent(self._security_line) and self._security_line >= self._ordinary_line:
            return "one_time_code"
        return None

    def _take_number(self, line: Line, number: Number) -> None:
        text, label = line.text, self._label
        kind = _named_after(text, number)
        if not kind and is_quantity(text, number):
            self._note(number, ORDINARY)
            return
        if not kind and label and self._reaches(label, line, number):
            kind = label.kind
            label.is_answered, label.line, label.end = True, self._now, number.end
            if kind == "card":
                kind = label.kind = "card_number"
            if label.is_expiry and self._secret and self._secret.kind == "card_number":
                self._secret.line = self._now
                kind = "security_code" if len(number.digits) in (7, 9) else kind  # the two have run together
        kind = kind or self._by_topic(line, number)
        is_decimal = text.count(".", number.start, number.end) == 1
        card = None if is_decimal or kind == ORDINARY else shapes.card_among(number.groups)
        self._note(number, "card_number" if card else kind or UNSURE, card)
        if card:
            self._secret = _Label("card_number", self._now, number.end, is_answered=True)
        if not card and label and kind == label.kind != ORDINARY and line.role == "user":
            label.pieces = [*label.pieces, number.digits][-_MOST_PIECES:]
            if len(label.pieces) > 1:
                self._note(number, label.kind, "".join(label.pieces))
        elif not kind and not card:
            self._join_unnamed(line.role, number)

    def _by_topic(self, line: Line, number: Number) -> str | None:
        """A second try, an answer that was slow to come, or the short number that follows a card's."""
        secret = self._secret
        if secret is None or line.role != "user":
            return None
        if self._now - secret.line > (_RETRY_REACH_LINES if secret.is_answered else _TOPIC_REACH_LINES):
            return None
        kind = "security_code" if secret.kind == "card_number" and secret.is_answered else secret.kind
        before = line.text[max(0, number.start - 40) : number.start].rpartition(". ")[2]
        if len(number.digits) not in _DIGITS[kind] or other_words(before) > 1:
            return None
        secret.is_answered, secret.line = True, self._now
        return kind

    def _reaches(self, label: _Label, line: Line, number: Number) -> bool:
        start, text = label.end if label.line == self._now else 0, line.text
        if number.start - start > _LABEL_REACH_CHARS or label.kind in ("password", "api_key"):
            return False
        others = other_words(text[start : number.start])
        if label.kind == ORDINARY:
            return others <= (0 if label.is_answered else 3) and not (
                label.is_answered and len(number.digits) > 12
            )
        is_agents_own = line.role != "user" and label.line != self._now
        if len(number.digits) in _DIGITS[label.kind]:
            return others <= (1 if label.is_answered or is_agents_own else _LABEL_REACH_WORDS)
        # A piece of one, or one that has run into the next number.
        is_alone = not other_words(without_numbers(text[number.end : number.end + 30]).partition(",")[0])
        return label.kind != "card" and not others and (is_alone or len(number.digits) > 4)

    def _join_unnamed(self, role: str, number: Number) -> None:
        """A card number that nobody asked for may still come in pieces."""
        pieces = self._unnamed.setdefault(role, [])
        if pieces and self._now - pieces[-1][0] > 3:
            pieces.clear()
        pieces[:] = [*pieces, (self._now, number)][-_MOST_PIECES:]
        digits = ""
        for first in reversed(range(len(pieces))):
            digits = pieces[first][1].digits + digits
            if len(digits) > 16 or len(pieces[first][1].digits) < 4:
                return
            if len(digits) > 14 and shapes.is_card(digits):
                for place, piece in pieces[first:]:
                    self.found[place].append(Found(piece.start, piece.end, "card_number", digits))
                pieces.clear()
                return

    def _note(self, number: Number, kind: str, value: str | None = None) -> None:
        self.found[-1].append(Found(number.start, number.end, kind, value or number.digits))


def _named_after(text: str, number: Number) -> str | None:
    """ "8264 is my PIN", "737 on the back"."""
    after = lowered(text[number.end : number.end + 80])
    if len(number.digits) == 3 and FOLLOWS["on_the_back"].match(after):
        return "security_code"
    label = LABEL.search(after) if FOLLOWS["named_after"].match(after) else None
    if label is None or not FOLLOWS["named_after"].fullmatch(after[: label.start()].rstrip()):
        return None
    kind = label.lastgroup or ""
    return (
        kind if kind == ORDINARY or (kind != "card" and len(number.digits) in _DIGITS.get(kind, ())) else None
    )
