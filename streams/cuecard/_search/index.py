"""One owner's searchable memories."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce

import numpy as np

from cuecard._search import ranking
from cuecard._search.candidates import Pool, distinct, pick_candidates, pool_of
from cuecard._search.keywords import MAX_ROWS, Keyword, KeywordIndex, rarity
from cuecard._search.languages import ENGLISH
from cuecard._search.layout import Allowed, Layout
from cuecard._search.nearest import EXACT_LIMIT, VectorIndex
from cuecard._search.phrasing import (
    Request,
    asks_across,
    query_to_embed,
    read_request,
    read_statement,
    text_to_embed,
    topic_terms,
)
from cuecard._search.queries import Match, Query, Ranking, Reading
from cuecard._search.rows import UNSET, Mask, Rows, Table
from cuecard._search.subject import (
    Subject,
    carried_words,
    follow,
    shares,
    with_carried_words,
    with_theme,
    within_topic,
)
from cuecard._search.terms import terms
from cuecard._search.titles import is_everyday, topic_in
from cuecard._search.topics import Topics
from cuecard._search.vectors import Codes, Floats, quantise, unpack_codes

__all__ = ["Entry", "Match", "MemoryIndex", "Query", "Ranking", "query_to_embed", "text_to_embed"]

_NEAR_MISSES = 3
_CARRIED_ROWS = 32
_THEME_TURNS = 8
_KEPT_FEATURES = 4
_CHUNK = 8192  # entries read at a time, which bounds a bulk load's working memory
_MAX_REMOVED_SHARE = 0.25
_REMOVED = -math.inf  # as an expiry
_UNNAMED_CONVERSATION = 1  # of turns that have a speaker and no conversation

_EMPTY_BYTES = 3500
_ID_BYTES = 76  # a dict slot, a list slot, a row number and a mark; the string is the caller's


@dataclass(frozen=True, slots=True)
class Entry:
    id: str
    text: str
    vector: bytes | None
    """Packed. None until it is embedded, and only keywords find it."""
    at: float
    feature: str | None = None
    conversation: str | None = None
    speaker: str | None = None
    expires_at: float | None = None
    order: int = 0
    """Rises with each write, and orders a conversation's turns that share an `at`."""
    topic: str | None = None
    is_shared: bool = False
    """Of a knowledge base, where one with no topic may have it in its text."""


