"""The two ways to deliver a batch of events: over HTTP, or straight to Kafka."""

import asyncio
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, Protocol

from cuecard.client._api import Api, CuecardError

LATEST = "latest"
_SEND_TIMEOUT_S = 10


@dataclass(frozen=True)
class Record:
    topic: str
    type: str
    json: bytes


class Refused(Exception):
    """Something in the batch will never be accepted, so sending it again is no use."""


def as_array(records: Iterable[Record]) -> bytes:
    return b"[" + b",".join(record.json for record in records) + b"]"


@contextmanager
def telling_refusals() -> Iterator[None]:
    try:
        yield
    except CuecardError as error:
        if error.status in (400, 413, 422):
            raise Refused(str(error)) from error
        raise


class Transport(Protocol):
    async def send(self, session_id: str, records: Sequence[Record]) -> str:
        """Returns the `after` token that covers the records. Raises Refused, or CuecardError to try again."""

    async def close(self) -> None: ...


class HttpTransport:
    def __init__(self, api: Api) -> None:
        self._api = api

    async def send(self, session_id: str, records: Sequence[Record]) -> str:
        with telling_refusals():
            answer = await self._api.json("POST", "events", body=as_array(records), timeout=_SEND_TIMEOUT_S)
        if not isinstance(answer, dict) or "token" not in answer:
            raise CuecardError("unexpected answer to a publish: it has no token")
        return str(answer["token"])

    async def close(self) -> None:
        await self._api.close()


class KafkaTransport:
    def __init__(self, broker: str, topic_prefix: str, options: Mapping[str, Any]) -> None:
        # Here rather than in `send`, where it would stall a call that is under way.
        from aiokafka import AIOKafkaProducer

        defaults = {"enable_idempotence": True, "request_timeout_ms": _SEND_TIMEOUT_S * 1000}
        self._new_producer = partial(AIOKafkaProducer, bootstrap_servers=broker, **{**defaults, **options})
        self._broker = broker
        self._topic_prefix = topic_prefix
        self._producer: Any = None
        self._connecting = asyncio.Lock()

    async def send(self, session_id: str, records: Sequence[Record]) -> str:
        from aiokafka.errors import KafkaError, MessageSizeTooLargeError

        try:
            # An idempotent producer would otherwise wait for a lost broker for ever.
            async with asyncio.timeout(_SEND_TIMEOUT_S):
                await self._produce(session_id.encode(), records)
        except MessageSizeTooLargeError as error:
            raise Refused("it is larger than Kafka takes") from error
        except (KafkaError, OSError) as error:
            raise CuecardError(f"cannot publish to Kafka at {self._broker}: {error!r}") from error
        return LATEST

    async def close(self) -> None:
        producer, self._producer = self._producer, None
        if producer is not None:
            # Stopping flushes, which never ends while the broker is away.
            _, unfinished = await asyncio.wait([asyncio.create_task(producer.stop())], timeout=1)
            for stopping in unfinished:
                stopping.cancel()
                await producer.client.close()

    async def _produce(self, key: bytes, records: Sequence[Record]) -> None:
        producer = await self._connected()
        acks = []
        for record in records:
            ack = await producer.send(f"{self._topic_prefix}.{record.topic}", record.json, key=key)
            acks.append(ack)
            if record.type == "session.started":
                await ack  # order holds within a topic only, and what follows depends on this
        await asyncio.gather(*acks)

    async def _connected(self) -> Any:
        async with self._connecting:
            if self._producer is None:
                producer = self._new_producer()
                try:
                    await producer.start()
                except BaseException:
                    await producer.stop()
                    raise
                self._producer = producer
        return self._producer
