"""Chromium watches a live call in the inspector, against a real server with keys on."""

import re

import pytest
from playwright.async_api import expect

from tests.browser.inspecting import (
    EMPTY_KEY,
    KEY,
    MARKUP,
    MEMORY,
    PUBLISH_KEY,
    QUESTION,
    READ_KEY,
    WOOL,
    assert_nothing_ran,
    assert_reads_well,
    button,
    clear,
    embedded_only,
    enter_key,
    rows,
    tab_to,
    visit,
    watch,
)
from tests.support.api import ENDED, Api, eventually, said, started, turn, unique

pytestmark = pytest.mark.asyncio(loop_scope="module")
NO_PAUSE = {"debounce_ms": 60_000, "debounce_max_ms": 60_000, "utterance_idle_ms": 60_000}


async def test_a_call_is_shown_as_it_happens(page, call):
    await watch(page, call)
    await expect(page.locator("#notice")).to_be_visible()

    call.send(started(settings={"utterance_idle_ms": 60_000})).send(said("Where do you", "partial"))
    await expect(page.locator("#transcript .open p")).to_have_text("Where do you")
    await expect(page.locator("#why")).to_contain_text("user_input_threshold")

    call.send(said(QUESTION, "final"))
    search = page.locator("#searches > li").first
    await expect(search.locator(".hit .text")).to_have_text([MEMORY])
    await expect(search.locator(".miss .text")).to_have_text(["Allergic to wool"])
    await expect(search).to_contain_text(re.compile(r"\d ms.*queue \d.*embed \d.*index \d"))
    await expect(page.locator("#memories li", has_text="on card").locator(".text")).to_have_text([MEMORY])
    assert await page.locator("#card").text_content() == call.card()["text"] + "\n"

    call.send(ENDED)
    await expect(page.locator("#status")).to_have_text("ended")
    await expect(page.locator("#card-title")).to_have_text("Card 1 of 1")
    await expect(page.get_by_label("Type as the caller")).to_be_disabled()


async def test_watching_changes_nothing(page, call, api):
    call.send(started(settings=NO_PAUSE)).read()
    reads = api.metric("cuecard_card_reads_total")
    await watch(page, call)
    call.send(said(QUESTION, "partial"))
    await expect(page.locator("#freshness")).to_have_text("searching")
    for _ in range(3):
        await page.wait_for_event("response", lambda response: response.url.endswith(call.id))
    assert call.read()["pending"]
    assert api.metric("cuecard_card_reads_total") == reads
    assert api.ok("GET", f"/v1/calls/{call.id}")["cards"] == []


async def test_an_empty_server_is_tried_by_keyboard_alone(page, new_server):
    server = new_server().start()
    api, hosts = Api(server.url), set()
    api.remember(MEMORY, user_id="ada")
    page.on("request", lambda request: hosts.add(request.url.split("/")[2]))
    await page.goto(server.url)
    await expect(page.get_by_role("heading", name="Watch a call think")).to_be_visible()

    await expect(page.locator("#page .notice")).to_contain_text("keep_calls_days")

    await tab_to(page, page.get_by_role("button", name="Start a session"))
    await page.keyboard.press("Enter")
    await page.keyboard.type("ada\n")
    await expect(page.get_by_label("Type as the caller")).to_be_focused()
    await page.keyboard.type(QUESTION[:-1])
    await expect(page.locator("#draft")).to_contain_text(MEMORY)
    await page.keyboard.type("?\nThanks\n")
    await expect(page.locator("#card")).to_contain_text(MEMORY)
    await expect(page.locator("#transcript li:not(.open) p")).to_have_text([QUESTION, "Thanks"])
    [session] = api.ok("GET", "/v1/sessions")["sessions"]
    assert api.call(session["session_id"]).messages() == [("user", QUESTION), ("user", "Thanks")]

    api.call("another").send(started())
    link = page.get_by_role("link", name="another")
    await expect(link).to_be_visible()
    await tab_to(page, link)
    await page.keyboard.press("Enter")
    await expect(page.get_by_role("heading", level=1)).to_have_text("another")
    await expect(link).to_be_focused()
    await page.keyboard.press("/")
    await expect(page.get_by_label("Type as the caller")).to_be_focused()

    api.call("another").send(said(QUESTION), ENDED)
    await expect(page.locator("#notice")).to_contain_text("keep_calls_days")
    await expect(page.locator("#card")).to_be_empty()
    clear(api.call("cleared", user_id="bo").send(said("I live at 12 Alder Road")))
    await page.goto(f"{server.url}/#session=cleared")
    await expect(page.locator("#notice")).to_contain_text(re.compile("ended.*keep_calls_days"))
    await page.goto(f"{server.url}/#user=bo")
    await expect(rows(page)).to_contain_text("in call cleared, which has no record")
    assert hosts == {f"127.0.0.1:{server.port}"}


