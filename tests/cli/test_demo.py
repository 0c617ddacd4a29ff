import asyncio
import os
import re
import signal
import subprocess
import sys
from urllib.parse import unquote

import psutil
import pytest
from aiokafka.admin import AIOKafkaAdminClient

from tests.support.api import Api, eventually
from tests.support.ports import free_port

STAGES = (
    "not searched: under",
    "→ searched",
    "1. Order 4471",
    "End of speech to card",
    "SESSION METRICS",
    "middle turns removed",
    "user said",
    "The second call recalled",
)


def assert_whole_story(shown):
    places = [shown.index(stage) for stage in STAGES]
    assert places == sorted(places)
    assert "\x1b" not in shown


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    """Where the demo's server keeps its data."""
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    return lambda: list(tmp_path.glob("cuecard-demo-*"))


def test_it_runs_twice_on_a_server_of_any_defaults_and_leaves_nothing(run, strict_server):
    def held():
        return [
            strict_server.api.ok("GET", path, params={"limit": 1000})
            for path in ("/v1/memories", "/v1/sessions")
        ]

    before = held()
    for _ in range(2):
        assert_whole_story(run("demo", "--url", strict_server.url, "--api-key", "one").stdout)
    assert held() == before


def test_it_fails_when_the_story_does_not_hold(run, server, monkeypatch):
    monkeypatch.setattr("cuecard._cli.demo.script.KNOWN", ["The loyalty balance is 320 points."])
    assert "the first card lacks the order" in run("demo", "--url", server.url, status=1).stderr


def test_on_kafka_it_removes_its_topics_and_its_server(run, broker, temporary):
    async def topics():
        admin = AIOKafkaAdminClient(bootstrap_servers=broker)
        await admin.start()
        try:
            return set(await admin.list_topics())
        finally:
            await admin.close()

    before, children = asyncio.run(topics()), psutil.Process().children()
    result = run("demo", "--broker", broker)
    assert_whole_story(result.stdout)
    assert "cleanly" not in result.stderr
    assert not [name for name in asyncio.run(topics()) - before if name.startswith("cuecard-demo-")]
    assert (psutil.Process().children(), temporary()) == (children, [])


def test_a_server_that_cannot_start_says_why(run, temporary):
    result = run("demo", "--broker", address := f"127.0.0.1:{free_port()}", status=1)
    assert f"can't use Kafka at {address}" in result.stderr.splitlines()[-1]
    assert temporary() == []


def watch(*options):
    """At many times the speaking pace."""
    program = "import cuecard._cli.demo.story as story; story._WORD_S = 0.01; import cuecard.__main__"
    command = [sys.executable, "-c", program, "demo", "--watch", *options]
    return subprocess.Popen(
        command, stdout=subprocess.PIPE, encoding="utf-8", env=os.environ | {"PYTHONUTF8": "1"}
    )


def read_until(process, text):
    shown = ""
    while text not in shown:
        row = process.stdout.readline()
        assert row, shown
        shown += row
    return shown


def test_watch_keeps_both_calls_open_to_the_inspector_until_ctrl_c(server, api):
    with watch("--url", server.url) as demo:
        try:
            links = re.findall(r"Watch it at (\S+)/\?session=(\S+)", read_until(demo, "Ctrl-C"))
            calls = [api.call(unquote(name)) for url, name in links if url == server.url]
            assert [call.read()["status"] for call in calls] == ["ended", "active"]
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert [call.get().status_code for call in calls] == [404, 404]


def test_watch_ends_on_a_finished_call_that_can_be_reviewed(run):
    with watch() as demo:
        try:
            shown = read_until(demo, "Ctrl-C")
            url, name = re.findall(r"(\S+)/\?session=(\S+)", shown)[-1]
            review = run(*re.search(r"cuecard (inspect .*)", shown)[1].split()).stdout
            why = run("inspect", name, "--why-not", "loyalty points", "--url", url).stdout
        finally:
            demo.send_signal(signal.SIGINT)
    assert demo.returncode == 0
    assert f"Call {name}: ended" in review
    assert review.index("will turn up?") < review.index("Card 1") < review.index("Order 4471")
    assert "Card 2" in review
    assert "Not on the card (under_threshold)" in why


def test_a_killed_demo_leaves_no_server(temporary):
    with watch() as demo:
        try:
            url = re.search(r"(\S+)/\?session=", read_until(demo, "?session="))[1]
            with Api(url).http as http:
                assert http.get("/readyz").is_success
            [server], folders = psutil.Process(demo.pid).children(), temporary()
        finally:
            demo.kill()
    assert folders
    eventually(lambda: not temporary())
    eventually(lambda: not server.is_running() or server.status() == psutil.STATUS_ZOMBIE)
