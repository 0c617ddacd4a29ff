"""A caller's page in the inspector."""

import asyncio
import json
import re

import pytest
from playwright.async_api import expect

from tests.browser.inspecting import (
    MEMORY,
    QUESTION,
    READ_KEY,
    WOOL,
    WOOL_QUESTION,
    assert_reads_well,
    button,
    clear,
    dialog,
    embedded_only,
    play,
    rows,
    visit,
)
from tests.support.api import eventually, said, turn, unique

pytestmark = pytest.mark.asyncio(loop_scope="module")


def row(page, text):
    return rows(page).filter(has_text=text)


async def test_a_change_shows_in_the_profile_and_on_a_live_calls_next_card(page, api, call, user):
    call.send(said(QUESTION)).card()
    await visit(page, api, user=user)
    await button(page, "Add a memory").click()
    await page.keyboard.type("Hard of hearing")
    await page.get_by_label("Pin it").check()
    await button(page, "Add").click()
    await expect(page.locator("#profile")).to_contain_text("Pinned: Hard of hearing")
    await expect(page.locator("#profile")).to_have_text(api.ok("GET", f"/v1/users/{user}/profile")["text"])
    assert "Pinned: Hard of hearing" in call.card()["text"]

    await button(row(page, "Hard of hearing"), "Unpin").press("Enter")
    await expect(button(row(page, "Hard of hearing"), "Pin")).to_be_focused()
    assert "Pinned" not in call.card()["text"]

    await button(row(page, MEMORY), "Delete").click()
    await button(page, "Cancel").click()
    assert MEMORY in api.texts(user)
    await button(row(page, MEMORY), "Delete").click()
    await button(dialog(page), "Delete").click()
    await expect(row(page, MEMORY)).to_have_count(0)
    assert MEMORY not in call.card()["text"]


@embedded_only
async def test_a_refused_change_keeps_what_was_typed(page, api, user):
    await visit(page, api, user=user)
    await button(row(page, MEMORY), "Edit").click()
    await dialog(page).get_by_label("Memory").fill("long " * 20_000)
    await button(page, "Save").click()
    await expect(dialog(page).get_by_role("alert")).to_contain_text("max_memory_bytes")
    await expect(dialog(page).get_by_label("Memory")).to_have_value("long " * 20_000)

    unanswered = asyncio.Queue()
    await page.route("**/memories/*", lambda route: unanswered.put(route))
    await dialog(page).get_by_label("Memory").fill("Worth keeping")
    await button(page, "Save").click()
    await expect(button(page, "Cancel")).to_be_disabled()
    await page.keyboard.press("Escape")
    await expect(page.locator("dialog:has(textarea)")).to_have_count(0)
    await (await unanswered.get()).abort()
    await expect(dialog(page).get_by_role("alert")).to_contain_text("can't be reached")
    await expect(dialog(page).get_by_label("Memory")).to_have_value("Worth keeping")
    assert api.texts(user) == [MEMORY, WOOL]


@embedded_only
async def test_a_double_click_does_not_reach_what_its_first_click_moved_there(page, api, user):
    await visit(page, api, user=user)
    await button(row(page, MEMORY), "Pin").click()
    await expect(button(rows(page).first, "Unpin")).to_be_focused()
    await page.mouse.down(click_count=2)
    await page.mouse.up(click_count=2)
    await expect(button(row(page, MEMORY), "Unpin")).to_be_focused()
    assert [memory["text"] for memory in api.memories(user) if memory["pinned"]] == [MEMORY]


async def test_a_memory_links_to_the_turn_where_it_was_said(page, api, call, user):
    play(call)
    clear(call.send(turn("user", "I have moved to 7 Quay Street")))
    old = {"role": "user", "content": "My dog is called Biscuit", "at": "2026-02-20T23:30:00-05:00"}
    api.ok("POST", "/v1/calls", json={"session_id": "imported", "user_id": user, "turns": [old]})
    await visit(page, api, user=user)
    await expect(row(page, "Biscuit")).to_contain_text("in call imported, which has no record")
    await expect(row(page, "Biscuit")).to_contain_text("2026-02-20 · caller said")
    assert (
        "2026-02-20, user said" in api.call(user_id=user).send(said("What is my dog called?")).card()["text"]
    )
    for text in (WOOL_QUESTION, "I have moved to 7 Quay Street"):
        await row(page, text).get_by_role("link", name=f"in call {call.id}").first.click()
        await expect(page.locator("#transcript li[aria-current] p")).to_have_text(text)
        await expect(page.locator("#notice")).to_be_hidden()
        await page.go_back()
    await expect(rows(page).first).to_be_visible()
    await assert_reads_well(page)


