"""Records outlast a crash and a move to more partitions, and an erasure still reaches them there."""

from tests.support.api import ENDED, Api, eventually, said, started


def test_records_move_with_their_sessions(run, new_topics, new_server, tmp_path):
    first = new_server(keep_calls_days=30, end_grace_s=0)
    api = Api(first.start().url)
    api.remember({"id": "door", "text": "Parcels go to the zanzibar door"}, user_id="ada")
    calls = [api.call(f"call-{n}", user_id="ada") for n in range(6)]
    for call in calls:
        call.send(started(), said("Where will my parcel be left?")).card()
    for call in calls[1:]:
        call.send(ENDED)
        eventually(lambda: call.get().status_code == 404)  # noqa: B023
    api.ok("POST", "/v1/users/guest/merge", json={"into": "nobody"})  # which checkpoints
    records = [api.ok("GET", f"/v1/calls/{call.id}") for call in calls]
    assert all("zanzibar" in record["cards"][0]["text"] for record in records)
    first.kill()

    topics = new_topics()
    run("backup", file := tmp_path / "backup", "--data-dir", first.data_dir)
    run("restore", file, *topics.flags, "--partitions", 3)
    second = new_server(**topics.settings, keep_calls_days=30).launch()

    for server in (first.start(), second.wait_ready()):
        api = Api(server.url)
        assert [api.ok("GET", f"/v1/calls/{call.id}") for call in calls] == records
        assert len(api.ok("GET", "/v1/calls?user_id=ada")["calls"]) == len(calls)
        api.ok("DELETE", "/v1/users/ada/memories/door")
        assert not any("zanzibar" in str(api.ok("GET", f"/v1/calls/{call.id}")) for call in calls)
    eventually(lambda: not any(b"zanzibar" in path.read_bytes() for path in first.data_dir.iterdir()))
