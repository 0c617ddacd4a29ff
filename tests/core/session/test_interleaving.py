"""Order holds only within a topic, and delivery is at least once. Neither may show on the card."""

import random

import pytest

from cuecard._core.parsing import parse_event
from cuecard._core.session.inputs import Resumed
from cuecard._log.staged_rows import StagedRows
from cuecard._sessions import storage
from tests.support.api import ENDED, said, started, turn
from tests.support.driver import START, Driver, hit
from tests.support.rows import NoRows

WORDS = ["parcel", "side", "door", "refund", "kettle", "order", "1042", "email", "okay", "Thursday", "the"]


def conversation(rng):
    settings = {"search_limit": rng.randint(1, 3), "user_input_threshold": rng.choice([5, 20, 60])}
    events = [
        started(feature=rng.choice([None, "billing"]), settings=settings),
        {"type": "user", "user_id": "ada"},
    ]
    named = rng.random() < 0.7
    for number in range(rng.randint(1, 8)):
        speaker, words = rng.choice(["user", "agent"]), rng.choices(WORDS, k=rng.randint(1, 14))
        segment, text = {"segment": f"s{number}"} if named else {}, " ".join(words)
        segment["sensitive"] = rng.random() < 0.1
        if rng.random() < 0.3:
            events.append(said("Well now", "final", speaker, segment=f"before{number}"))
        if rng.random() < 0.5:
            events += [said(f" {word}", "partial", speaker, op="append", **segment) for word in words]
        else:
            events += [said(" ".join(words[:n]), "partial", speaker, **segment) for n in range(1, len(words))]
        events.append(
            said(text.capitalize() + ".", rng.choice(["turn_end", "interrupted"]), speaker, **segment)
        )
        events += rng.sample(
            [
                turn("user" if speaker == "user" else "assistant", text + "!", turn_id=f"s{number}"),
                turn("user", " ".join(rng.choices(WORDS, k=3))),
                {"type": "page", "url": f"https://shop.example/{number}"},
                {"type": "custom", "values": {rng.choice("ab"): rng.choice([number, None])}},
                {"type": "user", "preferences": {rng.choice("ab"): number}},
            ],
            k=rng.randint(0, 3),
        )
    events.append(said(" ".join(rng.choices(WORDS, k=rng.randint(1, 9))), "partial", segment="last"))
    if rng.random() < 0.3:
        events.append(ENDED)
    return [event | {"id": f"e{n}", "at": START + n / 100} for n, event in enumerate(events)]


def shuffled(events, rng):
    """Each topic in order, with some events delivered again later."""
    topics = {}
    for event in events:
        topics.setdefault(parse_event({"session_id": "x"} | event, Driver().limits).topic, []).append(event)
    merged = []
    while topics:
        topic = rng.choice(sorted(topics))
        for _ in range(rng.choice([1, 1, 5, 50])):
            merged += topics[topic][:1]
            del topics[topic][:1]
        if not topics[topic]:
            del topics[topic]
        if rng.random() < 0.3:
            merged.append(rng.choice(merged))
    return merged


def settle(events, rng):
    """Searches are answered late and out of order, and now and then the worker restarts from its rows."""
    call, answered = Driver(), set()

    def answer_some(share):
        waiting = [n for n in range(len(call.searches)) if n not in answered and rng.random() < share]
        for number in rng.sample(waiting, len(waiting)):
            answered.add(number)
            lookup = call.searches[number].lookup
            scope = f"{len(lookup.owners)} {lookup.feature} {lookup.limit}"
            is_quick = call.searches[number].may_wait and rng.random() < 0.7
            found = hit(f"{lookup.text} / {lookup.previous} / {scope} / {is_quick}")
            call.answer(call.searches[number], found, is_quick=is_quick)

    for event in events:
        call.send(event)
        call.wait(rng.choice([0, 0, 0, 0.02]) if rng.random() < 0.97 else 0.2)
        answer_some(0.2)
        if rng.random() < 0.05:
            rows = StagedRows(NoRows())
            storage.save(rows, call.session, storage.Saved())
            call.session, _ = storage.load(rows.scan(storage.group_of("default", "call")), call.policy)
            answered.update(range(len(call.searches)))
            call.step(Resumed())
    call.wait(5)
    answer_some(1)
    assert not call.session.pending
    return call.card(), call.turns, sorted(memory.fingerprint for memory in call.remembered)


@pytest.mark.parametrize("seed", range(150))
def test_duplicates_and_any_interleaving_leave_the_same_card_history_and_memories(seed):
    rng = random.Random(seed)
    events = conversation(rng)
    expected = settle(events, rng)
    assert expected[1]
    for _ in range(4):
        assert settle(shuffled(events, rng), rng) == expected