async def test_words_that_are_typed_and_never_sent_leave_nothing(page, call, api, user):
    await watch(page, call.send(started(settings={"utterance_idle_ms": 100})))
    box = page.get_by_label("Type as the caller")
    await box.press_sequentially("Where do you")
    await expect(page.locator("#draft q")).to_have_text("Where do you")
    await box.press_sequentially(" leave my parcels?\n")
    await expect(page.locator("#transcript p")).to_have_text([QUESTION])
    await expect(page.locator("#card")).to_contain_text(MEMORY)

    await box.fill("I have sold all of my wool jumpers")
    await expect(page.locator("#draft .hit .text")).to_have_text([WOOL])
    assert call.messages() == [("user", QUESTION)]
    clear(call)
    assert eventually(lambda: api.texts(user)[2:]) == [QUESTION]


@embedded_only
async def test_clicking_start_twice_starts_one_session(page, api, user):
    sent = []
    page.on("request", lambda request: request.url.endswith("/v1/events") and sent.append(request))
    await visit(page, api, user=user)
    await button(page, "Try a call").click()
    await button(page, "Start").evaluate("start => { start.click(); start.click(); }")
    await expect(page.locator("#status")).to_have_text("active")
    assert [request.post_data_json["user_id"] for request in sent] == [user]


async def test_only_what_fitted_is_marked_as_on_the_card(page, api):
    user = unique("ada")
    texts = [
        "Parcels go to the side door, past the bins and the bike shed, where a blue box keeps the rain off",
        "Leave heavy parcels with the neighbour at number nine, who has a trolley and is in on most weekdays",
    ]
    api.remember(*texts, user_id=user)
    call = api.call(user_id=user).send(started(settings={"card_tokens": 200}), said(QUESTION))
    call.send({"type": "user", "name": "Ada " * 30})
    card = call.card()
    assert "1 more left out" in card["text"]
    await watch(page, call)
    await expect(page.locator("#searches .hit")).to_have_count(2)
    await expect(page.locator("#searches .hit", has_text="on card")).to_have_count(1)
    marked = page.locator("#memories li", has_text="on card").locator(".text")
    await expect(marked).to_have_text([card["memories"][0]["text"]])

    await button(page.locator("#memories"), "Why not?").click()
    await expect(page.locator(".answer")).to_contain_text("over budget")


@embedded_only
async def test_a_call_that_is_not_remembered_can_still_be_watched(page, call):
    await watch(page, call.send(started(settings={"remember": False}), said(QUESTION)))
    await expect(page.locator("#transcript p")).to_have_text([QUESTION])
    clear(call)
    await expect(page.locator("#notice")).to_contain_text("remember = false")
    await expect(page.locator("#transcript")).to_be_empty()


@embedded_only
async def test_the_whole_transcript_can_be_read(page, call):
    long = "It was a long story. " * 50 + "The end."
    call.send(said(long), *(said(f"Line {number}", speaker="agent") for number in range(40)))
    await watch(page, call)
    lines = page.locator("#transcript p")
    await expect(lines).to_have_count(41)
    await page.get_by_role("button", name="Show all 1,058 characters").click()
    await expect(lines.first).to_have_text(long)


@embedded_only
async def test_the_transcript_follows_the_call_until_it_is_scrolled_up(page, call):
    await watch(page, call.send(*(said(f"Line {number}", speaker="agent") for number in range(25))))
    lines = page.locator("#transcript p")
    await page.set_viewport_size({"width": 1000, "height": 800})
    await expect(lines.get_by_text("Line 24")).to_be_in_viewport()
    await page.get_by_role("log").press("Home")
    await expect(lines.first).to_be_in_viewport()
    call.send(said("Line 25", speaker="agent"))
    await expect(lines).to_have_count(26)
    await expect(lines.first).to_be_in_viewport()


@embedded_only
async def test_markup_stays_text(page, api):
    user = f"{MARKUP}/{unique('ada')}"
    api.remember(f"Parcels {MARKUP}", user_id=user)
    call = api.call(f"{MARKUP} 50%/#?&+ é", user_id=user).send(
        {"type": "page", "url": "javascript:window.broken=1", "title": MARKUP},
        said(f"Parcels? {MARKUP}"),
        {"type": "task.finished", "summary": MARKUP},
    )
    await watch(page, call)
    for place in ("session-id", "sessions", "transcript", "searches", "card", "memories", "timeline"):
        await expect(page.locator(f"#{place}")).to_contain_text(MARKUP)
    await expect(page.locator("#facts dd").last).to_have_text(MARKUP)
    await assert_nothing_ran(page)


