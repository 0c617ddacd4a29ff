"""What the agent should know of a returning caller before a word is said."""

from collections.abc import Iterator

from msgspec.structs import replace

from cuecard._core.memory.records import DETAIL_KEYS, LAST_CALL, Hit, Memory, Quote
from cuecard._recall import revisions
from cuecard._recall.archive import Archive
from cuecard._recall.entries import MOST_QUOTES, Reader, entry, thread
from cuecard._recall.exchange import Exchange, stems_of
from cuecard._recall.past_calls import earlier_calls
from cuecard._recall.repeats import repeats

_MOST_ENTRIES = 40
_PINNED = "Pinned"
_SAFETY = frozenset({"allergy", "access"})


def profile(archive: Archive, reader: Reader) -> list[Hit]:
    """The most important first, since the card cuts it to a budget."""
    shown: list[Exchange] = []
    hits: list[Hit] = []
    for label, exchange in _candidates(archive, reader):
        exchanges = thread(archive, exchange, reader)
        is_stated = not label
        if is_stated and (exchanges[0] in shown or any(repeats(exchanges[0], other) for other in shown)):
            continue
        if is_stated and len(exchanges) > 1 and revisions.replaces_value(exchanges[0], exchanges[-1]):
            exchanges = exchanges[:1]  # it stands by itself, and the old value can only mislead
        elif exchange.is_note and exchanges[0] is exchange:
            exchanges = [exchange]
        elif label.startswith(_PINNED) and exchanges[0] is not exchange:
            label = "Said since a pinned note"
        shown += exchanges
        hit = entry(reader.owner, exchanges, stems_of(exchange.lasting))
        hits.append(replace(hit, label=label))
        if len(hits) == _MOST_ENTRIES:
            break
    return hits


def _candidates(archive: Archive, reader: Reader) -> Iterator[tuple[str, Exchange]]:
    newest = list(filter(reader.may_see, reversed(archive.exchanges)))
    pinned = list(filter(reader.may_see, dict.fromkeys(_showing(archive, m) for m in archive.pinned[::-1])))
    keyed = [(_label(e.lead.key), e) for e in newest if e.lead.key and e not in pinned]
    stated = [
        e for e in newest if not e.is_note and e.lead.conversation != reader.occasion.session_id and e.lasting
    ]
    # The model chose to keep these, and gave them no key.
    noted = [e for e in newest if not e.lead.key and e not in pinned and _is_noted(e.lead)]
    yield from ((", ".join(filter(None, [_PINNED, _label(e.lead.key or "")])), e) for e in pinned)
    yield from (pair for pair in keyed if "name" in pair[1].subjects or pair[1].subjects & _SAFETY)
    last = [call[0] for call in earlier_calls(archive, reader)[:1]]
    with_last = [*last, *(old for exchange in last for old in archive.earlier(exchange))]
    yield from (("", e) for e in (*noted, *stated) if e.subjects & _SAFETY and e not in with_last)
    yield from ((LAST_CALL, exchange) for exchange in last)
    yield from (pair for pair in keyed if not ("name" in pair[1].subjects or pair[1].subjects & _SAFETY))
    yield from (("", exchange) for exchange in (*noted, *stated))


def _showing(archive: Archive, pinned: Memory) -> Exchange:
    """Its exchange, unless that would leave it out, as it does a question, a greeting or a read-back."""
    exchange, whole = archive.exchange_of(pinned), Quote(pinned.bare, pinned.text, pinned.speaker)
    if exchange and whole in exchange.quotes[:MOST_QUOTES]:
        return exchange
    return Exchange([pinned], said=whole, told=pinned.text)


def _is_noted(memory: Memory) -> bool:
    return memory.kind == "is" and any(source.via == "remember" for source in memory.sources)


def _label(key: str) -> str:
    return key.removeprefix(DETAIL_KEYS).removeprefix("preferences.")
