"""No route lets one tenant read or change what is another's. A route that has no case here fails.

All that a tenant stores holds its name, which makes a leak easy to see.
"""

import json
import re
from dataclasses import dataclass
from itertools import takewhile
from unittest.mock import MagicMock

import httpx
import pytest

from cuecard._config import Config
from cuecard._http import app
from cuecard._worker.signing import PEER_PATH
from cuecard.tools._arguments import TOOLS
from tests.http.platforms import PLATFORMS, ROUTE_OF, Call
from tests.support.api import ENDED, Api, eventually, said, started, unique
from tests.support.servers import Server

READS, CHANGES, NO_DATA = "reads", "changes", "holds no tenant's data"
SESSION, COLLECTION = "/v1/sessions/{id}", "/v1/collections/{name}"


@dataclass(frozen=True)
class Case:
    """In a request, ID is the id of everything that the owner has, and OWNER is the owner's name."""

    method: str
    route: str
    effect: str
    """What the request does when the owner sends it."""
    body: object = None
    query: str = ""
    name: str = "ID"
    """Fills the parameters of the route other than `{id}`."""
    variant: str = ""
    headers: tuple = (("Cuecard-Session", "ID"),)
    deliver: object = None
    """For a webhook: makes the request, given the platform and the call."""

    def __str__(self):
        return " ".join(filter(None, (self.method, self.route, self.variant, self.query)))


def event(variant, *events):
    body = [{"session_id": "ID", "tenant": "OWNER"} | each for each in events]
    return Case("POST", "/v1/events", CHANGES, body, variant=variant)


def rpc(method, **params):
    return {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}


def tool(name, effect, **arguments):
    yield Case("POST", f"{SESSION}/tools/{{name}}", effect, arguments, name=name, variant=name)
    yield Case("POST", "/mcp", effect, rpc("tools/call", name=name, arguments=arguments), variant=name)
    asked, user = rpc("tools/call", name=name, arguments=arguments), ("Cuecard-User", "ID")
    yield Case("POST", "/mcp", effect, asked, "both", variant=name, headers=(user, ("Cuecard-Session", "ID")))
    if name != "finish_task":
        alone = rpc("tools/call", name=name, arguments=arguments or {"query": "bees"})
        yield Case("POST", "/mcp", effect, alone, "user", variant=name, headers=(user,))


def webhooks_of(platform):
    def case(kind, variant, effect, deliver):
        return Case("POST", ROUTE_OF[platform, kind], effect, variant=variant, deliver=(platform, deliver))

    yield case("start", "start", READS, lambda via, call: via.start(call))
    yield case("tool", "getContext", READS, lambda via, call: via.tool_call(call, "getContext", {}))
    yield case(
        "tool", "remember", CHANGES, lambda via, call: via.tool_call(call, "remember", {"text": "Sold"})
    )
    yield case(
        "report", "report", CHANGES, lambda via, call: via.report(call.say("I moved to Lisbon last year"))
    )


def memories_of(scope):
    route, owner, note = f"/v1/{scope}s/{{id}}", {f"{scope}_id": "ID"}, {"id": "ID", "text": "Sold the hives"}
    call = {"session_id": "ID", "turns": [{"role": "user", "content": "I moved to Lisbon last year"}]}
    yield Case("GET", f"{route}/memories", READS)
    yield Case("GET", f"{route}/memory.md", READS)
    yield Case("DELETE", f"{route}/memories/{{memory}}", CHANGES)
    yield Case("PATCH", f"{route}/memories/{{memory}}", CHANGES, {"text": "Sold the hives"})
    yield Case("POST", f"{route}/mask", CHANGES)
    yield Case("DELETE", route, CHANGES)
    yield Case("POST", "/v1/memories", CHANGES, [note | owner], "count_replaced=true", variant=scope)
    yield Case("POST", "/v1/memories/search", READS, {"query": "bees"} | owner, variant=scope)
    yield Case("POST", "/v1/calls", CHANGES, call | owner, variant=scope)


def collections_of(owner):
    yield Case("GET", "/v1/collections", READS, query=owner)
    yield Case("GET", COLLECTION, READS, query=owner)
    yield Case("PUT", COLLECTION, CHANGES, [{"id": "ID", "text": "Closed on Sundays"}], owner)
    yield Case("PATCH", COLLECTION, CHANGES, {"remove": ["ID:ID"]}, owner)
    yield Case("DELETE", COLLECTION, CHANGES, query=owner)


