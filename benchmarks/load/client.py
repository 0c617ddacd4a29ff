"""A keep-alive HTTP client that does next to nothing, because it shares its cores with the server."""

import asyncio
import json
import re
import time
from typing import Any

import msgspec

_LENGTH = re.compile(rb"\r\ncontent-length: *(\d+)", re.IGNORECASE)
_REUSE_WITHIN_S = 3  # uvicorn closes a connection that has idled for 5


class WrongAnswer(Exception):
    """The server answered, but not with what was asked for."""


def encode(method: str, path: str, body: object = None) -> bytes:
    head = f"{method} {path} HTTP/1.1\r\nhost: 127.0.0.1\r\n"
    if body is None:
        return f"{head}\r\n".encode()
    content = msgspec.json.encode(body)
    return (
        f"{head}content-type: application/json\r\ncontent-length: {len(content)}\r\n\r\n".encode() + content
    )


class _Connection(asyncio.Protocol):
    transport: asyncio.Transport

    def __init__(self, idle: list["_Connection"]) -> None:
        self._idle = idle
        self.reply: asyncio.Future[bytes] | None = None
        self.used = 0.0
        self._received = b""

    def send(self, request: bytes) -> asyncio.Future[bytes]:
        self.reply = asyncio.get_running_loop().create_future()
        self.reply.add_done_callback(self._drop_if_abandoned)
        self.transport.write(request)
        return self.reply

    def _drop_if_abandoned(self, reply: asyncio.Future[bytes]) -> None:
        if reply.cancelled():
            self.transport.abort()

    def connection_made(self, transport: Any) -> None:
        self.transport = transport

    def data_received(self, data: bytes) -> None:
        received = self._received = self._received + data
        if (end := received.find(b"\r\n\r\n")) < 0:
            return
        length = _LENGTH.search(received, 0, end)
        if len(received) >= end + 4 + (int(length[1]) if length else 0):
            self._received = b""
            if self.reply and not self.reply.done():
                self.used = time.monotonic()
                self._idle.append(self)
                if (status := int(received[9:12])) < 300:
                    self.reply.set_result(received[end + 4 :])
                else:
                    detail = received[end + 4 :][:200].decode(errors="replace")
                    self.reply.set_exception(WrongAnswer(f"status {status}: {detail}"))

    def connection_lost(self, error: Exception | None) -> None:
        if self.reply and not self.reply.done():
            self.reply.set_exception(ConnectionError("the server closed the connection"))


class Client:
    """Opens another connection rather than wait for one, so a slow server never slows the load."""

    def __init__(self, port: int, key: str | None = None) -> None:
        self.port = port
        self._authorization = key and f"\r\nauthorization: Bearer {key}\r\n".encode()
        self._idle: list[_Connection] = []

    def signed(self, request: bytes) -> bytes:
        return request.replace(b"\r\n", self._authorization, 1) if self._authorization else request

    async def send(self, request: bytes) -> bytes:
        """The body of a 2xx reply."""
        return await self.submit(request)

    def submit(self, request: bytes) -> asyncio.Future[bytes]:
        """The same, sent at once, and with no task unless it has to connect."""
        connection = self._reuse()
        return (
            connection.send(self.signed(request))
            if connection
            else asyncio.create_task(self._connect(request))
        )

    async def _connect(self, request: bytes) -> bytes:
        loop = asyncio.get_running_loop()
        _, connection = await loop.create_connection(lambda: _Connection(self._idle), "127.0.0.1", self.port)
        return await connection.send(self.signed(request))

    async def call(self, method: str, path: str, body: object = None) -> Any:
        """For set-up, where cost doesn't matter."""
        return json.loads(await self.send(encode(method, path, body)) or b"null")

    async def metric(self, prefix: str) -> float:
        """The sum of the series whose names start with `cuecard_` and `prefix`."""
        lines = (await self.send(encode("GET", "/metrics"))).decode().splitlines()
        values = [float(line.rpartition(" ")[2]) for line in lines if line.startswith(f"cuecard_{prefix}")]
        if not values:
            raise WrongAnswer(f"no metric starts with cuecard_{prefix}")
        return sum(values)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().transport.close()

    def _reuse(self) -> _Connection | None:
        while self._idle:
            connection = self._idle.pop()
            if time.monotonic() - connection.used < _REUSE_WITHIN_S and not connection.transport.is_closing():
                return connection
            connection.transport.close()
        return None
