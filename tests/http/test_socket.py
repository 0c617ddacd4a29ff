"""The WebSocket does what the routes do, on each runtime. Most tests share a server, as new tenants."""

import base64
import contextlib
import json
import re
import socket
import struct

import psutil
import pytest

from cuecard._http.sockets.frames import is_one_partial
from tests.behaviour.test_tenants import ALL, Host
from tests.conftest import _on_kafka
from tests.support.api import ENDED, Api, eventually, said, started, turn, unique
from tests.support.sockets import Socket, refusal

SHOP, DOOR = "https://shop.example", "Parcels go to the side door"
PAGE = {"type": "page", "url": f"{SHOP}/cart"}
FRESH = {"wait_ms": 20_000}
MOST_BYTES = 200_000


@pytest.fixture(scope="module", params=["embedded", "kafka"])
def host(request, tmp_path_factory):
    settings = {"max_request_bytes": MOST_BYTES, "allowed_origins": SHOP, "request_timeout_s": 3}
    settings |= {"log_level": "debug", "embedding_threads": 2, "max_lag_ms": 60_000}
    if request.param == "kafka":
        settings |= _on_kafka(request.getfixturevalue("broker")) | {"kafka_session_timeout_s": 20}
    host = Host(tmp_path_factory.mktemp("sockets"), **settings)
    with host.server:
        yield host
    # aiokafka complains of topics that are still being created.
    assert not re.findall(r'Traceback|"level": "error", "logger": "(?!aiokafka).*', host.server.log)


@pytest.fixture
def api(host):
    return host.tenant()


@pytest.fixture
def connect(host):
    with contextlib.ExitStack() as stack:
        yield lambda id, key, **options: stack.enter_context(Socket(host.server.url, id, key, **options))


def as_browser(key):
    return ["cuecard.v1", "cuecard.key." + base64.urlsafe_b64encode(key.encode()).decode().rstrip("=")]


def raw_upgrade(path, key):
    return (
        f"GET {path} HTTP/1.1\r\nhost: localhost\r\nauthorization: Bearer {key}\r\n"
        "connection: upgrade\r\nupgrade: websocket\r\nsec-websocket-version: 13\r\n"
        "sec-websocket-key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n"
    ).encode()


@contextlib.contextmanager
def raw_socket(server, key):
    with socket.socket() as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        connection.settimeout(60)
        connection.connect(("127.0.0.1", server.port))
        connection.sendall(raw_upgrade("/v1/sessions/s/socket", key))
        assert connection.recv(4096).startswith(b"HTTP/1.1 101")
        yield connection


def raw_frame(payload, first=0x81):
    return bytes([first, 0x80 | len(payload)]) + bytes(4) + payload


def test_a_card_covers_what_was_sent_before_it_and_is_the_routes(host, api, connect):
    api.remember(DOOR, user_id="ada")
    call = connect(id := "a/call é", api.name)
    call.send(events=started(user_id="ada"))
    call.send(events=[said("where do my", "partial")], follows=1)
    call.send(events=[said("Where do my parcels go?", session_id=id)], follows=2)
    call.send(card=FRESH)
    answers = [call.receive() for _ in range(4)]
    assert [answer["id"] for answer in answers] == [1, 2, 3, 4]
    assert DOOR in answers[3]["card"]["text"]
    assert answers[3]["card"] == api.call(id).card(after=answers[2]["token"])
    assert api.call(id).messages() == [("user", "Where do my parcels go?")]
    asked = {"format": "compact", "include": ["memories"], "query": "parcels"}
    assert call.ask(card=FRESH | asked)["card"] == api.call(id).card(**asked)
    assert host.operator.metric("cuecard_tenant_events_total", tenant=api.name) == 3


def test_frames_that_nobody_waits_for_keep_their_order(api, connect):
    call, words = connect("s", api.name), [f"{'abcdefghij'[n % 10] * (1 + n % 7)} " for n in range(300)]
    sent = [call.send(events=said(word, "partial", "agent", op="append")) for word in words]
    sent.append(call.send(events=said("", speaker="agent", op="append")))
    answers = [call.receive() for _ in sent]
    assert [answer["id"] for answer in answers if "token" in answer] == sent
    assert api.call("s").messages() == [("assistant", "".join(words).strip())]


