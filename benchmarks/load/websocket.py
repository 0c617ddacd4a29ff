"""A call's WebSocket with no task or lock for a frame, because it shares its cores with the server."""

import asyncio
import itertools
from typing import Any

import msgspec

from benchmarks.load.client import WrongAnswer

_TEXT, _CLOSE, _PING, _PONG = 0x81, 0x88, 0x89, 0x8A
_UPGRADE = (
    "GET {path} HTTP/1.1\r\nhost: 127.0.0.1\r\nupgrade: websocket\r\nconnection: upgrade\r\n"
    "sec-websocket-key: Y3VlY2FyZC1iZW5jaC0wMQ==\r\nsec-websocket-version: 13\r\n\r\n"
)


class _Answer(msgspec.Struct):
    id: int
    card: msgspec.Raw = msgspec.Raw()
    error: msgspec.Raw = msgspec.Raw()


_ANSWER = msgspec.json.Decoder(_Answer)


def _frame(opcode: int, payload: bytes) -> bytes:
    """A mask of zeros leaves the payload as it is. The server still has to apply it."""
    size = len(payload)
    if size < 126:
        return b"%c%c\0\0\0\0%b" % (opcode, 0x80 | size, payload)
    length = b"\xfe" + size.to_bytes(2) if size < 2**16 else b"\xff" + size.to_bytes(8)
    return b"%c%b\0\0\0\0%b" % (opcode, length, payload)


class WebSocket(asyncio.Protocol):
    """It connects in the background, and holds frames until the upgrade is answered."""

    def __init__(self, port: int, path: str) -> None:
        self._loop, self._path = asyncio.get_running_loop(), path
        self._transport: Any = None
        self._held: list[bytes] | None = []
        self._received = b""
        self._ids = itertools.count()
        self._waiting: dict[int, asyncio.Future[bytes]] = {}
        self._failure: Exception | None = None
        self._connecting = self._loop.create_task(self._connect(port))

    def ask(self, field: bytes, value: bytes) -> asyncio.Future[bytes]:
        """Gives the card, if the answer has one."""
        answer, number = self._loop.create_future(), next(self._ids)
        if self._failure:
            answer.set_exception(self._failure)
            return answer
        self._waiting[number] = answer
        frame = _frame(_TEXT, b'{"id":%d,"%b":%b}' % (number, field, value))
        if self._held is None:
            self._transport.write(frame)
        else:
            self._held.append(frame)
        return answer

    def close(self) -> None:
        if self._held is None and not self._failure:
            self._transport.write(_frame(_CLOSE, (1000).to_bytes(2)))
        self._connecting.cancel()
        self._fail(ConnectionError("the socket was closed"))

    async def _connect(self, port: int) -> None:
        try:
            await self._loop.create_connection(lambda: self, "127.0.0.1", port)
        except OSError as error:
            self._fail(error)

    def connection_made(self, transport: Any) -> None:
        self._transport = transport
        transport.write(_UPGRADE.format(path=self._path).encode())

    def connection_lost(self, error: Exception | None) -> None:
        self._fail(ConnectionError("the server closed the socket"))

    def data_received(self, data: bytes) -> None:
        self._received += data
        if self._held is not None:
            head, found, rest = self._received.partition(b"\r\n\r\n")
            if not found:
                return
            if head[9:12] != b"101":
                self._fail(WrongAnswer(f"the upgrade got status {head[9:12].decode()}"))
                return
            self._transport.write(b"".join(self._held))
            self._held, self._received = None, rest
        while len(received := self._received) >= 2:
            size, start = received[1], 2
            if size >= 126:
                start = 4 if size == 126 else 10
                size = int.from_bytes(received[2:start])
            if len(received) < start + size:
                return
            self._received = received[start + size :]
            self._take(received[0], received[start : start + size])

    def _take(self, opcode: int, payload: bytes) -> None:
        if self._failure:
            return
        if opcode == _PING:
            self._transport.write(_frame(_PONG, payload))
        elif opcode != _TEXT:
            self._fail(ConnectionError(f"the server sent frame {opcode:#x}: {payload[:100]!r}"))
        elif not (waiting := self._waiting.pop((answer := _ANSWER.decode(payload)).id)).done():
            if answer.error:
                waiting.set_exception(WrongAnswer(bytes(answer.error)[:200].decode(errors="replace")))
            else:
                waiting.set_result(bytes(answer.card))

    def _fail(self, error: Exception) -> None:
        self._failure = self._failure or error
        while self._waiting:
            if not (waiting := self._waiting.popitem()[1]).done():
                waiting.set_exception(self._failure)
        if self._transport:
            self._transport.close()
