"""Each reason why a memory is not on a card, with the real model through a real server."""

import random
import re
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.api import ENDED, Api, eventually, said, started, turn, unique

DOG = "The dog is called Marmalade."
ASKS_DOG = "What is my dog called?"
DAY_S = 86_400


@pytest.fixture
def user():
    return unique("user")


def calling(api, user, *events, feature=None, **settings):
    """With the card settled."""
    call = api.call(**{"user_id": user} if user else {})
    call.send(started(feature=feature, settings=settings), *events).card()
    return call


def why(call, memory, reason, **params):
    answer = call.read("/why-not", memory=memory, **params)
    assert (answer["reason"], answer["on_card"]) == (reason, reason == "on_card"), answer
    return answer["detail"]


def past_call(api, user, *lines, days_ago=2):
    """The ids of its turns. The caller speaks first."""
    name, at = unique("past"), time.time() - days_ago * DAY_S
    turns = [{"text": t, "speaker": ("user", "agent")[n % 2], "at": at + n} for n, t in enumerate(lines)]
    return api.remember(*turns, user_id=user, conversation=name, kind="happened")


def test_what_is_under_the_threshold_comes_in_below_the_figure_given(api, user):
    dog, bill = api.remember(DOG, "Invoices go to the accounts address.", user_id=user)
    call = calling(api, user, said(ASKS_DOG))
    why(call, dog, "on_card")
    assert call.read("/why-not", memory=bill)["memory"] in api.memories(user)
    why(call, bill, "under_threshold")
    detail = why(calling(api, user, said(ASKS_DOG), similarity_threshold=0.95), dog, "under_threshold")
    similarity = float(re.search(r" is (0\.\d+), under similarity_threshold \(0.95\)", detail)[1])
    why(calling(api, user, said(ASKS_DOG), similarity_threshold=similarity - 0.01), dog, "on_card")
    why(calling(api, user, said(ASKS_DOG), similarity_threshold=similarity + 0.01), dog, "under_threshold")


def test_small_talk_and_a_search_off_topic_are_gated(api, user):
    [dog] = api.remember(DOG, user_id=user)
    assert "small talk" in why(calling(api, user, said("Hello, good morning, how are you?")), dog, "gated")
    words = "When does the ferry leave for Calais?"
    detail = why(calling(api, user, said(words)), dog, "under_threshold")
    just_under = float(re.search(r" is (-?0\.\d+),", detail)[1]) - 0.02
    assert "off topic" in why(calling(api, user, said(words), similarity_threshold=just_under), dog, "gated")


def test_below_the_cut_gives_the_rank_at_which_it_comes_in(api, user):
    _, breed = api.remember(DOG, "The dog is a brown spaniel.", user_id=user)
    call = calling(api, user, said(ASKS_DOG), search_limit=1)
    detail = why(call, breed, "below_cut")
    first, second = calling(api, user, said(ASKS_DOG), search_limit=2).card()["memories"]
    assert second["id"] == breed
    assert f"ranks 2 with a score of {second['score']:.2f}" in detail
    assert f"scoring {first['score']:.2f}" in detail


def test_the_two_speakers_searches_share_the_places(api, user):
    _, bill = api.remember(DOG, "Invoices go to the accounts address.", user_id=user)
    speech = (
        said(ASKS_DOG),
        said("One moment, I am checking which address your invoices go to.", speaker="agent"),
    )
    call = calling(api, user, *speech, search_limit=1)
    assert "share its places" in why(call, bill, "below_cut")
    assert [hit["on_card"] for s in call.read()["diagnostics"]["searches"] for hit in s["hits"]].count(
        True
    ) == 1
    why(calling(api, user, *speech, search_limit=2), bill, "on_card")


def test_another_feature_also_before_a_word_is_said(api, user):
    [dog] = api.remember(DOG, user_id=user, feature="pets", pinned=True)
    assert '"pets"' in why(calling(api, user, said(ASKS_DOG), feature="billing"), dog, "other_feature")
    why(calling(api, user, feature="billing"), dog, "other_feature")
    why(calling(api, user, feature="billing", use_feature_filter=False), dog, "on_card")