def test_a_card_that_waits_holds_up_no_event(host, api, connect):
    api.remember(DOOR, user_id="ada")
    call = connect("s", api.name)
    host.gate.touch()
    try:
        call.send(events=[started(user_id="ada")])
        card = call.send(card=FRESH | {"query": "hold on, where do my parcels go?"})
        page = call.send(events=PAGE)
        assert [call.receive()["id"] for _ in range(2)] == [1, page]
    finally:
        host.gate.unlink()
    assert call.receive()["id"] == card


def test_nothing_overtakes_the_refused_events_that_it_follows(host, connect):
    api = host.tenant(events_per_s=2)
    call = connect("s", api.name)
    call.send(events=[turn("user", "lost"), turn("tool", "it has no tool_call_id")])
    call.send(events=turn("user", "second"), follows=1)
    call.send(events=turn("user", "third"), follows=2)
    assert [call.receive()["error"]["status"] for _ in range(3)] == [422, 424, 424]
    paid = call.ask(events=[turn("user", "first"), *[PAGE] * 200])["id"]
    over = call.ask(events=turn("user", "early"), follows=paid)
    assert over["error"]["status"] == 429 and "(events_per_s)" in over["error"]["detail"]
    assert over["error"]["retry_after"] > 30
    assert call.status(events=turn("user", "earlier"), follows=over["id"]) == 424
    assert api.call("s").messages() == [("user", "first")]
    assert host.refused(api, "events_per_s") == 1


def test_outputs_come_on_request_and_count_as_a_stream(host, connect):
    api = host.tenant(streams=1, live_sessions=1)
    api.remember(DOOR, user_id="ada")
    call, second = connect("s", api.name), connect("second", api.name)
    assert call.ask(stream=True) == {"id": 1}
    assert "(streams)" in second.ask(stream=True)["error"]["detail"]
    call.send(events=[started(user_id="ada"), said("Where do my parcels go?")])
    pushed = next(frame for frame in iter(call.receive, None) if DOOR in str(frame))
    assert (pushed["id"], pushed["output"]["type"]) == (1, "context")
    assert "(live_sessions)" in second.ask(events=started())["error"]["detail"]
    again = call.ask(stream=True)
    assert "error" not in again and call.receive() == pushed | {"id": again["id"]}
    call.send(events=ENDED)
    assert any(frame.get("output", {}).get("type") == "ended" for frame in iter(call.receive, None))
    call.ask(stream=False)
    assert second.status(stream=True) == 200
    second.raw.close()
    eventually(lambda: not host.operator.metric("cuecard_tenant_streams", tenant=api.name))


def test_a_bad_frame_is_named_and_the_socket_goes_on(api, connect):
    call = connect("s", api.name)
    deep = {"type": "custom", "values": json.loads('{"a":' * 40 + "1" + "}" * 40)}
    for frame, id, status, cause in [
        ("{", None, 422, "expected a JSON object"),
        (b'{"\xff": 1}', None, 422, "UTF-8"),
        ("[]", None, 422, "expected a JSON object"),
        ('{"id": 1, "events": ' + "[" * 50_000, None, 422, "expected a JSON object"),
        ({"card": {}}, None, 422, "id: a request needs one"),
        ({"id": "one"}, None, 422, "id: expected an integer"),
        ({"id": 1, "event": PAGE}, 1, 422, "exactly one of"),
        ({"id": 1, "events": PAGE, "card": {}}, 1, 422, "exactly one of"),
        ({"id": 1, "events": PAGE, "follows": "x"}, 1, 422, "follows: expected an integer"),
        ({"id": 1, "events": 7}, 1, 422, "expected an event"),
        ({"id": 1, "events": [PAGE, {"type": "page"}]}, 1, 422, "[1].url"),
        ({"id": 1, "events": PAGE | {"session_id": "other"}}, 1, 422, "another session"),
        ({"id": 1, "events": deep}, 1, 422, "max_json_depth"),
        ({"id": 1, "events": [PAGE] * 1001}, 1, 413, "max_request_items"),
        ({"id": 1, "card": []}, 1, 422, "card: expected"),
        ({"id": 1, "card": {"wait_ms": -1}}, 1, 422, "card.wait_ms"),
        ({"id": 1, "card": {"include": ["all"]}}, 1, 422, "include"),
        ({"id": 1, "card": {"after": ["x"]}}, 1, 422, "after"),
        ({"id": 1, "card": {"after": ["latest"] * 15_000}}, 1, 413, "card: over 131072 bytes"),
        ({"id": 1, "stream": "yes"}, 1, 422, "true or false"),
        ({"id": 1, "card": {}}, 1, 404, "no such session"),
    ]:
        call.raw.send(json.dumps(frame) if isinstance(frame, dict) else frame)
        answer = call.receive()
        assert (answer["id"], answer["error"]["status"]) == (id, status), frame
        assert cause in answer["error"]["detail"], frame
    assert call.ask() == {"id": 1}
    assert api.ok("GET", "/v1/sessions") == {"sessions": []}


