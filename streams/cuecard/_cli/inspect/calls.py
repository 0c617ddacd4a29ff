"""Calls as they were recorded: a list, a transcript with the cards in their places, and one card."""

from collections import defaultdict
from datetime import datetime

from cuecard._cli.inspect.layout import CHARS, heading, hit_line, owners
from cuecard._cli.remote import Json
from cuecard._cli.terminal import Failure, count, line, note, say

_VIA = {"read": "read", "tool": "given to getContext", "push": "pushed"}
_LEFT_OUT = {"sensitive": "[sensitive]", "erased": "[erased]", "not_reported": "[not reported]"}
_ROLES = {"user": "bold cyan", "assistant": "bold magenta"}
_MARGIN = " " * 11
NOT_KEPT = "cards are only recorded with keep_calls_days set on the server, and remember on"


def show_list(page: Json) -> None:
    for call in page["calls"]:
        status = (f"  {call['status']:<9} ", "dim" if call["ended_at"] else "green")
        about = (f"  {owners(call)}, call {line(call['call'])}", "dim")
        say((f"{call['started_at'][:19]}Z", "dim"), status, line(call["session_id"]), about)
    if not page["calls"]:
        note("No calls.")
    if page["next"]:
        note("There are older calls: give --until or a higher --limit.")
    if not page["keep_calls_days"]:
        note("Ended calls are not recorded: set keep_calls_days on the server.")


def show_call(call: Json) -> None:
    _identity(call)
    heading("Transcript")
    between: dict[int, list[Json]] = defaultdict(list)
    for card in call["cards"]:
        between[card["after_turn"] or 0].append(card)
    for used in call["tool_calls"]:
        before = (turn["number"] for turn in call["turns"] if _when(turn) <= _when(used))
        between[max(before, default=0)].append(used)
    _show_between(between[0])
    for turn in call["turns"]:
        _turn(turn)
        _show_between(between[turn["number"]])
    if not call["turns"]:
        say(("  Nothing was said.", "dim"))
    if call["is_cut"]:
        say(("  The record reached its size limit, so some of the call is missing.", "yellow"))
    heading("What was remembered?")
    for memory in call["remembered"]:
        speaker = f"{line(memory['speaker'])}: " if memory["speaker"] else ""
        say("  ", speaker, line(memory["text"]), (f"  id {line(memory['id'])}", "dim"))
    if not call["remembered"]:
        say("  Nothing is held from this call.")
    say()
    hint = "--card NUMBER shows a card as it was served, and --why-not MEMORY why something isn't on it."
    say((hint if call["keeps_cards"] else f"No cards: {NOT_KEPT}.", "dim"))


def card_of(call: Json, number: int | None) -> Json:
    """With no number, the last."""
    cards: list[Json] = call["cards"]
    if not cards:
        raise Failure("this call was served no card" if call["keeps_cards"] else f"no card: {NOT_KEPT}")
    if found := [card for card in cards if number in (None, card["number"])]:
        return found[-1]
    raise Failure(f"no card {number}: this call has {count(len(cards), 'card')}")


def card_title(card: Json) -> str:
    place = f"after turn {card['after_turn']}" if card["after_turn"] else "before the first turn"
    pending = ", with a search still running" if card["pending"] else ""
    return f"Card {card['number']}, {_VIA[card['via']]} {place}{pending}"


def show_card(card: Json) -> None:
    say((card_title(card), "bold"), (f"  {card['at'][:19]}Z", "dim"))
    say()
    for row in card["text"].split("\n"):
        say(f"  {row}".rstrip())
    heading("What did the searches find?")
    for search in card["searches"]:
        say("  ", _search_line(search))
        for hit in search["hits"]:
            mark = ("    ✓ ", "green") if hit["on_card"] else ("    ✗ ", "red")
            say(mark, hit_line(hit), (_id(hit) + " (left out)" * (not hit["on_card"]), "dim"))
        for hit in search["below_cut"]:
            say(("    ✗ ", "red"), hit_line(hit), (f"{_id(hit)} (below the cut)", "dim"))
        if not search["hits"] and not search["below_cut"]:
            say(("    nothing came close", "dim"))
    if not card["searches"]:
        say("  Nothing was searched.")


def _identity(call: Json) -> None:
    reason = f" ({line(call['end_reason'])})" if call["end_reason"] else ""
    say((f"Call {line(call['session_id'])}", "bold"), f": {call['status']}{reason}")
    say("  ", owners(call))
    times = (("started", "started_at"), ("ended", "ended_at"), ("kept until", "expires_at"))
    say(("  " + ", ".join(f"{label} {call[name][:19]}Z" for label, name in times if call[name]), "dim"))


def _turn(turn: Json) -> None:
    def whole(text: str) -> str:
        return line(text, len(text) + 1)

    parts = [whole(turn["text"]) if turn["text"] else _LEFT_OUT.get(turn["left_out"], "")]
    parts += [f"(calls {_tool(used)})" for used in turn["tool_calls"]]
    parts += ["(interrupted)"] * turn["interrupted"]
    role = line(f"{turn['role']} {turn['tool_name'] or ''}")
    say(
        (f"  {turn['at'][11:19]} ", "dim"),
        (f"{turn['number']}. {role}: ", _ROLES.get(turn["role"], "bold")),
        " ".join(filter(None, parts)) or "(no text)",
    )


def _show_between(entries: list[Json]) -> None:
    for entry in sorted(entries, key=_when):
        at = (f"  {entry['at'][11:19]} ", "dim")
        if "via" not in entry:
            say(at, (f"   → {_tool(entry)}", "yellow"))
            continue
        say(at, (f"   ┌ {card_title(entry)}", "green"))
        rows = [(_search_line(search), "dim") for search in entry["searches"]]
        for memory in entry["memories"]:
            kind = "profile" if memory["section"] == "profile" else memory["scope"]
            rows.append((f"{kind:<7} {line(memory['text'], CHARS)}", ""))
        for row in rows + [("no memories", "dim")] * (not entry["memories"]):
            say((f"{_MARGIN}   │ ", "green"), row)


def _search_line(search: Json) -> str:
    query = f'"{line(search["query"], CHARS)}"' if search["query"] else "words that were not kept"
    return f"searched {query} ({search['trigger']}): {count(len(search['hits']), 'hit')}"


def _tool(used: Json) -> str:
    return f"{line(used['name'])} {line(used['arguments'], CHARS) if used['arguments'] else ''}".rstrip()


def _id(hit: Json) -> str:
    return f"  id {line(hit['id'])}" if hit["id"] else ""


def _when(entry: Json) -> datetime:
    return datetime.fromisoformat(entry["at"])
