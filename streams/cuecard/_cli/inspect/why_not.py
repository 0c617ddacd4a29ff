"""`--why-not`: finds the memory that is meant, and asks the server about it."""

from cuecard._cli.inspect.layout import CHARS, answer
from cuecard._cli.remote import Json, Remote
from cuecard._cli.terminal import Failure, line, note, say
from cuecard.client._api import CuecardError

_LEAST_SIMILARITY = 0.2
_CANDIDATES = 3


async def ask_why_not(remote: Remote, session: Json, card: Json, meant: str, owner: Json) -> Json:
    """`meant` is an id, or else words. `card` names a recorded card, and `owner` a user or project."""

    async def ask(memory_id: str, scope: str | None, owner_id: str | None) -> Json:
        path, query = ("sessions", session["session_id"], "why-not"), {"scope": scope, "owner": owner_id}
        found: Json = await remote.call("GET", *path, memory=memory_id, **query, **card)
        return found

    scope = next((name for name in ("user", "project") if owner.get(f"{name}_id")), None)
    by_id = None
    try:
        by_id = await ask(meant, scope, owner.get(f"{scope}_id"))
    except CuecardError as error:
        if error.status not in (413, 422):  # words need not make a valid id
            raise
    if by_id and (by_id["memory"] or by_id["reason"] not in ("unknown", "no_user")):
        return by_id
    owners = {name: owner.get(name) or session[name] for name in ("user_id", "project_id")}
    body = {"query": meant, "threshold": _LEAST_SIMILARITY, "limit": _CANDIDATES, **owners}
    if found := (await remote.call("POST", "memories", "search", body=body))["memories"]:
        best, *others = found
        for other in others:
            note(f"Also like these words: {line(other['text'], CHARS)} (id {other['id']})")
        return await ask(best["id"], best["scope"], best.get(f"{best['scope']}_id"))
    if by_id and by_id["reason"] == "no_user":
        return by_id
    raise Failure(
        f"no memory has the id {meant}, or is like those words. It may have expired or been replaced; "
        "--user or --project looks among another owner's"
    )


def show_why_not(why: Json, title: str) -> None:
    say((title, "bold"))
    if memory := why["memory"]:
        say("  ", line(memory["text"]), (f"  {memory['scope']}, id {line(memory['id'])}", "dim"))
    label = "" if why["on_card"] else f"Not on the card ({why['reason']}). "
    answer(why["on_card"], label + line(why["detail"], 1000))
