"""Writes cuecard.json, the Grafana dashboard: `python -m dashboards.generate`."""

import json
from pathlib import Path

from grafana_foundation_sdk.builders import common, dashboard, heatmap, prometheus, stat, timeseries
from grafana_foundation_sdk.cog.encoder import JSONEncoder
from grafana_foundation_sdk.models import common as kinds
from grafana_foundation_sdk.models import dashboard as board
from grafana_foundation_sdk.models.heatmap import HeatmapColorMode
from grafana_foundation_sdk.models.prometheus import PromQueryFormat

from dashboards import queries as q

FILE = Path(__file__).with_name("cuecard.json")
_SOURCE = board.DataSourceRef(type_val="prometheus", uid="${datasource}")
_STAGES = ("queue", "embed", "index")
Series = dict[str, str]
"""Queries by their legend."""


def _search_latency() -> list:
    return [
        _stat("Search p50", "Queue, embedding and index together.", q.search(0.5), "s"),
        _stat("Search p99", "Yellow at the alert's threshold.", q.search(0.99), "s", warn_at=0.1),
        _stat("Speech to card p99", "From a caller's final to a fresh card.", q.speech_to_card(0.99), "s"),
        _stat("Fresh when asked", "Card reads that waited for nothing.", q.FRESH_SHARE, "percentunit"),
        _stat("Searches", "Searches of every kind.", q.SEARCH_RATE, "ops"),
        _stat("Workers ready", "Workers that are able to serve.", q.total("ready"), "none"),
        _graph("Search latency", "From queueing the words to ranked hits.", _percentiles(q.search), "s", 12),
        _heat_map("Search latency heat map", "Two bands mean two causes.", q.SEARCH_BUCKETS),
        _graph(
            "Mean time by stage",
            "The stages add up to the mean search.",
            {stage: q.mean_search(stage) for stage in _STAGES},
            "s",
            stacked=True,
        ),
        _graph(
            "p99 by stage",
            "queue: too few cores. embed: long texts or CPU throttling. index: cold indexes or a slow peer.",
            {stage: q.search(0.99, stage) for stage in _STAGES},
            "s",
        ),
        _graph(
            "Search p99 by worker",
            "One slow worker points to its host or its partitions.",
            {"{{instance}}": q.quantile(0.99, "search_seconds", 'stage="total"', by="instance")},
            "s",
        ),
    ]


def _pipeline() -> list:
    return [
        _graph("Speech to card", "From a final to a fresh card.", _percentiles(q.speech_to_card), "s"),
        _rates("Card reads", "pending: the search missed wait_ms.", "card_reads", "state"),
        _rates("Events", "Events folded into sessions.", "events", "type"),
        _rates("Searches for speech", "shed, outdated: newer words came first.", "searches", "outcome"),
        _rates("Searches saved", "Transcript events that needed no search.", "searches_saved", "reason"),
        _by_worker("Search queue", "Texts waiting to be searched or embedded.", "search_queue"),
        _by_worker("Consumer lag", "Kafka records yet to be folded.", "consumer_lag"),
        _graph(
            "Event loop lag p99",
            "Every request on the worker waits this much longer.",
            {"{{instance}}": q.quantile(0.99, "event_loop_lag_seconds", by="instance")},
            "s",
        ),
        _by_worker("Checkpoint age", "How much a restart would fold again.", "checkpoint_age_seconds", "s"),
        _rates("Searches of partials", "model: it had no word vectors.", "partial_searches", "vector", 16),
        _by_worker("Word vectors", "Word pieces that quick searches know.", "word_vectors"),
        _rates("Dead letters", "Records that could not be used.", "dead_letters", "reason", 12),
        _rates(
            "Refused requests", "429: overload. 503: partitions moving.", "requests_refused", "status", 12
        ),
        _graph(
            "Folded by agents",
            "The share of Kafka records. The gap reader folds the rest, later. A dip follows a rebalance.",
            {"{{instance}}": q.AGENT_SHARE},
            "percentunit",
        ).max(1),
        _graph(
            "Rebalances",
            "Each one pauses the worker's partitions.",
            {"{{instance}}": q.rate("rebalances_total", by="instance") + " * 60"},
            "opm",
        ),
        _graph(
            "Standbys",
            "Copies of other workers' partitions. A cold one can't take over quickly yet.",
            {"{{state}}": q.total("standbys", by="state")},
            "short",
        ),
    ]


