"""The rows that a user decides by. They stand in docs/benchmarks.md, and the rest in benchmarks/README.md."""

from dataclasses import dataclass

from benchmarks.harness import release
from benchmarks.harness.results import Result, Row

RUNTIMES = ("embedded", "Kafka")


@dataclass(frozen=True)
class Headline:
    measure: str
    label: str
    """The label of its rows, less the runtime."""
    against: tuple[str, ...]
    """The baselines to show, where a label is compared with several."""
    method: str

    def rows(self, results: dict[str, Result]) -> dict[str, Row]:
        """By runtime. Empty if the measure has not run, or failed to."""
        rows = results[self.measure].rows if self.measure in results else []
        return {
            runtime: row
            for runtime in RUNTIMES
            for row in rows
            if row.label == f"{self.label}, {runtime}" and row.against in self.against
        }


HEADLINES = (
    Headline(
        "card_read",
        "Card read p50",
        ("mem0 search",),
        "A prefetched card over HTTP, against a search inside mem0's process.",
    ),
    Headline(
        "cold_search",
        "Cold search p50",
        ("mem0 search",),
        "A search for new words over HTTP, against one inside mem0's process.",
    ),
    Headline(
        "speech_to_card",
        "End of speech to card p50",
        ("one embedding and two empty requests", "one embedding, two empty requests and two hops"),
        "From sending a final to holding its card, over HTTP. A hop is Kafka's, producer to consumer.",
    ),
    Headline("speech_to_card", "End of speech to card p99", ("",), "The same, on an otherwise idle server."),
    Headline(
        "live_calls",
        "Live calls on one worker",
        ("mem0 server",),
        "The most calls with that p99 under 100 ms, over 1,000 cards, and each call stored within 2.5 s. "
        "mem0 searches only finals.",
    ),
    Headline(
        "live_calls",
        "Live calls on one worker",
        (f"release {release.COMMIT}",),
        "The same, against the release over HTTP.",
    ),
    Headline("live_calls", "Partial searches dropped at half that load", ("",), "Replaced before they ran."),
    Headline(
        "call_cpu",
        "Server CPU for a minute of call",
        (f"release {release.COMMIT}",),
        "Both take the same calls, so few that no partial's search is dropped.",
    ),
    Headline(
        "import_rate", "Import", ("mem0 add",), "New memories, 500 a request, against mem0's one a call."
    ),
    Headline("footprint", "RSS idle", ("",), "An empty server, after 20 searches."),
    Headline(
        "footprint",
        "RSS for a memory beyond its text",
        ("",),
        "What 50,000 memories add, with their indexes loaded. A recent caller's take 5 KiB more each.",
    ),
)
