"""The client on its WebSocket, through a proxy that breaks it, to a real server."""

import asyncio
import contextlib

import pytest

from cuecard import Client, CuecardError
from cuecard.client import _link, _sockets
from tests.support.api import unique
from tests.support.sockets import Proxy

DOOR = "Parcels go to the side door"
waits_out_a_timeout = pytest.mark.parametrize("runtime", ["embedded"])


@pytest.fixture
async def proxy(server):
    async with Proxy(server.port) as proxy:
        yield proxy


@pytest.fixture
async def client(proxy):
    async with Client(proxy.url, timeout=60) as client:
        yield client


async def until(check):
    async with asyncio.timeout(60):
        while not check():
            await asyncio.sleep(0.005)


async def on_socket(call, proxy):
    async with asyncio.timeout(60):
        while not call._outbox.socket.link:
            await call.context()
    assert await call.flush()
    proxy.requests.clear()


async def contents(call):
    return [message["content"] for message in (await call.history(view="full")).messages]


async def test_a_call_needs_one_connection_and_closes_it(client, proxy):
    await client.memories.add([{"user_id": (user := unique("user")), "text": DOOR}])
    async with client.session(unique("call"), user_id=user) as call:
        await on_socket(call, proxy)
        stream = call.stream()
        await anext(stream)
        call.transcript("user", "where do my")
        call.transcript("user", "Where do my parcels go?", state="turn_end")
        card = await call.context(wait_ms=20_000, include=["memories", "page"])
        assert DOOR in card.text and not card.pending
    outputs = [output async for output in stream]
    assert DOOR in str(outputs) and outputs[-1].type == "ended"
    assert proxy.requests == []
    await until(lambda: not proxy.sockets)


async def test_neither_events_nor_a_card_wait_for_an_acknowledgement(client, proxy):
    async with client.session(unique("call")) as call:
        await on_socket(call, proxy)
        proxy.answers_flow.clear()
        before = proxy.passed
        for number in range(3):
            call.page(f"/{number}")
            await until(lambda n=number: proxy.passed > before + n)
        reading = asyncio.create_task(call.context())
        await until(lambda: proxy.passed > before + 3)
        proxy.answers_flow.set()
        assert "/2" in (await reading).text and proxy.requests == []


async def test_a_break_at_any_point_loses_and_doubles_nothing(proxy, caplog):
    for point in range(100):
        proxy.cut_at = point
        async with Client(proxy.url, timeout=60) as client, client.session(unique("call")) as call:
            await call.flush()
            await call._outbox.socket._link.settled.wait()
            for word in ("one", "two"):
                for letter in word:
                    call.transcript("agent", letter, op="append")
                    await asyncio.sleep(0)
                call.transcript("agent", "", op="append", state="turn_end")
                call.turn("user", word.upper())
                call.page(f"/{word}")
                card = await call.context(wait_ms=20_000)
                assert f"/{word}" in card.text and not card.pending
            assert await contents(call) == ["one", "ONE", "two", "TWO"]
        if proxy.cut_at is not None:
            break
    assert 7 < point < 99 and not caplog.text


async def test_a_stream_and_a_call_outlive_their_socket_and_get_another(client, proxy, monkeypatch):
    monkeypatch.setattr(_sockets, "_FIRST_PAUSE_S", 0.01)
    async with client.session(unique("call")) as call:
        await on_socket(call, proxy)
        stream = call.stream()
        await anext(stream)
        proxy.cut()
        await until(lambda: not call._outbox.socket.link)
        await on_socket(call, proxy)
        call.page("/again")
        assert "/again" in (await call.context()).text and proxy.requests == []
    assert [output.type async for output in stream][-1] == "ended"


@waits_out_a_timeout
async def test_a_socket_that_dies_unnoticed_still_gives_a_card(proxy):
    async with Client(proxy.url, timeout=4) as client, client.session(unique("call")) as call:
        await on_socket(call, proxy)
        proxy.upgrades = "swallow"
        call.turn("user", "hello")
        assert (await call.context()).version
        assert await contents(call) == ["hello"]


@waits_out_a_timeout
async def test_a_socket_that_dies_unnoticed_is_left_before_the_client_closes(proxy, server, caplog):
    async with Client(proxy.url, timeout=4) as client:
        await on_socket(call := await client.session(unique("call")).__aenter__(), proxy)
        proxy.upgrades = "swallow"
        call.turn("user", "goodbye")
    assert not caplog.text
    async with Client(server.url, timeout=60) as other:
        assert await contents(other.join(call.id)) == ["goodbye"]


@waits_out_a_timeout
async def test_a_late_card_comes_by_whichever_way_answers_first(proxy):
    async with Client(proxy.url, timeout=4) as client, client.session(unique("call")) as call:
        await on_socket(call, proxy)
        link = call._outbox.socket.link
        proxy.answers_flow.clear()
        proxy.ignored.add("context")
        reading = asyncio.create_task(call.context())
        await until(lambda: "context" in proxy.requests)
        proxy.answers_flow.set()
        assert (await reading).version and link.is_open
        proxy.answers_flow.clear()
        proxy.ignored.clear()
        assert (await call.context()).version and link.is_closed


