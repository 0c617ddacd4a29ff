"""Every error as `application/problem+json`."""

from collections.abc import Mapping, Sequence
from http import HTTPStatus

import msgspec
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from starlette.exceptions import HTTPException

from cuecard._core.errors import Refusal
from cuecard._core.parsing import invalid
from cuecard._log.shares import NOBODY
from cuecard._telemetry.metrics import Metrics
from cuecard._worker.quotas import OverQuota

MEDIA_TYPE = "application/problem+json"
_FAILED = "the server failed; its log has the cause"
_HEADERS = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}, 503: {"Retry-After": "1"}}


def problem(
    status: int, detail: str, fields: Sequence[tuple[str, str]] = (), headers: Mapping[str, str] | None = None
) -> Response:
    body = msgspec.json.encode(_document(status, detail, fields))
    return Response(body, status, headers or _HEADERS.get(status), MEDIA_TYPE)


def in_frame(error: Exception, tenant: str, metrics: Metrics) -> dict[str, object]:
    """A WebSocket has no headers, so Retry-After is a field."""
    if not isinstance(error, Refusal):
        return _document(500, _FAILED)
    count(error, tenant, metrics)
    document = _document(error.status, error.detail, error.fields)
    if error.status in (429, 503):
        document["retry_after"] = error.wait_s if isinstance(error, OverQuota) else 1
    return document


def _document(status: int, detail: str, fields: Sequence[tuple[str, str]] = ()) -> dict[str, object]:
    body: dict[str, object] = {"title": HTTPStatus(status).phrase, "status": status, "detail": detail}
    if fields:
        body["errors"] = [{"field": field, "message": message} for field, message in fields]
    return body


def count(refusal: Refusal, tenant: str, metrics: Metrics) -> None:
    if refusal.status in (429, 503):
        metrics.refusals[str(refusal.status)].inc()
    if refusal.status == 429:
        metrics.of(tenant).refusals[refusal.quota if isinstance(refusal, OverQuota) else "overload"].inc()


def refuse(refusal: Refusal, tenant: str, metrics: Metrics) -> Response:
    count(refusal, tenant, metrics)
    headers = {"Retry-After": str(refusal.wait_s)} if isinstance(refusal, OverQuota) else None
    return problem(refusal.status, refusal.detail, refusal.fields, headers)


async def explain(request: Request, error: Exception) -> Response:
    if isinstance(error, RequestValidationError):
        error = invalid((entry["loc"][1:], entry["msg"]) for entry in error.errors())
    if isinstance(error, Refusal):
        tenant = getattr(request.state, "tenant", NOBODY)
        return refuse(error, tenant, request.app.state.context.worker.metrics)
    if isinstance(error, HTTPException):
        return problem(error.status_code, error.detail, headers=error.headers)
    return problem(500, _FAILED)
