import asyncio
import socket

import pytest
import uvloop
from aiokafka import AIOKafkaProducer, TopicPartition
from aiokafka.admin import AIOKafkaAdminClient, NewTopic
from aiokafka.client import AIOKafkaClient
from aiokafka.conn import create_conn
from aiokafka.consumer.fetcher import READ_COMMITTED, Fetcher, PartitionRecords
from aiokafka.errors import KafkaConnectionError, RequestTimedOutError
from aiokafka.protocol.metadata import MetadataRequest
from aiokafka.record.memory_records import MemoryRecords
from aiokafka.structs import BrokerMetadata

from cuecard._config import as_config
from cuecard.pipeline._clients.connection import Connection
from cuecard.pipeline._clients.reader import Reader
from cuecard.pipeline._safeguards import aiokafka_patches, lost_brokers
from cuecard.pipeline._safeguards.broker_watch import Heard, lost_among
from tests.support.api import unique

aiokafka_patches.apply()

# Offset 62 of a changelog on Kafka 4.4, once the cleaner had taken the commit marker out of its batch.
EMPTIED_MARKER = bytes.fromhex(
    "000000000000003e0000003100000000025fa48d7c003000000000ffffffffffffffff"
    "000001a2acedcbc400000000000000080001ffffffff00000000"
)


def test_a_reader_gets_past_a_marker_that_compaction_has_emptied():
    records = PartitionRecords(None, MemoryRecords(EMPTIED_MARKER), [], 62, None, None, True, READ_COMMITTED)
    assert (list(records), records.next_fetch_offset) == ([], 63)


def test_a_write_to_a_socket_that_was_just_reset_is_a_connection_error_on_uvloop(broker):
    async def write_as_it_closes():
        host, port = broker.split(":")
        connection = await create_conn(host, int(port))
        transport = connection._writer.transport
        lost = transport.get_protocol().connection_lost
        outcome = connection._loop.create_future()

        def write_then_tell_aiokafka(error):
            connection._loop.call_soon(write)
            lost(error)

        def write():
            try:
                outcome.set_result(connection.send(MetadataRequest([])))
            except Exception as error:
                outcome.set_exception(error)

        transport.get_protocol().connection_lost = write_then_tell_aiokafka
        transport.abort()
        await outcome

    with pytest.raises(KafkaConnectionError):
        uvloop.run(write_as_it_closes())


async def test_a_transactional_producer_starts_although_the_first_answer_lists_no_brokers(broker):
    producer = AIOKafkaProducer(bootstrap_servers=broker, transactional_id=unique("checkpoint"))
    cluster = producer.client.cluster
    cluster.update_metadata = lambda metadata: delattr(cluster, "update_metadata")
    async with producer:
        assert cluster.brokers()


@pytest.fixture
async def client(broker):
    client = AIOKafkaClient(bootstrap_servers=broker, request_timeout_ms=600_000)
    await client.bootstrap()
    yield client
    await client.close()


async def test_a_silent_broker_holds_up_no_other_and_is_given_up_once_lost(client):
    node = client.get_random_node()
    with socket.create_server(("127.0.0.1", 0)) as silent:
        address = silent.getsockname()
        client.cluster._brokers[99] = BrokerMetadata(99, *address, None)
        waiting = asyncio.create_task(client.ready(99))
        await asyncio.sleep(0)
        assert await asyncio.wait_for(client.ready(node), 30) and not waiting.done()
        lost_brokers.lose(address)
        try:
            assert {client.get_random_node() for _ in range(50)} == {node}
            assert not await asyncio.wait_for(waiting, 30)
        finally:
            lost_brokers.regain(address)


async def test_a_timeout_on_a_connection_that_was_just_dropped_is_still_a_timeout(client):
    connection = await client._get_conn(node := client.get_random_node())

    async def dropped(*_, **__):
        client._conns.clear()
        connection.close()
        raise TimeoutError

    connection.send = dropped
    with pytest.raises(RequestTimedOutError):
        await client.send(node, MetadataRequest([]))


async def test_a_reading_does_not_start_over_when_a_leader_is_short_of_its_start(broker):
    connection, tp = Connection(as_config({"broker": broker})), TopicPartition(unique("short"), 0)
    admin, reader = AIOKafkaAdminClient(**connection.options), Reader(connection, [tp])
    await asyncio.gather(admin.start(), reader.start())
    await admin.create_topics([NewTopic(tp.topic, 1, 1)])
    await admin.close()
    offsets, state = [], reader._consumer._subscription.subscription.assignment.state_value(tp)
    async with AIOKafkaProducer(**connection.options) as producer, asyncio.timeout(60):
        await producer.send_and_wait(tp.topic, b"0")
        assert await reader.ends([tp]) == {tp: 1}
        async with reader.reading({tp: (2, 3)}) as reading:
            while not state.has_valid_position or state.position == 2:
                await asyncio.sleep(0.01)
            for value in (b"1", b"2"):
                await producer.send_and_wait(tp.topic, value)
            while reading.left:
                offsets += [record.offset for record in (await reading.fetch()).get(tp, ())]
    await reader.stop()
    assert offsets == [2]


@pytest.mark.parametrize(
    ("lists", "silent", "lost"),
    [
        ({"a": "abc", "b": "abc", "c": "abc"}, "", ""),
        ({"a": "abc", "b": "abc", "c": "abc"}, "c", "c"),
        ({"a": "ab", "b": "ab", "c": "abc"}, "", "c"),
        ({"a": "ab", "b": "ab", "c": "ac"}, "", "c"),  # the outdated word of c doesn't lose b
        ({"a": "abc", "b": "abc", "c": "abc"}, "abc", ""),
        ({"a": "a"}, "a", ""),
        ({"a": "ab", "b": "ab", "balancer": "ab"}, "", ""),
    ],
)
def test_which_brokers_are_lost(lists, silent, lost):
    heard = {
        name: Heard(set(listed), 100 * (name in silent), None if name == "balancer" else 0)
        for name, listed in lists.items()
    }
    assert lost_among(heard) == set(lost)


async def test_records_that_nobody_takes_hold_up_no_other_partition(broker, monkeypatch):
    start = Fetcher.__init__
    monkeypatch.setattr(
        Fetcher, "__init__", lambda *given, **named: start(*given, **named, prefetch_backoff=3600)
    )
    connection, topic = Connection(as_config({"broker": broker})), unique("two")
    left, read = TopicPartition(topic, 0), TopicPartition(topic, 1)
    admin, reader = AIOKafkaAdminClient(**connection.options), Reader(connection, [left, read])
    await asyncio.gather(admin.start(), reader.start())
    await admin.create_topics([NewTopic(topic, 2, 1)])
    await admin.close()
    async with AIOKafkaProducer(**connection.options) as producer, asyncio.timeout(60):
        await producer.send_and_wait(topic, b"left", partition=0)
        assert await reader.ends([left, read]) == {left: 1, read: 0}
        async with reader.reading({left: (0, 1), read: (0, 1)}) as reading:
            while left not in reader._consumer._fetcher._records:
                await asyncio.sleep(0.01)
            await producer.send_and_wait(topic, b"read", partition=1)
            while not (records := (await reading.fetch([read])).get(read)):
                pass
    await reader.stop()
    assert [record.value for record in records] == [b"read"]
