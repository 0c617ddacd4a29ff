"""Builds the parts of one worker, and of each partition that it takes on. Nothing below imports it."""

import asyncio
import contextlib
import gc
import time
from collections import Counter, deque
from functools import partial

from cuecard._config import Config
from cuecard._core.errors import StartupError, Unavailable
from cuecard._core.events import DEFAULT_TENANT
from cuecard._core.rows import ReadableRows
from cuecard._core.secrets.masking import Masker
from cuecard._core.session.policy import Policy
from cuecard._log.progress import Progress
from cuecard._log.records import TOPICS
from cuecard._log.shares import Shares
from cuecard._log.staged_rows import StagedRows
from cuecard._log.tasks import Tasks, retry
from cuecard._memory.embedding_queue import EmbeddingQueue
from cuecard._memory.erasure import Broadcast
from cuecard._memory.index_cache import IndexCache
from cuecard._memory.reembedding import Reembedding
from cuecard._memory.search import MemorySearch
from cuecard._memory.table import MemoryTable
from cuecard._partition.partition import OFFSETS, Partition
from cuecard._partition.relay import Relayer
from cuecard._search.embedders import ModelError, load_embedder
from cuecard._sessions.effects import EffectRunner
from cuecard._sessions.forgetting import Forgetter
from cuecard._sessions.load_shedding import PartialSearchQueue
from cuecard._sessions.models import Models
from cuecard._sessions.prefetch import Prefetcher
from cuecard._sessions.remembering import Rememberer
from cuecard._sessions.summaries import Summariser
from cuecard._sessions.table import SessionTable
from cuecard._sessions.timers import Timers
from cuecard._sessions.why_not import Explainer
from cuecard._telemetry.logs import Log, Trace
from cuecard._telemetry.metrics import Metrics
from cuecard._worker.handlers import handlers
from cuecard._worker.ingest import Ingest
from cuecard._worker.memory_quota import MemoryQuota
from cuecard._worker.quotas import Quotas
from cuecard._worker.router import Router
from cuecard._worker.runtime import Runtime

_log = Log("cuecard.server")
_PULSE_S = 0.1
_LATE_PULSES = 3