def test_what_is_ignored_gets_the_routes_warnings(api, connect):
    call, event = connect("s", api.name), PAGE | {"userId": "ada", "tenant": "other", "session_id": "s"}
    first, *rest = call.ask(events=[event], folows=1)["warnings"]
    assert "did you mean follows?" in first
    assert rest == api.ok("POST", "/v1/events", json=[event])["warnings"] and len(rest) == 2
    assert "did you mean wait_ms?" in call.ask(card={"waitMs": 5})["warnings"][0]
    assert "userId" in str(api.call("s").read()["ignored"])


def test_each_request_needs_its_role(host, api, connect):
    keys = {role: unique(role) for role in ALL}
    host.keys |= {key: (api.name, [role]) for role, key in keys.items()}
    host.reload()
    requests = [{"events": PAGE}, {"card": {}}, {"stream": True}]
    for role, statuses in (("publish", [200, 403, 403]), ("read", [403, 200, 200])):
        call = connect("s", keys[role])
        assert [call.status(**request) for request in requests] == statuses
    url = host.server.url
    assert [refusal(url, "s", key)["status"] for key in (None, "wrong", keys["admin"])] == [401, 401, 403]
    assert "max_id_chars" in refusal(url, "s" * 300, api.name)["detail"]


def test_a_browser_sends_its_key_as_a_subprotocol_from_an_allowed_origin(host, api, connect):
    url, key = host.server.url, unique("key?>~")
    host.keys[key] = (api.name, ALL)
    host.reload()
    call = connect("s", None, subprotocols=as_browser(key), origin=SHOP)
    assert call.raw.subprotocol == "cuecard.v1" and call.status(events=PAGE) == 200
    assert "Sec-WebSocket-Extensions" not in call.raw.response.headers
    assert "allowed_origins" in refusal(url, "s", key, origin="https://evil.example")["detail"]
    assert refusal(url, "s", subprotocols=as_browser("wrong"))["status"] == 401
    assert "base64url" in refusal(url, "s", subprotocols=["cuecard.key.a"])["detail"]
    assert key not in host.server.log and as_browser(key)[1] not in host.server.log


def test_a_session_token_may_do_what_it_may_on_the_route(host, api, connect):
    owner = api.call("s").send(started())
    token, url = api.ok("POST", f"{owner.path}/tokens")["token"], host.server.url
    call, *_ = (connect("s", None, subprotocols=as_browser(token), origin=SHOP) for _ in range(4))
    requests = [{"events": PAGE}, {"events": said("Hi")}, {"card": {}}, {"stream": True}]
    assert [call.status(**request) for request in requests] == [200, 403, 403, 403]
    assert [refusal(url, id, token)["status"] for id in ("other", "s")] == [403, 429]
    api.ok("DELETE", owner.path)
    owner.send(started()).read()
    assert call.status(events=PAGE) == 401


def test_a_key_that_changes_loses_its_sockets(host, api, connect):
    keys = [unique(name) for name in ("revoked", "demoted", "moved")]
    host.keys |= dict.fromkeys(keys, (api.name, ALL))
    host.reload()
    kept, *others = (connect("s", key) for key in (api.name, *keys))
    assert [call.status(stream=True) for call in others] == [200] * 3
    del host.keys[keys[0]]
    host.keys |= {keys[1]: (api.name, ["publish"]), keys[2]: ("elsewhere", ALL)}
    host.reload()
    assert kept.status(events=[started(), ENDED]) == 200
    assert [call.until_closed() for call in others] == [([], 1008)] * 3