CASES = [
    event("page", {"type": "page", "url": "https://shop.example/cart"}),
    event("end", said("I moved to Lisbon last year"), ENDED),
    event("child", started(session_id="ID-child", parent_session_id="ID")),
    Case("GET", "/v1/dead-letters", READS),
    Case("GET", "/v1/sessions", READS),
    Case("GET", SESSION, READS),
    *(Case("GET", "/v1/calls", READS, query=query) for query in ("", "user_id=ID", "session_id=ID-past")),
    Case("GET", "/v1/calls/{id}", READS),
    Case("GET", "/v1/calls/{id}", READS, variant="past"),
    Case("GET", f"{SESSION}/context", READS, query="query=bees&wait_ms=20000"),
    Case("GET", f"{SESSION}/history", READS),
    Case("GET", f"{SESSION}/stream", READS),
    Case("GET", f"{SESSION}/why-not", READS, query="memory=ID"),
    Case("GET", f"{SESSION}/why-not", READS, query="memory=ID&scope=user&owner=ID"),
    Case("DELETE", SESSION, CHANGES),
    Case("POST", f"{SESSION}/prompt", CHANGES, {"base": "Be brief."}),
    Case("POST", f"{SESSION}/tokens", CHANGES),
    *tool("getContext", READS),
    *tool("remember", CHANGES, text="Sold the hives"),
    *tool("forget", CHANGES, about="my bees"),
    *tool("finish_task", CHANGES, summary="All sorted."),
    *memories_of("user"),
    *memories_of("project"),
    Case("POST", "/v1/users/{id}/merge", CHANGES, {"into": "account"}),
    Case("GET", "/v1/memories", READS),
    Case("GET", "/v1/memories", READS, query="user_id=ID"),
    Case(
        "POST", "/v1/memories", CHANGES, [{"id": "ID", "text": "Shut", "scope": "global"}], variant="global"
    ),
    Case("POST", "/v1/memories/search", READS, {"query": "bees"}, variant="global"),
    Case("GET", "/v1/global/memories", READS),
    Case("DELETE", "/v1/global/memories/{memory}", CHANGES),
    Case("PATCH", "/v1/global/memories/{memory}", CHANGES, {"text": "Sold the hives"}),
    Case("GET", "/v1/users/{id}/profile", READS),
    Case("GET", "/v1/key", READS),
    *(case for platform in PLATFORMS for case in webhooks_of(platform)),
    *collections_of(""),
    *collections_of("user_id=ID"),
]
WITHOUT_DATA = [
    *(Case("GET", route, NO_DATA) for route in ("/", "/docs", "/cuecard.js", "/openapi.json")),
    *(Case("GET", route, NO_DATA) for route in ("/healthz", "/readyz", "/metrics")),
    Case("GET", "/docs/{name}", NO_DATA, name="start.js"),
    Case("GET", "/inspector/{name}", NO_DATA, name="main.js"),
    Case("GET", "/v1/tools/{provider}", NO_DATA, name="openai"),
    Case("POST", "/mcp", NO_DATA, rpc("tools/list"), variant="tools/list"),
    Case("POST", PEER_PATH, NO_DATA, {}),
]
_SPARE_TENANTS = 10
NUMBER = "+12025550143"


