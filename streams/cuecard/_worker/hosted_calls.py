"""Carries out what a hosted voice platform's webhooks ask for."""

import contextlib
import time
from dataclasses import dataclass
from functools import partial

from msgspec.structs import replace

from cuecard._calls.requests import KeepReport
from cuecard._core.calls.recorder import sealed
from cuecard._core.calls.sealing import described
from cuecard._core.errors import Invalid, Overloaded
from cuecard._core.parsing import check_id
from cuecard._core.secrets.finding import Line
from cuecard._core.session.hosted import Standing
from cuecard._log.records import decode_tokens
from cuecard._partition.past_calls import RememberCall
from cuecard._platforms import publication
from cuecard._platforms.callers import user_of
from cuecard._platforms.messages import Call, Party, Progress, Report
from cuecard._platforms.publication import Publication
from cuecard._platforms.replay import Left, replay
from cuecard._sessions.forgetting import Forgetter
from cuecard._sessions.requests import SessionRef
from cuecard._sessions.standing import ReadStanding
from cuecard._worker.user_tools import PastCall, UserTools
from cuecard._worker.worker import Worker


@dataclass(frozen=True, slots=True)
class HostedCalls:
    worker: Worker
    platform: str
    tenant: str
    region: str | None

    def user_of(self, party: Party) -> str | None:
        return user_of(party, self.worker.policy, self.region)

    async def follow(self, progress: Progress) -> SessionRef | UserTools:
        """Publishes what is new, and returns what serves the call's tools."""
        worker, now, events = self.worker, time.time(), publication.live_events(progress)
        ids = [event["id"] for event in events if event["id"]]
        call = await self._find(progress.call, ids, in_full=bool(progress.tools))
        standing, ref = call.standing, SessionRef(self.tenant, call.info.id)
        # A repeated request understates how long the call has lasted, but its session was opened only once.
        began = progress.started or now - (progress.elapsed_s or worker.config.idle_timeout_s)
        began = min(began, standing.opened or now)
        # A straggler must not open it again.
        if standing.takes_events and (fresh := call.speech(progress, events, began)):
            receipt = await worker.ingest.publish(self.tenant, fresh)
            ref = SessionRef(self.tenant, ref.id, decode_tokens([receipt["token"]]))
        # A note may tell of words that were erased, and that the session therefore can't mask.
        is_suspect = began <= standing.erased_at and any(tool.name == "remember" for tool in progress.tools)
        if standing.takes_events and not is_suspect:
            return ref
        said = [Line(line.role, line.text) for line in progress.lines if line.role in ("user", "assistant")]
        return UserTools(worker, self.tenant, call.info.user_id, PastCall(call.info, standing, began, said))

    async def remember(self, report: Report) -> None:
        """If it fails halfway, nothing is lost: the platform repeats it."""
        worker, now = self.worker, time.time()
        call = await self._find(report.call, [], in_full=True)
        standing = call.standing
        is_repeat = standing.state == "reported"
        if standing.state == "erased" or (is_repeat and worker.policy.keep_calls_days is None):
            return
        worker.ingest.admit(self.tenant, 0)
        left = await worker.shares.in_thread(
            self.tenant, partial(replay, report, call.info, standing, worker.policy, now)
        )
        if is_repeat:  # the record comes last, and may be what failed
            await self._record(report, left, now)
            return
        forgetter = Forgetter(worker.router, worker.broadcast, worker.runtime.partitions)
        for request in left.forgetting if left.session.own_scopes else ():
            await forgetter.forget(left.session, request)
        for write in left.writes:
            await worker.router.ask(RememberCall(write.owner, write))
        if owners := list({write.owner for write in left.writes}):
            await worker.broadcast.announce(owners)  # the caller may have rung again already
        is_stale = now - (report.started or now) > worker.config.closed_id_ttl_s
        if standing.info or (standing.state == "unknown" and not is_stale):
            kept = (
                [m for write in left.writes for m in write.memories] if worker.policy.extracts_facts else []
            )
            with contextlib.suppress(Overloaded):  # the call is remembered, and its session times out
                await worker.ingest.publish(self.tenant, call.ending(report, kept))
        await self._record(report, left, now)
        # Last, or a long call would use up what its own ending needs.
        worker.quotas.owe_events(self.tenant, len(report.lines))

    async def _record(self, report: Report, left: Left, now: float) -> None:
        if left.turns and report.is_final:
            session, started = left.session, min(report.started or now, left.turns[0].logged)
            head = replace(described(None, session), started=started, platform=self.platform)
            ref = SessionRef(self.tenant, session.info.id)
            await self.worker.router.ask(KeepReport(ref, sealed(head, session, now), left.turns))

    async def _find(self, call: Call, ids: list[str], *, in_full: bool) -> Publication:
        if not check_id("call id", call.id, self.worker.config):
            raise Invalid.at("call id", "empty")
        ref, user_id = SessionRef(self.tenant, call.id, latest=in_full), self.user_of(call.party)
        standing: Standing = await self.worker.router.ask(ReadStanding(ref, user_id, ids, in_full))
        return Publication(self.platform, standing.info_for(self.tenant, call.id, user_id), standing)
