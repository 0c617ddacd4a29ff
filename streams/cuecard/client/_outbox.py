"""Delivers one session's events in order, in the background, until they are acknowledged.

On a socket, several batches are on their way at once. Whatever goes wrong with one, the server takes none
that follow it, and they go again by HTTP, one at a time until one is accepted.
"""

import asyncio
import logging
import random
import time
from collections import Counter, deque
from collections.abc import Awaitable
from contextlib import suppress
from dataclasses import dataclass

from cuecard._core.events import Event
from cuecard.client._api import CuecardError
from cuecard.client._buffer import Buffer, Entry
from cuecard.client._idle_restart import IdleRestart
from cuecard.client._link import ANSWER_S, Broken, Link, Request
from cuecard.client._sockets import SessionSocket
from cuecard.client._transports import Record, Refused, Transport, as_array, telling_refusals

log = logging.getLogger("cuecard")

_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.1, 5.0
_GIVE_UP_S = 300
_SHORTEST_ACK_S = 1
_MOST_FLIGHTS = 8  # further partials wait in the buffer, where they merge


@dataclass(frozen=True)
class _Flight:
    batch: list[Entry]
    sent_at: float
    link: Link
    request: Request

    async def token(self) -> str:
        with telling_refusals():
            return str(await self.request.answer("token"))