@embedded_only
async def test_memories_are_searched_past_the_listings_first_page(page, api, user):
    for hundred in range(10):
        api.remember(*(f"Order {hundred}-{number} arrived" for number in range(100)), user_id=user)
    api.remember("Drinks only café crème", user_id=user)
    await visit(page, api, user=user)
    await expect(page.locator(".summary")).to_have_text("1,003 memories")
    await button(page, "Show more").click()
    await expect(rows(page)).to_have_count(100)
    await page.keyboard.press("/")
    await page.keyboard.type("CREME cafe")
    await expect(rows(page).locator(".text")).to_have_text(["Drinks only café crème"])
    await page.get_by_role("searchbox").fill("wool allergy")
    await page.reload()
    await expect(page.locator(".near .text").first).to_have_text(WOOL)
    await expect(rows(page)).to_have_count(0)


async def test_a_caller_is_exported_merged_and_erased_each_after_asking(page, api, call, user):
    clear(call.send(said(WOOL_QUESTION)))
    held, account = (
        eventually(lambda: len(memories := api.memories(user)) == 3 and memories),
        unique("account"),
    )
    await visit(page, api, user=user)
    await button(page, "Export").click()
    async with page.expect_download() as download:
        await button(dialog(page), "Export").click()
    exported = json.loads((await (await download.value).path()).read_text())
    assert exported["memories"] == held
    assert [turn["text"] for call in exported["calls"] for turn in call["turns"]] == [WOOL_QUESTION]

    await button(page, "Merge").click()
    await expect(page.get_by_role("dialog", name=f"Merge {user} into").locator("bdi")).to_have_text(user)
    await page.keyboard.type(f"{user}\n")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("into themselves")
    await page.get_by_label("The user id to keep").fill(account)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text(account)
    await expect(page.locator("#page .notice")).to_contain_text("3 memories")
    await expect(row(page, WOOL_QUESTION).get_by_role("link")).to_have_text(f"in call {call.id}")
    assert api.texts(user) == []

    await button(page, "Erase").click()
    await page.keyboard.type("yes\n")
    await expect(dialog(page).get_by_role("alert")).to_contain_text("isn't the same id")
    assert len(api.texts(account)) == 3
    await page.get_by_label("Type the id to confirm").fill(account)
    await page.keyboard.press("Enter")
    await expect(rows(page)).to_have_count(0)
    await expect(page.locator("#page .calls li")).to_have_count(0)
    assert api.texts(account) == []


@embedded_only
async def test_a_key_that_may_only_read_is_told_which_role_it_lacks(page, api, user):
    await visit(page, api, READ_KEY, user=user)
    await expect(page.locator("#page .notice")).to_contain_text("needs the role admin")
    for name, role in (
        ("Edit", "admin"),
        ("Delete", "admin"),
        ("Erase", "admin"),
        ("Add a memory", "publish"),
    ):
        await expect(button(page, name).first).to_be_disabled()
        await expect(button(page, name).first).to_have_attribute("title", re.compile(f"`{role}`"))
    await expect(button(page, "Export")).to_be_enabled()
    await button(page, "New session").click()
    await button(page, "Start").click()
    await expect(dialog(page).get_by_role("alert")).to_contain_text("needs the role publish")


@embedded_only
async def test_a_projects_memories_can_be_changed_too(page, api):
    project = unique("shop")
    api.remember("The depot shuts at noon", project_id=project)
    await visit(page, api, project=project)
    await button(rows(page), "Edit").click()
    await dialog(page).get_by_label("Memory").fill("The depot shuts at five")
    await button(page, "Save").click()
    await expect(rows(page)).to_contain_text("shuts at five")
    assert api.texts(project, "projects") == ["The depot shuts at five"]
