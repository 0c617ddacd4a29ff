"""The card as it stands, for those who only watch: reading it would cut a debounce short, and count."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from cuecard._core.events import Speaker
from cuecard._core.memory.records import LAST_CALL, Hit, Scope
from cuecard._core.session import card, searching
from cuecard._core.session.card_facts import CardFacts
from cuecard._core.session.effects import Lookup
from cuecard._core.session.profile import Profile
from cuecard._core.session.state import Session

_NOT_SEARCHED = "not searched: "


class LiveCard:
    def __init__(self, session: Session) -> None:
        self._session = session
        self.hits = card.first_distinct(card.prefetched_hits(session), session.settings.search_limit)
        text, self._fitted = card.render(session, self.hits, card.SECTIONS, "detailed")
        self.text = text if session.info.ended is None else None
        self._profile = {entry: self._profile_line(entry) for entry in session.profile.entries}
        lines = {line.removeprefix("   ") for line in text.split("\n")}
        said = {hit_id for _, hit_id in _memories(self._fitted)}
        profiled = [
            entry
            for entry, line in self._profile.items()
            if line in lines and not (entry.label == LAST_CALL and entry.memory.id in said)  # "as above"
        ]
        self.shown = _memories([*self._fitted, *profiled] if self.text else [])
        """The scope and id of each memory that it quotes."""

    def shows(self, hit: Hit) -> bool:
        return all(each in self.shown for each in _memories([hit]))

    def facts(self, sent: Mapping[str, Lookup]) -> CardFacts:
        """`sent` has each speaker's last finished search, where this worker ran it."""
        session, info, settings = self._session, self._session.info, self._session.settings
        lookups = []
        for speaker in self._speakers():
            if wanted := session.prefetch[speaker].wanted:
                last = sent.get(speaker)
                is_current = last and last.text == wanted.words and not session.prefetch[speaker].pending
                lookups.append(
                    last if last and is_current else searching.lookup(session, wanted, settings.search_limit)
                )
        scopes: dict[str, list[Scope]] = {}
        for scope, memory_id in self.shown:
            scopes.setdefault(memory_id, []).append(scope)
        why, offered = session.prefetch["user"].why, [entry for entry, line in self._profile.items() if line]
        is_unsearched = why.startswith(_NOT_SEARCHED) or not lookups
        return CardFacts(
            info.user_id,
            info.project_id,
            lookups,
            why.removeprefix(_NOT_SEARCHED) if is_unsearched else "",
            found=[memory_id for _, memory_id in _memories([*self.hits, *offered])],
            shown=list(scopes),
            shown_scopes=scopes,
            overridden=[entry.memory.id for entry, line in self._profile.items() if not line],
            feature=info.feature if settings.use_feature_filter else None,
            is_global_only=settings.search_global_only,
            pending=session.pending,
        )

    def _profile_line(self, entry: Hit) -> str | None:
        alone = replace(self._session, profile=Profile([entry]))
        return next(iter(card.profile_lines(alone, self._fitted)), None)

    def _speakers(self) -> list[Speaker]:
        user, agent = self._session.prefetch["user"].wanted, self._session.prefetch["agent"].wanted
        return ["user"] if user and agent and user.began > agent.at else ["user", "agent"]


def _memories(hits: Iterable[Hit]) -> dict[tuple[Scope, str], None]:
    return dict.fromkeys((hit.owner.scope, memory.id) for hit in hits for memory in hit.memories)
