"""A socket works through a worker that doesn't own its session."""

from tests.pipeline.conftest import KEY
from tests.support.api import ENDED, said, started, unique
from tests.support.sockets import Socket


def test_any_worker_carries_a_call(trio):
    trio.workers[0].api.remember("Parcels go to the side door", user_id=(user := unique("user")))
    for worker in trio.workers:
        with Socket(worker.url, trio.session_in(0), KEY) as call:
            call.ask(stream=True)
            call.send(events=started(user_id=user))
            call.send(events=said("Where do my parcels go?"))
            assert "side door" in call.ask(card={"wait_ms": 20_000})["card"]["text"]
            call.send(events=ENDED)
            assert any(frame.get("output", {}).get("type") == "ended" for frame in iter(call.receive, None))
