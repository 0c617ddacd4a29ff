"""Speech-like calls, and the checks that keep a broken server from looking fast."""

import random
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec

from benchmarks.load.client import Client, WrongAnswer, encode
from benchmarks.load.schedule import Action, Step, Timings
from benchmarks.load.speech import subject_of

PARTIAL_EVERY_S = 0.2
WORDS_PER_S = 2.5
TURN_S = 9.0
"""The caller speaks for about half of it, and listens for the rest."""
REPLY_AFTER_S = 1.0
_LEAST_ON_SUBJECT = 0.8


class _Memory(msgspec.Struct):
    text: str
    scope: str = ""


class _Found(msgspec.Struct):
    memories: list[_Memory]
    pending: bool = False


class _Receipt(msgspec.Struct):
    token: str


_FOUND = msgspec.json.Decoder(_Found)
_RECEIPT = msgspec.json.Decoder(_Receipt)


@dataclass
class Checker:
    """Every answer must be fresh. No ranking is perfect, so only most must name the subject."""

    answers: int = 0
    on_subject: int = 0

    def check(self, body: bytes, sentence: str, scope: str | None = None) -> None:
        """With a `scope`, only its memories count, and the threshold is on: a card may be empty."""
        found = _FOUND.decode(body)
        if found.pending or not (found.memories or scope):
            raise WrongAnswer("the card was pending" if found.pending else "no memories were found")
        self.note([memory.text for memory in found.memories if scope in (None, memory.scope)], sentence)

    def note(self, texts: list[str], sentence: str) -> None:
        subject = subject_of(sentence)
        self.answers += 1
        self.on_subject += any(subject in text for text in texts)

    def confirm(self) -> None:
        if self.on_subject < _LEAST_ON_SUBJECT * self.answers:
            raise WrongAnswer(f"only {self.on_subject} of {self.answers} answers named the subject")


def partials(sentence: str) -> list[str]:
    """What a recogniser has heard at each tick. The last word comes only with the final."""
    words = sentence.split()
    per_tick = PARTIAL_EVERY_S * WORDS_PER_S
    return [" ".join(words[: 1 + int(tick * per_tick)]) for tick in range(int((len(words) - 1) / per_tick))]


def transcript(session: str, segment: str, text: str, state: str, speaker: str = "user") -> dict[str, Any]:
    fields = {"speaker": speaker, "segment": segment, "text": text, "state": state}
    return {"type": "transcript", "session_id": session, **fields}


@dataclass
class Calls:
    """Makes the actions of calls to one server. Requests are encoded as the action is made."""

    client: Client
    checker: Checker = field(default_factory=Checker)
    events: Timings = field(default_factory=Timings)
    cards: Timings = field(default_factory=Timings)
    """From the end of speech to a fresh card."""

    async def open(self, users: dict[str, str]) -> None:
        """Starts each session, for its user."""
        started = [{"type": "session.started", "session_id": s, "user_id": u} for s, u in users.items()]
        for first in range(0, len(started), 100):
            await self.client.call("POST", "/v1/events", started[first : first + 100])

    def publish(self, event: object) -> Action:
        return partial(self.send, encode("POST", "/v1/events", event))

    async def send(self, request: bytes) -> None:
        await self.client.send(request)

    def read(self, session: str, sentence: str) -> Action:
        """A card that must be ready already."""
        return partial(self._fetch, encode("GET", f"/v1/sessions/{session}/context?wait_ms=0"), sentence)

    def search(self, user: str | None, sentence: str) -> Action:
        request = encode("POST", "/v1/memories/search", {"query": sentence, "user_id": user})
        return partial(self._fetch, request, sentence)

    def finish(self, session: str, segment: str, sentence: str) -> Action:
        """The final, then the card that follows from it."""
        final = encode("POST", "/v1/events", transcript(session, segment, sentence, "turn_end"))
        read = encode("GET", f"/v1/sessions/{session}/context?wait_ms=1000&after=TOKEN")

        async def act() -> None:
            token = _RECEIPT.decode(await self.client.send(final)).token
            await self._fetch(read.replace(b"TOKEN", token.encode()), sentence)

        return act

    def turn(self, session: str, segment: str, sentence: str, reply: str, at: float) -> Iterator[Step]:
        for words in partials(sentence):
            yield at, self.publish(transcript(session, segment, words, "partial")), self.events
            at += PARTIAL_EVERY_S
        yield at, self.finish(session, segment, sentence), self.cards
        answer = transcript(session, segment, reply, "turn_end", "agent")
        yield at + REPLY_AFTER_S, self.publish(answer), self.events

    def under_way(self, sessions: list[str], sentences: Iterator[str], seconds: float) -> list[Step]:
        """Calls joined at random points of their turns, so that the load is steady from the start."""
        steps: list[Step] = []
        chance = random.Random(len(sessions))
        for session in sessions:
            at = -chance.uniform(0, TURN_S)
            while at < seconds:
                steps += self.turn(session, f"{at:.3f}", next(sentences), next(sentences), at)
                at += TURN_S + chance.uniform(-1, 1)
        return sorted((step for step in steps if 0 <= step[0] < seconds), key=lambda step: step[0])

    async def _fetch(self, request: bytes, sentence: str) -> None:
        self.checker.check(await self.client.send(request), sentence)
