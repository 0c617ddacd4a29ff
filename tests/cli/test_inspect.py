import json

import pytest

from tests.support.api import ENDED, Api, eventually, said, started, turn, unique


def test_it_names_each_reason_why_the_agent_knew_nothing(cuecard, api):
    call = api.call(unique("a/b?c")).send(started(settings={"utterance_idle_ms": 600_000}))
    call.send(
        said("my order", "partial"), {"type": "page", "url": "https://a.example", "title": "[red]\x1b[2J"}
    )
    shown = cuecard("inspect", call.id).stdout
    for reason in (
        "✗ No tools were reported as registered.",
        "✗ The prompt was not augmented.",
        "✗ getContext was never called.",
        "✗ Global memories only: no event has given a user_id.",
        "under the 20 characters of user_input_threshold",
        "my order (still speaking)",
        "[red]",
    ):
        assert reason in shown
    assert "\x1b" not in shown


def test_it_shows_a_wired_agent_its_near_misses_and_rejected_events(cuecard, api):
    user = unique("user")
    api.remember("The dog is called Marmalade.", "The dog is a brown spaniel.", user_id=user)
    call = api.call(user_id=user).send(
        started(settings={"search_limit": 1}),
        {"type": "session.wired", "tools": ["getContext"], "prompt_augmented": True},
        said("What is my dog called?"),
    )
    call.card()
    call.tool("getContext")
    call.send(turn("user", "hello", user_id="someone-else", id="stray"))
    rows = cuecard("inspect", call.id).stdout.splitlines()
    for parts in (
        ["✓ Tools registered: getContext."],
        ["✓ The prompt was augmented."],
        ["✓ Called: getContext 1 time."],
        ["✓ similarity", "Marmalade"],
        ["✗ similarity", "spaniel", "past search_limit"],
        ["✗", "turn stray: wrong_user"],
    ):
        assert any(all(part in row for part in parts) for row in rows), (parts, rows)
    assert json.loads(cuecard("inspect", call.id, "--json").stdout) == call.read()


def test_an_unknown_session_suggests_recent_ones(cuecard, api):
    call = api.call().send(started())
    call.read()
    assert call.id in cuecard("inspect", "no-such-call", status=1).stderr


def test_it_names_the_fields_that_were_ignored(cuecard, api):
    call = api.call().send({"type": "user", "userId": "ada"})
    assert (
        'user: unknown field "userId" was ignored; did you mean user_id?'
        in cuecard("inspect", call.id).stdout
    )


DOG, BILLS = "The dog is called Marmalade.", "Invoices go to the [red]accounts\x1b[2J address."


def test_why_not_takes_an_id_or_words_on_the_live_card(cuecard, api, user):
    dog, bills = api.remember(DOG, BILLS, user_id=user)
    call = api.call(user_id=user).send(said("What is my dog called?"))
    call.card()
    assert "✓ It is on the card." in cuecard("inspect", call.id, "--why-not", dog).stdout
    for words in ("invoices", "where invoices go " * 30):
        shown = cuecard("inspect", call.id, "--why-not", words).stdout
        assert all(part in shown for part in (bills, "[red]", "✗ Not on the card (under_threshold)"))
        assert "\x1b" not in shown
    as_json = cuecard("inspect", call.id, "--why-not", bills, "--json").stdout
    assert json.loads(as_json) == call.read("/why-not", memory=bills)
    assert "no memory has" in cuecard("inspect", call.id, "--why-not", "zqxw", status=1).stderr
    assert "keep_calls_days" in cuecard("inspect", call.id, "--card", 1, status=1).stderr

    nobody = api.call().send(said("What is my dog called?"))
    assert "(no_user)" in cuecard("inspect", nobody.id, "--why-not", dog).stdout
    shown = cuecard("inspect", nobody.id, "--why-not", "Marmalade", "--user", user).stdout
    assert DOG in shown and "(no_user)" in shown


def test_what_did_not_fit_is_not_listed_as_on_the_card(cuecard, api, user):
    api.remember("The dog likes long walks by the river and over the hills. " * 8, user_id=user, pinned=True)
    call = api.call(user_id=user).send(started(settings={"card_tokens": 200}), said("What does my dog like?"))
    call.card()
    shown = cuecard("inspect", call.id).stdout
    assert shown.count("left out  ") == 2
    assert "(on the card)" not in shown


def test_a_past_call_is_listed_read_and_asked_about(run, new_server, user):
    server = new_server(keep_calls_days=1, end_grace_s=0).start()
    api = Api(server.url)

    def inspect(*words, **options):
        return run("inspect", *words, "--url", server.url, **options)

    with api.http:
        api.remember(DOG, BILLS, user_id=user)
        call = api.call(unique("a/b"), user_id=user).send(started(), said("What is my dog called?"))
        call.card()
        call.send(turn("assistant", "Marmalade."), turn("user", "My PIN is hush", sensitive=True))
        call.send(said("Where do you send my [bold]invoices\x1b[2J?")).card()
        call.tool("remember", text="Walks the dog at dawn.")
        call.send(ENDED)
        eventually(lambda: call.get().status_code == 404)
        api.call(user_id="someone-else").send(started()).read()

    [listed] = inspect("--user", user, "--since", "2020-01-01").stdout.splitlines()
    assert call.id in listed
    assert "No calls" in inspect("--until", "2020-01-01").stderr
    shown = inspect(call.id).stdout
    place = 0
    for part in (
        *("1. user: What is my dog called?", "Card 1, read after turn 1", 'searched "what is my dog', DOG),
        *("2. assistant: Marmalade.", "[sensitive]", "[bold]invoices", "Card 2", "[red]accounts"),
        *("→ remember", "What was remembered?", "Walks the dog at dawn."),
    ):
        assert (place := shown.find(part, place)) >= 0, (part, shown)
    card = inspect(call.id, "--card", 2).stdout
    assert "[CONTEXT RETRIEVED]" in card and "✓ similarity" in card
    assert "\x1b" not in shown + card and "hush" not in shown
    assert "✓ It is on" in inspect(call.id, "--why-not", "accounts address").stdout
    assert "(under_threshold)" in inspect(call.id, "--card", 1, "--why-not", "accounts address").stdout
    assert "(stored_later)" in inspect(call.id, "--card", 1, "--why-not", "walks at dawn").stdout
    assert "this call has 2 cards" in inspect(call.id, "--card", 9, status=1).stderr


@pytest.mark.parametrize("words", [["--card", "1"], ["call", "--user", "ada"], ["call", "--why-not", ""]])
def test_options_that_do_not_go_together_are_refused(cuecard, words):
    assert words[-2] in cuecard("inspect", *words, status=2).stderr
