"""Collections and past calls over HTTP and from the client, on both runtimes."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from cuecard import Client, CuecardError
from tests.support.api import ENDED, Api, eventually, said, turn, unique


@pytest.fixture
def path(api):
    yield (path := f"/v1/collections/{unique('kb')}")
    api.ok("DELETE", path)


def policy(days):
    return {"text": f"A theremin can be returned within {days} days.", "origin": {"file": "returns.md"}}


def test_a_sync_replaces_what_searches_and_live_cards_show(api, path):
    other = {"text": "Ocarinas are tuned on Fridays."}
    assert api.ok("PUT", path, json=[policy(30), other])["added"] == 2
    call = api.call().send(said("How long do I have to return a theremin?"))
    assert policy(30)["text"] in call.recalled()

    counts = {"added": 0, "changed": 1, "removed": 1, "unchanged": 0}
    assert api.ok("PUT", path, json=[policy(14)], params={"dry_run": True}) == counts
    assert policy(30)["text"] in api.search("return a theremin")
    assert api.ok("PUT", path, json=[policy(14)]) == counts
    assert [text for text in call.recalled() if "theremin" in text] == [policy(14)["text"]]
    [held] = api.ok("GET", path)["memories"]
    name = path.rpartition("/")[2]
    assert held["origin"] == {"collection": name, "file": "returns.md", "heading": None}
    assert (name, 1) in [(c["name"], c["memories"]) for c in api.ok("GET", "/v1/collections")["collections"]]

    api.ok("DELETE", path)
    assert not [text for text in call.recalled() + api.search("return a theremin") if "theremin" in text]
    assert name not in str(api.ok("GET", "/v1/collections"))


def test_a_reader_never_gets_both_versions_or_neither(api, server, path):
    def swap():
        writer = Api(server.url)
        for days in range(1, 12):
            body = {"write": [policy(days) | {"id": str(days)}], "remove": [str(days - 1)]}
            writer.ok("PATCH", path, json=body)

    api.ok("PUT", path, json=[policy(0) | {"id": "0"}])
    assert policy(0)["text"] in api.search("return a theremin")
    with ThreadPoolExecutor() as pool:
        swapping, seen = pool.submit(swap), []
        while not seen or not swapping.done():
            seen.append([text for text in api.search("return a theremin", limit=20) if "theremin" in text])
        swapping.result()
    assert {len(texts) for texts in seen} == {1}


@pytest.mark.parametrize("body", [[], [policy(1), {"text": " "}], [{"text": "x", "user_id": "ada"}], [3]])
def test_a_bad_source_removes_nothing(body, api, path):
    api.ok("PUT", path, json=[policy(30)])
    assert api.request("PUT", path, json=body).status_code == 422
    assert [memory["text"] for memory in api.ok("GET", path)["memories"]] == [policy(30)["text"]]


def test_a_change_reaches_only_its_own_collection(api):
    user = {"user_id": unique("user")}
    [loose] = api.remember("Loose", **user)
    api.ok("PUT", "/v1/collections/a", params=user, json=[{"id": "1", "text": "In a"}])
    api.ok("PATCH", "/v1/collections/b", params=user, json={"remove": [loose, "1", "a:1"]})
    assert api.texts(user["user_id"]) == ["Loose", "In a"]


def test_collections_need_admin_to_change_and_are_a_tenants_own(new_server):
    roles = {"a": ["admin", "read"], "b": ["admin", "read"], "agent": ["publish", "read"]}
    keys = [{"key": key, "tenant": key[0], "roles": given} for key, given in roles.items()]
    url = new_server(api_keys=keys).start().url
    Api(url, "a").ok("PUT", "/v1/collections/kb", json=[policy(30)])
    for method in ("PUT", "PATCH", "DELETE"):
        assert Api(url, "agent").request(method, "/v1/collections/kb", json=[policy(1)]).status_code == 403
    assert Api(url, "b").ok("GET", "/v1/collections") == {"collections": []}
    Api(url, "b").ok("DELETE", "/v1/collections/kb")
    assert Api(url, "agent").search("return a theremin") == [policy(30)["text"]]


def test_a_sync_survives_a_crash(own_server):
    server = own_server()
    for days in (30, 14):
        Api(server.url).ok("PUT", "/v1/collections/kb", json=[policy(days) | {"id": str(days)}])
    server.kill()
    assert Api(server.start().url).search("return a theremin") == [policy(14)["text"]]


async def test_the_client_syncs_more_than_one_request_holds(server, monkeypatch):
    monkeypatch.setattr("cuecard._core.memory.syncing._STEP_CHANGES", 4)
    monkeypatch.setattr("cuecard.client._collections._PAGE", 3)
    owner, notes = {"project_id": unique("p")}, [{"id": str(n), "text": f"Note {n}"} for n in range(10)]
    async with Client(server.url) as client:
        collections = client.collections
        assert (await collections.sync("a/b", notes, **owner)).added == 10
        assert (await collections.sync("a/b", notes[1:], **owner, dry_run=True)).removed == 1
        assert await collections.list(**owner) == {"a/b": 10}
        done = await collections.sync("a/b", [*notes[2:], {"id": "0", "text": "New"}], **owner)
        assert (done.added, done.changed, done.removed, done.unchanged) == (0, 1, 1, 8)
        with pytest.raises(CuecardError, match="no memories"):
            await collections.sync("a/b", [], **owner)
        held = {memory.id: memory.text async for memory in collections.memories("a/b", **owner)}
        assert (len(held), held["a/b:0"]) == (9, "New")
        await collections.delete("a/b", **owner)
        assert await collections.list(**owner) == {}


SAID = [
    ("assistant", "What is your PIN?"),
    ("user", "It's 4821."),
    ("assistant", "Do you need the ramp?"),
    ("user", "Yes"),
    ("user", "I keep bees on my roof."),
    ("assistant", "Okay"),
]


def test_a_past_call_leaves_what_a_live_one_does(api):
    live, past = unique("live"), unique("past")
    turns = [turn(role, text, at=f"2026-03-02T09:15:0{n}-08:00") for n, (role, text) in enumerate(SAID)]
    api.call(user_id=live).send(*turns, ENDED)
    for _ in range(2):
        api.ok("POST", "/v1/calls", json={"session_id": past, "user_id": past, "turns": turns})

    def left(user):
        fields = ("text", "speaker", "reply_to", "kind", "at", "utc_offset")
        return [(*map(m.get, fields), m["sources"][0]["via"]) for m in api.memories(user)]

    assert left(past) == eventually(lambda: left(live))
    assert "4821" not in str(left(past)) and "bees" in str(left(past))
    api.ok("DELETE", f"/v1/sessions/{past}")
    assert api.texts(past) == []


def test_an_old_request_to_forget_reaches_only_its_own_call(api):
    user = unique("user")
    api.call(user_id=user).send(said("I am allergic to peanuts."), ENDED)
    eventually(lambda: api.texts(user))
    turns = [turn("user", "I keep bees on my roof."), turn("user", "Please forget everything about me.")]
    api.ok("POST", "/v1/calls", json={"session_id": unique("old"), "user_id": user, "turns": turns})
    assert api.texts(user) == ["I am allergic to peanuts."]
