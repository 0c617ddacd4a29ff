"""The WebSocket as tests use it, without the project's own client, and a proxy that misbehaves."""

import asyncio
import contextlib
import itertools
import json
import re
from urllib.parse import quote

from websockets.exceptions import ConnectionClosed, InvalidStatus
from websockets.sync.client import connect


class Socket:
    def __init__(self, url, session_id, key=None, **options):
        address = f"{url.replace('http', 'ws', 1)}/v1/sessions/{quote(session_id, safe='')}/socket"
        headers = {"Authorization": f"Bearer {key}"} if key else {}
        self._stack, self._ids = contextlib.ExitStack(), itertools.count(1)
        options = {"proxy": None, "max_size": None, "open_timeout": 60, "close_timeout": 0.2} | options
        self.raw = self._stack.enter_context(connect(address, additional_headers=headers, **options))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._stack.close()

    def send(self, **fields):
        self.raw.send(json.dumps({"id": (id := next(self._ids)), **fields}))
        return id

    def receive(self):
        return json.loads(self.raw.recv(60))

    def ask(self, **fields):
        id = self.send(**fields)
        return next(frame for frame in iter(self.receive, None) if frame["id"] == id)

    def status(self, **fields):
        return self.ask(**fields).get("error", {"status": 200})["status"]

    def until_closed(self):
        """The remaining frames, and the code of the close."""
        frames = []
        try:
            while True:
                frames.append(self.receive())
        except ConnectionClosed as closed:
            return frames, closed.rcvd and closed.rcvd.code


def refusal(*arguments, **options):
    """The problem that an upgrade is refused with, if it is."""
    try:
        with Socket(*arguments, **options):
            return None
    except InvalidStatus as refused:
        return json.loads(refused.response.body)


class Proxy:
    """Passes HTTP on, and does with upgrades what `upgrades` says: pass, refuse, strip, hang or swallow."""

    def __init__(self, port):
        self.port, self.upgrades = port, "pass"
        self.requests, self.sockets, self.passed = [], set(), 0
        self.ignored = set()
        """Routes whose requests get no answer."""
        self.cut_at = None
        """Sockets are cut in the middle of this chunk, counted in both directions together."""
        self.answers_flow = asyncio.Event()
        self.answers_flow.set()
        self._tasks = set()

    async def __aenter__(self):
        self._server = await asyncio.start_server(self._serve, "127.0.0.1", 0)
        self.url = f"http://127.0.0.1:{self._server.sockets[0].getsockname()[1]}"
        return self

    async def __aexit__(self, *_):
        self._server.close()
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks)

    def cut(self):
        for writer in self.sockets:
            writer.transport.abort()

    async def _serve(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        with contextlib.closing(writer), contextlib.suppress(OSError, asyncio.CancelledError):
            far_reader, far_writer = await asyncio.open_connection("127.0.0.1", self.port)
            with contextlib.closing(far_writer):
                pumps = [self._up(reader, far_writer, writer), self._down(far_reader, writer)]
                pumps = [asyncio.create_task(pump) for pump in pumps]
                try:
                    await asyncio.wait(pumps, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    self.sockets.discard(writer)
                    for pump in pumps:
                        pump.cancel()
                    await asyncio.gather(*pumps, return_exceptions=True)

    async def _up(self, reader, far_writer, writer):
        while data := await reader.read(2**16):
            if writer in self.sockets:
                if self._is_cut(data, far_writer):
                    return
                self.passed += 1
                if self.upgrades == "swallow":
                    continue
            elif line := re.match(rb"(?:GET|POST) (\S+) HTTP", data):
                self.requests.append(route := line[1].decode().partition("?")[0].rpartition("/")[2])
                if route == "socket" and self.upgrades == "refuse":
                    writer.write(b"HTTP/1.1 403 Forbidden\r\ncontent-length: 0\r\n\r\n")
                    return
                if route in self.ignored or (route == "socket" and self.upgrades == "hang"):
                    continue
                if route == "socket" and self.upgrades == "strip":
                    data = re.sub(rb"(?i)upgrade: websocket\r\n", b"", data)
                elif route == "socket":
                    self.sockets.add(writer)
            far_writer.write(data)

    async def _down(self, far_reader, writer):
        while data := await far_reader.read(2**16):
            if writer in self.sockets:
                await self.answers_flow.wait()
                if self._is_cut(data, writer):
                    return
            writer.write(data)

    def _is_cut(self, data, writer):
        if self.cut_at is None:
            return False
        self.cut_at -= 1
        if self.cut_at >= 0:
            return False
        self.cut_at = None
        writer.write(data[: len(data) // 2])
        return True
