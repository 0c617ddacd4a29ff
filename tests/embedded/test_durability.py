import contextlib
import resource
import shutil
import sqlite3
import subprocess
import sys
import threading

import httpx
import psutil
import pytest

from tests.support.api import ENDED, Api, eventually, said, turn


def test_every_acknowledged_event_survives_kill_9_exactly_once(new_server):
    server, acknowledged = new_server(checkpoint_interval_s=0.05).start(), []

    def publish(number):
        with contextlib.suppress(httpx.TransportError), httpx.Client(base_url=server.url) as http:
            while True:
                event = turn("user", str(number), session_id=f"s{number % 5}")
                assert http.post("/v1/events", json=event).status_code == 202
                acknowledged.append(number)
                number += 1

    for life in range(3):
        publisher = threading.Thread(target=publish, args=[life * 10**6])
        publisher.start()
        eventually(lambda: len(acknowledged) > 300 * (life + 1))  # noqa: B023
        server.kill()
        publisher.join()
        server.start()
    api = Api(server.url)
    stored = [int(text) for n in range(5) for _, text in api.call(f"s{n}").messages()]
    assert set(acknowledged) <= set(stored) and len(stored) == len(set(stored))


def test_a_debounce_and_an_open_utterance_survive_kill_9(new_server):
    server = new_server(debounce_ms=1500, debounce_max_ms=1500).start()
    api = Api(server.url)
    api.remember("Parcels go to the side door", user_id="ada")
    call = api.call(user_id="ada").send(said("where will my parcel be left", "partial"))
    server.kill()
    server.start()
    assert eventually(lambda: call.read()["memories"]) and eventually(call.messages)


def test_sigterm_exits_cleanly_with_a_stream_open(new_server):
    server = new_server().start()
    call = Api(server.url).call().send(said("Hello there"))
    with call.stream() as outputs:
        assert server.stop() == 0
        assert [output["type"] for output in outputs] == ["context"]
    assert '"level": "error"' not in server.log


def test_a_second_process_on_the_same_folder_is_refused(new_server):
    first = new_server("shared").start()
    with pytest.raises(RuntimeError, match="another cuecard is using"):
        new_server("shared").start()
    assert first.is_ready()


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_partial_that_could_not_be_written_is_refused(new_server):
    server = new_server().start()
    api, process = Api(server.url), psutil.Process(server.pid)
    partial = said("where is", "partial", session_id="s")
    process.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    refused = api.http.post("/v1/events", json=partial)
    assert refused.status_code == 503 and "data folder" in refused.json()["detail"]
    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert api.http.post("/v1/events", json=partial).status_code == 202


@pytest.mark.skipif(sys.platform != "linux", reason="sets another process's limits")
def test_a_full_disk_gives_an_error_and_no_false_acknowledgement(new_server):
    server = new_server(checkpoint_interval_s=0.2, compaction_tokens=10**9, context_window=10**9).start()
    api, process = Api(server.url), psutil.Process(server.pid)
    process.rlimit(resource.RLIMIT_FSIZE, (2**20, resource.RLIM_INFINITY))
    answers = {}
    for number in range(150):
        event = turn("assistant", f"{number} " + "x" * 20_000, session_id="s")
        answers[number] = response = api.http.post("/v1/events", json=event)
    assert response.status_code == 503 and "data folder" in response.json()["detail"]
    call, acknowledged = api.call("s"), [n for n, answer in answers.items() if answer.status_code == 202]

    def stored():
        return [int(text.split()[0]) for _, text in call.messages()]

    assert acknowledged and stored() == acknowledged
    eventually(lambda: not server.is_ready())

    process.rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    call.send(turn("assistant", "999"))
    eventually(server.is_ready)
    server.kill()
    server.start()
    assert stored() == [*acknowledged, 999]


def test_a_backup_of_a_running_server_restores(new_server, tmp_path):
    server = new_server(checkpoint_interval_s=600).start()
    api = Api(server.url)
    api.remember("Parcels go to the side door", user_id="ada")
    card = api.call("call", user_id="ada").send(said("Where will my parcel be left?")).card()
    command = [sys.executable, "-m", "cuecard", "backup", tmp_path / "copy", "--data-dir", server.data_dir]
    subprocess.run(command, check=True)
    assert "already exists" in subprocess.run(command, capture_output=True, text=True).stderr

    restored = new_server()
    restored.data_dir.mkdir()
    shutil.copy(tmp_path / "copy", restored.data_dir / "cuecard.sqlite3")
    assert card["memories"] and Api(restored.start().url).call("call").card() == card


@pytest.mark.parametrize(
    ("pragma", "cause"),
    [("user_version = 99", "upgrade cuecard"), ("application_id = 1", "not a cuecard database")],
)
def test_a_file_of_another_format_is_refused_untouched(new_server, pragma, cause):
    server = new_server().start()
    server.stop()
    file = server.data_dir / "cuecard.sqlite3"
    with contextlib.closing(sqlite3.connect(file)) as db:
        db.execute(f"PRAGMA {pragma}")
    before = file.read_bytes()
    with pytest.raises(RuntimeError, match=cause):
        server.start()
    assert file.read_bytes() == before


def test_erased_bytes_leave_the_disk_while_someone_elses_embedding_is_stuck(new_server, tmp_path):
    (gate := tmp_path / "gate").touch()
    server = new_server(
        module="tests.support.slow_embedder", env={"GATE": str(gate), "HOLD": "Stuck"}
    ).start()
    api = Api(server.url)
    api.remember("The code word is zanzibar", user_id="ada")
    api.call(user_id="bob").send(turn("assistant", "Stuck in traffic on the ring road"), ENDED)
    api.ok("DELETE", "/v1/users/ada")
    eventually(lambda: not any(b"zanzibar" in path.read_bytes() for path in server.data_dir.iterdir()))
    gate.unlink()
    eventually(lambda: api.search("a jam of cars", user_id="bob", threshold=0.3))
