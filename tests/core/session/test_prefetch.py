import pytest

from cuecard._core.session.inputs import CardWanted, Resumed, SearchPreviewed
from tests.support.api import said, started, turn
from tests.support.driver import START, Driver, hit

LONG_REPLY = "I will send the parcel to the address that we hold for you"


def test_a_partial_under_the_threshold_is_not_searched_and_says_why():
    call = Driver().send(said("where is my", "partial")).wait(1)
    assert call.searches == []
    assert "user_input_threshold" in call.session.prefetch["user"].why


def test_the_threshold_applies_to_the_whole_utterance():
    call = Driver().send(
        *(said(word, "partial", op="append") for word in ("where is ", "my blue ", "kettle"))
    )
    assert call.wait(0.2).searched == ["where is my blue kettle"]


def test_partials_are_debounced():
    call = Driver().send(said("where is my blue kettle", "partial")).wait(0.1)
    call.send(said("where is my blue kettle now", "partial")).wait(0.149)
    assert call.searches == []
    assert call.wait(0.002).searched == ["where is my blue kettle now"]


def test_continuous_speech_is_searched_every_debounce_max():
    call = Driver()
    for count in range(14):
        call.send(said("a long story that goes" + " on" * count, "partial")).wait(0.1)
    assert len(call.searches) == 2


def test_a_short_final_is_searched_at_once():
    (search,) = Driver().send(said("What is my name?", "final")).searches
    assert (search.lookup.text, search.urgent) == ("what is my name", True)


@pytest.mark.parametrize("text", ["Okay.", "uh-huh", "Yes, thank you!", "好的。", "..."])
def test_a_bare_acknowledgement_leaves_the_card_alone(text):
    call = Driver().send(said("Where is my parcel?"))
    call.answer(call.searches[0], "Side door")
    assert len(call.send(said(text)).wait(3).searches) == 1
    assert "Side door" in call.card()


def test_a_final_with_the_words_already_searched_is_not_searched_again():
    call = Driver().send(said("where is my blue kettle", "partial")).wait(0.2)
    call.answer(call.searches[0], "By the model")
    call.send(said("Where is my blue kettle?", "final"), said("", "turn_end"))
    assert len(call.searches) == 1


@pytest.mark.parametrize(
    "settle",
    [
        lambda call: call.send(said("Where is my blue kettle?", "final"), said("", "turn_end")),
        lambda call: call.wait(3),
        lambda call: call.step(CardWanted()),
    ],
    ids=["final", "silence", "reader"],
)
def test_a_quick_result_is_pending_until_the_model_has_searched_the_same_words(settle):
    call = Driver().send(said("where is my blue kettle", "partial")).wait(0.2)
    call.answer(call.searches[0], "Rough", is_quick=True)
    assert "Rough" in call.card() and call.session.pending
    settle(call)
    quick, full = call.searches
    assert (quick.may_wait, full.may_wait, full.lookup.text) == (True, False, quick.lookup.text)
    call.answer(full, "Exact")
    assert "Rough" not in call.card() and not call.session.pending


@pytest.mark.parametrize(
    "settle",
    [
        lambda call: call.send(said("where is my blue kettle with the lid", "turn_end", segment="a")),
        lambda call: call.step(CardWanted()),
        lambda call: call.wait(3),
    ],
    ids=["final", "reader", "silence"],
)
def test_partials_after_a_long_pause_are_debounced_and_searched_quickly(settle):
    call = Driver().send(said("where is my blue", "partial", segment="a")).wait(3)
    before = len(call.searches)
    for more in ("kettle", "kettle with", "kettle with the lid"):
        call.send(said(f"where is my blue {more}", "partial", segment="a"))
    (quick,) = call.wait(0.2).searches[before:]
    assert quick.may_wait and not quick.urgent
    call.answer(quick, "Rough", is_quick=True)
    settle(call)
    (full,) = call.searches[before + 1 :]
    assert full.urgent and full.lookup.text == quick.lookup.text == "where is my blue kettle with the lid"
    call.answer(full, "Exact")
    assert not call.session.pending and len(call.wait(10).searches) == before + 2


def test_words_that_add_no_topic_get_no_quick_search_but_a_reader_gets_them_all():
    call = Driver().send(said("where is my blue kettle", "partial")).wait(0.2)
    call.answer(call.searches[0], "Rough", is_quick=True)
    assert len(call.send(said("where is my blue kettle and the", "partial")).wait(1).searches) == 1
    call.answer(
        call.send(said("where is my blue kettle and the lid", "partial")).wait(1).searches[1], is_quick=True
    )
    call.send(said("where is my blue kettle and the lid of it", "partial")).step(CardWanted())
    assert call.searched[2:] == ["where is my blue kettle and the lid of it"]