def test_expired_superseded_erased_and_unknown(api, user):
    [lapsed] = api.remember(DOG, user_id=user, expires_at=time.time() - 1)
    [old] = api.remember("The dog eats kibble.", user_id=user, key="food")
    [new] = api.remember("The dog eats raw fish.", user_id=user, key="food")
    [erased] = api.remember("The dog bites.", user_id=user)
    api.ok("DELETE", f"/v1/users/{user}/memories/{erased}")
    call = calling(api, user, said("What does my dog eat?"))
    why(call, lapsed, "expired")
    assert new in why(call, old, "replaced")
    why(call, erased, "erased")
    why(call, "no/such id", "unknown")


def test_what_a_later_call_revised_is_replaced(api, user):
    [old] = past_call(api, user, "I live at 12 Mill Lane.", days_ago=9)
    past_call(api, user, "I've moved, I live at 80 Harbour Road now.", days_ago=5)
    past_call(api, user, "How do I reset the router?", "Hold the red button for ten seconds.")
    call = calling(api, user, said("Do you sell gift cards for bookshops?"))
    assert "Mill Lane" not in call.card()["text"]
    assert "80 Harbour Road" in why(call, old, "replaced")


def test_a_detail_that_this_call_gave_afresh_is_replaced(api, user):
    [name] = api.remember("Name: Ada", user_id=user, key="user.name")
    why(calling(api, user), name, "on_card")
    assert "`user` event" in why(calling(api, user, {"type": "user", "name": "Grace"}), name, "replaced")


def test_what_does_not_fit_is_over_the_budget_and_not_marked_as_on_the_card(api, user):
    walks = "The dog likes long walks by the river, through the woods and over the hills. " * 6
    dog, long = api.remember(DOG, walks, user_id=user)
    call = calling(api, user, said(ASKS_DOG), card_tokens=200)
    assert "card_tokens" in why(call, long, "over_budget")
    state = call.read()
    for hits in (state["memories"], state["diagnostics"]["searches"][-1]["hits"]):
        assert [(hit["id"], hit["on_card"]) for hit in hits] == [(dog, True), (long, False)]
    assert state["diagnostics"]["on_card"] == [{"scope": "user", "id": dog}]

    api.remember(walks, user_id=user, pinned=True)
    assert "profile_tokens" in why(calling(api, user, profile_tokens=20), long, "over_budget")
    why(calling(api, user, profile_tokens=500), long, "on_card")


def test_an_earlier_search_and_an_ended_call_have_nothing_on_the_card(api, user):
    dog, bill = api.remember(DOG, "Invoices go to the accounts address.", user_id=user)
    call = calling(api, user, said(ASKS_DOG))
    call.send(said("Where do you send the invoices for my account?")).card()

    def marked():
        return {h["id"]: h["on_card"] for s in call.read()["diagnostics"]["searches"] for h in s["hits"]}

    assert marked() == {dog: False, bill: True}
    call.send(ENDED)
    assert not any(marked().values())
    refused = call.get("/why-not", memory=bill)
    assert (refused.status_code, "has ended" in refused.text) == (404, True)


def test_whose_memories_were_not_searched(api, user):
    [dog] = api.remember(DOG, user_id=user)
    stranger = unique("user")
    assert api.remember(DOG, user_id=stranger) == [dog]
    nobody, other = (
        calling(api, None, said(ASKS_DOG)),
        calling(api, stranger, said(ASKS_DOG)),
    )
    for params in ({}, {"scope": "user"}, {"scope": "user", "owner": user}):
        why(nobody, dog, "no_user", **params)
    why(other, dog, "on_card")
    assert stranger in why(other, dog, "other_owner", scope="user", owner=user)
    api.remember(DOG, project_id=(project := unique("project")))
    assert "project_id" in why(other, dog, "other_owner", scope="project", owner=project)
    for speech in ([], [said(ASKS_DOG)]):
        why(calling(api, user, *speech, search_global_only=True), dog, "global_only")


def test_why_nothing_was_searched(api, user):
    dog, bill = api.remember(DOG, "Invoices go to the accounts address.", user_id=user)
    assert "nothing has been said" in why(calling(api, user), dog, "not_searched")
    assert "user_input_threshold" in why(calling(api, user, said("my dog", "partial")), dog, "not_searched")
    assert "search_limit is 0" in why(calling(api, user, said(ASKS_DOG), search_limit=0), dog, "not_searched")
    call = calling(api, user, said(ASKS_DOG), said("Where do invoices go?", sensitive=True))
    assert "not searched: marked sensitive" in why(call, bill, "under_threshold")


