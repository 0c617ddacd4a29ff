"""Memories imported a second through the API, against mem0's `add` in its own process."""

from contextlib import closing
from time import perf_counter

from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import RUNTIMES, Rig
from benchmarks.load import speech
from benchmarks.load.calls import Calls
from benchmarks.load.client import Client, WrongAnswer, encode


async def run(rig: Rig) -> Result:
    with closing(Client(rig.mem0.port)) as client:
        mem0 = await client.call("GET", "/setup")
    result, each = Result(details={"mem0": mem0}), rig.memories_per_user
    texts = speech.memories(each * rig.size(6, 2))
    memories = [{"text": text, "user_id": f"user-{n // each}"} for n, text in enumerate(texts)]
    requests = [encode("POST", "/v1/memories", memories[n : n + each]) for n in range(0, len(texts), each)]
    for runtime in RUNTIMES:
        with rig.serve(runtime) as (_, client):
            started = perf_counter()
            for request in requests:
                await client.send(request)
            rate = len(texts) / (perf_counter() - started)
            calls = Calls(client)
            for _ in range(10):
                await calls.search("user-1", next(rig.sentences))()
            calls.checker.confirm()
            if (held := await client.metric("memories ")) != len(texts):
                raise WrongAnswer(f"{held:.0f} of {len(texts)} memories were stored")
        label, theirs = f"Import, {runtime}", mem0["adds_per_s"]
        result.rows += [
            Row(label, rate, "/s", theirs["torch"], "mem0 add", at_least=15),
            Row(label, rate, "/s", theirs["onnx"], "mem0 add on cuecard's int8 model"),
        ]
    return result
