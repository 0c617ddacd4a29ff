"""One place on the card: an exchange, behind whatever has revised it since."""

from collections.abc import Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from cuecard._core.memory.records import Hit, Owner, Quote
from cuecard._core.session.effects import Occasion
from cuecard._recall.archive import Archive
from cuecard._recall.excerpts import excerpt, pieces_of
from cuecard._recall.exchange import Exchange, Side

_NOTE_CHARS = 500
_TURN_CHARS = 220
_ASIDE_CHARS = 130
_MOST_REVISIONS = 3
MOST_QUOTES = 4


@dataclass(frozen=True, slots=True)
class Reader:
    """The session that the entries are for."""

    owner: Owner
    feature: str | None
    now: float
    occasion: Occasion

    def may_see(self, exchange: Exchange) -> bool:
        for quote in exchange.quotes:
            feature = quote.memory.feature
            if quote.memory.expired(self.now) or (feature and self.feature not in (None, feature)):
                return False
        return True


def thread(archive: Archive, exchange: Exchange, reader: Reader, *, is_named: bool = False) -> list[Exchange]:
    """Newest first. A revision brings what it revised, without which it often means little.

    One that `is_named`, by its number say, gives way only to what is sure to revise it.
    """
    later = [new for new in archive.later(exchange) if (not is_named or new.is_news) and reader.may_see(new)]
    if later:
        # The newest, and the oldest, which revised this very exchange.
        return [*later[: _MOST_REVISIONS - 1], *later[_MOST_REVISIONS - 1 :][-1:], exchange]
    earlier = [
        old for old in archive.earlier(exchange) if reader.may_see(old) and (exchange.is_news or not is_named)
    ]
    best = max(earlier, key=lambda old: (bool(old.told), old.similarity(exchange)), default=None)
    return [exchange, best] if best else [exchange]


def entry(
    owner: Owner,
    exchanges: Sequence[Exchange],
    sought: frozenset[int],
    score: float = 0,
    similarity: float = 0,
) -> Hit:
    current, *older = exchanges
    quotes = [_shortened(current, q, sought, _most(current, q)) for q in current.quotes[:MOST_QUOTES]]
    for old in older:
        shown = _revised_part(old, current, sought)
        quotes += [replace(_shortened(old, quote, sought, _ASIDE_CHARS), earlier=True) for quote in shown]
    return Hit(owner, current.lead.bare, score, similarity, tuple(quotes))


def _revised_part(old: Exchange, new: Exchange, sought: frozenset[int]) -> list[Quote]:
    """The caller's words with their question, or the agent's reply, or both: whichever bear on the change."""
    if old.sides is None:
        asked = [quote for quote in (old.question, old.said) if quote and old.told]
        old.sides = [Side.of(asked), Side.of(old.replies[:1])]
    stems = sought | new.stems
    bearing = [s for s in old.sides if s.has_figures or s.stems & stems or s.subjects & new.subjects]
    return [quote for side in bearing or old.sides for quote in side.quotes]


def _most(exchange: Exchange, quote: Quote) -> int:
    return _NOTE_CHARS if exchange.is_note else _ASIDE_CHARS if quote is exchange.question else _TURN_CHARS


def _shortened(exchange: Exchange, quote: Quote, sought: frozenset[int], most: int) -> Quote:
    if len(quote.text) <= most:
        return quote
    if (key := (quote.text, most)) not in exchange.pieces:
        exchange.pieces[key] = pieces_of(*key)
    return replace(quote, text=excerpt(exchange.pieces[key], sought, most))
