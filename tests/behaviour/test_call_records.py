"""Reviewing a call after it has ended, on each runtime. The calls are fictional."""

import json
import time
from urllib.parse import quote

import pytest

from tests.conftest import _on_kafka
from tests.support.api import ENDED, Api, eventually, said, started, turn, unique
from tests.support.servers import Server

DIVORCE, SOFA = "My divorce hearing is in March.", "The green sofa arrived with a torn cushion."


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def api(request, tmp_path_factory):
    on_kafka = _on_kafka(request.getfixturevalue("broker")) if request.param == "kafka" else {}
    settings = on_kafka | {"kafka_session_timeout_s": 20, "keep_calls_days": 30, "end_grace_s": 0}
    with Server(tmp_path_factory.mktemp("records") / "data", **settings) as server:
        yield Api(server.url)


@pytest.fixture
def user():
    return unique("caller")


def agent(text, **fields):
    return said(text, speaker="agent", **fields)


def talk(call, *events):
    """Reads the card after each, as an agent would. Returns the last."""
    return [call.send(event).card() for event in events][-1]


def review(call, /, **params):
    return call.api.ok("GET", f"/v1/calls/{quote(call.id, safe='')}", params=params)


def hang_up(call):
    call.send(ENDED)
    eventually(lambda: call.get().status_code == 404)
    return call


def settled(call, text):
    """Its record, once this memory of it is stored."""
    eventually(lambda: text in [memory["text"] for memory in review(hang_up_once(call))["remembered"]])
    return review(call)


def hang_up_once(call):
    return call if call.get().status_code == 404 else hang_up(call)


def listed(api, **params):
    return [call["session_id"] for call in api.ok("GET", "/v1/calls", params=params)["calls"]]


def why_none(call):
    answer = call.api.request("GET", f"/v1/calls/{call.id}")
    assert answer.status_code == 404
    return answer.json()["detail"]


def test_a_record_has_the_turns_each_card_with_its_searches_the_tools_and_what_was_remembered(api, user):
    (door,) = api.remember("Parcels go to the side door", user_id=user)
    call = api.call(f"a/{unique('b c')}", user_id=user)
    greeting = talk(call, {"type": "page", "url": "https://shop.example/orders/7", "title": "Order 7"})
    asked = talk(call, said("Where will my parcel be left?"))
    call.card()
    call.send(agent("At the side door."), said(SOFA)).read()
    by_tool = call.tool("getContext", query="memories about parcels")
    call.tool("remember", text="Wants a new cushion")
    lookup = {"id": "t1", "name": "find_order", "arguments": '{"order": 7}'}
    call.send(turn("assistant", None, tool_calls=[lookup]), turn("tool", "Sent", tool_call_id="t1"))
    live = review(call)

    record = settled(call, SOFA)

    assert (live["is_live"], record["is_live"], record["status"]) == (True, False, "ended")
    assert (live["turns"], live["cards"]) == (record["turns"], record["cards"])
    assert [(t["role"], t["text"]) for t in record["turns"]] == [
        ("user", "Where will my parcel be left?"),
        ("assistant", "At the side door."),
        ("user", SOFA),
        ("assistant", ""),
        ("tool", "Sent"),
    ]
    assert record["turns"][3]["tool_calls"] == [{"name": "find_order", "arguments": '{"order": 7}'}]
    assert [(c["via"], c["after_turn"], c["text"]) for c in record["cards"]] == [
        ("read", None, greeting["text"]),
        ("read", 1, asked["text"]),
        ("tool", 3, by_tool),
    ]
    (search,) = record["cards"][1]["searches"]
    assert (search["trigger"], search["query"]) == ("user", "where will my parcel be left")
    assert [(hit["id"], hit["on_card"]) for hit in search["hits"]] == [(door, True)]
    assert [s["query"] for s in record["cards"][2]["searches"]] == ["parcels"]
    assert [(use["name"], json.loads(use["arguments"])) for use in record["tool_calls"]] == [
        ("getContext", {"query": "memories about parcels"}),
        ("remember", {"text": "Wants a new cushion", "kind": "is"}),
    ]
    assert {SOFA, "Wants a new cushion"} <= {memory["text"] for memory in record["remembered"]}


