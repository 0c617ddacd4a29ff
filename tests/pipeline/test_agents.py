"""An agent takes what is waiting for it in one pass of the event loop, within a time."""

import asyncio
import itertools
from types import SimpleNamespace

import faust
import pytest

from cuecard.pipeline import _agents
from cuecard.pipeline._channels import JobChannel


@pytest.mark.parametrize(("job_s", "passes"), [(0, 1), (_agents._TURN_S, 20)], ids=["short", "long"])
async def test_waiting_jobs_start_in_order_and_share_a_pass_unless_they_are_long(
    job_s, passes, monkeypatch, tmp_path
):
    monkeypatch.setattr(_agents, "perf_counter", itertools.count(0, 2 * job_s).__next__)
    app = faust.App("agents", datadir=tmp_path, web_enabled=False)
    channel, started, this_pass = JobChannel(app), [], 0
    for number in range(20):
        channel(SimpleNamespace(start=lambda number=number: started.append((number, this_pass))))
    agent = asyncio.create_task(_agents.search_memories(app.stream(channel)))
    async with asyncio.timeout(30):
        while len(started) < 20 and not agent.done():
            this_pass += 1
            await asyncio.sleep(0)
    agent.cancel()
    await asyncio.wait([agent])
    assert [number for number, _ in started] == list(range(20))
    assert len({when for _, when in started}) == passes
