"""One partition of the log, folded into its two tables. A runtime feeds it records."""

import asyncio
import time
from dataclasses import dataclass, field, replace

from cuecard._core import reminders
from cuecard._core.errors import Invalid, Refusal, StoreFailed, TooLarge, Unavailable
from cuecard._core.events import Event
from cuecard._core.ignored import first_few, unknown_fields
from cuecard._core.limits import Limits
from cuecard._core.memory.erasure import session_subject
from cuecard._core.memory.records import OPERATION, Erase, Merge, Operation, Retire, Write
from cuecard._core.parsing import check_event_size, decode_json, parse_event
from cuecard._core.rows import Codec, UnknownFormat
from cuecard._core.session.context import Rejected
from cuecard._core.session.inputs import DeadLettered, FieldsIgnored
from cuecard._core.session.secrets import known_with
from cuecard._log.progress import Progress
from cuecard._log.records import MEMORY_TOPIC, Offsets, PendingOutput, Record
from cuecard._log.requests import AwaitOffsets
from cuecard._log.shares import Shares, paced
from cuecard._log.staged_rows import StagedRows
from cuecard._log.tasks import Tasks
from cuecard._memory.erasure import Broadcast, KnowsSession
from cuecard._memory.reembedding import Reembedding
from cuecard._memory.table import MemoryTable
from cuecard._partition.dead_letters import addressee, dead_letter, masked_value
from cuecard._partition.relay import Relayer
from cuecard._sessions import erasure
from cuecard._sessions.table import SessionTable
from cuecard._telemetry.logs import Log

OFFSETS: Codec[Offsets] = Codec(dict[str, int])
_log = Log("cuecard.partition")
_SWEEP_EVERY_S = 30
# Ingest adds `at` and `tenant` to an event that may be at the limit already.
_INGEST_ADDS_BYTES = 2048