class Tenant(Api):
    def __init__(self, http, name):
        self.http, self.name, self.key = http, name, name

    def request(self, method, path, **options):
        return super().request(method, path, headers={"Authorization": f"Bearer {self.key}"}, **options)

    def fill(self, id):
        """Some of everything that a tenant can have."""
        name, owners = self.name, [{"scope": "global"}, {"user_id": id}, {"project_id": id}]
        heard = {"conversation": "c", "speaker": "user", "sources": [{"via": "conversation"}]}
        notes = [
            {"id": id, "text": f"The bees live at {name}", "pinned": True},
            {"text": f"At {name} my PIN is 8264"} | heard,
            {"text": f"My bees swarmed at {name}"} | heard,
            {"id": id, "text": f"Honey is sold at {name}", "origin": {"collection": id}},
            {"text": "Opens at nine", "origin": {"collection": name}},
        ]
        self.remember(*(note | owner for note in notes for owner in owners))
        self.remember({"text": f"Keeps bees at {name}", "pinned": True}, user_id=NUMBER)
        self.call(id, user_id=id).send(
            started(platform=name),
            {"type": "page", "url": f"https://shop.example/{name}", "title": name},
            said(f"I keep my bees at {name}"),
            said(f"A stray line from {name}", user_id="someone else"),
        ).card()
        past = self.call(f"{id}-past", user_id=id)
        past.send(started(platform=name, settings={"end_grace_s": 0}), said(f"Bye, {name}")).card()
        past.send(ENDED)
        eventually(lambda: past.get().status_code == 404 and f"Bye, {name}" in self.texts(id))
        eventually(lambda: self.dead_letters(id))
        return self

    def holdings(self, id):
        """Read from the rows, and by a search too, since its index is kept apart."""
        sessions = [self.call(id).get(), self.call(id).get("/history"), self.call(f"{id}-child").get()]
        lists = [self.ok("GET", f"/v1/{kind}") for kind in ("sessions", "memories", "dead-letters", "calls")]
        found = self.search("bees", user_id=id, project_id=id, threshold=-1, limit=20)
        return [answer.json() for answer in sessions], lists, found

    def stream(self, id):
        return self.http.stream(
            "GET", SESSION.format(id=id) + "/stream", headers={"Authorization": f"Bearer {self.key}"}
        )

    def send(self, case, id, owner):
        """The status and the text of the answer; of a stream, its first message."""

        def filled(text):
            return text.replace("ID", id).replace("OWNER", owner.name)

        if case.deliver:
            return self.deliver(case, id, self)
        path = re.sub(
            r"\{\w+\}", case.name, case.route.replace("{id}", "ID-past" if case.variant == "past" else "ID")
        )
        headers = {
            "Authorization": f"Bearer {self.key}",
            **{name: filled(value) for name, value in case.headers},
            "Accept": "application/json, text/event-stream",
        }
        body = json.loads(filled(json.dumps(case.body)))
        with self.http.stream(case.method, filled(f"{path}?{case.query}"), json=body, headers=headers) as got:
            endless = "event-stream" in got.headers.get("content-type", "")
            text = "\n".join(takewhile(bool, got.iter_lines())) if endless else got.read().decode()
        if case.route.endswith("/tokens") and got.is_success:
            browser = Tenant(self.http, json.loads(text)["token"])
            return browser.send(event("", {"type": "custom", "values": {"step": 2}}), id, owner)
        return got.status_code, text

    def deliver(self, case, id, to):
        """With this tenant's secret, to the URL of `to`."""
        name, make = case.deliver
        platform = PLATFORMS[name](self.http, to.name, f"{name}-{self.name}")
        got = platform.post(make(platform, Call(NUMBER, id=id, user=id)))
        return got.status_code, got.text

    def browser(self, id):
        return Tenant(self.http, self.ok("POST", SESSION.format(id=id) + "/tokens")["token"])


@pytest.fixture(scope="module")
def new_tenant(tmp_path_factory):
    names = [unique("tenant") for _ in range(4 * len(CASES) + _SPARE_TENANTS)]
    keys = [{"key": name, "tenant": name, "roles": ["publish", "read", "admin"]} for name in names]
    folder = tmp_path_factory.mktemp("tenants")
    hook = '[[webhooks]]\nplatform = "{0}"\ntenant = "{1}"\nsecret = "{0}-{1}"\n'
    (file := folder / "cuecard.toml").write_text("".join(hook.format(p, n) for p in PLATFORMS for n in names))
    with (
        Server(
            folder / "data", api_keys=keys, keep_calls_days=1, env={"CUECARD_CONFIG": str(file)}
        ) as server,
        httpx.Client(base_url=server.url, timeout=60) as http,
    ):
        yield lambda: Tenant(http, names.pop())


