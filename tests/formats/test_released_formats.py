"""What any release stored opens, whole, in this one."""

import asyncio
import base64
import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest
from aiokafka import AIOKafkaProducer
from aiokafka.admin import AIOKafkaAdminClient

from cuecard._config import Config
from cuecard._core.memory.records import MEMORY
from cuecard._core.rows import FORMAT_VERSION, NUMBER, UnknownFormat
from cuecard.pipeline import _topics as topics
from tests.formats import calls_story
from tests.formats.story import PARTITIONS
from tests.support.api import ENDED, Api, eventually, said

FIXTURES = Path(__file__).parents[1] / "fixtures" / "formats"


async def restore(settings, file):
    admin = AIOKafkaAdminClient(bootstrap_servers=settings["broker"])
    await admin.start()
    await topics.prepare(admin, Config(**settings))
    await admin.close()
    async with AIOKafkaProducer(bootstrap_servers=settings["broker"], enable_idempotence=True) as producer:
        for line in file.read_text().splitlines():
            topic, partition, *parts = json.loads(line)
            key, value = (part and base64.b64decode(part) for part in parts)
            await producer.send(f"{settings['topic_prefix']}.{topic}", value, key, partition)


@pytest.fixture
def opened(runtime, new_server, request):
    def start(name, **settings):
        if runtime == "kafka":
            kafka = request.getfixturevalue("kafka_settings") | {"partitions": PARTITIONS}
            asyncio.run(restore(kafka, FIXTURES / name / "topics.jsonl"))
            server = new_server(**kafka, **settings)
        else:
            server = new_server(**settings)
            server.data_dir.mkdir()
            shutil.copy(FIXTURES / name / "cuecard.sqlite3", server.data_dir)
        return Api(server.start().url)

    return start


@pytest.mark.parametrize(
    "name", [*(f"v{version}" for version in range(1, FORMAT_VERSION + 1)), "v1-additions"]
)
def test_a_released_format_opens_whole(name, opened):
    api = opened(name)

    memories = api.memories("ada")
    assert [m["text"] for m in memories] == [
        "Parcels go to the side door",
        "Works at Birch",
        "I keep bees",
        "Likes honey",
    ]
    assert (memories[0]["id"], memories[0]["metadata"]) == ("door", {"by": "crm"})
    assert memories[2]["sources"][0]["session_id"] == "ended"
    assert api.search("can I send it back for free") == ["Returns are free for 30 days"]
    assert api.texts("erased") == []

    call = api.call("live").send({"type": "page", "url": "https://repeat.example/", "id": "page-1"})
    card, history = call.card()["text"], call.messages()
    assert all(part in card for part in ("orders/1042", "Name: Ada", "side door", 'logged: "only"'))
    assert history[0] == ("user", "Fix my order") and "7731" in history[1][1]
    assert history[-2:] == [("tool", "In transit"), ("user", "Where will my parcel be left?")]
    assert call.read()["language"] == "de"

    api.remember("Works at Acme", user_id="ada", key="employer")
    api.call("ended").send(said("A straggler"))
    eventually(lambda: api.dead_letters("ended"))
    api.ok("DELETE", "/v1/sessions/ended")
    assert api.texts("ada") == ["Parcels go to the side door", "Works at Birch", "Likes honey"]
    for user in ("ahead", "behind") if name != "v1" else ():  # of the checkpoint
        check_additions(api, user)


def check_additions(api, name):
    (entry,) = api.ok("GET", f"/v1/collections/{name}?project_id=inns")["memories"]
    assert (entry["text"], entry["topic"]) == ("Dogs cost 15 euros", "Alder Inn")
    assert entry["origin"] == {"collection": name, "file": "inns.md", "heading": "Dogs"}
    call = api.call(name)
    assert "Pinned: 2026-03-01, Speak slowly" in call.card()["text"]
    for event in (
        said("I have lupus"),
        {"type": "private", "on": False},
        said("Use 8264", speaker="agent"),
        ENDED,
    ):
        call.send(event).read()
    eventually(lambda: "Use [PIN]" in api.texts(name))
    stored = str([(memory["text"], memory["reply_to"]) for memory in api.memories(name)])
    assert "('Yes', 'Do you need the ramp?')" in stored and "job" not in stored and "lupus" not in stored