@pytest.mark.parametrize("upgrades", ["refuse", "strip", "hang", "swallow"])
async def test_without_a_socket_nothing_waits_for_one(client, proxy, upgrades, monkeypatch, caplog):
    monkeypatch.setattr(_sockets, "_FIRST_PAUSE_S", 60)
    monkeypatch.setattr(_link.Link.ask, "__defaults__", (3600,))
    proxy.upgrades = upgrades
    async with asyncio.timeout(50), client.session(unique("call")) as call:
        for page in ("/a", "/b", "/c"):
            call.page(page)
            assert page in (await call.context()).text
        stream = call.stream()
        await anext(stream)
    assert [output.type async for output in stream][-1] == "ended"
    assert proxy.requests.count("socket") == 1 and not caplog.text


@pytest.mark.parametrize("runtime", ["embedded"])
@pytest.mark.parametrize("upgrades", ["refuse", "strip"])
async def test_the_pause_starts_the_moment_a_socket_fails(client, proxy, upgrades, monkeypatch):
    monkeypatch.setattr(_sockets, "_FIRST_PAUSE_S", 60)
    proxy.upgrades = upgrades
    socket = client.join(unique("call"))._outbox.socket
    async with asyncio.timeout(50):
        while socket._link is None:
            socket.want()
        await socket._link.settled.wait()
    socket.want()
    assert socket._link is None


async def test_no_socket_is_opened_if_it_is_off_or_for_a_gateways_one_request(proxy, client):
    async with Client(proxy.url, timeout=60, websocket=False) as plain, plain.session(unique("call")) as call:
        await call.context()
        for _ in range(3):
            (joined := client.join(call.id)).page("/a")
            assert "/a" in (await joined.context()).text
        assert "socket" not in proxy.requests
        await on_socket(joined, proxy)
        call.page("/b")
        await call.flush()
        assert "/b" in (await joined.context()).text and proxy.requests == ["events"]


async def test_an_idle_socket_closes(client, proxy, monkeypatch):
    monkeypatch.setattr(_sockets, "_IDLE_S", 0.2)
    async with client.session(unique("call")) as call:
        await on_socket(call, proxy)
        await until(lambda: not proxy.sockets)
        await on_socket(call, proxy)


async def test_a_refused_event_costs_no_other_nor_their_order_nor_the_card(client, proxy, caplog):
    async with client.session(unique("call")) as call:
        await on_socket(call, proxy)
        call.transcript("agent", "a", op="append")
        call.turn("user", "x" * 600_000)
        call.page("/kept")
        call._outbox.send_now()
        call.transcript("agent", "b", op="append", state="turn_end")
        assert "/kept" in (await call.context()).text
        with pytest.raises(CuecardError, match="lacks 1"):
            await call.history()
        assert await contents(call) == ["ab"]
        assert "max_event_bytes" in caplog.text
        assert (await call.context(wait_ms=-1)).version is None and "wait_ms" in caplog.text


async def test_a_reader_that_falls_behind_starts_afresh_and_two_may_read(client, proxy, monkeypatch):
    monkeypatch.setattr(_link, "_MOST_UNREAD", 2)
    await client.memories.add([{"user_id": (user := unique("user")), "text": DOOR}])
    async with client.session(unique("call"), user_id=user) as call:
        await on_socket(call, proxy)
        async with contextlib.aclosing(call.stream()) as slow, contextlib.aclosing(call.stream()) as quick:
            await anext(slow), await anext(quick)
            call.transcript("user", "Where do my parcels go?", state="turn_end")
            for number in range(8):
                call.page(f"/page-{number}")
                while f"/page-{number}" not in str(await anext(quick)):
                    pass
            behind = 0
            while "/page-7" not in str(await anext(slow)):
                behind += 1
        assert behind <= 2 and proxy.requests == ["stream"]


async def test_a_call_goes_on_through_a_restart_a_quota_and_a_small_limit(new_server, caplog, monkeypatch):
    monkeypatch.setattr(_sockets, "_LONGEST_PAUSE_S", 0.2)
    server = new_server(quotas={"default": {"events_per_s": 10}}, max_request_bytes=2000).start()
    said = [f"{unique('turn')} {'word ' * 10}".strip() for _ in range(36)]
    async with (
        Proxy(server.port) as proxy,
        Client(proxy.url, timeout=60) as client,
        client.session("s") as call,
    ):
        await on_socket(call, proxy)
        for text in said[:12]:  # too many for one frame
            call.turn("user", text)
        assert await call.flush()
        await on_socket(call, proxy)
        caplog.clear()
        for text in said[12:30]:
            call.turn("user", text)
            await asyncio.sleep(0.001)
        assert await call.flush() and "events_per_s" in caplog.text
        for number, text in enumerate(said[30:]):
            call.turn("user", text)
            await asyncio.sleep(0)
            if number == 2:
                server.kill()
        await asyncio.to_thread(server.start)
        assert await contents(call) == said
        await on_socket(call, proxy)
