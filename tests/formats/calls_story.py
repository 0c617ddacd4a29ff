"""Records `v1-calls`: `python -m tests.formats.calls_story tests/fixtures/formats/NAME`.

It has call records, edits, the time of a sync, a request to forget and a quick search's result.
"""

import sys
from itertools import count
from pathlib import Path

from tests.formats.story import FOR_EVER, record
from tests.support.api import ENDED, Api, eventually, said, started, turn

SETTINGS = {"keep_calls_days": 36_500, "closed_id_ttl_s": FOR_EVER, "end_grace_s": 0}
STAYS_OPEN = {"idle_timeout_s": FOR_EVER}


def tell(server):
    """Part is checkpointed, and part is left in the log by a crash."""
    server.settings |= SETTINGS | {"checkpoint_interval_s": FOR_EVER}
    api = Api(server.start().url)
    try:
        api.remember({"id": "door", "text": "Parcels go to the side door"}, user_id="ada")
        ended_call(api)
        compacted_call(api)
        request_to_forget(api)
        unfinished_speech(api)
        edit_and_sync(api, "ahead")
        server.stop()
        server.start()
        edit_and_sync(api, "behind")
    finally:
        server.kill()


def hang_up(call):
    call.send(ENDED)
    eventually(lambda: call.get().status_code == 404)


def ended_call(api):
    call = api.call("ended", user_id="ada").send(started(feature="orders", language="en"))
    call.send({"type": "page", "url": "https://shop.example/orders/7"}).read()
    call.send(said("Where will my parcel be left?")).card()
    call.tool("getContext", query="current page")
    for event in (
        turn("assistant", None, tool_calls=[{"id": "c1", "name": "track", "arguments": '{"order": 7}'}]),
        turn("tool", "In transit", tool_call_id="c1"),
        said("My PIN is 8264"),
        said("I have lupus", sensitive=True),
    ):
        call.send(event).read()
    hang_up(call)


def compacted_call(api):
    """Its record is not sealed, and has turns that its history has lost."""
    call = api.call("compacted", user_id="bo").send(started(settings=STAYS_OPEN | {"keep_last": 1}))
    call.send(turn("user", "Hello"), turn("user", "I keep bees"))
    call.send(turn("tool", "And so on. " * 40, tool_call_id="c0"), turn("user", "Goodbye"))
    call.send({"type": "overflow", "model": "m", "error": "too long"})
    eventually(lambda: "I keep bees" in api.texts("bo") and "Summary" in str(call.messages()))


def request_to_forget(api):
    """It has yet to reach the call that is still open."""
    talk = (said("My divorce hearing is in March."), said("The sofa arrived torn."))
    api.call("earlier", user_id="cy").send(started(settings=STAYS_OPEN), *talk).read()
    call = api.call("asking", user_id="cy").send(said("Forget what I said about the divorce"))
    call.read()
    hang_up(call)


def unfinished_speech(api):
    call = api.call("speaking", user_id="ada").send(
        started(settings=STAYS_OPEN | {"utterance_idle_ms": 60_000})
    )
    endings = ("", " today")
    for attempt in count():  # the model searches it until its words have been learnt
        searches = api.metric("cuecard_partial_searches_total")
        call.send(said("where will my parcel be left" + endings[attempt % 2], "partial"))
        eventually(lambda: api.metric("cuecard_partial_searches_total") > searches)  # noqa: B023
        if api.metric("cuecard_partial_searches_total", vector="words"):
            return


def edit_and_sync(api, name):
    entry = {"id": "dogs", "text": "Dogs cost 15 euros", "origin": {"file": "inns.md"}}
    api.ok("PUT", f"/v1/collections/{name}?project_id=inns", json=[entry])
    api.remember({"id": "work", "text": "Works at Acme"}, user_id=name)
    api.ok("PATCH", f"/v1/users/{name}/memories/work", json={"text": "Works at Birch", "pinned": True})


if __name__ == "__main__":
    record(tell, Path(sys.argv[1]))
