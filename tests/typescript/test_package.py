"""The packed TypeScript package against a real server, in Node and in Chromium."""

import asyncio
import json
import os
import re
import shutil
import uuid

import pytest
import pytest_asyncio

from cuecard import Client
from cuecard._core.settings import PLACEHOLDER_USER_IDS
from cuecard.tools._arguments import TOOLS
from tests.support import node
from tests.support.browser import card_with, chromium, site
from tests.support.model_server import ModelServer, completion
from tests.support.servers import Server

in_browser = pytest.mark.asyncio(loop_scope="module")
fixture = pytest_asyncio.fixture(loop_scope="module")

KEY = "backend-key-0123456789abcdef"
DOC = (node.PACKAGE.parent / "docs" / "typescript.md").read_text(encoding="utf-8")
SAMPLES = re.findall(
    r"^```(tsx?)\n(.*?)^```$(?:\s*<!-- prints: ([^\n]*) -->)?", DOC, re.DOTALL | re.MULTILINE
)
MOUNT = """
    import { createElement, StrictMode } from "react";
    import { createRoot } from "react-dom/client";
    const root = createRoot(document.getElementById("root"));
    window.show = (props) => root.render(props && createElement(StrictMode, null, createElement(App, props)));
"""
HOOK = """
    import { useContextUpdater } from "cuecard/react";
    window.errors = [];
    function App({ fetched, ...options }) {
        const onError = (error) => errors.push(error.status);
        useContextUpdater({ token: async () => fetched, onError, interval: 1e8, ...options });
    }
"""


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """With the tests and the docs' samples compiled against the installed types."""
    project = node.install(tmp_path_factory.mktemp("typescript"))
    shutil.copytree(node.PACKAGE / "test", project, dirs_exist_ok=True)
    for number, (language, code, _) in enumerate(SAMPLES):
        (project / f"sample-{number}.{language}").write_text(code, encoding="utf-8")
    options = {
        "strict": True,
        "module": "nodenext",
        "target": "es2022",
        "jsx": "react-jsx",
        "types": ["node"],
    }
    (project / "tsconfig.json").write_text(json.dumps({"compilerOptions": options}))
    node.run("node_modules/.bin/tsc", cwd=project)
    return project


@pytest.fixture(scope="module")
def origin():
    with site() as origin:
        yield origin


@pytest.fixture(scope="module")
def server(project, tmp_path_factory, origin):
    keys = [{"key": KEY, "tenant": "acme", "roles": ["publish", "read", "admin"]}]
    with Server(tmp_path_factory.mktemp("server"), api_keys=keys, allowed_origins=[origin]) as server:
        yield server


@pytest.fixture
def model():
    """Calls `remember`, then answers."""
    function = {"name": "remember", "arguments": '{"text": "Prefers email"}'}
    calls = [{"id": "call_1", "type": "function", "function": function}]
    with ModelServer(completion(None, tool_calls=calls), completion("I will write by email.")) as model:
        yield model


@pytest.fixture
def run_node(project, server, model):
    constants = json.dumps({"tools": list(TOOLS), "placeholders": PLACEHOLDER_USER_IDS})
    env = os.environ | {"CUECARD_URL": server.url, "CUECARD_API_KEY": KEY, "PYTHON_CONSTANTS": constants}
    env |= {"OPENAI_BASE_URL": model.base_url, "OPENAI_API_KEY": "none"}
    return lambda *arguments: node.run("node", *arguments, cwd=project, env=env)


@pytest.mark.parametrize("name", sorted(path.stem for path in node.PACKAGE.glob("test/*.test.ts")))
def test_in_node(run_node, name):
    """Node must also exit by itself, so a timer or a connection left open fails this."""
    done = run_node("--experimental-websocket", "--test-reporter=tap", f"{name}.js")  # for Node 20
    assert re.search(r"^# pass [1-9]", done.stdout, re.MULTILINE)


@pytest.mark.parametrize("number", [n for n, (language, *_) in enumerate(SAMPLES) if language == "ts"])
def test_a_sample_in_the_docs(run_node, model, number):
    done, prints = run_node(f"sample-{number}.js"), SAMPLES[number][2]
    assert prints and prints in done.stdout
    assert not done.stderr
    if "new OpenAI" in SAMPLES[number][1]:
        sent = model.requests[-1].body
        assert [message["role"] for message in sent["messages"]] == ["system", "user", "assistant", "tool"]
        assert [tool["function"]["name"] for tool in sent["tools"]] == ["getContext", "remember"]


def test_the_public_names_and_that_a_page_can_be_rendered_on_a_server(run_node):
    script = """
        import { createElement } from "react";
        import { renderToString } from "react-dom/server";
        const modules = await Promise.all(["", "/tracker", "/react"].map((path) => import(`cuecard${path}`)));
        const { useContextUpdater } = modules[2];
        const Page = () => useContextUpdater({ url: "http://127.0.0.1", sessionId: "s" }) ?? "page";
        console.log(JSON.stringify([...modules.map(Object.keys), renderToString(createElement(Page))]));
    """
    printed = json.loads(run_node("--input-type=module", "--eval", script).stdout)
    assert printed == [["Client", "CuecardError"], ["createTracker"], ["useContextUpdater"], "page"]


