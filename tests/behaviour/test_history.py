"""History through a running server, on each runtime."""

import pytest

from tests.support.api import Api, eventually, said, started, turn, unique
from tests.support.model_server import HANG, ModelServer, completion, error

SMALL = {"compaction_tokens": 400, "keep_last": 4, "context_window": 700}
TOMBSTONE = "STRATEGIC CONTEXT TRUNCATED"


def chatter(count, start=0):
    filler = "and so the talk goes on about nothing much at all for a while"
    return [
        turn(("assistant", "user")[n % 2], f"{filler} {'x' * (n % 7)}", turn_id=f"t{n}")
        for n in range(start, start + count)
    ]


def tombstone(call):
    (text,) = [content for _, content in call.messages() if TOMBSTONE in content]
    return text


def test_compaction_keeps_the_goal_summarises_the_rest_and_leaves_it_findable(api):
    call = api.call(user_id=unique("ada"))
    with call.stream() as outputs:
        call.send(started(settings=SMALL), turn("system", "Be brief"), turn("user", "Fix my order"))
        call.send(turn("user", "My locker code is 7731, at Kingsway station."), *chatter(24))
        kinds = set()
        while "compaction" not in kinds:
            kinds.add(next(outputs)["type"])
    assert "hud" in kinds
    assert call.messages()[:2] == [("system", "Be brief"), ("user", "Fix my order")]
    eventually(lambda: "7731" in tombstone(call))
    assert call.read("/history", view="full")["tokens"] <= 400
    eventually(lambda: "7731" in "".join(call.recalled(query="memories about my locker code")))


def test_each_provider_gets_its_own_shape(api):
    call = api.call().send(
        turn("system", "Be brief"),
        turn("user", "Weather?"),
        turn(
            "assistant", None, tool_calls=[{"id": "c1", "name": "weather", "arguments": '{"city":"Leeds"}'}]
        ),
        turn("tool", "Rain", tool_call_id="c1"),
    )
    anthropic, gemini = (call.read("/history", provider=name) for name in ("anthropic", "gemini"))
    assert [role for role, _ in call.messages()] == ["system", "user", "assistant", "tool"]
    assert anthropic["system"] == gemini["system"] == "Be brief"
    assert anthropic["messages"][-1]["content"][0]["tool_use_id"] == "c1"
    assert [message["role"] for message in gemini["messages"]] == ["user", "model", "user"]


def test_a_background_child_inherits_five_messages_and_the_project(api):
    user = unique("ada")
    parent = api.call(user_id=user).send(
        started(project_id="audit"), *(turn("user", f"m{n}") for n in range(9))
    )
    child = api.call(user_id=user).send(started(platform="background", parent_session_id=parent.id))
    assert [text for _, text in child.messages()] == [f"m{n}" for n in range(4, 9)]
    assert child.read()["project_id"] == "audit"

    stranger = api.call().send(started(parent_session_id=parent.id), {"type": "user", "user_id": "bob"})
    orphan = api.call().send(started(parent_session_id="nobody"))
    assert stranger.messages() == orphan.messages() == []


@pytest.mark.parametrize("placeholder", [None, "in its start", "after it"])
def test_a_child_inherits_nothing_from_a_stranger_though_its_user_comes_last_in_a_long_request(
    api, placeholder
):
    parent = api.call(user_id=unique("ada")).send(turn("user", "Only for me"))
    assert parent.messages()
    pages = [{"type": "page", "url": f"https://shop.example/{n}"} for n in range(300)]
    events = [started(parent_session_id=parent.id), *pages, {"type": "user", "user_id": "bob"}]
    if placeholder:
        events[placeholder == "after it"]["user_id"] = "anonymous"
    child = api.call().send(*events)
    assert child.messages() == [] and child.read()["user_id"] == "bob"


def test_finish_task_completes_a_background_session_and_no_other(api):
    project = unique("audit")
    task = api.call().send(started(platform="background", project_id=project), turn("user", "Audit the logs"))
    live = api.call().send(said("Is that everything?"))
    for call in (task, live):
        call.tool("finish_task", summary="Logs audited", blockers=["No access to db"])
    assert [call.read("/history")["status"] for call in (task, live)] == ["completed", "active"]
    eventually(lambda: api.texts(project, "projects"))
    done = api.ok("GET", f"/v1/projects/{project}/memory.md").partition("## What Is Done")[2]
    assert "- [x] " in done and "Logs audited" in done


def test_overflow_compacts_at_once_and_an_exhausted_one_fails_readably(api):
    overflow = {"type": "overflow", "model": "small", "error": "context too long"}
    call = api.call().send(turn("user", "Fix my order"), *chatter(30), overflow)
    assert tombstone(call) and call.read()["status"] == "active"
    state = call.send(overflow | {"exhausted": True}).read()
    assert (state["status"], state["failure"]) == ("failed", {"model": "small", "error": "context too long"})
    assert call.messages()[0] == ("user", "Fix my order")


def test_summaries_come_from_the_model_and_its_failures_never_reach_the_context(own_server):
    with ModelServer(completion("Ada wants order 1042 fixed.")) as model:
        api = Api(
            own_server(
                models=[{"name": "m", "base_url": model.base_url}], model_deadline_s=2, remember=False
            ).url
        )

        def compacted():
            return api.call().send(
                started(settings=SMALL), turn("user", "Fix it"), turn("user", "Code 7731."), *chatter(22)
            )

        call = compacted()
        eventually(lambda: "Ada wants order 1042 fixed." in tombstone(call))

        for failure in (error(429, "SLOW DOWN"), HANG, completion("")):
            model.script(failure)
            asked = len(model.requests)
            call = compacted()
            assert TOMBSTONE in tombstone(call)
            eventually(lambda: "7731" in tombstone(call))  # noqa: B023
            assert "SLOW DOWN" not in str(call.messages()) and len(model.requests) - asked <= 8
        assert api.metric("cuecard_model_fallbacks_total") >= 3
