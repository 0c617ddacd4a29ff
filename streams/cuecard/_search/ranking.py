"""Scores candidates and decides which are relevant. docs/memory.md explains each signal.

Every signal is absolute, never relative to the other candidates, so scores compare across indexes.
"""

import math
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from cuecard._search.keywords import Lookup, Name
from cuecard._search.layout import Layout
from cuecard._search.phrasing import Request
from cuecard._search.rows import Mask, Table
from cuecard._search.vectors import Floats

# What a turn takes from the one before it, two before, after and two after. An answer (column 1) takes more.
_ANSWER_SHARES = np.array([[0, 0.4], [0, 0], [0, 0], [0, 0]], np.float32)
_KEYWORD_SHARES = np.array([[0.5], [0.6], [0.45], [0.3]], np.float32) + _ANSWER_SHARES
_COSINE_SHARES = np.array([[0.45], [0.6], [0.5], [0.0]], np.float32) + _ANSWER_SHARES
_NO_MEANING = np.array([-1], np.float32)

_KEYWORD_WEIGHT = 1.6
_HALF_WEIGHT_SPECIFICITY = 2.0  # one shared word proves less than three
_IDENTIFIER_BONUS = 0.5
_SPEAKER_BONUS = 0.3
_MENTION_PENALTY = 0.1
_DATE_BONUS = 0.4
_TIME_BONUS = 0.25
_STANDALONE_FACTOR = 1.2  # in place of what a turn gains from its neighbours
_QUESTION_PENALTY = 0.35
_BARE_QUESTION_FACTOR = 0.25

_RARE_WORD_ALLOWANCE = 0.2
_GATE_KEYWORD_WEIGHT = 0.3
_GATE_COVERAGE = 0.6
_GATE_THRESHOLD = 0.2
_GATE_MARGIN = 0.05
_GATE_MARGIN_GROWTH = 0.02
_QUICK_MARGIN = 0.03

_WORDS_BAR = 0.34
_WORDS_BAR_WITHOUT_STOP_WORDS = 0.38
_LEAST_WORDS_BAR = 0.17
_WORDS_BAR_GROWTH = 0.07
_FEW_TERMS = 1000
_WORDS_BAR_SHARE = 0.8
_FOREIGN_CHANCE = 0.5
_FOREIGN_MEANING_WEIGHT = 0.5


@dataclass(frozen=True, slots=True)
class Scored:
    """One value a candidate."""

    relevance: Floats
    cosines: Floats
    meaning: Floats
    """The cosine, or the coverage where a vector is missing."""
    in_context: Floats
    """For an answer, the mean of its meaning and its question's, if that is higher than its own."""
    coverage: Floats
    """The weight of the keywords it holds."""
    rare_word: Mask
    identifier: Mask
    sounds_alike: Mask


def score(table: Table, layout: Layout, cosines: Floats | None, request: Request, lookup: Lookup) -> Scored:
    """`cosines` is None for a search that has no vector."""
    rows, slots, neighbours, keywords = layout.rows, layout.slots, layout.neighbours, lookup.keywords
    count = len(rows)
    held = np.zeros((len(keywords), count + 1), np.float32)
    for weights, keyword in zip(held, keywords, strict=True):
        weights.put(slots.take(keyword.rows), keyword.weight)
    held[:, count] = 0
    matched = own = held[:, :count]
    if neighbours is not None:
        borrowed = held.take(neighbours, axis=1)
        borrowed *= _KEYWORD_SHARES.take(layout.answers, axis=1)
        matched = np.maximum(own, borrowed.max(axis=1))
    keyword_weight = _KEYWORD_WEIGHT * lookup.specificity / (lookup.specificity + _HALF_WEIGHT_SPECIFICITY)
    relevance = keyword_weight * matched.sum(axis=0)
    sure = [keyword.way != "guess" for keyword in keywords]
    coverage = (own if all(sure) else own[sure]).sum(axis=0)
    identifier = _holds_any(own, [keyword.identifier for keyword in keywords])
    relevance[identifier] += _IDENTIFIER_BONUS

    in_context = meaning = coverage if cosines is None else np.where(layout.embedded, cosines, coverage)
    if neighbours is None:
        relevance += meaning
    else:
        gaps = np.concatenate((meaning, _NO_MEANING)).take(neighbours) - meaning
        in_context = np.maximum(meaning, meaning + gaps[0] * layout.answers / 2)
        gaps *= _COSINE_SHARES.take(layout.answers, axis=1)
        relevance += meaning + gaps.max(axis=0, initial=0)

    if lookup.names:
        relevance += _speaker_bonus(lookup.names, slots, count)
    if request.month is not None or request.year is not None:
        relevance[layout.spoken & _said_then(table["at"][rows], request)] += _DATE_BONUS
    if request.asks_when:
        relevance[table["tells_time"][rows]] += _TIME_BONUS

    # Outside a conversation, a question with its answer is a FAQ entry, and loses nothing.
    factors = np.where(layout.spoken, 1 - _QUESTION_PENALTY * layout.question_share, _STANDALONE_FACTOR)
    factors[layout.question_share == 1] = _BARE_QUESTION_FACTOR
    return Scored(
        relevance * factors,
        np.zeros(count, np.float32) if cosines is None else cosines,
        meaning,
        in_context,
        coverage,
        rare_word=_holds_any(own, [keyword.rare and keyword.way != "guess" for keyword in keywords]),
        identifier=identifier,
        sounds_alike=_holds_any(own, [keyword.rare and keyword.way != "word" for keyword in keywords]),
    )


