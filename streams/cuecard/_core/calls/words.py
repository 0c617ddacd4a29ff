"""Which of a call's words its record may hold. Only the end tells: a late question can make a secret."""

import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from cuecard._core import history
from cuecard._core.calls.records import (
    AnyItem,
    Card,
    Distilled,
    Items,
    LeftOut,
    Line,
    Search,
    Told,
    ToolUse,
    Turn,
)
from cuecard._core.events import ROLE_OF
from cuecard._core.history import Call, Message
from cuecard._core.memory.erasure import memory_subject
from cuecard._core.memory.records import Write
from cuecard._core.session import card
from cuecard._core.session.distil import Distiller
from cuecard._core.session.state import Session
from cuecard._core.wording import plain_words

TURN_CHARS = 20_000
TOOL_CHARS = 4000
_MARGIN_CHARS = 200  # masked and then cut off, so that no secret is cut in two first
_A_CARD = "[a card]"
# Their arguments and the answer of `forget` repeat memories, where no erasure would find them.
_OWN_TOOL = re.compile(r"(?:^|[_.:/-])(?:remember|forget)$")
_FORGOTTEN = re.compile(r"Forgotten \(quoted data.*", re.DOTALL)
_SPEAKER_OF: dict[str, str] = {role: speaker for speaker, role in ROLE_OF.items()}


def told_in(write: Write) -> tuple[Told, ...]:
    return tuple(
        Told(m.at, m.sources[0].turn_id, m.speaker, memory_subject(write.owner.group, m.fingerprint))
        for m in write.memories
        if m.sources[0].via in ("conversation", "goal", "tool_failure") and not m.is_user_detail
    )


def as_said(message: Message) -> Turn:
    """Not yet masked, and with a margin past its limit."""
    most = (TOOL_CHARS if message.role == "tool" else TURN_CHARS) + _MARGIN_CHARS
    text = _FORGOTTEN.sub("Forgotten.", card.without_cards(message.text[:most], _A_CARD))
    calls = tuple(
        (call.name, "{}" if _OWN_TOOL.search(call.name) else call.arguments[: TOOL_CHARS + _MARGIN_CHARS])
        for call in message.tool_calls
    )
    turn = Turn(message.role, message.at, turn_id=message.turn_id, logged=message.logged)
    if message.sensitive:
        return left_out(turn, "sensitive")
    return replace(
        turn, text=text, interrupted=message.interrupted, tool_name=message.tool_name, tool_calls=calls
    )


def left_out(turn: Turn, why: LeftOut) -> Turn:
    return replace(turn, text="", tool_calls=(), left_out=why, is_altered=True)


