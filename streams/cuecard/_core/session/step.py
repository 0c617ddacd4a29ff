"""Every change to a session goes through `step`, which makes it in place and returns effects.

    active ──► completed (background only) ──► ended ──► cleared, after the grace period
       └─────► failed ───────────────────────────┘

`now` is log time. A user's turn makes a completed task active again. Only `session.started` reopens an
ended session, and it comes back empty.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from cuecard._core import events, history
from cuecard._core.events import Event
from cuecard._core.memory import erasure
from cuecard._core.memory.records import NAME_KEY, Erase, Merge, Owner, Retire
from cuecard._core.outputs import EndedData, FailedData
from cuecard._core.session import (
    context,
    conversation,
    forgetting,
    inputs,
    prefetch,
    searching,
    secrets,
    stretches,
    talk,
)
from cuecard._core.session.context import Rejected
from cuecard._core.session.deadlines import idle_at
from cuecard._core.session.effects import Effect, Extract, FetchParent, Forget, Preload, Reject, Summarise
from cuecard._core.session.emitting import absorb, append_recent, emit
from cuecard._core.session.hosted import HOSTED, REPORTED
from cuecard._core.session.memory_writer import MemoryWriter
from cuecard._core.session.state import Session
from cuecard._core.timestamps import format_time

_DETAIL_CHARS = 2000
_MOST_MOVES = 1000


def step(session: Session, input: inputs.Input, now: float) -> list[Effect]:
    return list(_transition(session, input, now))


def _transition(session: Session, input: inputs.Input, now: float) -> Iterator[Effect]:
    journal = session.journal
    match input:
        case events.Envelope():
            try:
                yield from _take_event(session, input, now)
            except Rejected as rejection:  # nothing has changed but the session's user
                yield Reject(rejection.reason, rejection.detail)
        case inputs.Tick():
            yield from _tick(session, now)
        case inputs.SearchAnswered():
            side = session.prefetch[input.speaker]
            prefetch.accept(side, input.request, input.hits, now, is_quick=input.is_quick)
        case inputs.SearchPreviewed():
            prefetch.preview(session.prefetch[input.speaker], input.request, input.hits, now)
        case inputs.CardWanted():
            yield from searching.search_now(session)
        case inputs.MemoryAdded():
            yield from searching.repeat(session, keep_hits=True)
            yield from searching.load_profile(session)
        case inputs.ProfileRead():
            session.profile.accept(input.request, input.entries)
        case Merge(into=into):
            former = {*session.info.former_user_ids, input.user_id} - {into}
            session.info.user_id, session.info.former_user_ids = into, tuple(sorted(former))
            details = session.pending_memories.details
            if name := details.get(NAME_KEY):  # the guest's, which replaces no name that the account has
                details[NAME_KEY] = replace(name, at=0)
            yield from _rescope(session)
        case Erase() | Retire():
            yield from searching.drop_hits(session, partial(erasure.removes, input))
        case inputs.Erased():
            session.clear()
        case inputs.Summarised(request, text):
            yield from absorb(
                session, history.apply_summary(session.history, request, text, session.rules), now
            )
        case inputs.FactsExtracted():
            yield from MemoryWriter(session).keep_facts(input.sources, input.facts)
        case inputs.ForgetAsked(topic):
            if said := session.tracks["user"].open:  # the model has answered it, so it is over
                said.closed = True
                yield from conversation.spoke(session, "user", said, now)
            forgetting.forget_named(session, topic, now)
        case inputs.Forgotten(request):
            waiting = session.pending_memories.forgetting
            waiting[:] = [other for other in waiting if other != request]
        case inputs.ParentRead():
            yield from _adopt(session, input, now)
        case inputs.Resumed():
            yield from _resume(session)
        case inputs.Used(tool):
            journal.prompt_augmented |= input.augmenting
            if tool:
                journal.tool_calls[tool] = journal.tool_calls.get(tool, 0) + 1
        case inputs.FieldsIgnored(warnings):
            for warning in warnings:
                if warning not in journal.ignored:
                    append_recent(journal.ignored, warning)
        case inputs.DeadLettered(event, why):
            entry = {"id": event and event.id, "type": event and event.type, "at": format_time(now)}
            append_recent(journal.rejected, entry | {"reason": why.reason, "detail": why.detail})


def _take_event(session: Session, event: Event, now: float) -> Iterator[Effect]:
    info = session.info
    if event.id is not None and event.id in session.seen:
        return
    if event.user_id is not None and info.user_id not in (None, event.user_id):
        raise Rejected("wrong_user", "user_id differs from the user that the session is bound to")
    info.active, at = max(info.active, now), now if event.at is None else event.at
    if event.topic != events.Page.topic:  # a browser's clock can be far out
        info.latest_at = max(info.latest_at or at, at)
    info.is_hosted |= (event.id or "").startswith(HOSTED)
    # Producers that know no better write UTC, so any other offset says more.
    info.utc_offset = event.at_offset or info.utc_offset
    if event.user_id is not None and info.user_id is None:
        info.user_id = event.user_id
        yield from _rescope(session)
    h = session.history
    kept = replace(h, messages=list(h.messages)) if info.ended is not None else None
    yield from _dispatch(session, event, at, now)
    if event.id is not None:
        session.seen.add(event.id)
    if kept is not None:
        yield from MemoryWriter(session).keep_changes(kept)


def _dispatch(session: Session, event: Event, at: float, now: float) -> Iterator[Effect]:
    most_bytes = session.policy.limits.max_custom_bytes
    match event:
        case events.Transcript():
            yield from conversation.hear(session, event, at, now)
        case events.Private():
            stretches.set_private(session, event.on, at)
        case events.Page():
            was = talk.page_words(session)
            context.set_page(session.context, event, at, now)
            if talk.page_words(session) != was:
                yield from searching.repeat(session, keep_hits=True)
        case events.Custom():
            context.merge_custom(session.context, event, at, most_bytes)
        case events.User():
            context.merge_user(session.context, event, at, most_bytes)
            yield from MemoryWriter(session).note_details(event, at, now)
        case events.Turn():
            yield from conversation.take_turn(session, event, at, now)
        case events.Overflow():
            yield from _overflow(session, event, now)
        case events.TaskFinished():
            yield from conversation.finish(session, event, now)
        case events.SessionStarted():
            yield from _start(session, event, at, now)
        case events.SessionEnded():
            if event.id == REPORTED:
                session.pending_memories.unconfirmed.clear()
            yield from _end(session, event.reason, now, now)
        case events.Wired():
            session.journal.prompt_augmented |= event.prompt_augmented
            if event.tools is not None:
                session.journal.tools_registered = event.tools


def _tick(session: Session, now: float) -> Iterator[Effect]:
    if session.info.ended is not None:
        return
    if now >= idle_at(session):
        yield from _end(session, "idle", idle_at(session), now)
        return
    yield from conversation.close_silent(session, now)
    yield from searching.drop_hits(session, lambda hit: any(memory.expired(now) for memory in hit.memories))
    yield from searching.send_due(session, now)


def _resume(session: Session) -> Iterator[Effect]:
    yield from searching.resend(session)
    if history.pending_summary(session.history):
        yield Summarise()
    if session.fact_sources:
        yield Extract()
    if session.pending_memories.forgetting:
        yield Forget()
    if session.info.awaits_parent:
        yield FetchParent()


def _adopt(session: Session, parent: inputs.ParentRead, now: float) -> Iterator[Effect]:
    """Takes over a parent's window and project, unless the parent is another user's."""
    info = session.info
    if not info.awaits_parent:
        return
    info.awaits_parent = False
    related = not (parent.user_id and info.user_id and parent.user_id != info.user_id)
    if related:
        if parent.project_id and info.project_id not in (None, parent.project_id):
            # It holds that project's words, though none of them becomes a memory of its own.
            info.left_projects = (
                (Owner(info.tenant, "project", parent.project_id).group, 0),
                *info.left_projects,
            )
        info.user_id, info.project_id = info.user_id or parent.user_id, info.project_id or parent.project_id
    yield from _rescope(session)
    if related:
        secrets.note_inherited(session, parent.messages)
        yield from absorb(
            session, history.inherit(session.history, list(parent.messages), session.rules), now
        )


def _rescope(session: Session) -> Iterator[Effect]:
    if session.info.ended is None and (owners := session.own_scopes):
        yield Preload(tuple(owners))
    yield from searching.repeat(session)
    session.profile.discard()
    yield from searching.load_profile(session)
    yield from MemoryWriter(session).owner_changed()
    if session.pending_memories.forgetting:
        yield Forget()


def _start(session: Session, event: events.SessionStarted, at: float, now: float) -> Iterator[Effect]:
    info = session.info
    if info.project_id and event.project_id not in (None, info.project_id):
        if len(info.left_projects) >= _MOST_MOVES:
            raise Rejected("too_large", f"a session can change its project at most {_MOST_MOVES} times")
        info.left_projects += ((Owner(info.tenant, "project", info.project_id).group, now),)
    if "platform" in event.model_fields_set:
        info.platform = event.platform
    info.feature = event.feature or info.feature
    info.language = event.language or info.language
    info.project_id = event.project_id or info.project_id
    if event.settings is not None:
        was_remembering = session.settings.remember
        info.overrides = session.policy.overridden(info.overrides, event.settings)
        stretches.note_remembering(session, was_remembering, at, now)
    if event.parent_session_id not in (None, info.id) and info.parent_id is None:
        info.parent_id, info.awaits_parent = event.parent_session_id, True
        yield FetchParent()
    yield from _rescope(session)
    yield from absorb(session, history.reconsider(session.history, session.rules), now)


def _end(session: Session, reason: str | None, when: float, now: float) -> Iterator[Effect]:
    info = session.info
    if info.ended is not None:
        return
    info.status, info.ended, info.end_reason = (
        "ended",
        when,
        reason and secrets.masked(session, reason[:_DETAIL_CHARS]),
    )
    for speaker, track in session.tracks.items():
        if utterance := track.open:
            yield from conversation.spoke(session, speaker, utterance, now)
        prefetch.discard(session.prefetch[speaker])
    session.profile.discard()
    yield from MemoryWriter(session).keep_history()
    yield from forgetting.confirm(session)
    yield emit(session, "ended", EndedData(reason=info.end_reason), now)


def _overflow(session: Session, event: events.Overflow, now: float) -> Iterator[Effect]:
    yield from absorb(session, history.compact_now(session.history, session.rules), now)
    if event.exhausted and session.info.status in ("active", "completed"):
        data = FailedData(
            model=event.model[:_DETAIL_CHARS], error=secrets.masked(session, event.error)[:_DETAIL_CHARS]
        )
        session.info.status, session.info.failure = "failed", data.model_dump()
        yield emit(session, "failed", data, now)
