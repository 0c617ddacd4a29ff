"""Holds a number of the shop's calls on one server for a while, and says how it went."""

import asyncio
import math
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from time import monotonic

from benchmarks.harness.machine import CpuMeter
from benchmarks.harness.sides import Side
from benchmarks.load.statistics import percentile
from benchmarks.load.switchboard import Heard

LIMIT_MS = 100
# Calls are cut off in mid-sentence, and the server searches those words after 2 s of silence.
SETTLE_S = 2.5
_IDLE_CORES, _LONGEST_REST_S = 0.15, 60


@dataclass
class Trial:
    calls: int
    seconds: float
    fault: str | None
    """Why the calls were not held."""
    cards: int
    p50_ms: float
    p99_ms: float
    right: int
    """Cards with a memory on their question's subject, from the right owner."""
    greeting_p50_ms: float
    calls_ended: int
    partials_sent: int
    partials_searched: int | None
    partials_dropped: int | None
    cores: dict[str, float]

    @property
    def cpu_ms(self) -> float:
        """The server's, for a minute of one call."""
        return 60_000 * self.cores["server"] / self.calls

    @property
    def dropped_percent(self) -> float:
        dropped = self.partials_dropped or 0
        return 100 * dropped / max(1, dropped + (self.partials_searched or 0))

    def __str__(self) -> str:
        searches = f"{self.partials_searched} searched, {self.dropped_percent:.1f}% dropped"
        verdict = f"not held ({self.fault})" if self.fault else "held"
        return (
            f"{self.calls} calls for {self.seconds:.0f} s: {verdict}\n"
            f"    {self.cards} cards, {self.right} right, p50 {self.p50_ms:.1f} ms, "
            f"p99 {self.p99_ms:.1f} ms; "
            f"{self.calls_ended} calls ended; greeting p50 {self.greeting_p50_ms:.0f} ms\n"
            f"    {self.partials_sent} partials{'' if self.partials_searched is None else f', {searches}'}; "
            f"server CPU {self.cpu_ms:.0f} ms a call-minute; cores {self.cores}"
        )


class Judge:
    """Knows that a trial has failed as soon as too many of its planned cards have been slow."""

    def __init__(self, heard: Heard) -> None:
        self._heard, self._checked, self._slow = heard, 0, 0

    def fault(self) -> str | None:
        heard = self._heard
        if len(heard.cards.ms) > self._checked:
            self._slow += sum(ms >= LIMIT_MS for ms in heard.cards.ms[self._checked :])
            self._checked = len(heard.cards.ms)
        if failures := heard.events.failures or heard.greetings.failures:
            return next(iter(failures))
        if self._slow > heard.planned_cards // 100:
            return f"{self._slow} of {heard.planned_cards} cards were slow or pending"
        return None


async def lead_in(side: Side, calls: int, seconds: float) -> None:
    """Untimed. After a pause every line is in a sentence that silence has closed, as few real ones are."""
    await side.board.plan(calls, seconds, Heard())()


async def hold(
    side: Side, calls: int, seconds: float, *, give_up: bool = True, on_start: Callable[[], object] = bool
) -> Trial:
    """The lines must be connected."""
    heard = Heard()
    run, judge = side.board.plan(calls, seconds, heard), Judge(heard)
    before = await _searches(side)
    on_start()
    cpu, started = CpuMeter(**side.pids), monotonic()
    await run(stop=judge.fault if give_up else bool)
    cores, took, searches = cpu.cores(), monotonic() - started, await _searches(side) - before
    await asyncio.sleep(SETTLE_S)
    fault = judge.fault()
    if not fault and await side.board.unremembered(heard):
        fault = "calls that had ended were not yet remembered"
    dropped = searches.pop("shed", 0)
    searched = max(0, searches.total() - heard.sent["final"] - heard.sent["reply"])
    return Trial(
        calls,
        round(took, 1),
        fault,
        len(heard.cards.ms),
        *(_quantile(heard.cards.ms, percent) for percent in (50, 99)),
        heard.checker.on_subject,
        _quantile(heard.greetings.ms, 50),
        len(heard.ended),
        heard.sent["partial"],
        *((None, None) if side.is_mem0 else (searched, dropped)),
        cores,
    )


async def rested(side: Side) -> None:
    """Returns once the server has worked off what a trial left, which would slow the next side's."""
    deadline = monotonic() + _LONGEST_REST_S
    while monotonic() < deadline:
        cpu = CpuMeter(**side.pids)
        await asyncio.sleep(0.3)
        if cpu.cores()["server"] < _IDLE_CORES:
            return


async def _searches(side: Side) -> Counter[str]:
    if side.is_mem0:
        return Counter()
    metric = side.board.client.metric
    outcomes = ("hit", "empty", "outdated", "shed")
    return Counter({each: int(await metric(f'searches_total{{outcome="{each}"}}')) for each in outcomes})


def _quantile(values: list[float], percent: int) -> float:
    return round(percentile(values, percent), 2) if values else math.nan