def _history() -> list:
    crossings = {"compactions": q.rate("compactions_total"), "HUD events": q.rate("hud_events_total")}
    return [
        _graph("Compactions and HUD events", "Sessions that crossed a threshold.", crossings, "ops"),
        _graph("Tokens saved", "Removed by compaction.", {"tokens": q.rate("tokens_saved_total")}, "cps"),
        _rates("Model fallbacks", "The chain gave up on a model.", "model_fallbacks", "cause"),
        _by_worker("Refusing models", "The worker's log names them.", "models_refusing"),
        _by_worker("Sessions", "Ended ones count until their grace period is over.", "sessions"),
        _by_worker("Memories", "In the partitions that each worker owns.", "memories"),
        _rates("Extracted facts", "Zero unless a model chain is set.", "facts", "outcome"),
    ]


def _tenants() -> list:
    def by_tenant(query: str) -> Series:
        return {"{{tenant}}": query}

    busy, queued = (q.rate(f"tenant_{name}_seconds_total", by="tenant") for name in ("busy", "queued"))
    to_card = q.quantile(0.99, "tenant_speech_to_card_seconds", by="tenant")
    refused = {"{{tenant}}: {{limit}}": q.rate("tenant_refused_total", by="tenant, limit")}
    held = {
        f"{{{{tenant}}}}: {name}": q.total(f"tenant_{name}", by="tenant") for name in ("sessions", "streams")
    }
    return [
        _graph("Time used by tenant", "100% is one core.", by_tenant(busy), "percentunit", stacked=True),
        _graph("Speech to card p99 by tenant", "A flood should slow only its own.", by_tenant(to_card), "s"),
        _graph(
            "Queued work by tenant",
            "Requests and jobs that are waiting their turn.",
            by_tenant(queued),
            "short",
        ),
        _rates("Events by tenant", "Accepted over HTTP.", "tenant_events", "tenant"),
        _graph("Refusals by tenant", "For overload, or by the quota that was reached.", refused, "ops"),
        _graph("Sessions and streams by tenant", "To compare with their quotas.", held, "short"),
    ]


def _workers() -> list:
    cpu = {"{{instance}}": q.rate("process_cpu_seconds_total", by="instance")}
    return [
        _graph("CPU", "100% is one core.", cpu, "percentunit"),
        _by_worker("Resident memory", "The whole process.", "process_resident_memory_bytes", "bytes"),
        _by_worker("Search indexes", "Flat at index_cache_mb means evictions.", "index_bytes", "bytes"),
    ]


def _percentiles(query) -> Series:
    return {f"p{percent}": query(percent / 100) for percent in (50, 95, 99)}


def _rates(title: str, description: str, counter: str, label: str, span: int = 8) -> timeseries.Panel:
    series = {"{{" + label + "}}": q.rate(f"{counter}_total", by=label)}
    return _graph(title, description, series, "ops", span, stacked=True)


def _by_worker(title: str, description: str, gauge: str, unit: str = "short") -> timeseries.Panel:
    return _graph(title, description, {"{{instance}}": q.total(gauge, by="instance")}, unit)


