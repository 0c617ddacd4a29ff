"""Decides whether a socket may open, and when it must close."""

import asyncio
import base64
import contextlib
import time
from collections import Counter
from collections.abc import Iterator

from starlette.datastructures import Headers
from starlette.types import Receive, Scope, Send

from cuecard._core.errors import Forbidden, Overloaded, Refusal, Unauthorized
from cuecard._http.access import Caller
from cuecard._http.admission import Admission
from cuecard._http.context import RequestContext
from cuecard._http.problems import refuse
from cuecard._http.sockets.call import CallSocket
from cuecard._log.shares import NOBODY

_PROTOCOL, _KEY_PROTOCOL = "cuecard.v1", "cuecard.key."
_MOST_FOR_A_TOKEN = 4  # or one visitor could take all of the tenant's connections
_LAST_ANSWERS_S = 2
_STOPPING = (1012, "the worker is stopping")
_REVOKED = (1008, "the key has changed, or the token has expired")


def is_socket_path(path: str) -> bool:
    return path.endswith("/socket") and path.startswith("/v1/sessions/") and path.count("/") == 4


class Sockets:
    def __init__(self, context: RequestContext, admission: Admission) -> None:
        self._context, self._admission = context, admission
        self._by_token: Counter[tuple[str, str]] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        context, tenant, ended = self._context, NOBODY, asyncio.Event()
        await receive()
        with contextlib.ExitStack() as held:
            try:
                headers = _with_key(scope)
                caller = context.access.identify_socket(headers)
                tenant, session_id = caller.tenant, context.path_id(scope["raw_path"].decode().split("/")[3])
                held.enter_context(self._place(caller, session_id, ended))
                held.enter_context(
                    context.until_revoked(lambda: context.access.identify(headers) == caller, ended)
                )
                await self._admission.check_lag(tenant, "live")
            except Refusal as refusal:
                response = refuse(refusal, tenant, context.worker.metrics)
                start = {"status": response.status_code, "headers": response.raw_headers}
                await send({"type": "websocket.http.response.start", **start})
                return await send({"type": "websocket.http.response.body", "body": response.body})
            protocol = _PROTOCOL if _PROTOCOL in scope["subprotocols"] else None
            await send({"type": "websocket.accept", "subprotocol": protocol})
            await self._serve(CallSocket(context, self._admission, caller, session_id, send), receive, ended)
            code, reason = _STOPPING if context.draining.is_set() else _REVOKED
            return await send({"type": "websocket.close", "code": code, "reason": reason})

    async def _serve(self, call: CallSocket, receive: Receive, ended: asyncio.Event) -> None:
        reading = asyncio.create_task(call.read(receive, ended))
        reading.add_done_callback(lambda _: ended.set())
        try:
            await ended.wait()
            if self._context.draining.is_set():
                with contextlib.suppress(TimeoutError):
                    await asyncio.wait_for(call.answered(), _LAST_ANSWERS_S)
        finally:
            reading.cancel()
            call.abandon()
        with contextlib.suppress(asyncio.CancelledError):
            await reading

    @contextlib.contextmanager
    def _place(self, caller: Caller, session_id: str, ended: asyncio.Event) -> Iterator[None]:
        if caller.session_id is None and not caller.roles & {"publish", "read"}:
            raise Forbidden("this needs the role `publish` or `read`, which this API key does not have")
        by_token = (
            self._tokens_place(caller, session_id, ended) if caller.session_id else contextlib.nullcontext()
        )
        with by_token, self._admission.connection(caller.tenant, is_socket=True):
            yield

    @contextlib.contextmanager
    def _tokens_place(self, caller: Caller, session_id: str, ended: asyncio.Event) -> Iterator[None]:
        if caller.session_id != session_id:
            raise Forbidden("the session token is for another session")
        if self._by_token[session := (caller.tenant, session_id)] >= _MOST_FOR_A_TOKEN:
            raise Overloaded(f"this session's tokens have {_MOST_FOR_A_TOKEN} sockets open already")
        self._by_token[session] += 1
        expiry = asyncio.get_running_loop().call_later(caller.expires - time.time(), ended.set)
        try:
            yield
        finally:
            expiry.cancel()
            self._by_token[session] -= 1
            if not self._by_token[session]:
                del self._by_token[session]


def _with_key(scope: Scope) -> dict[str, str]:
    """A browser can set no header but the subprotocols."""
    headers = dict(Headers(raw=[(name.lower(), value) for name, value in scope["headers"]]))
    for protocol in scope["subprotocols"]:
        if protocol.startswith(_KEY_PROTOCOL):
            try:
                key = base64.urlsafe_b64decode(protocol.removeprefix(_KEY_PROTOCOL) + "==")
            except ValueError:
                raise Unauthorized(f"what follows `{_KEY_PROTOCOL}` is not base64url") from None
            headers["authorization"] = f"Bearer {key.decode('latin-1')}"
    return headers
