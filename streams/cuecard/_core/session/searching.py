"""Turns a session's prefetch decisions into search requests."""

from collections.abc import Callable

from cuecard._core.events import Speaker
from cuecard._core.memory.records import Hit, Owner
from cuecard._core.session import prefetch, secrets, talk
from cuecard._core.session.effects import Decided, Effect, LoadProfile, Lookup, Occasion, Search
from cuecard._core.session.prefetch import SpokenQuery
from cuecard._core.session.state import SPEAKERS, Session

_SETTING = {"user": "user_input_threshold", "agent": "agent_output_threshold"}
_REASONS = {
    "acknowledgement": "not searched: a bare acknowledgement",
    "threshold": "not searched: under the {least} characters of {setting}",
    "sensitive": "not searched: marked sensitive",
    "off": "not searched: search_limit is 0",
    "nothing": "not searched: nothing searchable has been said",
    "unchanged": "not searched again: the same words were already searched",
    "no_topic": "not searched again yet: the new words add no topic",
    "waiting": "waiting {debounce} ms for a pause (debounce_ms)",
    "debounced": "waiting {debounce} ms for a pause (debounce_ms)",
    "final": "searched at once: the words were final",
    "pause": "searched: the speech paused, or ran for debounce_max_ms",
    "read": "searched early: the card was asked for",
    "repeat": "searched again: the user, page, feature, settings or memories changed",
}


def lookup(session: Session, query: SpokenQuery | str, limit: int) -> Lookup:
    info, settings = session.info, session.settings
    own = () if settings.search_global_only else session.own_scopes
    spoken = query if isinstance(query, SpokenQuery) else None
    return Lookup(
        text=secrets.masked(session, query) if isinstance(query, str) else query.words,
        owners=(*own, Owner(info.tenant, "global")),
        limit=limit,
        threshold=settings.similarity_threshold,
        feature=info.feature if settings.use_feature_filter else None,
        previous=spoken.previous if spoken else None,
        without_turn=(info.id, spoken.turn_id) if spoken and spoken.turn_id else None,
        occasion=Occasion(info.id, session.today, session.zone, info.user_id),
        language=info.language,
        talk=talk.before(session, spoken),
    )


def load_profile(session: Session) -> list[Effect]:
    info, settings = session.info, session.settings
    if (
        not (info.user_id and settings.profile_tokens)
        or settings.search_global_only
        or info.ended is not None
    ):
        session.profile.discard()
        return []
    session.profile.sent += 1
    owner, feature = (
        Owner(info.tenant, "user", info.user_id),
        info.feature if settings.use_feature_filter else None,
    )
    return [LoadProfile(session.profile.sent, owner, feature, Occasion(info.id, session.today, session.zone))]


def reconsider(session: Session, speaker: Speaker, now: float, held: str | None = None) -> list[Effect]:
    """After new words. `held` is why those words won't be searched, if they won't."""
    side, settings = session.prefetch[speaker], session.settings
    searching = settings.search_limit > 0 and session.info.ended is None
    query = prefetch.choose(side, prefetch.threshold(speaker, settings)) if searching else None
    decision = prefetch.schedule(side, query, now, settings)
    if side.due is not None and side.due <= now:
        return _send(session, speaker, "final" if decision == "final" else "pause")
    return [_decide(session, speaker, "off" if settings.search_limit == 0 else held or decision)]


def send_due(session: Session, now: float) -> list[Effect]:
    due = [s for s in SPEAKERS if (when := session.prefetch[s].due) is not None and when <= now]
    return [effect for speaker in due for effect in _send(session, speaker, "pause")]


def search_now(session: Session) -> list[Effect]:
    """A reader is waiting, so skip what is left of the debounce, and use the model."""
    due = [speaker for speaker, side in session.prefetch.items() if side.due is not None or side.is_quick]
    return [effect for speaker in due for effect in _send(session, speaker, "read")]


def repeat(session: Session, *, keep_hits: bool = False) -> list[Effect]:
    effects, settings = [], session.settings
    searching = settings.search_limit > 0 and session.info.ended is None
    for speaker, side in session.prefetch.items():
        if not keep_hits:
            prefetch.discard(side)
        side.wanted = prefetch.choose(side, prefetch.threshold(speaker, settings)) if searching else None
        effects += _send(session, speaker, "repeat")
    return effects


def drop_hits(session: Session, gone: Callable[[Hit], bool]) -> list[Effect]:
    sides = [side for side in session.prefetch.values() if any(map(gone, side.hits))]
    for side in sides:
        side.hits = [hit for hit in side.hits if not gone(hit)]
    reload = load_profile(session) if session.profile.drop(gone) else []
    return reload + (repeat(session, keep_hits=True) if sides else [])


def resend(session: Session) -> list[Effect]:
    """After a restart, ask again for what was never answered."""
    lost = [s for s in SPEAKERS if session.prefetch[s].answered < session.prefetch[s].sent]
    reload = load_profile(session) if session.profile.pending or not session.profile.sent else []
    return reload + [effect for speaker in lost for effect in _send(session, speaker, "repeat")]


def _send(session: Session, speaker: Speaker, decision: str) -> list[Effect]:
    side = session.prefetch[speaker]
    if side.wanted is None:
        return []
    urgent = decision == "read" or (side.wanted.is_settled and speaker == "user")
    sought = lookup(session, side.wanted, session.settings.search_limit)
    may_wait = decision == "pause" and not side.wanted.is_settled
    search = Search(speaker, prefetch.send(side, is_quick=may_wait), sought, urgent, may_wait)
    return [search, _decide(session, speaker, decision)]


def _decide(session: Session, speaker: Speaker, decision: str) -> Decided:
    settings = session.settings
    session.prefetch[speaker].why = _REASONS[decision].format(
        least=prefetch.threshold(speaker, settings), setting=_SETTING[speaker], debounce=settings.debounce_ms
    )
    return Decided(speaker, decision)
