"""A partition's sessions: opening, stepping, timing, clearing and erasing them."""

import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field, replace

from cuecard._core.calls.recorder import Recorder, keeps
from cuecard._core.calls.rows import CallRows
from cuecard._core.errors import Unavailable
from cuecard._core.events import Event, SessionEnded, SessionStarted, Transcript
from cuecard._core.forgetting.standing_requests import Asked
from cuecard._core.memory.erasure import cutoff, latest_cutoff, removes, session_subject, user_subject
from cuecard._core.memory.records import Erase, Merge, Owner, Retire
from cuecard._core.rows import Rows
from cuecard._core.session import inputs
from cuecard._core.session.context import Rejected
from cuecard._core.session.deadlines import idle_at, is_over, next_deadline
from cuecard._core.session.effects import Reject
from cuecard._core.session.hosted import REPORTED
from cuecard._core.session.identity import with_real_user
from cuecard._core.session.policy import Policy
from cuecard._core.session.recent_ids import RecentIds
from cuecard._core.session.redacting import Redactor
from cuecard._core.session.state import Session, SessionInfo
from cuecard._core.session.step import step
from cuecard._log.progress import Progress
from cuecard._log.shares import paced
from cuecard._sessions import erasure, standing_requests
from cuecard._sessions.effects import EffectRunner
from cuecard._sessions.live_session import LiveSession
from cuecard._sessions.open_sessions import OpenSessions
from cuecard._sessions.timers import Timers
from cuecard._sessions.watchers import Watchers
from cuecard._telemetry.logs import Trace

_DOUBT_S = 0.25
_MASKING_S = 0.02


