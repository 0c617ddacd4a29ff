"""A server that was restored knows what the first one did, and nothing that it had erased."""

import shutil
import stat

from tests.backup import story
from tests.backup.files import erased_words_in, query, rows_of
from tests.pipeline.wire import SOURCES, Wire
from tests.support.api import Api


def test_a_released_backup_restores_to_a_folder(run, released, new_server):
    assert len(erased_words_in(released.read_bytes())) == 7, "its last erasures are only in its log"
    server = new_server()
    run("restore", released, "--data-dir", server.data_dir)
    file = server.data_dir / "cuecard.sqlite3"
    assert erased_words_in(file.read_bytes()) == []
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    story.check(Api(server.start().url))


def test_a_released_backup_restores_to_kafka(run, released, new_topics, new_server):
    topics = new_topics()
    run("restore", released, *topics.flags, "--partitions", 3)
    wire = Wire(topics)
    stored = [wire.records(topic) for topic in (*SOURCES, "state-changelog", "dead-letter")]
    assert erased_words_in(b"".join(record.value() for records in stored for record in records)) == []
    story.check(Api(new_server(**topics.settings).start().url))


def test_a_cluster_moves_to_more_partitions_and_to_a_folder(run, new_topics, new_server, tmp_path):
    first, second = new_topics(), new_topics()
    worker = new_server(**first.settings, partitions=2, **story.SETTINGS)
    api = Api(worker.start().url)
    story.begin(api)
    entry = {"id": "dogs", "text": "Dogs cost 10 euros"}
    api.ok("PUT", "/v1/collections/prices?project_id=inns", json=[entry])
    collections = api.ok("GET", "/v1/collections?project_id=inns")["collections"]
    assert collections[0]["synced_at"]
    api.ok("POST", "/v1/users/guest/merge", json={"into": "nobody"})  # which checkpoints every partition
    story.go_on(api)
    assert Wire(first).uncheckpointed() > 15

    log = worker.log
    run("backup", live := tmp_path / "live", *first.flags)
    api.ok("POST", "/v1/users/guest/merge", json={"into": "nobody"})
    assert "partitions assigned" not in worker.log.removeprefix(log) and "failed" not in worker.log
    worker.kill()
    assert erased_words_in(live.read_bytes()) == []
    assert stat.S_IMODE(live.stat().st_mode) == 0o600
    assert query(live, "SELECT * FROM server") == [] and b"cluster-secret" not in live.read_bytes()

    assert "partitions: 5, memories: 7," in run("restore", live, *second.flags, "--partitions", 5).output
    run("backup", again := tmp_path / "again", *second.flags)
    assert rows_of(again) == rows_of(live)

    embedded = new_server()
    embedded.data_dir.mkdir()
    shutil.copy(again, embedded.data_dir / "cuecard.sqlite3")
    for server in [new_server(**second.settings).launch(), embedded.launch()]:
        api = Api(server.wait_ready().url)
        assert api.metric("cuecard_memories") == 7
        listed = api.ok("GET", "/v1/collections/prices?project_id=inns")["memories"]
        assert [memory["text"] for memory in listed] == [entry["text"]]
        assert api.ok("GET", "/v1/collections?project_id=inns")["collections"] == collections
        story.check(api)
