"""Listens for one worker, and lets its requests finish when it stops."""

import asyncio
import contextlib
import gc
import socket
import sys
from collections.abc import Iterator

import uvicorn

from cuecard._config import Config
from cuecard._core.errors import StartupError
from cuecard._http.access import Access, is_loopback
from cuecard._http.app import application
from cuecard._http.connections import bounded_protocol, most_connections
from cuecard._http.context import RequestContext
from cuecard._http.reloading import keep_reloading, on_hangup
from cuecard._http.sockets.transport import bounded_socket
from cuecard._telemetry.logs import Log
from cuecard._worker.worker import Worker

_log = Log("cuecard.server")
_LAST_REQUESTS_S = 0.3
_SHUTDOWN_S = 5
_YOUNG_COLLECTIONS_PER_FULL = 500
# Longer than clients keep a connection, so that they never send on one that is being closed.
_KEEP_ALIVE_S = 75


class _Uvicorn(uvicorn.Server):
    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """uvicorn would raise the signal again as it stops, before the last checkpoint."""
        yield


class HttpServer:
    def __init__(self, config: Config) -> None:
        if not (config.api_keys or config.allow_open or is_loopback(config.host)):
            raise StartupError(
                f"refusing to listen on {config.host} with no API keys, since anyone who can reach it could "
                "read every session. Add [[api_keys]], or set allow_open = true if the network itself is "
                "the guard"
            )
        self.listening, self._hung_up = asyncio.Event(), asyncio.Event()
        self._config = config
        self._cleanup = contextlib.ExitStack()

    def bind(self) -> None:
        """Without listening, so that a taken port is known before anything slow is started."""
        host, port = self._config.host, self._config.port
        self._socket = self._cleanup.enter_context(
            socket.socket(socket.AF_INET6 if ":" in host else socket.AF_INET)
        )
        self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        try:
            self._socket.bind((host, port))
        except OSError as error:
            raise StartupError(f"can't listen on {host}:{port}: {error.strerror}. Try --port") from None
        self._cleanup.enter_context(on_hangup(self._config, self._hung_up))

    async def run(self, worker: Worker) -> None:
        """Until `drain`."""
        config = self._config
        if (most := most_connections(config)) < config.max_connections:
            _log.warning("the limit on open files allows fewer than max_connections", connections=most)
        self._context = RequestContext(worker, Access(config, worker.runtime.secret), most)
        async with application(self._context) as app:
            options = uvicorn.Config(
                app, interface="asgi3", lifespan="off", log_config=None, access_log=False,
                proxy_headers=False, server_header=False, timeout_keep_alive=_KEEP_ALIVE_S,
                timeout_graceful_shutdown=_SHUTDOWN_S, http=bounded_protocol(config, most),
                ws=bounded_socket(config), ws_max_size=config.max_request_bytes, ws_per_message_deflate=False,
            )  # fmt: skip
            self._uvicorn = _Uvicorn(options)
            _tune_interpreter()
            self._serving = asyncio.create_task(self._uvicorn.serve([self._socket]))
            self._cleanup.callback(asyncio.create_task(keep_reloading(self._context, self._hung_up)).cancel)
            self.listening.set()
            runtime = "kafka" if config.broker else "embedded"
            _log.info("listening", url=f"http://{config.host}:{config.port}", runtime=runtime)
            await self._serving

    async def drain(self) -> None:
        with self._cleanup:
            if self.listening.is_set():
                self._uvicorn.should_exit = True
                self._context.drain()
                await asyncio.wait([self._serving], timeout=_LAST_REQUESTS_S)
                for partition in self._context.worker.runtime.ownership.held():
                    partition.sessions.watchers.end_streams()
                await asyncio.wait([self._serving])


def _tune_interpreter() -> None:
    # An embedding thread waits this long for the interpreter while the event loop is busy.
    sys.setswitchinterval(0.0002)
    # What was imported lives for good, and a collection that walked it would stall every call.
    gc.freeze()
    # A full one still walks every session and index, and finds next to nothing.
    gc.set_threshold(*gc.get_threshold()[:2], _YOUNG_COLLECTIONS_PER_FULL)
