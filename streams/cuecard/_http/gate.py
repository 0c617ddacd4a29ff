"""Runs each request on its tenant's share of the worker, or refuses it before it has cost much."""

import asyncio
import contextlib
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.types import ASGIApp, Receive, Scope, Send

from cuecard._core.errors import Refusal
from cuecard._http.admission import LIVE_BYTES, Admission
from cuecard._http.context import RequestContext
from cuecard._http.problems import problem, refuse
from cuecard._http.sockets.opening import Sockets, is_socket_path
from cuecard._log.shares import NOBODY, Pace
from cuecard._worker.signing import PEER_PATH

T = TypeVar("T")
WEBHOOKS = "/v1/webhooks/"
# Other workers' requests take their turn at the router, which knows whose they are.
_UNCOUNTED = ("/healthz", "/readyz", PEER_PATH)
_LIVE = ("/v1/events", "/v1/sessions/", "/v1/memories/search", "/mcp")
_NOT_UPGRADED = "this is a WebSocket, and the request asks for none: does a proxy drop its Upgrade header?"


class Gate:
    def __init__(self, app: ASGIApp, context: RequestContext) -> None:
        self._app, self._context = app, context
        self._admission = Admission(context)
        self._sockets = Sockets(context, self._admission)

    @staticmethod
    def of(request: Request) -> "Gate":
        gate: Gate = request.state.gate
        return gate

    async def run(
        self, tenant: str, pace: Pace, start: Callable[..., Coroutine[Any, Any, T]], *arguments: Any
    ) -> T:
        """For a webhook, whose tenant and pace are known only once its body has been read."""
        with self._admission.connection(tenant):
            await self._admission.check_lag(tenant, pace)
            return await self._context.worker.shares.run(tenant, pace, start, *arguments)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "websocket":
            return await self._sockets(scope, receive, send)
        path, worker = scope["raw_path"].decode(errors="replace"), self._context.worker
        if is_socket_path(path):
            return await problem(426, _NOT_UPGRADED, headers={"Upgrade": "websocket"})(scope, receive, send)
        if path in _UNCOUNTED or path.startswith(WEBHOOKS):
            scope["state"]["gate"] = self
            return await self._app(scope, receive, send)
        headers, tenant, is_scrape = Headers(scope=scope), NOBODY, False
        with contextlib.suppress(Refusal):  # the route says why
            tenant = (caller := self._context.access.identify(headers)).tenant
            # Prometheus must get through an overload, and is no company for a lone tenant.
            is_scrape = path == "/metrics" and self._context.access.shows_totals_to(caller)
        if is_scrape:
            return await self._app(scope, receive, send)
        is_stream = scope["method"] == "GET" and path.endswith("/stream") and path.count("/") == 4
        pace = "patient" if is_stream or tenant == NOBODY else _pace(scope["method"], path, headers)
        scope["state"]["tenant"] = tenant
        with contextlib.ExitStack() as held:
            try:
                held.enter_context(self._admission.connection(tenant))
                await self._admission.check_lag(tenant, pace)
                if is_stream:
                    ended = scope["state"]["ended"] = asyncio.Event()
                    held.enter_context(self._context.stream(headers, ended))
                    held.enter_context(worker.quotas.stream(tenant))
            except Refusal as refusal:
                return await refuse(refusal, tenant, worker.metrics)(scope, receive, send)
            return await worker.shares.run(tenant, pace, self._answer, scope, receive, send)

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)


def _pace(method: str, path: str, headers: Headers) -> Pace:
    size = headers.get("content-length", "0")
    is_small = size.isdigit() and int(size) <= LIVE_BYTES
    return "live" if is_small and method != "DELETE" and path.startswith(_LIVE) else "bulk"
