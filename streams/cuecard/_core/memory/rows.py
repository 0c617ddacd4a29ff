"""The fold of memory writes into rows: de-duplication, supersession, expiry and erasure.

An owner's group holds `owner`, and rows named
    m<id>            a memory
    f<fingerprint>   the id of the memory with that content, where the id isn't the fingerprint itself
    k<digest>        what a key currently points to, and what it has retired
and `from/<subject>` lists the memories that a session, or a project's user, gave.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

from msgspec import Struct
from msgspec.structs import replace

from cuecard._core import reminders
from cuecard._core.digest import digest
from cuecard._core.memory import erasure, membership
from cuecard._core.memory.records import MEMORY, Edit, Memory, Merge, Owner, Revise, Source, Write
from cuecard._core.rows import NUMBER, TEXT, Codec, ReadableRows, Rows
from cuecard._core.timestamps import format_time

OWNER: Codec[Owner] = Codec(Owner)
OWNER_PREFIXES = ("global/", "owner/")
_MOST_SOURCES = 16
_MOST_RETIRED = 256


class _Slot(Struct, frozen=True):
    current: str | None = None
    retired: tuple[str, ...] = ()


_SLOT: Codec[_Slot] = Codec(_Slot)
_LINK: Codec[tuple[str, str]] = Codec(tuple[str, str])


def owner_groups(rows: ReadableRows, after: str = "") -> Iterator[str]:
    return (group for prefix in OWNER_PREFIXES for group in rows.groups(prefix, after))


def get_memory(rows: ReadableRows, group: str, memory_id: str) -> Memory | None:
    return MEMORY.get(rows, group, "m" + memory_id)


def given_by(rows: ReadableRows, subject: str) -> Iterator[tuple[Owner, Memory]]:
    for link in rows.scan(f"from/{subject}").values():
        group, memory_id = _LINK.decode(link)
        if (owner := OWNER.get(rows, group, "owner")) and (memory := get_memory(rows, group, memory_id)):
            yield owner, memory


def memory_id_of(row_name: str) -> str | None:
    return row_name[1:] if row_name[0] == "m" else None


def memories_in(scanned: dict[str, bytes]) -> list[Memory]:
    return [MEMORY.decode(value) for name, value in scanned.items() if name[0] == "m"]


def successor_of(scanned: dict[str, bytes], fingerprint: str) -> str | None:
    """The id of what now holds the key under which this content was superseded."""
    slots = (_SLOT.decode(value) for name, value in scanned.items() if name[0] == "k")
    return next((slot.current for slot in slots if fingerprint in slot.retired), None)


def resolve_id(rows: ReadableRows, group: str, memory: Memory) -> str:
    """The id that a write lands on: its own, its duplicate's, or one made from its content."""
    if memory.id:
        return memory.id
    candidate = fingerprint = memory.fingerprint
    if (alias := TEXT.get(rows, group, "f" + fingerprint)) is not None:
        return alias
    if memory.origin and memory.topic:  # a file that was imported before imports gave topics
        plain = get_memory(rows, group, replace(memory, topic=None).fingerprint)
        if plain and plain.id == plain.fingerprint and plain.is_operators and not plain.origin:
            return plain.id
    # The natural id is taken only if a caller wrote other content over it.
    while (held := get_memory(rows, group, candidate)) and held.fingerprint != fingerprint:
        if _is_edit_of(held, memory):
            break
        candidate = digest(candidate)
    return candidate


def _is_edit_of(held: Memory, told: Memory) -> bool:
    """For one that lies at the natural id of `told`: whether the same session gave both."""
    givers = {source.giver for source in held.sources if source.session_id}
    return held.fingerprint != told.fingerprint and any(source.giver in givers for source in told.sources)


