"""The log that both runtimes keep: its topics, its records and positions in it."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass

import msgspec

from cuecard._core.errors import Invalid
from cuecard._core.events import Event
from cuecard._core.outputs import Output

SESSION_TOPICS = ("turn", "user", "page", "transcript")
MEMORY_TOPIC = "memory"
TOPICS = (*SESSION_TOPICS, MEMORY_TOPIC)
"""In the order in which records of the same instant are folded. Tokens hold these indexes."""

Offsets = dict[str, int]
"""The next offset, by topic, in one partition."""
Positions = dict[int, Offsets]

_TOKEN = msgspec.msgpack.Decoder(tuple[int, list[tuple[int, int, int]]])
_TOKEN_VERSION = 1


class Relay(msgspec.Struct, frozen=True, array_like=True):
    """Where a record first landed, if its producer chose the wrong partition."""

    partition: int
    offset: int
    logged: float


@dataclass(slots=True)
class Outgoing:
    topic: str
    partition: int
    key: bytes
    value: bytes
    relay: Relay | None = None
    event: Event | None = None
    """`value`, parsed, which saves parsing it again in the same process."""
    is_plain: bool = False
    """Whether `event` is all that the fold would find in `value`: no unknown field, and no deep nesting."""


@dataclass(slots=True)
class Record:
    topic: str
    offset: int
    logged: float
    key: bytes | None
    value: bytes | None
    relay: Relay | None = None
    event: Event | None = None
    """Given only if `value` need not be read."""


@dataclass(frozen=True, slots=True)
class PendingOutput:
    """A dead letter also names whose erasure, at or after `logged`, withdraws it."""

    output: Output
    subjects: Sequence[str] = ()
    logged: float = 0


def advance(positions: Positions, partition: int, topic: str, next_offset: int) -> None:
    offsets = positions.setdefault(partition, {})
    offsets[topic] = max(next_offset, offsets.get(topic, 0))


def merge(positions: Positions, reached: Positions) -> None:
    for partition, offsets in reached.items():
        for topic, offset in offsets.items():
            advance(positions, partition, topic, offset)


def encode_token(positions: Positions) -> str:
    entries = [(p, TOPICS.index(t), o) for p, offsets in positions.items() for t, o in offsets.items()]
    return base64.urlsafe_b64encode(msgspec.msgpack.encode((_TOKEN_VERSION, entries))).decode().rstrip("=")


def decode_tokens(tokens: list[str]) -> Positions:
    positions: Positions = {}
    for token in tokens:
        try:
            version, entries = _TOKEN.decode(base64.urlsafe_b64decode(token + "=="))
            if version != _TOKEN_VERSION:
                raise ValueError(version)
            for partition, topic, offset in entries:
                advance(positions, partition, TOPICS[topic], offset)
        except (ValueError, IndexError, msgspec.MsgspecError):
            raise Invalid.at("after", "expected `latest`, or a token from POST /v1/events") from None
    return positions
