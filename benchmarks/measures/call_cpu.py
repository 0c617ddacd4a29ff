"""Server CPU for a minute of call against the release's, at a load so low that every partial is searched."""

import asyncio
from dataclasses import asdict

from benchmarks.harness import release
from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import RUNTIMES, Rig
from benchmarks.harness.sides import Side, serving
from benchmarks.harness.trial import Trial, hold, lead_in
from benchmarks.load.calls import Checker
from benchmarks.load.client import WrongAnswer

PARTS = tuple(runtime.lower() for runtime in RUNTIMES)
_CALLERS = 80
_MOST_DROPPED_PERCENT = 1


async def run(rig: Rig) -> Result:
    result = Result(details=rig.kept_parts("call_cpu"))
    for name in rig.parts(PARTS):
        async with serving(rig, name, _CALLERS) as ours, serving(rig, f"release-{name}", _CALLERS) as theirs:
            trials = await _side_by_side(rig, ours, theirs)
        result.details[name] = {
            side: asdict(trial) | {"cpu_ms": trial.cpu_ms}
            for side, trial in zip(("ours", "release"), trials, strict=True)
        }
    for runtime in RUNTIMES:
        if both := result.details.get(runtime.lower()):
            for label, field, unit, most in (
                ("Server CPU for a minute of call", "cpu_ms", "ms", 0.33),
                ("Partials searched meanwhile", "partials_searched", "searches", None),
            ):
                figures = both["ours"][field], unit, both["release"][field]
                result.rows.append(Row(f"{label}, {runtime}", *figures, f"release {release.COMMIT}", most))
    return result


async def _side_by_side(rig: Rig, *sides: Side) -> list[Trial]:
    """Both hear the same calls at once, so that a change in the machine's speed touches both."""

    async def both(calls: int, seconds: float) -> list[Trial]:
        await asyncio.gather(*(lead_in(side, calls, rig.size(4, 1)) for side in sides))
        return await asyncio.gather(*(hold(side, calls, seconds, give_up=False) for side in sides))

    calls = rig.size(24, 4)
    for side in sides:
        await side.board.connect(calls)
    while calls:
        trials = await both(calls, rig.size(30, 9))
        for side, trial in zip(sides, trials, strict=True):
            print(f"  {side.name}: {trial}", flush=True)
            Checker(trial.cards, trial.right).confirm()
        if all(trial.dropped_percent <= _MOST_DROPPED_PERCENT for trial in trials):
            return trials
        calls //= 2
    raise WrongAnswer("searches of partials were dropped even with one call")
