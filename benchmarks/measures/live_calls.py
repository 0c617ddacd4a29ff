"""The most calls that one worker holds with p99 from end of speech to fresh card under 100 ms."""

import asyncio
import traceback
from contextlib import AsyncExitStack
from dataclasses import asdict
from typing import Any

from benchmarks.harness import release
from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import RUNTIMES, Rig
from benchmarks.harness.sides import SIDES, Side, serving
from benchmarks.harness.trial import Trial, hold, lead_in, rested
from benchmarks.load.calls import Checker
from benchmarks.load.statistics import confirmed, largest_passing

PARTS = SIDES
_USUAL = ("embedded", "kafka", "release-embedded", "release-kafka", "mem0")
_AGAINST_MEM0 = {"embedded": 6, "kafka": 3}
_WARM_UP_CALLS = 40
_FULL_CORES = 0.8  # about what a server uses at its limit


async def run(rig: Rig) -> Result:
    result = Result(details=rig.kept_parts("live_calls"))
    # The sides take turns, a trial each, so that a change in the machine's speed touches them all.
    turn = asyncio.Lock()

    async def measure(name: str) -> None:
        result.details.pop(name, None)
        try:
            async with turn:
                side = await servers.enter_async_context(serving(rig, name))
            result.details[name] = await _most_calls(rig, side, turn)
        except Exception as error:  # each of the others has taken minutes
            traceback.print_exc()
            result.error = type(error).__name__

    async with AsyncExitStack() as servers:
        await asyncio.gather(*map(measure, rig.parts(PARTS, _USUAL)))
    result.rows = rows(result.details)
    return result


async def _most_calls(rig: Rig, side: Side, turn: asyncio.Lock) -> dict[str, Any]:
    trials: list[Trial] = []

    async def trial(calls: int, seconds: float | None, give_up: bool = True) -> Trial:
        async with turn:
            await side.board.connect(calls)
            await lead_in(side, calls, rig.size(3, 1))
            seconds = seconds or side.board.seconds_for(calls, rig.size(1000, 4))
            trials.append(await hold(side, calls, seconds, give_up=give_up))
            await rested(side)
        print(f"  {side.name}: {trials[-1]}", flush=True)
        return trials[-1]

    async def passes_briefly(calls: int) -> bool:
        return not (await trial(calls, rig.size(8, 3))).fault

    async def passes_at_length(calls: int) -> bool:
        return not (await trial(calls, None)).fault

    # A fresh broker spends most of a core compiling itself.
    warm_up = await trial(rig.size(_WARM_UP_CALLS, 8), rig.size(15 if "broker" in side.pids else 5, 3), False)
    guess = rig.earlier("live_calls").get(side.name, {}).get("calls")
    guess = guess or round(warm_up.calls * _FULL_CORES / warm_up.cores["server"])
    likely = await largest_passing(passes_briefly, rig.size(guess, 8), rig.size(7, 1))
    held = await confirmed(
        passes_at_length, likely or min(each.calls for each in trials[1:]) * 2 // 3, rig.size(6, 1)
    )
    found = {"calls": held, "commit": rig.commit}
    if held:
        Checker(trials[-1].cards, trials[-1].right).confirm()
        if not side.is_mem0:
            found["dropped_at_full"] = trials[-1].dropped_percent
        if side.name in _AGAINST_MEM0:
            found["dropped_at_half"] = (
                await trial(max(1, held // 2), rig.size(10, 3), False)
            ).dropped_percent
    return found | {"trials": [asdict(each) for each in trials]}


def rows(sides: dict[str, Any]) -> list[Row]:
    """Those that the measured sides allow."""
    found = []
    for runtime in RUNTIMES:
        name = runtime.lower()
        if name not in sides:
            continue
        ours, label = sides[name], f"Live calls on one worker, {runtime}"
        baselines = (
            (f"release-{name}", f"release {release.COMMIT}", 3),
            ("mem0", "mem0 server", _AGAINST_MEM0[name]),
            ("mem0-torch", "mem0 on torch, searching partials", None),
            (f"{name}-http", "over HTTP", None),
        )
        found += [
            Row(label, ours["calls"], "calls", sides[other]["calls"], against, at_least=least)
            for other, against, least in baselines
            if other in sides
        ] or [Row(label, ours["calls"], "calls")]
        dropped = f"Partial searches dropped at {{}}, {runtime}"
        found += [
            Row(dropped.format("half that load"), ours.get("dropped_at_half"), "%", at_most=5),
            Row(dropped.format("that load"), ours.get("dropped_at_full"), "%"),
        ]
    return found
