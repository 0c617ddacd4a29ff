"""Single requests to a server that is otherwise idle, for measures that interleave them."""

import itertools
import json
from collections.abc import Iterator, Sequence

from benchmarks.load.calls import Calls, transcript
from benchmarks.load.client import encode
from benchmarks.load.schedule import Action


def prefetched_reads(
    calls: Calls, sessions: list[str], sentences: Iterator[str]
) -> Iterator[tuple[Action, Action]]:
    """A final, and the first read of the card that follows from it."""
    for number, session in enumerate(itertools.cycle(sessions)):
        sentence = next(sentences)
        final = transcript(session, f"probe-{number}", sentence, "turn_end")
        yield calls.publish(final), calls.read(session, sentence)


def mem0_search(calls: Calls, sentence: str, embedder: str = "torch") -> Action:
    """Timed inside mem0's process, so that HTTP costs it nothing."""
    request = encode("POST", "/search", {"query": sentence, "embedder": embedder})

    async def act() -> float:
        body = await calls.client.send(request)
        calls.checker.check(body, sentence)
        return float(json.loads(body)["ms"])

    return act


def searches(calls: Calls, users: Sequence[str | None], sentences: Iterator[str]) -> Iterator[Action]:
    """For each user in turn."""
    return map(calls.search, itertools.cycle(users), sentences)
