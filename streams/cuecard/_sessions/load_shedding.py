"""Searches of unfinished speech wait here until the event loop has time to spare.

The next words usually replace such a search, so a busy worker saves its cost for the finals that callers
are waiting on.
"""

import asyncio
import math
import time
from collections import Counter
from collections.abc import Callable, Container, Hashable
from functools import partial
from typing import Any

Work = Callable[[], asyncio.Future[Any] | None]
"""Starts the work. If it needs the model, it counts as running until the future is done."""

# Past this share of a core, the queue in front of the loop starts to show in a final's latency.
_LOOP_SHARE = 0.6
_BURST_S = 0.02
_TIMER_S = 0.001  # uvloop runs a shorter one at once, and the loop would spin
_FINAL_S = 0.005  # about what is left of one that is under way
_LONGEST_OVERDRAFT_S = 0.08
# Whatever keeps the loop busy, it can't stop everyone else's searches.
_TRICKLE_S = 0.1


class LoopBudget:
    """A leaky bucket of the event loop's CPU time."""

    def __init__(self, now: float, cpu: float) -> None:
        self._now, self._cpu, self._spent = now, cpu, 0.0

    def wait_s(self, now: float, cpu: float) -> float:
        """How long until there is time to spare, if the loop rests."""
        spent = self._spent + (cpu - self._cpu) - _LOOP_SHARE * (now - self._now)
        self._now, self._cpu, self._spent = now, cpu, min(max(spent, 0), _LONGEST_OVERDRAFT_S)
        return max(0, self._spent - _BURST_S) / _LOOP_SHARE


class PartialSearchQueue:
    """Tenants take turns. Each waits for its own finals, and may have `at_once` runs of the model going."""

    def __init__(self, at_once: int, with_finals: Container[str] = ()) -> None:
        self._at_once, self._with_finals = at_once, with_finals
        self._running: Counter[str] = Counter()
        self._tenants: dict[Hashable, str] = {}
        self._waiting: dict[str, dict[Hashable, Work]] = {}
        self._budget = LoopBudget(time.monotonic(), time.thread_time())
        self._timer: asyncio.Handle | None = None
        self._last_start = -math.inf

    def __len__(self) -> int:
        return len(self._tenants)

    def __contains__(self, key: Hashable) -> bool:
        return key in self._tenants

    def offer(self, key: Hashable, work: Work, tenant: str = "") -> None:
        """Work under a key that is already waiting takes over its place."""
        self._tenants[key] = tenant
        self._waiting.setdefault(tenant, {})[key] = work
        self._advance()

    def withdraw(self, key: Hashable) -> Work | None:
        if (tenant := self._tenants.pop(key, None)) is None:
            return None
        work = self._waiting[tenant].pop(key)
        if not self._waiting[tenant]:
            del self._waiting[tenant]
        return work

    def _advance(self) -> None:
        if self._timer is not None:
            return
        ready = [each for each in self._waiting if self._running[each] < self._at_once]
        if not ready:
            return
        tenant = min(ready, key=self._with_finals.__contains__)
        now, loop = time.monotonic(), asyncio.get_running_loop()
        busy_s = max(self._budget.wait_s(now, time.thread_time()), _FINAL_S * (tenant in self._with_finals))
        wait_s = min(busy_s, self._last_start + _TRICKLE_S - now)
        if wait_s > 0:
            self._timer = loop.call_later(max(wait_s, _TIMER_S), self._rested)
            return
        self._waiting[tenant] = self._waiting.pop(tenant)
        work, self._last_start = self.withdraw(next(iter(self._waiting[tenant]))), now
        if work and (running := work()):
            self._running[tenant] += 1
            running.add_done_callback(partial(self._finished, tenant))
        if self._waiting:  # one in each pass of the loop, so that the budget sees what each has cost
            self._timer = loop.call_soon(self._rested)

    def _rested(self) -> None:
        self._timer = None
        self._advance()

    def _finished(self, tenant: str, _: asyncio.Future[Any]) -> None:
        self._running -= Counter([tenant])
        self._advance()
