"""Finding a past call, stepping through it, and asking why a memory wasn't on its card."""

import json
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from playwright.async_api import expect

from tests.browser.inspecting import (
    EMPTY_KEY,
    MARKUP,
    MEMORY,
    QUESTION,
    READ_KEY,
    WOOL_QUESTION,
    address,
    assert_nothing_ran,
    assert_reads_well,
    button,
    clear,
    dialog,
    embedded_only,
    enter_key,
    play,
    rows,
    tab_to,
    visit,
    watch,
)
from tests.support.api import said, started, turn, unique

pytestmark = pytest.mark.asyncio(loop_scope="module")


async def expect_card(page, text):
    await expect(page.locator("#card")).to_have_text(text)


async def test_a_complaint_is_traced_to_a_memory_and_put_right(page, api, call, user):
    cards = play(call)
    call.tool("remember", text="Wants a gift receipt")
    clear(call)
    before = api.ok("GET", f"/v1/calls/{call.id}")["cards"]

    await visit(page, api)
    await page.get_by_label("Caller", exact=True).fill(user)
    await page.keyboard.press("Enter")
    await expect(page.locator("#calls .call")).to_have_text([call.id])
    await page.locator("#calls .call").click()
    await expect(page.locator("#position")).to_have_text("Turn 1 of 4")
    await expect_card(page, cards[0])
    await expect(page.locator("#searches .hit", has_text=MEMORY)).to_contain_text("on card")
    await expect(page.locator("#transcript .tool-call")).to_contain_text("Wants a gift receipt")
    await expect(page.locator("#remembered")).to_contain_text(WOOL_QUESTION)

    for position, card in ((2, cards[0]), (3, cards[1])):
        await page.keyboard.press("ArrowRight")
        await expect(page.locator("#position")).to_have_text(f"Turn {position} of 4")
        await expect_card(page, card)
    await page.reload()
    await expect(page.locator("#transcript li[aria-current] p")).to_have_text(WOOL_QUESTION)
    await button(page, "Earlier card").click()
    await expect_card(page, cards[0])
    assert api.ok("GET", f"/v1/calls/{call.id}")["cards"] == before

    await page.locator("#on-card").get_by_role("link", name=MEMORY).click()
    await expect(rows(page).first).to_contain_text(MEMORY)
    await button(rows(page).first, "Edit").click()
    await dialog(page).get_by_label("Memory").fill("Parcels go to the neighbour")
    await button(page, "Save").click()
    await expect(rows(page).first).to_contain_text("neighbour")
    await button(rows(page).first, "Pin").click()
    await expect(page.locator("#profile")).to_contain_text("Pinned: Parcels go to the neighbour")
    card = api.call(user_id=user).send(said(QUESTION)).card()["text"]
    assert "neighbour" in card
    assert MEMORY not in card


async def test_calls_are_found_by_id_and_by_the_readers_own_date(page, api, call, user):
    clear(call.send(said(QUESTION)))
    live = api.call(user_id=user).send(started())
    live.read()
    began = api.ok("GET", f"/v1/calls/{call.id}")["started_at"]
    day = datetime.fromisoformat(began).astimezone(ZoneInfo("Pacific/Auckland"))
    await visit(page, api, calls=True, user=user)
    found = page.locator("#calls .call")
    await expect(found).to_have_text([live.id, call.id])
    await expect(page.locator("#calls time").last).to_have_text(f"{day:%Y-%m-%d %H:%M}")

    await page.get_by_label("Call", exact=True).fill(call.id)
    for since, until, expected in ((1, 1, []), (0, 0, [call.id]), (-1, -1, []), (-1, 1, [call.id])):
        await page.get_by_role("textbox", name="From").fill(f"{day + timedelta(days=since):%F}")
        await page.get_by_role("textbox", name="To").fill(f"{day + timedelta(days=until):%F}")
        await page.keyboard.press("Enter")
        await expect(found).to_have_text(expected)
    await page.reload()
    await expect(found).to_have_text([call.id])
    await button(page, "Yesterday").click()
    await expect(page.get_by_role("heading", name="No call matches")).to_be_visible()

    await page.get_by_role("link", name="Callers").click()
    await page.locator("#callers").get_by_role("link", name=user).click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(user)
    await page.get_by_role("link", name="cuecard inspector").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text("Calls")


async def test_a_watched_call_becomes_its_record_and_old_links_lead_there(page, api, call):
    cards = play(call)
    await page.goto(f"{api.http.base_url}/?session={call.id}")
    await enter_key(page, READ_KEY)
    await page.locator("#transcript").get_by_text(QUESTION).click()
    await expect_card(page, cards[0])
    await button(page, "Back to live").click()
    await expect(page.get_by_label("Type as the caller")).to_be_visible()
    clear(call)
    await expect(page.locator("#position")).to_have_text("Turn 4 of 4")
    await expect(page.locator("#go-live")).to_be_hidden()
    await expect_card(page, cards[1])
    await expect(page.locator("#notice")).to_be_hidden()

    api.ok("DELETE", call.path)
    await expect(page.locator("#notice")).to_contain_text("gone")
    assert "wool" not in (await page.locator("main").text_content()).lower()