def _holds_any(own: Floats, chosen: list[bool]) -> Mask:
    holds = np.zeros(own.shape[1], np.bool_)
    for weights in compress(own, chosen) if any(chosen) else ():
        holds |= weights > 0
    return holds


def above_threshold(scored: Scored, threshold: float) -> Mask:
    return (scored.meaning >= threshold) | scored.identifier


def relevant(scored: Scored, request: Request, threshold: float, memories: int, is_quick: bool) -> Mask:
    """Nothing, unless one memory shows that the search is on a topic this index knows."""
    # The best cosine that chance gives grows with the number of memories.
    bar = min(threshold, _GATE_THRESHOLD) + _GATE_MARGIN + _GATE_MARGIN_GROWTH * math.log(memories)
    bar += _QUICK_MARGIN * is_quick
    evidence = scored.meaning + _GATE_KEYWORD_WEIGHT * scored.coverage
    on_topic = ((evidence >= bar) | (scored.coverage >= _GATE_COVERAGE) | scored.identifier).any()
    if request.small_talk or not on_topic:
        return scored.identifier
    if threshold > _GATE_THRESHOLD:  # raised on purpose, so no allowances
        return above_threshold(scored, threshold)
    return (scored.in_context + _RARE_WORD_ALLOWANCE * scored.rare_word >= threshold) | scored.identifier


def relevant_by_words(scored: Scored, request: Request, terms: int) -> Mask:
    """An English model finds any two texts in another language alike, so their words must show it."""
    bar, evidence = _WORDS_BAR_WITHOUT_STOP_WORDS, scored.coverage
    if request.language.code:
        # The more words an index holds, the more it shares with any search by chance.
        bar = min(_WORDS_BAR, _LEAST_WORDS_BAR + _WORDS_BAR_GROWTH * math.log(max(1, terms / _FEW_TERMS)))
        evidence = evidence + _FOREIGN_MEANING_WEIGHT * np.maximum(scored.meaning - _FOREIGN_CHANCE, 0)
    if request.small_talk or not (evidence >= bar).any():
        return scored.identifier
    passed: Mask = (evidence >= _WORDS_BAR_SHARE * bar) | scored.identifier
    return passed


def to_score(relevance: float) -> float:
    """From 0 towards 1, keeping the order."""
    return -math.expm1(-max(relevance, 0.0))


def _speaker_bonus(names: list[Name], slots: NDArray[np.int32], count: int) -> Floats:
    # A turn that holds the name is usually said to that person, and its cosine is flattered by it.
    bonus = np.zeros(count + 1, np.float32)
    for name in names:
        bonus[slots.take(name.mentioned)] = -_MENTION_PENALTY
    for name in names:
        bonus[slots.take(name.spoke)] = _SPEAKER_BONUS
    return bonus[:count]


def _said_then(at: Floats, request: Request) -> Mask:
    months = at.astype("datetime64[s]").astype("datetime64[M]").astype(np.int64)
    then = np.ones(len(at), np.bool_)
    if request.month is not None:
        then &= months % 12 == request.month
    if request.year is not None:
        then &= months // 12 + 1970 == request.year
    return then