def test_a_pushed_card_is_recorded_once_however_many_streams_had_it(api, user):
    api.remember("Parcels go to the side door", user_id=user)
    call = api.call(user_id=user).send(started())
    with call.stream() as first, call.stream() as second:
        call.send(said("Where will my parcel be left?"))
        texts = {
            next(o["data"]["text"] for o in outputs if o["type"] == "context" and o["data"]["memories"])
            for outputs in (first, second)
        }
    cards = review(hang_up(call))["cards"]
    assert [(c["via"], c["text"]) for c in cards if c["memories"]] == [("push", *texts)]


def test_turns_that_compaction_took_are_kept_whole_and_masked_with_what_was_learnt_later(api, user):
    call = api.call(user_id=user).send(started(settings={"compaction_tokens": 600, "keep_last": 2}))
    lines = [f"Line {word}. " + "The hedge needs cutting back. " * 30 for word in "abcdefghijklmnop"]
    call.send(said("Write down 582914 please"), *(said(line.strip()) for line in lines))
    assert call.read()["diagnostics"]["history"]["removed"] > 8
    talk(call, agent("What is your PIN?"), said("582914"))

    texts = [each["text"] for each in review(hang_up(call))["turns"]]

    assert texts[1:-2] == [line.strip() for line in lines]
    assert "582914" not in json.dumps(texts)


def test_a_record_holds_no_secret_and_nothing_sensitive_whenever_that_came_to_light(api, user):
    call = api.call(user_id=user)
    talk(
        call,
        {
            "type": "custom",
            "values": {"password": "hunter-two", "card": "4111 1111 1111 1111", "tier": "gold"},
        },
        {"type": "user", "name": "Protected Witness", "sensitive": True},
        said("I am calling about my kidney transplant", "partial", segment="one"),
        said("I am calling about my kidney transplant", segment="one"),
        turn("user", "I am calling about my kidney transplant", turn_id="one", sensitive=True),
        agent("What's the long card number?"),
        said("sure it is five five five five five", "partial"),
        said("sure it is 5555 5555 5555 4444"),
        {"type": "private"},
        said("It is my dog's name, Biscuit"),
    )
    call.tool("getContext", query="memories about Biscuit")
    talk(call, {"type": "private", "on": False}, said(SOFA))

    for record in (review(call), settled(call, SOFA)):
        text = json.dumps(record).lower()
        hidden = ("hunter", "4111 1111", "witness", "kidney", "five five", "5555 5555", "biscuit")
        assert [word for word in hidden if word in text] == []
        assert 'tier: "gold"' in record["cards"][-1]["text"]
        assert [each["left_out"] for each in record["turns"]] == ["sensitive", None, None, "sensitive", None]


def test_a_call_that_is_not_to_be_remembered_leaves_no_record_and_a_stretch_leaves_a_gap(api, user):
    off, on = ({"settings": {"remember": value}} for value in (False, True))
    whole, late, part = (api.call(user_id=user) for _ in range(3))
    talk(whole, started(**off), said(DIVORCE))
    talk(late, said(DIVORCE), started(**off))
    talk(
        part,
        started(**off),
        {"type": "custom", "values": {"case": "divorce"}},
        said(DIVORCE),
        started(**on),
        said(SOFA),
    )
    assert [(review(whole)["keeps_cards"], review(whole)["turns"][0]["text"])] == [(False, DIVORCE)]

    assert "remember = false" in why_none(hang_up(whole)) == why_none(hang_up(late))
    record = settled(part, SOFA)
    assert [(t["text"], t["left_out"]) for t in record["turns"]] == [(None, "not_remembered"), (SOFA, None)]
    assert "divorce" not in json.dumps(record)
    assert listed(api, user_id=user) == [part.id]


@pytest.mark.parametrize("erased", ["users", "projects", "sessions"])
def test_a_record_goes_with_its_user_its_project_or_its_session(api, user, erased):
    project, other = unique("project"), api.call(user_id=unique("caller"))
    call = api.call(user_id=user)
    talk(call, started(project_id=project), said(SOFA))
    talk(other, said(SOFA))
    hang_up(call), hang_up(other)
    assert listed(api, project_id=project) == listed(api, user_id=user) == [call.id]

    api.ok("DELETE", f"/v1/{erased}/{ {'users': user, 'projects': project, 'sessions': call.id}[erased] }")

    assert why_none(call)
    assert listed(api, project_id=project) == listed(api, user_id=user) == []
    assert call.id not in listed(api)
    assert review(other)["turns"][0]["text"] == SOFA