def test_asking_neither_hurries_a_search_nor_counts_as_a_read(api, user):
    [dog] = api.remember(DOG, user_id=user)
    call = calling(api, user, debounce_ms=10_000, debounce_max_ms=10_000, utterance_idle_ms=60_000)
    before, reads = call.send(said(ASKS_DOG, "partial")).read(), api.metric("cuecard_card_reads_total")
    why(call, dog, "pending")
    assert reads and (call.read(), api.metric("cuecard_card_reads_total")) == (before, reads)


def test_repeats_and_turns_that_tell_nothing(api, user):
    both = api.remember(DOG, "The dog is called Marmalade, yes.", user_id=user)
    greeting, _ = past_call(api, user, "Hello there.", "Good morning, how can I help?")
    call = calling(api, user, said(ASKS_DOG))
    [shown] = [memory["id"] for memory in call.card()["memories"]]
    assert "Marmalade" in why(call, next(each for each in both if each != shown), "repeats")
    why(call, greeting, "no_substance")


def test_an_utterance_does_not_find_itself(api, user):
    name, words = unique("call"), "The parcel was left in the rain."
    source = {"via": "conversation", "session_id": name, "turn_id": "t1"}
    [own] = api.remember(words, user_id=user, sources=[source])
    call = api.call(name, user_id=user).send(turn("user", words, turn_id="t1"))
    call.card()
    why(call, own, "own_turn")


def test_another_order_and_a_day_that_has_passed(api, user):
    _, other = api.remember("Order 4471 ships on a pallet.", "Order 9902 ships in a crate.", user_id=user)
    why(calling(api, user, said("Where is order 4471?")), other, "other_subject")
    [visit] = past_call(api, user, "The engineer is coming tomorrow.", days_ago=20)
    why(calling(api, user, said("Is the engineer coming tomorrow?"), profile_tokens=0), visit, "lapsed")


@pytest.mark.parametrize("runtime", ["embedded"])
def test_global_memories_and_an_id_that_two_owners_use(own_server, user):
    api = Api(own_server().url)
    with api.http:
        hours = [{"text": "Breakfast is served from seven.", "topic": "Hotel Alder", "id": "1"}]
        hours += [{"text": "Breakfast is served from nine.", "topic": "Hotel Birchwood", "id": "2"}]
        api.remember(*hours, {"text": "Refunds take a week.", "id": "3"}, scope="global")
        api.remember({"text": DOG, "id": "1"}, user_id=user)
        call = calling(api, user, said("When is breakfast at Hotel Alder?"))
        why(call, "1", "on_card")
        why(call, "1", "under_threshold", scope="user")
        why(call, "2", "other_subject")
        why(call, "3", "under_threshold")


def test_any_worker_answers_for_any_owner_and_for_a_large_knowledge_base(new_server, kafka_settings):
    first, second = (Api(new_server(**kafka_settings).start().url) for _ in range(2))
    with first.http, second.http:
        for start in range(0, 2100, 100):
            first.remember(*(f"Refund {n} takes a week." for n in range(start, start + 100)), scope="global")
        [far] = first.remember("Gulls nest on cliffs.", scope="global")
        for user in ("ada", "bo", "cy", "di"):
            _, breed = first.remember(DOG, "The dog is a brown spaniel.", user_id=user)
            call = calling(first, user, said(ASKS_DOG), search_limit=1)
            for api in (first, second):
                why(api.call(call.id), breed, "below_cut")
        why(
            second.call(calling(first, None, said("How long does a refund take?")).id), far, "under_threshold"
        )


def test_too_many_questions_at_once_are_refused(new_server, user):
    api = Api(new_server(max_queued_searches=1).start().url)
    with api.http, ThreadPoolExecutor(16) as pool:
        _, bill = api.remember(DOG, "Invoices go to the accounts address.", user_id=user)
        call = calling(api, user, said(ASKS_DOG))
        eventually(
            lambda: 429 in pool.map(lambda _: call.get("/why-not", memory=bill).status_code, range(32))
        )
        eventually(lambda: call.get("/why-not", memory=bill).is_success)