@dataclass(eq=False)
class Partition:
    number: int
    rows: StagedRows
    progress: Progress
    tasks: Tasks
    sessions: SessionTable
    memories: MemoryTable
    reembedding: Reembedding
    relayer: Relayer
    broadcast: Broadcast
    limits: Limits
    shares: Shares
    closed: bool = False
    erased: list[str] = field(default_factory=list)
    """Subjects whose bytes the runtime has yet to scrub from its own files."""
    unerased: set[str] = field(default_factory=set)
    """Subjects whose latest erasure failed."""
    clean_at: float = field(default_factory=time.monotonic)
    checkpointing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _swept: float = 0

    def serve(self) -> None:
        """The log has been folded to its end: start timers and pending work."""
        self.progress.serving = True
        self.progress.clock.caught_up()
        self.sessions.resume()
        self.tidy()

    def pause(self) -> None:
        self.progress.pause()
        self.sessions.pause()

    def close(self) -> None:
        self.closed = True
        self.pause()
        self.tasks.close()
        self.memories.close()

    def fold(self, record: Record, *, in_time_order: bool = True) -> bool:
        """Folds the next record of its topic, without awaiting anything.

        Returns False, having done nothing, if the outcome depends on records that other topics may hold
        from before it, and the caller can't vouch that those were folded. After `StoreFailed` the record
        may be half applied, and the partition must be neither served nor checkpointed.
        """
        event, started = None, time.perf_counter()
        self.progress.clock.observe(record.logged)
        try:
            if record.topic == MEMORY_TOPIC:
                self._fold_memory(operation := _operation(record), record.logged)
                if isinstance(operation, Write):
                    self.shares.charge(operation.owner.tenant, time.perf_counter() - started)
            else:
                fields = _fields(record, self.limits)
                event = record.event or parse_event(fields, self.limits)
                if not self._fold_event(record, event, in_time_order):
                    return False
                self._note_ignored(event, fields)
                self.shares.charge(event.tenant, time.perf_counter() - started)
        except StoreFailed:
            raise
        except Refusal as refusal:
            too_large = isinstance(refusal, TooLarge)
            self._dead_letter(
                record, event, Rejected("too_large" if too_large else "invalid", refusal.detail)
            )
        except Rejected as rejection:
            self._dead_letter(record, event, rejection)
        except Exception as error:  # a bug must not stop the stream, or a restart would meet it again
            _log.error("a record could not be folded", error, topic=record.topic, offset=record.offset)
            self._dead_letter(record, event, Rejected("internal_error", type(error).__name__))
        self.progress.advance(record.topic, record.offset + 1)
        return True

    def tidy(self) -> None:
        """Call every few seconds while serving."""
        if self.reembedding.is_due:
            self.tasks.start(self.reembedding.run())
        if time.monotonic() - self._swept < _SWEEP_EVERY_S:
            return
        self._swept, now = time.monotonic(), self.progress.clock.now()
        self.memories.forget_listing()
        self.sessions.drop_idle_redactors()
        self.tasks.start(self._expire_calls(now))
        for group, name in reminders.due(self.rows, now):
            if group == erasure.CLOSED:
                erasure.forget_closed(self.rows, name, now)
            else:
                self.memories.expire(group, name, now)

    async def _expire_calls(self, now: float) -> None:
        async for _ in paced(self.sessions.recorder.calls.expire(now)):
            pass

    async def knows_session(self, request: KnowsSession) -> bool:
        await self.progress.wait_for_offsets({}, latest=True)
        session = (request.tenant, request.session_id)
        return self.memories.holds_any_from(session_subject(*session)) or self.sessions.knows(*session)

    async def await_offsets(self, request: AwaitOffsets) -> None:
        await self.progress.wait_for_offsets(request.offsets)
        if self.unerased.intersection(request.erased):
            raise Unavailable("the erasure failed; the server's log has the cause")

    def _note_ignored(self, event: Event, fields: object) -> None:
        warnings = first_few(unknown_fields(event, fields))
        if warnings and (live := self.sessions.get(event.tenant, event.session_id)):
            self.sessions.step(live, FieldsIgnored([f"{event.type}: {warning}" for warning in warnings]))

    def _fold_event(self, record: Record, event: Event, in_time_order: bool) -> bool:
        if self.relayer.passes_on(record, event.session_id.encode()):
            return True
        if not in_time_order and self.sessions.needs_time_order(event):
            return False
        if record.relay is None or self.relayer.is_new(record.topic, record.relay):
            self.sessions.fold(event, (record.relay or record).logged)
        return True

    def _fold_memory(self, operation: Operation, logged: float) -> None:
        match operation:
            case Erase(subject):
                self.unerased.add(subject)
                self.memories.erase(subject, logged)
                self.sessions.erase(subject, logged)
                self.unerased.remove(subject)
                self.erased.append(subject)
            case Retire():
                self.sessions.drop_hits(operation)
            case Merge():
                self.memories.merge(operation, logged)
                self.sessions.merge(operation, logged)
            case Write(owner):
                self.reembedding.notice(operation)
                folded = self.memories.write(operation, logged)
                if folded.refused:
                    self.erased.append(owner.group)
                if folded.retired:
                    task = self.tasks.start(self.broadcast.retire(Retire(owner, tuple(folded.retired))))
                    self.memories.retiring.add(task)
                    task.add_done_callback(self.memories.retiring.discard)

    def _dead_letter(self, record: Record, event: Event | None, why: Rejected) -> None:
        if self.closed:  # its store failed, which is no fault of the record's
            return
        sessions, (tenant, session_id, user_id) = self.sessions, addressee(record, event, self.limits)
        sessions.trace(session_id, "rejected an event", reason=why.reason)
        if live := sessions.get(tenant, session_id):
            sessions.step(live, DeadLettered(event, why), record.logged)
        if record.value is not None and record.topic != MEMORY_TOPIC:
            known = known_with(live.session, event) if live else {}
            record = replace(record, value=masked_value(record.value, sessions.policy.masker, known))
        output = dead_letter(record, self.number, tenant, session_id, why.reason, why.detail)
        sessions.effects.metrics.dead_letters[why.reason].inc()
        sessions.effects.publish(
            PendingOutput(output, sessions.subjects(tenant, session_id, user_id), record.logged)
        )


def _fields(record: Record, limits: Limits) -> object:
    if record.value is None:
        raise Invalid.at("body", "the record has no value")
    if record.event is None and len(record.value) > limits.max_event_bytes + _INGEST_ADDS_BYTES:
        check_event_size(len(record.value), limits)
    return decode_json(record.value, limits)


def _operation(record: Record) -> Operation:
    try:
        return OPERATION.decode(record.value or b"\0")
    except (UnknownFormat, ValueError) as error:
        raise Invalid.at("body", f"not a memory operation of this release ({error})") from None