class MemoryIndex:
    """Equal entries give equal results, however they got there. For one thread at a time."""

    def __init__(self, dimensions: int, *, english_only: bool = True) -> None:
        self._dimensions, self._english_only = dimensions, english_only
        self._rows: dict[str, int] = {}
        self._ids: list[str] = []
        self._table = Table()
        self._vectors = VectorIndex(dimensions)
        self._keywords = KeywordIndex()
        self._topics = Topics()
        self._allowed: dict[str | None, Allowed] = {}
        self._is_named: Mask | None = None
        """By row, whether its topic is a name."""

    def __len__(self) -> int:
        return len(self._rows)

    @property
    def nbytes(self) -> int:
        arrays = self._table.nbytes + self._vectors.nbytes + self._keywords.nbytes + self._topics.nbytes
        kept = sum(each.nbytes for each in self._allowed.values())
        return _EMPTY_BYTES + _ID_BYTES * len(self._ids) + arrays + kept

    def add(self, entries: Iterable[Entry]) -> None:
        """An entry replaces the one with its id. A bad vector raises ValueError and changes nothing."""
        new = list({entry.id: entry for entry in entries}.values())
        if not new:
            return
        if len(self._ids) + len(new) > MAX_ROWS:
            raise ValueError(f"An index holds at most {MAX_ROWS:,} memories.")
        codes = unpack_codes([entry.vector for entry in new], self._dimensions)
        self.remove([entry.id for entry in new])
        self._vectors.append(codes)
        embedded = np.asarray(codes.any(axis=1))
        for start in range(0, len(new), _CHUNK):
            self._append(new[start : start + _CHUNK], embedded[start : start + _CHUNK])
        self._table.link(set(self._table["conversation"][-len(new) :].tolist()))

    def remove(self, ids: Iterable[str]) -> None:
        """Unknown ids are ignored."""
        rows = [row for id in ids if (row := self._rows.pop(id, None)) is not None]
        if not rows:
            return
        marks = (self._table[name][rows].tolist() for name in ("topic", "topic_given", "topic_everyday"))
        for topic, is_given, everyday in zip(*marks, strict=True):
            if topic:
                self._topics.remove(topic, is_given=is_given, is_everyday=everyday)
        self._changed()
        conversations = set(self._table["conversation"][rows].tolist())
        self._table["conversation"][rows] = UNSET
        self._table["expires_at"][rows] = _REMOVED
        self._table.link(conversations)
        if len(self._rows) < (1 - _MAX_REMOVED_SHARE) * len(self._ids):
            self._compact()

    def subject(self, turns: Sequence[str]) -> Subject:
        """What the talk is about. The last turn is the search."""
        if not self._topics:
            return Subject()
        mentions = [self._topics.mentions(turn, self._rarities) for turn in turns]
        is_name = self._topics.names.__contains__
        named = [[each for each in turn if is_name(each.topic)] if turn else turn for turn in mentions]
        names = follow(named) if named[-1] or (any(named) and not asks_across(turns[-1])) else {}
        themes = follow(
            [[each for each in turn if not is_name(each.topic)] for turn in mentions[-_THEME_TURNS:] if turn]
        )
        return Subject(names, themes, any(each.topic in names for each in named[-1]))

    def read(self, query: Query) -> Reading:
        allowed = self._allowed_for(query)
        if query.reading and query.reading.allowed is allowed:
            return query.reading
        request = read_request(query.text, query.previous, query.language)
        lookup = self._keywords.look_up(request.terms, request.fillers, allowed.mask, request.variants)
        carried = self._carried(query, request, allowed.mask)
        masks = () if allowed.layout else (allowed.mask, self._meant(query, carried, allowed.mask))
        pools = [
            pool_of(self._table, among, lookup.keywords, query.limit, query.is_quick)
            for among in masks
            if among is not None
        ]
        return Reading(allowed, request, lookup, carried, pools)

    def has_changed(self, since: Reading) -> bool:
        return all(allowed is not since.allowed for allowed in self._allowed.values())

    def search(self, query: Query) -> Ranking:
        if query.vector.shape != (self._dimensions,):
            raise ValueError(f"The query's vector has shape {query.vector.shape}, not ({self._dimensions},).")
        if not self._allowed_for(query).count or query.limit <= 0:
            return Ranking([], [])

        allowed, request, lookup, carried, pools = self.read(query)
        codes = quantise(query.vector)
        layout = allowed.layout or self._candidates(pools, codes, lookup.keywords, query.limit)
        rows = layout.rows
        scored = ranking.score(self._table, layout, self._cosines(codes, rows), request, lookup)
        passed = self._passing(scored, query, request, allowed)
        if query.threshold is not None and not request.small_talk:
            subject, threshold = query.subject, query.threshold
            if subject.themes:
                share = shares(self._table["topic"][rows], subject.themes)
                scored, passed = with_theme(scored, passed, share, threshold)
            if subject.names:
                known = len(self._topics.names)
                scored, passed = within_topic(
                    scored, passed, self._names_of(rows), subject.names, threshold, known, request.refers
                )
            elif carried is not None:
                scored, passed = with_carried_words(scored, passed, rows, carried, threshold)
        near_misses = self._best(rows, scored, ~passed, _NEAR_MISSES) if query.explains else []
        return Ranking(self._best(rows, scored, passed, query.limit), near_misses)

    def _changed(self) -> None:
        self._topics.changed()
        self._allowed, self._is_named = {}, None

    def _allowed_for(self, query: Query) -> Allowed:
        allowed = self._allowed.get(query.feature)
        if allowed is None or not allowed.since <= query.now < allowed.until:
            allowed = Allowed.of(self._table, _label(query.feature), query.now)
            if allowed.count <= EXACT_LIMIT:
                allowed.layout = Layout(self._table, np.flatnonzero(allowed.mask))
            if len(self._allowed) >= _KEPT_FEATURES:
                del self._allowed[next(iter(self._allowed))]
            self._allowed[query.feature] = allowed
        return allowed

    def _candidates(self, pools: list[Pool], codes: Codes, keywords: list[Keyword], limit: int) -> Layout:
        rows = [pick_candidates(self._vectors, self._table, pool, codes, keywords, limit) for pool in pools]
        return Layout(self._table, distinct(rows) if len(rows) > 1 else rows[0])

    def _cosines(self, codes: Codes, rows: Rows) -> Floats | None:
        if not np.count_nonzero(codes):
            return None
        if len(self._ids) <= EXACT_LIMIT:
            return self._vectors.all_cosines(codes).take(rows)
        return self._vectors.cosines(codes, rows)

    def _names_of(self, rows: Rows) -> Rows:
        """Each one's topic if that is a name, or else 0."""
        if self._is_named is None:
            self._is_named = np.isin(self._table["topic"], list(self._topics.names))
        names: Rows = self._table["topic"][rows] * self._is_named[rows]
        return names

    def _passing(self, scored: ranking.Scored, query: Query, request: Request, allowed: Allowed) -> Mask:
        if query.threshold is None:
            return np.ones(len(scored.cosines), np.bool_)
        if not query.strict:
            return ranking.above_threshold(scored, query.threshold)
        passed = ranking.relevant(scored, request, query.threshold, allowed.count, query.is_quick)
        if self._english_only and request.language is not ENGLISH:
            passed &= ranking.relevant_by_words(
                scored, request, int(self._table["terms"][allowed.mask].sum())
            )
        return passed

    def _carried(self, query: Query, request: Request, allowed: Mask) -> Floats | None:
        if query.subject.names or not (query.earlier and request.asks):
            return None
        turns = [self._keywords.look_up(topic_terms(turn), set(), allowed) for turn in query.earlier]
        return carried_words(turns, len(allowed))

    def _meant(self, query: Query, carried: Floats | None, allowed: Mask) -> Mask | None:
        """Rows that the search's own words may not nominate."""
        meant = [self._table["topic"] == topic for topic in (*query.subject.names, *query.subject.themes)]
        if carried is not None:
            held = carried[carried > 0]  # most are 0, on which a partition is slow
            least = np.partition(held, -_CARRIED_ROWS)[-_CARRIED_ROWS] if len(held) >= _CARRIED_ROWS else 0
            meant.append(carried > least)
        return reduce(np.logical_or, meant) & allowed if meant else None

    def _rarities(self, terms: Sequence[int]) -> dict[int, float]:
        live = self._table["expires_at"] > _REMOVED if len(self) < len(self._ids) else None
        held = self._keywords.rows_with(terms, live)
        return dict.fromkeys(terms, 1.0) | {term: rarity(len(rows), len(self)) for term, rows in held.items()}

    def _best(self, rows: Rows, scored: ranking.Scored, among: Mask, limit: int) -> list[Match]:
        """Ties go to the newer memory, then to the lower id."""
        slots = among.nonzero()[0]
        if not len(slots):
            return []
        if len(slots) > limit:
            relevance = scored.relevance[slots]
            slots = slots[relevance >= np.partition(relevance, -limit)[-limit]]
        rows = rows[slots]
        found = zip(
            (-scored.relevance[slots]).tolist(),
            (-self._table["at"][rows]).tolist(),
            [self._ids[row] for row in rows.tolist()],
            scored.cosines[slots].tolist(),
            np.maximum(scored.identifier[slots], scored.sounds_alike[slots] / 2).tolist(),
            strict=True,
        )
        best = sorted(found)[:limit]
        return [
            Match(id, ranking.to_score(-negated), min(cosine, 1.0), exactness)
            for negated, _, id, cosine, exactness in best
        ]

    def _append(self, entries: Sequence[Entry], embedded: Mask) -> None:
        first_row = len(self._ids)
        statements = [read_statement(entry.text, entry.speaker) for entry in entries]
        for entry, statement in zip(entries, statements, strict=True):
            statement.terms.update(terms(entry.topic) if entry.topic else ())
        self._keywords.append(first_row, [statement.terms for statement in statements])
        topics = list(map(self._count_topic, entries))
        self._changed()
        self._table.append(
            len(entries),
            at=[entry.at for entry in entries],
            order=[entry.order for entry in entries],
            expires_at=[math.inf if entry.expires_at is None else entry.expires_at for entry in entries],
            feature=[_label(entry.feature) for entry in entries],
            conversation=[
                _label(entry.conversation) or (_UNNAMED_CONVERSATION if statement.has_speaker else UNSET)
                for entry, statement in zip(entries, statements, strict=True)
            ],
            topic=[topic for topic, _ in topics],
            topic_everyday=[everyday for _, everyday in topics],
            terms=[min(len(statement.terms), 60_000) for statement in statements],
            topic_given=[bool(entry.topic) for entry in entries],
            embedded=embedded,
            asks=[statement.asks for statement in statements],
            question_share=[statement.question_share for statement in statements],
            tells_time=[statement.tells_time for statement in statements],
        )
        ids = [entry.id for entry in entries]
        self._ids += ids
        self._rows.update(zip(ids, range(first_row, len(self._ids)), strict=True))

    def _count_topic(self, entry: Entry) -> tuple[int, bool]:
        name = entry.topic or (topic_in(entry.text) if entry.is_shared and not entry.conversation else None)
        if not name:
            return UNSET, False
        everyday = is_everyday(name, entry.text)
        return self._topics.add(name, is_given=bool(entry.topic), is_everyday=everyday), everyday

    def _compact(self) -> None:
        keep = np.zeros(len(self._ids), np.bool_)
        keep[list(self._rows.values())] = True
        new_rows = keep.cumsum() - 1
        self._table.compact(keep, new_rows)
        self._keywords.compact(keep, new_rows)
        self._vectors = self._vectors.compacted(keep)
        self._ids = list(self._rows)  # which is in the order of its rows
        self._rows = {id: row for row, id in enumerate(self._ids)}


def _label(name: str | None) -> int:
    return UNSET if name is None else hash(name) | 2  # never UNSET, nor the unnamed conversation