def test_an_erasure_in_mid_call_takes_what_was_noted_so_far(api, user):
    call = api.call(user_id=user)
    talk(call, said(DIVORCE))
    api.ok("DELETE", f"/v1/users/{user}")
    talk(call, said(SOFA))
    record = settled(call, SOFA)
    assert "divorce" not in json.dumps(record)
    assert len(record["cards"]) == 1


@pytest.mark.parametrize("how", ["memory", "session", "spoken", "tool", "merged"])
def test_an_erased_or_forgotten_memory_leaves_every_record_and_the_rest_stays(api, user, how):
    first, second, third = (api.call(user_id=user) for _ in range(3))
    talk(first, said(DIVORCE), agent("I see. Anything else?"), said(SOFA))
    memories = settled(first, SOFA)["remembered"]
    card = talk(second, said("When is that court date of mine?"))["text"]
    quoting = {"id": "t1", "name": "getContext", "arguments": "{}"}
    second.send(turn("assistant", None, tool_calls=[quoting]), turn("tool", card, tool_call_id="t1"))
    assert "divorce" in review(hang_up(second))["cards"][0]["text"]

    if how == "merged":
        api.ok("POST", f"/v1/users/{user}/merge", json={"into": (user := unique("account"))})
        assert listed(api, user_id=user) == [second.id, first.id]
    if how in ("memory", "merged"):
        api.ok(
            "DELETE", f"/v1/users/{user}/memories/{next(m['id'] for m in memories if m['text'] == DIVORCE)}"
        )
    elif how == "session":
        api.ok("DELETE", f"/v1/sessions/{first.id}")
    elif how == "tool":
        talk(third, started())
        assert "divorce" in third.tool("forget", about="my divorce")
    else:
        talk(third, said("Please forget what I said about the divorce."), agent("Done."))
        eventually(lambda: DIVORCE not in api.texts(user))

    others = [hang_up(third)] if how in ("spoken", "tool") else []
    for call in [second, *others] if how == "session" else [first, second, *others]:
        assert "divorce" not in json.dumps(review(call))
    assert "1. [erased]" in review(second)["cards"][0]["text"]
    if how != "session":
        assert [each["text"] for each in review(first)["turns"]][::2] == [None, SOFA]


@pytest.mark.parametrize("asked", ["Please don't keep my address.", "Delete everything you have about me."])
def test_forgetting_reaches_what_was_replaced_and_earlier_calls_under_the_same_id(api, user, asked):
    api.remember({"text": "The billing address is Unit 5", "pinned": True}, user_id=user)
    call = api.call(user_id=user)
    talk(call, {"type": "custom", "values": {"address": "12 Elm Street"}})
    call.tool("remember", text="My address is 12 Elm Street", key="address")
    assert "Elm" in call.tool("getContext", query="memories about my address on Elm Street")
    call.tool("remember", text="My address is 9 Oak Road", key="address")
    first = review(hang_up(call))["call"]

    talk(call, started(), said(asked), agent("Done."))
    eventually(lambda: len(api.texts(user)) == 1)

    for record in (review(call, call=first), review(hang_up(call))):
        assert "Elm" not in json.dumps(record) and "Oak" not in json.dumps(record)
        assert "Unit 5" in record["cards"][-1]["text"]


def test_a_childs_record_has_no_read_back_of_what_its_parent_kept_private(api, user):
    parent, child = api.call(user_id=user), api.call(user_id=user)
    talk(parent, said("My kidney transplant is on Monday.", sensitive=True))
    talk(
        child, started(parent_session_id=parent.id), agent("Your kidney transplant is on Monday."), said(SOFA)
    )
    assert "kidney" not in json.dumps(settled(child, SOFA))