class Outbox:
    def __init__(
        self,
        session_id: str,
        transport: Transport,
        socket: SessionSocket,
        timeout: float,
        capacity: int,
        idle_restart: IdleRestart,
        busy: dict["Outbox", asyncio.Task[None]],
    ) -> None:
        """`busy` is shared by a client's outboxes, and holds those that have something to send."""
        self._session_id = session_id
        self._transport = transport
        self.socket = socket
        # Half of what a flush waits, which leaves the rest for HTTP if the socket has died unnoticed.
        self._ack_s = min(max(timeout / 2, _SHORTEST_ACK_S), ANSWER_S)
        self._flights: deque[_Flight] = deque()
        self._is_stepwise = False
        self._buffer = Buffer(session_id, capacity)
        self._idle_restart = idle_restart
        self._busy = busy
        self._tokens: dict[str, str] = {}
        self._attempt_over = asyncio.Event()
        self._retry_now = asyncio.Event()
        self._failures = 0
        self.call_is_live = False
        """While it is, the outbox never gives up."""
        self.restarts = 0

    @property
    def tokens(self) -> list[str]:
        """A token covers only the topics of its own request, so the latest is kept for each."""
        return sorted(set(self._tokens.values()))

    @property
    def lost(self) -> Counter[str]:
        return self._buffer.lost

    def put(self, record: Record, event: Event) -> None:
        self._buffer.add(record, event)
        if self._flights:
            asyncio.get_running_loop().call_soon(self._send_ahead)  # with whatever else is published now
        self._wake()

    def send_now(self) -> list[Request] | None:
        """The unanswered requests on the socket, if they hold all that is buffered."""
        self._send_ahead(is_urgent=True)
        flying = {entry for flight in self._flights for entry in flight.batch}
        return [flight.request for flight in self._flights] if self._buffer.is_within(flying) else None

    def _send_ahead(self, *, is_urgent: bool = False) -> None:
        link, flights = self.socket.link, self._flights
        if not link or self._is_stepwise or self._idle_restart.lapsed:
            return
        if flights and (flights[-1].link is not link or (len(flights) >= _MOST_FLIGHTS and not is_urgent)):
            return
        if batch := self._buffer.batch(after={entry for flight in flights for entry in flight.batch}):
            follows = b',"follows":%d' % flights[-1].request.id if flights else b""
            events = as_array(entry.record for entry in batch)
            request = link.ask(b'%b,"events":%b' % (follows, events), self._ack_s)
            flights.append(_Flight(batch, time.time(), link, request))

    def recover(self) -> bool:
        """The server has no such session. True if silence explains that, and it is being started again."""
        if self._buffer or not self.call_is_live:
            return False
        if not self._idle_restart.lapsed:
            self._idle_restart.revoke()
            return False
        self._restart()
        self._wake()
        return True

    async def restarted(self, since: int) -> None:
        """Returns once the server has accepted a later restart than number `since`."""
        while self.restarts <= since or not self._idle_restart.is_running:
            await self._attempt_over.wait()

    def _restart(self) -> None:
        self._buffer.add_first(self._idle_restart.restart())
        self.restarts += 1

    def _wake(self) -> None:
        if self not in self._busy:
            self._busy[self] = asyncio.create_task(self._drain())

    async def flush(self, timeout: float, *, through_failures: bool) -> bool:
        """Whether all that was put before this call has left the buffer."""
        count, failures = self._buffer.added, self._failures
        self._retry_now.set()
        with suppress(TimeoutError):
            async with asyncio.timeout(timeout):
                while self._buffer.holds_any_of_first(count):
                    if self._failures != failures and not through_failures:
                        break
                    await self._attempt_over.wait()
        return not self._buffer.holds_any_of_first(count)

    async def _drain(self) -> None:
        delay, failing_since = _FIRST_DELAY_S, None
        try:
            while self._buffer:
                # Decided as events leave, since an outage is silence to the server too.
                if (
                    not self._flights
                    and self._idle_restart.lapsed
                    and self._buffer.batch()[0].record.type != "session.ended"
                ):
                    self._restart()
                try:
                    await self._attempt()
                    delay, failing_since = _FIRST_DELAY_S, None
                    self._announce()
                except CuecardError as error:
                    if failing_since is None:
                        failing_since = time.monotonic()
                        log.warning("session %r: keeping events to send again: %s", self._session_id, error)
                    if not self.call_is_live and time.monotonic() - failing_since > _GIVE_UP_S:
                        return
                    self._failures += 1
                    self._announce()
                    await self._pause(delay, error.retry_after)
                    delay = min(delay * 2, _LONGEST_DELAY_S)
        finally:
            del self._busy[self]
            self._flights.clear()
            if self._buffer:
                log.warning("session %r: %d events were never sent", self._session_id, len(self._buffer))
                self._buffer.clear()
            self._announce()

    async def _attempt(self) -> None:
        self.socket.want()
        self._send_ahead()
        if self._flights:
            flight = self._flights[0]
            with suppress(Broken):
                await self._settle(flight.batch, flight.sent_at, self._land(flight))
                self._is_stepwise = False
        else:
            self._is_stepwise = True
            await self._deliver(self._buffer.batch())
            self._is_stepwise = False

    async def _land(self, flight: _Flight) -> str:
        try:
            token = await flight.token()
        except Exception:
            self._flights.clear()
            self._is_stepwise = True
            raise
        self._flights.popleft()
        return token

    async def _deliver(self, batch: list[Entry]) -> None:
        records = [entry.record for entry in batch]
        await self._settle(batch, time.time(), self._transport.send(self._session_id, records))

    async def _settle(self, batch: list[Entry], sent_at: float, sending: Awaitable[str]) -> None:
        records = [entry.record for entry in batch]
        try:
            token = await sending
        except Refused as refusal:
            if len(batch) > 1:  # one bad event fails its batch, so find it and save the rest
                await self._deliver(batch[: len(batch) // 2])
                await self._deliver(batch[len(batch) // 2 :])
                return
            log.warning(
                "session %r: a %s event was refused: %s", self._session_id, batch[0].record.type, refusal
            )
            self._buffer.drop(batch)
        else:
            self._tokens.update({record.topic: token for record in records})
            self._idle_restart.accepted(records, sent_at)
            self._buffer.remove(batch)

    async def _pause(self, delay: float, retry_after: float | None) -> None:
        """A read cuts our own back-off short, but never the wait that the server asked for."""
        self._retry_now.clear()
        if retry_after:
            await asyncio.sleep(retry_after)
        with suppress(TimeoutError):
            async with asyncio.timeout(delay * random.uniform(0.5, 1)):
                await self._retry_now.wait()

    def _announce(self) -> None:
        self._attempt_over.set()
        self._attempt_over = asyncio.Event()
