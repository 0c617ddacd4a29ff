"""Replaces secrets with what they are, and leaves the rest of the sentence."""

import json
import re
from bisect import bisect_left
from collections.abc import Container, Iterable, Iterator, Mapping, Sequence
from typing import Any

from cuecard._core.recent_text import forget_recent, kept_for_recent
from cuecard._core.secrets import passwords, shapes
from cuecard._core.secrets.finding import ORDINARY, UNSURE, Line, find, find_in_steps
from cuecard._core.secrets.numbers import numbers, with_letters, without_numbers
from cuecard._core.secrets.steps import Steps, at_once
from cuecard._core.secrets.vocabulary import (
    KINDS,
    MASKED,
    MASKS,
    OTHER,
    Found,
    lowered,
    names_a_password,
    other_words,
)

Known = Mapping[str, str]
"""The kind of each secret that a call has given away, by its digits or letters."""
LONG_CHARS = 2000
"""Text that takes milliseconds to read."""
_MOST_READ_AHEAD = 100_000
_FOUND_AS_A_READING = 20
_MOST_KNOWN = 64
_MOST_VALUE_CHARS = 64
_PASSWORD_FIELD = re.compile(r"\b(?:pass ?word|pass ?phrase|passwd|pwd)$")
_NEW_WORD = re.compile(r"(?<=[a-z])(?=[A-Z])")


