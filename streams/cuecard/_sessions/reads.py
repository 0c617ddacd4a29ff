"""Answers to the requests about a session, but for its card."""

import time

from cuecard._core import history
from cuecard._core.calls.recorder import Served, keeps
from cuecard._core.errors import NotFound, Unavailable
from cuecard._core.memory.erasure import memory_subject
from cuecard._core.session import stream, stretches
from cuecard._core.session.distil import Distiller
from cuecard._core.session.inputs import ForgetAsked, Forgotten, MemoryAdded, Used
from cuecard._core.session.report import report, summary
from cuecard._core.session.state import Session, SessionInfo
from cuecard._core.settings import SessionSettings
from cuecard._log.requests import Asker
from cuecard._memory.erasure import MemoriesAdded
from cuecard._memory.writes import WriteMemories
from cuecard._sessions import requests
from cuecard._sessions.forgetting import what_went
from cuecard._sessions.live_session import LiveSession
from cuecard._sessions.requests import Json, SessionRef
from cuecard._sessions.table import SessionTable


async def find(ref: SessionRef, table: SessionTable, *, with_parent: bool = True) -> LiveSession:
    progress = table.progress
    await progress.wait_for_offsets(ref.after.get(progress.partition, {}), latest=ref.latest)
    if table.get(ref.tenant, ref.id) is None and not ref.latest:
        # A session whose first event was acknowledged is never unknown.
        await progress.wait_for_offsets({}, latest=True)
    deadline = time.monotonic() + progress.timeout_ms / 1000
    while (live := table.get(ref.tenant, ref.id)) and live.session.info.awaits_parent and with_parent:
        if time.monotonic() >= deadline:
            raise Unavailable("the session is still waiting for its parent's history")
        await table.changed(live.key, deadline)
    if live is None:
        raise NotFound("no such session")
    return live


async def read_history(request: requests.ReadHistory, table: SessionTable) -> Json:
    session = (await find(request.ref, table)).session
    view = history.render(session.history, session.rules, request.view, request.provider, request.strict)
    hud = history.hud_text(session.history, session.rules)
    answer = {"messages": view.messages, "tokens": view.tokens, "hud": hud, "status": session.info.status}
    optional = {"system": view.system, "receipt": view.receipt}
    return answer | {name: value for name, value in optional.items() if value is not None}


async def read_state(request: requests.ReadState, table: SessionTable) -> Json:
    live = await find(request.ref, table)
    return report(live.session, live.searches or ())


async def read_as_parent(request: requests.ReadAsParent, table: SessionTable) -> requests.Parent:
    session = (await find(request.ref, table, with_parent=False)).session
    window = history.window(
        session.history, history.Rules(SessionSettings(history_window=request.messages), "")
    )
    return requests.Parent(session.info.user_id, session.info.project_id, window)


async def note_use(request: requests.NoteUse, table: SessionTable) -> SessionInfo:
    live = await find(request.ref, table)
    if request.tool or request.augmenting:
        table.step(live, Used(request.tool, request.augmenting))
    if request.tool:
        _note_tool(table, live, request.tool)
    return live.session.info


async def remember_note(request: requests.RememberNote, table: SessionTable, router: Asker) -> bool | str:
    live = await find(request.ref, table)
    table.step(live, Used("remember"))
    distiller = Distiller(live.session)
    if distiller.owner is None or stretches.is_private(
        live.session, table.progress.clock.now(), is_speech=True
    ):
        _note_tool(table, live, "remember")
        return False
    note = distiller.note(request.text, request.kind, request.key, table.progress.clock.now())
    (outcome,) = await router.ask(WriteMemories(distiller.owner, [note], explains=True))
    table.step(live, MemoryAdded())
    if not live.gone:
        subject = memory_subject(distiller.owner.group, outcome if isinstance(outcome, str) else outcome[0])
        arguments = {"text": note.text, "kind": note.kind, "key": note.key}
        table.recorder.note_tool(live.session, "remember", arguments, note.at, subject)
    return isinstance(outcome, str) or outcome[1]


async def forget_topic(request: requests.ForgetTopic, table: SessionTable) -> list[str] | None:
    live = await find(request.ref, table)
    table.step(live, Used("forget"))
    _note_tool(table, live, "forget")
    if not live.session.settings.forget_tool:
        return None
    waiting = live.session.pending_memories.forgetting
    earlier = len(waiting)
    table.step(live, ForgetAsked(request.topic))
    gone: list[str] = []
    for asked in waiting[earlier:]:
        rewrites = await table.effects.forgetter.forget(live.session, asked)
        table.step(live, Forgotten(asked))
        gone += what_went(live.session, asked, rewrites)
    return list(dict.fromkeys(gone))


def _note_tool(table: SessionTable, live: LiveSession, name: str) -> None:
    table.recorder.note_tool(live.session, name, {}, table.progress.clock.now())


def _note_pushes(table: SessionTable, live: LiveSession, news: list[Json]) -> None:
    session = live.session
    for output in (output for output in news if output["type"] in ("context", "profile")):
        speaker = output["data"].get("source")
        found = session.prefetch[speaker].hits if speaker else session.profile.entries
        searches = live.latest_searches(speaker) if speaker else []
        served = Served("push", stream.pushed(session, speaker), found, searches, pending=False)
        table.recorder.note_card(session, served, table.progress.clock.now())


async def await_news(request: requests.AwaitNews, table: SessionTable) -> tuple[list[Json], stream.Cursor]:
    ref, progress = request.ref, table.progress
    await progress.wait_for_offsets(ref.after.get(progress.partition, {}), latest=ref.latest)
    deadline, cursor, live = time.monotonic() + request.timeout_s, request.cursor, None
    while True:
        # A session that was cleared during the wait still has its last outputs to give.
        live = table.get(ref.tenant, ref.id) or live
        news: list[Json] = []
        # Context that was pushed is withdrawn even if the session went between two polls.
        if live or (cursor and any(cursor.contexts.values())):
            session = live.session if live else Session(SessionInfo(ref.tenant, ref.id), table.policy)
            news, cursor = stream.news(session, cursor)
            if live and not live.gone and keeps(session):
                _note_pushes(table, live, news)
        cursor = cursor or stream.Cursor()
        if news or time.monotonic() >= deadline:
            return news, cursor
        if not table.watchers.streaming:
            raise Unavailable("the worker is stopping")
        await table.changed((ref.tenant, ref.id), deadline)


async def memories_added(request: MemoriesAdded, table: SessionTable) -> None:
    table.step_sessions_of(request.owners, MemoryAdded())


async def list_sessions(request: requests.ListSessions, table: SessionTable) -> list[Json]:
    sessions = [live.session for live in table if live.key[0] == request.tenant]
    return [summary(s) for s in sorted(sessions, key=lambda session: -session.info.active)[: request.limit]]
