"""The load of the shop's calls, and what decides that a server has held it."""

import asyncio
import itertools
import json
import math
import random
import subprocess
import sys
from collections import Counter, defaultdict
from contextlib import closing

import pytest
from aiohttp import WSMsgType, web
from aiohttp.test_utils import TestServer

from benchmarks.harness import release
from benchmarks.harness.trial import Judge
from benchmarks.load import business, switchboard
from benchmarks.load.calls import Checker
from benchmarks.load.client import Client, WrongAnswer
from benchmarks.load.schedule import Timings
from benchmarks.load.speech import subject_of
from benchmarks.load.switchboard import Heard, Switchboard
from benchmarks.load.websocket import WebSocket
from benchmarks.measures import live_calls
from tests.support.servers import ROOT


def test_the_knowledge_base_has_ten_thousand_different_entries():
    assert len({entry.text for entry in business.knowledge(10_000)}) == 10_000


def test_each_question_has_a_memory_with_the_owner_that_it_names():
    who = business.caller(7)
    held = {
        "user": " ".join(exchange.user for call in who.past_calls for exchange in call),
        "global": " ".join(entry.text for entry in business.knowledge(1000)),
    }
    asked = list(itertools.islice(business.questions(who, 1000, random.Random(0)), 200))
    assert all(subject_of(question.text) in held[question.scope] for question in asked)
    assert 80 < sum(question.scope == "user" for question in asked) < 120


def test_a_card_is_right_only_with_the_right_owners_memory():
    checker = Checker()
    for card in b'{"memories":[{"text":"a kayak","scope":"global"}]}', b'{"memories":[]}':
        checker.check(card, "about the kayak", "user")
    checker.check(b'{"memories":[{"text":"a kayak","scope":"user"}]}', "about the kayak", "user")
    assert (checker.on_subject, checker.answers) == (1, 3)
    with pytest.raises(WrongAnswer, match="pending"):
        checker.check(b'{"memories":[{"text":"a kayak","scope":"user"}],"pending":true}', "kayak", "user")


@pytest.fixture
def wiretap(monkeypatch):
    """A switchboard that plays without waiting, and the events of each of its sessions."""
    sent = defaultdict(list)

    class Tap:
        def __init__(self, client, session):
            self.events = sent[session]

        async def publish(self, events):
            events = json.loads(events)
            self.events += events if isinstance(events, list) else [events]

        async def publish_and_read(self, events, wait_ms):
            await self.publish(events)
            return b'{"text":"","memories":[],"pending":false}'

        def close(self):
            pass

    async def at_once(steps, stop=bool):
        for _, action, _ in itertools.takewhile(lambda _: not stop(), steps):
            await action()

    monkeypatch.setattr(switchboard, "play", at_once)
    return Switchboard(Client(0), Tap, callers=500, entries=1000, has_profiles=False), sent


async def test_calls_are_whole_however_trials_are_cut_short(wiretap):
    board, sent = wiretap
    for count, steps in (10, 300), (40, 1), (25, 777), (40, math.inf), (40, 50), (40, math.inf):
        await board.connect(count)
        heard = Heard()
        await board.plan(count, 70, heard)(stop=lambda heard=heard, steps=steps: heard.sent.total() >= steps)
    ended = [events for events in sent.values() if events[-1]["type"] == "session.ended"]
    assert len(ended) >= 40
    for events in ended:
        assert events[0]["type"] == "session.started"
        assert len({event["id"] for event in events}) == len(events)
        assert sum(event.get("state") == "turn_end" for event in events) == 2 * business.TURNS_PER_CALL
    assert len({events[0]["user_id"] for events in sent.values()}) == len(sent)


