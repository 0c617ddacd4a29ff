"""uvicorn's WebSocket, with bounds on the memory and the time that one peer can take.

uvicorn stops and starts reading for every message, and parses all that has arrived in one go. Here reading
goes on until the application is a piece behind, as it soon is if its answers lie unread, and one piece is
parsed in each pass of the event loop.

A message is handed on as bytes, with `more` if the next is waiting already.
"""

import asyncio
import contextlib
import logging
from typing import Any

from uvicorn.protocols.utils import ClientDisconnected
from uvicorn.protocols.websockets.websockets_sansio_impl import WebSocketsSansIOProtocol

from cuecard._config import Config
from cuecard._http.deadline import Deadline

_PIECE_BYTES = 16 * 1024
_MOST_FRAGMENTS = 16 * 1024  # of one message, whose size doesn't count the empty ones
_MOST_CONTROLS_PER_S = 100  # pings and pongs, which no tenant's share pays for
_CLOSE_S = 1.0
# Below this level the libraries log URLs, headers and frames, which hold keys and speech.
_logger = logging.getLogger("uvicorn.error.websocket")
_logger.setLevel(logging.WARNING)


def bounded_socket(config: Config) -> type[asyncio.Protocol]:
    timeout_s = config.request_timeout_s

    class Socket(WebSocketsSansIOProtocol):
        _bytes_ahead = _second = _controls = 0
        _is_paused = False

        def connection_made(self, transport: Any) -> None:
            self.logger = self.conn.logger = _logger
            self.conn.debug, self.close_timeout = False, _CLOSE_S
            self._unparsed = bytearray()
            self._reading, self._writing = Deadline(timeout_s), Deadline(timeout_s)
            super().connection_made(transport)

        def connection_lost(self, exc: Exception | None) -> None:
            self._reading.stop()
            self._writing.stop()
            super().connection_lost(exc)

        def data_received(self, data: bytes) -> None:
            self._unparsed += data
            self._parse()

        def send_receive_event_to_app(self) -> None:
            data, self.frames = b"".join(self.frames), []
            self._reading.stop()
            if not self.close_sent:
                self.queue.put_nowait({"type": "websocket.receive", "bytes": data})

        def handle_ping(self) -> None:
            if self._admit_control():
                super().handle_ping()

        def handle_pong(self, event: Any) -> None:
            if self._admit_control():
                super().handle_pong(event)

        def _admit_control(self) -> bool:
            if (second := int(self.loop.time())) != self._second:
                self._second, self._controls = second, 0
            self._controls += 1
            if self._controls > _MOST_CONTROLS_PER_S:
                self.transport.abort()
            return not self.transport.is_closing()

        async def receive(self) -> Any:
            message: Any = await self.queue.get()
            message["more"] = not self.queue.empty()
            if self._unparsed and not message["more"]:
                self.loop.call_soon(self._parse)
            return message

        async def send(self, message: Any) -> None:
            """To a peer that has gone it does nothing: `receive` tells of that."""
            if not self.writable.is_set():
                await self.writable.wait()
            if not (self.close_sent or self.transport.is_closing()):
                with contextlib.suppress(ClientDisconnected):
                    await super().send(message)

        def pause_writing(self) -> None:
            self._writing.start(self.transport.abort)
            super().pause_writing()

        def resume_writing(self) -> None:
            self._writing.stop()
            super().resume_writing()

        def shutdown(self) -> None:
            """The application closes it, once it has answered what it took."""

        def _fail_as_late(self) -> None:
            self._fail(1008, f"the message did not arrive within {timeout_s:g} s (request_timeout_s)")

        def _fail(self, code: int, reason: str) -> None:
            if not (self.close_sent or self.transport.is_closing()):
                self.conn.fail(code, reason)
                self.handle_parser_exception()

        def _parse(self) -> None:
            if self.transport.is_closing():
                return
            if self.queue.empty() or self.close_sent:
                self._bytes_ahead = 0
            if self._unparsed and self._bytes_ahead < _PIECE_BYTES:
                piece = bytes(self._unparsed[:_PIECE_BYTES])
                del self._unparsed[:_PIECE_BYTES]
                self._bytes_ahead += len(piece)
                super().data_received(piece)
                if len(self.frames) > _MOST_FRAGMENTS:
                    self._fail(1009, "the message has too many fragments")
                elif self.frames:  # pongs between fragments would keep it open for ever
                    self._reading.start(self._fail_as_late)
                if self._unparsed:
                    self.loop.call_soon(self._parse)
            if self._is_paused != bool(self._unparsed) and not self.transport.is_closing():
                self._is_paused = not self._is_paused
                (self.transport.pause_reading if self._is_paused else self.transport.resume_reading)()

    return Socket
