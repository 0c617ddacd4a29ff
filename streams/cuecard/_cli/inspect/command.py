"""Picks the view: a list of calls, a live session, a recorded call, one card, or one memory."""

import re
from collections.abc import Callable
from functools import partial

import click

from cuecard._cli.inspect import calls
from cuecard._cli.inspect.live import show_state
from cuecard._cli.inspect.why_not import ask_why_not, show_why_not
from cuecard._cli.owners import id_option, not_empty
from cuecard._cli.remote import Json, Remote, with_remote
from cuecard._cli.terminal import Failure, write_json
from cuecard.client._api import CuecardError

_LISTED = 20
_View = tuple[Json, Callable[[Json], None]]


def _whole_day(_: click.Context, option: click.Parameter, given: str | None) -> str | None:
    """The server takes only exact times."""
    if given and re.fullmatch(r"\d{4}-\d\d-\d\d", given):
        return given + ("T00:00:00Z" if option.name == "since" else "T23:59:59.999Z")
    return given


@click.command()
@click.argument("session", required=False)
@click.option("--transcript", is_flag=True, help="The call with its cards, also while its session exists.")
@click.option("--card", type=click.IntRange(1), metavar="NUMBER", help="One recorded card.")
@click.option(
    "--why-not",
    metavar="MEMORY",
    callback=not_empty,
    help="Why a memory, by id or by its words, is not on the live card, the last one, or --card.",
)
@id_option("--call", "Which of the calls that used this session id. Default: the latest.")
@id_option("--user", "List this user's calls. With --why-not, whose memory it is.")
@id_option("--project", "The same, for a project.")
@click.option(
    "--since", metavar="TIME", callback=_whole_day, help="List calls that started from this date or time on."
)
@click.option(
    "--until", metavar="TIME", callback=_whole_day, help="List calls that started up to this date or time."
)
@click.option("--limit", type=click.IntRange(1), help=f"The most calls to list. Default: {_LISTED}.")
@click.option("--json", "as_json", is_flag=True, help="The whole answer, as the server gives it.")
@with_remote
async def inspect(
    remote: Remote,
    session: str | None,
    transcript: bool,
    card: int | None,
    why_not: str | None,
    call: str | None,
    user: str | None,
    project: str | None,
    as_json: bool,
    **listing: str | int | None,
) -> None:
    """Show why the agent did or didn't know something, on a live or a past call.

    With no SESSION, list calls, newest first.
    """
    owner, wants_record = {"user_id": user, "project_id": project}, bool(transcript or card or call)
    view: _View
    if session is None:
        if wants_record or why_not:
            raise click.UsageError("--transcript, --card, --call and --why-not need a SESSION")
        query = listing | owner | {"limit": listing["limit"] or _LISTED}
        view = await remote.call("GET", "calls", **query), calls.show_list
    elif any(listing.values()) or ((user or project) and not why_not):
        raise click.UsageError("--user, --project, --since, --until and --limit list calls: give no SESSION")
    elif user and project:
        raise click.UsageError("a memory has one owner: give --user or --project")
    else:
        state = None if wants_record else await remote.find("sessions", session, after="latest")
        if why_not and state and not state["ended_at"]:
            view = (
                await ask_why_not(remote, state, {}, why_not, owner),
                partial(show_why_not, title="The live card"),
            )
        elif state and not why_not:
            view = state, show_state
        else:
            view = await _of_record(remote, await _record(remote, session, call), card, why_not, owner)
    found, show = view
    if as_json:
        write_json(found, indent=2)
    else:
        show(found)


async def _record(remote: Remote, session: str, call: str | None) -> Json:
    try:
        record: Json = await remote.call("GET", "calls", session, call=call)
    except CuecardError as error:
        if error.status != 404:
            raise
        recent = [entry["session_id"] for entry in (await remote.call("GET", "calls", limit=5))["calls"]]
        raise Failure(
            f"no session {session} under this key's tenant: {error.detail}. "
            f"{'Most recent: ' + ', '.join(recent) if recent else 'There are no sessions'}"
        ) from None
    return record


async def _of_record(
    remote: Remote, record: Json, number: int | None, why_not: str | None, owner: Json
) -> _View:
    if not (number or why_not):
        return record, calls.show_call
    card = calls.card_of(record, number)
    if not why_not:
        return card, calls.show_card
    which = {"card": card["number"], "call": record["call"]}
    why = await ask_why_not(remote, record, which, why_not, owner)
    return why, partial(show_why_not, title=calls.card_title(card))
