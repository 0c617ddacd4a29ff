"""Notes what happens in live calls, and seals each record when its session is cleared."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from cuecard._core import events
from cuecard._core.calls import sealing
from cuecard._core.calls.records import (
    Card,
    Distilled,
    Head,
    Items,
    Line,
    Match,
    Search,
    Shown,
    ToolUse,
    Turn,
    Via,
)
from cuecard._core.calls.rows import PREFIX, CallRows
from cuecard._core.calls.words import TOOL_CHARS, Words, told_in
from cuecard._core.digest import digest
from cuecard._core.forgetting.standing_requests import Asked
from cuecard._core.memory.erasure import memory_subject, source_subjects
from cuecard._core.memory.records import Hit
from cuecard._core.session import card, stretches
from cuecard._core.session.effects import Effect, Lookup, RecordTurns, Remember
from cuecard._core.session.state import Session

_DAY_S = 86_400
_SECTION_OF: dict[type, card.Section] = {events.Page: "page", events.User: "user", events.Custom: "custom"}


class Searched(Protocol):
    trigger: str
    lookup: Lookup
    hits: list[Hit]
    near_misses: list[Hit]
    ms: dict[str, float]


class Served(NamedTuple):
    via: Via
    layout: card.Layout
    found: Sequence[Hit]
    """All that it had to choose from."""
    searches: Sequence[Searched]
    pending: bool


def keeps(session: Session) -> bool:
    return session.policy.keep_calls_days is not None and session.settings.remember


class Recorder:
    def __init__(self, calls: CallRows) -> None:
        self.calls = calls

    def note_event(self, session: Session, event: events.Event) -> None:
        """Values are merged, so a sensitive one may be on any later card."""
        if session.policy.keep_calls_days and event.sensitive and (section := _SECTION_OF.get(type(event))):
            head = self._head(session)
            head.sensitive_sections = tuple({*head.sensitive_sections, section})
            self.calls.save(head)

    def note_effects(self, session: Session, effects: Iterable[Effect], now: float) -> None:
        for effect in effects if keeps(session) else ():
            if isinstance(effect, RecordTurns) and not (head := self._head(session)).is_reported:
                words = Words(session)
                for message in (m for m in effect.messages if not (m.inherited or m.is_blank)):
                    self.calls.add(head, {sealing.turn_name(message.seq): words.turn(message)})
                self.calls.save(head)
            elif isinstance(effect, Remember) and (told := told_in(effect.write)):
                head = self._head(session)
                # Past the size limit too, or an erasure would miss these turns.
                self.calls.put(
                    PREFIX + head.call, _next(head, "distilled"), None, Distilled(told, logged=now)
                )
                self.calls.save(head)

    def note_tool(
        self,
        session: Session,
        name: str,
        arguments: dict[str, str | None],
        now: float,
        subject: str | None = None,
    ) -> None:
        """`subject` is that of the memory that it wrote."""
        if keeps(session):
            given = {} if stretches.is_private(session, now, is_speech=True) else arguments
            text = msgspec.json.encode({k: v[:TOOL_CHARS] for k, v in given.items() if v}).decode()
            head, use = (
                self._head(session),
                ToolUse(name, text, logged=now, subjects=(subject,) if subject else ()),
            )
            self.calls.add(head, {_next(head, "tool"): use})
            self.calls.save(head)

    def note_card(self, session: Session, served: Served, now: float) -> None:
        head, text = self._head(session), card.text_of(served.layout)
        kind = " ".join([served.via, *(each.trigger for each in served.searches if served.via == "push")])
        turns = (session.history.revision, served.pending)
        queries = [each.lookup.text for each in served.searches]
        if head.last_cards.get(kind) == (mark := digest(text, *turns, *queries)) and served.via != "tool":
            return
        head.last_cards = head.last_cards | {kind: mark}
        items: Items = {}
        is_private = stretches.is_private(session, now, is_speech=True)

        def shown(hit: Hit) -> str:
            item = _shown(session, hit, now)
            items[name := "shown/" + digest(hit.owner.group, item.text, *item.ids, *item.subjects)] = item
            return name

        def searched(each: Searched) -> str:
            words = "" if is_private and each.trigger == "query" else each.lookup.text
            lookup = replace(each.lookup, text=words, previous=None, talk=())
            hits, below_cut = (
                tuple(Match(shown(hit), hit.score, hit.similarity) for hit in found)
                for found in (each.hits, each.near_misses)
            )
            search = Search(each.trigger, lookup, hits, below_cut, each.ms, logged=now)
            items[name := "search/" + digest(each.trigger, words, str(each.ms))] = search
            return name

        parts: list[Line | str] = []
        for part in served.layout:
            if isinstance(part, str):
                parts.append(part)
            elif part.hit:
                parts += [part.before, Line(part.section, shown=shown(part.hit)), part.after]
            else:
                parts.append(
                    Line(
                        part.section, "[sensitive]" if part.section in head.sensitive_sections else part.text
                    )
                )
        fitted = {id(part.hit) for part in served.layout if isinstance(part, card.Line)}
        why = session.prefetch["user"].why
        items[_next(head, "card")] = Card(
            served.via,
            tuple(filter(None, parts)),
            tuple(map(searched, served.searches)),
            tuple(shown(hit) for hit in served.found if id(hit) not in fitted),
            served.pending,
            session.info.user_id,
            session.info.project_id,
            "" if why.startswith(("searched", "not searched again")) else why,
            session.info.feature if session.settings.use_feature_filter else None,
            session.settings.search_global_only,
            logged=now,
        )
        self.calls.add(head, items)
        self.calls.save(head)

    def note_report(self, head: Head, turns: Sequence[Turn], requests: Sequence[Asked]) -> None:
        """A hosted platform's transcript takes the place of what was heard live."""
        for name, item in self.calls.items(head.call).items():
            if isinstance(item, Turn):
                self.calls.put(PREFIX + head.call, name, item, None)
        head.is_reported, head.turn_bytes = True, 0
        for place, turn in enumerate(turns, 1):
            self.calls.add(
                head,
                {sealing.turn_name(place): sealing.standing(self.calls.rows, head, requests, turn) or turn},
            )
        self.calls.save(head)

    def seal(self, session: Session, requests: Sequence[Asked], now: float) -> None:
        """`requests` are its user's recent ones to forget."""
        calls, call = self.calls, session.info.incarnation
        if not keeps(session):
            return
        head, noted = self._head(session), calls.items(call)
        fit = dict(sealing.fit_to_keep(session, head, noted, is_final=True))
        head.turn_bytes = 0
        for name, item in noted.items():
            kept = None if isinstance(item, Turn) else fit.get(name)
            calls.put(PREFIX + call, name, item, kept and sealing.standing(calls.rows, head, requests, kept))
        for name, item in fit.items():
            if isinstance(item, Turn):
                calls.add(head, {name: sealing.standing(calls.rows, head, requests, item) or item})
        calls.save(sealed(head, session, now))

    def abandon(self, session: Session) -> None:
        """The session is going. What was noted and not sealed goes with it."""
        if (head := self.calls.head(session.info.incarnation)) and head.sealed is None:
            self.calls.delete(head.call)

    def _head(self, session: Session) -> Head:
        return sealing.described(self.calls.head(session.info.incarnation), session)


def sealed(head: Head, session: Session, now: float) -> Head:
    """A record lasts no longer than what its call left in memory."""
    days = min(filter(None, (session.policy.keep_calls_days, session.settings.memory_ttl_days)))
    return replace(head, sealed=now, expires_at=(head.ended or now) + days * _DAY_S, last_cards={})


def _next(head: Head, kind: str) -> str:
    head.added += 1
    return f"{kind}/{head.added:06}"


def _shown(session: Session, hit: Hit, now: float) -> Shown:
    owner, group = hit.owner, hit.owner.group
    subjects = {memory_subject(group, memory.id) for memory in hit.memories}
    subjects.update(
        s for m in hit.memories for source in m.sources for s in source_subjects(owner.tenant, source)
    )
    subjects.update([] if owner.scope == "global" else [group])
    ids = tuple(dict.fromkeys(memory.id for memory in hit.memories))
    return Shown(
        card.entry_text(session, hit), owner.scope, ids, logged=now, subjects=tuple(sorted(subjects))
    )
