import time

import httpx
import pytest

from cuecard._config import Config
from cuecard._core.errors import Forbidden, StartupError, Unauthorized
from cuecard._http.access import Access
from cuecard._http.app import build_api
from cuecard._server import serve
from tests.http.platforms import ROUTE_OF
from tests.support.api import ENDED, Api, eventually, said, started, unique

PAGE = {"type": "page", "url": "https://shop.example/"}
SESSION = "/v1/sessions/{id}"
# Method, path, body, and the one role that may call it.
ROUTES = [
    ("POST", "/v1/events", [], "publish"),
    ("GET", "/v1/dead-letters", None, "admin"),
    ("GET", "/v1/sessions", None, "read"),
    ("GET", SESSION, None, "read"),
    ("DELETE", SESSION, None, "admin"),
    *(("GET", f"{SESSION}/{part}", None, "read") for part in ("context", "history", "stream")),
    ("GET", f"{SESSION}/why-not?memory=m", None, "read"),
    ("GET", "/v1/calls", None, "read"),
    ("GET", "/v1/calls/{id}", None, "read"),
    ("GET", "/v1/users/{id}/profile", None, "read"),
    ("PATCH", "/v1/global/memories/{memory}", {"pinned": True}, "admin"),
    ("PATCH", "/v1/users/{id}/memories/{memory}", {"pinned": True}, "admin"),
    ("PATCH", "/v1/projects/{id}/memories/{memory}", {"pinned": True}, "admin"),
    ("POST", f"{SESSION}/prompt", {"base": "Hi"}, "read"),
    ("POST", f"{SESSION}/tokens", None, "publish"),
    ("POST", f"{SESSION}/tools/getContext", {}, "read"),
    ("POST", f"{SESSION}/tools/remember", {"text": "Keeps bees"}, "publish"),
    ("POST", f"{SESSION}/tools/finish_task", {"summary": "Done"}, "publish"),
    ("POST", f"{SESSION}/tools/forget", {"about": "bees"}, "publish"),
    ("GET", "/v1/tools/openai", None, "read"),
    ("POST", "/v1/memories", [{"text": "Keeps bees", "user_id": "u"}], "publish"),
    ("POST", "/v1/memories", [{"text": "Opens at nine", "scope": "global", "feature": "hours"}], "admin"),
    ("POST", "/v1/memories/search", {"query": "bees"}, "read"),
    ("GET", "/v1/memories", None, "admin"),
    (
        "POST",
        "/v1/calls",
        {"session_id": "old", "user_id": "u", "turns": [{"role": "user", "content": "Hi"}]},
        "publish",
    ),
    ("GET", "/v1/collections", None, "read"),
    ("GET", "/v1/collections/{name}", None, "read"),
    ("PUT", "/v1/collections/{name}", [{"text": "Closes at five", "feature": "hours"}], "admin"),
    ("PATCH", "/v1/collections/{name}", {"remove": ["1"]}, "admin"),
    ("DELETE", "/v1/collections/{name}", None, "admin"),
    ("GET", "/v1/global/memories", None, "read"),
    ("DELETE", "/v1/global/memories/{memory}", None, "admin"),
    *(
        (method, f"/v1/{owners}/{{id}}{rest}", None, role)
        for owners in ("users", "projects")
        for method, rest, role in [
            ("GET", "/memories", "read"),
            ("GET", "/memory.md", "read"),
            ("DELETE", "/memories/{memory}", "admin"),
            ("POST", "/mask", "admin"),
            ("DELETE", "", "admin"),
        ]
    ),
    ("POST", "/v1/users/{id}/merge", {"into": "account"}, "admin"),
    ("GET", "/metrics", None, "read"),
]


@pytest.fixture(scope="module")
def http(keyed_server):
    with httpx.Client(base_url=keyed_server.url) as client:
        yield client


@pytest.fixture(scope="module")
def acme(keyed_server):
    return Api(keyed_server.url, "acme")


def status(http, method, path, key=None, body=None, **headers):
    headers |= {"Authorization": f"Bearer {key}"} if key else {}
    with http.stream(method, path, json=body, headers=headers) as response:
        return response.status_code


def test_the_table_of_roles_misses_no_route():
    listed = {
        (method, path.replace("tools/openai", "tools/{provider}").partition("?")[0])
        for method, path, *_ in ROUTES
    }
    documented = {
        (m.upper(), path) for path, methods in build_api().openapi()["paths"].items() for m in methods
    }
    assert documented - listed == {
        ("GET", "/healthz"),
        ("GET", "/readyz"),
        ("GET", "/v1/key"),  # any role: see test_key.py
        ("POST", f"{SESSION}/tools/{{name}}"),
        *(("POST", route) for route in ROUTE_OF.values()),  # they take no key: see test_webhooks.py
    }


