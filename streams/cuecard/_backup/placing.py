"""Where each kind of row belongs: joins partitions' rows into one set, and splits a set among partitions.

A row of any other kind stops a backup or a restore, so a new kind must be given its place here.
"""

import heapq
import itertools
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from enum import Enum, auto
from operator import itemgetter

from cuecard._backup.file import Row
from cuecard._core.calls import rows as call_rows
from cuecard._core.digest import digest
from cuecard._core.errors import StartupError
from cuecard._core.memory import membership
from cuecard._core.memory.rows import OWNER_PREFIXES, memory_id_of
from cuecard._core.rows import NUMBER, Codec, ReadableRows
from cuecard._core.session.state import SessionInfo
from cuecard._sessions import standing_requests, storage
from cuecard._sessions.erasure import CLOSED, Closed

_HEAD: Codec[SessionInfo] = Codec(SessionInfo, json=True)
_CLOSED: Codec[Closed] = Codec(Closed)
_NAMED_ROW: Codec[tuple[str, str]] = Codec(tuple[str, str])


class Kind(Enum):
    OWNED = auto()
    SESSION = auto()
    CALL = auto()
    MEMBERSHIP = auto()
    POINTER = auto()
    """A link or a reminder, which stays with the row that it names."""
    CUTOFF = auto()
    CLOSED = auto()
    ASKED = auto()
    """A user's recent requests to forget."""
    META = auto()
    COUNT = auto()
    POSITION = auto()
    """Means something only in the log that it came from."""


_BY_GROUP = dict.fromkeys(OWNER_PREFIXES, Kind.OWNED) | {
    storage.PREFIX: Kind.SESSION,
    call_rows.PREFIX: Kind.CALL,
    call_rows.LINKS: Kind.POINTER,
    "in/": Kind.MEMBERSHIP,
    "from/": Kind.POINTER,
    "due/": Kind.POINTER,
    "erased": Kind.CUTOFF,
    CLOSED: Kind.CLOSED,
    standing_requests.GROUP: Kind.ASKED,
    "relayed": Kind.POSITION,
}
_META = (
    dict.fromkeys(("order", "erased", "swept", "model"), Kind.META)
    | dict.fromkeys(("offsets", "changelog"), Kind.POSITION)
    | {"memories": Kind.COUNT}
)


def kind_of(group: str, name: str) -> Kind:
    kind = _META.get(name) if group == "meta" else _BY_GROUP.get("".join(group.partition("/")[:2]))
    if kind is None:
        raise StartupError(f"this release doesn't know the row {name!r} of {group!r}: upgrade cuecard")
    return kind


def is_memory(group: str, name: str) -> bool:
    return group.startswith(OWNER_PREFIXES) and memory_id_of(name) is not None


def joined(partitions: Sequence[Iterable[Row]]) -> Iterator[Row]:
    """Each partition's rows must be sorted."""
    memories, first_due = 0, None
    meta: defaultdict[str, list[bytes]] = defaultdict(list)
    for (group, name), copies in itertools.groupby(heapq.merge(*partitions), itemgetter(0, 1)):
        values = [value for _, _, value in copies]
        match kind_of(group, name):
            case Kind.CUTOFF:
                # Each partition has applied its own, so a later one could only take what was rightly kept.
                yield group, name, min(values, key=NUMBER.decode)
            case Kind.CLOSED:
                yield group, name, max(values, key=lambda value: _CLOSED.decode(value).until)
            case Kind.ASKED:
                yield group, name, max(values, key=standing_requests.kept_until)
            case Kind.META:
                meta[name] = values
            case Kind.COUNT | Kind.POSITION:
                pass
            case _:
                memories += is_memory(group, name)
                if group.startswith("due/"):
                    first_due = min(first_due or int(group[4:]), int(group[4:]))
                yield group, name, values[0]
    yield "meta", "memories", NUMBER.encode(memories)
    for name in ("order", "erased"):
        if meta[name]:
            yield "meta", name, max(meta[name], key=NUMBER.decode)
    if swept := list(map(NUMBER.decode, meta["swept"])):
        yield "meta", "swept", NUMBER.encode(min(*swept, first_due or swept[0]))
    if len(meta["model"]) == len(partitions) and len(set(meta["model"])) == 1:
        yield "meta", "model", meta["model"][0]


def split(
    rows: Iterable[Row], lookup: ReadableRows, count: int, partition_of: Callable[[bytes], int]
) -> Iterator[tuple[int, Row]]:
    """Each row with a partition that is to hold it. `lookup` has the same rows."""
    collections = {
        digest(owner, name): owner
        for prefix in OWNER_PREFIXES
        for owner in (group.removeprefix("in/") for group in lookup.groups("in/" + prefix))
        for name in membership.sizes(lookup, owner)
    }

    def holders(group: str, name: str, value: bytes) -> Sequence[int]:
        match kind_of(group, name):
            case Kind.OWNED:
                key: str | None = group
            case Kind.SESSION:
                head = _HEAD.get(lookup, group, "head")
                key = head.id if head else None
            case Kind.CALL:
                call = call_rows.HEAD.get(lookup, group, "head")
                key = call.session_id if call else None
            case Kind.MEMBERSHIP:
                rest = group.removeprefix("in/")
                key = rest if rest.startswith(OWNER_PREFIXES) else collections.get(rest.partition("/")[0])
            case Kind.POINTER:
                return holders(*_NAMED_ROW.decode(value), b"")
            case Kind.CUTOFF | Kind.META | Kind.CLOSED | Kind.ASKED:
                # A closed session leaves only a digest of its id, which doesn't tell its partition.
                return range(count)
            case Kind.COUNT | Kind.POSITION:
                return ()
        # With no key, it is a remnant of a session or a collection that is gone.
        return () if key is None else (partition_of(key.encode()),)

    memories: Counter[int] = Counter()
    for row in rows:
        for number in holders(*row):
            memories[number] += is_memory(*row[:2])
            yield number, row
    for number in range(count):
        yield number, ("meta", "memories", NUMBER.encode(memories[number]))