def why_not_stored(rows: ReadableRows, group: str, memory_id: str, memory: Memory, now: float) -> str | None:
    """For a write that has just been folded."""
    held = get_memory(rows, group, memory_id)
    keyed = memory.key is not None and not memory.collection
    if held and held.fingerprint == memory.fingerprint and not (keyed and memory.id and held.at > memory.at):
        return "its expires_at has passed" if held.expired(now) else None
    slot = _SLOT.get(rows, group, "k" + digest(memory.key)) if keyed else None
    if slot and slot.current and (current := get_memory(rows, group, slot.current)):
        if current.at > memory.at:
            return f"its key is held by memory {current.id}, whose `at` is later: {format_time(current.at)}"
        if current.at < memory.at and not memory.dated:
            return "this text was superseded under its key: give an `at` to bring it back"
    return "a later write or a delete took its id or its key"


@dataclass(slots=True)
class Folded:
    """What an operation did."""

    changed: list[tuple[str, str, Memory | None]] = field(default_factory=list)
    """Group and id of each memory stored, or with None, removed."""
    retired: list[tuple[str, str]] = field(default_factory=list)
    """Id and fingerprint of what was superseded or replaced."""
    counted: list[tuple[Owner, int]] = field(default_factory=list)
    """Each change to an owner's number of memories."""
    refused: bool = False
    """Whether any of a write came from before an erasure."""


