"""What makes a collection match its source, in steps that are each applied in one instant.

An edited entry keeps the id of the one that it replaces, so no step leaves both versions, or neither.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from cuecard._core.digest import digest
from cuecard._core.errors import Invalid
from cuecard._core.ignored import unknown_fields
from cuecard._core.limits import MIB, Limits
from cuecard._core.memory.contracts import NewMemory, describe
from cuecard._core.memory.records import Memory, Owner
from cuecard._core.parsing import parse

Json = dict[str, Any]
_STEP_CHANGES = 250  # a step is folded without a pause
_STEP_BYTES = 2 * MIB
_TELLING_WORDS = 3
_MOST_CANDIDATES = 20
_ALIKE = 0.5


class Entry(NamedTuple):
    where: str
    """Leads a message about it."""
    fields: Json
    memory: Memory
    given: NewMemory


class Change(NamedTuple):
    old: Json | None
    """As listed."""
    new: Json | None
    """As it is to be written."""


@dataclass(slots=True)
class Plan:
    changes: list[Change] = field(default_factory=list)
    unchanged: int = 0

    @property
    def counts(self) -> dict[str, int]:
        kinds = Counter(
            "changed" if old and new else "added" if new else "removed" for old, new in self.changes
        )
        return {kind: kinds[kind] for kind in ("added", "changed", "removed")} | {"unchanged": self.unchanged}

    def steps(self, limits: Limits) -> Iterator[Json]:
        """Bodies for the collection's PATCH. A section's changes share a step, if they fit in one.

        With no changes there is one empty step, from which the server learns of the sync.
        """
        most = min(_STEP_CHANGES, limits.max_request_items)
        room = min(_STEP_BYTES, limits.max_request_bytes // 2)
        step: list[Change] = []
        size = 0
        for section in _grouped(self.changes, lambda c: _section(c.new or c.old or {})).values():
            for change in section:
                more = len(msgspec.json.encode(change.new or change.old))
                coming = len(section) if change is section[0] else 1
                if step and (len(step) + coming > most or size + more > room):
                    yield _body(step)
                    step, size = [], 0
                step.append(change)
                size += more
        yield _body(step)


def _body(step: list[Change]) -> Json:
    return {
        "write": [new for _, new in step if new],
        "remove": [old["id"] for old, new in step if old and not new],
    }


def entry_of(item: Any, owner: Owner, name: str, now: float, limits: Limits, where: str) -> Entry:
    """Checks a memory that is meant for this collection."""
    if not isinstance(item, Mapping) or not isinstance(origin := item.get("origin") or {}, Mapping):
        raise Invalid.at(where.rstrip(".: ") or "body", "expected a memory, with any `origin` as an object")
    fields = {**item, "origin": {**origin, "collection": name}}
    if isinstance(fields.get("id"), str) and origin.get("collection"):  # as exported
        fields["id"] = fields["id"].removeprefix(f"{origin['collection']}:")
    if not any(map(fields.get, ("user_id", "project_id", "scope"))):
        fields |= {"scope": "global"} if owner.scope == "global" else {f"{owner.scope}_id": owner.id}
    given = parse(NewMemory, fields, limits, where)
    if given.owner(owner.tenant) != owner:
        raise Invalid.at(f"{where}scope", "it names another owner, and a collection has only one")
    return Entry(where, fields, given.record(now, limits, where), given)


def warnings(entries: Iterable[Entry], now: float) -> Iterator[str]:
    for entry in entries:
        yield from unknown_fields(entry.given, entry.fields, entry.where)
        if entry.memory.expired(now):
            yield f"{entry.where}expires_at has passed, so it was not stored"


def plan(entries: Sequence[Entry], held: Iterable[Json], owner: Owner, now: float) -> Plan:
    if not entries:
        raise Invalid("there are no memories, so nothing was changed. To empty a collection, delete it")
    wanted = {e.memory.id: (e, describe(owner, e.memory)) for e in _distinct(entries, now)}
    listed = {memory["id"]: memory for memory in held}
    named = {id for id, (entry, _) in wanted.items() if entry.fields.get("id") or entry.fields.get("key")}
    pairs = {id: id for id in named & listed.keys()} | _pair(
        {id: new for id, (_, new) in wanted.items() if id not in named},
        {id: old for id, old in listed.items() if id not in named},
    )
    result, taken = Plan(), named | listed.keys()
    for id, (entry, new) in wanted.items():
        if id in pairs:
            old = listed.pop(pairs[id])
            if _content(old, new) == _content(new, new):
                result.unchanged += 1
            else:
                result.changes.append(Change(old, entry.fields | {"id": old["id"]}))
            continue
        while id in taken and id not in named:  # by an entry that once had this text
            id = f"{entry.memory.collection}:{digest(id)}"
        result.changes.append(Change(None, entry.fields | {"id": id}))
    result.changes += [Change(old, None) for old in listed.values()]
    return result


def _distinct(entries: Sequence[Entry], now: float) -> Iterable[Entry]:
    first: dict[str, Entry] = {}
    for entry in entries:
        if entry.memory.expired(now):
            continue
        other = first.setdefault(entry.memory.id, entry)
        if other is not entry and other.memory.fingerprint != entry.memory.fingerprint:
            name = "id" if entry.fields.get("id") else "key"
            cause = f"{entry.fields.get(name)} is also the {name} of {other.where.rstrip('.: ')}"
            raise Invalid.at(entry.where + name, f"{cause}, and in a collection each has its own")
    return first.values()


def _content(memory: Json, new: Json) -> list[Any]:
    """Only the fields that this release knows, so that a later server's don't count as a change."""
    unstated = ("id", "sources") if memory["dated"] else ("id", "sources", "at")
    return [memory.get(name) for name in new if name not in unstated]


def _section(memory: Json) -> tuple[str | None, str | None]:
    return memory["origin"].get("file"), memory["origin"].get("heading")


def _grouped(items: Iterable[Any], by: Callable[[Any], Hashable]) -> dict[Hashable, list[Any]]:
    groups = defaultdict(list)
    for item in items:
        groups[by(item)].append(item)
    return groups


def _pair(new: dict[str, Json], old: dict[str, Json]) -> dict[str, str]:
    """For entries with no id of their own, the id of the one that each is a version of. Empties both."""
    pairs: dict[str, str] = {}

    def take(one: Json, other: Json) -> None:
        pairs[new.pop(one["id"])["id"]] = old.pop(other["id"])["id"]

    for same in (lambda m: (m["text"], m["topic"], m["feature"], _section(m)), lambda m: m["text"]):
        candidates = _grouped(old.values(), same)
        for memory in list(new.values()):
            if found := candidates.get(same(memory)):
                take(memory, found.pop())
    candidates = _grouped(old.values(), _section)
    for section, memories in _grouped(new.values(), _section).items():
        if len(memories) == len(candidates[section]) == 1 and memories[0]["origin"]["heading"]:
            take(memories[0], candidates[section][0])
    for one, other in list(_alike(new, old)) if new and old else ():
        if one in new and other in old:
            take(new[one], old[other])
    return pairs


def _alike(new: dict[str, Json], old: dict[str, Json]) -> Iterator[tuple[str, str]]:
    """Likeliest first. Only texts that share a rare word are compared, so the work stays linear."""
    words = {id: _words(memory) for id, memory in old.items()}
    holders = defaultdict(list)
    for id, its_words in words.items():
        for word in its_words:
            holders[word].append(id)
    scored = []
    for id, memory in new.items():
        own = _words(memory)
        rarest = sorted((len(holders[word]), word) for word in own if word in holders)[:_TELLING_WORDS]
        for other in {other for _, word in rarest for other in holders[word][:_MOST_CANDIDATES]}:
            if (share := len(own & words[other]) / len(own | words[other])) >= _ALIKE:
                scored.append((-share, id, other))
    return ((id, other) for _, id, other in sorted(scored))


def _words(memory: Json) -> set[str]:
    # Chinese and Japanese have no spaces, so there each character counts.
    return set(re.findall(r"[\u3040-\u9fff]|\w+", memory["text"].casefold()))
