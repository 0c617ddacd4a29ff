"""The processes that measures run against. The broker and mem0 start once, when first needed."""

import itertools
import subprocess
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from benchmarks.harness import machine
from benchmarks.harness.peer import Peer
from benchmarks.harness.results import Result
from benchmarks.load import speech
from benchmarks.load.client import Client
from cuecard._search.embedders import DEFAULT_MODEL, Embedder, load_embedder
from tests.support.broker import Broker
from tests.support.servers import ROOT, Server

T = TypeVar("T")
CACHE = ROOT / ".cache" / "benchmarks"
EMBEDDED, KAFKA = RUNTIMES = ("embedded", "Kafka")
# By default Kafka looks for old segments every five minutes, which a soak would take for growth.
_PROMPT_CLEANING = {
    "log.retention.check.interval.ms": 10_000,
    "log.segment.delete.delay.ms": 1000,
    "log.cleaner.backoff.ms": 10_000,
}


class Rig(ExitStack):
    def __init__(
        self,
        scratch: Path,
        *,
        quick: bool,
        minutes: float = 0,
        only: Sequence[str] = (),
        stored: dict[str, Result] | None = None,
    ) -> None:
        super().__init__()
        CACHE.mkdir(parents=True, exist_ok=True)
        self._only, self._stored = only, stored or {}
        self.scratch = scratch
        self.minutes = minutes
        self.sentences = speech.sentences()
        """One source for the whole run, so that no sentence is ever sent twice."""
        self._quick = quick
        self.memories_per_user = self.size(500, 100)
        self._numbers = itertools.count()

    def size(self, full: T, quick: T) -> T:
        return quick if self._quick else full

    def name(self, kind: str) -> str:
        return f"{kind}-{next(self._numbers)}"

    def parts(self, known: Sequence[str], usual: Sequence[str] | None = None) -> Sequence[str]:
        """Which parts of a measure to run."""
        return [part for part in self._only if part in known] if self._only else usual or known

    def earlier(self, measure: str) -> dict[str, Any]:
        """The details of the measure's stored result, if it is from this kind of machine."""
        result = self._stored.get(measure)
        return dict(result.details) if result and result.hardware == machine.describe() else {}

    def kept_parts(self, measure: str) -> dict[str, Any]:
        """The parts that stand beside those named with --only: today's, from this kind of machine."""
        is_recent = measure in self._stored and self._stored[measure].date == time.strftime("%F")
        return self.earlier(measure) if self._only and is_recent else {}

    @cached_property
    def commit(self) -> str:
        command = ["git", "describe", "--always", "--dirty"]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True).stdout.strip()

    @cached_property
    def broker(self) -> Broker:
        broker = Broker(self.scratch / "kafka", extra_properties=_PROMPT_CLEANING, quick_start=False)
        return self.enter_context(broker)

    @cached_property
    def mem0(self) -> Peer:
        """With one user, who has the same memories as each of ours."""
        return self.enter_context(self.mem0_peer("mem0_timer", self.memories_per_user))

    def mem0_peer(self, module: str, *arguments: object) -> Peer:
        python = ROOT / ".venv-torch" / "bin" / "python"
        if not python.exists():
            raise RuntimeError("mem0 has an environment of its own: run `make install-torch`")
        return Peer(python, module, self.scratch / self.name("mem0"), *map(str, arguments))

    @cached_property
    def embedder(self) -> Embedder:
        return load_embedder(DEFAULT_MODEL)

    @contextmanager
    def serve(
        self, runtime: str, prepare: Callable[[Path], None] | None = None, **settings: Any
    ) -> Iterator[tuple[Server, Client]]:
        """A new server with no data. `prepare` may fill its data folder. The client has the first key.

        A setting of None keeps its default.
        """
        name = self.name("bench")
        # By default a vague sentence may find nothing, and an empty card can't be told from a broken search.
        settings = {"similarity_threshold": 0} | settings
        settings = {name: value for name, value in settings.items() if value is not None}
        if runtime == KAFKA:
            settings |= {"broker": self.broker.address, "topic_prefix": name}
        server = Server(self.scratch / name, **settings)
        client = Client(server.port, settings["api_keys"][0]["key"] if "api_keys" in settings else None)
        if prepare:
            prepare(server.data_dir)
        try:
            yield server.start(), client
        finally:
            client.close()
            server.stop()
