"""Shares the worker between tenants. docs/tenants.md has the rules.

Work is timed step by step, a step being what runs between two awaits. Most steps run at once. Those of bulk
work, and of a tenant that crowds the others, queue: one goes in each pass of the event loop, the lightest
tenant's first, and none while a live request is under way. So long work only has to await now and then.
"""

import asyncio
import math
import types
from collections import deque
from collections.abc import AsyncIterator, Callable, Coroutine, Generator, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any, Literal, TypeVar

from cuecard._telemetry.metrics import Metrics

T = TypeVar("T")
Pace = Literal["live", "patient", "bulk"]
"""Queued work gives way to `live`. `patient` queues as `live` does, but nobody is waiting for it to end."""
NOBODY = ""
"""The tenant of the worker's own work, and of requests without a good key."""

_REVIEW_S = 0.05
_REMEMBERED_S = 1.0
_PRESENT_S = 60.0
# Until all tenants together fill a core, one that uses less of it than this is in nobody's way.
_MODEST = 0.25
_STEP_S = 0.001
# Queued work gives way for at most half of the time, and for this long at a stretch.
_GIVES_WAY_S = 0.025
# A final's answer is followed at once by the read of its card.
_LINGER_S = 0.001
_LIVE_STEPS_PER_BULK = 4
_LONG_QUEUE = 32
_PASSES_BETWEEN_STEPS = 4
_AT_ONCE = {"index": 3, "summary": 2}


@dataclass(slots=True, eq=False)
class Share:
    tenant: str
    seen: float
    used: float = 0
    """Seconds of the event loop and of threads, fading, so that it comes to the cores in use."""
    unreported: float = 0
    requests: float = 0
    """Fading too, so that it comes to the requests a second."""
    crowds: bool = False
    """It is among the heaviest users, and another tenant is present."""
    running: int = 0
    """Its requests and jobs that are under way."""
    unstored: int = 0
    """Its calls' writes to memory that are yet to reach the log."""
    turns: int = 0
    queues: tuple[deque[tuple[float, asyncio.Future[None]]], ...] = field(
        default_factory=lambda: (deque(), deque())
    )
    """Bulk steps are in the second."""
    _slots: dict[str, asyncio.Semaphore] = field(default_factory=dict)

    def charge(self, seconds: float) -> None:
        self.used += seconds
        self.unreported += seconds

    def slots(self, kind: str, count: int = 1) -> asyncio.Semaphore:
        """The tenant's own, so that it only ever waits for itself."""
        if kind not in self._slots:
            self._slots[kind] = asyncio.Semaphore(count)
        return self._slots[kind]

    def queued_s(self, pace: Pace) -> float:
        """How far behind it is. A short queue says more about one stall than about the load."""
        queue = self.queues[pace == "bulk"]
        return perf_counter() - queue[0][0] if len(queue) >= _LONG_QUEUE else 0