def test_a_socket_reaches_only_its_own_tenant(host, api, connect):
    other = host.tenant()
    api.remember(f"{DOOR} of {api.name}", user_id="ada")
    mine, theirs = connect("s", api.name), connect("s", other.name)
    theirs.ask(stream=True)
    asking = [started(user_id="ada", tenant=api.name), said("Where do my parcels go?", tenant=api.name)]
    token = mine.ask(events=asking)["token"]
    held = mine.ask(card=FRESH)["card"]
    assert api.name in held["text"]
    assert theirs.status(card={"after": [token]}) == 404
    theirs.send(events=[*asking, PAGE])
    heard, last = [], theirs.send(card=FRESH)
    while not heard or heard[-1]["id"] != last:
        heard.append(theirs.receive())
    assert "/cart" in heard[-1]["card"]["text"] and api.name not in str(heard)
    theirs.ask(events=ENDED)
    assert mine.ask(card=FRESH)["card"] == held


def test_a_socket_runs_on_its_tenants_share(host, api, connect):
    def seconds(kind):
        return host.operator.metric(f"cuecard_tenant_{kind}_seconds_total", tenant=api.name)

    call = connect("s", api.name)
    call.ask(events=[{"type": "page"}])  # so no fold is charged
    eventually(lambda: call.ask() and seconds("busy"))
    assert seconds("queued") == 0
    call.ask(events=[PAGE] * 500)
    assert seconds("queued") > 0


@pytest.mark.parametrize(
    "sent",
    [
        b"\x81\xff" + struct.pack("!Q", MOST_BYTES + 1) + bytes(4),
        raw_frame(b"", 0x01) + raw_frame(b"", 0) * 17_000,
    ],
    ids=["by its header", "in endless fragments"],
)
def test_a_message_past_the_limit_is_refused_before_it_has_come(host, api, sent):
    with raw_socket(host.server, api.name) as connection:
        connection.sendall(sent)
        closing = connection.recv(4096)
    assert (closing[0], *struct.unpack("!H", closing[2:4])) == (0x88, 1009)


def test_a_message_whose_fragments_never_end_is_timed_out_and_a_whole_one_is_not(host, api, connect):
    whole = connect("s", api.name)
    whole.raw.send(['{"id"', ":1}"])
    assert whole.receive() == {"id": 1}
    with raw_socket(host.server, api.name) as connection:
        connection.sendall(raw_frame(b'{"id"', 0x01))
        closing = connection.recv(4096)
    assert (closing[0], *struct.unpack("!H", closing[2:4])) == (0x88, 1008)
    assert b"request_timeout_s" in closing and whole.status() == 200


def test_a_message_may_be_as_long_as_the_limit(api, connect):
    call, frame = connect("s", api.name), json.dumps({"id": 1, "events": PAGE}).ljust(MOST_BYTES)
    for message in (frame, [frame[:9], frame[9:]]):
        call.raw.send(message)
        assert "token" in call.receive()


@pytest.mark.parametrize("first", [0x89, 0x8A], ids=["pings", "pongs"])
def test_a_flood_of_control_frames_is_dropped(host, api, first):
    def is_answered(connection, frames):
        connection.sendall(raw_frame(b"", first) * frames + raw_frame(b'{"id":1}'))
        heard = b""
        with contextlib.suppress(ConnectionError):
            while b'{"id":1}' not in heard and (more := connection.recv(4096)):
                heard += more
        return b'{"id":1}' in heard

    with raw_socket(host.server, api.name) as connection:
        assert is_answered(connection, 50) and not is_answered(connection, 2000)


def test_a_peer_that_never_reads_costs_little_memory_and_is_dropped(host, api):
    api.call("s").send({"type": "custom", "values": {f"k{n}": "word " * 150 for n in range(8)}}).card()
    process = psutil.Process(host.server.pid)
    before = process.memory_info().rss
    with raw_socket(host.server, api.name) as connection, pytest.raises(ConnectionError):
        for _ in range(2000):
            connection.sendall(raw_frame(b'{"id":1,"card":{}}') * 2000)
            assert process.memory_info().rss - before < 30e6


def test_only_the_sockets_path_upgrades_and_not_behind_another_request(host, api):
    assert "Upgrade" in api.request("GET", "/v1/sessions/s/socket").json()["detail"]
    behind = b"GET /healthz HTTP/1.1\r\nhost: h\r\n\r\n" + raw_upgrade("/v1/sessions/s/socket", api.name)
    for sent, last in ((raw_upgrade("/v1/sessions", api.name), b'"sessions"'), (behind, b"Upgrade header")):
        with socket.create_connection(("127.0.0.1", host.server.port), timeout=60) as connection:
            connection.sendall(sent)
            answers = b""
            while last not in answers:
                answers += (more := connection.recv(4096))
                assert more and answers.startswith(b"HTTP/1.1 200")