class Masker:
    def __init__(self, kinds: Iterable[str] = KINDS, patterns: Iterable[re.Pattern[str]] = ()) -> None:
        self._patterns = list(patterns)
        self._kinds = {*kinds, OTHER} if (kinds := list(kinds)) or self._patterns else set()
        self._read: dict[int, list[list[Found]]] = {}
        """What was read ahead, by the hash of what was asked, oldest first. It changes no result."""
        self._read_size = 0

    def read_ahead(self, lines: Sequence[Line]) -> Steps[None]:
        """So that `learn` and `last_line` are quick for these lines, if one is long."""
        return self._keep(tuple(lines), find_in_steps(lines))

    def read_tool_ahead(self, text: str, tool: str = "") -> Steps[None]:
        return self._keep((text, tool), self._secrets_of_tool(text, tool))

    def forget(self) -> None:
        """What was read ahead holds secrets, which must not outlast an erasure."""
        self._read, self._read_size = {}, 0
        forget_recent()

    def _keep(self, asked: object, reading: Steps[list[list[Found]]]) -> Steps[None]:
        read, key = self._read, hash(asked)
        if self._kinds and key not in read:
            found = yield from reading
            if read is self._read and key not in read:
                read[key] = found
                self._read_size += _size(found)
                while self._read_size > _MOST_READ_AHEAD and len(read) > 1:
                    self._read_size -= _size(read.pop(next(iter(read))))

    def _find_long(self, lines: Sequence[Line]) -> list[list[Found]]:
        return self._read.get(hash(tuple(lines))) or find(lines)

    def _secrets_of_tool(self, text: str, tool: str) -> Steps[list[list[Found]]]:
        secrets = []
        for line in as_lines("tool", text, tool):
            if _is_long([line]) or _may_hold(line.text):
                [found] = yield from find_in_steps([line])
                if found := [each for each in found if each.kind in self._kinds]:
                    secrets.append(found)
            yield
        return secrets

    def learn_tool(self, text: str, tool: str, known: Known) -> dict[str, str]:
        """From a tool's arguments or its result. Each value of JSON is read by itself."""
        learnt, secrets = dict(known), self._read.get(hash((text, tool))) if self._kinds else []
        for found in at_once(self._secrets_of_tool(text, tool)) if secrets is None else secrets:
            learnt = self._learnt([found], learnt)
        return learnt

    def learn(self, lines: Sequence[Line], known: Known, sensitive: Container[int] = ()) -> dict[str, str]:
        """`known`, and what these lines give away. Any number in a `sensitive` one counts."""
        if self._kinds and _is_long(lines):
            return self._learnt(self._find_long(lines), known, sensitive)
        may_hold = self._kinds and any(_may_hold(line.text) for line in lines)
        return self._learnt(find(lines) if may_hold else [], known, sensitive)

    def learn_in_steps(self, lines: Sequence[Line], known: Known) -> Steps[dict[str, str]]:
        may_hold = self._kinds and (_is_long(lines) or any(_may_hold(line.text) for line in lines))
        return self._learnt((yield from find_in_steps(lines)) if may_hold else [], known)

    def _learnt(
        self, by_line: list[list[Found]], known: Known, sensitive: Container[int] = ()
    ) -> dict[str, str]:
        learnt = dict(known)
        for place, each in enumerate(by_line):
            for found in each:
                is_marked = place in sensitive and found.kind in (ORDINARY, UNSURE) and len(found.value) > 2
                if found.value and (is_marked or found.kind in self._kinds):
                    learnt.setdefault(found.value[:_MOST_VALUE_CHARS], OTHER if is_marked else found.kind)
        if len(learnt) <= _MOST_KNOWN:
            return learnt
        # The longest stay, which hold the pieces that they came in, and then the newest.
        whole = [v for v in list(learnt)[-4 * _MOST_KNOWN :] if not any(v != w and v in w for w in known)]
        return {value: learnt[value] for value in whole[-_MOST_KNOWN:]}

    def may_bear_on_a_secret(self, text: str) -> bool:
        """Whether it holds one, or could with other lines around it."""
        return _may_hold(text) or self.text(text, {}) != text

    def last_line(self, lines: Sequence[Line], known: Known, *, wary: bool = False) -> str:
        """`wary` also masks any number that nothing has named: for unfinished text, or text out of place."""
        text = lines[-1].text
        if not self._kinds:
            return text
        if _is_long(lines):
            return self._masked(text, self._find_long(lines)[-1], known, wary)
        # Most lines have neither a number nor a password near, and need no closer reading.
        is_near = _may_hold(text) or any(names_a_password(line.text) for line in lines[:-1])
        return self._masked(text, find(lines)[-1] if is_near else list(shapes.by_shape(text)), known, wary)

    def text(self, text: str, known: Known, *, wary: bool = False) -> str:
        """Text that is JSON stays JSON."""
        if self._kinds and text.lstrip()[:1] in ("{", "["):
            try:
                masked = self.data(data := json.loads(text), known, wary=wary)
                return text if masked == data else json.dumps(masked, ensure_ascii=False)
            except (ValueError, RecursionError):
                pass
        return self.last_line([Line("user", text)], known, wary=wary)

    def data(self, value: Any, known: Known, name: str = "", *, wary: bool = False) -> Any:
        """Decoded JSON, in which a value's name is its label."""
        if isinstance(value, dict):
            return {key: self.data(item, known, _named(name, key), wary=wary) for key, item in value.items()}
        if isinstance(value, list):
            return [self.data(item, known, name, wary=wary) for item in value]
        if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
            return self.text(value, known, wary=wary)
        if not isinstance(value, str | int) or isinstance(value, bool) or not self._kinds:
            return value
        if "password" in self._kinds and value and _PASSWORD_FIELD.search(lowered(name)):
            return MASKS["password"]
        label, text = f"{name}: " if name else "", str(value)
        found = [
            each._replace(start=max(0, each.start - len(label)), end=each.end - len(label))
            for each in (
                find([Line("user", label + text)])[0]
                if _may_hold(label + text)
                else shapes.by_shape(label + text)
            )
            if each.end > len(label)
        ]
        masked = self._masked(text, found, known, wary)
        return value if masked == text else masked

    def record(self, text: str, known: Known, *, wary_of: Container[str], spared: Container[str]) -> str:
        """A JSON object, field by field. Anything else is masked as text."""
        try:
            fields = dict(json.loads(text))
            masked = {
                name: value if name in spared else self.data(value, known, wary=name in wary_of)
                for name, value in fields.items()
            }
        except (ValueError, TypeError, RecursionError):
            return self.last_line([Line("user", text)], known)
        return text if masked == fields else json.dumps(masked, ensure_ascii=False)

    def _masked(self, text: str, found: list[Found], known: Known, wary: bool) -> str:
        spans = [each for each in found if each.kind in self._kinds or (wary and _may_be_one(each))]
        if known:
            spans = [*_said_again(text, found, known), *spans]
        spans = [with_letters(text, span) for span in spans]
        for pattern in self._patterns:
            spans += [Found(*match.span(), OTHER, "") for match in pattern.finditer(text)]
        parts, done = [], 0
        for span in sorted(spans, key=lambda span: (span.start, -span.end, -len(span.value))):
            if done <= span.start < span.end:
                parts += [text[done : span.start], _mask(text, span)]
            done = max(done, span.end) if span.start < span.end else done
        return "".join([*parts, text[done:]])