class Shares:
    def __init__(self, metrics: Metrics) -> None:
        self.expects_company = False
        """Whether several tenants have keys, so that another may call at any moment."""
        self._metrics = metrics
        self._shares: dict[str, Share] = {}
        self._queued: set[Share] = set()
        self._reviewed = self._credited = perf_counter()
        self._live, self._live_ended = 0, -math.inf
        self._credit_s, self._giving_way = _GIVES_WAY_S, False
        self._stepping = self._advancing = False
        self._threads = ThreadPoolExecutor(32, thread_name_prefix="long")

    def of(self, tenant: str) -> Share:
        """Asking counts the tenant as present."""
        now = perf_counter()
        share = self._shares.get(tenant)
        if share is None:
            share = self._shares[tenant] = Share(tenant, now)
            if self.present == 2:  # the first has just got company
                self.review()
        share.seen = now
        if now - self._reviewed > _REVIEW_S:
            self.review()
        return share

    @property
    def present(self) -> int:
        return len(self._shares) - (NOBODY in self._shares)

    def has_company(self, tenant: str) -> bool:
        return self.present > (tenant != NOBODY and tenant in self._shares)

    @property
    def has_live_calls(self) -> bool:
        return perf_counter() - self._live_ended < _REMEMBERED_S

    def is_heavy(self, tenant: str) -> bool:
        """Whether it is among those to refuse when the worker can't keep up. A lone tenant always is."""
        share = self.of(tenant)
        return share.used * len(self._shares) >= sum(each.used for each in self._shares.values())

    def review(self) -> None:
        now = perf_counter()
        kept, self._reviewed = math.exp((self._reviewed - now) / _REMEMBERED_S), now
        for share in list(self._shares.values()):
            share.used, share.requests = share.used * kept, share.requests * kept
            if share.unreported:
                self._metrics.of(share.tenant).busy.inc(share.unreported)
                share.unreported = 0
            if now - share.seen > _PRESENT_S and not share.running:
                del self._shares[share.tenant]
        uses = [share.used for share in self._shares.values()]
        bar = max(max(uses, default=0) / 2, _MODEST if sum(uses) < 1 else 0)
        for share in self._shares.values():
            share.crowds = share.used > bar and self.has_company(share.tenant)

    def charge(self, tenant: str, seconds: float) -> None:
        """For work on the event loop that can't wait its turn."""
        if not self._stepping:
            self.of(tenant).charge(seconds)

    async def run(
        self, tenant: str, pace: Pace, start: Callable[..., Coroutine[Any, Any, T]], *arguments: Any
    ) -> T:
        work = start(*arguments)
        if self._stepping:  # it is part of other work, and goes at that one's pace
            return await work
        share = self.of(tenant)
        is_live = pace == "live" and not share.crowds
        share.running += 1
        self._live += is_live
        try:
            return await self._steps(share, pace == "bulk", work)
        finally:
            work.close()
            share.running -= 1
            if is_live:
                self._live, self._live_ended = self._live - 1, perf_counter()

    async def in_thread(self, tenant: str, work: Callable[[], T], kind: str = "bulk") -> T:
        """Few at once, since each takes the interpreter from the event loop."""
        share = self.of(tenant)
        async with share.slots(kind, _AT_ONCE.get(kind, 1)):
            started = perf_counter()
            try:
                return await asyncio.get_running_loop().run_in_executor(self._threads, work)
            finally:
                share.charge(perf_counter() - started)

    @types.coroutine
    def _steps(self, share: Share, is_bulk: bool, work: Coroutine[Any, Any, T]) -> Generator[Any, Any, T]:
        """As `await work`, but for what it does around each step."""
        error: BaseException | None = None
        while True:
            if error is None and (is_bulk or share.crowds):
                try:
                    yield from self._turn(share, is_bulk)
                except asyncio.CancelledError as cancelled:
                    error = cancelled
            self._stepping, started = True, perf_counter()
            try:
                awaited = work.send(None) if error is None else work.throw(error)
            except StopIteration as returned:
                result: T = returned.value
                return result
            finally:
                self._stepping, error = False, None
                share.charge(perf_counter() - started)
            try:
                yield awaited
            except (Exception, asyncio.CancelledError) as thrown:
                error = thrown

    def _turn(self, share: Share, is_bulk: bool) -> asyncio.Future[None]:
        loop = asyncio.get_running_loop()
        turn: asyncio.Future[None] = loop.create_future()
        share.queues[is_bulk].append((perf_counter(), turn))
        self._queued.add(share)
        if not self._advancing:
            self._advancing = True
            loop.call_soon(self._advance)
        return turn

    def _advance(self) -> None:
        loop, now = asyncio.get_running_loop(), perf_counter()
        earned = (now - self._credited) * (-0.5 if self._giving_way else 0.5)
        self._credit_s, self._credited = max(-_STEP_S, min(self._credit_s + earned, _GIVES_WAY_S / 2)), now
        self._advancing = bool(self._queued)
        is_wanted = self._live or now - self._live_ended < _LINGER_S
        self._giving_way = bool(self._queued and is_wanted and self._credit_s > 0)
        if self._giving_way:
            loop.call_later(_STEP_S, self._advance)
        elif self._queued:
            share = min(self._queued, key=lambda share: share.used)
            live, bulk = share.queues
            share.turns += 1
            is_bulks = bulk and not (live and share.turns % (_LIVE_STEPS_PER_BULK + 1))
            since, turn = (bulk if is_bulks else live).popleft()
            if not (live or bulk):
                self._queued.remove(share)
            if not turn.done():
                self._metrics.of(share.tenant).waited.inc(now - since)
                turn.set_result(None)
            loop.call_soon(self._advance)


async def paced(items: Iterable[T]) -> AsyncIterator[T]:
    """For a long loop: ends the step whenever it has lasted long enough."""
    started = perf_counter()
    for item in items:
        if perf_counter() - started > _STEP_S:
            await asyncio.sleep(0)
            started = perf_counter()
        yield item


async def in_steps(steps: Generator[None, None, T]) -> T:
    """Its result. A final takes dozens of passes of the event loop, so most are left free of these steps."""
    started = perf_counter()
    try:
        while True:
            next(steps)
            if perf_counter() - started > _STEP_S:
                for _ in range(_PASSES_BETWEEN_STEPS):
                    await asyncio.sleep(0)
                started = perf_counter()
    except StopIteration as returned:
        result: T = returned.value
        return result
