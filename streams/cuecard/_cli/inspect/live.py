"""A live session, from the wiring to the card: why did the agent not know that?"""

from cuecard._cli.inspect.layout import CHARS, answer, field, heading, hit_line, owners
from cuecard._cli.remote import Json
from cuecard._cli.terminal import count, line, say

_SEARCHES = 5
_TURNS = 8


def show_state(state: Json) -> None:
    for section in (_identity, _wiring, _scopes, _searches, _rejections, _context, _history):
        section(state)


def _identity(state: Json) -> None:
    reason = f" ({line(state['end_reason'])})" if state["end_reason"] else ""
    say((f"Session {line(state['session_id'])}", "bold"), f": {state['status']}{reason}")
    say("  ", owners(state))
    say((f"  started {state['started_at'][:19]}Z, last event {state['active_at'][:19]}Z", "dim"))
    if failure := state["failure"]:
        answer(False, f"{line(failure['model'])} refused the context: {line(failure['error'])}")


def _wiring(state: Json) -> None:
    diagnostics = state["diagnostics"]
    tools, calls = diagnostics["tools_registered"] or [], diagnostics["tool_calls"]
    heading("Was the agent wired in?")
    answer(
        "getContext" in tools,
        f"Tools registered: {line(', '.join(tools))}." if tools else "No tools were reported as registered.",
        "Without getContext, the model can't ask for the card.",
    )
    answer(
        diagnostics["prompt_augmented"],
        "The prompt was augmented." if diagnostics["prompt_augmented"] else "The prompt was not augmented.",
        "Nothing tells the model when to call getContext.",
    )
    called = ", ".join(f"{name} {count(times, 'time')}" for name, times in calls.items())
    answer(
        "getContext" in calls,
        f"Called: {line(called)}." if "getContext" in calls else "getContext was never called.",
        "The model saw the card only if your code read or pushed it.",
    )


def _scopes(state: Json) -> None:
    settings = state["settings"]
    own = [f"{scope} {line(state[f'{scope}_id'])}" for scope in ("project", "user") if state[f"{scope}_id"]]
    heading("Where does it search?")
    if not settings["search_limit"]:
        answer(False, "Nowhere: search_limit is 0.")
    elif settings["search_global_only"]:
        answer(False, "Global memories only: search_global_only is on.")
    elif not own:
        answer(False, "Global memories only: no event has given a user_id.", "Nothing is remembered, either.")
    else:
        answer(True, f"Memories of {' and '.join(own)}, and global ones.")
    if state["feature"] and settings["use_feature_filter"]:
        say(f"  · Features other than {line(state['feature'])} are left out (use_feature_filter).")
    if not settings["remember"]:
        say("  · This session leaves no memories (remember is off).")


def _searches(state: Json) -> None:
    settings, searches = state["settings"], state["diagnostics"]["searches"]
    heading("Were the latest words searched?")
    for speaker, last in state["last_search"].items():
        field(speaker, last["why"] + (" (still running)" if last["pending"] else ""))
    heading("What did the searches find?")
    cut = f"similarity_threshold {settings['similarity_threshold']}, search_limit {settings['search_limit']}"
    say(
        (
            f"  Newest first, with {cut}."
            if searches
            else "  None has run since this worker took the session.",
            "dim",
        )
    )
    for search in reversed(searches[-_SEARCHES:]):
        about = f"  {search['trigger']}, {search['ms']['total']:.1f} ms"
        say((f"  {search['at'][11:19]} ", "dim"), f'"{line(search["query"], CHARS)}"', (about, "dim"))
        for hit in search["hits"]:
            say(("    ✓ ", "green"), hit_line(hit), (" (on the card)" * hit["on_card"], "dim"))
        for hit in search["below_cut"]:
            say(
                ("    ✗ ", "red"),
                hit_line(hit),
                (f" (below the cut: {_why_cut(hit, search, settings)})", "dim"),
            )
        if not search["hits"] and not search["below_cut"]:
            say(("    nothing came close", "dim"))


def _why_cut(hit: Json, search: Json, settings: Json) -> str:
    if hit["similarity"] < settings["similarity_threshold"]:
        return "under similarity_threshold"
    return (
        "past search_limit" if len(search["hits"]) >= settings["search_limit"] else "not a convincing match"
    )


def _rejections(state: Json) -> None:
    heading("Were events rejected?")
    for entry in state["rejected"]:
        what = " ".join(line(entry[name]) for name in ("type", "id") if entry[name]) or "a record"
        answer(False, f"{entry['at'][11:19]} {what}: {entry['reason']}: {line(entry['detail'])}")
    if not state["rejected"]:
        answer(True, "None.")
    if ignored := state.get("ignored"):
        heading("Were fields ignored?")
        for warning in ignored:
            answer(False, line(warning, 2 * CHARS))


def _context(state: Json) -> None:
    heading("What is on the card?")
    if ended := state["ended_at"]:
        say(("  The session has ended, and this is what it held. --transcript shows recorded cards.", "dim"))
    for name in ("page", "user", "custom"):
        field(name, state[name])
    for memory in state["memories"] or [{"text": None, "on_card": True}]:
        field("memory" if ended or memory["on_card"] else "left out", memory["text"])
    rows = (state["diagnostics"]["card"] or "").split("\n")
    for entry in state["diagnostics"].get("profile", ()):
        field("profile" if ended or f"   {entry}" in rows else "left out", entry)


def _history(state: Json) -> None:
    diagnostics = state["diagnostics"]
    history = diagnostics["history"]
    heading("What is in the history?")
    say(
        f"  {count(history['messages'], 'message')}, {history['removed']:,} compacted away; ",
        f"{count(history['tokens'], 'token')} (HUD above {history['hud_tokens']:,}, ",
        f"compaction above {history['compaction_tokens']:,})",
        ("; the HUD is showing" if history["hud"] else "", "yellow"),
    )
    for turn in diagnostics["transcript"][-_TURNS:]:
        mark = " (still speaking)" if turn["open"] else " (interrupted)" if turn["interrupted"] else ""
        field(turn["role"], (line(turn["text"], CHARS) or "(no text)") + mark)