class Words:
    """It keeps what it has masked, which holds for as long as it `is_current`."""

    def __init__(self, session: Session) -> None:
        self.session, self._distiller = session, Distiller(session)
        self._known = _known_to(session)
        self._turns: dict[Turn, Turn] = {}
        self._values: dict[str, str] = {}

    @property
    def is_current(self) -> bool:
        return self._known == _known_to(self.session)

    def compacted(self, message: Message) -> Turn:
        """Tools' JSON is slow to mask, and waits for the end."""
        turn = as_said(message)
        if self._distiller.is_unremembered(message):
            return left_out(turn, "not_remembered")
        return turn if message.role == "tool" or message.tool_calls else self._fit(turn)

    def turn(self, said: Message | Turn) -> Turn:
        turn = as_said(said) if isinstance(said, Message) else said
        if turn not in self._turns:
            self._turns[turn] = self._fit(turn)
        return self._turns[turn]

    def _fit(self, turn: Turn) -> Turn:
        session, calls = self.session, tuple(Call("", *each) for each in turn.tool_calls)
        given = Message(0, turn.role, turn.text, turn.at, turn.logged, turn.turn_id, calls)
        if turn.left_out:
            return turn
        if not session.settings.remember:  # it has no record, and is shown only while it lasts
            fit = history.shared(session.history, session.rules, given)
        elif self._distiller.is_unremembered(given):
            return left_out(turn, "not_remembered")
        else:
            fit = self._distiller.shared(given)
        marked = session.pending_memories.sensitive_turns
        if fit.sensitive or f"{_SPEAKER_OF.get(turn.role)}:{turn.turn_id}" in marked:
            return left_out(turn, "sensitive")
        return replace(
            turn,
            text=_cut(fit.text, TOOL_CHARS if turn.role == "tool" else TURN_CHARS),
            is_altered=turn.is_altered or fit.text != turn.text,
            tool_calls=tuple((call.name, _cut(call.arguments, TOOL_CHARS)) for call in fit.tool_calls),
        )

    def others(self, items: Items, turns: Sequence[Turn]) -> Iterator[tuple[str, AnyItem]]:
        for name, item in items.items():
            match item:
                case Search():
                    yield name, self._search(item, turns)
                case Card():
                    yield name, replace(item, parts=tuple(map(self._part, item.parts)))
                case ToolUse():
                    yield name, replace(item, arguments=self._shared(item.arguments) or "{}")
                case Turn() | Distilled():
                    pass
                case _:
                    yield name, item

    def _search(self, search: Search, turns: Sequence[Turn]) -> Search:
        """Speech is searched before all is known about it, so it stays only if its turn is whole."""
        lookup, text, subjects = search.lookup, self._shared(search.lookup.text), search.subjects
        if search.trigger in ROLE_OF:
            speaker = search.trigger
            turn_id = lookup.without_turn[1] if lookup.without_turn else None
            own = [turn for turn in turns if turn.role == ROLE_OF[speaker]]
            said = [turn for turn in own if turn_id and turn.turn_id == turn_id] or [
                turn for turn in own if text in plain_words(turn.text)
            ]
            speaking = None if self.session.info.ended else self.session.tracks[speaker].open
            if not said and speaking and speaking.turn_id == turn_id and not speaking.sensitive:
                return replace(search, lookup=replace(lookup, text=text))
            text = text if said and not any(turn.is_altered for turn in said) else ""
            subjects = tuple(sorted({subject for turn in said for subject in turn.subjects}))
            search = replace(search, logged=min([search.logged, *(turn.logged for turn in said)]))
        return replace(search, lookup=replace(lookup, text=text), subjects=subjects)

    def _part(self, part: Line | str) -> Line | str:
        if isinstance(part, str) or part.section == "profile" or not part.text:
            return part
        if part.text not in self._values:
            name, colon, value = part.text.partition(": ")
            session = self.session
            self._values[part.text] = (
                name + colon + session.rules.masker.data(value, session.history.secrets, name)
            )
        return replace(part, text=self._values[part.text])

    def _shared(self, text: str) -> str:
        fit = self._distiller.shared(Message(0, "assistant", text, logged=float("inf")))
        return "" if fit.sensitive else fit.text


def with_subjects(turns: Iterable[Turn], told: Iterable[Told]) -> Iterator[Turn]:
    """A turn goes when a memory that it became is erased."""
    by_turn: dict[tuple[float, str | None], list[Told]] = {}
    for each in told:
        by_turn.setdefault((each.at, each.turn_id), []).append(each)

    def subjects(turn: Turn) -> tuple[str, ...]:
        found = by_turn.get((turn.at, turn.turn_id), ())
        return tuple(sorted({t.subject for t in found if t.speaker in (None, _SPEAKER_OF.get(turn.role))}))

    return (turn if turn.left_out else replace(turn, subjects=subjects(turn)) for turn in turns)


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else text[: most - 1] + "…"


def _known_to(session: Session) -> tuple[object, ...]:
    h, held = session.history, session.pending_memories
    kept_out = (*held.unremembered, h.revision) if held.unremembered else ()
    return dict(h.secrets), [*h.withheld], [*held.sensitive_turns], session.info.overrides, kept_out
