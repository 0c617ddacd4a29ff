"""How well each exchange answers what was just said."""

import math
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from cuecard._core.memory.records import Hit
from cuecard._core.speech.cues import SUBJECTS, VALUES, WORDS, has, matching, spoken, topic_words
from cuecard._recall.archive import Archive
from cuecard._recall.exchange import Exchange
from cuecard._search.languages import ENGLISH, language_of
from cuecard._search.phrasing import read_request
from cuecard._search.terms import terms
from cuecard._search.vectors import Floats

_KEYWORD_WEIGHT = 0.8
_CONTEXT_WEIGHT = 0.3
_SUBJECT_BONUS = 0.25
_VALUE_BONUS = 0.15
_AGENT_FIGURE_FACTOR = 0.8
_THIN_FACTOR = 0.6
_CORRECTED_CALL_SHARE = 0.8
_MOST_MISSED = 16
_MOST_LOOKED_AT = 80
_UNSEEN_EXCHANGES = 20
# How far under the threshold a caller's own words may be, on the subject that is asked about or as a taste.
_ALLOWANCE = 0.15
_DEFAULT_THRESHOLD = 0.2


class Question(NamedTuple):
    words: str
    stems: frozenset[int]
    subjects: frozenset[str]
    is_of_a_call: bool
    is_english: bool

    @classmethod
    def of(cls, text: str, previous: str | None, language: str | None = None) -> "Question":
        words = spoken(text)
        if of_a_call := is_of_a_call(words):
            topic = set(topic_words(words)) - WORDS["earlier_call"] - WORDS["number"] - WORDS["weekday"]
        else:
            topic = set(topic_words(spoken(read_request(text, previous, language).text)))
        is_english = language_of(words.split(), language) is ENGLISH
        return cls(words, frozenset(terms(" ".join(topic))), matching(SUBJECTS, words), of_a_call, is_english)


def is_of_a_call(words: str) -> bool:
    points_back = not WORDS["earlier_call"].isdisjoint(words.split()) or has("last_call", words)
    return points_back and has("recalls", words)


class Fit(NamedTuple):
    weight: float
    cosine: float


def fits(
    question: Question, vector: Floats, matches: Sequence[Hit], archive: Archive, threshold: float
) -> dict[Exchange, Fit]:
    """Of the exchanges that the index matched by any of their turns, and those that it would miss."""
    matched: dict[Exchange, Fit] = {}
    for hit in matches:
        if (exchange := archive.exchange_of(hit.memory)) and exchange.informs:
            best = matched.get(exchange, Fit(0, -1))
            # The index's score takes in the turns around it.
            context = -math.log1p(-min(hit.score, 0.9999))
            matched[exchange] = Fit(max(context, best.weight), max(hit.similarity, best.cosine))
    cosines = archive.cosines(vector)
    for exchange, fit in matched.items():
        if (place := archive.places.get(exchange)) is not None:
            matched[exchange] = Fit(fit.weight, max(float(cosines[place]), fit.cosine))
    missed = (
        pair
        for pair in _meant(question, cosines, archive, threshold, bool(matches))
        if pair[0] not in matched
    )
    matched.update(list(islice(missed, _MOST_MISSED * question.is_english)))

    count = len(archive.exchanges) + _UNSEEN_EXCHANGES
    rarity = {stem: 1 - math.log1p(len(archive.holding(stem))) / math.log(count) for stem in question.stems}
    most = 1 + sum(rarity.values())
    asked_kinds = {kind for kind in VALUES if has(f"asks_for_{kind}", question.words)}

    def weight(exchange: Exchange, fit: Fit) -> float:
        keywords = sum(rarity[stem] for stem in question.stems & exchange.stems) / most
        total = fit.cosine + _KEYWORD_WEIGHT * keywords + _CONTEXT_WEIGHT * fit.weight
        total += _SUBJECT_BONUS * bool(question.subjects and exchange.subjects & question.subjects)
        total += _VALUE_BONUS * bool(asked_kinds and asked_kinds & exchange.all_value_kinds)
        return total * _substance(exchange, question)

    found = {exchange: Fit(weight(exchange, fit), fit.cosine) for exchange, fit in matched.items()}
    # What was settled last in the call that is asked about may share no word with how the call began.
    if top := max(found, key=lambda exchange: found[exchange].weight, default=None):
        call = [] if top.is_note else next((call for call in archive.calls if top in call), [])
        for correction in [exchange for exchange in call if exchange.corrects][-1:]:
            share = Fit(_CORRECTED_CALL_SHARE * found[top].weight, found.get(correction, found[top]).cosine)
            found[correction] = max(share, found.get(correction, share))
    return found


def _meant(
    question: Question, cosines: Floats, archive: Archive, threshold: float, is_on_topic: bool
) -> Iterator[tuple[Exchange, Fit]]:
    """The caller's own words that the question may mean, whatever the index made of them. Best first."""
    allowance = _ALLOWANCE if threshold <= _DEFAULT_THRESHOLD else 0  # none if it was raised on purpose
    # What a caller likes bears on any advice, and rarely shares a word with the question.
    is_meant = np.full(len(cosines), bool(question.stems) and has("asks_advice", question.words))
    if question.stems and has("asks_of_self", question.words):
        is_meant |= cosines >= threshold - allowance / 2
    for stem in question.stems if is_on_topic else ():
        is_meant[archive.holding(stem)] = True
    places = np.flatnonzero(
        archive.told & (cosines >= threshold - allowance) & (is_meant | bool(question.subjects))
    )
    for place in places[np.argsort(-cosines[places], kind="stable")][:_MOST_LOOKED_AT].tolist():
        exchange = archive.exchanges[place]
        if is_meant[place] or exchange.subjects & question.subjects:
            yield exchange, Fit(cosine := float(cosines[place]), cosine)


def _substance(exchange: Exchange, question: Question) -> float:
    """What only the agent said counts for less, and so does what adds little to the question."""
    if not exchange.told:
        return _AGENT_FIGURE_FACTOR if exchange.figures else _THIN_FACTOR
    return 1 if has_substance(exchange, question.stems) else _THIN_FACTOR


def has_substance(exchange: Exchange, known: frozenset[int] = frozenset()) -> bool:
    if exchange.is_note or exchange.question or exchange.corrects or exchange.announces or exchange.lasting:
        return True
    return bool(exchange.all_value_kinds) or (len(exchange.stems - known) > 1 and not exchange.led_nowhere)