class Worker:
    def __init__(self, config: Config, runtime: Runtime, metrics: Metrics) -> None:
        try:
            embedder = load_embedder(config.embedding_model)
        except ModelError as error:
            raise StartupError(str(error)) from None
        self.config, self.runtime, self.metrics = config, runtime, metrics
        self.shares, self.quotas = Shares(metrics), Quotas(metrics)
        self.loop_lag_s = 0.0
        """How late the event loop has been for several pulses running, so one long stall doesn't count."""
        self._models = Models(config, metrics)
        masker = Masker(config.mask_secrets, config.mask_patterns)
        self.policy = Policy(
            config,
            config,
            extracts_facts=bool(config.models),
            placeholders=config.placeholder_user_ids,
            masker=masker,
            keep_calls_days=config.keep_calls_days,
        )
        self._trace = Trace(config.trace_session, everything=config.log_level == "debug")
        self._embeddings = EmbeddingQueue(embedder, config.embedding_threads, self.shares)
        urgent = self._embeddings.urgent
        self._partials = PartialSearchQueue(max(1, config.embedding_threads - 1), urgent)
        self.indexes = IndexCache(
            embedder.name,
            embedder.dimensions,
            config.index_cache_mb * 2**20,
            masker,
            self.shares,
            english_only=embedder.english_only,
        )
        self.router = Router(runtime, self.shares, config.after_timeout_ms / 1000)
        self.broadcast = Broadcast(runtime, self.router, runtime)
        self.search = MemorySearch(config, metrics, self._embeddings, self.indexes, self.router, runtime)
        self.explainer = Explainer(self.search)
        self.ingest = Ingest(
            config, self.policy, runtime, self._embeddings, self.router, self.quotas, metrics
        )
        self.memory_quota = MemoryQuota(self.quotas, self.router, runtime)
        self.router.use(handlers(runtime, self.search, masker))
        self._wire_gauges()
        self.use_tenants(config)

    def use_tenants(self, config: Config) -> None:
        tenants = {key.tenant for key in config.api_keys if key.roles - {"metrics"}}
        tenants = tenants | {hook.tenant for hook in config.webhooks} or {DEFAULT_TENANT}
        writers = {key.tenant for key in config.api_keys if key.roles - {"metrics", "read"}}
        self.shares.expects_company = len(writers | {hook.tenant for hook in config.webhooks}) > 1
        self.quotas.use(config.quotas)
        if unknown := sorted(config.quotas.keys() - tenants - {"*"}):
            _log.warning("these tenants have a quota but no key", tenants=unknown)
        self.metrics.add_tenants(tenants)

    def count_sessions(self) -> None:
        """Before the metrics are read: one walk serves every tenant's gauge."""
        infos = (live.session.info for held in self.runtime.ownership.held() for live in held.sessions)
        for series in self.metrics.tenants.values():
            series.sessions.set(0)
        for tenant, count in Counter(info.tenant for info in infos if info.ended is None).items():
            self.metrics.of(tenant).sessions.inc(count)

    def open_partition(self, number: int, stored: ReadableRows) -> Partition:
        """No part refers to the whole, so a closed partition is freed without the garbage collector."""
        config, log, channels, trace = self.config, self.runtime, self.runtime.channels, self._trace
        rows, tasks = StagedRows(stored), Tasks()
        offsets = dict.fromkeys(TOPICS, 0) | (OFFSETS.get(stored, "meta", "offsets") or {})
        progress = Progress(log, number, offsets, config.after_timeout_ms)
        prefetcher = Prefetcher(self.search, self._partials, channels.searches, rows, tasks, trace)
        summariser = Summariser(self._models, self.router, rows, progress, self.shares)
        rememberer = Rememberer(self.search, log, rows, tasks)
        forgetter = Forgetter(self.router, self.broadcast, log.partitions)
        effects = EffectRunner(
            prefetcher, summariser, rememberer, forgetter, log, channels, tasks, self.metrics, trace
        )
        timers, is_current = (
            Timers(progress, tasks, channels.ticks),
            partial(log.ownership.is_current, number),
        )
        sessions = SessionTable(
            rows, progress, self.policy, effects, timers, trace, is_current, config.closed_id_ttl_s
        )
        memories = MemoryTable(rows, progress, self.indexes)
        reembedding, relayer = Reembedding(memories, self._embeddings), Relayer(log, number, rows, tasks)
        return Partition(
            number,
            rows,
            progress,
            tasks,
            sessions,
            memories,
            reembedding,
            relayer,
            self.broadcast,
            config,
            self.shares,
        )

    async def close(self) -> None:
        await self._models.close()
        self._embeddings.close()

    async def load_global_indexes(self) -> None:
        with contextlib.suppress(Unavailable):  # the first search would load them too
            rows = await retry(self.runtime.global_rows)
            for group in rows.groups("global/"):
                await self.indexes.load(rows, group)

    async def measure_loop_lag(self) -> None:
        lags = deque([0.0], maxlen=_LATE_PULSES)
        while True:
            started = time.perf_counter()
            await asyncio.sleep(_PULSE_S)
            lags.append(max(0, time.perf_counter() - started - _PULSE_S))
            self.metrics.loop_lag.observe(lags[-1])
            self.loop_lag_s = min(lags)
            self.shares.review()
            if self.shares.present > 1:
                # Under a flood objects die as fast as they are made, so Python lets the young pile up.
                gc.collect(1)

    def _wire_gauges(self) -> None:
        metrics, held = self.metrics, self.runtime.ownership.held
        metrics.sessions.set_function(lambda: sum(len(partition.sessions) for partition in held()))
        metrics.memories.set_function(lambda: sum(len(partition.memories) for partition in held()))
        metrics.reembedding.set_function(lambda: sum(partition.reembedding.unchecked for partition in held()))
        metrics.checkpoint_age.set_function(
            lambda: max((time.monotonic() - p.clean_at for p in held()), default=0)
        )
        metrics.index_bytes.set_function(lambda: self.indexes.nbytes)
        metrics.search_queue.set_function(lambda: self._embeddings.waiting + len(self._partials))
        metrics.ready.set_function(lambda: self.runtime.ownership.why_not_ready() is None)
