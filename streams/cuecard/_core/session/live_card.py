"""The card as it stands, for those who only watch: reading it would cut a debounce short, and count."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cuecard._core.memory.records import Hit, Scope
from cuecard._core.session import card, searching
from cuecard._core.session.card_facts import CardFacts
from cuecard._core.session.effects import Lookup
from cuecard._core.session.profile import Profile
from cuecard._core.session.state import Session


class LiveCard:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.hits = card.first_distinct(card.prefetched_hits(session), session.settings.search_limit)
        layout = card.lay_out(session, self.hits, card.SECTIONS, "detailed")
        self.text = card.text_of(layout) if session.info.ended is None else None
        self._fitted = card.hits_in(layout, "memories")
        self.shown = _memories([*self._fitted, *card.hits_in(layout, "profile")] if self.text else [])
        """The scope and id of each memory that it quotes."""

    def shows(self, hit: Hit) -> bool:
        return all(each in self.shown for each in _memories([hit]))

    def facts(self, sent: Mapping[str, Lookup]) -> CardFacts:
        """`sent` has each speaker's last finished search, where this worker ran it."""
        session, info, settings = self._session, self._session.info, self._session.settings
        lookups = []
        for speaker in card.speakers_heard(session):
            if wanted := session.prefetch[speaker].wanted:
                last = sent.get(speaker)
                is_current = last and last.text == wanted.words and not session.prefetch[speaker].pending
                lookups.append(
                    last if last and is_current else searching.lookup(session, wanted, settings.search_limit)
                )
        scopes: dict[str, list[Scope]] = {}
        for scope, memory_id in self.shown:
            scopes.setdefault(memory_id, []).append(scope)
        why, profile = session.prefetch["user"].why, session.profile.entries
        offered = list(filter(self._has_line, profile))
        is_unsearched = why.startswith("not searched:") or not lookups
        return CardFacts(
            info.user_id,
            info.project_id,
            lookups,
            why if is_unsearched else "",
            found=[memory_id for _, memory_id in _memories([*self.hits, *offered])],
            shown=list(scopes),
            shown_scopes=scopes,
            overridden=[entry.memory.id for entry in profile if entry not in offered],
            feature=info.feature if settings.use_feature_filter else None,
            is_global_only=settings.search_global_only,
            pending=session.pending,
        )

    def _has_line(self, entry: Hit) -> bool:
        """Whether a profile's entry is written out, given the room."""
        return bool(card.profile_lines(replace(self._session, profile=Profile([entry])), self._fitted))


def _memories(hits: Iterable[Hit]) -> dict[tuple[Scope, str], None]:
    return dict.fromkeys((hit.owner.scope, memory.id) for hit in hits for memory in hit.memories)
