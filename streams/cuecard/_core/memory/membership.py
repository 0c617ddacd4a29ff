"""Which memories each collection holds, so that reading one never scans all of its owner's.

`in/<owner>` has each collection's name and size. Its ids lie in 256 groups, read a few at a time,
and beside them is the time of its last sync.
"""

from collections.abc import Callable, Iterator

from cuecard._core.digest import digest
from cuecard._core.rows import NUMBER, TEXT, Codec, ReadableRows, Rows

_SIZE: Codec[tuple[str, int]] = Codec(tuple[str, int])
_BUCKETS = [f"{number:02x}" for number in range(256)]


def set_member(rows: Rows, group: str, name: str, memory_id: str, *, is_member: bool) -> None:
    place = digest(memory_id)
    bucket = f"in/{digest(group, name)}/{place[:2]}"
    if (rows.get(bucket, place) is not None) != is_member:
        rows.put(bucket, place, TEXT.encode(memory_id) if is_member else None)
        _, size = _SIZE.get(rows, f"in/{group}", digest(name)) or (name, 0)
        size += 1 if is_member else -1
        rows.put(f"in/{group}", digest(name), _SIZE.encode((name, size)) if size else None)


def keep_only(rows: Rows, group: str, name: str, exists: Callable[[str], bool]) -> None:
    """Counts afresh, since the stored size may or may not include the rest."""
    size = 0
    for place, memory_id in members(rows, group, name, ""):
        if exists(memory_id):
            size += 1
        else:
            rows.put(f"in/{digest(group, name)}/{place[:2]}", place, None)
    rows.put(f"in/{group}", digest(name), _SIZE.encode((name, size)) if size else None)
    note_change(rows, group, name, 0)


def note_change(rows: Rows, group: str, name: str, logged: float) -> None:
    """With no time, the last one stands. An empty collection leaves no row."""
    exists = rows.get(f"in/{group}", digest(name)) is not None
    if logged if exists else synced_at(rows, group, name):
        rows.put(f"in/{digest(group, name)}/synced", "at", NUMBER.encode(logged) if exists else None)


def synced_at(rows: ReadableRows, group: str, name: str) -> float | None:
    return NUMBER.get(rows, f"in/{digest(group, name)}/synced", "at")


def sizes(rows: ReadableRows, group: str) -> dict[str, int]:
    return dict(map(_SIZE.decode, rows.scan(f"in/{group}").values()))


def members(rows: ReadableRows, group: str, name: str, after: str) -> Iterator[tuple[str, str]]:
    """Each id with its place, from which a later reading can go on."""
    prefix = f"in/{digest(group, name)}/"
    for bucket in _BUCKETS:
        found = rows.scan(prefix + bucket) if bucket >= after[:2] else {}
        yield from ((place, TEXT.decode(found[place])) for place in sorted(found) if place > after)
