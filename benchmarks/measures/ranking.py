"""The CPU time of ranking one index for an utterance's partials and its final, against the release's."""

import itertools
import json
import os
import pickle
import random
import subprocess
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from statistics import median
from typing import Any

from benchmarks.harness import release
from benchmarks.harness.results import Result, Row
from benchmarks.harness.rig import CACHE, Rig
from benchmarks.harness.shop import Shop
from benchmarks.load import business
from benchmarks.load.calls import Checker, partials
from cuecard._search.vectors import pack, unpack
from tests.support.servers import ROOT

_LEAST_CHARACTERS = 20  # the default of user_input_threshold
_UTTERANCES_PER_SLICE = 6


async def run(rig: Rig) -> Result:
    shop, result = Shop(rig), Result()
    vectors = pickle.loads(shop.vectors_file.read_bytes())
    for scope, memories in (
        ("user", list(itertools.islice(_turns(vectors), 700))),
        ("global", list(itertools.islice(_articles(vectors, shop.entries), rig.size(100_000, 5000)))),
    ):
        questions = business.questions(business.caller(0), shop.entries, random.Random(0))
        asked = (question.text for question in questions if question.scope == scope)
        slices = [
            [_heard(rig, text) for text in itertools.islice(asked, _UTTERANCES_PER_SLICE)]
            for _ in range(rig.size(11, 3))
        ]
        ms = result.details[str(len(memories))] = _race(rig, memories, slices)
        figures = median(ms["ours"]), "ms", median(ms["release"])
        result.rows.append(
            Row(f"Ranking {len(memories):,} memories", *figures, f"release {release.COMMIT}", 1 / 3)
        )
    return result


def _turns(vectors: dict[str, bytes]) -> Iterator[dict[str, Any]]:
    said = (
        (speaker, getattr(each, speaker)) for each in business.exchanges() for speaker in ("user", "agent")
    )
    for number, (speaker, text) in enumerate(said):
        turn = {"conversation": str(number // (2 * business.TURNS_PER_CALL)), "speaker": speaker}
        yield {
            "id": str(number),
            "text": text,
            "vector": vectors[text],
            "at": number,
            "order": number,
            **turn,
        }


def _articles(vectors: dict[str, bytes], entries: int) -> Iterator[dict[str, Any]]:
    """Two entries each, with the mean of their vectors: embedding 100,000 would take minutes."""
    texts, chance = [entry.text for entry in business.knowledge(entries)], random.Random(0)
    unit = {text: unpack(vectors[text]) for text in texts}
    for number, first in enumerate(itertools.cycle(texts)):
        second = chance.choice(texts)
        vector = pack(unit[first] + unit[second])
        yield {"id": str(number), "text": f"{first} {second}", "vector": vector, "at": 0, "order": number}


def _heard(rig: Rig, sentence: str) -> list[tuple[str, Any]]:
    texts = [words for words in dict.fromkeys(partials(sentence)) if len(words) >= _LEAST_CHARACTERS]
    return list(zip([*texts, sentence], rig.embedder.embed([*texts, sentence]), strict=True))


def _race(rig: Rig, memories: list[dict[str, Any]], slices: list[Any]) -> dict[str, list[float]]:
    """Each side's mean for a search, in each of the alternating slices."""
    path = rig.scratch / rig.name("ranking")
    path.write_bytes(pickle.dumps((memories, slices)))
    command = [sys.executable, "-m", "benchmarks.peers.ranker", path]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "cwd": ROOT}
    with ExitStack() as stack:
        rankers = {
            name: stack.enter_context(subprocess.Popen(command, env=os.environ | env, **pipes))
            for name, env in (("ours", {}), ("release", release.environment(CACHE)))
        }
        if not all(ranker.stdout.readline() for ranker in rankers.values()):
            raise RuntimeError("a ranker did not start")
        ms, checkers = {name: [] for name in rankers}, {name: Checker() for name in rankers}
        for utterances, (name, ranker) in itertools.product(slices, rankers.items()):
            print(file=ranker.stdin, flush=True)
            seconds, found = json.loads(ranker.stdout.readline())
            ms[name].append(round(1000 * seconds / sum(map(len, utterances)), 4))
            for utterance, ids in zip(utterances, found, strict=True):
                checkers[name].note([memories[int(each)]["text"] for each in ids], utterance[-1][0])
    for checker in checkers.values():
        checker.confirm()
    return ms
