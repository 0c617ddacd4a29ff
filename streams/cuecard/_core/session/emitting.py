"""Outputs, and what else follows from a change in a session's history."""

from collections.abc import Iterable, Iterator
from typing import Any

from pydantic import BaseModel

from cuecard._core.digest import digest
from cuecard._core.history import Change, Compacted, Completed, CompletionData, HudRaised, shared_text
from cuecard._core.outputs import Output
from cuecard._core.session.effects import Effect, Emit, RecordTurns, Summarise
from cuecard._core.session.memory_writer import MemoryWriter
from cuecard._core.session.state import Session
from cuecard._core.settings import BACKGROUND
from cuecard._core.timestamps import format_time

_JOURNAL_LENGTH = 32


def absorb(
    session: Session, changes: Iterable[Change], now: float, turn_id: str | None = None
) -> Iterator[Effect]:
    for change in changes:
        match change:
            case Compacted():
                yield emit(session, "compaction", change.data, now)
                yield RecordTurns(change.removed)
                yield from MemoryWriter(session).keep_removed(change.removed)
                yield Summarise()
            case HudRaised():
                yield emit(session, "hud", change.data, now)
            case Completed():
                if session.info.platform == BACKGROUND and session.info.status == "active":
                    session.info.status = "completed"
                data = _shared(session, change.data)
                yield emit(session, "completed", data, now)
                yield from MemoryWriter(session).keep_completion(data, turn_id, now)
            case _:
                yield emit(session, "compaction.out_of_reach", change.data, now)


def _shared(session: Session, data: CompletionData) -> CompletionData:
    summary, *blockers = (
        shared_text(session.history, session.rules, t) for t in (data.summary, *data.blockers)
    )
    return data.model_copy(update={"summary": summary, "blockers": list(filter(None, blockers))})


def emit(session: Session, kind: str, data: BaseModel, now: float) -> Emit:
    info, journal = session.info, session.journal
    count = journal.emitted[kind] = journal.emitted.get(kind, 0) + 1
    output = Output(
        id=digest(info.incarnation, kind, count),
        type=kind,
        tenant=info.tenant,
        session_id=info.id,
        at=format_time(now),
        data=data.model_dump(mode="json"),
    )
    append_recent(journal.outputs, output.model_dump())
    return Emit(output)


def append_recent(recent: list[Any], entry: object) -> None:
    recent.append(entry)
    del recent[:-_JOURNAL_LENGTH]