async def test_every_route_and_tool_has_a_case(monkeypatch):
    api, context = app.build_api(), MagicMock(**{"worker.config": Config(), "access.origins": []})
    monkeypatch.setattr(app, "build_api", lambda: api)
    async with app.application(context):  # it adds routes of its own
        # What has no methods, such as a mount or a WebSocket, can match no case.
        served = {
            (method, getattr(route, "path", repr(route)))
            for route in api.routes
            for method in getattr(route, "methods", None) or ["ANY"]
        }
    served -= {("HEAD", path) for method, path in served if method == "GET"}
    assert served == {(case.method, case.route) for case in CASES + WITHOUT_DATA}
    for route in ("/mcp", f"{SESSION}/tools/{{name}}"):
        assert {case.variant for case in CASES if case.route == route} == set(TOOLS)


def test_mcp_serves_nothing_but_tools(new_tenant):
    client = {"name": "test", "version": "1"}
    hello = rpc("initialize", protocolVersion="2025-06-18", capabilities={}, clientInfo=client)
    tenant = new_tenant()
    _, text = tenant.send(Case("POST", "/mcp", NO_DATA, hello), "call", tenant)
    assert set(json.loads(text)["result"]["capabilities"]) - {"experimental"} == {"tools"}


def owner_and_twin(new_tenant):
    """The twin has its own data under the owner's ids, so its requests get past any 404."""
    id = unique("id")
    return id, new_tenant().fill(id), new_tenant().fill(id)


@pytest.fixture(scope="module")
def pair(new_tenant):
    """For the requests that change nothing."""
    return owner_and_twin(new_tenant)


@pytest.mark.parametrize("case", CASES, ids=str)
def test_only_the_owner_reads_or_changes_its_data(new_tenant, pair, case):
    id, owner, twin = pair if case.effect == READS else owner_and_twin(new_tenant)
    held, stranger, unused = owner.holdings(id), new_tenant(), unique("id")

    answers = [each.send(case, id, owner) for each in (stranger, twin.browser(id), twin)]
    copied = [each.holdings(id) for each in (stranger, twin) if case.effect == CHANGES]
    assert owner.name not in str((answers, copied))
    assert not case.deliver or twin.deliver(case, id, owner)[0] == 401
    assert owner.holdings(id) == held
    assert succeeded(*answers[-1])
    # Not even a status or a count may tell that the id is in use.
    assert comparable(answers[0], id) == comparable(new_tenant().send(case, unused, owner), unused)

    status, text = owner.send(case, id, owner)
    assert succeeded(status, text) and twin.name not in text
    assert owner.name in text if case.effect == READS else owner.holdings(id) != held


def succeeded(status, text):
    return 200 <= status < 300 and '"isError":true' not in text and '"error":"' not in text


def comparable(answer, id):
    """Without the id, the asker's own name, and the position in the log, which all tenants share."""
    return re.sub(r'"(?:token|tenant)":"[^"]*"', "", str(answer)).replace(id, "ID")


@pytest.mark.parametrize("case", WITHOUT_DATA, ids=str)
def test_the_other_routes_hold_no_data(pair, case):
    id, owner, twin = pair
    held = owner.holdings(id)
    (status, text), own = (each.send(case, id, owner) for each in (twin, owner))
    assert status == 401 if case.route == PEER_PATH else succeeded(status, text)
    assert owner.name not in text and owner.holdings(id) == held
    # An answer that depends on the tenant belongs in CASES. Metrics move with every request.
    assert (status, text) == own or case.route == "/metrics"


def test_a_cursor_opens_no_other_tenants_list(pair):
    id, owner, twin = pair
    for path in ("/v1/memories", "/v1/global/memories", f"/v1/users/{id}/memories"):
        page = {"cursor": owner.ok("GET", path, params={"limit": 1})["next"]}
        assert page["cursor"] and owner.name in owner.request("GET", path, params=page).text
        assert owner.name not in twin.request("GET", path, params=page).text


def test_an_open_stream_hears_only_its_own_tenant(new_tenant):
    id, owner, other = unique("id"), new_tenant(), new_tenant()

    def heard_until_the_end(tenant, stream):
        tenant.fill(id).call(id).send(ENDED | {"reason": tenant.name})
        lines = takewhile(lambda line: '"type":"ended"' not in line, stream.iter_lines())
        return "\n".join(lines)

    with other.stream(id) as others, owner.stream(id) as owners:
        assert owner.name in heard_until_the_end(owner, owners)
        heard = heard_until_the_end(other, others)
    assert other.name in heard and owner.name not in heard
