"""One call's way to the server: HTTP requests, or a WebSocket. Events come as JSON, encoded beforehand."""

import asyncio
from collections.abc import Awaitable
from typing import Protocol

import msgspec

from benchmarks.load.client import Client, encode
from benchmarks.load.websocket import WebSocket


class Transport(Protocol):
    def __init__(self, client: Client, session: str) -> None: ...

    def publish(self, events: bytes) -> Awaitable[bytes]: ...

    async def publish_and_read(self, events: bytes, wait_ms: int) -> bytes:
        """The card that follows from the events."""

    def close(self) -> None: ...


class _Receipt(msgspec.Struct):
    token: str


_RECEIPT = msgspec.json.Decoder(_Receipt)


class OverHttp:
    def __init__(self, client: Client, session: str) -> None:
        self._client, self._session = client, session

    def publish(self, events: bytes) -> Awaitable[bytes]:
        return self._client.submit(encode("POST", "/v1/events", msgspec.Raw(events)))

    async def publish_and_read(self, events: bytes, wait_ms: int) -> bytes:
        token = _RECEIPT.decode(await self.publish(events)).token
        path = f"/v1/sessions/{self._session}/context?wait_ms={wait_ms}&after={token}"
        return await self._client.send(encode("GET", path))

    def close(self) -> None:
        """The client's connections serve other calls too."""


class OverSocket:
    def __init__(self, client: Client, session: str) -> None:
        self._socket = WebSocket(client.port, f"/v1/sessions/{session}/socket")

    def publish(self, events: bytes) -> Awaitable[bytes]:
        return self._socket.ask(b"events", events)

    async def publish_and_read(self, events: bytes, wait_ms: int) -> bytes:
        answers = self.publish(events), self._socket.ask(b"card", b'{"wait_ms":%d}' % wait_ms)
        return (await asyncio.gather(*answers))[1]

    def close(self) -> None:
        self._socket.close()
