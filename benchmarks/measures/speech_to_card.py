"""From the end of speech to a fresh card, against a bare embedding, two empty requests and Kafka hops."""

import random
from collections import defaultdict
from collections.abc import Iterator
from contextlib import AsyncExitStack, closing
from functools import partial
from time import perf_counter

import msgspec

from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import KAFKA, RUNTIMES, Rig
from benchmarks.harness.sides import serving
from benchmarks.load import business
from benchmarks.load.calls import Checker, partials, transcript
from benchmarks.load.client import Client, encode
from benchmarks.load.schedule import Action, Step, Timings, play
from benchmarks.load.transports import OverHttp, OverSocket, Transport
from benchmarks.peers.kafka_hop import kafka_hop

# Partials are sent as a round starts and searched one debounce later, so nothing is timed from 0.15 to 0.2.
_ROUND_S = 0.3
_FINALS_AT_S = (0.015, 0.048, 0.081, 0.114)
_FLOORS_AT_S = (0.21, 0.23, 0.25, 0.27)
_TRANSPORTS = {"HTTP": OverHttp, "socket": OverSocket}
_SESSIONS = 10
_WARM_UP_ROUNDS = 10


async def run(rig: Rig) -> Result:
    timings, checker, steps = defaultdict[str, Timings](Timings), Checker(), list[Step]()
    async with AsyncExitStack() as stack:
        speakers, floors = {}, {}
        for runtime in RUNTIMES:
            board = (await stack.enter_async_context(serving(rig, runtime.lower(), 2 * _SESSIONS))).board
            floors[f"two empty requests, {runtime}"] = partial(_two_empty_requests, board.client)
            for place, (name, kind) in enumerate(_TRANSPORTS.items()):
                calls = []
                for number in range(place * _SESSIONS, (place + 1) * _SESSIONS):
                    who, session = business.caller(number), f"call-{number}"
                    transport = stack.enter_context(closing(kind(board.client, session)))
                    started = {"type": "session.started", "session_id": session, "user_id": who.id}
                    await transport.publish_and_read(msgspec.json.encode(started), 20_000)
                    questions = business.questions(who, board.entries, random.Random(number))
                    calls.append((session, transport, questions))
                speakers[f"{name}, {runtime}"] = calls
        floors["hop"] = await stack.enter_async_context(kafka_hop(rig.broker.address, rig.name("hop")))
        floors["embedding"] = partial(_embed, rig)
        for number in range(_WARM_UP_ROUNDS + rig.size(150, 10)):
            into = timings if number >= _WARM_UP_ROUNDS else defaultdict(Timings)
            began, ends = number * _ROUND_S, (number + 1) * _ROUND_S
            for offset, (name, calls) in zip(_FINALS_AT_S, speakers.items(), strict=True):
                last_partial, final = _utterance(*calls[number % _SESSIONS], str(number), checker)
                steps += [(began, last_partial, Timings()), (ends + offset, final, into[name])]
            for offset, (name, action) in zip(_FLOORS_AT_S, floors.items(), strict=True):
                steps.append((ends + offset, action, into[name]))
        steps.sort(key=lambda step: step[0])
        await play(steps, exact=True)
    checker.confirm()
    return Result(_rows(timings), {name: seen.summary() for name, seen in timings.items()})


def _utterance(
    session: str, transport: Transport, questions: Iterator[business.Question], segment: str, checker: Checker
) -> tuple[Action, Action]:
    text, scope, _ = next(questions)
    last_partial = msgspec.json.encode(transcript(session, segment, partials(text)[-1], "partial"))
    final = msgspec.json.encode(transcript(session, segment, text, "turn_end"))

    async def finish() -> None:
        checker.check(await transport.publish_and_read(final, 1000), text, scope)

    return partial(transport.publish, last_partial), finish


async def _two_empty_requests(client: Client) -> None:
    for _ in range(2):
        await client.send(encode("GET", "/healthz"))


async def _embed(rig: Rig) -> float:
    sentence, started = next(rig.sentences), perf_counter()
    rig.embedder.embed([sentence])
    return (perf_counter() - started) * 1000


def _rows(timings: dict[str, Timings]) -> list[Row]:
    rows = []
    for runtime in RUNTIMES:
        floor = timings["embedding"].p(50) + timings[f"two empty requests, {runtime}"].p(50)
        against = "one embedding and two empty requests"
        if runtime == KAFKA:
            floor, against = (
                floor + 2 * timings["hop"].p(50),
                "one embedding, two empty requests and two hops",
            )
        http, socket = timings[f"HTTP, {runtime}"], timings[f"socket, {runtime}"]
        rows += [
            Row(f"End of speech to card p50, {runtime}", http.p(50), "ms", floor, against, at_most=1.5),
            Row(f"End of speech to card p99, {runtime}", http.p(99), "ms"),
            Row(f"End of speech to card p50 on the socket, {runtime}", socket.p(50), "ms", floor, against),
        ]
    return rows
