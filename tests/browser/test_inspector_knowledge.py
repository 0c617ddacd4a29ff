"""The inspector's page of what every call can draw on."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.inspecting import (
    MARKUP,
    READ_KEY,
    assert_nothing_ran,
    assert_reads_well,
    button,
    dialog,
    rows,
    tab_to,
    visit,
)
from tests.support.api import said, unique

pytestmark = pytest.mark.asyncio(loop_scope="module")

REFUND, HOURS = "A refund takes five working days", "The showroom opens at nine on Sundays"


@pytest.fixture
def collection(api):
    name = unique("help")
    files = {REFUND: "returns.md", "Keep the receipt for an exchange": "returns.md", HOURS: MARKUP}
    memories = [{"text": text, "origin": {"file": file}} for text, file in files.items()]
    api.ok("PUT", f"/v1/collections/{name}", json=memories)
    yield name
    api.ok("DELETE", f"/v1/collections/{name}")


async def test_collections_show_their_files_and_last_sync(page, api, collection):
    await visit(page, api, READ_KEY, knowledge=True)
    await expect(page.locator("#page .notice")).to_contain_text("needs the role admin")
    listed = page.locator("#collections > li", has_text=collection)
    await expect(listed).to_contain_text(re.compile(r"3 memories · synced \d{4}-\d\d-\d\d \d\d:\d\d"))
    await expect(listed.locator("li")).to_have_text([f"{MARKUP}1", "returns.md2"])
    await listed.get_by_role("link", name="returns.md").click()
    await expect(rows(page)).to_have_count(2)
    await listed.get_by_role("link", name=MARKUP).click()
    await page.reload()
    await expect(rows(page).locator(".text")).to_have_text([HOURS])
    await expect(button(page, "Add a memory")).to_be_disabled()
    await assert_nothing_ran(page)
    await assert_reads_well(page)


async def test_a_question_is_tried_and_its_answer_corrected(page, api, collection):
    question = "How long does a refund take?"
    await visit(page, api, knowledge=True)
    await tab_to(page, page.get_by_label("A caller's question"))
    await page.keyboard.type(f"{question}\n")
    hits = page.locator("#answers .hit .text")
    await expect(hits.first).to_have_text(REFUND)
    await page.reload()
    await expect(hits).to_have_text(api.search(question))
    await expect(page.locator("#answers .miss", has_text=HOURS)).to_be_visible()

    await hits.first.click()
    await expect(page.locator(".chosen")).to_contain_text("Edit its source")
    await button(page.locator(".chosen"), "Delete").click()
    await expect(dialog(page)).to_contain_text("the next sync will bring it back")
    await button(dialog(page), "Delete").click()
    await expect(page.locator("#answers")).not_to_contain_text(REFUND)

    await button(page, "Add a memory").click()
    await dialog(page).get_by_label("Memory").fill("A refund takes nine working days")
    await button(page, "Add").click()
    await button(page.locator(".chosen"), "Edit").click()
    await dialog(page).get_by_label("Memory").fill("A refund takes ten working days")
    await button(page, "Save").click()
    await expect(hits.first).to_have_text("A refund takes ten working days")
    assert "ten working days" in api.call().send(said(question)).card()["text"]
