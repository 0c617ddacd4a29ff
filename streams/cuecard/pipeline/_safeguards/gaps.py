"""Faust can skip or repeat records. This checks each, and reads what is missing."""

import asyncio
import contextlib
from collections import defaultdict, deque
from collections.abc import Iterable, Iterator, Mapping

from aiokafka import TopicPartition

from cuecard._config import Config
from cuecard._core.errors import StartupError, Unavailable
from cuecard._log.records import Record
from cuecard._partition.partition import Partition
from cuecard._telemetry.logs import Log
from cuecard._telemetry.metrics import Metrics
from cuecard.pipeline._clients.reader import Reader
from cuecard.pipeline._safeguards.catch_up import catch_up
from cuecard.pipeline._topics import sources_of

_Ends = dict[TopicPartition, int]
_log = Log("cuecard.kafka")
_WATCH_S = 0.2
_WATCH_CLOSELY_S = 0.02
_RETRY_S = 0.5
_MOST_EARLY = 200


class GapReader:
    def __init__(
        self, config: Config, metrics: Metrics, reader: Reader, partitions: Mapping[int, Partition]
    ) -> None:
        self.lag = 0
        self._config, self._metrics, self._reader, self._partitions = config, metrics, reader, partitions
        self._wanted = asyncio.Event()
        self._reading = False
        self._early: dict[tuple[int, str], deque[Record]] = defaultdict(lambda: deque(maxlen=_MOST_EARLY))
        metrics.consumer_lag.set_function(lambda: self.lag)

    def fetch_now(self) -> None:
        self._wanted.set()

    def fold_if_next(self, number: int, record: Record) -> None:
        """The offset check: only the very next record is folded. A repeat is ignored, and a gap is read."""
        if not self._fold(number, record):
            self._early[number, record.topic].append(record)
            if not self._reading:
                self.fetch_now()

    def _fold(self, number: int, record: Record) -> bool:
        """False if it has to wait for others."""
        partition = self._partitions.get(number)
        if partition is None or not partition.progress.serving:
            return True
        expected = partition.progress.offsets[record.topic]
        if record.offset == expected and partition.fold(record, in_time_order=False):
            self._metrics.records["agent"].inc()
            return True
        return record.offset < expected

    def _fold_early(self) -> None:
        """What came while a gap was read. Dropping it would open the next gap, for as long as calls go on."""
        for (number, _), early in self._early.items():
            while early and self._fold(number, early[0]):
                early.popleft()
        if any(self._early.values()):
            self.fetch_now()

    async def replay(self, partitions: list[Partition]) -> None:
        """Folds all that was committed since each partition stopped, before it serves."""
        places = list(self._places(partitions))
        sources = [tp for _, _, tp in places]
        starts, ends = await self._reader.starts(sources), await self._reader.ends(sources)
        for _, offset, tp in places:
            if offset > ends[tp]:
                raise StartupError(
                    f"{tp.topic} is shorter than the stored state says, so it was deleted or cut. "
                    "Restore it, or start afresh under a new topic_prefix"
                )
            if (missed := starts[tp] - offset) > 0:
                where = {"topic": tp.topic, "partition": tp.partition}
                _log.error("records left Kafka before a checkpoint covered them", **where, records=missed)
        await catch_up(self._config, self._reader, partitions, ends, self._metrics)
        self.fetch_now()

    async def keep_up(self) -> None:
        """Reads what wasn't delivered: after a gap, for a waiting reader, or if agents stay behind."""
        ends: _Ends = {}
        pause = _WATCH_S
        while True:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._wanted.wait()
            due = None if self._wanted.is_set() else ends
            self._wanted.clear()
            self._reading = True
            try:
                ends, was_late = await self._level(due)
                self._fold_early()
                pause = _WATCH_CLOSELY_S if was_late else _WATCH_S
            except Unavailable:
                self._early.clear()
                pause = _RETRY_S
            self._reading = False

    async def _level(self, due: _Ends | None) -> tuple[_Ends, bool]:
        """Takes each partition that is short of `due`, or else of the log's end, to that end."""
        serving = [partition for partition in self._partitions.values() if partition.progress.serving]
        ends = await self._reader.ends([tp for _, _, tp in self._places(serving)])
        behind = [(p, offset, tp) for p, offset, tp in self._places(serving) if offset < ends[tp]]
        self.lag = sum(ends[tp] - offset for _, offset, tp in behind)
        for partition in set(serving) - {partition for partition, _, _ in behind}:
            partition.progress.clock.caught_up()
        if late := {partition for partition, offset, tp in behind if due is None or offset < due.get(tp, 0)}:
            await catch_up(self._config, self._reader, list(late), ends, self._metrics)
            self.lag = 0
        return ends, bool(late)

    def _places(self, partitions: Iterable[Partition]) -> Iterator[tuple[Partition, int, TopicPartition]]:
        for partition in partitions:
            for topic, tp in sources_of(self._config, partition.number).items():
                yield partition, partition.progress.offsets[topic], tp
