import asyncio
import threading

import pytest

from cuecard._core.memory.records import Memory
from cuecard._log import shares
from cuecard._memory.embedding_queue import BULK, URGENT, EmbeddingQueue
from cuecard._search.embedders import DEFAULT_MODEL, load_embedder
from cuecard._telemetry.metrics import Metrics


@pytest.fixture
def held(monkeypatch):
    """Makes a queue whose real model holds texts that start with "hold", until `gate` is set."""
    monkeypatch.setattr(shares, "perf_counter", lambda: 1.0)  # so that use never fades
    embedder, gate, queues = load_embedder(DEFAULT_MODEL), threading.Event(), []
    embed = embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: (texts[0] != "hold" or gate.wait()) and embed(texts))

    def make(threads, *tenants):
        queues.append(queue := EmbeddingQueue(embedder, threads, shares.Shares(Metrics())))
        for tenant in tenants:
            queue.shares.of(tenant).charge(1000 * (tenant == "noisy"))
        queue.shares.review()
        return queue, gate

    yield make
    gate.set()
    for queue in queues:
        queue.close()


async def until_started(*jobs):
    async with asyncio.timeout(60):
        while not all(job.started for job in jobs):
            await asyncio.sleep(0.005)


async def test_a_lone_tenant_has_every_thread(held):
    queue, _ = held(2, "noisy")
    jobs = [queue.submit("hold", BULK, "noisy") for _ in range(3)]
    await until_started(*jobs[:2])
    assert jobs[2].started is None


@pytest.mark.parametrize(("has_calls", "most"), [(False, 4), (True, 1)])
async def test_memories_leave_a_thread_free_while_there_are_calls(held, has_calls, most):
    queue, gate = held(2)
    if has_calls:
        await queue.shares.run("shop", "live", asyncio.sleep, 0)
    memories = [Memory(str(n), "hold", "is", 0, False, ()) for n in range(4)]
    embedding = asyncio.create_task(queue.with_vectors(memories, "shop"))
    for _ in range(10):
        await asyncio.sleep(0)
    assert queue.waiting == most
    gate.set()
    assert all(memory.vector for memory in await asyncio.wait_for(embedding, 60))


async def test_a_crowding_tenant_leaves_a_thread_to_the_others(held):
    queue, gate = held(2, "noisy", "quiet")
    jobs = [queue.submit("hold", URGENT, "noisy") for _ in range(5)]
    await until_started(jobs[0])
    assert len(await asyncio.wait_for(queue.submit("parcel", BULK, "quiet").result, 60)) == queue.dimensions
    assert jobs[1].started is None
    gate.set()
    await asyncio.wait_for(asyncio.gather(*(job.result for job in jobs)), 60)


async def test_on_one_thread_a_crowding_tenant_goes_last(held):
    queue, gate = held(1, "noisy", "quiet")
    await until_started(queue.submit("hold", URGENT, "noisy"))
    asked = [(URGENT, "noisy"), (BULK, "quiet"), (URGENT, "quiet")]
    jobs = [queue.submit("parcel", *each) for each in asked]
    gate.set()
    await asyncio.wait_for(asyncio.gather(*(job.result for job in jobs)), 60)
    assert sorted(jobs, key=lambda job: job.started) == jobs[::-1]
