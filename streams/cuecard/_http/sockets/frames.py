"""What a frame asks for."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Any, Literal

import msgspec

from cuecard._core.errors import Invalid, Refusal, TooLarge
from cuecard._core.ignored import first_few, unknown

Kind = Literal["events", "card", "stream", "ping"]
_KINDS: tuple[Kind, ...] = ("events", "card", "stream")
_FIELDS = frozenset({"id", "follows", *_KINDS})
_MOST_PARAMETER_BYTES = 128 * 1024  # as a URL holds by default
# Bodies stay as they came, since the limits on them are the routes' to apply.
_FRAME = msgspec.json.Decoder(dict[str, msgspec.Raw])
_ID = msgspec.json.Decoder(Annotated[int, msgspec.Meta(ge=-(2**53), le=2**53)] | None)


class _Partial(msgspec.Struct):
    type: Literal["transcript"]
    state: Literal["partial"] = "partial"


class _Partials(msgspec.Struct):
    events: _Partial | tuple[_Partial]


_PARTIALS = msgspec.json.Decoder(_Partials)
_PARTIAL_BYTES = 4096


def is_one_partial(data: bytes) -> bool:
    try:
        return len(data) <= _PARTIAL_BYTES and bool(_PARTIALS.decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError):
        return False


@dataclass(slots=True)
class Frame:
    id: int | None = None
    kind: Kind = "ping"
    body: bytes = b""
    follows: int | None = None
    warnings: Sequence[str] = ()
    refusal: Refusal | None = None

    def answer(self, **fields: Any) -> dict[str, Any]:
        return (
            {"id": self.id, **fields, "warnings": self.warnings}
            if self.warnings
            else {"id": self.id, **fields}
        )


def read_frame(data: bytes) -> Frame:
    """One that can't be used has a `refusal`, and its id if that could be read."""
    frame = Frame()
    try:
        _fill(frame, _FRAME.decode(data))
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        frame.refusal = Invalid.at("frame", f"expected a JSON object, in UTF-8 ({error})")
    except Refusal as refusal:
        frame.refusal = refusal
    return frame


def _fill(frame: Frame, fields: dict[str, msgspec.Raw]) -> None:
    frame.id = _id(fields, "id")
    if frame.id is None:
        raise Invalid.at("id", "a request needs one, for its answer to repeat")
    if len(fields) == 1:
        return
    kinds = [kind for kind in _KINDS if kind in fields]
    if len(kinds) != 1:
        raise Invalid.at("frame", f"expected exactly one of {', '.join(_KINDS)}")
    frame.kind, frame.body, frame.follows = kinds[0], bytes(fields[kinds[0]]), _id(fields, "follows")
    if frame.kind != "events" and len(frame.body) > _MOST_PARAMETER_BYTES:
        raise TooLarge(f"{frame.kind}: over {_MOST_PARAMETER_BYTES} bytes")
    if not _FIELDS.issuperset(fields):
        frame.warnings = first_few(unknown(name, _FIELDS, "field") for name in fields if name not in _FIELDS)


def _id(fields: dict[str, msgspec.Raw], name: str) -> int | None:
    try:
        number: int | None = _ID.decode(fields[name]) if name in fields else None
    except msgspec.DecodeError:
        raise Invalid.at(name, "expected an integer, up to 2^53") from None
    return number