@pytest.mark.parametrize(("method", "path", "body", "role"), ROUTES)
def test_each_role_on_each_route(http, acme, method, path, body, role):
    call = acme.call().send(started())
    token = acme.ok("POST", f"{call.path}/tokens")["token"]
    memory = "m"
    if method == "PATCH" and "{memory}" in path:
        scope = path.split("/")[2].removesuffix("s")
        owner = {"feature": "hours"} if scope == "global" else {f"{scope}_id": call.id}
        [memory] = acme.remember("Keeps bees", scope=scope, **owner)
    path = path.format(id=call.id, memory=memory, name="kb")
    assert [status(http, method, path, key, body) for key in (None, "wrong")] == [401, 401]
    refused = {"publish", "read", "admin"} - {role} | ({token} if path != "/v1/events" else set())
    assert {status(http, method, path, key, body) for key in refused} == {403}
    assert 200 <= status(http, method, path, role, body) < 300


def test_probes_need_no_key_and_mcp_and_the_peer_route_do(http):
    assert [status(http, "GET", path) for path in ("/healthz", "/readyz")] == [200, 200]
    assert status(http, "POST", "/mcp", body={}) == 401
    assert status(http, "POST", "/internal/v1/requests", "acme", {}, **{"cuecard-peer": "1.00"}) == 401


def test_a_key_may_be_configured_by_its_hash(http):
    assert status(http, "GET", "/v1/sessions", "secret") == 200


def test_tenants_share_nothing(keyed_server, acme):
    rival, name = Api(keyed_server.url, "rival"), unique("n")
    acme.remember("The vault code is 7731", user_id=f"x/{name}")
    acme.remember("The vault code is 7731", user_id=name)
    acme.remember("The vault opens at nine", scope="global")
    call = acme.call(f"x/{name}", user_id=name).send(
        said("Hello", tenant="acme/x"), said("Hi", user_id="other")
    )
    eventually(lambda: acme.dead_letters(call.id))

    for session in (call.id, name):
        assert {rival.call(session).get(part).status_code for part in ("", "/context", "/history")} == {404}
    assert rival.search("vault code", user_id=name) == rival.dead_letters(call.id) == []
    assert rival.ok("GET", "/v1/sessions")["sessions"] == rival.ok("GET", "/v1/memories")["memories"] == []
    child = rival.call().send(started(parent_session_id=call.id))
    assert child.messages() == []
    assert rival.request("DELETE", call.path).status_code == 404
    rival.ok("DELETE", f"/v1/users/{name}")
    assert call.messages() and acme.texts(name)


def test_a_session_token_publishes_only_page_and_custom_to_its_own_session(http, acme):
    call = acme.call().send(started())
    token = acme.ok("POST", f"{call.path}/tokens")["token"]

    def publish(event, key=token, origin="https://shop.example"):
        return status(http, "POST", "/v1/events", key, {"session_id": call.id} | event, Origin=origin)

    assert [publish(PAGE), publish({"type": "custom", "values": {"a": 1}})] == [202, 202]
    forged = [
        PAGE | {"user_id": "ada"},
        PAGE | {"session_id": "other"},
        {"type": "user", "role": "admin"},
        ENDED,
    ]
    assert {publish(event) for event in forged} == {publish(PAGE, origin="https://evil.example")} == {403}
    assert publish(PAGE, token[:-4] + "AAAA") == 401
    assert call.read()["custom"] == {"a": 1}
    call.send(ENDED, started())
    assert publish(PAGE) == 401


def test_a_key_listed_twice_is_refused():
    with pytest.raises(ValueError, match="listed twice"):
        Config(api_keys=[{"key": "k", "roles": ["read"]}, {"key": "k", "tenant": "b", "roles": ["admin"]}])


def test_a_session_token_expires(monkeypatch):
    access, now = Access(Config(), b"s" * 32), time.time()
    with monkeypatch.context() as earlier:
        earlier.setattr(time, "time", lambda: now - 1000)
        token, _ = access.issue_token("acme", "call", "first")
    with pytest.raises(Unauthorized, match="expired"):
        access.identify({"authorization": f"Bearer {token}", "host": "localhost"})


@pytest.mark.parametrize(
    ("headers", "expected"),
    [
        ({"Host": "localhost:8470"}, 200),
        ({"Host": "[::1]:8470", "Origin": "http://[::1]:8470"}, 200),
        ({"Host": "rebound.example"}, 403),
        ({"Host": "localhost.evil.example"}, 403),
        ({"Origin": "https://evil.example"}, 403),
        ({"Origin": "http://localhost:3000"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_a_keyless_server_rejects_foreign_hosts_and_origins(embedded_server, headers, expected):
    assert httpx.get(f"{embedded_server.url}/v1/sessions", headers=headers).status_code == expected


def test_a_missing_host_is_foreign():
    with pytest.raises(Forbidden):
        Access(Config(), b"").check_source("", None)


def test_listening_beyond_loopback_without_keys_is_refused(monkeypatch):
    monkeypatch.setattr(
        "cuecard._http.server.HttpServer.bind", lambda self: pytest.fail("it went on to listen")
    )
    with pytest.raises(StartupError, match="allow_open"):
        serve(Config(host="0.0.0.0"))
