"""Call records as rows, on the partition of their session.

`call/<call>` holds `head` and a row for each item. Groups of links, each of which names one of those rows:
    calls/of/<subject>             the sealed calls of a session, a user or a project
    calls/in/<tenant>/<hour>       a tenant's, by their start
    calls/until/<minute>           by their expiry
    calls/quoting/<subject>        the items that an erasure of the subject reaches
"""

from collections.abc import Callable, Iterator
from functools import partial

from msgspec.structs import replace

from cuecard._core.calls import erasing
from cuecard._core.calls.records import MOST_BYTES, AnyItem, Head, Items, Turn
from cuecard._core.digest import digest
from cuecard._core.forgetting.standing_requests import read_subject
from cuecard._core.memory.erasure import cutoff, latest_cutoff, user_subject
from cuecard._core.memory.records import Merge
from cuecard._core.rows import Codec, ReadableRows, Rows

PREFIX, LINKS = "call/", "calls/"
HEAD: Codec[Head] = Codec(Head)
_ITEM: Codec[AnyItem] = Codec(AnyItem)
_LINK: Codec[tuple[str, str]] = Codec(tuple[str, str])
_EXPIRING = LINKS + "until/"
_LINK_BYTES = 200
_END_OF_TIME_MS = 10**14
_HOUR_MS = 3_600_000


def place_at(started: float) -> str:
    """Sorts the newest first."""
    return f"{_END_OF_TIME_MS - round(started * 1000):015}"


def place_of(head: Head) -> str:
    return f"{place_at(head.started)}-{head.call}"


def calls_of(subject: str) -> str:
    return f"{LINKS}of/{subject}"


def hours_from(rows: ReadableRows, tenant: str, place: str) -> Iterator[str]:
    """The groups of links that hold the tenant's calls from this place on."""
    return rows.groups(_hours(tenant), _hour(tenant, place, -1) if place else "")


def _hours(tenant: str) -> str:
    return f"{LINKS}in/{digest(tenant)}/"


def _hour(tenant: str, place: str, shift: int = 0) -> str:
    return f"{_hours(tenant)}{int(place.partition('-')[0]) // _HOUR_MS + shift:09}"


def items_in(scanned: dict[str, bytes]) -> Iterator[tuple[str, AnyItem]]:
    return ((name, _ITEM.decode(scanned[name])) for name in sorted(scanned) if name != "head")


def is_erased(rows: ReadableRows, subjects: tuple[str, ...], logged: float) -> bool:
    return logged <= latest_cutoff(rows) and any(logged <= cutoff(rows, each) for each in subjects)


class CallRows:
    def __init__(self, rows: Rows) -> None:
        self.rows = rows

    def head(self, call: str) -> Head | None:
        return HEAD.get(self.rows, PREFIX + call, "head")

    def linked(self, link: bytes, now: float) -> Head | None:
        """Unless it has expired, or a replica that missed its erasure has brought it back."""
        head = HEAD.get(self.rows, *_LINK.decode(link))
        if head is None or (head.expires_at or 0) <= now:
            return None
        return None if is_erased(self.rows, head.subjects, head.sealed or 0) else head

    def items(self, call: str) -> Items:
        return dict(items_in(self.rows.scan(PREFIX + call)))

    def add(self, head: Head, items: Items) -> bool:
        """All of them or, past the size limit, none."""
        group = PREFIX + head.call
        fresh = {name: item for name, item in items.items() if self.rows.get(group, name) is None}
        turn_bytes, other_bytes = head.turn_bytes, head.other_bytes
        for item in fresh.values():
            size = len(_ITEM.encode(item)) + _LINK_BYTES * len(item.subjects)
            turn_bytes += size * isinstance(item, Turn)
            other_bytes += size * (not isinstance(item, Turn))
        if fits := max(turn_bytes, other_bytes) <= MOST_BYTES:
            head.turn_bytes, head.other_bytes = turn_bytes, other_bytes
            for name, item in fresh.items():
                self.put(group, name, None, item)
        head.is_cut |= not fits
        return fits

    def put(self, group: str, name: str, old: AnyItem | None, new: AnyItem | None) -> None:
        if new == old:
            return
        was, now = set(old.subjects if old else ()), set(new.subjects if new else ())
        for subject in was ^ now:
            link = _LINK.encode((group, name)) if subject in now else None
            self.rows.put(f"{LINKS}quoting/{subject}", digest(group, name), link)
        self.rows.put(group, name, _ITEM.encode(new) if new else None)

    def save(self, head: Head) -> None:
        self._unlink(self.head(head.call))
        self.rows.put(PREFIX + head.call, "head", HEAD.encode(head))
        for group in _lists(head):
            self.rows.put(group, place_of(head), _LINK.encode((PREFIX + head.call, "head")))

    def delete(self, call: str) -> None:
        if head := self.head(call):
            self._unlink(head)
            self._rewrite(call, lambda _: None)
            self.rows.put(PREFIX + call, "head", None)

    def erase(self, subject: str) -> None:
        if request := read_subject(subject):
            user, asked = request
            for head in self._heads(user):
                self._rewrite(
                    head.call, partial(erasing.forgotten, session_id=head.session_id, user=user, asked=asked)
                )
        for head in self._heads(subject):
            self.delete(head.call)
        self._rewrite_quoting(subject, erasing.erased)

    def merge(self, merge: Merge, logged: float, live_calls: list[str]) -> None:
        guest, user = (user_subject(merge.tenant, name) for name in (merge.user_id, merge.into))
        move, heads = partial(erasing.merged, guest=guest, user=user), self._heads(guest)
        for call in (*live_calls, *(head.call for head in heads)):
            self._rewrite(call, move)
        self._rewrite_quoting(guest, move)
        for head in heads:
            subjects = tuple(user if each == guest else each for each in head.subjects)
            # Sealed afresh, or an earlier erasure of the user would hide it.
            self.save(replace(head, user_id=merge.into, subjects=subjects, sealed=logged))

    def expire(self, now: float) -> Iterator[None]:
        """The caller may pause after each call."""
        for group in self.rows.groups(_EXPIRING):
            if int(group.removeprefix(_EXPIRING)) * 60 > now:
                return
            for name, link in self.rows.scan(group).items():
                self.delete(_LINK.decode(link)[0].removeprefix(PREFIX))
                self.rows.put(group, name, None)
                yield

    def _heads(self, subject: str) -> list[Head]:
        links = self.rows.scan(calls_of(subject)).values()
        return [head for link in links if (head := HEAD.get(self.rows, *_LINK.decode(link)))]

    def _rewrite(self, call: str, change: Callable[[AnyItem], AnyItem | None]) -> None:
        for name, item in self.items(call).items():
            self.put(PREFIX + call, name, item, change(item))

    def _rewrite_quoting(self, subject: str, change: Callable[[AnyItem], AnyItem | None]) -> None:
        for link in self.rows.scan(f"{LINKS}quoting/{subject}").values():
            group, name = _LINK.decode(link)
            if item := _ITEM.get(self.rows, group, name):
                self.put(group, name, item, change(item))

    def _unlink(self, head: Head | None) -> None:
        if head:
            for group in _lists(head):
                self.rows.put(group, place_of(head), None)


def _lists(head: Head) -> list[str]:
    if head.expires_at is None:
        return []
    expiring = f"{_EXPIRING}{int(head.expires_at // 60) + 1:010}"
    return [*map(calls_of, head.subjects), _hour(head.tenant, place_of(head)), expiring]
