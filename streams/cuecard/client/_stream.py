"""Reads a session's outputs, from its socket or as server-sent events, across lost connections."""

import asyncio
import json
import logging
from collections import deque
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing
from typing import Any

import aiohttp

from cuecard.client._api import Api, CuecardError
from cuecard.client._results import Output
from cuecard.client._sockets import SessionSocket

log = logging.getLogger("cuecard")

_SILENCE = aiohttp.ClientTimeout(sock_connect=5, sock_read=60)  # several heartbeats
_FIRST_DELAY_S, _LONGEST_DELAY_S = 0.1, 5.0


async def follow(api: Api, socket: SessionSocket) -> AsyncGenerator[Output]:
    seen: deque[str] = deque(maxlen=256)
    contexts: dict[str | None, str] = {}
    delay, session_id = _FIRST_DELAY_S, socket.session_id
    while True:
        try:
            link = await socket.for_stream()
            async with aclosing(link.outputs() if link else _server_sent(api, session_id)) as envelopes:
                async for envelope in envelopes:
                    delay = _FIRST_DELAY_S
                    if envelope is None:
                        continue
                    output = Output._read(envelope)
                    if output.type in ("context", "profile"):  # it is state, and may return to what it was
                        if contexts.get(source := output.data.get("source")) != output.id:
                            contexts[source] = output.id
                            yield output
                    elif output.id not in seen:
                        seen.append(output.id)
                        yield output
                    if output.type == "ended":
                        return
        except CuecardError as error:
            if error.status is not None and error.status < 500 and error.status not in (408, 429):
                raise
            if delay == _FIRST_DELAY_S:
                log.warning("session %r: reconnecting to the stream: %s", session_id, error)
        await asyncio.sleep(delay)
        delay = min(delay * 2, _LONGEST_DELAY_S)


async def _server_sent(api: Api, session_id: str) -> AsyncGenerator[Any]:
    """The first is None, which says that the stream is open."""
    async with api.request("GET", "sessions", session_id, "stream", timeout=_SILENCE) as response:
        yield None
        async for envelope in _envelopes(response.content.iter_any()):
            yield envelope


async def _envelopes(chunks: AsyncIterator[bytes]) -> AsyncIterator[Any]:
    # Split by hand: aiohttp refuses a line as long as a large summary.
    unfinished, data = b"", []
    async for chunk in chunks:
        *lines, unfinished = (unfinished + chunk).split(b"\n")
        for line in lines:
            if line.startswith(b"data:"):
                data.append(line.removeprefix(b"data:"))
            elif data and not line.strip():
                try:
                    envelope = json.loads(b"\n".join(data))
                except ValueError:
                    raise CuecardError("unexpected answer: a stream event is not JSON") from None
                data = []
                yield envelope
