"""The connection that sessions share."""

import asyncio
import os
from collections.abc import Mapping
from typing import Any, Self

from cuecard._core.settings import SessionSettings
from cuecard.client._api import Api
from cuecard.client._collections import Collections
from cuecard.client._idle_restart import IdleRestart
from cuecard.client._memories import Memories
from cuecard.client._outbox import Outbox
from cuecard.client._session import Session
from cuecard.client._sockets import SessionSocket, Sockets
from cuecard.client._transports import HttpTransport, KafkaTransport, Transport

_DEFAULT_URL = "http://127.0.0.1:8470"


class Client:
    """One per process and event loop. Close it, or use it with `async with`.

    `url` and `api_key` default to CUECARD_URL and CUECARD_API_KEY. `timeout` bounds each read of a session,
    in seconds, and `buffer_events` what a session keeps while cuecard is away. With `broker`, events go
    straight to Kafka as `tenant`, and `kafka_options` reach aiokafka's producer; reads still use `url`.
    Otherwise each call has a WebSocket wherever one can be opened, unless `websocket` is false.
    """

    def __init__(
        self,
        url: str | None = None,
        *,
        api_key: str | None = None,
        timeout: float = 3.0,
        buffer_events: int = 1000,
        broker: str | None = None,
        topic_prefix: str = "cuecard",
        tenant: str | None = None,
        kafka_options: Mapping[str, Any] | None = None,
        websocket: bool = True,
    ) -> None:
        if not (timeout > 0 and buffer_events > 0):
            raise ValueError("timeout and buffer_events must be above 0")
        url = url or os.environ.get("CUECARD_URL") or _DEFAULT_URL
        self._api = Api(url, api_key or os.environ.get("CUECARD_API_KEY"))
        self._transport: Transport = (
            KafkaTransport(broker, topic_prefix, kafka_options or {}) if broker else HttpTransport(self._api)
        )
        self._sockets = Sockets(self._api, is_on=websocket and not broker)
        self._timeout = timeout
        self._buffer_events = buffer_events
        self._tenant = tenant
        self._busy: dict[Outbox, asyncio.Task[None]] = {}
        self.memories = Memories(self._api)
        self.collections = Collections(self._api)

    def session(
        self,
        session_id: str,
        *,
        user_id: str | None = None,
        platform: str = "voice",
        feature: str | None = None,
        language: str | None = None,
        project_id: str | None = None,
        parent_session_id: str | None = None,
        settings: Mapping[str, Any] | None = None,
    ) -> Session:
        """A call that this process owns: `async with` starts it, and ends it on the way out."""
        if unknown := sorted((settings or {}).keys() - SessionSettings.model_fields.keys()):
            raise ValueError(f"unknown session settings: {', '.join(unknown)}")
        start = {
            "platform": platform,
            "feature": feature,
            "language": language,
            "project_id": project_id,
            "parent_session_id": parent_session_id,
            "settings": settings,
        }
        return self._session(session_id, user_id, start)

    def join(self, session_id: str, *, user_id: str | None = None) -> Session:
        """A call that another process owns, for a tool gateway or a backend. It is not started or ended.

        Its reads wait for everything that any producer had published.
        """
        return self._session(session_id, user_id, None)

    async def close(self) -> None:
        """Gives unsent events `timeout` seconds to leave, and logs how many did not."""
        await asyncio.gather(*(outbox.flush(self._timeout, through_failures=True) for outbox in self._busy))
        senders = list(self._busy.values())
        for sender in senders:
            sender.cancel()
        await asyncio.gather(*senders, return_exceptions=True)
        await self._sockets.close()
        await self._transport.close()
        await self._api.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def _session(self, session_id: str, user_id: str | None, start: dict[str, Any] | None) -> Session:
        idle_restart = IdleRestart(session_id, (start or {}).get("settings"))
        socket = SessionSocket(self._sockets, session_id, is_joined=start is None)
        outbox = Outbox(
            session_id, self._transport, socket, self._timeout, self._buffer_events, idle_restart, self._busy
        )
        envelope = {"session_id": session_id, "user_id": user_id, "tenant": self._tenant}
        return Session(self._api, outbox, self._timeout, envelope, start)
