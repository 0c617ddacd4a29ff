"""From the turns that a search matched to an owner's entries for the card."""

from collections.abc import Container, Mapping, Sequence
from itertools import islice

from msgspec.structs import replace

from cuecard._core.memory.records import Hit
from cuecard._core.session.effects import Lookup
from cuecard._core.speech.cues import has, spoken
from cuecard._core.speech.days import days_ahead
from cuecard._recall import past_calls
from cuecard._recall.archive import Archive
from cuecard._recall.entries import Reader, entry, thread
from cuecard._recall.exchange import Exchange, stems_of
from cuecard._recall.look_alikes import look_alikes
from cuecard._recall.relevance import Question, fits, has_substance, is_of_a_call
from cuecard._recall.repeats import repeats, rewords
from cuecard._recall.revisions import relatedness
from cuecard._recall.segmenting import alone
from cuecard._search.ranking import to_score
from cuecard._search.vectors import Floats

_LEAST_SHARE_OF_BEST = 0.4
_SPARE = 12
_EXACT_BONUS = 0.5
_REWORDING_FACTOR = 0.4
_ASKED_CALL_BONUS = 1.0
_SAME_DAY_BONUS = 0.5
_SAME_SUBJECT = 0.3
_RELATED = 0.45
_RELATED_MARGIN = 0.2
_OWN_MATCH_SHARE = 0.2
_UPDATE_SHARE = 0.9
_MOST_LATER = 100
_KEPT_THREADS = 4
# Among thousands of global entries some match well by chance, which among a caller's few is rare.
_FIRSTHAND_CLAIM = 0.25


def select(
    matches: Sequence[Hit],
    exactness: Mapping[str, float],
    archive: Archive,
    reader: Reader,
    lookup: Lookup,
    vector: Floats,
) -> list[Hit]:
    question = Question.of(lookup.text, lookup.previous, lookup.language)
    found = fits(question, vector, matches, archive, lookup.threshold)
    weights = {exchange: fit.weight for exchange, fit in found.items() if reader.may_see(exchange)}
    exact = {
        exchange: exactness[hit.memory.id]
        for hit in matches
        if hit.memory.id in exactness and (exchange := archive.exchange_of(hit.memory))
    }
    weights = {
        exchange: weight + _EXACT_BONUS * exact.get(exchange, 0) for exchange, weight in weights.items()
    }
    named = [exchange for exchange in weights if exact.get(exchange) == 1]
    by_date = _weigh_by_date(weights, question, archive, reader)
    least = _LEAST_SHARE_OF_BEST * max(weights.values(), default=0)
    best = sorted(
        (e for e in weights if weights[e] >= least), key=lambda e: (-weights[e], -e.lead.at, e.lead.id)
    )
    best = best[: lookup.limit + _SPARE]
    unmeant = look_alikes(best[0], best[1:], question.words, named) if best else set()
    threads = _distinct(
        {e: weights[e] for e in best if e not in unmeant}, exact, archive, reader, lookup.limit
    )
    threads = [(weight, each) for weight, each in threads if weight >= least]
    update = None if by_date or not threads else _latest_on(threads[0][1], weights, archive, reader)
    if update and (update.is_news or not (best[0] in exact or update in unmeant)):
        others = [pair for pair in threads[1:] if update not in pair[1]]
        threads = [threads[0], (threads[0][0] * _UPDATE_SHARE, thread(archive, update, reader)), *others]
    hits, threads = [], threads[: lookup.limit]
    for weight, exchanges in threads:
        cosine = max(found[exchange].cosine if exchange in found else 0 for exchange in exchanges)
        hit = entry(reader.owner, exchanges, question.stems, round(to_score(weight), 4), round(cosine, 4))
        rivals = [] if by_date else [o[0] for _, o in threads if o[0] not in exact or exchanges[0].is_news]
        older = tuple(old.lead.id for old in rivals if _may_have_changed(old, exchanges[0]))
        claim = 1 if update in exchanges else _FIRSTHAND_CLAIM * bool(exchanges[0].told)
        hits.append(replace(hit, ahead_of=older, claim=claim))
    return hits


def _latest_on(
    best: list[Exchange], weights: dict[Exchange, float], archive: Archive, reader: Reader
) -> Exchange | None:
    """What the caller said since on the subject of the best match. No word need announce a change."""
    old, top = best[0], max(weights.values())
    closeness = {
        new: close
        for new, related in _later_statements(best, archive)
        if (close := related + _OWN_MATCH_SHARE * weights.get(new, 0) / top) >= _RELATED
        and reader.may_see(new)
        and not repeats(new, old)
        and has_substance(new)
    }
    least = max(_RELATED, max(closeness.values(), default=0) - _RELATED_MARGIN)
    return next((new for new in closeness if closeness[new] >= least), None)


