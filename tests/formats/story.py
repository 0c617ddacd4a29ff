"""Records this release's stored formats: `python -m tests.formats.story tests/fixtures/formats/vN`.

Run it once, when a format version is introduced or gains fields. A released fixture never changes.
"""

import asyncio
import base64
import json
import sqlite3
import sys
import tempfile
from contextlib import closing
from pathlib import Path

from aiokafka import AIOKafkaConsumer, TopicPartition

from tests.support.api import ENDED, Api, eventually, said, started, turn
from tests.support.broker import Broker
from tests.support.servers import Server

TOPICS = ("turn", "user", "page", "transcript", "memory", "state-changelog", "global-memory")
PARTITIONS = 2
FOR_EVER = 10**9


def tell(server):
    """Part is checkpointed, and part is left in the log by a crash."""
    server.settings |= {"checkpoint_interval_s": FOR_EVER, "closed_id_ttl_s": FOR_EVER}
    api = Api(server.start().url)
    api.remember("Returns are free for 30 days", scope="global")
    api.remember(
        {"text": "Parcels go to the side door", "id": "door", "metadata": {"by": "crm"}}, user_id="ada"
    )
    api.remember(
        "Works at Acme", "Works at Birch", user_id="ada", key="employer", expires_at="2999-01-01T00:00:00Z"
    )
    api.remember("Keeps goats", user_id="erased")
    api.ok("DELETE", "/v1/users/erased")
    ended = api.call("ended", user_id="ada").send(
        started(settings={"end_grace_s": 1}), said("I keep bees"), ENDED
    )
    eventually(lambda: ended.get().status_code == 404 and "I keep bees" in api.texts("ada"))

    settings = {"idle_timeout_s": FOR_EVER, "keep_last": 3, "remember": False, "search_limit": 1}
    call = api.call("live", user_id="ada").send(
        started(settings=settings, language="de"),
        {"type": "page", "url": "https://shop.example/orders/1042", "id": "page-1"},
        {"type": "user", "name": "Ada"},
        turn("user", "Fix my order"),
        *(turn("assistant", f"Step {n} is done, for locker 7731. " + "And so on. " * 40) for n in range(6)),
        turn("assistant", None, tool_calls=[{"id": "c1", "name": "track"}]),
        turn("tool", "In transit", tool_call_id="c1"),
        {"type": "overflow", "model": "m", "error": "too long"},
        said("Where will my parcel be left?"),
    )
    eventually(lambda: call.recalled() and "Summary" in str(call.messages()))
    tell_additions(api, "ahead")
    server.stop()
    server.start()
    tell_additions(api, "behind")
    call.send({"type": "custom", "values": {"logged": "only"}}).read()
    api.remember("Likes honey", user_id="ada")
    server.kill()


def tell_additions(api, name):
    """The optional fields and operations that the `v1` fixture lacks."""
    entry = {"id": "dogs", "topic": "Alder Inn", "origin": {"file": "inns.md", "heading": "Dogs"}}
    for price in (10, 15):
        api.ok(
            "PUT",
            f"/v1/collections/{name}?project_id=inns",
            json=[entry | {"text": f"Dogs cost {price} euros"}],
        )
    api.remember(
        {"text": "Speak slowly", "pinned": True, "at": "2026-03-01T23:30:00-05:00"}, user_id=f"guest-{name}"
    )
    api.ok("POST", f"/v1/users/guest-{name}/merge", json={"into": name})
    call = api.call(name, user_id=name).send(started(settings={"idle_timeout_s": FOR_EVER}))
    speech = [said("Do you need the ramp?", speaker="agent"), said("Yes"), said("My PIN is 8264")]
    for event in (*speech, said("I lost my job"), said("Please forget that"), {"type": "private"}):
        call.send(event).read()


async def dump(address):
    consumer = AIOKafkaConsumer(bootstrap_servers=address, isolation_level="read_committed")
    await consumer.start()
    partitions = [
        TopicPartition(f"cuecard.{t}", n)
        for t in TOPICS
        for n in range(1 if t == "global-memory" else PARTITIONS)
    ]
    consumer.assign(partitions)
    await consumer.seek_to_beginning()
    records = []
    while batches := await consumer.getmany(timeout_ms=5000):
        records += [record for batch in batches.values() for record in batch]
    await consumer.stop()
    for record in sorted(records, key=lambda record: (record.topic, record.partition, record.offset)):
        key, value = (part and base64.b64encode(part).decode() for part in (record.key, record.value))
        yield json.dumps([record.topic.removeprefix("cuecard."), record.partition, key, value]) + "\n"


async def write_topics(address, file):
    file.write_text("".join([line async for line in dump(address)]))


def record(story, target):
    target.mkdir(parents=True)
    with tempfile.TemporaryDirectory() as scratch, Broker(Path(scratch, "kafka")) as broker:
        story(embedded := Server(Path(scratch, "embedded")))
        with closing(sqlite3.connect(embedded.data_dir / "cuecard.sqlite3")) as db:
            db.execute("VACUUM INTO ?", [str(target / "cuecard.sqlite3")])
        story(Server(Path(scratch, "worker"), broker=broker.address, partitions=PARTITIONS))
        asyncio.run(write_topics(broker.address, target / "topics.jsonl"))


if __name__ == "__main__":
    record(tell, Path(sys.argv[1]))
