"""Performs what a step asks for. Results go back through `deliver`, as inputs to later steps."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from functools import partial

from cuecard._core.outputs import Output
from cuecard._core.session import effects
from cuecard._log.protocols import EventLog
from cuecard._log.records import PendingOutput
from cuecard._log.tasks import Channel, Channels, Job, Tasks, retry
from cuecard._sessions.forgetting import Forgetter
from cuecard._sessions.live_session import Deliver, LiveSession
from cuecard._sessions.prefetch import Prefetcher
from cuecard._sessions.remembering import Rememberer
from cuecard._sessions.summaries import Summariser
from cuecard._telemetry.logs import Trace
from cuecard._telemetry.metrics import Metrics


@dataclass
class EffectRunner:
    prefetcher: Prefetcher
    summariser: Summariser
    rememberer: Rememberer
    forgetter: Forgetter
    log: EventLog
    channels: Channels
    tasks: Tasks
    metrics: Metrics
    trace: Trace

    def perform(
        self, live: LiveSession, asked: Iterable[effects.Effect], deliver: Deliver, serving: bool
    ) -> None:
        for effect in asked:
            match effect:
                case effects.Decided() if serving:
                    self._decided(live, effect)
                # While the log is read again, searches wait: only each session's last one matters.
                case effects.Search() if serving:
                    self.prefetcher.request(live, effect, deliver)
                case effects.Preload(owners) if serving:
                    self.tasks.start(self.prefetcher.preload(owners))
                case effects.LoadProfile() if serving:
                    self.prefetcher.load_profile(live, effect, deliver)
                case effects.Emit(output):
                    self._emit(output)
                case effects.Remember(write):
                    self.trace(live.key[1], "distilled", memories=len(write.memories))
                    self.rememberer.remember(write)
                case effects.Summarise():
                    self._start_once(live, self.summariser.summarise, deliver, self.channels.summaries)
                case effects.Extract():
                    self._start_once(live, self.summariser.extract, deliver, self.channels.summaries)
                case effects.Forget() if serving:
                    self._start_once(live, self.forgetter.forget_pending, deliver, Job.start)
                case effects.FetchParent():
                    self._start_once(live, self.summariser.fetch_parent, deliver, Job.start)

    def publish(self, pending: PendingOutput) -> None:
        send = partial(retry, partial(self.log.publish, pending))
        self.channels.outputs(self.tasks.job(send, blocks_checkpoint=True))

    def _decided(self, live: LiveSession, decided: effects.Decided) -> None:
        side = live.session.prefetch[decided.speaker]
        if saved := self.metrics.searches_saved.get(decided.decision):
            saved.inc()
        self.trace(live.key[1], "search decision", speaker=decided.speaker, why=side.why)

    def _emit(self, output: Output) -> None:
        if output.type == "compaction":
            self.metrics.compactions.inc()
            self.metrics.tokens_saved.inc(max(0, output.data["tokens_before"] - output.data["tokens_after"]))
        elif output.type == "hud":
            self.metrics.hud_events.inc()
        self.trace(output.session_id, "output", type=output.type)
        self.publish(PendingOutput(output))

    def _start_once(
        self,
        live: LiveSession,
        work: Callable[[LiveSession, Deliver], Awaitable[None]],
        deliver: Deliver,
        channel: Channel,
    ) -> None:
        async def run() -> None:
            try:
                await work(live, deliver)
            finally:
                live.busy.discard(work.__name__)

        if work.__name__ not in live.busy:
            live.busy.add(work.__name__)
            channel(self.tasks.job(run))
