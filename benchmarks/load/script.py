"""What is said on one phone line, and when: a call, and the next as soon as it has ended."""

import random
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice
from typing import Any, Literal, NamedTuple

from benchmarks.load import business
from benchmarks.load.business import TURNS_PER_CALL, Caller, Question
from benchmarks.load.calls import PARTIAL_EVERY_S, REPLY_AFTER_S, TURN_S, partials, transcript

GREETING_S = 2.0
_BETWEEN_CALLS_S = 0.01
CALL_S = GREETING_S + TURNS_PER_CALL * TURN_S

Kind = Literal["start", "partial", "final", "reply", "end"]


@dataclass(eq=False)
class Call:
    session: str
    user: str
    last_words: str = ""


class Cue(NamedTuple):
    at: float
    kind: Kind
    call: Call
    event: dict[str, Any]
    question: Question | None = None


def cues(name: str, callers: Iterator[Caller], entries: int) -> Iterator[Cue]:
    """Endless, and in time order. The same name gives the same timing."""
    chance, at = random.Random(name), 0.0
    for number, who in enumerate(callers):
        call = Call(f"{name}-{number}", who.id)
        ids = {"session_id": call.session, "user_id": who.id}
        yield Cue(at, "start", call, {"type": "session.started", "id": "start", **ids})
        at += GREETING_S
        for turn, question in enumerate(islice(business.questions(who, entries, chance), TURNS_PER_CALL)):
            yield from _turn(call, turn, question, at)
            at += TURN_S + chance.uniform(-1, 1)
        call.last_words = question.text
        yield Cue(at, "end", call, {"type": "session.ended", "id": "end", **ids})
        at += _BETWEEN_CALLS_S


def _turn(call: Call, turn: int, question: Question, at: float) -> Iterator[Cue]:
    def said(event_id: str, text: str, state: str, speaker: str = "user") -> dict[str, Any]:
        event = transcript(call.session, f"{speaker}-{turn}", text, state, speaker)
        return event | {"id": f"{turn}-{event_id}"}

    for tick, words in enumerate(partials(question.text)):
        yield Cue(at, "partial", call, said(str(tick), words, "partial"))
        at += PARTIAL_EVERY_S
    yield Cue(at, "final", call, said("final", question.text, "turn_end"), question)
    yield Cue(at + REPLY_AFTER_S, "reply", call, said("reply", question.reply, "turn_end", "agent"))
