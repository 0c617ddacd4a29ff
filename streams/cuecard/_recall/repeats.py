"""Whether one exchange only says again what another does. Doubt is no: a second allergy is no repeat."""

from cuecard._recall.exchange import Exchange

_LEAST_SHARE = 0.5
_REWORDING = 0.55
_PARAPHRASE = 0.85


def repeats(exchange: Exchange, other: Exchange) -> bool:
    """It has no word that the other lacks."""
    return (
        exchange.lead.topic == other.lead.topic
        and bool(stems := exchange.shown_stems)
        and stems <= other.stems
        and len(stems) >= _LEAST_SHARE * len(other.shown_stems)
        and exchange.negates == other.negates
        and exchange.holders == other.holders
    )


def rewords(exchange: Exchange, other: Exchange) -> bool:
    """It is much the same in other words, with no figure of its own."""
    if exchange.figures - other.figures or exchange.negates != other.negates:
        return False
    if exchange.told:
        return exchange.similarity(other) >= _PARAPHRASE
    return len(exchange.stems & other.stems) > 1 and exchange.similarity(other) >= _REWORDING
