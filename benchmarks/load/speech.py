"""Invented sentences and memories. A sentence's last word is its subject, so only its final can find it."""

import itertools
import math
import random
from collections.abc import Iterator, Sequence

SUBJECTS = """
kayak piano mortgage passport dentist greenhouse motorbike aquarium telescope violin dishwasher chimney
wedding marathon insurance laptop printer sofa mattress bicycle camera guitar puppy kitten parrot orchard
vineyard bakery pension scholarship visa ferry caravan tent snowboard surfboard trampoline fireplace boiler
thermostat router smartwatch headphones television freezer microwave blender lawnmower chainsaw ladder
garage basement balcony carpet wallpaper curtains necklace bracelet suitcase backpack umbrella sweater
sneakers helmet wheelchair vaccine allergy migraine surgery pharmacy yoga tennis golf chess pottery
knitting karaoke opera museum library novel podcast newsletter invoice refund voucher lottery charity
landlord plumber electrician babysitter tractor beehive sourdough espresso sushi barbecue honeymoon drone
""".split()  # noqa: SIM905
OPENERS = """Okay|Right|So|Well|Actually|Listen|Sorry|Hello|Anyway|Also|Now|Look|Honestly|Hey|Wait|Alright
Oh|Hmm|Please|Quickly|First|Next|Lastly|Again"""
_LEADS = """could you|can you|would you|will you|I hope you can|I need you to|I'd like you to|maybe you can
perhaps you could|try to|do|just|help me|let's|I want to|we should"""
_VERBS = """check|find|recall|repeat|confirm|review|summarise|explain|verify|list|describe|revisit|recap|fetch
show|outline"""
_OBJECTS = """what I said|what we discussed|what you know|what I mentioned|what was noted|the details
the notes|what came up|what I told you|anything saved|everything recorded|what we agreed"""
_TIMES = "earlier|before|previously|recently|once|originally|lately|already|back then|last time"
_PEOPLE = "Amara|Bruno|Chen|Dalia|Emeka|Farah|Goran|Hana|Ivo|Jonas|Keiko|Luis|Mira|Nils|Omar|Priya|Rosa|Sven"
_DEEDS = """asked for advice on|complained at length about|set money aside for|was delighted with
changed plans because of|wrote a long message about|got a second opinion on|is still worried about
took a day off for|compared three offers for|had an argument over|sent photos of"""
PLACES = "Lisbon|Oslo|Nairobi|Osaka|Quito|Perth|Dublin|Tunis|Hanoi|Denver|Leeds|Porto|Riga|Lima|Accra|Turin"
MONTHS = "January|February|March|April|May|June|July|August|September|October|November|December"
_STRIDE = 1_000_003  # a prime, so stepping by it visits every combination once


def _distinct(*slots: str, seed: int) -> Iterator[list[str]]:
    choices = [slot.replace("\n", "|").split("|") for slot in slots]
    total = math.prod(map(len, choices))
    start = random.Random(seed).randrange(total)
    for step in range(total):
        number, picked = (start + step * _STRIDE) % total, []
        for options in choices:
            number, index = divmod(number, len(options))
            picked.append(options[index])
        yield picked


def sentences(seed: int = 0) -> Iterator[str]:
    """About twelve words each, and never the same twice."""
    subjects = random.Random(seed)
    for words in _distinct(OPENERS, _LEADS, _VERBS, _OBJECTS, _TIMES, seed=seed):
        yield f"{' '.join(words)} about the {subjects.choice(SUBJECTS)}"


def memories(count: int, subjects: Sequence[str] = SUBJECTS, seed: int = 0) -> list[str]:
    """All different, and spread evenly over the subjects."""
    parts = zip(_distinct(_PEOPLE, _DEEDS, PLACES, MONTHS, seed=seed), itertools.cycle(subjects))
    return [
        f"{person} {deed} the {subject} while in {place} last {month}."
        for (person, deed, place, month), subject in itertools.islice(parts, count)
    ]


def subject_of(sentence: str) -> str:
    return sentence.rpartition(" ")[2]
