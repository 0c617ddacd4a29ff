"""Unfinished speech is searched without the model, and no settled card shows it."""

from collections import defaultdict
from statistics import fmean

from benchmarks.cards.partials import compare
from benchmarks.cards.phone import Phone
from benchmarks.recall import SPEECH
from tests.support.api import Api, eventually, said, started, unique

FACT, WORDS = "Parcels go to the side door", "where should the courier leave my package"


def test_a_partial_and_a_reader_who_wont_wait_need_no_model_and_the_card_settles_as_ever(
    own_server, tmp_path
):
    gate = tmp_path / "gate"
    env = {"GATE": str(gate), "HOLD": "where"}
    server = own_server(module="tests.support.slow_embedder", env=env, embedding_threads=3, debounce_ms=0)
    api = Api(server.url)
    api.remember(FACT, user_id="ada")

    def speak(state):
        call = api.call(user_id="ada").send(started(settings={"utterance_idle_ms": 600_000}))
        call.card()
        return call.send(said(WORDS, state, segment="1"))

    def searches(call):
        return eventually(lambda: call.read()["diagnostics"]["searches"])

    settled = speak("final").card()
    assert [memory["text"] for memory in settled["memories"]] == [FACT]
    eventually(lambda: searches(speak("partial"))[0]["is_quick"])

    gate.touch()
    unfinished, finished = speak("partial"), speak("final")
    assert [hit["text"] for hit in searches(unfinished)[0]["hits"]] == [FACT]
    assert not unfinished.read()["pending"] and finished.read()["pending"]
    unfinished.send(said(WORDS, "final", segment="1"))
    for call in (unfinished, finished):
        hasty = eventually(lambda call=call: (card := call.card(wait_ms=0))["memories"] and card)
        assert hasty["pending"] and hasty["memories"][0]["text"] == FACT and hasty["text"] != settled["text"]
    gate.unlink()
    assert unfinished.card() == finished.card() == speak("partial").card() == settled
    assert api.metric("cuecard_partial_searches_total", vector="words") >= 2


def test_a_quick_search_mostly_agrees_with_the_model_and_is_no_chattier(new_server):
    phone, user, seen = Phone(new_server().start().url), unique("caller"), defaultdict(list)
    phone.store([{"text": text, "user_id": user} for text in SPEECH["caller"]])
    questions = [each for paraphrases in SPEECH["caller"].values() for each in paraphrases]
    for measure, value in compare(phone, user, questions, SPEECH["off_topic"]):
        seen[measure].append(value)
    precision, recall, quick_noise, model_noise = seen.values()
    assert len(precision) > len(questions) * 0.8
    assert fmean(precision) >= 0.8 and fmean(recall) >= 0.6
    assert sum(quick_noise) <= sum(model_noise)
