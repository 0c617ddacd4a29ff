"""A search over HTTP for words that were never prefetched, against mem0's in its own process."""

from contextlib import AsyncExitStack, closing
from functools import partial

from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import RUNTIMES, Rig
from benchmarks.harness.stock import stocked
from benchmarks.load.calls import Calls
from benchmarks.load.client import Client
from benchmarks.load.probes import mem0_search, searches
from benchmarks.load.schedule import Timings, in_turn, play

_MEM0 = {"torch": ("mem0 search", 1 / 4), "onnx": ("mem0 search on cuecard's int8 model", None)}


async def run(rig: Rig) -> Result:
    timings = {name: Timings() for name in (*RUNTIMES, *_MEM0)}
    async with AsyncExitStack() as stack:
        mem0 = Calls(stack.enter_context(closing(Client(rig.mem0.port))))
        contenders = [
            (map(partial(mem0_search, mem0, embedder=embedder), rig.sentences), slot_s, timings[embedder])
            for embedder, slot_s in (("torch", 0.045), ("onnx", 0.015))
        ]
        callers = [mem0]
        for runtime in RUNTIMES:
            ours = await stack.enter_async_context(stocked(rig, runtime, users=rig.size(20, 2)))
            callers.append(Calls(ours.client))
            contenders.append((searches(callers[-1], ours.users, rig.sentences), 0.015, timings[runtime]))
        await play(in_turn(rig.size(200, 20), contenders), exact=True)
    for calls in callers:
        calls.checker.confirm()
    return Result(
        [
            Row(f"Cold search p50, {runtime}", timings[runtime].p(50), "ms", timings[embedder].p(50), *target)
            for runtime in RUNTIMES
            for embedder, target in _MEM0.items()
        ],
        {name: seen.summary() for name, seen in timings.items()},
    )
