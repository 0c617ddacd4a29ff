"""Every metric that a worker exports. No label holds an id or free text, but for a tenant that has a key."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import get_args

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    Metric,
    ProcessCollector,
    disable_created_metrics,
)

from cuecard._core.events import Event
from cuecard._core.outputs import DeadLetterReason

_BUCKETS = (
    0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0015, 0.002, 0.003, 0.005, 0.0075,
    0.01, 0.015, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10,
)  # fmt: skip
_EVENT_TYPES = tuple(
    get_args(kind.model_fields["type"].annotation)[0] for kind in get_args(get_args(Event)[0])
)
_TENANT_BUCKETS = (0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1, 5)
# They say nothing of any tenant, and the critical alerts rest on them.
_HEALTH = ("cuecard_ready", "cuecard_checkpoint_age_seconds")
_LIMITS = ("overload", "events_per_s", "live_sessions", "streams", "memories")


@dataclass(frozen=True, slots=True)
class TenantMetrics:
    busy: Counter
    waited: Counter
    events: Counter
    refusals: dict[str, Counter]
    streams: Gauge
    sessions: Gauge
    speech_to_card: Histogram


@dataclass(frozen=True, slots=True)
class View:
    """The series that one tenant may see."""

    registry: CollectorRegistry
    tenant: str
    with_totals: bool

    def collect(self) -> Iterator[Metric]:
        allowed = (self.tenant, "", None) if self.with_totals else (self.tenant,)
        for family in self.registry.collect():
            if family.name not in _HEALTH:
                family.samples = [each for each in family.samples if each.labels.get("tenant") in allowed]
            if family.samples:
                yield family


class Metrics:
    def __init__(self) -> None:
        # Each counter would otherwise bring a `_created` series that no query uses.
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(namespace="cuecard", registry=self.registry)

        search = self._histogram("search_seconds", "Time in each stage of a memory search.", "stage")
        self.search_seconds = {stage: search.labels(stage) for stage in ("queue", "embed", "index", "total")}
        self.speech_to_card = self._histogram(
            "speech_to_card_seconds", "From a user's final to a fresh card."
        )
        self.loop_lag = self._histogram("event_loop_lag_seconds", "How late the event loop runs a timer.")

        self.card_reads = self._counters(
            "card_reads", "Card reads: fresh when asked, fresh after a wait, or still pending.",
            "state", ("fresh", "waited", "pending"),
        )  # fmt: skip
        self.searches = self._counters(
            "searches", "Searches for speech, by what became of them.", "outcome",
            ("hit", "empty", "outdated", "shed", "retried"),
        )  # fmt: skip
        self.searches_saved = self._counters(
            "searches_saved", "Transcript events that needed no search of their own.", "reason",
            ("debounced", "unchanged", "threshold", "acknowledgement", "no_topic"),
        )  # fmt: skip
        self.partial_searches = self._counters(
            "partial_searches", "Searches of unfinished speech, by where the vector came from.", "vector",
            ("words", "model"),
        )  # fmt: skip
        self.events = self._counters("events", "Events folded into sessions.", "type", _EVENT_TYPES)
        self.records = self._counters(
            "kafka_records", "Records folded, by how they reached the fold.", "via",
            ("agent", "reader", "writer"),  # `writer` stays at 0, for queries that name it
        )  # fmt: skip
        self.dead_letters = self._counters(
            "dead_letters", "Records that could not be used.", "reason", get_args(DeadLetterReason)
        )
        self.refusals = self._counters(
            "requests_refused", "Requests answered with 429 or 503.", "status", ("429", "503")
        )
        self.model_fallbacks = self._counters(
            "model_fallbacks",
            "Times that the model chain gave up on a model.",
            "cause",
            ("overflow", "error"),
        )
        self.models_refusing = self._gauge("models_refusing", "Models of the chain that refuse every call.")
        self.facts = self._counters("facts", "Facts that a model extracted.", "outcome", ("kept", "dropped"))
        self.compactions = self._counter("compactions", "Histories compacted.")
        self.tokens_saved = self._counter("tokens_saved", "Tokens that compaction removed.")
        self.hud_events = self._counter("hud_events", "Times that a session crossed a HUD threshold.")
        self.rebalances = self._counter("rebalances", "Kafka group rebalances that this worker took part in.")

        self.sessions = self._gauge("sessions", "Sessions held, ended ones in their grace period included.")
        self.memories = self._gauge("memories", "Memories in the partitions that this worker owns.")
        self.index_bytes = self._gauge("index_bytes", "Memory taken by loaded search indexes.")
        self.word_vectors = self._gauge(
            "word_vectors", "Word pieces that quick searches know, for each tenant."
        )
        self.search_queue = self._gauge("search_queue", "Texts waiting for spare time, or to be embedded.")
        self.consumer_lag = self._gauge("consumer_lag", "Records in the log that are yet to be folded.")
        self.checkpoint_age = self._gauge(
            "checkpoint_age_seconds", "Age of the oldest change not checkpointed."
        )
        self.reembedding = self._gauge(
            "reembedding_remaining", "Memories yet to be checked after a model change."
        )
        standbys = self._gauge("standbys", "Copies kept of other workers' partitions.", "state")
        self.standbys = {state: standbys.labels(state) for state in ("warm", "cold")}
        self.ready = self._gauge("ready", "1 while this worker is able to serve.")
        self.reloads = self._counters(
            "reloads", "Times that SIGHUP was acted on.", "outcome", ("applied", "failed")
        )

        self._busy = self._counter("tenant_busy_seconds", "Time of the event loop and of threads.", "tenant")
        self._waited = self._counter("tenant_queued_seconds", "Time that work waited its turn.", "tenant")
        self._events = self._counter("tenant_events", "Events accepted over HTTP.", "tenant")
        self._refusals = self._counter("tenant_refused", "Requests answered with 429.", "tenant", "limit")
        self._streams = self._gauge("tenant_streams", "Open streams.", "tenant")
        self._sessions = self._gauge("tenant_sessions", "Sessions that have not ended.", "tenant")
        self._speech_to_card = Histogram(
            "cuecard_tenant_speech_to_card_seconds", "From a user's final to a fresh card.", ["tenant"],
            buckets=_TENANT_BUCKETS, registry=self.registry,
        )  # fmt: skip
        self.tenants: dict[str, TenantMetrics] = {}
        self.add_tenants([""])

    def add_tenants(self, names: Iterable[str]) -> None:
        for name in set(names) - self.tenants.keys():
            self.tenants[name] = TenantMetrics(
                self._busy.labels(name),
                self._waited.labels(name),
                self._events.labels(name),
                {limit: self._refusals.labels(name, limit) for limit in _LIMITS},
                self._streams.labels(name),
                self._sessions.labels(name),
                self._speech_to_card.labels(name),
            )

    def of(self, tenant: str) -> TenantMetrics:
        """A Kafka producer can name any tenant, so those with no key share the series that has no name."""
        return self.tenants.get(tenant) or self.tenants[""]

    def _histogram(self, name: str, description: str, *labels: str) -> Histogram:
        return Histogram(f"cuecard_{name}", description, labels, buckets=_BUCKETS, registry=self.registry)

    def _counter(self, name: str, description: str, *labels: str) -> Counter:
        return Counter(f"cuecard_{name}", description, labels, registry=self.registry)

    def _counters(
        self, name: str, description: str, label: str, values: tuple[str, ...]
    ) -> dict[str, Counter]:
        """Every series starts at zero, so that a rate sees its first increase."""
        counter = self._counter(name, description, label)
        return {value: counter.labels(value) for value in values}

    def _gauge(self, name: str, description: str, *labels: str) -> Gauge:
        return Gauge(f"cuecard_{name}", description, labels, registry=self.registry)
