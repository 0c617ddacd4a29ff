"""Takes events from HTTP into the log: all of a request is checked before any of it is stored."""

import asyncio
import contextlib
import math
import time
from collections.abc import Callable, Iterable, Iterator
from itertools import chain
from typing import Any

import msgspec

from cuecard._config import Config
from cuecard._core.errors import Invalid, Unavailable
from cuecard._core.events import Event, SessionEnded, SessionStarted, Transcript, Turn
from cuecard._core.ignored import first_few, unknown_fields
from cuecard._core.parsing import check_event_size, items_of, parse_event
from cuecard._core.session.policy import Policy
from cuecard._core.session.secrets import is_long
from cuecard._log.records import Outgoing, Positions, encode_token, merge
from cuecard._log.requests import Asker, AwaitOffsets
from cuecard._log.shares import Share, paced
from cuecard._log.tasks import finish_all
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._sessions.reading_ahead import ReadAhead
from cuecard._sessions.redaction import Redact
from cuecard._telemetry.metrics import Metrics
from cuecard._worker.overload import Overload
from cuecard._worker.quotas import Quotas
from cuecard._worker.runtime import Runtime
from cuecard._worker.session_quota import SessionQuota

_TICK_S = 1e-6
# By weight, which is roughly the cost of the fold: a partial weighs 1.
_PIECE, _LONE_PIECE = 16, 800
_CLOSING_WEIGHT = 4
_BYTES_FOR_EACH_WEIGHT = 256
_PIECES_AT_ONCE, _FINALS_AT_ONCE, _LONG_AT_ONCE = 2, 4, 16
_MOST_UNSTORED = 64
_LONGEST_HOLD_S = 0.25


class Ingest:
    def __init__(
        self,
        config: Config,
        policy: Policy,
        runtime: Runtime,
        embeddings: EmbeddingQueue,
        router: Asker,
        quotas: Quotas,
        metrics: Metrics,
    ) -> None:
        self._config, self._runtime, self._router = config, runtime, router
        self._shares, self._quotas, self._metrics = embeddings.shares, quotas, metrics
        self._overload = Overload(config, runtime, embeddings)
        self._sessions = SessionQuota(quotas, router, runtime)
        self._policy, self._stamp = policy, 0.0

    async def publish(
        self, tenant: str, body: Any, permit: Callable[[Event], None] | None = None
    ) -> dict[str, Any]:
        """`permit` may refuse an event, and with it the request."""
        records, warnings = await self.check(tenant, body, permit)
        positions = await self.store(tenant, records, by_token=permit is not None)
        receipt = {"accepted": len(records), "token": encode_token(positions)}
        return receipt | {"warnings": warnings} if warnings else receipt

    async def check(
        self, tenant: str, body: Any, permit: Callable[[Event], None] | None
    ) -> tuple[list[Outgoing], list[str]]:
        """The records to store, and warnings."""
        records, warnings = list[Outgoing](), list[str]()
        items = items_of(body, self._config)
        if len(items) > 1:  # a batch is refused before it has cost much
            self.admit(tenant, len(items))
        async for where, item in paced(items):
            named = item.get("tenant") if isinstance(item, dict) else None
            records.append(record := self._record(tenant, where, item))
            if named is not None or not record.is_plain:
                warnings = first_few(chain(warnings, _ignored(record, item, where, named)))
        for record in records if permit else ():
            assert permit and record.event
            permit(record.event)
        for place, user_id in _users_of_children(records, self._policy):
            records[place] = self._changed(tenant, records[place], {"user_id": user_id})
        return records, warnings

    async def store(self, tenant: str, records: list[Outgoing], *, by_token: bool) -> Positions:
        """Returns once they are durable."""
        self._overload.admit(tenant, (record.key for record in records))
        with self._quotas.events(tenant, len(records), by_token=by_token):
            async with self._sessions.admit(tenant, [record.event for record in records if record.event]):
                if self._config.strict_masking:
                    await self._redact(tenant, records)
                positions = await self._append(tenant, records)
        self._metrics.of(tenant).events.inc(len(records))
        return positions

    def admit(self, tenant: str, events: int) -> None:
        self._overload.check(tenant)
        self._quotas.check_events(tenant, events)

    async def _append(self, tenant: str, records: list[Outgoing]) -> Positions:
        """The log keeps its order, so a batch that was in it whole would stand before everyone's speech."""
        shares, share = self._shares, self._shares.of(tenant)
        has_company, any_long = shares.has_company(tenant), any(map(_is_long, records))
        most = _PIECE if has_company or any_long else _LONE_PIECE
        weight, turns = sum(map(_weight, records)), None
        if (has_company or shares.expects_company) and weight > most:
            turns = share.slots("pieces", _PIECES_AT_ONCE)
        elif share.crowds and weight >= _CLOSING_WEIGHT:  # many small requests are as bad as a batch
            turns = share.slots("finals", _FINALS_AT_ONCE)
        positions: Positions = {}
        for piece in _in_log_order(records, most if turns or any_long else math.inf):
            if turns or _is_long(piece[0]):
                reached = await self._append_held_back(share, piece, turns)
            else:
                reached = await self._runtime.append(piece)
            merge(positions, reached)
        return positions

    async def _append_held_back(
        self, share: Share, piece: list[Outgoing], turns: asyncio.Semaphore | None
    ) -> Positions:
        """Keeps the next piece out until this one is folded, on whichever worker."""
        async with contextlib.AsyncExitStack() as held:
            if _is_long(first := piece[0]):
                # One at a time for a session, since what is read depends on its earlier turns.
                await held.enter_async_context(share.slots(f"long {hash(first.key) % _LONG_AT_ONCE}"))
                with contextlib.suppress(Unavailable):  # then the fold reads it
                    await self._router.ask(ReadAhead(share.tenant, first.key.decode(), first.value))
            if turns:
                await held.enter_async_context(turns)
            positions = await self._runtime.append(piece)
            with contextlib.suppress(Unavailable, TimeoutError):
                async with asyncio.timeout(_LONGEST_HOLD_S):
                    await finish_all(self._router.ask(AwaitOffsets(*each)) for each in positions.items())
                    while share.crowds and share.unstored > _MOST_UNSTORED:
                        await asyncio.sleep(0.01)
        return positions

    def _record(self, tenant: str, where: str, item: Any) -> Outgoing:
        limits = self._config
        if not isinstance(item, dict):
            raise Invalid.at(where.rstrip(".") or "body", "expected an event, as a JSON object")
        item["tenant"] = tenant
        if item.get("at") is None:
            self._stamp = item["at"] = round(max(time.time(), self._stamp + _TICK_S), 6)
        value = msgspec.json.encode(item)
        if len(value) > limits.max_event_bytes:
            sent = {name: field for name, field in item.items() if name not in ("tenant", "at")}
            check_event_size(len(msgspec.json.encode(sent)), limits, where)
        event = parse_event(item, limits, where)
        key = event.session_id.encode()
        is_shallow = value.count(b"{") + value.count(b"[") <= limits.max_json_depth
        is_plain = is_shallow and not any(unknown_fields(event, item))
        return Outgoing(event.topic, self._runtime.partition_of(key), key, value, None, event, is_plain)

    def _changed(self, tenant: str, record: Outgoing, changes: dict[str, Any]) -> Outgoing:
        return self._record(tenant, "", msgspec.json.decode(record.value) | changes)

    async def _redact(self, tenant: str, records: list[Outgoing]) -> None:
        """Only a session's owner knows what was asked before. If it can't be reached, nothing is stored."""
        places: dict[bytes, list[int]] = {}
        for place, record in enumerate(records):
            places.setdefault(record.key, []).append(place)
        asked = (
            Redact(tenant, key.decode(), [records[n].value for n in each]) for key, each in places.items()
        )
        for each, answers in zip(places.values(), await self._router.ask_all(asked), strict=True):
            for place, changes in zip(each, answers, strict=True):
                if changes:
                    records[place] = self._changed(tenant, records[place], changes)


