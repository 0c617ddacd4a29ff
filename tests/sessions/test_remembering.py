import asyncio
from types import SimpleNamespace

from cuecard._log import shares
from cuecard._sessions.remembering import Rememberer


async def test_checking_a_calls_turns_for_repeats_lets_other_calls_run_in_between(monkeypatch):
    order = []

    async def with_vectors(memories, _):
        return memories

    async def is_repeat(_, memory):
        order.append(memory)
        asyncio.get_running_loop().call_soon(order.append, "another call")
        return memory == "repeat"

    search = SimpleNamespace(embeddings=SimpleNamespace(shares=None, with_vectors=with_vectors))
    rememberer = Rememberer(search, None, None, None)
    monkeypatch.setattr(rememberer, "_is_repeat", is_repeat)
    monkeypatch.setattr(shares, "_STEP_S", -1)
    write = SimpleNamespace(memories=["repeat", "new"], owner=SimpleNamespace(tenant="acme"))
    assert await rememberer._prepare(write) == ["new"]
    assert order == ["repeat", "another call", "new"]
