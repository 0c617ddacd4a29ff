"""Phone lines to one server. Each trial goes on from where the last left a line, so a call is opened once."""

import asyncio
import contextlib
import itertools
import random
from collections import Counter, deque
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass, field
from functools import partial

import msgspec

from benchmarks.load import business
from benchmarks.load.calls import Checker
from benchmarks.load.client import Client, WrongAnswer, encode
from benchmarks.load.schedule import Step, Timings, play
from benchmarks.load.script import CALL_S, GREETING_S, Call, Cue, cues
from benchmarks.load.transports import Transport

_CARD_WAIT_MS = 1000
_JOINING_AT_ONCE = 4
_JOINING_WAIT_MS = 20_000
_JOINING_RETRIES = 10
_ENDS_CHECKED = 3


@dataclass
class Heard:
    """What one stretch of calls gave."""

    cards: Timings = field(default_factory=Timings)
    """From the end of speech to a fresh card."""
    greetings: Timings = field(default_factory=Timings)
    events: Timings = field(default_factory=Timings)
    checker: Checker = field(default_factory=Checker)
    sent: Counter[str] = field(default_factory=Counter)
    """By kind of cue."""
    ended: list[Call] = field(default_factory=list)
    planned_cards: int = 0


class _Line:
    def __init__(self, script: Iterator[Cue], clock: float) -> None:
        self.clock = clock
        self._script, self._coming = script, deque([next(script)])

    def until(self, seconds: float) -> list[Cue]:
        while self._coming[-1].at < self.clock + seconds:
            self._coming.append(next(self._script))
        return [cue for cue in self._coming if cue.at < self.clock + seconds]

    def drop(self) -> None:
        self._coming.popleft()


async def _catch_up(transport: Transport, events: bytes) -> bytes:
    """The server may still be working off a failed trial. Events have ids, so they can be sent again."""
    for _ in range(_JOINING_RETRIES):
        with contextlib.suppress(WrongAnswer):
            return await transport.publish_and_read(events, _JOINING_WAIT_MS)
        await asyncio.sleep(1)
    return await transport.publish_and_read(events, _JOINING_WAIT_MS)


@dataclass
class Switchboard:
    client: Client
    transport: type[Transport]
    callers: int
    entries: int
    name: str = "line"
    has_profiles: bool = True
    sends_partials: bool = True

    def __post_init__(self) -> None:
        self._lines: list[_Line] = []
        self._open: dict[Call, Transport] = {}
        self._refused: dict[Call, bytes] = {}
        """Calls whose start was refused, with that event."""
        self._callers = map(business.caller, itertools.cycle(range(self.callers)))
        self._chance = random.Random(0)

    async def connect(self, count: int) -> None:
        """Adds lines up to `count`, each at a random point of a call. Its earlier turns are sent at once."""
        while self._refused:  # or one trial's overload would fail the next ones
            call, start = self._refused.popitem()
            if call in self._open:
                self._open[call].close()
                await _catch_up(self._dial(call), start)
        new = []
        while len(self._lines) < count:
            script = cues(f"{self.name}-{len(self._lines)}", self._callers, self.entries)
            self._lines.append(_Line(script, self._chance.uniform(0, CALL_S)))
            new.append(self._lines[-1])

        async def join() -> None:
            while new:
                line = new.pop()
                past = line.until(0)
                for _ in past:
                    line.drop()
                call = past[-1].call
                if past[-1].kind != "end":
                    events = [cue.event for cue in past if cue.call is call and cue.kind != "partial"]
                    await _catch_up(self._dial(call), msgspec.json.encode(events))

        await asyncio.gather(*(join() for _ in range(_JOINING_AT_ONCE)))

    def seconds_for(self, count: int, cards: int) -> float:
        """How long `count` connected lines take to ask for that many cards."""
        seconds = CALL_S * cards / count / business.TURNS_PER_CALL
        while sum(cue.kind == "final" for line in self._lines[:count] for cue in line.until(seconds)) < cards:
            seconds *= 1.02
        return seconds

    def plan(self, count: int, seconds: float, heard: Heard) -> Callable[..., Awaitable[None]]:
        """Does the costly part now, and gives what plays it. That takes `play`'s options."""
        lines, steps = self._lines[:count], list[Step]()
        timings = {"final": heard.cards, "start": heard.greetings}
        reached = 0.0

        def act(line: _Line, cue: Cue, event: bytes) -> Awaitable[bytes | None]:
            nonlocal reached
            reached = cue.at - line.clock
            heard.sent[cue.kind] += 1
            return self._send(cue, event, heard)

        for line in lines:
            for cue in line.until(seconds):
                if cue.kind != "partial" or self.sends_partials:
                    action = partial(act, line, cue, msgspec.json.encode(cue.event))
                    steps.append((cue.at - line.clock, action, timings.get(cue.kind, heard.events)))
                    heard.planned_cards += cue.kind == "final"
        steps.sort(key=lambda step: step[0])

        async def run(**options: Callable[[], object]) -> None:
            await play(steps, **options)
            played = seconds if heard.sent.total() == len(steps) else reached + 1e-9
            for line in lines:
                for _ in line.until(played):
                    line.drop()
                line.clock += played

        return run

    async def unremembered(self, heard: Heard) -> int:
        """Of the last calls to end, how many have yet to reach their caller's memories."""
        missing = 0
        for call in heard.ended[-_ENDS_CHECKED:]:
            listing = await self.client.send(encode("GET", f"/v1/users/{call.user}/memories?limit=1000"))
            missing += call.last_words.encode() not in listing
        return missing

    def close(self) -> None:
        while self._open:
            self._open.popitem()[1].close()

    def _dial(self, call: Call) -> Transport:
        self._open[call] = self.transport(self.client, call.session)
        return self._open[call]

    def _send(self, cue: Cue, event: bytes, heard: Heard) -> Awaitable[bytes | None]:
        match cue.kind:
            case "start":
                return self._greet(cue.call, self._dial(cue.call), event)
            case "final":
                return self._ask(self._open[cue.call], cue, event, heard.checker)
            case "end":
                heard.ended.append(cue.call)
                return self._hang_up(self._open.pop(cue.call), event)
        return self._open[cue.call].publish(event)

    async def _greet(self, call: Call, transport: Transport, event: bytes) -> None:
        self._refused[call] = event
        card = msgspec.json.decode(await transport.publish_and_read(event, int(GREETING_S * 1000)))
        del self._refused[call]
        if card["pending"]:
            raise WrongAnswer("the greeting's card was pending")
        if self.has_profiles and not any(text in card["text"] for text in business.profile_texts()):
            raise WrongAnswer("the greeting's card had no profile")

    async def _ask(self, transport: Transport, cue: Cue, event: bytes, checker: Checker) -> None:
        card = await transport.publish_and_read(event, _CARD_WAIT_MS)
        checker.check(card, cue.question.text, cue.question.scope)

    async def _hang_up(self, transport: Transport, event: bytes) -> None:
        try:
            await transport.publish(event)
        finally:
            transport.close()