class MemoryRows:
    """The memories of one partition."""

    def __init__(self, rows: Rows) -> None:
        self._rows = rows
        self._folded = Folded()
        self._touched: set[tuple[str, str]] = set()
        """Group and name of each collection that the operation has changed."""
        self.count = int(NUMBER.get(rows, "meta", "memories") or 0)
        self._order = int(NUMBER.get(rows, "meta", "order") or 0)

    def write(self, write: Write, logged: float) -> Folded:
        if isinstance(write, Edit):
            return self._edit(write)
        owner, group = write.owner, write.owner.group
        for gone in write.withdrawn:
            given = gone.sources[0]
            self._drop_sources(owner, resolve_id(self._rows, group, gone), lambda s: s.giver == given.giver)  # noqa: B023
        for memory in write.memories:
            memory_id = resolve_id(self._rows, group, memory)
            stamped = (s if s.logged else replace(s, logged=logged) for s in memory.sources)
            sources = tuple(s for s in stamped if not erasure.is_erased(self._rows, owner, memory_id, s))
            held = None if memory.id else get_memory(self._rows, group, memory_id)
            if not sources:
                self._folded.refused = True
            elif not (held and _is_edit_of(held, memory)):  # or a replay of its call would undo the edit
                self._write(owner, replace(memory, id=memory_id, sources=sources), replacing=bool(memory.id))
        # Last, since an index that is emptied for a moment has to be loaded again.
        for memory_id in write.removed if isinstance(write, Revise) else ():
            if held := get_memory(self._rows, group, memory_id):
                self._remove(owner, held)
                self._folded.retired.append((held.id, held.fingerprint))
        if isinstance(write, Revise) and write.collection:
            self._touched.add((group, write.collection))
        return self._outcome(logged)

    def _edit(self, edit: Edit) -> Folded:
        """It stores nothing anew, so it can't bring back what an erasure took first."""
        for place, (new, was) in enumerate(zip(edit.memories, edit.was, strict=True)):
            held = get_memory(self._rows, edit.owner.group, new.id)
            self._folded.refused |= held is None
            if held and held.wording == was and not held.collection:
                pinned = held.pinned if place or edit.pinned is None else edit.pinned
                edited = replace(held, text=new.text, reply_to=new.reply_to, pinned=pinned)
                if edited.wording != was:
                    edited = replace(edited, vector=new.vector, model=new.model)
                    self._folded.retired.append((held.id, held.fingerprint))
                self._unlink(edit.owner, held)
                self._store(edit.owner, edited, new=False)
            elif not place:
                break
        return self._outcome()

    def _outcome(self, logged: float = 0) -> Folded:
        while self._touched:
            membership.note_change(self._rows, *self._touched.pop(), logged)
        folded, self._folded = self._folded, Folded()
        return folded

    def _write(self, owner: Owner, memory: Memory, *, replacing: bool) -> None:
        held = get_memory(self._rows, owner.group, memory.id)
        self._order += 1
        self._rows.put("meta", "order", NUMBER.encode(self._order))
        memory = replace(memory, order=self._order)
        if held and held.fingerprint == memory.fingerprint:
            memory = _repeated(held, memory, replacing=replacing)
        # In a collection, the source alone says what is current.
        if memory.key is not None and not memory.collection and not self._take_key(owner, memory, memory.key):
            return
        if held:
            self._unlink(owner, held)
            if held.fingerprint != memory.fingerprint:
                self._folded.retired.append((held.id, held.fingerprint))
        self._store(owner, memory, new=held is None)

    def _take_key(self, owner: Owner, memory: Memory, key: str) -> bool:
        """The latest `at` wins a key. While it is held, retired text that returns undated stays retired."""
        group, name = owner.group, "k" + digest(key)
        slot = _SLOT.get(self._rows, group, name) or _Slot()
        current = get_memory(self._rows, group, slot.current) if slot.current else None
        if current and current.key != key:
            current = None
        fingerprint = memory.fingerprint
        if current and fingerprint in slot.retired and not memory.dated and memory.id != slot.current:
            return False
        wins = current is None or memory.at >= current.at
        loser = current if wins else memory
        retired = [known for known in slot.retired if not (wins and known == fingerprint)]
        if current and loser and current.fingerprint != fingerprint and loser.fingerprint not in retired:
            retired.append(loser.fingerprint)
        if wins and current and current.id != memory.id:
            self._remove(owner, current)
            self._folded.retired.append((current.id, current.fingerprint))
        slot = _Slot(memory.id if wins else slot.current, tuple(retired[-_MOST_RETIRED:]))
        self._rows.put(group, name, _SLOT.encode(slot))
        return wins

    def holds_any_from(self, subject: str) -> bool:
        return bool(self._rows.scan(f"from/{subject}"))

    def erase(self, subject: str, logged: float) -> Folded:
        erasure.set_cutoff(self._rows, subject, logged)
        group, _, memory_id = subject.partition("#")
        if owner := OWNER.get(self._rows, group, "owner"):
            if not memory_id:
                self._erase_owner(owner)
            elif memory := get_memory(self._rows, group, memory_id):
                self._remove(owner, memory)
        for link in self._rows.scan(f"from/{subject}").values() if not memory_id else ():
            group, given_id = _LINK.decode(link)
            if holder := OWNER.get(self._rows, group, "owner"):
                tenant = holder.tenant
                self._drop_sources(holder, given_id, lambda s: subject in erasure.source_subjects(tenant, s))  # noqa: B023
        return self._outcome(logged)

    def merge(self, merge: Merge, logged: float) -> Folded:
        """What a user gave to projects goes from now on with the erasure of who they became."""
        for link in self._rows.scan(f"from/{erasure.user_subject(merge.tenant, merge.user_id)}").values():
            group, memory_id = _LINK.decode(link)
            owner, memory = OWNER.get(self._rows, group, "owner"), get_memory(self._rows, group, memory_id)
            if owner and memory:
                self._unlink(owner, memory)
                sources = (
                    replace(s, user_id=merge.into, logged=logged) if s.user_id == merge.user_id else s
                    for s in memory.sources
                )
                self._store(owner, replace(memory, sources=tuple(sources)), new=False)
        return self._outcome()

    def _erase_owner(self, owner: Owner) -> None:
        group = owner.group
        for memory in memories_in(self._rows.scan(group)):
            self._remove(owner, memory)
        for name in self._rows.scan(group):
            self._rows.put(group, name, None)

    def expire(self, group: str, memory_id: str, now: float) -> Folded:
        memory, owner = get_memory(self._rows, group, memory_id), OWNER.get(self._rows, group, "owner")
        if memory and owner and memory.expired(now):
            self._remove(owner, memory)
        return self._outcome()

    def set_vector(self, group: str, embedded: Memory) -> Folded:
        held = get_memory(self._rows, group, embedded.id)
        if held and held.fingerprint == embedded.fingerprint:
            held = replace(held, vector=embedded.vector, model=embedded.model)
            self._rows.put(group, "m" + held.id, MEMORY.encode(held))
            self._folded.changed.append((group, held.id, held))
        return self._outcome()

    def _drop_sources(self, owner: Owner, memory_id: str, gone: Callable[[Source], bool]) -> None:
        """A memory that several sessions gave lasts until the last of them takes it back."""
        memory = get_memory(self._rows, owner.group, memory_id)
        if memory is None:
            return
        left = tuple(source for source in memory.sources if not gone(source))
        if not left:
            self._remove(owner, memory)
        elif left != memory.sources:
            self._unlink(owner, memory)
            taken_back = {source.session_id for source in memory.sources} - {
                source.session_id for source in left
            }
            conversation = (
                left[-1].session_id if memory.conversation in taken_back - {None} else memory.conversation
            )
            self._store(owner, replace(memory, sources=left, conversation=conversation), new=False)

    def _store(self, owner: Owner, memory: Memory, *, new: bool) -> None:
        rows, group = self._rows, owner.group
        if new:
            self._count(owner, +1)
            if rows.get(group, "owner") is None:
                rows.put(group, "owner", OWNER.encode(owner))
        rows.put(group, "m" + memory.id, MEMORY.encode(memory))
        fingerprint = memory.fingerprint
        # Or a later duplicate would land on a collection's entry, and go when that does.
        if memory.id != fingerprint and not memory.collection and rows.get(group, "f" + fingerprint) is None:
            rows.put(group, "f" + fingerprint, TEXT.encode(memory.id))
        if memory.collection:
            membership.set_member(rows, group, memory.collection, memory.id, is_member=True)
            self._touched.add((group, memory.collection))
        for subject in _givers(owner, memory):
            rows.put(f"from/{subject}", digest(group, memory.id), _LINK.encode((group, memory.id)))
        if memory.expires_at is not None:
            reminders.remind(rows, memory.expires_at, group, memory.id)
        self._folded.changed.append((group, memory.id, memory))

    def _remove(self, owner: Owner, memory: Memory) -> None:
        self._unlink(owner, memory)
        self._rows.put(owner.group, "m" + memory.id, None)
        self._count(owner, -1)
        self._folded.changed.append((owner.group, memory.id, None))

    def _unlink(self, owner: Owner, memory: Memory) -> None:
        rows, group = self._rows, owner.group
        if memory.collection:
            membership.set_member(rows, group, memory.collection, memory.id, is_member=False)
            self._touched.add((group, memory.collection))
        elif TEXT.get(rows, group, alias := "f" + memory.fingerprint) == memory.id:
            rows.put(group, alias, None)
        for subject in _givers(owner, memory):
            rows.put(f"from/{subject}", digest(group, memory.id), None)
        if memory.expires_at is not None:
            reminders.cancel(rows, memory.expires_at, group, memory.id)

    def _count(self, owner: Owner, change: int) -> None:
        self._folded.counted.append((owner, change))
        self.count += change
        self._rows.put("meta", "memories", NUMBER.encode(self.count))


def _givers(owner: Owner, memory: Memory) -> set[str]:
    subjects = {s for source in memory.sources for s in erasure.source_subjects(owner.tenant, source)}
    return subjects - {owner.group}


def _repeated(held: Memory, again: Memory, *, replacing: bool) -> Memory:
    """A duplicate stays one memory, dated by its latest telling and kept as long as any telling asks."""
    sources = [old for old in held.sources if not any(old.giver == new.giver for new in again.sources)]
    if replacing:
        merged = replace(again, order=held.order)
    else:
        latest = again if again.dated and (again.at > held.at or not held.dated) else held
        merged = replace(
            latest,
            expires_at=held.expires_at and again.expires_at and max(held.expires_at, again.expires_at),
            metadata=again.metadata or held.metadata,
            pinned=again.pinned or held.pinned,
            origin=again.origin or held.origin,
        )
    # What the operator wrote outranks any number of tellings.
    sources = sorted([*sources, *again.sources], key=lambda source: source.via == "api")
    embedded = merged if merged.vector else held
    return replace(
        merged,
        sources=tuple(sources[-_MOST_SOURCES:]),
        vector=embedded.vector,
        model=embedded.model,
    )
