"""A record as its reader gets it."""

from bisect import bisect_right
from collections.abc import Iterable
from itertools import accumulate
from typing import Any

from msgspec.structs import replace

from cuecard._core.calls.records import Card, Head, Items, Line, Match, Search, Shown, ToolUse, Turn
from cuecard._core.errors import NotFound
from cuecard._core.events import ROLE_OF
from cuecard._core.memory.records import Scope
from cuecard._core.session.card_facts import CardFacts
from cuecard._core.session.effects import Lookup
from cuecard._core.timestamps import format_time
from cuecard._core.wording import plain_words

Json = dict[str, Any]
_ERASED = "[erased]"
_TALK_TURNS, _TALK_CHARS = 20, 400


def summary(head: Head) -> Json:
    return {
        "session_id": head.session_id,
        "call": head.call,
        "is_live": head.sealed is None,
        "status": head.status,
        "user_id": head.user_id,
        "project_id": head.project_id,
        "platform": head.platform,
        "feature": head.feature,
        "language": head.language,
        "started_at": format_time(head.started),
        "ended_at": head.ended and format_time(head.ended),
        "end_reason": head.end_reason,
        "expires_at": head.expires_at and format_time(head.expires_at),
    }


class Review:
    def __init__(self, head: Head, items: Items) -> None:
        self.head, self._items = head, items
        self.turns = [item for item in items.values() if isinstance(item, Turn)]
        self.cards = [item for item in items.values() if isinstance(item, Card)]
        # A turn that came late takes its place in the talk, so the times needn't rise.
        self._begun = list(accumulate((turn.logged for turn in reversed(self.turns)), min))[::-1]

    def turn(self, number: int) -> Json:
        turn = self.turns[number - 1]
        return {
            "number": number,
            "role": turn.role,
            "turn_id": turn.turn_id,
            "at": format_time(turn.at),
            "text": None if turn.left_out else turn.text,
            "left_out": turn.left_out,
            "interrupted": turn.interrupted,
            "tool_name": turn.tool_name,
            "tool_calls": [{"name": name, "arguments": arguments} for name, arguments in turn.tool_calls],
        }

    def card(self, number: int) -> Json:
        card = self.cards[number - 1]
        lines = _memory_lines(card)
        on_card = {line.shown for line in lines}
        return {
            "number": number,
            "at": format_time(card.logged),
            "via": card.via,
            "after_turn": bisect_right(self._begun, card.logged) or None,
            "text": "".join(map(self._text, card.parts)),
            "pending": card.pending,
            "memories": [self._memory(line.shown) | {"section": line.section} for line in lines],
            "searches": [self._search(search, on_card) for search in self._searches(card)],
        }

    def tool_calls(self) -> list[Json]:
        return [
            {"at": format_time(item.logged), "name": item.name, "arguments": item.arguments}
            for item in self._items.values()
            if isinstance(item, ToolUse)
        ]

    def facts(self, number: int) -> CardFacts:
        if not 1 <= number <= len(self.cards):
            raise NotFound(f"no such card; the call's record has {len(self.cards)}")
        card = self.cards[number - 1]
        user_id = card.user_id and self.head.user_id  # who may since have been merged into another
        searches = self._searches(card)
        lookups = [lookup for search in searches if (lookup := self._lookup(search, card, user_id)).text]
        unsearched = card.unsearched or (
            "" if lookups else "the record doesn't hold the words that were searched"
        )
        shown = self._ids(line.shown for line in _memory_lines(card))
        found = shown + self._ids(card.unfitted)
        scopes: dict[str, list[Scope]] = {}
        for line in _memory_lines(card):
            if isinstance(entry := self._items.get(line.shown or ""), Shown):
                for memory_id in entry.ids:
                    scopes.setdefault(memory_id, []).append(entry.scope)
        return CardFacts(
            user_id,
            card.project_id,
            lookups,
            unsearched,
            found,
            shown,
            card.logged,
            scopes,
            feature=card.feature,
            is_global_only=card.is_global_only,
            pending=card.pending,
        )

    def _lookup(self, search: Search, card: Card, user_id: str | None) -> Lookup:
        """With the talk that led up to it. Words that were left out give way to their turn's masked ones."""
        lookup, speech = search.lookup, ROLE_OF.values()
        said = [t for t in self.turns[: bisect_right(self._begun, card.logged)] if t.role in speech]
        text, previous = lookup.text, None
        if search.trigger in ROLE_OF:
            role = "user" if search.trigger == "user" else "assistant"
            own = [place for place, turn in enumerate(said) if turn.role == role]
            turn_id = lookup.without_turn[1] if lookup.without_turn else None
            place = next(
                (place for place in own if turn_id and said[place].turn_id == turn_id),
                own[-1] if own else None,
            )
            if place is not None:
                text, said = text or plain_words(said[place].text), said[:place]
                previous = next(
                    (plain_words(t.text) for t in reversed(said) if t.role == role and t.text), None
                )
        owners = tuple(replace(o, id=user_id or o.id) if o.scope == "user" else o for o in lookup.owners)
        talk = tuple(turn.text[-_TALK_CHARS:] for turn in said if turn.text)[-_TALK_TURNS:]
        return replace(lookup, text=text, previous=previous, talk=talk, owners=owners)

    def _searches(self, card: Card) -> list[Search]:
        return [search for name in card.searches if isinstance(search := self._items.get(name), Search)]

    def _search(self, search: Search, on_card: set[str | None]) -> Json:
        def match(each: Match) -> Json:
            figures = {"score": each.score, "similarity": each.similarity, "on_card": each.shown in on_card}
            return self._memory(each.shown) | figures

        return {
            "trigger": search.trigger,
            "query": search.lookup.text or None,
            "scopes": [owner.scope for owner in search.lookup.owners],
            "feature": search.lookup.feature,
            "hits": list(map(match, search.hits)),
            "below_cut": list(map(match, search.below_cut)),
            "ms": search.ms,
        }

    def _text(self, part: Line | str) -> str:
        return (
            part if isinstance(part, str) else self._memory(part.shown)["text"] if part.shown else part.text
        )

    def _memory(self, name: str | None) -> Json:
        if isinstance(shown := self._items.get(name or ""), Shown):
            return {"id": shown.ids[0], "scope": shown.scope, "text": shown.text}
        return {"id": None, "scope": None, "text": _ERASED}

    def _ids(self, names: Iterable[str | None]) -> list[str]:
        return [
            id
            for name in names
            if isinstance(shown := self._items.get(name or ""), Shown)
            for id in shown.ids
        ]


def _memory_lines(card: Card) -> list[Line]:
    return [part for part in card.parts if isinstance(part, Line) and part.shown]
