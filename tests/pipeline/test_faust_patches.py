"""A worker in this process, with a broker's faults injected where they reach Faust."""

import asyncio
import contextlib

import pytest
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.consumer.fetcher import Fetcher
from aiokafka.consumer.group_coordinator import GroupCoordinator
from aiokafka.errors import GroupLoadInProgressError, KafkaTimeoutError
from aiokafka.protocol.group import HeartbeatRequest

from cuecard.pipeline import create_app
from tests.support.ports import free_port


@pytest.fixture
def app(kafka_settings, tmp_path):
    return lambda: create_app(kafka_settings | {"port": free_port(), "data_dir": tmp_path, "partitions": 1})


@contextlib.asynccontextmanager
async def running(app):
    """Gives aiokafka's consumer, once the agents run."""
    try:
        await asyncio.wait_for(app.start(), 60)
        await until(lambda: not app.rebalancing)
        yield app.consumer._thread._consumer
        assert not app.crashed
    finally:
        await app.stop()


async def until(check):
    async with asyncio.timeout(30):
        while not check():
            await asyncio.sleep(0.02)


async def test_a_silent_leader_crashes_neither_the_livelock_detector_nor_the_fetcher(app, monkeypatch):
    async with running(app := app()) as consumer:
        page = TopicPartition(f"{app.conf.id}.page", 0)
        state = consumer._subscription.subscription.assignment.state_value(page)
        await until(lambda: state.timestamp)
        # As when a deposed leader calls the offset out of range, and then doesn't say where the log starts.
        monkeypatch.setattr(Fetcher, "_proc_offset_request", lambda *_: asyncio.Future())
        await app.consumer._thread.call_thread(consumer.seek, page, 1000)
        await until(lambda: not state.has_valid_position)
        await app.consumer.verify_all_partitions_active()
        assert app.consumer.highwater(TopicPartition("just-revoked", 0)) == 0


@pytest.mark.filterwarnings("ignore:Setting new value")
async def test_agents_start_although_the_brokers_first_fail_and_then_dawdle(app, monkeypatch):
    app, faults, end_offsets = app(), ["slow", "failed"], AIOKafkaConsumer.end_offsets

    async def faulty(self, partitions):
        if self._group_id and faults and faults.pop() == "failed":
            app.conf.broker_request_timeout = 1
            raise KafkaTimeoutError
        await asyncio.sleep(1.5)
        return await end_offsets(self, partitions)

    monkeypatch.setattr(AIOKafkaConsumer, "end_offsets", faulty)
    async with running(app):
        assert faults == [] and app.consumer.flow_active


async def test_a_worker_rejoins_after_an_error_that_aiokafka_does_not_expect(app, monkeypatch):
    faults, send = [GroupLoadInProgressError], GroupCoordinator._send_req

    async def faulty(self, request):
        response = await send(self, request)
        if faults and isinstance(request, HeartbeatRequest):
            response.error_code = faults.pop().errno
        return response

    async with running(app := app()) as consumer:
        first = app.consumer_generation_id
        monkeypatch.setattr(GroupCoordinator, "_send_req", faulty)
        await until(lambda: app.consumer_generation_id > first and not app.rebalancing)
        await until(lambda: app.runtime.ownership.why_not_ready() is None)

        # An hour in which Faust could not recover, and so fetched nothing.
        app.consumer.stop_flow()
        await until(lambda: consumer._subscription.fetcher_idle_time)
        consumer._subscription._last_fetch_ended -= 3600
        second = app.consumer_generation_id
        await app.consumer._thread.call_thread(consumer._coordinator.request_rejoin)
        await until(lambda: app.consumer_generation_id > second and not app.rebalancing)


async def test_a_record_is_delivered_at_once_but_still_gives_way_to_a_rebalance(app):
    async with running(worker := app()):
        consumer, tasks = worker.consumer, []

        async def deliver():
            tasks.append(asyncio.current_task())
            await worker.flow_control.acquire()

        consumer.callback, rebalancing = deliver, asyncio.Event()
        await consumer.wait_first(deliver(), rebalancing.wait())
        assert tasks == [asyncio.current_task()]
        worker.flow_control.suspend()
        rebalancing.set()
        await asyncio.wait_for(consumer.wait_first(deliver(), rebalancing.wait()), 30)
        worker.flow_control.resume()