def test_with_no_keys_a_foreign_page_or_host_is_refused(embedded_server):
    url, address = embedded_server.url, ("127.0.0.1", embedded_server.port)
    assert refusal(url, "s") is None and refusal(url, "s", origin=url) is None
    assert "allowed_origins" in refusal(url, "s", origin=SHOP)["detail"]
    with socket.create_connection(address) as connection:  # as a page would come after DNS rebinding
        assert "allowed_hosts" in refusal("http://evil.example", "s", sock=connection)["detail"]


def test_sockets_leave_room_for_requests_and_other_tenants_and_end_with_their_token(new_server):
    keys = [{"key": name, "tenant": name, "roles": ALL} for name in ("noisy", "quiet")]
    server = new_server(max_connections=20, api_keys=keys, session_token_ttl_s=3).start()
    noisy = Api(server.url, "noisy")
    token = noisy.ok("POST", f"{noisy.call('s').send(started()).path}/tokens")["token"]
    with Socket(server.url, "s", token) as visitor:
        assert visitor.until_closed() == ([], 1008)
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(Socket(server.url, "s", "noisy")) for _ in range(15)]
        assert "max_connections" in refusal(server.url, "s", "noisy")["detail"]
        assert noisy.call("s").card() and refusal(server.url, "s", "quiet") is None
        for _ in range(30):  # idle connections push each other out
            stack.enter_context(socket.create_connection(("127.0.0.1", server.port)))
        assert [call.status() for call in calls] == [200] * 15
    eventually(lambda: refusal(server.url, "s", "noisy") is None)


def test_strict_masking_applies_and_a_flood_is_refused(new_server):
    server = new_server(max_lag_ms=1, strict_masking=True).start()
    with Socket(server.url, "s") as call:
        assert call.status(events=said("My PIN is 8264, if that helps")) == 200
    [(_, heard)] = Api(server.url).call("s").messages()
    assert "helps" in heard and "8264" not in heard
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(Socket(server.url, f"flood-{n}")) for n in range(40)]

        def refused():
            for call in calls:
                call.send(events=[PAGE] * 200)
            return [answer["error"] for call in calls if "error" in (answer := call.receive())]

        assert any("(max_lag_ms)" in error["detail"] for error in eventually(refused))


def test_what_was_acknowledged_survives_any_stop(own_server):
    server = own_server(max_lag_ms=60_000)
    for stop, code in ((server.stop, 1012), (server.kill, None)):
        with Socket(server.url, id := unique("call")) as call:
            call.ask(stream=True)
            call.ask(events=turn("user", "first"))
            texts = [unique("text") for _ in range(50)]
            sent = {call.send(events=turn("user", text)): text for text in texts}
            assert not stop()
            frames, closed_with = call.until_closed()
        acknowledged = [sent[frame["id"]] for frame in frames if "token" in frame]
        stored = [text for _, text in Api(server.start().url).call(id).messages()]
        assert closed_with == code and stored[: 1 + len(acknowledged)] == ["first", *acknowledged]
        assert code is None or len(stored) == 1 + len(acknowledged)
    assert "Traceback" not in server.log


def test_many_callers_lone_partials_are_each_durable_once_and_in_order(own_server):
    server, words = own_server(max_lag_ms=60_000), [f"{letter * 3} " for letter in "abcde"]
    with contextlib.ExitStack() as stack:
        calls = [stack.enter_context(Socket(server.url, f"s{n}")) for n in range(20)]
        for word in words:
            sent = [call.send(events=said(word, "partial", op="append")) for call in calls]
            answers = [call.receive() for call in calls]
            assert [answer["id"] for answer in answers if answer["token"]] == sent
        server.kill()
    api = Api(server.start().url)
    for n in range(20):
        assert api.call(f"s{n}").send(said("", op="append")).messages() == [("user", "".join(words).strip())]


@pytest.mark.parametrize(
    ("frame", "waits"),
    [
        ({"events": said("where is", "partial")}, True),
        ({"events": [said("where is", "partial")]}, True),
        ({"events": [said("where is", "partial"), said("Where is it?", "final")]}, False),
        ({"events": said("Where is it?", "final")}, False),
        ({"events": said("Where is it?")}, False),
        ({"events": PAGE}, False),
        ({"card": {}}, False),
        ([], False),
    ],
)
def test_only_a_lone_partial_waits_for_the_beat(frame, waits):
    assert is_one_partial(json.dumps(frame).encode()) == waits