def test_the_lock_file_names_no_registry():
    packages = json.loads((node.PACKAGE / "package-lock.json").read_text(encoding="utf-8"))["packages"]
    assert [name for name, package in packages.items() if "resolved" in package] == []


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser(project):
    async with chromium() as browser:
        yield browser


@fixture
async def client(server):
    async with Client(server.url, api_key=KEY, timeout=20) as client:
        yield client


@fixture
async def call(client):
    async with client.session(uuid.uuid4().hex) as call:
        yield call


@fixture
async def load(project, browser, origin):
    """Bundles code as an application's build would, and gives the page that runs it."""
    async with await browser.new_context() as context:
        page = await context.new_page()
        page.sent, failures = [], []
        page.on("pageerror", failures.append)
        page.on("request", lambda r: r.url.endswith("/events") and page.sent.extend(r.post_data_json))

        async def load(code):
            command = ("node_modules/.bin/esbuild", "--bundle", "--loader=tsx", "--jsx=automatic")
            bundle = await asyncio.to_thread(node.run, *command, cwd=project, input=code)
            await page.goto(f"{origin}/cart")
            await page.add_script_tag(content=bundle.stdout)
            return page

        yield load
        assert failures == []


@in_browser
async def test_the_react_sample_in_the_docs(load, server, call):
    [code] = [code for language, code, _ in SAMPLES if language == "tsx"]
    page = await load(code.replace("http://127.0.0.1:8470", server.url) + "const App = CallContext;" + MOUNT)
    grant = {"token": await call.browser_token()}
    await page.route("**/api/cuecard", lambda route: route.fulfill(json=grant))
    await page.evaluate("(sessionId) => show({ sessionId, step: 'basket' })", call.id)
    await card_with(call, "/cart", "basket")
    await page.evaluate(
        "(sessionId) => { show({ sessionId, step: 'payment' }); history.pushState({}, '', '/pay') }", call.id
    )
    await card_with(call, "/pay", "payment")
    await page.evaluate("show(null)")
    await page.wait_for_function("history.pushState === History.prototype.pushState")


@in_browser
async def test_the_hook_sends_only_changes_and_removes_a_key_that_goes(load, server, call):
    page = await load(HOOK + MOUNT)
    props = {"url": server.url, "sessionId": call.id, "fetched": await call.browser_token()}
    await page.evaluate("show", props | {"custom": {"step": "basket", "items": [1], "coupon": "spring"}})
    await card_with(call, "/cart", "basket", "spring")
    page.sent.clear()
    await page.evaluate("show", props | {"custom": {"step": "payment", "items": [1]}})
    assert "spring" not in await card_with(call, "payment", "items")
    assert [event["values"] for event in page.sent] == [{"step": "payment"}, {"coupon": None}]


@in_browser
async def test_the_hook_waits_for_a_session_and_follows_it_and_its_token(load, server, client, call):
    page = await load(HOOK + MOUNT)

    async def show(session_id, token, **custom):
        await page.evaluate(
            "show", {"url": server.url, "sessionId": session_id, "token": token, "custom": custom}
        )

    await show(None, None, early="unsent")
    await show(call.id, await call.browser_token(), step="basket", coupon="spring")
    await card_with(call, "/cart", "spring")
    await show(call.id, "cuecard-session.worn-out", step="payment")
    await page.wait_for_function("errors.includes(401)")
    await show(call.id, await call.browser_token(), step="payment")
    assert "spring" not in await card_with(call, "payment")
    async with client.session(uuid.uuid4().hex) as second:
        await show(second.id, await second.browser_token(), step="returns")
        await card_with(second, "/cart", "returns")
    assert "returns" not in await card_with(call, "payment")
    assert "unsent" not in str(page.sent)


@in_browser
async def test_the_client_works_in_a_browser(load, server):
    page = await load('import { Client } from "cuecard"; window.Client = Client;')
    frames = []
    await page.expose_function("onSocket", lambda: '"card"' in str(frames))
    page.on(
        "websocket", lambda socket: socket.on("framereceived", lambda text: frames.append((socket.url, text)))
    )
    card, last = await page.evaluate(
        """async ([url, apiKey]) => {
            const call = new Client({ url, apiKey, timeoutMs: 20000 }).session("in-a-browser");
            call.user({ name: "Ada Okafor" });
            const card = await call.context();
            let last;
            for (let n = 0; n < 1000 && !(await onSocket()); n++) {
                call.page(`/${n}`);
                await call.context();
            }
            for await (last of call.stream()) await call.end();
            return [card.text, last.type];
        }""",
        [server.url, KEY],
    )
    assert "Ada Okafor" in card and last == "ended"
    assert all(f'"{field}"' in str(frames) for field in ("token", "card", "output"))
    assert {url.partition("/v1/")[2] for url, _ in frames} == {"sessions/in-a-browser/socket"}