def test_call_records_edits_and_syncs_open_whole(opened):
    api = opened("v1-calls", **calls_story.SETTINGS)

    check_ended_call(api)
    for name in ("ahead", "behind"):  # of the checkpoint
        check_edit_and_sync(api, name)
    assert api.call("speaking").recalled()[0] == "Parcels go to the side door"

    for name in ("compacted", "earlier"):
        calls_story.hang_up(api.call(name))
    assert turns_of(api, "earlier") == [None, "The sofa arrived torn."]
    assert turns_of(api, "compacted")[:2] == ["Hello", "I keep bees"]
    (bees,) = (memory["id"] for memory in api.memories("bo") if memory["text"] == "I keep bees")
    api.ok("DELETE", f"/v1/users/bo/memories/{bees}")
    assert turns_of(api, "compacted")[:2] == ["Hello", None]
    assert api.ok("GET", "/v1/dead-letters")["dead_letters"] == []


def turns_of(api, session_id):
    return [turn["text"] for turn in api.ok("GET", f"/v1/calls/{session_id}")["turns"]]


def check_ended_call(api):
    for only in ({}, {"user_id": "ada"}, {"session_id": "ended"}):
        assert "ended" in [call["session_id"] for call in api.ok("GET", "/v1/calls", params=only)["calls"]]
    record = api.ok("GET", "/v1/calls/ended")
    assert (record["user_id"], record["feature"], record["language"]) == ("ada", "orders", "en")
    assert (record["status"], record["is_live"]) == ("ended", False)
    assert record["started_at"] < record["ended_at"] < record["expires_at"]
    assert [(turn["role"], turn["text"], turn["left_out"]) for turn in record["turns"]] == [
        ("user", "Where will my parcel be left?", None),
        ("assistant", "", None),
        ("tool", "In transit", None),
        ("user", "My PIN is [PIN]", None),
        ("user", None, "sensitive"),
    ]
    assert record["turns"][1]["tool_calls"] == [{"name": "track", "arguments": '{"order": 7}'}]
    read, by_tool = record["cards"]
    assert (read["via"], read["after_turn"], by_tool["via"]) == ("read", 1, "tool")
    assert "orders/7" in read["text"] and "1. Parcels go to the side door" in read["text"]
    (search,) = read["searches"]
    assert (search["query"], search["feature"]) == ("where will my parcel be left", "orders")
    assert [(hit["id"], hit["on_card"]) for hit in search["hits"]] == [("door", True)]
    (use,) = record["tool_calls"]
    assert (use["name"], json.loads(use["arguments"])) == ("getContext", {"query": "current page"})
    assert "My PIN is [PIN]" in [memory["text"] for memory in record["remembered"]]


def check_edit_and_sync(api, name):
    assert [(m["id"], m["text"], m["pinned"]) for m in api.memories(name)] == [
        ("work", "Works at Birch", True)
    ]
    assert api.search("where do I work", user_id=name) == ["Works at Birch"]
    listed = api.ok("GET", "/v1/collections?project_id=inns")["collections"]
    (collection,) = (each for each in listed if each["name"] == name)
    assert collection["synced_at"] and collection["files"] == [{"name": "inns.md", "memories": 1}]


def test_erasures_reach_a_stored_record(opened):
    api = opened("v1-calls", **calls_story.SETTINGS)
    api.ok("DELETE", "/v1/users/ada/memories/door")
    record = api.ok("GET", "/v1/calls/ended")
    assert "[erased]" in record["cards"][0]["text"] and "side door" not in str(record)
    api.ok("DELETE", "/v1/users/ada")
    assert api.request("GET", "/v1/calls/ended").status_code == 404


def stored_rows(name):
    with closing(
        sqlite3.connect(f"{(FIXTURES / name / 'cuecard.sqlite3').as_uri()}?immutable=1", uri=True)
    ) as db:
        return db.execute("SELECT grp, name, value FROM state").fetchall()


def test_an_edit_keeps_its_time():
    (memory,) = (MEMORY.decode(value) for _, name, value in stored_rows("v1-calls") if name == "mwork")
    assert memory.edited > memory.at


def test_every_row_and_internal_record_has_its_version():
    lines = map(json.loads, (FIXTURES / "v1-calls" / "topics.jsonl").read_text().splitlines())
    internal = ("memory", "state-changelog", "global-memory")
    values = [base64.b64decode(value) for topic, _, _, value in lines if value and topic in internal]
    assert {value[0] for value in values} == {value[0] for *_, value in stored_rows("v1-calls")} == {1}


def test_a_later_format_is_refused_by_name():
    with pytest.raises(UnknownFormat, match="upgrade cuecard"):
        NUMBER.decode(bytes([FORMAT_VERSION + 1]) + NUMBER.encode(1.0)[1:])