def _graph(
    title: str, description: str, series: Series, unit: str, span: int = 8, *, stacked: bool = False
) -> timeseries.Panel:
    legend = common.VizLegendOptions().show_legend(True).display_mode(kinds.LegendDisplayMode.LIST)
    stacking = kinds.StackingMode.NORMAL if stacked else kinds.StackingMode.NONE
    return (
        _panel(timeseries.Panel(), title, description, _targets(series), span, height=8)
        .unit(unit)
        .min(0)
        .fill_opacity(35 if stacked else 8)
        .show_points(kinds.VisibilityMode.NEVER)
        .stacking(common.StackingConfig().mode(stacking))
        .legend(legend.placement(kinds.LegendPlacement.BOTTOM))
        .tooltip(
            common.VizTooltipOptions().mode(kinds.TooltipDisplayMode.MULTI).sort(kinds.SortOrder.DESCENDING)
        )
    )


def _stat(title: str, description: str, query: str, unit: str, warn_at: float | None = None) -> stat.Panel:
    steps = [board.Threshold(None, "text"), *([board.Threshold(warn_at, "yellow")] if warn_at else [])]
    return (
        _panel(stat.Panel(), title, description, _targets({title: query}), span=4, height=4)
        .unit(unit)
        .reduce_options(common.ReduceDataOptions().calcs(["last"]))
        .thresholds(dashboard.ThresholdsConfig().mode(board.ThresholdsMode.ABSOLUTE).steps(steps))
    )


def _heat_map(title: str, description: str, query: str) -> heatmap.Panel:
    targets = [target.format(PromQueryFormat.HEATMAP) for target in _targets({"{{le}}": query})]
    return (
        _panel(heatmap.Panel(), title, description, targets, span=12, height=8)
        .calculate(False)
        .max_data_points(120)
        .color(heatmap.HeatmapColorOptions().mode(HeatmapColorMode.SCHEME).scheme("Blues").steps(64))
        .y_axis(heatmap.YAxisConfig().unit("s"))
    )


def _panel(panel, title: str, description: str, targets: list, span: int, height: int):
    return (
        panel.title(title)
        .description(description)
        .datasource(_SOURCE)
        .targets(targets)
        .span(span)
        .height(height)
    )


def _targets(series: Series) -> list[prometheus.Dataquery]:
    return [
        prometheus.Dataquery().ref_id(chr(ord("A") + number)).expr(query).legend_format(legend).range()
        for number, (legend, query) in enumerate(series.items())
    ]


def _variable(name: str, label: str, query: str) -> dashboard.QueryVariable:
    return (
        dashboard.QueryVariable(name)
        .label(label)
        .datasource(_SOURCE)
        .query(query)
        .refresh(board.VariableRefresh.ON_TIME_RANGE_CHANGED)
        .multi(True)
        .include_all(True)
        .current(board.VariableOption(selected=True, text="All", value="$__all"))
    )


def render() -> str:
    builder = (
        dashboard.Dashboard("cuecard")
        .uid("cuecard")
        .description("Search latency and its cause, then the pipeline, then history.")
        .tags(["cuecard"])
        .refresh("10s")
        .time("now-30m", "now")
        .tooltip(board.DashboardCursorSync.CROSSHAIR)
        .with_variable(dashboard.DatasourceVariable("datasource").label("Data source").type("prometheus"))
        .with_variable(_variable("job", "Job", "label_values(cuecard_ready, job)"))
        .with_variable(_variable("instance", "Worker", 'label_values(cuecard_ready{job=~"$job"}, instance)'))
    )
    rows = {
        "Search latency": _search_latency(),
        "Pipeline": _pipeline(),
        "History and memory": _history(),
        "Tenants": _tenants(),
        "Workers": _workers(),
    }
    for title, panels in rows.items():
        builder.with_row(dashboard.Row(title))
        for panel in panels:
            builder.with_panel(panel)
    built = json.loads(JSONEncoder().encode(builder.build()))
    for number, panel in enumerate(built["panels"], 1):
        panel["id"] = number
    return json.dumps(built, indent=2, sort_keys=True) + "\n"


if __name__ == "__main__":
    FILE.write_text(render(), encoding="utf-8")
