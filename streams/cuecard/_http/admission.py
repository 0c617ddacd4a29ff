"""Whether a tenant may hold another connection, and whether the worker can keep up with it."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Iterator

from cuecard._core.errors import Overloaded
from cuecard._http.context import RequestContext
from cuecard._log.shares import Pace

LIVE_BYTES = 8192
# So one tenant can hold nine tenths of the connections, and a second nine tenths of the rest.
_HELD_FOR_EACH_FREE = 9
# Sockets stop at three quarters, which leaves room for the requests that their callers fall back on.
_SOCKETS_FOR_EACH_FREE = 3
_MANY_PER_S = 30
_REFUSAL_S = 0.2


class Admission:
    def __init__(self, context: RequestContext) -> None:
        self._context = context
        self._held: Counter[str] = Counter()
        self._all = 0

    @contextlib.contextmanager
    def connection(self, tenant: str, *, is_socket: bool = False) -> Iterator[None]:
        for_each_free = _SOCKETS_FOR_EACH_FREE if is_socket else _HELD_FOR_EACH_FREE
        if self._held[tenant] >= for_each_free * (self._context.most_connections - self._all):
            raise Overloaded("this tenant holds its share of the connections (max_connections)")
        self._held[tenant] += 1
        self._all += 1
        try:
            yield
        finally:
            self._held[tenant] -= 1
            self._all -= 1

    async def check_lag(self, tenant: str, pace: Pace, requests: int = 1) -> None:
        worker = self._context.worker
        share, most_s = worker.shares.of(tenant), worker.config.max_lag_ms / 1000
        share.requests += requests
        # Refusing a tenant that sends little would not help the loop.
        swamps = (
            worker.loop_lag_s > most_s and share.requests > _MANY_PER_S and worker.shares.is_heavy(tenant)
        )
        if swamps or share.queued_s(pace) > most_s:
            # Or a client that ignores Retry-After would fill the loop with refusals.
            await asyncio.sleep(_REFUSAL_S)
            raise Overloaded("this tenant sends more than the server can keep up with (max_lag_ms)")
