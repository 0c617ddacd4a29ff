"""What every route needs: the service, the caller, the body and the ids in the path."""

import asyncio
import contextlib
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Annotated, Any, TypeVar
from urllib.parse import unquote

import msgspec
from fastapi import Query, Request, Response
from starlette.requests import ClientDisconnect

from cuecard._config import Role
from cuecard._core.errors import Invalid, Refusal, TooLarge
from cuecard._core.parsing import check_id, decode_json, items_of
from cuecard._http.access import Access, Caller
from cuecard._log import requests
from cuecard._log.records import decode_tokens
from cuecard._log.shares import paced
from cuecard._sessions.requests import SessionRef
from cuecard._worker.worker import Worker

T = TypeVar("T")
_LONG_BYTES = 64 * 1024
After = Annotated[
    list[str] | None,
    Query(description="Tokens from `POST /v1/events`, or `latest`: wait until those events are applied."),
]


@dataclass(slots=True)
class RequestContext:
    worker: Worker
    access: Access
    most_connections: int = sys.maxsize
    draining: asyncio.Event = field(default_factory=asyncio.Event)
    _streams: dict[asyncio.Event, Callable[[], bool]] = field(default_factory=dict)

    @staticmethod
    def of(request: Request) -> "RequestContext":
        context: RequestContext = request.app.state.context
        return context

    async def ask(self, request: requests.Request[T]) -> T:
        return await self.worker.router.ask(request)

    def caller(self, request: Request, role: Role | None = None) -> Caller:
        caller = self.access.identify(request.headers)
        return caller.need(role) if role else caller

    def stream(self, headers: Mapping[str, str], ended: asyncio.Event) -> AbstractContextManager[None]:
        """Sets `ended` when the worker stops, or the key may no longer read what it opened."""
        tenant = self.access.identify(headers).tenant
        return self.until_revoked(lambda: self.access.identify(headers).need("read").tenant == tenant, ended)

    @contextlib.contextmanager
    def until_revoked(self, is_allowed: Callable[[], bool], ended: asyncio.Event) -> Iterator[None]:
        """Sets `ended` when the worker stops, or new keys make `is_allowed` false or refuse."""
        self._streams[ended] = is_allowed
        if self.draining.is_set():
            ended.set()
        try:
            yield
        finally:
            del self._streams[ended]

    def end_revoked_streams(self) -> None:
        for ended, is_allowed in self._streams.items():
            with contextlib.suppress(Refusal):
                if is_allowed():
                    continue
            ended.set()

    def drain(self) -> None:
        for ended in (self.draining, *self._streams):
            ended.set()

    def session(self, request: Request, role: Role, encoded_id: str, after: list[str] | None) -> SessionRef:
        return session_ref(self.caller(request, role).tenant, self.path_id(encoded_id), after)

    def path_id(self, encoded: str) -> str:
        """Routes match the raw path, so that an id may hold a slash."""
        try:
            return check_id("id", unquote(encoded, errors="strict"), self.worker.config)
        except UnicodeDecodeError:
            raise Invalid.at("id", "not percent-encoded UTF-8") from None

    async def json(self, request: Request, *, if_empty: Any = None) -> Any:
        body = await read_body(request, self.worker.config.max_request_bytes)
        return if_empty if if_empty is not None and not body else await self.decode(body)

    async def decode(self, body: bytes) -> Any:
        limits = self.worker.config
        if len(body) > _LONG_BYTES and body[0] == ord("["):
            with contextlib.suppress(Invalid, msgspec.DecodeError, RecursionError):  # explained below
                items = paced(items_of(msgspec.json.decode(body, type=list[msgspec.Raw]), limits))
                return [decode_json(b"[%b]" % item, limits)[0] async for _, item in items]
        return decode_json(body, limits)


def session_ref(tenant: str, session_id: str, after: list[str] | None) -> SessionRef:
    # A gateway's URL template leaves `after` blank when it holds no token, and still wants a fresh read.
    tokens = [token or "latest" for token in after or ()]
    positions = decode_tokens([token for token in tokens if token != "latest"])
    return SessionRef(tenant, session_id, positions, "latest" in tokens)


async def read_body(request: Request, most: int) -> bytes:
    declared, body = request.headers.get("content-length", ""), bytearray()
    if not (declared.isdigit() and int(declared) > most):
        try:
            async for chunk in request.stream():
                body += chunk
                if len(body) > most:
                    break
            else:
                return bytes(body)
        except ClientDisconnect:
            raise Invalid.at("body", "the connection closed before it was complete") from None
    raise TooLarge(f"the request is over {most} bytes (max_request_bytes)")


def reply(body: Any, status: int = 200) -> Response:
    return Response(msgspec.json.encode(body), status, media_type="application/json")
