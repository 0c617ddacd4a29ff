"""Reads exact ranges with a plain consumer, outside any group: the way to get what Faust may have skipped."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Iterable

from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.client import AIOKafkaClient

from cuecard._core.errors import Unavailable
from cuecard.pipeline._clients.connection import Connection, stop_quietly, within
from cuecard.pipeline._clients.offsets import END, START, look_up

Ranges = dict[TopicPartition, tuple[int, int]]
_POLL_MS = 10
_STALLED_S = 15
_FETCH_BYTES = 4 * 2**20
_RECORDS_PER_PAUSE = 500


class Reading:
    """One pass over some ranges. `left` has the partitions that are still short of their end."""

    def __init__(self, consumer: AIOKafkaConsumer, ranges: Ranges) -> None:
        self._consumer = consumer
        self.left = {tp: end for tp, (start, end) in ranges.items() if start < end}
        self._positions = {tp: start for tp, (start, _) in ranges.items()}
        self._moved = time.monotonic()
        for tp in self.left:
            consumer.seek(tp, ranges[tp][0])
        consumer.resume(*self.left)

    async def fetch(
        self, only: Iterable[TopicPartition] | None = None
    ) -> dict[TopicPartition, list[ConsumerRecord]]:
        asked = list(self.left if only is None else only)
        await asyncio.sleep(0)
        async with within(_STALLED_S):
            batches = await self._consumer.getmany(
                *asked, timeout_ms=_POLL_MS, max_records=_RECORDS_PER_PAUSE
            )
            # Offsets have gaps (compaction, transaction markers), so only the position shows the end.
            positions = {tp: await self._consumer.position(tp) for tp in asked}
        # A deposed leader calls an offset past its own end out of range, and aiokafka then starts over.
        found = {
            tp: [r for r in records if self._positions[tp] <= r.offset < self.left[tp]]
            for tp, records in batches.items()
        }
        for tp, position in positions.items():
            if position < self._positions[tp]:
                self._consumer.seek(tp, self._positions[tp])
                await asyncio.sleep(_POLL_MS / 1000)
            elif position > self._positions[tp]:
                self._positions[tp], self._moved = position, time.monotonic()
            if position >= self.left[tp]:
                del self.left[tp]
                self._consumer.pause(tp)
        if time.monotonic() - self._moved > _STALLED_S:
            raise Unavailable("reading from Kafka has stalled")
        return found


class Reader:
    """Sees only committed records, and none past the start of an open transaction."""

    def __init__(self, connection: Connection, partitions: list[TopicPartition]) -> None:
        self._partitions = partitions
        self._turn = asyncio.Lock()
        self._consumer = AIOKafkaConsumer(
            **connection.options,
            isolation_level="read_committed",
            auto_offset_reset="earliest",
            fetch_max_wait_ms=_POLL_MS,
            max_partition_fetch_bytes=_FETCH_BYTES,
        )

    async def start(self) -> None:
        await self._consumer.start()
        # Or records that were fetched past one range's end would hold up all others for 100 ms.
        self._consumer._fetcher._prefetch_backoff = 0
        self._consumer.assign(self._partitions)
        self._consumer.pause(*self._partitions)

    async def stop(self) -> None:
        await stop_quietly(self._consumer.stop())

    async def starts(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        return await look_up(self._consumer._client, partitions, START, committed=True)

    async def ends(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        """How far it can read without waiting for a transaction."""
        return await look_up(self._consumer._client, partitions, END, committed=True)

    @contextlib.asynccontextmanager
    async def reading(self, ranges: Ranges) -> AsyncIterator[Reading]:
        async with self._turn:
            try:
                yield Reading(self._consumer, ranges)
            finally:
                self._consumer.pause(*ranges)


class HighWater:
    """Where partitions end, open transactions included."""

    def __init__(self, connection: Connection) -> None:
        self._client = AIOKafkaClient(**connection.options)

    async def start(self) -> None:
        await self._client.bootstrap()

    async def stop(self) -> None:
        await stop_quietly(self._client.close())

    async def of(self, partitions: list[TopicPartition]) -> dict[TopicPartition, int]:
        return await look_up(self._client, partitions, END, committed=False)
