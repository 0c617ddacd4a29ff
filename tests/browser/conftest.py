"""For the inspector's tests: a server of each runtime with keys and call records on, and a page."""

import pytest
import pytest_asyncio

from tests.browser.inspecting import KEY, KEYS, MEMORY, WOOL
from tests.support.api import Api, unique
from tests.support.browser import chromium
from tests.support.servers import Server


def _serve(tmp_path_factory, **settings):
    folder = tmp_path_factory.mktemp("inspector") / "data"
    return Server(folder, api_keys=KEYS, keep_calls_days=7, **settings)


@pytest.fixture(scope="session")
def inspected_embedded(tmp_path_factory):
    with _serve(tmp_path_factory) as server:
        yield server


@pytest.fixture(scope="session")
def inspected_kafka(tmp_path_factory, broker):
    with _serve(tmp_path_factory, broker=broker, topic_prefix=unique("test"), partitions=3) as server:
        yield server


@pytest.fixture
def api(request, runtime):
    client = Api(request.getfixturevalue(f"inspected_{runtime}").url, KEY)
    yield client
    client.http.close()


@pytest.fixture
def user(api):
    name = unique("ada")
    api.remember(MEMORY, WOOL, user_id=name)
    return name


@pytest.fixture
def call(api, user):
    return api.call(user_id=user)


@pytest_asyncio.fixture(scope="module", loop_scope="module")
async def browser():
    async with chromium() as browser:
        yield browser


@pytest_asyncio.fixture(loop_scope="module")
async def page(browser):
    """Fails its test on a script error, or on anything that the content security policy had to block."""
    page = await browser.new_page(viewport={"width": 1366, "height": 768}, timezone_id="Pacific/Auckland")
    faults = []
    page.on("pageerror", lambda error: faults.append(error))
    page.on("console", lambda line: "Content Security Policy" in line.text and faults.append(line.text))
    yield page
    await page.close()
    assert faults == []