async def test_calls_that_shared_a_session_id_stay_apart(page, api, call, user):
    clear(call.send(said(QUESTION)))
    call.send(started(), said(WOOL_QUESTION)).read()
    await visit(page, api, calls=True, id=call.id)
    await expect(page.locator("#calls .call")).to_have_count(2)
    await page.locator("#calls .call").last.click()
    await expect(page.locator("#transcript p")).to_have_text([QUESTION])
    await expect(page.get_by_label("Type as the caller")).to_be_hidden()
    await page.go_back()
    await page.locator("#calls .call").first.click()
    await expect(page.locator("#transcript p")).to_have_text([WOOL_QUESTION])


async def test_any_memory_can_be_asked_about_by_keyboard(page, api, user):
    project, rule = unique("shop"), "Our founder plays the violin"
    api.remember("The billing address is in Leeds", user_id=user, feature="billing")
    api.remember("The logo is purple", project_id=project)
    api.remember(rule, scope="global")
    call = api.call(user_id=user).send(started(project_id=project, feature="orders"))
    play(call)
    await watch(page, clear(call), READ_KEY)
    await button(page, "Skip to the page").press("Enter")
    await tab_to(page, page.get_by_role("button", name="Ask why not"))
    await page.keyboard.press("Enter")
    await page.keyboard.type("leeds billing")
    await expect(rows(page)).to_have_count(1)
    await tab_to(page, rows(page).get_by_role("button"))
    await page.keyboard.press("Enter")
    answer = page.locator(".answer")
    await expect(answer).to_contain_text("other feature")
    await page.reload()
    await expect(answer).to_contain_text("other feature")

    for whose, text, reason in (
        ("Caller", MEMORY, "on card"),
        ("Project", "The logo is purple", "under threshold|gated"),
        ("Knowledge", rule, "under threshold|gated"),
    ):
        await dialog(page).get_by_label(whose, exact=True).check()
        await dialog(page).get_by_role("searchbox").fill(text)
        await rows(page).get_by_text(text).click()
        await expect(answer.locator("blockquote")).to_have_text(text)
        await expect(answer.locator(".pill")).to_have_text(re.compile(reason))
    await assert_reads_well(page)
    await page.keyboard.press("Escape")
    await expect(page.get_by_role("button", name="Ask why not")).to_be_visible()
    await expect(dialog(page)).to_have_count(0)
    assert "why" not in page.url
    await assert_reads_well(page)


async def test_a_call_that_named_no_user_says_so_of_a_users_memory(page, api, user):
    call = api.call()
    play(call)
    await watch(page, clear(call))
    await page.get_by_role("button", name="Ask why not").click()
    await dialog(page).get_by_label("A caller").check()
    await page.get_by_label("Their user id").fill(user)
    await rows(page).get_by_text(MEMORY).click()
    await expect(page.locator(".answer .pill")).to_have_text("no user")
    await page.get_by_role("link", name="Open this memory").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(user)
    await expect(page.locator(".chosen")).to_contain_text(MEMORY)


async def test_a_record_shows_markup_as_text_and_no_sensitive_turn(page, api):
    user = f"{MARKUP}&turn=1/{unique('ada')}"
    api.remember(f"Parcels {MARKUP}", user_id=user)
    call = api.call(f"{MARKUP} 50%/#?&card=2+ é{unique('')}", user_id=user)
    call.send(said(f"Parcels? {MARKUP}")).card()
    tool = {"id": "1", "name": MARKUP, "arguments": json.dumps(MARKUP)}
    call.send(turn("assistant", None, tool_calls=[tool]), said("My mother is ill", sensitive=True))
    clear(call)
    await visit(page, api, calls=True, user=user)
    await page.locator("#calls").get_by_role("link", name=call.id).click()
    for place in (
        "session-id",
        "facts",
        "transcript .tool-call",
        "searches",
        "card",
        "on-card",
        "remembered",
    ):
        await expect(page.locator(f"#{place}")).to_contain_text(MARKUP)
    await expect(page.locator("#transcript p").last).to_have_text("left out: sensitive")
    await page.get_by_role("button", name="Ask why not").click()
    await rows(page).get_by_text(f"Parcels {MARKUP}").click()
    await expect(page.locator(".answer blockquote")).to_have_text(f"Parcels {MARKUP}")
    await assert_nothing_ran(page)
    await page.get_by_role("link", name="Open this memory").click()
    await expect(page.get_by_role("heading", level=1)).to_have_text(user)
    await expect(rows(page).first).to_contain_text(MARKUP)
    await assert_nothing_ran(page)


@embedded_only
async def test_empty_pages_and_odd_addresses_explain_themselves(page, api):
    await visit(page, api, EMPTY_KEY)
    for names, words in (
        ({"callers": True}, "No call at hand names a caller"),
        ({"user": "nobody"}, "Nothing is remembered of this caller"),
        ({"knowledge": True}, "There is no knowledge yet"),
        ({"calls": True, "from": "soon"}, "soon isn't a date"),
        ({"user": ".."}, 'can\'t put the id ".."'),
        ({"constructor": True}, "Watch a call think"),
    ):
        await page.goto(f"{api.http.base_url}/{address(**names)}")
        empty = page.locator(f"#page [data-empty*={json.dumps(words)}]:empty")
        await expect(empty.or_(page.get_by_text(words)).first).to_be_visible()
    await assert_reads_well(page)