@dataclass(eq=False)
class SessionTable:
    rows: Rows
    progress: Progress
    policy: Policy
    effects: EffectRunner
    timers: Timers
    trace: Trace
    is_current: Callable[[], bool]
    """False on a worker that may have been replaced, for which a session's silence means nothing."""
    closed_id_ttl_s: float
    watchers: Watchers = field(default_factory=Watchers)

    def __post_init__(self) -> None:
        self.recorder = Recorder(CallRows(self.rows))
        self._live = OpenSessions(self.rows, self.policy, self.recorder.abandon)
        self._last_erasure = latest_cutoff(self.rows)
        self.redactors: dict[tuple[str, str], Redactor] = {}

    def __len__(self) -> int:
        return len(self._live)

    def __iter__(self) -> Iterator[LiveSession]:
        return iter(self._live)

    def get(self, tenant: str, session_id: str) -> LiveSession | None:
        return self._live.get(tenant, session_id)

    def knows(self, tenant: str, session_id: str) -> bool:
        return bool(self.get(tenant, session_id) or erasure.find_closed(self.rows, tenant, session_id))

    def needs_time_order(self, event: Event) -> bool:
        """From its end on, a session writes memories, and a replay must write and withdraw the same ones."""
        return isinstance(event, SessionEnded) or self.is_closed(event)

    def is_closed(self, event: Event) -> bool:
        live = self.get(event.tenant, event.session_id)
        return live.session.info.ended is not None if live else self.knows(event.tenant, event.session_id)

    def subjects(self, tenant: str, session_id: str, user_id: str | None) -> list[str]:
        """Whose erasure covers an event of this session."""
        live = self.get(tenant, session_id)
        return erasure.event_subjects(self.rows, live.session if live else None, tenant, session_id, user_id)

    def fold(self, event: Event, logged: float) -> None:
        """Raises `Rejected` if the event belongs in the dead letters."""
        live = self.get(event.tenant, event.session_id)
        event = with_real_user(event, live.session.info if live else None, self.policy)
        if event.id is not None:
            known = live.session if live else erasure.find_closed(self.rows, event.tenant, event.session_id)
            if known and known.seen and event.id in known.seen:
                return self.trace(event.session_id, "ignored a repeat", type=event.type)
        if logged <= self._last_erasure and self._was_erased(live, event, logged):
            if isinstance(event, SessionStarted) and event.project_id:
                self._move_only(event, logged)
            return self.trace(event.session_id, "ignored an erased event", type=event.type)
        live = self._admit(live, event, logged)
        if event.user_id and live.session.info.user_id is None:
            erased_at = cutoff(self.rows, user_subject(event.tenant, event.user_id))
            if live.session.info.opened < erased_at:
                live = self._empty(live, erased_at)
        if event.sensitive:
            live.searches = None
        self.recorder.note_event(live.session, event)
        self.trace(event.session_id, "event", type=event.type, id=event.id)
        if isinstance(event, Transcript) and event.speaker == "user" and event.state != "partial":
            live.speech_ended = logged if self.progress.serving and event.text else None
        self.step(live, event, logged)
        if logged <= self._last_erasure and isinstance(event, SessionStarted) and event.project_id:
            erased_at = cutoff(self.rows, Owner(event.tenant, "project", event.project_id).group)
            if logged <= erased_at:  # the erasure, on another topic, was folded first
                self._empty(live, erased_at)
        return self.effects.metrics.events[event.type].inc()

    def _admit(self, live: LiveSession | None, event: Event, logged: float) -> LiveSession:
        reopens = isinstance(event, SessionStarted)
        if live:
            session = live.session
            if session.info.life and logged < session.info.opened:
                raise Rejected("session_closed", "the event is from before the session was opened again")
            if session.info.ended is None and logged < idle_at(session):
                return live
            self.step(live, inputs.Tick(), logged)  # reading the log again, no timer has run
            if not is_over(session, logged) and not reopens:
                return live
            self._finish(live, logged)
        closed = erasure.find_closed(self.rows, event.tenant, event.session_id)
        if closed and not reopens:
            raise Rejected("session_closed", "the session has ended; only session.started opens it again")
        if closed:
            erasure.reopen(self.rows, event.tenant, event.session_id)
        # The era is coarse, so that a replay agrees on it whichever topic comes first.
        life, era = closed.life + 1 if closed else 0, int(logged // self.closed_id_ttl_s)
        return self._open(
            SessionInfo(event.tenant, event.session_id, life, era, opened=logged, active=logged)
        )

    def step(self, live: LiveSession, input: inputs.Input, now: float | None = None) -> None:
        """The one way to change a session. Raises `Rejected` for an event that it can't take."""
        # Only facts and forgetting outlast their session: the end of a call is the usual time for both.
        if live.gone and not isinstance(input, inputs.FactsExtracted | inputs.Forgotten):
            return
        now = self.progress.clock.now() if now is None else now
        try:
            effects = step(live.session, input, now)
            if not live.gone:
                self.recorder.note_effects(live.session, effects, now)
            self.effects.perform(live, effects, self.step, self.progress.serving)
        finally:
            if isinstance(input, inputs.Used | inputs.FieldsIgnored):  # which change no card
                self._live.changed(live)
            elif not live.gone:
                self._stepped(live, now)
        if effects and isinstance(last := effects[-1], Reject):
            raise Rejected(last.reason, last.detail)

    def step_sessions_of(self, owners: Iterable[Owner], input: inputs.Input) -> None:
        named = {(owner.tenant, owner.scope, owner.id) for owner in owners}
        for live in self:
            info = live.session.info
            if (info.tenant, "user", info.user_id) in named or (
                info.tenant,
                "project",
                info.project_id,
            ) in named:
                self.step(live, input)

    def merge(self, merge: Merge, logged: float) -> None:
        guests = [
            live for live in self if (live.key[0], live.session.info.user_id) == (merge.tenant, merge.user_id)
        ]
        self.recorder.calls.merge(merge, logged, [live.session.info.incarnation for live in guests])
        for live in guests:
            self.step(live, merge)

    def requests_to_forget(self, tenant: str, user_id: str | None) -> list[Asked]:
        return standing_requests.find(self.rows, user_subject(tenant, user_id)) if user_id else []

    def _stepped(self, live: LiveSession, now: float) -> None:
        self._live.changed(live)
        live.cards.clear()
        if live.speech_ended is not None and not live.session.prefetch["user"].is_searching:
            metrics, seconds = self.effects.metrics, max(0, time.time() - live.speech_ended)
            metrics.speech_to_card.observe(seconds)
            metrics.of(live.key[0]).speech_to_card.observe(seconds)
            live.speech_ended = None
        if live.session.info.ended is not None and self.progress.serving and keeps(live.session):
            live.masking = live.masking or self.effects.tasks.start(self._mask_record(live))
        self.watchers.wake(live.key)
        self.timers.set(live, next_deadline(live.session, now), self._tick)

    async def _mask_record(self, live: LiveSession) -> None:
        """Ahead of sealing, which has to be done in one step."""
        async for _ in paced(() if live.gone else self.recorder.prepare(live.session)):
            if live.gone:
                break

    async def _tick(self, live: LiveSession) -> None:
        if not live.gone:
            self._tick_if_due(live)

    def _tick_if_due(self, live: LiveSession) -> None:
        now = self.progress.clock.now()
        if now < (due := next_deadline(live.session, now)):
            self.timers.set(live, due, self._tick)
        elif not self.is_current():
            self.timers.set(live, now + _DOUBT_S, self._tick)
        else:
            self.step(live, inputs.Tick(), now)
            if is_over(live.session, now) and live.masking and not live.masking.done():
                self.timers.stop(live)
                self.timers.set(live, now + _MASKING_S, self._tick)
            elif is_over(live.session, now):
                self._finish(live, now)

    async def changed(self, key: tuple[str, str], deadline: float) -> None:
        """Returns when the session next changes, or the time is up."""
        await self.watchers.wait(key, deadline - time.monotonic())
        if not self.progress.serving:
            raise Unavailable("the partition is changing hands")

    def resume(self) -> None:
        for live in self:
            self.step(live, inputs.Resumed())
            self._tick_if_due(live)

    def pause(self) -> None:
        for live in self:
            self._halt(live)
        self.watchers.wake_all()

    def save(self) -> Iterator[None]:
        return self._live.save()

    def erase(self, subject: str, logged: float) -> None:
        self._last_erasure = max(self._last_erasure, logged)
        self.policy.masker.forget()
        erasure.note_request(self.rows, subject, logged + self.closed_id_ttl_s)
        for live in self:
            own, *owners = erasure.subjects_of(live.session)
            if subject == own:
                self.step(live, inputs.Erased())
                self._clear(live, logged, live.session.seen)
            elif subject in owners:
                self._empty(live, logged)
            elif live.searches and any(search.concerns(subject) for search in live.searches):
                live.searches = None
        self.drop_hits(Erase(subject))
        self.recorder.calls.erase(subject)

    def drop_idle_redactors(self) -> None:
        """Those whose events never opened a session."""
        self.redactors = {key: each for key, each in self.redactors.items() if self.get(*key)}

    def drop_hits(self, gone: Erase | Retire) -> None:
        for live in self:
            if any(removes(gone, hit) for hit in live.session.hits):
                self.step(live, gone)

    def _was_erased(self, live: LiveSession | None, event: Event, logged: float) -> bool:
        tenant, session_id = event.tenant, event.session_id
        if logged <= cutoff(self.rows, session_subject(tenant, session_id)):
            return True
        erased_at = max(
            cutoff(self.rows, subject) for subject in self.subjects(tenant, session_id, event.user_id)
        )
        unbound = live is None or live.session.info.user_id is None
        if logged <= erased_at and event.user_id and unbound and not self.is_closed(event):
            # What the session has gathered so far has just turned out to be the erased user's.
            live = live or self._open(SessionInfo(tenant, session_id, opened=logged, active=logged))
            self._empty(live, erased_at, event.user_id)
        return logged <= erased_at

    def _move_only(self, event: SessionStarted, logged: float) -> None:
        """The erasure overtook it, and what is said from here on still belongs to the project it names."""
        if live := self.get(event.tenant, event.session_id):
            move = SessionStarted(type=event.type, session_id=event.session_id, project_id=event.project_id)
            self.step(live, move, logged)

    def _open(self, info: SessionInfo, seen: RecentIds | None = None) -> LiveSession:
        return self._live.add(Session(info, self.policy, seen=seen or RecentIds()))

    def _empty(self, live: LiveSession, logged: float, user_id: str | None = None) -> LiveSession:
        """Puts a new session in its place, so that work still under way belongs to nobody."""
        old = live.session.info
        self.step(live, inputs.Erased())
        self._discard(live)
        info = replace(old, life=old.life + 1, opened=logged, user_id=old.user_id or user_id)
        fresh = self._open(
            replace(info, awaits_parent=False, failure=None, end_reason=None), live.session.seen
        )
        self._stepped(fresh, self.progress.clock.now())
        return fresh

    def _finish(self, live: LiveSession, now: float) -> None:
        info = live.session.info
        try:
            self.recorder.seal(live.session, self.requests_to_forget(info.tenant, info.user_id), now)
        finally:
            self._clear(live, now)

    def _clear(self, live: LiveSession, now: float, seen: RecentIds | None = None) -> None:
        self._discard(live)
        if seen is None and REPORTED in live.session.seen:
            (seen := RecentIds()).add(REPORTED)
        erasure.close(self.rows, live.session, now + self.closed_id_ttl_s, seen)
        self.trace(live.key[1], "cleared")

    def _discard(self, live: LiveSession) -> None:
        live.gone = True
        self._halt(live)
        self._live.remove(live)
        self.redactors.pop(live.key, None)
        self.recorder.abandon(live.session)
        self.watchers.wake(live.key)

    def _halt(self, live: LiveSession) -> None:
        self.timers.stop(live)
        self.effects.prefetcher.abandon(live)
