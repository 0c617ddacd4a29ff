"""Open-loop load: each action starts at its time, whatever became of the ones before it."""

import asyncio
import gc
import math
import random
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any

from benchmarks.load.client import WrongAnswer
from benchmarks.load.statistics import percentile

Action = Callable[[], Awaitable[object]]
"""It may time itself, and give the milliseconds as a float. A future costs less than a coroutine."""

_TIMER_SLACK_S = 0.002
_PATIENCE_S = 30
_MOST_FAILED = 0.05


@dataclass
class Timings:
    """Milliseconds from the scheduled time. A failure counts as infinitely slow."""

    ms: list[float] = field(default_factory=list)
    failures: Counter[str] = field(default_factory=Counter)

    def p(self, percent: float) -> float:
        if self.failures.total() > _MOST_FAILED * len(self.ms):
            raise WrongAnswer(f"of {len(self.ms)} answers, these failed: {self.failures.most_common(3)}")
        return percentile(self.ms, percent)

    def summary(self) -> dict[str, object]:
        quantiles = {f"p{percent}_ms": percentile(self.ms, percent) for percent in (50, 99) if self.ms}
        return {"count": len(self.ms), **quantiles, "failures": dict(self.failures.most_common(3))}


Step = tuple[float, Action, Timings]
"""Seconds from the start, what to do then, and where to note how long it took."""


async def play(steps: Iterable[Step], *, exact: bool = False, stop: Callable[[], object] = bool) -> None:
    """`steps` come in time order. Timers are good to a millisecond; `exact` spins through the last two."""
    running: set[asyncio.Future[Any]] = set()
    gc.freeze()  # or a collection would walk every planned step, and be taken for the server's pause
    start = perf_counter() + 0.01
    for offset, action, timings in steps:
        due = start + offset
        while (left := due - perf_counter()) > 0:
            await asyncio.sleep(max(0, left - _TIMER_SLACK_S) if exact else max(left, 0.001))
        if stop():
            break
        future = asyncio.ensure_future(action())
        running.add(future)
        future.add_done_callback(partial(_note, running, due, timings))
    if running:
        for late in (await asyncio.wait(running, timeout=_PATIENCE_S))[1]:
            late.cancel()
        await asyncio.gather(*running, return_exceptions=True)
        await asyncio.sleep(0)  # for the last of them to be noted
    gc.unfreeze()
    for bug in running:
        bug.result()


def in_turn(rounds: int, contenders: Sequence[tuple[Iterator[Action], float, Timings]]) -> list[Step]:
    """Each contender gets a slot of its own length in every round, in shuffled order."""
    steps, at, chance = [], 0.0, random.Random(0)
    for _ in range(rounds):
        for actions, slot_s, timings in chance.sample(contenders, len(contenders)):
            steps.append((at, next(actions), timings))
            at += slot_s
    return steps


def _note(running: set[asyncio.Future[Any]], due: float, timings: Timings, done: asyncio.Future[Any]) -> None:
    error = TimeoutError() if done.cancelled() else done.exception()
    if error is None:
        own_ms = done.result()
        timings.ms.append(own_ms if isinstance(own_ms, float) else (perf_counter() - due) * 1000)
    elif isinstance(error, WrongAnswer | OSError):
        timings.ms.append(math.inf)
        timings.failures[str(error) or type(error).__name__] += 1
    else:
        return  # a bug, which stays for `play` to raise
    running.discard(done)
