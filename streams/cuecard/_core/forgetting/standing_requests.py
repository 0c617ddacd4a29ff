"""A request to forget as it is kept for a while, without its words, for calls whose reports come after it."""

from collections.abc import Iterator, Sequence

from msgspec import Struct

from cuecard._core.digest import digest
from cuecard._core.forgetting.clauses import clauses, gist
from cuecard._core.forgetting.selection import Covered, signs_in, signs_of_topic, with_agents_part
from cuecard._core.forgetting.stored import Forgetting, without_parts
from cuecard._core.memory.calls import as_lines, by_call
from cuecard._core.memory.records import Memory
from cuecard._core.rows import Codec

_MOST_TOPICS = 10
_MOST_SIGNS = 20
# In place of an owner's group, so that no memory's id can be taken for it.
_SEPARATOR = "/asked#"


class Asked(Struct, frozen=True, array_like=True):
    at: float
    call: str
    """A digest of the session in which it was made."""
    topics: tuple[tuple[str, ...], ...] | None = None
    """A clause goes if it has all the signs of any one. None is everything."""


_CODEC: Codec[Asked] = Codec(Asked)


def subject_of(user: str, request: Forgetting) -> str | None:
    """What to erase so that every partition hears of it. None if it means nothing to another call."""
    asked = Asked(request.logged, digest(request.session_id))
    if not request.whole_caller:
        said = [each for each in map(gist, () if request.whole_call else request.said) if len(each) > 1]
        topics = [each for each in (signs_of_topic(request.topic), *said) if each][:_MOST_TOPICS]
        if not topics:
            return None
        asked = Asked(asked.at, asked.call, tuple(_hashed(user, each)[:_MOST_SIGNS] for each in topics))
    return user + _SEPARATOR + _CODEC.encode(asked).hex()


def read_subject(subject: str) -> tuple[str, Asked] | None:
    user, found, rest = subject.partition(_SEPARATOR)
    return (user, _CODEC.decode(bytes.fromhex(rest))) if found and "#" not in user else None


def survivors(user: str, memories: Sequence[Memory], requests: Sequence[Asked]) -> Sequence[Memory]:
    """What is left of memories that have yet to be stored."""
    for asked in requests:
        memories = [kept for call in by_call(memories) for kept in _left(user, call, asked)]
    return memories


def without_asked(user: str, text: str, asked: Asked) -> str:
    parts = clauses(text)
    kept = [part for part in parts if not _is_meant(user, part, asked)]
    return text if len(kept) == len(parts) else " ".join(kept)


def _left(user: str, call: list[Memory], asked: Asked) -> Iterator[Memory]:
    lines = as_lines(call)
    gone: Covered = {}
    for place, memory in enumerate(call):
        if memory.sources[0].logged <= asked.at and not memory.is_user_detail:
            question = memory.reply_to or ""
            if parts := [c for c in clauses(lines[place].text) if _is_meant(user, f"{question} {c}", asked)]:
                gone[place] = parts
    gone = with_agents_part(lines, gone)
    for place, memory in enumerate(call):
        if kept := without_parts(memory, gone[place]).new if place in gone else memory:
            yield kept


def _is_meant(user: str, clause: str, asked: Asked) -> bool:
    return asked.topics is None or any(map(set(_hashed(user, signs_in(clause))).issuperset, asked.topics))


def _hashed(user: str, signs: frozenset[str]) -> tuple[str, ...]:
    return tuple(sorted(digest(user, sign)[:8] for sign in signs))