async def test_a_call_that_was_refused_at_its_start_is_opened_again_before_the_next_trial(
    wiretap, monkeypatch
):
    async def refuse(*_):
        raise WrongAnswer("status 429")

    board, sent = wiretap
    await board.connect(40)
    with monkeypatch.context() as overloaded, pytest.raises(WrongAnswer):
        overloaded.setattr(
            board.transport,
            "publish_and_read",
            lambda self, events, _: (
                refuse() if b"session.started" in events else asyncio.sleep(0, b'{"memories":[]}')
            ),
        )
        await board.plan(40, 70, Heard())()
    (refused,) = [events for events in sent.values() if not events]
    await board.connect(40)
    assert [event["type"] for event in refused] == ["session.started"]


@pytest.mark.parametrize("count", [7, 300])
async def test_a_confirmation_has_a_thousand_cards_and_its_share_of_ends(wiretap, count):
    board, heard = wiretap[0], Heard()
    await board.connect(count)
    await board.plan(count, board.seconds_for(count, 1000), heard)()
    assert 1000 <= heard.sent["final"] == heard.planned_cards < 1050
    assert len(heard.ended) == pytest.approx(1000 / business.TURNS_PER_CALL, rel=0.25)


def test_a_trial_fails_with_its_eleventh_slow_card_of_a_thousand():
    heard = Heard(Timings([5.0] * 50 + [100.0] * 10), planned_cards=1000)
    judge = Judge(heard)
    assert judge.fault() is None
    heard.cards.ms.append(math.inf)
    assert "11 of 1000" in judge.fault()


@pytest.mark.parametrize("kind", ["events", "greetings"])
def test_a_trial_fails_with_one_refusal(kind):
    heard = Heard(planned_cards=1000, **{kind: Timings(failures=Counter(["status 429"]))})
    assert Judge(heard).fault() == "status 429"


def test_rows_compare_each_runtime_with_its_own_release():
    counts = {"embedded": 600, "kafka": 290, "release-embedded": 200, "release-kafka": 100, "mem0": 90}
    rows = live_calls.rows({name: {"calls": calls} for name, calls in counts.items()})
    verdicts = [(row.baseline, row.at_least, row.met) for row in rows if row.against]
    assert verdicts == [(200, 3, True), (90, 6, True), (100, 3, False), (90, 3, True)]


async def test_the_socket_matches_answers_of_any_size_and_reports_refusals():
    ponged = asyncio.Event()

    async def answer(request):
        socket = web.WebSocketResponse(autoping=False)
        await socket.prepare(request)
        await socket.ping()
        async for message in socket:
            if message.type == WSMsgType.PONG:
                ponged.set()
            elif "card" in (frame := message.json()):
                await socket.send_json(frame)
            elif frame["events"]:
                await socket.send_json({"id": frame["id"], "error": {"status": 429}})
            else:
                await socket.close()
        return socket

    app = web.Application()
    app.router.add_get("/socket", answer)
    async with TestServer(app, host="127.0.0.1") as server, asyncio.timeout(10):
        with closing(WebSocket(server.port, "/socket")) as socket:
            cards = [b'"%b"' % (b"x" * size) for size in (1, 200, 300_000)]
            assert await asyncio.gather(*(socket.ask(b"card", card) for card in cards)) == cards
            await ponged.wait()
            with pytest.raises(WrongAnswer, match="429"):
                await socket.ask(b"events", b"[1]")
            for _ in range(2):
                with pytest.raises(ConnectionError):
                    await socket.ask(b"events", b"[]")
        with closing(WebSocket(server.port, "/other")) as socket, pytest.raises(WrongAnswer, match="404"):
            await socket.ask(b"card", b"{}")


@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="needs a clone")
def test_an_exported_commit_is_imported_in_place_of_the_installed_code(tmp_path):
    command = [sys.executable, "-c", "import cuecard; print(cuecard.__file__)"]
    found = subprocess.check_output(command, env=release.environment(tmp_path, "HEAD"), cwd=ROOT, text=True)
    assert found.startswith(str(tmp_path))


def test_a_clone_without_the_release_says_what_to_do(tmp_path):
    with pytest.raises(RuntimeError, match="git fetch --unshallow"):
        release.environment(tmp_path, "0000000")
    assert not list(tmp_path.iterdir())
