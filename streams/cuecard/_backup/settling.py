"""Brings one partition's rows up to date with its memory log, so that all that was erased is gone.

Events stay in the log, since what they do depends on the settings of the server that folds them.
The exception is those that an erasure covers, whose words must not be kept.
"""

import heapq
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from operator import itemgetter
from typing import assert_never

from cuecard._backup.events import event_in
from cuecard._backup.file import DataFile, Row
from cuecard._backup.still_sessions import StillSessions
from cuecard._config import Config
from cuecard._core.events import SessionEnded, SessionStarted
from cuecard._core.memory import erasure
from cuecard._core.memory.records import OPERATION, Erase, Merge, Operation, Owner, Retire, Revise, Write
from cuecard._core.memory.revived import drop_leftovers, revived_in
from cuecard._core.memory.rows import OWNER, OWNER_PREFIXES, MemoryRows
from cuecard._core.rows import TEXT, UnknownFormat
from cuecard._log.records import MEMORY_TOPIC, PendingOutput, Record
from cuecard._log.staged_rows import StagedRows, by_key
from cuecard._partition.dead_letters import addressee

_ROWS_AT_ONCE = 1000


@dataclass(slots=True)
class _Life:
    """One use of a session id, and whose erasure covers it."""

    erased_at: float
    is_bound: bool = False
    """No later event can give it a user."""
    ended: bool = False
    is_stray: bool = False
    """For one event alone: an erased user's, sent to someone else's session."""


@dataclass(slots=True)
class _Erasures:
    rows: StagedRows
    in_log: dict[str, float] = field(default_factory=dict)

    def of(self, subject: str) -> float:
        return max(self.in_log.get(subject, 0), erasure.cutoff(self.rows, subject))


class Settled:
    """The file isn't changed. What differs from it is in RAM, as it would be in a worker."""

    def __init__(self, file: DataFile, config: Config) -> None:
        self.rows = StagedRows(file)
        self._file, self._config = file, config
        self._memories = MemoryRows(self.rows)
        self._sessions = StillSessions.over(self.rows, config)
        self._erased: set[int] = set()
        """Places in the log."""
        if erasure.latest_cutoff(file):
            self._drop_revived()
        self._fold()

    def all_rows(self) -> Iterator[Row]:
        """Sorted by group and name."""
        changes = by_key(self.rows.seal())
        kept = (row for row in self._file.all_rows() if row[:2] not in changes)
        return heapq.merge(kept, sorted((*key, v) for key, v in changes.items() if v is not None))

    def events(self) -> Iterator[Record]:
        for place, record in enumerate(self._file.log()):
            if record.topic != MEMORY_TOPIC and place not in self._erased:
                yield record

    def letters(self) -> Iterator[PendingOutput]:
        for letter in self._file.letters():
            if all(letter.logged > erasure.cutoff(self.rows, subject) for subject in letter.subjects):
                yield letter

    def _drop_revived(self) -> None:
        for group, rows in itertools.groupby(self._file.all_rows(), itemgetter(0)):
            names: list[str] = []
            while group.startswith(OWNER_PREFIXES) and (some := list(itertools.islice(rows, _ROWS_AT_ONCE))):
                names += revived_in(self._file, group, {name: value for _, name, value in some})
            if names:
                if owner := OWNER.get(self.rows, group, "owner"):
                    self._memories.write(Revise(owner, (), removed=tuple(name[1:] for name in names)), 0)
                for name in names:
                    self.rows.put(group, name, None)
                drop_leftovers(self.rows, group)

    def _fold(self) -> None:
        lives = self._lives()
        # Sessions with an event that stays in the log, which no later one may overtake.
        waiting: set[tuple[str, str]] = set()
        emptied: dict[tuple[str, str], float] = {}
        for place, record in enumerate(self._file.log()):
            if record.topic == MEMORY_TOPIC:
                self._apply(_operation(record), record.logged)
            elif lives:
                key, life = lives[place]
                if record.logged > life.erased_at:
                    waiting.add(key)
                    continue
                self._erased.add(place)
                # Folded all the same, for what outlasts an erasure: the session's user, settings and ids.
                if not (key in waiting or life.is_stray) and (event := event_in(record, self._config)):
                    self._sessions.take(event, record.logged)
                    emptied[key] = life.erased_at
        for key, erased_at in emptied.items():
            self._sessions.empty_if_older(key, erased_at)
        list(self._sessions.save())

    def _apply(self, operation: Operation | None, logged: float) -> None:
        match operation:
            case Erase(subject):
                self._memories.erase(subject, logged)
                self._sessions.erase(subject, logged)
            case Retire():
                self._sessions.drop_hits(operation)
            case Merge():
                self._memories.merge(operation, logged)
                self._sessions.merge(operation, logged)
            case Write():
                model = TEXT.get(self.rows, "meta", "model")
                if any(memory.model != model for memory in operation.memories):
                    self.rows.put("meta", "model", None)  # which has the server look for stale vectors
                self._memories.write(operation, logged)
            case None:
                pass
            case _:
                assert_never(operation)

    def _lives(self) -> dict[int, tuple[tuple[str, str], _Life]]:
        """The session and life of each event, by its place in the log. Empty if none can be erased."""
        erasures, earliest = _Erasures(self.rows), math.inf
        for record in self._file.log():
            if record.topic != MEMORY_TOPIC:
                earliest = min(earliest, record.logged)
            elif isinstance(operation := _operation(record), Erase):
                erasures.in_log[operation.subject] = record.logged
        if earliest > max([erasure.latest_cutoff(self.rows), *erasures.in_log.values()]):
            return {}
        current: dict[tuple[str, str], _Life] = {}
        lives = {}
        for place, record in enumerate(self._file.log()):
            if record.topic == MEMORY_TOPIC:
                continue
            event = event_in(record, self._config)
            tenant, session_id, user_id = addressee(record, event, self._config)
            life = current.get(key := (tenant, session_id)) or self._stored_life(key, erasures)
            if life.ended and isinstance(event, SessionStarted):
                life = _Life(erasures.of(erasure.session_subject(*key)))
            current[key] = life
            life.ended |= isinstance(event, SessionEnded)
            if isinstance(event, SessionStarted) and event.project_id:
                erased_at = erasures.of(Owner(tenant, "project", event.project_id).group)
                life.erased_at = max(life.erased_at, erased_at if record.logged <= erased_at else 0)
            if user_id and not self._sessions.policy.is_placeholder(user_id):
                erased_at = erasures.of(erasure.user_subject(tenant, user_id))
                if event and not life.is_bound:
                    life.is_bound, life.erased_at = True, max(life.erased_at, erased_at)
                elif life.erased_at < record.logged <= erased_at:
                    life = _Life(erased_at, is_stray=True)
            lives[place] = (key, life)
        return lives

    def _stored_life(self, key: tuple[str, str], erasures: _Erasures) -> _Life:
        erased_at = max(map(erasures.of, self._sessions.subjects(*key, None)))
        if live := self._sessions.get(*key):
            info = live.session.info
            return _Life(erased_at, is_bound=info.user_id is not None, ended=info.ended is not None)
        is_closed = self._sessions.knows(*key)
        return _Life(erased_at, is_bound=is_closed, ended=is_closed)


def _operation(record: Record) -> Operation | None:
    """None for what isn't one, which a server would not apply either."""
    try:
        return OPERATION.decode(record.value or b"\0")
    except (UnknownFormat, ValueError):
        return None
