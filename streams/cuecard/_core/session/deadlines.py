"""When time alone changes a session."""

from cuecard._core.events import Speaker
from cuecard._core.session.state import SPEAKERS, Session


def idle_at(session: Session) -> float:
    return session.info.active + session.settings.idle_timeout_s


def silent_at(session: Session, speaker: Speaker) -> float | None:
    """When silence will end the speaker's unfinished words, if there are any."""
    track = session.tracks[speaker]
    if track.open or (track.utterances and session.prefetch[speaker].goes_on):
        return track.utterances[-1].last_logged + session.settings.utterance_idle_ms / 1000
    return None


def is_over(session: Session, now: float) -> bool:
    """Whether it has ended and its grace period has passed."""
    return session.info.ended is not None and now >= next_deadline(session, now)


def next_deadline(session: Session, now: float) -> float:
    info, settings = session.info, session.settings
    if info.ended is not None:
        # A child must learn its project before its memories can be written.
        return now + 1 if info.awaits_parent else info.ended + settings.end_grace_s
    deadline = idle_at(session)
    for speaker in SPEAKERS:
        side = session.prefetch[speaker]
        if side.due is not None:
            deadline = min(deadline, side.due)
        if (silence := silent_at(session, speaker)) is not None:
            deadline = min(deadline, silence)
    for hit in session.hits:
        for memory in hit.memories:
            if memory.expires_at and memory.expires_at < deadline:
                deadline = memory.expires_at
    return deadline