def _later_statements(best: list[Exchange], archive: Archive) -> list[tuple[Exchange, float]]:
    """Newest first. They are kept, since the next words of an utterance mostly have the same best match."""
    kept, old = archive.later_statements, best[0]
    if (key := tuple(best)) not in kept:
        if len(kept) >= _KEPT_THREADS:
            del kept[next(iter(kept))]
        later = (new for new in reversed(archive.statements) if _is_later_statement(old, new))
        kept[key] = [
            (new, max([relatedness(each, new) for each in best]))
            for new in islice((new for new in later if new not in best), _MOST_LATER)
        ]
    return kept[key]


def select_global(matches: Sequence[Hit], exactness: Mapping[str, float], lookup: Lookup) -> list[Hit]:
    """A knowledge base has no calls to put together."""
    if not matches:
        return []
    words = spoken(lookup.text)
    if is_of_a_call(words) and not Question.of(lookup.text, None).stems:
        return []
    hits = {alone(hit.memory): hit for hit in matches}
    named = [exchange for exchange, hit in hits.items() if exactness.get(hit.memory.id) == 1]
    unmeant = look_alikes(named[0], hits, words, named) if named else set()
    kept: list[Exchange] = []
    for exchange in hits:
        is_new = (not repeats(exchange, other) for other in kept)
        if len(kept) < lookup.limit and exchange not in unmeant and all(is_new):
            kept.append(exchange)
    sought = stems_of(lookup.text)
    entries = [entry(hits[each].owner, [each], sought) for each in kept]
    return [replace(hits[each], quotes=shown.quotes) for each, shown in zip(kept, entries, strict=True)]


def _weigh_by_date(
    weights: dict[Exchange, float], question: Question, archive: Archive, reader: Reader
) -> bool:
    """Returns whether a particular call is asked about."""
    words = question.words
    asked_about = past_calls.calls_asked_about(words, archive, reader)
    ahead = [] if has("recalls", words) else days_ahead(words, reader.occasion.today)
    if not asked_about and (ahead or has("upcoming", words)):
        for exchange in list(weights):
            meant = past_calls.days_meant(exchange, reader)
            if any(days.overlaps(other) for days in meant for other in ahead):
                weights[exchange] += _SAME_DAY_BONUS
            elif past_calls.has_lapsed(exchange, reader) and not exchange.lasting:
                del weights[exchange]
    if asked_about and not question.stems:  # nothing else is asked
        weights.clear()
    for rank, call in enumerate(asked_about):
        for place, exchange in enumerate(call):
            weights[exchange] = weights.get(exchange, 0) + _ASKED_CALL_BONUS / (1 + 0.2 * place + 0.1 * rank)
    return bool(asked_about)


def _distinct(
    weights: dict[Exchange, float], named: Container[Exchange], archive: Archive, reader: Reader, limit: int
) -> list[tuple[float, list[Exchange]]]:
    """Best first. What is said again takes one place, and the agent's rewording of it comes last."""
    weights = dict(weights)
    firsthand = [exchange for exchange in weights if exchange.told]
    for exchange in [each for each in weights if not each.told and not each.corrects]:
        if source := next((other for other in firsthand if rewords(exchange, other)), None):
            weights[source] = max(weights[source], weights[exchange])
            # The agent may have gone on reading back the old value.
            weights[exchange] *= 0 if archive.later(source) else _REWORDING_FACTOR
    threads: list[tuple[float, list[Exchange]]] = []
    covered: set[Exchange] = set()
    for exchange in sorted(weights, key=lambda each: (-weights[each], -each.lead.at, each.lead.id)):
        if sum(weight >= weights[exchange] for weight, _ in threads) > limit:
            break
        exchanges = thread(archive, exchange, reader, is_named=exchange in named)
        shown = [other for _, each in threads for other in each]
        if (
            not weights[exchange]
            or exchanges[0] in covered
            or any(repeats(exchanges[0], other) for other in shown)
        ):
            continue
        reworded = exchanges[0].told and any(rewords(exchanges[0], other) for other in shown)
        threads.append((weights[exchange] * (_REWORDING_FACTOR if reworded else 1), exchanges))
        covered.update(exchanges)
    return sorted(threads, key=lambda pair: -pair[0])


def _is_later_statement(old: Exchange, new: Exchange) -> bool:
    if not new.told or not (new.lead.dated or new.lead.key):
        return False
    if not (old.lead.dated or old.lead.key):  # all that is known is when it was written
        return new.lead.order > old.lead.order
    return new.when > old.when


def _may_have_changed(old: Exchange, new: Exchange) -> bool:
    return _is_later_statement(old, new) and relatedness(old, new) >= _SAME_SUBJECT and has_substance(new)
