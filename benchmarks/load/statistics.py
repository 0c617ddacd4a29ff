"""The arithmetic behind the verdicts."""

import math
from collections.abc import Awaitable, Callable, Sequence
from statistics import fmean


def percentile(values: Sequence[float], percent: float) -> float:
    """By nearest rank, so it is always a value that was seen."""
    return sorted(values)[max(0, math.ceil(len(values) * percent / 100) - 1)]


def last_two_thirds(samples: Sequence[float]) -> tuple[float, float]:
    """The means of the middle third and the last. The first is warm-up."""
    third = len(samples) // 3
    return fmean(samples[-2 * third : -third]), fmean(samples[-third:])


async def largest_passing(passes: Callable[[int], Awaitable[bool]], start: int, trials: int) -> int:
    """Moves by a half or a third, then bisects to within a tenth. Gives a count that passed, or 0."""
    passed, failed, count = 0, 0, start
    for _ in range(trials):
        if await passes(count):
            passed = count
        else:
            failed = count
        if failed and failed - passed <= max(1, passed // 10):
            break
        if not failed:
            count = math.ceil(passed * 1.5)
        elif not (count := (passed + failed) // 2 if passed else failed * 2 // 3):
            break
    return passed


async def confirmed(passes: Callable[[int], Awaitable[bool]], count: int, trials: int) -> int:
    """Steps down from `count` by a seventh until one passes, or gives 0."""
    for _ in range(trials):
        if not count or await passes(count):
            return count
        count = count * 6 // 7
    return 0
