"""When a session has a WebSocket. Nothing waits long for one: until it is open, HTTP does the work."""

import asyncio
import time
from contextlib import suppress

from cuecard.client._api import Api
from cuecard.client._link import Link

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0
_IDLE_S = 30
_STREAM_WAITS_S = 0.25
_ASKED_BEFORE_JOINING = 2


class Sockets:
    """A client's. After a failure none is opened for a while, since the next would meet the same."""

    def __init__(self, api: Api, *, is_on: bool) -> None:
        self._api, self._is_on = api, is_on
        self._links: set[Link] = set()
        self._pause_s, self._not_before = 0.0, 0.0

    def open(self, socket: "SessionSocket") -> Link | None:
        if not self._is_on or time.monotonic() < self._not_before:
            return None
        self._links.add(link := Link(self._api, socket.session_id, socket.close_if_done, self._closed))
        link.running.add_done_callback(lambda _: self._links.discard(link))
        return link

    async def close(self) -> None:
        for link in self._links:
            link.close()
        await asyncio.gather(*(link.running for link in self._links))

    def _closed(self, link: Link) -> None:
        if link.has_opened:
            self._pause_s = 0
        if link.has_failed and (now := time.monotonic()) >= self._not_before:
            self._pause_s = min(2 * self._pause_s or _FIRST_PAUSE_S, _LONGEST_PAUSE_S)
            self._not_before = now + self._pause_s


class SessionSocket:
    def __init__(self, sockets: Sockets, session_id: str, *, is_joined: bool) -> None:
        self.session_id, self._sockets = session_id, sockets
        # A gateway joins for a request or two, which would cost less than a socket does.
        self._uses_to_wait = _ASKED_BEFORE_JOINING if is_joined else 0
        self._link: Link | None = None
        self._idle: asyncio.TimerHandle | None = None
        self._was_used = self._is_released = False

    @property
    def link(self) -> Link | None:
        return self._link if self._link and self._link.is_open else None

    def want(self) -> None:
        """There is work that a socket could do, so one is opened for the next time."""
        self._was_used = True
        if self._uses_to_wait:
            self._uses_to_wait -= 1
        elif not self._is_released and (self._link is None or self._link.is_closed):
            self._link = self._sockets.open(self)
            self._watch()

    async def for_stream(self) -> Link | None:
        """Worth a short wait, since a stream stays where it began."""
        self._uses_to_wait = 0
        self.want()
        if self._link:
            with suppress(TimeoutError):
                async with asyncio.timeout(_STREAM_WAITS_S):
                    await self._link.settled.wait()
        return self.link if self.link and not self.link.is_streaming else None

    def release(self) -> None:
        """The call is over."""
        self._is_released = True
        self.close_if_done()

    def close_if_done(self) -> None:
        if self._is_released and self._link and (self._link.is_quiet or not self._link.is_open):
            self._link.close()
            self._watch()

    def _watch(self) -> None:
        """Nothing need release a joined session."""
        if self._idle:
            self._idle.cancel()
        if self._link and not self._link.is_closed:
            self._idle = asyncio.get_running_loop().call_later(_IDLE_S, self._close_if_idle)

    def _close_if_idle(self) -> None:
        if self._link and self._link.is_quiet and not self._was_used:
            self._link.close()
        self._was_used = False
        self._watch()
