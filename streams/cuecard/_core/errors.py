"""Refusals: a caller's fault or a passing condition, never a bug of ours."""

from collections.abc import Sequence
from typing import ClassVar


class Refusal(Exception):
    status: ClassVar[int]

    def __init__(self, detail: str, fields: Sequence[tuple[str, str]] = ()) -> None:
        super().__init__(detail)
        self.detail = detail
        self.fields = list(fields)


class Unauthorized(Refusal):
    status = 401


class Forbidden(Refusal):
    status = 403


class NotFound(Refusal):
    status = 404


class Conflict(Refusal):
    status = 409


class TooLarge(Refusal):
    status = 413


class Invalid(Refusal):
    status = 422

    @classmethod
    def at(cls, field: str, message: str) -> "Invalid":
        return cls(f"{field}: {message}", [(field, message)])


class Overloaded(Refusal):
    status = 429


class Unavailable(Refusal):
    status = 503


class StoreFailed(Unavailable):
    """Stored state could not be read, which is no fault of the record or the request that needed it."""


class StartupError(Exception):
    """The server can't run as configured. The message says what to do."""
