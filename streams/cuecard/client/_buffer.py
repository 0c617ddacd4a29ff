"""One session's unsent events: merged where nothing is lost, and bounded."""

import logging
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass
from typing import Any

from cuecard._core.events import Event, Transcript, Turn
from cuecard.client._api import encode
from cuecard.client._transports import Record

log = logging.getLogger("cuecard")

_MOST_BYTES = 16 * 2**20
_MOST_EVENT_BYTES = 2 * 2**20  # the highest that a server's max_event_bytes goes
_BATCH_EVENTS, _BATCH_BYTES = 200, 2**20
_MERGE_SPAN_S = 0.5  # well under the silence that closes an utterance
_REPLACEABLE, _HISTORY, _STATE, _BRIEF, _LIFECYCLE = range(5)


@dataclass(eq=False)
class Entry:
    number: int
    record: Record
    worth: int
    """The least is dropped first."""
    partial: dict[str, Any] | None = None
    follows: float | None = None
    """The time of the segment's previous partial, for as long as a later one may be merged into this."""


class Buffer:
    def __init__(self, session_id: str, capacity: int) -> None:
        self._session_id = session_id
        self._capacity = capacity
        self._entries: list[Entry] = []
        self._last_speech: dict[str, Entry] = {}
        self._bytes = 0
        self._overflowing = False
        self._has_goal = False
        self.added = 0
        self.lost: Counter[str] = Counter()
        """By type, the events that will never arrive, but for partials that a later one replaces."""

    def __len__(self) -> int:
        return len(self._entries)

    def holds_any_of_first(self, count: int) -> bool:
        return bool(self._entries) and self._entries[0].number < count

    def add(self, record: Record, event: Event) -> None:
        if len(record.json) > _MOST_EVENT_BYTES:
            problem = f"it is {len(record.json)} bytes, and no server takes more than {_MOST_EVENT_BYTES}"
            log.warning("session %r: a %s event was refused: %s", self._session_id, record.type, problem)
            self.lost[record.type] += 1
            return
        entry = Entry(self.added, record, self._worth(event))
        if isinstance(event, Transcript):
            last = self._last_speech.get(event.speaker)
            if event.state == "partial":
                entry.partial = event.model_dump(exclude_unset=True)
                if last and last.partial and _continues(last.partial, entry.partial):
                    if self._merge(last, entry.partial):
                        self._trim()
                        return
                    entry.follows = last.partial["at"]
            self._last_speech[event.speaker] = entry
        self.added += 1
        self._entries.append(entry)
        self._bytes += len(record.json)
        self._trim()

    def add_first(self, records: list[Record]) -> None:
        number = self._entries[0].number if self._entries else self.added
        self.added = max(self.added, number + 1)
        self._entries[:0] = [Entry(number, record, _LIFECYCLE) for record in records]
        self._bytes += sum(len(record.json) for record in records)

    def is_within(self, entries: Container[Entry]) -> bool:
        return all(entry in entries for entry in self._entries)

    def batch(self, after: Container[Entry] = ()) -> list[Entry]:
        """The oldest events. They stay until removed, and no longer change, since they may have arrived.

        Those in `after` are on their way. They count towards the size, so that a server still knows every
        event that is sent again.
        """
        batch: list[Entry] = []
        size = 0
        for entry in self._entries[:_BATCH_EVENTS]:
            size += len(entry.record.json)
            if batch and size > _BATCH_BYTES:
                break
            entry.follows = None
            batch.append(entry)
        return [entry for entry in batch if entry not in after]

    def remove(self, entries: list[Entry]) -> None:
        for entry in entries:
            if entry in self._entries:  # unless it was dropped while on its way
                self._entries.remove(entry)
                self._bytes -= len(entry.record.json)
                entry.follows = None
        if not self._entries:
            self._overflowing = False

    def drop(self, entries: list[Entry]) -> None:
        self.lost.update(e.record.type for e in entries if e.worth != _REPLACEABLE and e in self._entries)
        self.remove(entries)

    def clear(self) -> None:
        self.drop(list(self._entries))

    def _worth(self, event: Event) -> int:
        if isinstance(event, Transcript):
            if event.state == "partial":
                return _REPLACEABLE if event.op == "replace" else _HISTORY
            asks = event.speaker == "user" and bool(event.text)
        elif isinstance(event, Turn):
            if event.role in ("system", "developer"):
                return _BRIEF
            asks = event.role == "user"
        else:
            return _LIFECYCLE if event.type in ("session.started", "session.ended", "private") else _STATE
        is_goal, self._has_goal = asks and not self._has_goal, asks or self._has_goal
        return _BRIEF if is_goal else _HISTORY

    def _merge(self, entry: Entry, partial: dict[str, Any]) -> bool:
        """The server reads pauses from `at`, so the first partial stays, and no long gap is opened."""
        earlier = entry.partial
        if not earlier or entry.follows is None or partial["at"] - entry.follows > _MERGE_SPAN_S:
            return False
        if partial["op"] == "append":
            earlier["text"] += partial["text"]
        else:
            earlier.update(text=partial["text"], op="replace")
        earlier["at"] = partial["at"]
        merged = Record(entry.record.topic, entry.record.type, encode(earlier))
        self._bytes += len(merged.json) - len(entry.record.json)
        entry.record = merged
        return True

    def _trim(self) -> None:
        while len(self._entries) > self._capacity or self._bytes > _MOST_BYTES:
            if not self._overflowing:
                self._overflowing = True
                log.warning(
                    "session %r: the buffer is full, so old speech is being dropped", self._session_id
                )
            self.drop([min(self._entries, key=lambda entry: entry.worth)])


def _continues(earlier: dict[str, Any], partial: dict[str, Any]) -> bool:
    same = all(earlier.get(field) == partial.get(field) for field in ("segment", "sensitive", "user_id"))
    return same and partial.get("after") in (None, earlier.get("after"))
