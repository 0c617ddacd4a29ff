"""Commits each request to the log, folds it at once, and checkpoints now and then."""

import asyncio
import contextlib
import time
from collections.abc import Iterable, Iterator, Sequence

from filelock import FileLock, Timeout

from cuecard._config import Config
from cuecard._core.errors import Invalid, StartupError, StoreFailed, Unavailable
from cuecard._core.events import Transcript
from cuecard._core.memory import erasure
from cuecard._core.rows import ReadableRows
from cuecard._embedded.database import Database
from cuecard._log.records import Offsets, Outgoing, PendingOutput, Positions, Record
from cuecard._log.tasks import Channels
from cuecard._partition.checkpoint import checkpoint
from cuecard._partition.partition import Partition
from cuecard._telemetry.logs import Log
from cuecard._worker.runtime import OpenPartition

_log = Log("cuecard.embedded")
_RECORDS_PER_PAUSE = 25
_DRAIN_S = 10
_SCRUB_WITHIN_S = 2
_SHORT_WRITE_S, _SHORTEST_INTERVAL_S = 0.008, 0.25


class EmbeddedRuntime:
    partitions = 1
    backlog = 0
    channels = Channels()

    def __init__(self, config: Config) -> None:
        self._config, self.ownership = config, self
        try:
            config.data_dir.mkdir(parents=True, exist_ok=True, mode=0o700)
            self._lock = FileLock(config.data_dir / "lock")
            self._lock.acquire(timeout=0)
        except Timeout:
            raise StartupError(
                f"another cuecard is using {config.data_dir}: stop it, or give this one its own --data-dir"
            ) from None
        except OSError as error:
            raise StartupError(f"can't use {config.data_dir} as the data folder: {error.strerror}") from None
        self._database = Database(config.data_dir, fsync=config.fsync)
        self._halted = False
        self._partials: list[tuple[Outgoing, asyncio.Future[Offsets]]] = []
        self._trouble: str | None = None
        self._must_scrub = True
        self.secret = self._database.secret

    def start(self, open_partition: OpenPartition) -> None:
        try:
            self._logged = erasure.latest_cutoff(self._database)
            self._partition = open_partition(0, self._database)
            for record in self._database.read_log():
                self._logged = max(self._logged, record.logged)
                self._partition.fold(record)
            self._partition.serve()
        except StoreFailed as error:
            raise StartupError(error.detail) from None

    async def run(self) -> None:
        due, interval_s = 0.0, self._config.checkpoint_interval_s
        while True:
            await asyncio.sleep(min(interval_s, _SCRUB_WITHIN_S))
            with contextlib.suppress(StoreFailed), self._changing_state():
                self._partition.tidy()
            if self._partition.erased or self._must_scrub or time.monotonic() >= due:
                started, self._database.checkpoint_s = time.monotonic(), 0
                await self._try_checkpoint()
                interval_s = self._next_interval_s(interval_s)
                due = started + interval_s - 0.01

    def _next_interval_s(self, last_s: float) -> float:
        """Everyone waits while a checkpoint is written, so one tenant's flood is stored in small ones."""
        usual_s, took_s = self._config.checkpoint_interval_s, self._database.checkpoint_s
        if not took_s or self._partition.shares.present < 2:
            return usual_s
        return min(usual_s, max(_SHORTEST_INTERVAL_S, last_s * _SHORT_WRITE_S / took_s))

    async def stop(self) -> None:
        self._partition.pause()
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._try_checkpoint(), _DRAIN_S)
        if not self._halted:
            self._partition.close()
        self._database.close()
        self._lock.release()

    def why_not_ready(self) -> str | None:
        failed = "an erasure failed; the log has the cause" if self._partition.unerased else None
        return self._database.damage or self._trouble or failed

    def partition_of(self, key: bytes) -> int:
        return 0

    def held(self) -> Iterable[Partition]:
        return (self._partition,)

    def local(self, number: int) -> Partition:
        self._check_not_halted()
        return self._partition

    def is_current(self, number: int) -> bool:
        return not self._halted

    async def checkpoint_now(self, partition: Partition) -> None:
        await checkpoint(self.local(0), self._database)

    async def forward(self, number: int, request: bytes, timeout_s: float) -> bytes:
        raise Unavailable("an embedded server has no other workers")

    async def append(self, records: Sequence[Outgoing]) -> Positions:
        if len(records) == 1 and isinstance(said := records[0].event, Transcript) and said.state == "partial":
            return await self._append_with_others(records[0])
        self._commit_partials()
        reached: Offsets = {}
        for start in range(0, len(records), _RECORDS_PER_PAUSE):
            if start:
                await asyncio.sleep(0)
            reached |= self._commit(records[start : start + _RECORDS_PER_PAUSE])
        return {0: reached}

    async def _append_with_others(self, record: Outgoing) -> Positions:
        """The partials of one pass of the event loop share a commit, which costs more than their fold."""
        loop = asyncio.get_running_loop()
        if not self._partials:
            loop.call_soon(self._commit_partials)
        self._partials.append((record, committed := loop.create_future()))
        if len(self._partials) >= _RECORDS_PER_PAUSE:
            self._commit_partials()
        return {0: dict(await committed)}

    def _commit_partials(self) -> None:
        waiting, self._partials = [each for each in self._partials if not each[1].cancelled()], []
        try:
            reached = self._commit([record for record, _ in waiting]) if waiting else {}
        except Exception as error:  # each of them would have met it
            for _, committed in waiting:
                committed.set_exception(error)
        else:
            for _, committed in waiting:
                committed.set_result(reached)

    def _commit(self, records: Sequence[Outgoing]) -> Offsets:
        batch, offsets, reached = [], dict(self._partition.progress.offsets), {}
        for outgoing in records:
            # Strictly rising, so that an erasure falls cleanly between two records.
            self._logged = max(time.time(), self._logged + 1e-6)
            topic, body = outgoing.topic, (outgoing.key, outgoing.value)
            event = outgoing.event if outgoing.is_plain else None
            batch.append(Record(topic, offsets[topic], self._logged, *body, event=event))
            offsets[topic] = reached[topic] = offsets[topic] + 1
        with self._changing_state():
            self._database.append(batch)
            for record in batch:
                self._partition.fold(record)
        return reached

    async def end_offsets(self, partition: int) -> Offsets:
        return self._partition.progress.offsets

    def fetch_now(self) -> None:
        """Nothing is ever undelivered."""

    async def publish(self, pending: PendingOutput) -> None:
        """Other outputs are read from the session's stream."""
        if pending.output.type == "dead_letter":
            self._database.add_dead_letter(pending)

    async def dead_letters(
        self, tenant: str, cursor: str | None, limit: int
    ) -> tuple[list[PendingOutput], str | None]:
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 18):
            raise Invalid.at("cursor", "expected the `next` of an earlier page")
        found = self._database.dead_letters(tenant, int(cursor or 0), limit)
        return [letter for _, letter in found], str(found[-1][0]) if len(found) == limit else None

    async def global_rows(self) -> ReadableRows:
        return self.local(0).rows

    async def share_globals(self, partition: int) -> None:
        """There is one copy."""

    async def sync_globals(self) -> None:
        """There is one copy."""

    @contextlib.contextmanager
    def _changing_state(self) -> Iterator[None]:
        """A change that failed halfway is neither served nor stored. Its record stays in the log."""
        self._check_not_halted()
        try:
            yield
        except StoreFailed as error:
            _log.error("the data file failed, so nothing more is served or stored", cause=error.detail)
            self._halted = True
            self._partition.close()
            raise

    def _check_not_halted(self) -> None:
        if self._halted:
            raise StoreFailed(self._database.damage or "")

    async def _try_checkpoint(self) -> None:
        if self._halted:
            return
        try:
            await self._checkpoint()
        except Unavailable as error:
            if self._trouble is None:
                _log.error("a checkpoint failed; the log still holds every event", cause=error.detail)
            self._trouble = error.detail
            with contextlib.suppress(Unavailable):
                self._database.truncate_wal()
        else:
            self._trouble = None

    async def _checkpoint(self) -> None:
        database, partition = self._database, self._partition
        erased = list(partition.erased)
        await checkpoint(partition, database)
        for subject in set(erased):
            database.drop_dead_letters(erasure.cutoff(partition.rows, subject), subject)
        database.drop_dead_letters(time.time() - self._config.retention_days * 86_400)
        self._must_scrub |= bool(erased)
        del partition.erased[: len(erased)]
        is_long = await asyncio.to_thread(database.flush_wal)
        if self._must_scrub:
            self._must_scrub = not database.truncate_wal()
        elif is_long:
            database.rewind_wal()