def test_why_not_tells_what_a_past_card_said_of_a_memory_that_was_edited_since(api, user):
    door, bill = api.remember("Parcels go to the side door", "Invoices are paid monthly", user_id=user)
    call = api.call(user_id=user)
    talk(call, said("Where will my parcel be left?"))
    hang_up(call)
    api.ok("PATCH", f"/v1/users/{user}/memories/{door}", json={"text": "Parcels go to the neighbour"})
    api.ok("PATCH", f"/v1/users/{user}/memories/{bill}", json={"pinned": True})

    edited, pinned = (call.read("/why-not", card=1, memory=each) for each in (door, bill))

    assert edited["detail"] == "It has changed or gone since. The card said: Parcels go to the side door"
    assert pinned["reason"] == "stored_later"


def test_an_erased_entry_leaves_the_cards_of_every_caller_and_a_replaced_one_stays(api):
    name, word = unique("hours"), unique("depot")
    entry = {"id": name, "scope": "global"}
    api.remember(entry | {"text": f"The {word} depot closes at noon"})
    ended, live = (api.call(user_id=unique("caller")) for _ in range(2))
    for call in (ended, live):
        assert "noon" in talk(call, said(f"When does the {word} depot close?"))["text"]
    hang_up(ended)

    api.remember(entry | {"text": f"The {word} depot closes at five"})
    assert "noon" in review(ended)["cards"][0]["text"]
    api.ok("DELETE", f"/v1/global/memories/{name}")

    assert ["noon" in json.dumps(review(call)) for call in (ended, live, hang_up(live))] == [False] * 3


def test_calls_are_listed_by_user_and_time_a_page_at_a_time_and_a_reused_id_keeps_each(api, user):
    calls = [api.call(user_id=user) for _ in range(4)]
    for call in calls:
        talk(call, said(SOFA))
        time.sleep(0.002)  # the log counts milliseconds
    for call in calls[::2]:
        hang_up(call)
    talk(calls[0], started(), said(DIVORCE))
    newest_first = [calls[n].id for n in (0, 3, 2, 1, 0)]
    found = api.ok("GET", "/v1/calls", params={"user_id": user})["calls"]
    assert [(each["session_id"], each["is_live"]) for each in found] == list(
        zip(newest_first, [True, True, False, True, False], strict=True)
    )

    for only in ({"user_id": user}, {"since": found[-1]["started_at"]}):
        pages = [api.ok("GET", "/v1/calls", params=only | {"limit": 2})]
        while cursor := pages[-1]["next"]:
            pages.append(api.ok("GET", "/v1/calls", params=only | {"limit": 2, "cursor": cursor}))
        assert [each for page in pages for each in page["calls"]] == found
    assert listed(api, since=found[2]["started_at"], until=found[0]["started_at"]) == newest_first[1:3]
    assert review(calls[0])["turns"][0]["text"] == DIVORCE
    assert review(calls[0], call=found[-1]["call"])["turns"][0]["text"] == SOFA
    settled(calls[0], DIVORCE)
    both = (review(calls[0], call=found[n]["call"])["remembered"] for n in (0, -1))
    assert [[memory["text"] for memory in each] for each in both] == [[DIVORCE], [SOFA]]


@pytest.mark.parametrize("query", ["since=yesterday", "until=2026-03-02T09:15", "cursor=x", "since=1e999"])
def test_a_bad_filter_is_refused_by_name(api, query):
    answer = api.request("GET", f"/v1/calls?{query}")
    assert (answer.status_code, answer.json()["errors"][0]["field"]) == (422, query.partition("=")[0])


def test_a_record_lasts_no_longer_than_the_memories_of_its_call(api, user):
    call = api.call(user_id=user)
    talk(call, started(settings={"memory_ttl_days": 2 / 86_400}), said(SOFA))
    hang_up(call)
    eventually(lambda: not listed(api, user_id=user))
    assert "expired" in why_none(call)


def test_records_are_off_by_default_and_a_live_call_still_shows_all_its_turns(embedded_server):
    call = Api(embedded_server.url).call(user_id=unique("caller"))
    lines = [f"Item {n}: " + "a long description " * 50 + "ends" for n in range(40)]
    call.send(started(settings={"end_grace_s": 0}), *map(said, lines)).card()
    live = review(call)
    assert ([each["text"] for each in live["turns"]], live["cards"], live["keeps_cards"]) == (
        lines,
        [],
        False,
    )
    assert "keep_calls_days" in why_none(hang_up(call))
