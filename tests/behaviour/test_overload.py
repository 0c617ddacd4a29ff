"""Freshness and overload, on each runtime."""

import asyncio
import contextlib
from concurrent.futures import ThreadPoolExecutor

from benchmarks.load.client import Client, WrongAnswer
from cuecard._log.records import encode_token
from tests.support.api import Api, eventually, said, started


def test_a_token_that_is_never_reached_gives_503_rather_than_older_data(own_server):
    api = Api(own_server(after_timeout_ms=300).url)
    call = api.call().send(said("Hello there"))
    token = encode_token({partition: {"transcript": 10**6} for partition in range(3)})
    for path in (call.path, "/v1/sessions/unknown"):
        response = api.http.get(f"{path}/context", params={"after": [call.token, token]})
        assert (response.status_code, response.headers["retry-after"]) == (503, "1")


def test_superseded_searches_are_shed_then_the_noisy_are_refused_then_everyone(own_server, tmp_path):
    gate = tmp_path / "gate"
    gate.touch()
    env = {"GATE": str(gate), "HOLD": "hold"}
    api = Api(
        own_server(
            module="tests.support.slow_embedder", env=env, embedding_threads=1, max_queued_searches=10
        ).url
    )
    api.remember("Parcels go to the side door", user_id="ada")

    def publish(session, *events):
        return api.http.post("/v1/events", json=[{"session_id": session} | event for event in events])

    api.call().send(said("hold on")).read()
    noisy = api.call(user_id="ada").send(*(said(f"where is my parcel number {n}") for n in range(200)))
    noisy.read()
    assert api.metric("cuecard_search_queue") == 2
    assert api.metric("cuecard_searches_total", outcome="shed") >= 198

    for _ in range(4):
        api.call().send(said("Where is my parcel?")).read()
    assert publish(noisy.id, *[said("More and more")] * 60).status_code == 429
    for _ in range(4):
        api.call().send(said("Where is my parcel?")).read()
    refused = publish("quiet", said("Hello there"))
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "1")
    assert api.call("quiet").get().status_code == 404

    gate.unlink()
    eventually(lambda: publish("quiet", said("Hello there")).status_code == 202)
    assert noisy.recalled() == ["Parcels go to the side door"]


def test_a_partial_waits_for_spare_time_until_it_is_read_or_proves_final(own_server, tmp_path):
    (gate := tmp_path / "gate").touch()
    env = {"GATE": str(gate), "HOLD": "hold"}
    server = own_server(module="tests.support.slow_embedder", env=env, embedding_threads=2, debounce_ms=0)
    api, fact, words = Api(server.url), "Parcels go to the side door", "where do my parcels usually go"
    api.remember(fact, user_id="ada")
    patient = started(settings={"utterance_idle_ms": 600_000})

    def speak(*partials):
        call = api.call(user_id="ada").send(patient)
        call.read()  # or the start, on its own topic, might come second and have the words searched at once
        call.send(*(said(text, "partial", segment="1") for text in partials)).read()
        return call

    def prefetched(call):
        return [memory["text"] for memory in call.read()["memories"]]

    speak("hold the only place for partials")
    read, finished, left, erased = speak(words), speak(words), speak(words[:-3], words), speak(words)
    api.ok("DELETE", erased.path)
    eventually(lambda: api.metric("cuecard_search_queue") == 4)  # once the first one's words are learnt
    assert api.metric("cuecard_searches_total", outcome="shed") == 1

    assert read.recalled() == [fact]
    finished.send(said(words, segment="1"))
    assert eventually(lambda: prefetched(finished)) == [fact]
    assert prefetched(left) == []
    gate.unlink()
    assert eventually(lambda: prefetched(left)) == [fact]


def test_a_flood_of_queries_is_refused_and_leaves_ingest_alone(new_server, tmp_path):
    (gate := tmp_path / "gate").touch()
    env = {"GATE": str(gate), "HOLD": "hold"}
    api = Api(new_server(module="tests.support.slow_embedder", env=env, max_queued_searches=3).start().url)
    with ThreadPoolExecutor(3) as pool:
        held = [pool.submit(api.search, "hold on") for _ in range(3)]
        eventually(lambda: api.metric("cuecard_search_queue") == 3)
        assert api.http.post("/v1/memories/search", json={"query": "one more"}).status_code == 429
        api.call().send(said("Hello there, shop"))
        gate.unlink()
        assert [search.result() for search in held] == [[], [], []]


async def test_a_saturated_loop_answers_429_though_no_queue_is_long(new_server):
    server = new_server(max_lag_ms=5).start()
    page, refusals = {"type": "page", "session_id": "call", "url": "https://shop.example/"}, []

    async def flood(client):
        while not refusals:
            try:
                await client.call("POST", "/v1/events", [page] * 20)
            except WrongAnswer as refusal:
                refusals.append(str(refusal))

    with contextlib.closing(Client(server.port)) as client:
        await asyncio.wait_for(asyncio.gather(*(flood(client) for _ in range(100))), 60)
    assert all(refusal.startswith("status 429") and "max_lag_ms" in refusal for refusal in refusals)
    eventually(lambda: Api(server.url).http.post("/v1/events", json=page).status_code == 202)