def test_a_recorded_card_is_explained_against_the_memories_as_they_are_now(own_server, user):
    api = Api(own_server(keep_calls_days=1, end_grace_s=0).url)
    with api.http:
        walks = "The dog likes long walks by the river, through the woods and over the hills. " * 6
        dog, long, bill = api.remember(DOG, walks, "Invoices go to the accounts address.", user_id=user)
        api.remember({"text": "Refunds take a week.", "id": dog}, scope="global")
        call = calling(api, user, said(ASKS_DOG, turn_id="a"), card_tokens=200)
        call.send(said("Charge my card 4111 1111 1111 1111 for it.", turn_id="b")).card()
        call.send(ENDED)
        eventually(lambda: call.get().status_code == 404)
        [later] = api.remember("The dog answers to Marmy.", user_id=user)
        why(call, dog, "on_card", card=1)
        why(call, dog, "under_threshold", card=1, scope="global")
        assert "card_tokens" in why(call, long, "over_budget", card=1)
        assert "as they are now" in why(call, bill, "under_threshold", card=1)
        why(call, later, "stored_later", card=1)
        assert "4111" not in call.get("/why-not", memory=dog, card=2).json()["detail"]
        for params in ({"card": 3}, {"card": 1, "call": "another"}, {}):
            assert call.get("/why-not", memory=dog, **params).status_code == 404


@pytest.mark.parametrize(
    ("params", "field"),
    [
        ({}, "memory"),
        ({"memory": ""}, "memory"),
        ({"memory": "x" * 5000}, "memory"),
        ({"memory": "x", "owner": "ada"}, "owner"),
        ({"memory": "x", "scope": "team"}, "scope"),
        ({"memory": "x", "card": 0}, "card"),
        ({"memory": "x", "call": "1"}, "call"),
    ],
)
def test_bad_input_is_named(api, params, field):
    refused = api.call().get("/why-not", **params)
    assert refused.status_code in (413, 422)
    assert field in refused.json()["detail"]


CALLS = [
    ("Hello.", "Hi, how can I help?", "I'm allergic to penicillin.", "Noted, an allergy to penicillin."),
    ("Where is order 4471?", "It leaves our Leeds depot on a pallet.", "I live at 12 Mill Lane.", "Thanks."),
    ("I've moved to 80 Harbour Road.", "What is your phone number?", "It's 0161 496 0100.", "Got it."),
    (
        "Can I bring my spaniel?",
        "Dogs are welcome in the garden rooms.",
        "I prefer a quiet room.",
        "Of course.",
    ),
]
NOTES = [DOG, "The loyalty balance is 320 points.", "Invoices go out as PDF.", "Order 9902 was refunded."]
QUESTIONS = [
    *(
        ASKS_DOG,
        "Which address do you have for me?",
        "Any news of order 4471?",
        "What did we discuss last time?",
    ),
    *(
        "Can I take antibiotics?",
        "How many points do I have?",
        "Good morning to you!",
        "Book me a room, please.",
    ),
    *("What number will you ring me on?", "Is it going to rain in Oslo?", "Did I get my money back?"),
]


@pytest.mark.parametrize("runtime", ["embedded"])
def test_every_memory_has_a_reason_that_agrees_with_the_cards_text(api, user):
    for days_ago, lines in zip((9, 7, 5, 3), CALLS, strict=True):
        past_call(api, user, *lines, days_ago=days_ago)
    api.remember(*NOTES, {"text": "Speak slowly.", "pinned": True}, user_id=user)
    memories, chance, reasons = api.memories(user), random.Random(19), set()
    for question in QUESTIONS * 2:
        settings = {
            "search_limit": chance.choice([1, 3, 6]),
            "card_tokens": chance.choice([200, 2000]),
            "profile_tokens": chance.choice([0, 30, 180]),
            "similarity_threshold": chance.choice([0.1, 0.2, 0.45]),
        }
        call = calling(api, user, said(question), **settings)
        text = call.card()["text"]
        for memory in memories:
            answer = call.read("/why-not", memory=memory["id"])
            assert answer["on_card"] == (memory["text"] in text), (question, settings, answer, text)
            assert answer["reason"] not in ("changed", "pending", "unknown"), (question, settings, answer)
            reasons.add(answer["reason"])
    assert reasons >= {"on_card", "below_cut", "over_budget", "replaced", "gated", "under_threshold"}
