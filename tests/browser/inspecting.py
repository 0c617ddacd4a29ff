"""What the inspector's tests share: keys, ways into a page, and a past call."""

from urllib.parse import quote

import pytest
from playwright.async_api import expect

from tests.support.api import ENDED, eventually, said, started

expect.set_options(timeout=30_000)

KEY, READ_KEY, PUBLISH_KEY = "all-roles-0123456789", "read-only-0123456789", "publish-only-0123456789"
EMPTY_KEY = "empty-tenant-0123456789"
ALL_ROLES = ["publish", "read", "admin"]
KEYS = [
    {"key": KEY, "tenant": "acme", "roles": ALL_ROLES},
    {"key": READ_KEY, "tenant": "acme", "roles": ["read"]},
    {"key": PUBLISH_KEY, "tenant": "acme", "roles": ["publish"]},
    {"key": EMPTY_KEY, "tenant": "newcomer", "roles": ALL_ROLES},
]
MEMORY, QUESTION = "Parcels go to the side door", "Where do you leave my parcels?"
WOOL, WOOL_QUESTION = "Allergic to wool", "Is there any wool in that jumper?"
ANSWER = "We leave them where you asked us to."
MARKUP = '<img src=x onerror="window.broken=1"><script>window.broken=1</script></p><h1>&amp;'
LEAST_CONTRAST = """() => {
  const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
  const linear = (value) => ((value /= 255) <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
  const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
  const behind = (node) => {
    const colour = channels(getComputedStyle(node).backgroundColor);
    return (colour[3] ?? 1) === 1 ? colour : behind(node.parentElement);
  };
  const hasText = (node) => [...node.childNodes].some((child) => child.nodeType === 3 && child.data.trim());
  const shown = [...document.body.querySelectorAll("*")].filter((n) => n.checkVisibility() && hasText(n));
  const ratios = shown.map((node) => light(channels(getComputedStyle(node).color)) / light(behind(node)));
  return [Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))), light(behind(document.body))];
}"""

embedded_only = pytest.mark.parametrize("runtime", ["embedded"])
"""For what the browser does alone, which no runtime bears on."""


async def enter_key(page, key):
    await expect(page.get_by_label("API key")).to_be_focused()
    await page.keyboard.insert_text(key)
    await page.keyboard.press("Enter")


def address(**names):
    return "#" + "&".join(n if v is True else f"{n}={quote(str(v), safe='')}" for n, v in names.items())


async def visit(page, api, key=KEY, **names):
    await page.goto(f"{api.http.base_url}/{address(**names)}")
    await enter_key(page, key)
    await expect(page.locator("#connection")).to_have_text("Live")


async def watch(page, call, key=KEY):
    await visit(page, call.api, key, session=call.id)


async def tab_to(page, target):
    await expect(target).to_be_visible()
    for _ in range(60):
        await page.keyboard.press("Tab")
        if await target.evaluate("node => node === document.activeElement"):
            return
    pytest.fail(f"the Tab key never reached {target}")


def button(within, name):
    return within.get_by_role("button", name=name, exact=True)


def dialog(page):
    return page.locator("dialog[open]")


def rows(page):
    """The memories that match by their words."""
    return page.locator(".matched > li")


def clear(call):
    """Ends the call, and waits until its session is gone."""
    call.send(started(settings={"end_grace_s": 0.1}), ENDED)
    eventually(lambda: call.get().status_code == 404)
    return call


def play(call):
    """Four turns, with a card read after each of the caller's. Gives the cards' texts."""
    cards = [call.send(started(), said(QUESTION)).card()["text"]]
    cards.append(call.send(said(ANSWER, speaker="agent"), said(WOOL_QUESTION)).card()["text"])
    call.send(said("No, it is all cotton.", speaker="agent")).read()
    return cards


async def assert_nothing_ran(page):
    assert await page.locator("img[src=x], body script, a[href^=javascript]").count() == 0
    assert await page.evaluate("window.broken") is None


async def assert_reads_well(page):
    for scheme in ("light", "dark"):
        await page.emulate_media(color_scheme=scheme, reduced_motion="reduce")
        contrast, background = await page.evaluate(LEAST_CONTRAST)
        assert contrast >= 4.5, scheme
        assert (background > 0.5) == (scheme == "light")
    for width in (320, 800, 1000, 1920, 1366):
        await page.set_viewport_size({"width": width, "height": 768})
        assert await page.evaluate("document.documentElement.scrollWidth") <= width
    assert await page.evaluate("document.documentElement.scrollHeight") <= 768
