"""Faust's aiokafka transport, made to read only committed records.

Faust offers that only as part of `exactly_once`, which loses events. As it comes, it would deliver what a
transactional producer has aborted.
"""

import asyncio
import contextlib
import logging
from typing import Any

from faust.transport.drivers import aiokafka as driver

from cuecard.pipeline._safeguards.faust_patches import PatientConsumer

# Or they would narrate under this module's name.
_logger = logging.getLogger("faust.consumer")
# A partition that one fetch leaves out waits for the next, and so does each offset look-up in a rebalance.
_FETCH_WAIT_MS = 100


class _Thread(driver.AIOKafkaConsumerThread):
    logger = _logger

    def _create_worker_consumer(self, transport: driver.Transport) -> Any:
        consumer = super()._create_worker_consumer(transport)
        consumer._isolation_level = "read_committed"
        consumer._fetch_max_wait_ms = _FETCH_WAIT_MS
        return consumer

    async def on_thread_stop(self) -> None:
        # With no broker, aiokafka lets its own cancellation out, and Faust then waits for a dead thread.
        with contextlib.suppress(asyncio.CancelledError):
            await super().on_thread_stop()


class _Consumer(PatientConsumer):
    logger = _logger

    def _new_consumer_thread(self) -> _Thread:
        return _Thread(self, loop=self.loop, beacon=self.beacon)

    async def wait_first(self, *waits: Any, timeout: Any = None) -> Any:
        """Faust races each record's delivery against a rebalance, in four tasks.

        That takes several passes of the event loop, in which a final waits behind every partial before it.
        A delivery that can't block needs no race.
        """
        if getattr(waits[0], "cr_code", None) is not self.callback.__code__ or self._may_block():
            return await super().wait_first(*waits, timeout=timeout)
        waits[1].close()
        return await waits[0]

    def _may_block(self) -> bool:
        topics: Any = self.app.topics
        is_flowing = self.app.flow_control.is_active() and not topics._tp_to_callback_lock.locked()
        return not is_flowing or any(topic.queue.full() for topic in topics)


class CommittedTransport(driver.Transport):
    Consumer = _Consumer