def test_a_preview_gives_way_to_its_own_answer_and_to_no_earlier_one():
    call = Driver().send(said("my billing plan"), said("my dog's name"))
    billing, dog = call.searches
    call.step(SearchPreviewed("user", dog.request, [hit("Rough")]))
    call.answer(billing, "Pays monthly")
    assert "Rough" in call.card() and call.session.pending
    call.answer(dog, "Rex")
    call.step(SearchPreviewed("user", dog.request, [hit("Late")]))
    assert "Rex" in call.card() and not call.session.pending


def test_a_final_cuts_the_debounce_short():
    call = Driver().send(
        said("where is my blue kettle", "partial"), said("Where is my blue kettle?", "final")
    )
    assert len(call.searches) == len(call.wait(3).searches) == 1


def test_a_reader_cuts_the_debounce_short():
    call = Driver().send(said("where is my blue kettle", "partial"))
    call.step(CardWanted())
    assert [search.urgent for search in call.searches] == [True]


def test_a_slow_result_never_replaces_a_later_one():
    call = Driver().send(said("my billing plan"), said("my dog's name"))
    billing, dog = call.searches
    assert call.answer(dog, "The dog is Rex")
    assert not call.answer(billing, "Pays monthly")
    assert "Rex" in call.card() and "monthly" not in call.card()


def test_a_follow_up_carries_the_utterance_before():
    call = Driver().send(said("Where is the blue kettle?"), said("Okay"), said("And the other one?"))
    assert call.searches[-1].lookup.previous == "where is the blue kettle"


def test_agent_hits_fill_up_the_card_but_never_displace_the_users():
    call = Driver().send(said("Where is my parcel?"), said(LONG_REPLY, speaker="agent"))
    user, agent = call.searches
    call.answer(agent, hit("A1", 0.9), hit("A2", 0.9))
    call.answer(user, hit("U1", 0.3), hit("U2", 0.3))
    assert "1. U1 | 2. U2 | 3. A1\n" in call.card("compact")

    call.answer(call.send(said("What is the weather like?")).searches[-1])
    assert "A1" not in call.card()


def test_short_agent_speech_is_not_searched():
    assert Driver().send(said("Let me check that order", speaker="agent")).wait(3).searches == []


@pytest.mark.parametrize(
    "change",
    [{"type": "user", "user_id": "ada"}, started(feature="billing"), started(settings={"search_limit": 5})],
)
def test_a_change_of_scope_repeats_the_search_and_drops_the_old_answer(change):
    call = Driver().send(said("Where is my parcel?"), change)
    before, after = call.searches
    assert before.lookup.text == after.lookup.text and before.lookup != after.lookup
    assert not call.answer(before, "Out of scope")


@pytest.mark.parametrize(
    ("settings", "scopes", "feature"),
    [
        ({}, ["project", "user", "global"], "billing"),
        ({"search_global_only": True}, ["global"], "billing"),
        ({"use_feature_filter": False}, ["project", "user", "global"], None),
    ],
)
def test_scopes(settings, scopes, feature):
    call = Driver(**settings).send(
        started(user_id="ada", project_id="p", feature="billing"), said("My plan?")
    )
    lookup = call.searches[-1].lookup
    assert ([owner.scope for owner in lookup.owners], lookup.feature) == (scopes, feature)


def test_sensitive_speech_is_never_searched():
    call = Driver().send(
        said("my card is 4111 1111 1111 1111", "partial", sensitive=True), said("", "turn_end")
    )
    assert call.send(turn("user", "PIN 1234", sensitive=True)).wait(3).searches == []


def test_a_typed_turn_is_searched_unless_it_repeats_the_speech():
    call = Driver().send(said("Where is it?", segment="t1"), turn("user", "Where is it?", turn_id="t1"))
    assert call.send(turn("user", "Cancel my plan")).searched == ["where is it", "cancel my plan"]


def test_a_restart_asks_again_for_what_was_never_answered():
    call = Driver().send(said("Where is my parcel?"))
    call.step(Resumed())
    call.answer(call.searches[1], "Side door")
    call.step(Resumed())
    assert len(call.searches) == 2 and not call.session.pending


def test_a_memory_leaves_the_card_when_it_expires():
    call = Driver().send(said("Any offers on?"))
    call.answer(call.searches[0], hit("Half price", expires_at=START + 10))
    assert "Half price" in call.wait(9).card()
    assert "Half price" not in call.wait(2).card()


@pytest.mark.parametrize("marked", [0, 1])
def test_a_turn_marked_sensitive_on_one_topic_is_not_searched_from_the_other(marked):
    events = [turn("user", "My PIN is 4821", turn_id="t"), said("my pin is 4821", "final", segment="t")]
    assert Driver().send(events[marked] | {"sensitive": True}, events[1 - marked]).wait(3).searches == []


def test_a_sensitive_mark_stays_with_its_speaker():
    call = Driver().send(turn("user", "PIN 4821", turn_id="3", sensitive=True))
    assert call.send(said(LONG_REPLY, speaker="agent", segment="3")).searches
