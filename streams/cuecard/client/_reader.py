"""Reads of one session that see what it has published, by its socket or by HTTP."""

import asyncio
from collections.abc import Mapping
from typing import Any, NamedTuple

from cuecard.client._api import Api, CuecardError, encode
from cuecard.client._link import ANSWER_S, Request
from cuecard.client._outbox import Outbox
from cuecard.client._transports import LATEST


class _CardAsked(NamedTuple):
    request: Request
    behind: list[Request]
    """The events that it covers if they are accepted."""


class Reader:
    def __init__(self, api: Api, outbox: Outbox, session_id: str, timeout: float, *, is_joined: bool) -> None:
        self._api = api
        self._outbox = outbox
        self._id = session_id
        self._timeout = timeout
        self._is_joined = is_joined
        self._loop = asyncio.get_running_loop()

    async def ask(
        self,
        method: str,
        *path: str,
        query: Mapping[str, Any] | None = None,
        body: bytes | None = None,
        extra_s: float = 0,
        needs_all: bool = False,
    ) -> tuple[Any, bool]:
        """The answer, and whether it covers everything that this session had published."""
        deadline = self._loop.time() + self._timeout + extra_s

        async def by_http() -> Any:
            asked = {**(query or {}), "after": self._after}
            left = max(deadline - self._loop.time(), self._timeout / 2)
            return await self._api.json(
                method, "sessions", self._id, *path, query=asked, body=body, timeout=left
            )

        async def attempt() -> tuple[Any, bool]:
            card = self._ask_socket(query or {}, extra_s) if path == ("context",) else None
            complete = await self._outbox.flush(self._timeout / 2, through_failures=needs_all)
            if card and complete and all(request.succeeded for request in card.behind):
                return await card.request.answer_or(
                    "card", by_http, deadline - self._timeout / 2, deadline
                ), True
            if needs_all and not complete:
                raise CuecardError(f"session {self._id!r} has events that cuecard has not yet accepted")
            return await by_http(), complete

        # A read that was under way at a restart says nothing of the new session.
        restarts = self._outbox.restarts
        try:
            return await attempt()
        except CuecardError as error:
            if error.status != 404 or (restarts == self._outbox.restarts and not self._outbox.recover()):
                raise
        return await attempt()

    @property
    def _after(self) -> list[str]:
        return [LATEST] if self._is_joined else self._outbox.tokens

    def _ask_socket(self, query: Mapping[str, Any], extra_s: float) -> _CardAsked | None:
        """Straight behind the events, without waiting for their acknowledgement."""
        self._outbox.socket.want()
        link, behind = self._outbox.socket.link, self._outbox.send_now()
        if link is None or behind is None:
            return None
        asked = {name: value for name, value in query.items() if value is not None} | {"after": self._after}
        try:
            fields = b',"card":' + encode(asked)
        except ValueError:  # the route says what is wrong with it
            return None
        return _CardAsked(link.ask(fields, ANSWER_S + self._timeout + max(0, extra_s)), behind)