def _ignored(record: Outgoing, item: Any, where: str, named_tenant: object) -> Iterator[str]:
    assert record.event
    if named_tenant not in (None, record.event.tenant):
        yield f"{where}tenant was ignored: over HTTP, the API key decides it"
    yield from unknown_fields(record.event, item, where)


def _users_of_children(records: list[Outgoing], policy: Policy) -> Iterator[tuple[int, str]]:
    """A child's start is logged ahead of the event that names its user, and could inherit from a stranger."""
    children = [
        (place, record.key)
        for place, record in enumerate(records)
        if isinstance(record.event, SessionStarted)
        and record.event.parent_session_id
        and not _user_of(record, policy)
    ]
    if children:
        first = {record.key: user_id for record in reversed(records) if (user_id := _user_of(record, policy))}
        yield from ((place, first[key]) for place, key in children if key in first)


def _user_of(record: Outgoing, policy: Policy) -> str | None:
    user_id = record.event.user_id if record.event else None
    return None if policy.is_placeholder(user_id) else user_id


def _weight(record: Outgoing) -> int:
    """A long event fills a piece."""
    if _is_long(record):
        return _PIECE
    event = record.event
    closes = isinstance(event, Turn | SessionEnded) or (
        isinstance(event, Transcript) and event.state != "partial"
    )
    return (_CLOSING_WEIGHT if closes else 1) + len(record.value) // _BYTES_FOR_EACH_WEIGHT


def _is_long(record: Outgoing) -> bool:
    return record.event is not None and is_long(record.event)


def _in_log_order(records: list[Outgoing], most_weight: float) -> Iterable[list[Outgoing]]:
    """Topics keep no order between them, so what follows a `session.started` waits until it is logged."""
    batch: list[Outgoing] = []
    started: set[bytes] = set()
    weight = 0
    for record in records:
        is_full = batch and weight + _weight(record) > most_weight
        if is_full or (record.key in started and record.topic != SessionStarted.topic):
            yield batch
            batch, started, weight = [], set(), 0
        batch.append(record)
        weight += _weight(record)
        if isinstance(record.event, SessionStarted):
            started.add(record.key)
    if batch:
        yield batch
