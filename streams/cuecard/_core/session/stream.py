"""What a session's stream has yet to be sent. The cursor is the reader's, so a stream survives a handover."""

from dataclasses import dataclass, field
from typing import Any

from pydantic import BaseModel

from cuecard._core.digest import digest
from cuecard._core.events import Speaker
from cuecard._core.outputs import ContextData, FoundMemory, Output, ProfileData
from cuecard._core.session import card
from cuecard._core.session.state import SPEAKERS, Session
from cuecard._core.timestamps import format_time

# The agent's own words only call for memories, and the profile is sent by itself.
_PUSHED: dict[Speaker, tuple[card.Section, ...]] = {
    "user": ("page", "user", "memories", "custom"),
    "agent": ("memories",),
}
_PROFILE: tuple[card.Section, ...] = ("profile",)


@dataclass(frozen=True, slots=True)
class Cursor:
    incarnation: str = ""
    outputs: int = 0
    contexts: dict[str, str] = field(default_factory=dict)
    """For each speaker and the profile, a digest of the last text sent, unless it was empty."""


def news(session: Session, cursor: Cursor | None) -> tuple[list[dict[str, Any]], Cursor]:
    """With no cursor, the stream is opening: it gets the current context, or the end, and no other past."""
    info, journal = session.info, session.journal
    emitted = sum(journal.emitted.values())
    fresh, contexts = [], dict(cursor.contexts if cursor else {})
    for speaker in SPEAKERS if info.ended is None else ():
        side, sent = session.prefetch[speaker], contexts.get(speaker)
        opening = cursor is None and speaker == "user"
        # What was pushed must be taken back when it no longer holds, however long the next search takes.
        if opening or side.hits or sent:
            output = _context(session, speaker)
            contexts[speaker] = digest(output["data"]["text"]) if side.hits else ""
            if opening or contexts[speaker] != sent:
                fresh.append(output)
    if info.ended is None and (session.profile.entries or contexts.get("profile")):
        text = _profile_text(session)
        if (mark := text and digest(text)) != contexts.get("profile", ""):
            contexts["profile"] = mark
            fresh.append(
                _output(
                    session, "profile", (session.profile.answered, text), info.active, ProfileData(text=text)
                )
            )
    if cursor is None:
        fresh += [output for output in journal.outputs if output["type"] == "ended"]
    elif unsent := emitted - (cursor.outputs if cursor.incarnation == info.incarnation else 0):
        fresh += journal.outputs[-unsent:] if unsent > 0 else []
    return fresh, Cursor(info.incarnation, emitted, contexts)


def pushed(session: Session, speaker: Speaker | None) -> card.Layout:
    """What a speaker's words found, or with no speaker, the profile."""
    hits, sections = (session.prefetch[speaker].hits, _PUSHED[speaker]) if speaker else ([], _PROFILE)
    return card.lay_out(session, hits, sections, "compact", _prefix(session, speaker))


def _prefix(session: Session, speaker: Speaker | None) -> str:
    settings = session.settings
    return settings.agent_context_prefix if speaker == "agent" else settings.user_context_prefix


def _context(session: Session, speaker: Speaker) -> dict[str, Any]:
    info, side, prefix = session.info, session.prefetch[speaker], _prefix(session, speaker)
    text = card.text_of(pushed(session, speaker))
    memories = [FoundMemory(**hit.found()) for hit in side.hits]
    data = ContextData(text=text, prefix=prefix, source=speaker, memories=memories)
    return _output(session, "context", (speaker, side.answered, text), side.hits_at or info.active, data)


def _profile_text(session: Session) -> str:
    return card.text_of(pushed(session, None)) if card.profile_lines(session) else ""


def _output(
    session: Session, kind: str, marks: tuple[str | int, ...], at: float, data: BaseModel
) -> dict[str, Any]:
    info = session.info
    return Output(
        id=digest(info.incarnation, *marks),
        type=kind,
        tenant=info.tenant,
        session_id=info.id,
        at=format_time(at),
        data=data.model_dump(),
    ).model_dump()
