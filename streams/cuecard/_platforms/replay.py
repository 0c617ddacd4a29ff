"""What a call leaves, from its report: played through a session that never goes live.

Each turn is stamped with the time when it was said, as if it had been logged then. So whatever was erased or
forgotten since stays gone, however late or often the report comes, and a repeat stores nothing new.
"""

import dataclasses
from collections.abc import Iterator
from math import inf
from typing import NamedTuple

from cuecard._core import history
from cuecard._core.calls.recorder import keeps
from cuecard._core.calls.records import Items
from cuecard._core.calls.records import Turn as RecordedTurn
from cuecard._core.calls.sealing import turn_name, turns_of
from cuecard._core.calls.words import Words, told_in
from cuecard._core.digest import digest
from cuecard._core.events import SessionEnded, Turn
from cuecard._core.forgetting.requests import is_one_turn
from cuecard._core.forgetting.standing_requests import survivors
from cuecard._core.forgetting.stored import Forgetting
from cuecard._core.memory.erasure import user_subject
from cuecard._core.memory.records import Write
from cuecard._core.session.effects import RecordTurns, Remember
from cuecard._core.session.hosted import Standing
from cuecard._core.session.inputs import ForgetAsked, Input
from cuecard._core.session.policy import Policy
from cuecard._core.session.state import Session, SessionInfo
from cuecard._core.session.step import step
from cuecard._core.settings import SessionSettings
from cuecard._platforms.messages import Line, Report

_TICK_S = 1e-3
_JOINED_CHARS = 4000


class Left(NamedTuple):
    session: Session
    writes: list[Write]
    forgetting: list[Forgetting]
    """Requests that earlier calls' memories have to hear of."""
    turns: list[RecordedTurn]
    """For the call's record, if it is to have one."""


class _Said(NamedTuple):
    line: Line
    at: float
    is_kept_out: bool


def replay(report: Report, info: SessionInfo, standing: Standing, policy: Policy, now: float) -> Left:
    session = _session(info, standing, policy)
    timed = next((line.at for line in report.lines if line.at), None)
    at, writes = report.started or timed or standing.opened or now, list[Write]()
    compacted: Items = {}

    def take(input: Input) -> None:
        # A platform whose clock runs ahead must not outlast an erasure that follows the report.
        for effect in step(session, input, min(at, now)):
            if isinstance(effect, Remember):
                writes.append(effect.write)
            elif isinstance(effect, RecordTurns) and keeps(session):
                compacted.update({turn_name(m.seq): Words(session).turn(m) for m in effect.messages})

    turns = [] if report.reached_machine else _whole_turns(_timed(report, standing, at))
    for line, at, hide in turns:
        if line.role != "forget":
            take(
                Turn(
                    type="turn", session_id=info.id, role=line.role, content=line.text, at=at, sensitive=hide
                )
            )
        elif session.settings.forget_tool:
            take(ForgetAsked(line.text))
    take(SessionEnded(type="session.ended", session_id=info.id, at=at))
    user = user_subject(info.tenant, info.user_id or "")
    # This call's own requests were played above, each in its place.
    others = [asked for asked in standing.requests if asked.call != digest(info.id)]
    writes = [Write(w.owner, tuple(survivors(user, w.memories, others)), w.withdrawn) for w in writes]
    told = (each for write in writes for each in told_in(write))
    said = list(turns_of(session, compacted, told)) if keeps(session) else []
    return Left(session, writes, session.pending_memories.forgetting, said)


def _timed(report: Report, standing: Standing, at: float) -> Iterator[_Said]:
    lines, slack = [line for line in report.lines if line.text.strip()], report.resolution_s
    # Only its start is known, so a line lasts until the next one starts.
    ends = [inf]
    for line in lines[:0:-1]:
        ends.append(line.at if line.at and line.role != "forget" else ends[-1])
    stretches = [
        (s.start[0], s.end[0] if s.end else inf) for s in (*standing.private, *standing.unremembered)
    ]
    for line, end in zip(lines, reversed(ends), strict=False):
        at = max(line.at or 0, at + _TICK_S)
        if at > standing.erased_at:  # or a later "yes" would keep its question
            # The call's start and the line's offset are both rounded down.
            first, last = at - slack, max(at, end) + 2 * slack
            is_kept_out = line.role != "system" and any(on <= last and first <= off for on, off in stretches)
            yield _Said(line, at, is_kept_out)


def _whole_turns(said: Iterator[_Said]) -> list[_Said]:
    """A pause may have cut the caller's sentence in two, and its first half may ask for far more."""
    turns: list[_Said] = []
    before = Line("system", "")
    for each in said:
        line = each.line
        is_callers = before.role == line.role == "user" and len(turns[-1].line.text) < _JOINED_CHARS
        if is_callers and is_one_turn(before.text, line.text):
            first = turns.pop()
            joined = Line("user", f"{first.line.text} {line.text}")
            turns.append(_Said(joined, first.at, first.is_kept_out or each.is_kept_out))
        else:
            turns.append(each)
        before = line
    return turns


def _session(info: SessionInfo, standing: Standing, policy: Policy) -> Session:
    """With whatever the live session was told: its owners, its settings and what to keep out."""
    fresh = dataclasses.replace(
        info,
        status="active",
        ended=None,
        awaits_parent=False,
        latest_at=None,
        is_hosted=False,
        overrides=policy.overridden(info.overrides, SessionSettings(search_limit=0)),
    )
    session = Session(fresh, policy)
    history.withhold(session.history, session.rules, standing.withheld)
    return session
