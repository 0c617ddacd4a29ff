"""The servers that take the shop's calls: today's code, the release and mem0."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from dataclasses import dataclass

from benchmarks.harness import release
from benchmarks.harness.rig import CACHE, EMBEDDED, KAFKA, Rig
from benchmarks.harness.shop import Shop
from benchmarks.harness.stock import write_topic
from benchmarks.load.client import Client, WrongAnswer
from benchmarks.load.switchboard import Switchboard
from benchmarks.load.transports import OverHttp, OverSocket

SIDES = (
    "embedded",
    "kafka",
    "embedded-http",
    "kafka-http",
    "release-embedded",
    "release-kafka",
    "mem0",
    "mem0-torch",
)


@dataclass
class Side:
    name: str
    board: Switchboard
    pids: dict[str, int]

    @property
    def is_mem0(self) -> bool:
        return self.name.startswith("mem0")


@asynccontextmanager
async def serving(rig: Rig, name: str, callers_needed: int | None = None) -> AsyncIterator[Side]:
    """A new server with default settings. The knowledge base's index is loaded, and no caller's is.

    Kafka is filled anew each time, which is slow, so it gets only `callers_needed`.
    """
    shop = Shop(rig, callers_needed if "kafka" in name else None)
    sizes = (shop.callers, shop.entries)
    if name.startswith("mem0"):
        as_shipped = name == "mem0-torch"
        arguments = ("torch" if as_shipped else "onnx", shop.vectors_file, *sizes)
        with rig.mem0_peer("mem0_server", *arguments) as peer, closing(Client(peer.port)) as client:
            yield Side(
                name, Switchboard(client, OverHttp, *sizes, sends_partials=as_shipped), {"server": peer.pid}
            )
        return
    runtime, is_release = KAFKA if "kafka" in name else EMBEDDED, name.startswith("release")
    prepare = shop.copy_database if runtime == EMBEDDED else None
    env = release.environment(CACHE) if is_release else None
    with rig.serve(runtime, prepare, env=env, similarity_threshold=None) as (server, client):
        pids = {"server": server.pid}
        if runtime == KAFKA:
            pids["broker"] = rig.broker.pid
            await write_topic(server, client, list(shop.writes()))
        await client.call("POST", "/v1/memories/search", {"query": "When do you deliver?"})
        if (held := await client.metric("memories ")) != shop.memories:
            raise WrongAnswer(f"the server holds {held:.0f} of the shop's {shop.memories} memories")
        transport = OverHttp if is_release or name.endswith("http") else OverSocket
        with closing(Switchboard(client, transport, *sizes, has_profiles=not is_release)) as board:
            yield Side(name, board, pids)
