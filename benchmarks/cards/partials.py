"""How far the quick search of unfinished words agrees with the model's search of the same words."""

import time
from collections.abc import Iterable
from typing import Any

from benchmarks import recall
from benchmarks.cards.phone import Phone
from benchmarks.cards.public_sets import Scores
from tests.support.api import ENDED, eventually, said, started, unique

_SETTINGS = {"remember": False, "debounce_ms": 0, "user_input_threshold": 0, "utterance_idle_ms": 600_000}
_TRIES = 20


def partials(phone: Phone, data: Any) -> Scores:
    """On one of LoCoMo's conversations."""
    user, names = unique("caller"), {turn["speaker"] for turn in data["turns"]}
    phone.store([recall.as_memory(turn, False) | {"user_id": user} for turn in data["turns"]])
    questions = (recall.without_names(item["question"], names) for item in data["questions"])
    yield from compare(phone, user, questions, recall.SPEECH["off_topic"])


def compare(phone: Phone, user: str, questions: Iterable[str], off_topic: Iterable[str]) -> Scores:
    for quick, full in filter(None, (_both(phone, user, words) for words in questions)):
        yield from (("Of the quick top three, the model gives", id in full) for id in quick)
        yield from (("Of the model's top three, the quick search gives", id in quick) for id in full)
    for quick, full in filter(None, (_both(phone, user, words) for words in off_topic)):
        yield "Off-topic speech finds a memory: quick", bool(quick)
        yield "Off-topic speech finds a memory: model", bool(full)


def _both(phone: Phone, user: str, words: str) -> tuple[list[str], list[str]] | None:
    """None for words that get no quick search. The model stands in until their vectors have been learnt."""
    for _ in range(_TRIES):
        call = phone.api.call(user_id=user).send(started(settings=_SETTINGS))
        call.read()
        if not call.send(said(words, "partial")).read()["last_search"]["user"]["query"]:
            return None
        first = eventually(lambda call=call: call.read()["diagnostics"]["searches"])[0]  # type: ignore[misc]
        full = [memory["id"] for memory in call.card()["memories"]]
        call.send(ENDED)
        if first["is_quick"]:
            return [hit["id"] for hit in first["hits"]], full
        time.sleep(0.05)
    return None
