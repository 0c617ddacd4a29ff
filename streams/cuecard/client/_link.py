"""One WebSocket, from opening to closing: requests out, and each answer to whoever waits for it."""

import asyncio
import itertools
import json
from collections import deque
from collections.abc import AsyncGenerator, Callable, Coroutine
from contextlib import suppress
from typing import Any

import aiohttp

from cuecard.client._api import Api, CuecardError, refusal

ANSWER_S = 10
_CLOSE_S = 1
_MOST_UNREAD = 256


class Broken(Exception):
    """The socket gave no answer, so HTTP should be asked."""


class Request:
    """Nobody need wait for its answer."""

    def __init__(self, id: int, timeout_s: float, on_late: Callable[[], None]) -> None:
        self.id, self._on_late, self._loop = id, on_late, asyncio.get_running_loop()
        self._timer = self._loop.call_later(timeout_s, on_late)
        self._answer: asyncio.Future[dict[str, Any] | None] = self._loop.create_future()

    def settle(self, answer: dict[str, Any] | None) -> None:
        self._timer.cancel()
        if not self._answer.done():
            self._answer.set_result(answer)

    @property
    def succeeded(self) -> bool:
        answer = self._answer.done() and not self._answer.cancelled() and self._answer.result()
        return bool(answer and "error" not in answer)

    async def answer(self, field: str = "id") -> Any:
        """Raises Broken, or the server's refusal."""
        return _read(await self._answer, field)

    async def answer_or(
        self, field: str, by_http: Callable[[], Coroutine[Any, Any, Any]], ask_at: float, deadline: float
    ) -> Any:
        """A slow server and a dead socket look alike, so from `ask_at` both ways are tried."""
        await self._wait(ask_at)
        if not self._answer.done():
            asking = asyncio.create_task(by_http())
            try:
                await asyncio.wait([self._answer, asking], return_when=asyncio.FIRST_COMPLETED)
                if asking.done():
                    if asking.exception():
                        await self._wait(deadline)
                    elif not self._answer.done():
                        self._on_late()
                if not (self._answer.done() and self._answer.result()):
                    return await asking
            finally:
                asking.cancel()
        answer = self._answer.result()
        return _read(answer, field) if answer else await by_http()

    async def _wait(self, until: float) -> None:
        if not self._answer.done():
            await asyncio.wait([self._answer], timeout=until - self._loop.time())


class Link:
    def __init__(
        self, api: Api, session_id: str, on_quiet: Callable[[], None], on_closed: Callable[["Link"], None]
    ) -> None:
        self._api, self._session_id = api, session_id
        self._on_quiet, self._on_closed = on_quiet, on_closed
        self._ids = itertools.count()
        self._requests: dict[int, Request] = {}
        self._outgoing: asyncio.Queue[str] = asyncio.Queue()
        self._stream_id: int | None = None
        self._unread: deque[dict[str, Any] | None] = deque()
        self._news = asyncio.Event()
        self._closed = asyncio.Event()
        self.has_opened = self.has_failed = False
        self.settled = asyncio.Event()
        """Set once it has opened, or never will."""
        self.running = asyncio.create_task(self._run())

    @property
    def is_open(self) -> bool:
        return self.has_opened and not self.is_closed

    @property
    def is_closed(self) -> bool:
        return self._closed.is_set()

    @property
    def is_streaming(self) -> bool:
        return self._stream_id is not None

    @property
    def is_quiet(self) -> bool:
        return not (self._requests or self.is_streaming)

    def ask(self, fields: bytes, timeout_s: float = ANSWER_S) -> Request:
        """`fields` are JSON, each after a comma. An answer that is late breaks the socket."""
        request = Request(next(self._ids), timeout_s, self._fail)
        if self.is_closed:
            request.settle(None)
        else:
            self._requests[request.id] = request
            self._outgoing.put_nowait((b'{"id":%d%b}' % (request.id, fields)).decode())
        return request

    async def outputs(self) -> AsyncGenerator[Any]:
        """None once it is open, then each output, until the socket ends or the reader falls far behind."""
        request = self.ask(b',"stream":true')
        self._stream_id, self._unread = request.id, deque()
        try:
            await request.answer()
            yield None
            while True:
                while self._unread:
                    yield _read(self._unread.popleft(), "output")
                self._news.clear()
                await self._news.wait()
        except Broken:
            return
        finally:
            self._stream_id = None
            self.ask(b',"stream":false')

    def close(self) -> None:
        if self.is_closed:
            return
        self._unread.append(None)
        for event in (self._closed, self.settled, self._news):
            event.set()
        while self._requests:
            self._requests.popitem()[1].settle(None)
        self._on_closed(self)

    def _fail(self) -> None:
        self.has_failed |= not self.is_closed
        self.close()

    async def _run(self) -> None:
        # Some proxies take the upgrade and pass nothing on, so it counts as open only once this is answered.
        self.ask(b"")
        talking = asyncio.create_task(self._talk())
        talking.add_done_callback(lambda _: self._fail())
        try:
            await self._closed.wait()
        finally:
            self.close()
            talking.cancel()
            await asyncio.gather(talking, return_exceptions=True)

    async def _talk(self) -> None:
        socket = await self._api.socket("sessions", self._session_id, "socket")
        writing = asyncio.create_task(self._write(socket))
        try:
            async for message in socket:
                self._take(json.loads(message.data))
        finally:
            self._fail()
            writing.cancel()
            with suppress(TimeoutError):
                async with asyncio.timeout(_CLOSE_S):
                    await socket.close()

    async def _write(self, socket: aiohttp.ClientWebSocketResponse) -> None:
        with suppress(OSError, aiohttp.ClientError):
            while True:
                await socket.send_str(await self._outgoing.get())
        self._fail()

    def _take(self, frame: dict[str, Any]) -> None:
        self._api.warn(frame.get("warnings") or ())
        if request := self._requests.pop(frame["id"], None):
            request.settle(frame)
            self.has_opened = True
            self.settled.set()
            if self.is_quiet:
                self._on_quiet()
        elif self.is_streaming and frame["id"] == self._stream_id and None not in self._unread:
            # Reading can't pause for a slow reader, since other answers come this way too.
            self._unread.append(frame if len(self._unread) < _MOST_UNREAD else None)
            self._news.set()


def _read(frame: dict[str, Any] | None, field: str) -> Any:
    if frame is None:
        raise Broken
    if isinstance(problem := frame.get("error"), dict):
        raise refusal(problem, problem.get("status"), str(problem.get("retry_after", "")))
    if field not in frame:
        raise CuecardError(f"unexpected answer: it has no {field}")
    return frame[field]
