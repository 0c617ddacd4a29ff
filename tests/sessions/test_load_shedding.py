import asyncio
import math
from types import SimpleNamespace

import pytest

from cuecard._sessions import load_shedding
from cuecard._sessions.load_shedding import LoopBudget, PartialSearchQueue


def waits(share):
    budget = LoopBudget(0, 0)
    return [budget.wait_s(tick / 100, share * tick / 100) for tick in range(1, 300)]


def test_a_loop_under_its_share_always_has_time_and_one_over_it_soon_has_none():
    assert not any(waits(0.55))
    assert all(waits(0.7)[30:])


def test_neither_a_long_rest_nor_a_long_overload_is_remembered_for_long():
    budget = LoopBudget(0, 0)
    assert budget.wait_s(3600, 0) == 0
    assert budget.wait_s(3600.1, 0.1) > 0
    wait_s = budget.wait_s(7200, 3600)
    assert wait_s == pytest.approx(0.1)
    assert budget.wait_s(7200.001 + wait_s, 3600) == 0


async def test_work_waits_for_a_busy_loop_then_starts_in_order_with_the_newest_in_each_place(monkeypatch):
    answers = iter([0.001])
    monkeypatch.setattr(load_shedding.LoopBudget, "wait_s", lambda *_: next(answers, 0))
    spare, started, running = PartialSearchQueue(at_once=1), asyncio.Queue(), []
    monkeypatch.setattr(spare, "_last_start", math.inf)  # no trickle

    def work(name):
        def start():
            started.put_nowait(name)
            if name == "no longer wanted":
                return None
            running.append(asyncio.Future())
            return running[-1]

        return start

    for key, name in enumerate(["old", "no longer wanted", "withdrawn", "last"]):
        spare.offer(key, work(name))
    spare.offer(0, work("new"))
    spare.withdraw(2)
    assert started.empty()
    assert await started.get() == "new"
    assert len(spare) == 2
    running[0].cancel()
    assert [await started.get(), await started.get()] == ["no longer wanted", "last"]


async def test_a_tenant_whose_search_is_stuck_holds_up_no_other(monkeypatch):
    monkeypatch.setattr(load_shedding.LoopBudget, "wait_s", lambda *_: 0)
    spare, started = PartialSearchQueue(at_once=1), []
    for key, tenant in enumerate(["noisy"] * 5 + ["quiet"]):
        spare.offer(key, lambda tenant=tenant: started.append(tenant) or asyncio.Future(), tenant)
    assert (started, len(spare)) == (["noisy", "quiet"], 4)


async def test_a_loop_that_never_has_time_still_starts_work_now_and_then(monkeypatch):
    monkeypatch.setattr(load_shedding.LoopBudget, "wait_s", lambda *_: 3600)
    monkeypatch.setattr(load_shedding, "_TRICKLE_S", 0.005)
    spare, turns = PartialSearchQueue(at_once=3), [asyncio.Future() for _ in range(3)]
    with monkeypatch.context() as frozen:
        frozen.setattr(load_shedding, "time", SimpleNamespace(monotonic=lambda: 0, thread_time=lambda: 0))
        for key, turn in enumerate(turns):
            spare.offer(key, lambda turn=turn: turn.set_result(True) or turn)
    assert len(spare) == 2
    assert await asyncio.wait_for(asyncio.gather(*turns), 30) == [True] * 3


async def test_work_waits_for_its_own_tenants_finals_and_no_others(monkeypatch):
    monkeypatch.setattr(load_shedding.LoopBudget, "wait_s", lambda *_: 0)
    monkeypatch.setattr(load_shedding, "_TRICKLE_S", math.inf)
    with_finals, started = {"busy"}, asyncio.Queue()
    spare = PartialSearchQueue(1, with_finals)
    monkeypatch.setattr(spare, "_last_start", 0)
    for tenant in ("busy", "quiet"):
        spare.offer(tenant, lambda tenant=tenant: started.put_nowait(tenant), tenant)
    assert await asyncio.wait_for(started.get(), 30) == "quiet"
    assert "busy" in spare
    with_finals.clear()
    assert await asyncio.wait_for(started.get(), 30) == "busy"