@embedded_only
async def test_tokens_are_shown_against_their_thresholds_with_a_timeline(page, call):
    call.send(started(settings={"context_window": 2048, "compaction_tokens": 1500, "keep_last": 2}))
    call.send(*(turn(role, f"step {n} " * 90) for n in range(6) for role in ("user", "assistant"))).read()
    await watch(page, call)
    await expect(page.locator("#timeline b")).to_have_text(["HUD", "Compacted", "HUD"])
    call.send(said("Hello", user_id="someone-else"))
    await expect(page.locator("#timeline b")).to_have_text(["Rejected", "HUD", "Compacted", "HUD"])
    await expect(page.locator("#tokens")).to_contain_text("HUD above 1,024Compacts above 1,500")
    tokens = call.read()["diagnostics"]["history"]["tokens"]
    await expect(page.get_by_role("meter")).to_have_attribute("aria-valuenow", str(tokens))
    meter, mark = [await page.locator(part).bounding_box() for part in (".meter", ".mark.hud")]
    assert mark["x"] == pytest.approx(meter["x"] + meter["width"] / 2, abs=1)


@embedded_only
async def test_memories_come_a_page_at_a_time(page, call, api):
    api.remember(*(f"Order {number} arrived" for number in range(100)), **call.envelope)
    await watch(page, call.send(started()))
    await expect(page.locator("#memories li")).to_have_count(100)
    await page.get_by_role("button", name="Show more").click()
    await expect(page.locator("#memories li")).to_have_count(102)
    await expect(page.get_by_role("button", name="Show more")).to_be_hidden()


@embedded_only
async def test_a_refused_key_is_explained_and_a_good_one_lasts_until_forgotten(page, call, api):
    call.send(said(QUESTION))
    await page.goto(f"{api.http.base_url}/#session={call.id}")
    for key, cause in (("wrong", "the API key is wrong"), (PUBLISH_KEY, "`read`"), ("“key”", "ASCII")):
        await enter_key(page, key)
        await expect(page.locator("#key-dialog .error")).to_contain_text(cause)
    await page.get_by_label("API key").clear()
    await enter_key(page, f" {KEY} ")
    await page.reload()
    await expect(page.locator("#transcript")).to_contain_text(QUESTION)
    assert KEY not in page.url + await page.evaluate("JSON.stringify(localStorage) + document.cookie")

    await page.get_by_role("button", name="Forget key").click()
    await expect(page.get_by_label("API key")).to_be_visible()
    await expect(page.locator("#transcript")).to_be_empty()


@embedded_only
async def test_the_page_starts_afresh_when_its_key_is_refused(page, call):
    await watch(page, call.send(said(QUESTION)))
    await expect(page.locator("#transcript")).to_contain_text(QUESTION)
    await page.evaluate("sessionStorage.setItem('cuecard.key', 'withdrawn')")
    await expect(page.locator("#key-dialog .error")).to_contain_text("the API key is wrong")
    assert call.envelope["user_id"] not in await page.content()
    await enter_key(page, EMPTY_KEY)
    await expect(page.locator("#tenant")).to_have_text("newcomer")
    await expect(page.locator("#notice")).to_be_visible()
    await expect(page.locator("body")).not_to_contain_text(re.compile("parcels|gone", re.IGNORECASE))


@embedded_only
async def test_words_that_are_refused_stay_in_the_box(page, call):
    await watch(page, call.send(started()), READ_KEY)
    box = page.get_by_label("Type as the caller")
    await box.fill(QUESTION)
    await box.press("Enter")
    await expect(page.locator("#caller-error")).to_contain_text("`publish`")
    await expect(box).to_have_value(QUESTION)


@embedded_only
async def test_an_outage_is_shown_and_outlived(page, call):
    await watch(page, call.send(said(QUESTION)))
    await expect(page.locator("#transcript p")).to_have_text([QUESTION])
    await page.context.set_offline(True)
    await expect(page.locator("#connection")).to_contain_text("can't be reached")
    await expect(page.locator("#notice")).to_contain_text("Not up to date")
    call.send(said("At the side door.", speaker="agent"))
    await page.context.set_offline(False)
    await expect(page.locator("#transcript p")).to_have_text([QUESTION, "At the side door."])
    await expect(page.locator("#notice")).to_be_hidden()


async def test_an_erased_session_leaves_the_screen(page, call, api):
    await watch(page, call.send(said(QUESTION)))
    await expect(page.locator("#card")).to_contain_text(MEMORY)
    api.ok("DELETE", call.path)
    await expect(page.locator("#notice")).to_contain_text("gone")
    await expect(page.locator("main")).not_to_contain_text(re.compile("parcels", re.IGNORECASE))


@embedded_only
async def test_it_is_legible_in_light_and_dark_and_fits_any_width(page, api, call):
    long = "x" * 200
    call = api.call(long, **call.envelope)
    call.send(
        {"type": "page", "url": f"https://shop.example/{long}"}, said(long, speaker="agent"), said(QUESTION)
    )
    await watch(page, call)
    await expect(page.locator("#memories")).to_contain_text("on card")
    await assert_reads_well(page)
