"""A session's state as JSON, for `GET /v1/sessions/{id}`."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any, Protocol

from cuecard._core import history
from cuecard._core.events import ROLE_OF
from cuecard._core.memory.records import Hit
from cuecard._core.secrets.finding import Line
from cuecard._core.session import card, secrets
from cuecard._core.session.live_card import LiveCard
from cuecard._core.session.state import SPEAKERS, Session
from cuecard._core.timestamps import format_time

_RECENT_TURNS = 30
_TURN_CHARS = 600


class Searched(Protocol):
    hits: list[Hit]
    near_misses: list[Hit]

    def describe(self) -> dict[str, Any]: ...


def summary(session: Session) -> dict[str, Any]:
    info = session.info
    return {
        "session_id": info.id,
        "status": info.status,
        "user_id": info.user_id,
        "project_id": info.project_id,
        "platform": info.platform,
        "feature": info.feature,
        "language": info.language,
        "started_at": format_time(info.opened),
        "active_at": format_time(info.active),
    }


def report(session: Session, searches: Iterable[Searched] = ()) -> dict[str, Any]:
    rules = session.rules
    info, context, journal, settings = session.info, session.context, session.journal, rules.settings
    changed = context.changed | {"memories": max(session.prefetch[s].hits_at or 0 for s in SPEAKERS)}
    now = LiveCard(session)
    return summary(session) | {
        "parent_session_id": info.parent_id,
        "ended_at": None if info.ended is None else format_time(info.ended),
        "end_reason": info.end_reason,
        "failure": info.failure,
        "page": context.page or None,
        "user": context.user or None,
        "custom": context.custom,
        "memories": [hit.found() | {"on_card": now.shows(hit)} for hit in now.hits],
        # Unlike a card's, it ends with a quick search: nothing more would run for a program that polls it.
        "pending": session.profile.pending or any(side.is_searching for side in session.prefetch.values()),
        "changed_at": {name: format_time(when) for name, when in changed.items() if when},
        "last_search": {
            speaker: {
                "query": side.wanted and side.wanted.words,
                "why": side.why,
                "pending": side.is_searching,
            }
            for speaker, side in session.prefetch.items()
        },
        "rejected": journal.rejected,
        "ignored": journal.ignored,
        "settings": settings.model_dump(mode="json"),
        "diagnostics": {
            "tools_registered": journal.tools_registered,
            "prompt_augmented": journal.prompt_augmented,
            "tool_calls": journal.tool_calls,
            "card": now.text,
            "on_card": [{"scope": scope, "id": memory_id} for scope, memory_id in now.shown],
            "searches": [_marked(search, now) for search in searches],
            "profile": card.profile_lines(session),
            "transcript": _transcript(session),
            "timeline": journal.outputs,
            "history": {
                "messages": len(session.history.messages),
                "removed": session.history.removed,
                "tokens": session.history.tokens,
                "hud_tokens": int(settings.context_window * settings.hud_context_ratio),
                "compaction_tokens": history.compaction_threshold(rules),
                "context_window": settings.context_window,
                "iterations": session.history.iterations,
                "hud": history.hud_text(session.history, rules),
            },
        },
    }


def _marked(search: Searched, now: LiveCard) -> dict[str, Any]:
    described = search.describe()
    for name, hits in (("hits", search.hits), ("below_cut", search.near_misses)):
        for entry, hit in zip(described[name], hits, strict=True):
            entry["on_card"] = now.shows(hit)
    return described


def _transcript(session: Session) -> list[dict[str, Any]]:
    recent = (
        replace(m, content=m.text[: 2 * _TURN_CHARS], tool_calls=())
        for m in session.history.messages[-_RECENT_TURNS:]
    )
    lines = [
        _line(message.role, message.text, message.at, message.sensitive, message.interrupted, is_open=False)
        for message in (history.shared(session.history, session.rules, each) for each in recent)
    ]
    for speaker, track in session.tracks.items():
        if (said := track.open) and session.info.ended is None:
            role = ROLE_OF[speaker]
            text = secrets.masked_speech(
                session, Line(role, said.text[: 2 * _TURN_CHARS]), said.at, said.turn_id
            )
            lines.append(_line(role, text, said.at, said.sensitive, said.interrupted, is_open=True))
    return lines


def _line(
    role: str, text: str, at: float, sensitive: bool, interrupted: bool, *, is_open: bool
) -> dict[str, Any]:
    return {
        "role": role,
        "text": "[sensitive]" if sensitive else text[:_TURN_CHARS],
        "at": format_time(at),
        "open": is_open,
        "interrupted": interrupted,
    }