def as_lines(role: str, text: str, tool: str = "") -> list[Line]:
    """A line for each named value if the text is JSON, and otherwise the one."""

    def walk(value: Any, name: str) -> Iterator[Line]:
        if isinstance(value, dict | list):
            for key, item in value.items() if isinstance(value, dict) else (("", item) for item in value):
                yield from walk(item, _named(name, key) if key else name)
        elif isinstance(value, str | int) and not isinstance(value, bool):
            yield Line(role, f"{name}: {value}")

    try:
        return (
            list(walk(json.loads(text), _named("", tool)))
            if text.lstrip()[:1] in ("{", "[")
            else [Line(role, text)]
        )
    except (ValueError, RecursionError):
        return [Line(role, text)]


def _named(parent: str, key: str) -> str:
    """`{"card": {"number": …}}` is a card number."""
    name = _NEW_WORD.sub(" ", key[:60]).replace("_", " ")
    return (
        f"{parent[-60:]} {name}"
        if name.lower() in ("number", "code", "value", "new", "old", "current", "digits", "input")
        else name
    )


def may_be_a_piece(text: str) -> bool:
    """Nothing but some groups of four digits, as a card's number begins."""
    digits = sum(len(number.digits) for number in numbers(text[:200]))
    return digits in (4, 8, 12) and len(text) < 200 and not other_words(without_numbers(text))


def _is_long(lines: Sequence[Line]) -> bool:
    return any(len(line.text) > LONG_CHARS for line in lines)


def _size(reading: list[list[Found]]) -> int:
    return _FOUND_AS_A_READING + sum(map(len, reading))


@kept_for_recent(4096)
def _may_hold(text: str) -> bool:
    return any(numbers(text)) or names_a_password(text)


def _may_be_one(found: Found) -> bool:
    return found.kind == UNSURE and len(found.value) > 2


def _said_again(text: str, found: list[Found], known: Known) -> Iterator[Found]:
    figures = {value: known[value] for value in sorted(known, key=len, reverse=True) if value.isdecimal()}
    is_bare = len(text) < 200 and not other_words(without_numbers(text))
    said = [each for each in found if each.value.isdecimal()]
    for each in said:
        digits, is_ordinary = each.value, each.kind == ORDINARY
        for value, kind in figures.items():
            is_whole = (digits == value and len(value) > 2 + is_ordinary) or (
                len(value) > (7 if is_ordinary else 3) and value in digits
            )
            is_part = (
                not is_ordinary and digits in value and (len(digits) > 3 or (is_bare and digits in figures))
            )
            if is_whole or is_part:
                yield each._replace(kind=kind, value=value)
                break
    starts = sorted((each.start, each.end) for each in said)
    masks = {place for mask in MASKED.finditer(text) for place in range(*mask.span())}
    for value in known.keys() - figures.keys():
        for match in passwords.said_again(value).finditer(text):
            if match.start() not in masks:
                # With the digits that follow it in words.
                after = starts[(place := bisect_left(starts, (match.end(), 0))) : place + 1]
                ends = [
                    end
                    for start, end in after
                    if passwords.is_only_spelling(text[match.end() : min(start, match.end() + 40)])
                ]
                yield Found(match.start(), max([match.end(), *ends]), known[value], "")


def _mask(text: str, span: Found) -> str:
    if span.kind == "card_number" and shapes.is_card(span.value):
        digits = "".join(number.digits for number in numbers(text[span.start : span.end]))
        if span.value in digits or (len(digits) > 3 and span.value.endswith(digits)):
            return f"[card ending {span.value[-4:]}]"
    return MASKS.get(span.kind, "[number]")
