"""Bounds on what a connection may do before it has shown a key.

uvicorn bounds a request's head only with its slower parser, and times only the pause after an answer. Its
`limit_concurrency` counts idle connections, so whoever held enough of them would have everyone refused.
"""

import asyncio
import contextlib
import sys
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from cuecard._config import Config
from cuecard._http.deadline import Deadline
from cuecard._http.gate import WEBHOOKS
from cuecard._http.problems import MEDIA_TYPE, problem
from cuecard._http.sockets.opening import is_socket_path
from cuecard._worker.signing import PEER_PATH

_OTHER_FILES = 256
_LINGER_S = 1.0
# Until its body has come, such a request may be anyone's.
_PROVED_BY_BODY = (PEER_PATH.encode(), WEBHOOKS.encode())


def most_connections(config: Config) -> int:
    """`max_connections`, or fewer if the process can't be allowed that many files."""
    if sys.platform == "win32":
        return config.max_connections
    import resource

    # Each may need another, to the worker that owns its session.
    wanted, (soft, hard) = (
        2 * config.max_connections + _OTHER_FILES,
        resource.getrlimit(resource.RLIMIT_NOFILE),
    )
    if 0 <= soft < wanted:
        with contextlib.suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))
    files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
    return config.max_connections if files < 0 else min(config.max_connections, max(files - _OTHER_FILES, 16))


def bounded_protocol(config: Config, most: int) -> type[asyncio.Protocol]:
    idle: dict[HttpToolsProtocol, None] = {}  # those that may be closed to make room, the longest first
    timeout_s = config.request_timeout_s

    class Connection(HttpToolsProtocol):
        _head_bytes = 0
        _refused = _upgraded = False

        def connection_made(self, transport: Any) -> None:
            self._reading, self._writing = Deadline(timeout_s), Deadline(timeout_s)
            super().connection_made(transport)
            idle[self] = None
            self._expect_request()
            if len(self.connections) > most:
                oldest = next(iter(idle))
                del idle[oldest]
                self.connections.discard(oldest)
                if oldest is self:
                    self._refuse(503, f"the server has {most} connections in use (max_connections)")
                else:
                    oldest.transport.abort()

        def connection_lost(self, exc: Exception | None) -> None:
            self._let_go()
            super().connection_lost(exc)

        def handle_websocket_upgrade(self) -> None:
            self._upgraded = True
            self._let_go()
            super().handle_websocket_upgrade()

        def _should_upgrade(self) -> bool:
            # An answer that is under way would never hear that its connection had closed.
            is_free = not self.cycle or self.cycle.response_complete
            path = self.url.partition(b"?")[0].decode(errors="replace")
            return is_free and is_socket_path(path) and super()._should_upgrade()

        def _let_go(self) -> None:
            idle.pop(self, None)
            self._reading.stop()
            self._writing.stop()

        def data_received(self, data: bytes) -> None:
            self._expect_request()
            while data and not (self._refused or self._upgraded or self.transport.is_closing()):
                room = config.max_header_bytes - self._head_bytes
                piece, data = data[:room], data[room:]
                self._head_bytes += len(piece)
                super().data_received(piece)
                if self._head_bytes >= config.max_header_bytes:
                    self._refuse(
                        431,
                        f"the URL and headers are over {config.max_header_bytes} bytes (max_header_bytes)",
                    )

        def on_message_begin(self) -> None:
            self._expect_request()
            super().on_message_begin()

        def on_headers_complete(self) -> None:
            self._head_bytes = 0
            idle.pop(self, None)
            if self.url.startswith(_PROVED_BY_BODY):
                idle[self] = None
            super().on_headers_complete()

        def on_body(self, body: bytes) -> None:
            self._head_bytes = 0
            super().on_body(body)

        def on_message_complete(self) -> None:
            self._head_bytes = 0
            if self.cycle and not self.cycle.response_complete:
                idle.pop(self, None)
            self._reading.stop()
            super().on_message_complete()

        def on_response_complete(self) -> None:
            if not self.pipeline and not self.transport.is_closing():
                idle[self] = None
            super().on_response_complete()

        def pause_writing(self) -> None:
            self._writing.start(self.transport.abort)
            super().pause_writing()

        def resume_writing(self) -> None:
            self._writing.stop()
            super().resume_writing()

        def _expect_request(self) -> None:
            self._reading.start(self._refuse_as_late)

        def _refuse_as_late(self) -> None:
            self._refuse(408, f"the request did not arrive within {timeout_s:g} s (request_timeout_s)")

        def _refuse(self, status: int, detail: str) -> None:
            if self._refused or self.transport.is_closing():
                return
            self._refused, cycle = True, self.cycle
            if cycle and not cycle.response_complete:
                cycle.disconnected = True
                cycle.message_event.set()
                if cycle.response_started:
                    self.transport.abort()
                    return
            body = bytes(problem(status, detail).body)
            head = (
                f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\ncontent-type: {MEDIA_TYPE}\r\n"
                f"content-length: {len(body)}\r\nconnection: close\r\n\r\n"
            )
            self.transport.write(head.encode() + body)
            self.transport.write_eof()
            # Closing with bytes unread resets the connection, and the client might never see the answer.
            self.flow.pause_reading()
            self.loop.call_later(_LINGER_S, self.transport.abort)

    return Connection
