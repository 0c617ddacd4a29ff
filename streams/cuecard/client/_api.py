"""HTTP to one server, with every failure turned into a CuecardError."""

import json
import logging
import re
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import Any
from urllib.parse import quote, urlencode

import aiohttp
from yarl import URL

JSON_BODY = {"Content-Type": "application/json"}
_LONGEST_RETRY_AFTER_S = 30
_MOST_WARNINGS = 100
_PING_S = 30
_INDEX = re.compile(r"^(write)?\[\d+\][.:]? ?")


def _log_warning(warning: str) -> None:
    logging.getLogger("cuecard").warning("%s", warning)


class CuecardError(Exception):
    """The server refused a request, or gave no usable answer, in which case `status` is None."""

    def __init__(
        self,
        detail: str,
        status: int | None = None,
        errors: Sequence[Mapping[str, str]] = (),
        retry_after: float | None = None,
    ) -> None:
        super().__init__(detail if status is None else f"{detail} (HTTP {status})")
        self.detail = detail
        self.status = status
        self.errors = errors
        """The `field` and `message` of each thing that was wrong with the request."""
        self.retry_after = retry_after


class Api:
    def __init__(self, url: str, api_key: str | None, tell: Callable[[str], None] = _log_warning) -> None:
        self._tell, self._told = tell, set[str]()
        base = URL(url.strip())
        if base.scheme not in ("http", "https") or not base.host:
            raise ValueError(f"the cuecard URL must look like http://HOST:PORT, not {url!r}")
        api_key = (api_key or "").strip()
        if not (api_key.isascii() and api_key.isprintable()):
            raise ValueError("the API key holds a character that an HTTP header cannot carry")
        self._base = str(base.with_query(None).with_fragment(None)).rstrip("/")
        self._name = str(base.origin())  # without any password, for messages
        self._headers = {"Authorization": f"Bearer {api_key}"} if api_key else {}
        self._http: aiohttp.ClientSession | None = None

    async def json(
        self,
        method: str,
        *path: str,
        timeout: float,
        query: Mapping[str, Any] | None = None,
        body: Any = None,
    ) -> Any:
        """`body` is JSON already if it is bytes."""
        data = body if body is None or isinstance(body, bytes) else encode(body)
        limit = aiohttp.ClientTimeout(total=timeout)
        async with self.request(method, *path, timeout=limit, query=query, data=data) as response:
            raw = await response.read()
        try:
            answer = None if response.status == 204 else json.loads(raw)
        except ValueError:
            raise CuecardError(f"{self._name} did not answer in JSON: is it a cuecard server?") from None
        self.warn(response.headers.getall("Cuecard-Warning", ()))
        if isinstance(answer, dict):
            self.warn(answer.get("warnings") or ())
        return answer

    def warn(self, warnings: Iterable[object]) -> None:
        """Each once, since a producer makes the same mistake in every event."""
        for warning in warnings:
            text = _INDEX.sub("", str(warning))
            if text not in self._told and len(self._told) < _MOST_WARNINGS:
                self._told.add(text)
                self._tell(text)

    @asynccontextmanager
    async def request(
        self,
        method: str,
        *path: str,
        timeout: aiohttp.ClientTimeout,
        query: Mapping[str, Any] | None = None,
        data: bytes | None = None,
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        url = self._url(path, query or {})
        headers = JSON_BODY if data else None
        try:
            async with self._connections().request(
                method, url, data=data, headers=headers, timeout=timeout
            ) as response:
                if response.status >= 400:
                    raise await _problem(response)
                yield response
        except TimeoutError as error:
            raise CuecardError(f"cuecard at {self._name} did not answer in time") from error
        except aiohttp.ClientError as error:
            raise CuecardError(f"cannot reach cuecard at {self._name}: {error}") from error

    async def socket(self, *path: str) -> aiohttp.ClientWebSocketResponse:
        return await self._connections().ws_connect(self._url(path, {}), heartbeat=_PING_S, max_msg_size=0)

    async def close(self) -> None:
        if self._http is not None:
            await self._http.close()
            self._http = None

    def _connections(self) -> aiohttp.ClientSession:
        if self._http is None:
            # No limit: each session may hold a connection open.
            self._http = aiohttp.ClientSession(headers=self._headers, connector=aiohttp.TCPConnector(limit=0))
        return self._http

    def _url(self, path: Sequence[str], query: Mapping[str, Any]) -> URL:
        if not all(path):
            raise ValueError("an id cannot be empty")
        parts = [part.replace(".", "%2E") if part in (".", "..") else quote(part, safe="") for part in path]
        given = urlencode({name: value for name, value in query.items() if value is not None}, doseq=True)
        return URL(f"{self._base}/v1/{'/'.join(parts)}" + (f"?{given}" if given else ""), encoded=True)


def encode(value: Any) -> bytes:
    text = json.dumps(value, separators=(",", ":"), ensure_ascii=False, allow_nan=False, default=_plain)
    return text.encode(errors="replace")  # speech cut inside a surrogate pair is still worth sending


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):
        return value.isoformat()
    raise ValueError(f"a {type(value).__name__} cannot be sent as JSON")


async def _problem(response: aiohttp.ClientResponse) -> CuecardError:
    try:
        problem = json.loads(await response.read())
    except ValueError:
        problem = None
    if not isinstance(problem, dict):  # a proxy's page, say
        problem = {}
    return refusal(
        {"title": response.reason} | problem, response.status, response.headers.get("Retry-After", "")
    )


def refusal(problem: Mapping[str, Any], status: int | None, delay: str) -> CuecardError:
    return CuecardError(
        str(problem.get("detail") or problem.get("title")),
        status,
        problem.get("errors") or (),
        min(int(delay), _LONGEST_RETRY_AFTER_S) if delay.isdecimal() else None,
    )
