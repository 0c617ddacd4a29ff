"""Which of a call's words its record may hold. Only the end tells: a late question can make a secret."""

import dataclasses
import re
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from cuecard._core import history
from cuecard._core.calls.records import AnyItem, Card, Distilled, Items, Line, Search, Told, ToolUse, Turn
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


class Words:
    def __init__(self, session: Session) -> None:
        self._session, self._distiller = session, Distiller(session)
        self._values: dict[str, str] = {}

    def turn(self, message: Message) -> Turn:
        session, most = self._session, TOOL_CHARS if message.role == "tool" else TURN_CHARS
        text = card.without_cards(message.text[: most + _MARGIN_CHARS], _A_CARD)
        calls = tuple(
            Call(
                "",
                call.name,
                "{}" if _OWN_TOOL.search(call.name) else call.arguments[: TOOL_CHARS + _MARGIN_CHARS],
            )
            for call in message.tool_calls
        )
        given = dataclasses.replace(message, content=_FORGOTTEN.sub("Forgotten.", text), tool_calls=calls)
        # A session that remembers nothing has no record, and is shown only while it lasts.
        is_kept = session.settings.remember
        fit = (
            self._distiller.shared(given)
            if is_kept
            else history.shared(session.history, session.rules, given)
        )
        turn = Turn(message.role, message.at, turn_id=message.turn_id, logged=message.logged)
        if fit.sensitive:
            return replace(turn, left_out="sensitive", is_altered=True)
        return replace(
            turn,
            text=_cut(fit.text, most),
            is_altered=fit.text != text,
            interrupted=message.interrupted,
            tool_name=message.tool_name,
            tool_calls=tuple((call.name, _cut(call.arguments, TOOL_CHARS)) for call in fit.tool_calls),
        )

    def turn_again(self, turn: Turn) -> Turn:
        """For one that compaction took, of which more may be secret by now."""
        if turn.left_out:
            return turn
        calls = tuple(Call("", *each) for each in turn.tool_calls)
        again = self.turn(Message(0, turn.role, turn.text, turn.at, turn.logged, turn.turn_id, calls))
        if f"{_SPEAKER_OF.get(turn.role)}:{turn.turn_id}" in self._session.pending_memories.sensitive_turns:
            again = replace(again, text="", tool_calls=(), left_out="sensitive", is_altered=True)
        return replace(
            again,
            is_altered=turn.is_altered or again.is_altered,
            interrupted=turn.interrupted,
            tool_name=turn.tool_name,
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
            speaking = None if self._session.info.ended else self._session.tracks[speaker].open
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
            session = self._session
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
