"""An invented shop: its knowledge base, its callers with their past calls, and what they ring to ask."""

import itertools
import random
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from benchmarks.load import speech

TURNS_PER_CALL = 14
PAST_CALLS = 4
_EXCHANGES = 1500
_BRANDS = """Norvik Halden Brisa Tamlin Orvale Kestrel Dunmore Veltra Ashby Corvin Lumera Pellow Rydal Sorrel
Tivoli Wexford Marlow Quenby Zelmar Fenwick""".split()  # noqa: SIM905
_GOODS = """kettle toaster dehumidifier projector treadmill scooter humidifier doorbell radiator keyboard
monitor speaker wardrobe bookcase stroller hammock juicer scanner generator compressor sander heater
lantern cooker turntable""".split()  # noqa: SIM905
# How a caller asks, and then two ways in which an entry answers.
_ASPECTS = """
how long delivery takes for|The {it} is delivered within {few} working days from our depot in {place}.|Delivery of the {it} takes {few} days, or longer in {month}.
how long the warranty lasts on|The warranty on the {it} lasts {few} years, and covers parts and labour.|Register the {it} within {some} days to extend its warranty to {few} years.
whether I can return|You can return the {it} within {some} days, if it is in its box.|Returns of the {it} are free for {some} days. Print a label and hand it in at our {place} shop.
the current price of|The price of the {it} is {many} euros, including tax.|Until the end of {month} the {it} is on sale, at a price of {many} euros.
how I should clean|Clean the {it} with a damp cloth every {few} weeks, and never with bleach.|To clean the {it}, use warm soapy water, then let it dry for {few} hours.
the weight of|The {it} has a weight of {some} kilograms, without its packaging.|Boxed, the weight of the {it} is {some} kilograms, so ask someone to help you lift it.
which colours you have for|The {it} comes in {few} colours, of which slate is the most popular.|New colours of the {it} arrive in {month}. Today there are sand, moss and black.
where to get spare parts for|Spare parts for the {it} are kept in {place} for {few} years after it is withdrawn.|Order spare parts for the {it} by their number. Most cost under {some} euros.
how to assemble|It takes about {some} minutes to assemble the {it}, with the key that is supplied.|To assemble the {it}, lay out all {few} pieces and tighten the screws last.
how to book a repair for|Book a repair of the {it} online, and a technician calls within {few} days.|A repair of the {it} starts at {some} euros, and is done at our workshop in {place}.
about paying in instalments for|You can pay for the {it} in {few} monthly instalments, free of interest.|Instalments for the {it} need a deposit of {some} euros and a credit check.
if you have stock of|The {it} is in stock in {place}, where {some} are left.|The {it} is out of stock until {month}. Join the waiting list to be told first.
the dimensions of|The dimensions of the {it} are {many} by {some} millimetres at the base.|Check the dimensions before ordering the {it}: it needs {some} centimetres of clearance.
how to recycle|We recycle your old {it} for nothing, if you bring it to {place}.|About {some} percent of the {it} can be recycled. Don't put it in household waste.
where to find the manual for|The manual for the {it} is under the lid of the box, in {few} languages.|Download the manual for the {it} from its product page. Faults are on page {some}.
if there was a safety recall of|There has been no safety recall of the {it}, which was last tested in {month}.|A safety recall covers batch {many} of the {it}. Stop using it and ring us.
which accessories come with|The {it} comes with {few} accessories, among them a cover and a bag.|Accessories for the {it} are sold apart, from {some} euros.
whether I can rent|You can rent the {it} for {some} euros a week from our {place} branch.|To rent the {it}, show proof of your address. The shortest term is {few} days.
about a bulk discount on|A bulk discount of {few} percent applies to orders of {some} or more of the {it}.|Firms get a bulk discount on the {it}. Ask the trade desk in {place} for a quote.
how to store|Store the {it} somewhere dry, above {few} degrees.|If you store the {it} for over {few} months, cover it and keep it off the floor.
"""  # noqa: E501
_ASKS = "could you tell me|can you check|I'd like to know|do you know|I wanted to ask|please tell me"
_TOLD = """I had some trouble with the {subject} when I was in {place}.
My sister in {place} helped me choose the {subject} in {month}.
I put {many} euros aside for the {subject} back in {month}.
We spent {few} weeks sorting out the {subject} in {place}.
I'm still worried about the {subject}, because it cost me {many} euros.
I got {few} different quotes for the {subject} in {month}."""
_NOTED = """Thank you, I have made a note about the {subject} under reference {many}.
I understand. A colleague in {place} can advise you on the {subject}.
That is useful to know. We can go over the {subject} again in {month}."""
_REPLIES = """Yes, I have the details of the {subject} here, under reference {many}.
Of course. Our team in {place} updated the notes on the {subject} in {month}.
I found it, and I can send you {few} pages about the {subject} after this call."""
_PROFILE = (
    ("user.name", "Amara Okafor|Bruno Silva|Chen Wei|Dalia Haddad|Goran Ilic|Keiko Mori|Priya Nair"),
    ("user.preferences.contact", "Prefers e-mail|Prefers a text message|Prefers a call in the morning"),
    ("plan", "Is on the basic plan|Is on the family plan|Is on the business plan"),
    (None, "Hard of hearing, so speak slowly|Has a trade account|Wants every order read back"),
)


class Entry(NamedTuple):
    text: str
    topic: str


class Exchange(NamedTuple):
    subject: str
    user: str
    agent: str


class Caller(NamedTuple):
    id: str
    profile: list[tuple[str | None, str]]
    """Facts by key. One with no key is pinned."""
    past_calls: list[list[Exchange]]


class Question(NamedTuple):
    text: str
    """Its last word is its subject."""
    scope: str
    """Whose memory answers it."""
    reply: str


def _fill(template: str, chance: random.Random, **given: str) -> str:
    return template.format(
        few=chance.randint(2, 9),
        some=chance.randint(10, 90),
        many=chance.randint(100, 990),
        place=chance.choice(speech.PLACES.split("|")),
        month=chance.choice(speech.MONTHS.split("|")),
        **given,
    )


def _products(entries: int) -> list[str]:
    every = [f"{brand} {good}" for brand in _BRANDS for good in _GOODS]
    return every[: entries // len(_aspects())]


@cache
def _aspects() -> list[list[str]]:
    return [line.split("|") for line in _ASPECTS.strip().splitlines()]


def knowledge(entries: int) -> list[Entry]:
    """Twenty for each product, up to 10,000."""
    chance = random.Random(0)
    return [
        Entry(_fill(chance.choice(answers), chance, it=product), product)
        for product in _products(entries)
        for _, *answers in _aspects()
    ]


@cache
def exchanges() -> list[Exchange]:
    """Callers draw their past from these, so that few texts need embedding beforehand."""
    chance, told, noted = random.Random(0), _TOLD.splitlines(), _NOTED.splitlines()
    made: set[str] = set()

    def new(ways: list[str], subject: str) -> str:
        while (text := _fill(chance.choice(ways), chance, subject=subject)) in made:
            pass  # a repeat would be stored as one memory
        made.add(text)
        return text

    subjects = itertools.islice(itertools.cycle(speech.SUBJECTS), _EXCHANGES)
    return [Exchange(subject, new(told, subject), new(noted, subject)) for subject in subjects]


def profile_texts() -> list[str]:
    return [text for _, texts in _PROFILE for text in texts.split("|")]


def caller(number: int) -> Caller:
    chance = random.Random(number)
    past = chance.sample(exchanges(), PAST_CALLS * TURNS_PER_CALL)
    profile = [(key, chance.choice(texts.split("|"))) for key, texts in _PROFILE]
    return Caller(f"caller-{number}", profile, [past[call::PAST_CALLS] for call in range(PAST_CALLS)])


def questions(who: Caller, entries: int, chance: random.Random) -> Iterator[Question]:
    """Half are about something from the caller's past calls, and half about a product."""
    subjects = [exchange.subject for call in who.past_calls for exchange in call]
    products, openers = _products(entries), speech.OPENERS.replace("\n", "|").split("|")
    for sentence in speech.sentences(chance.getrandbits(32)):
        if chance.random() < 0.5:
            text, scope = f"{sentence.rpartition(' ')[0]} {chance.choice(subjects)}", "user"
        else:
            opening = f"{chance.choice(openers)} {chance.choice(_ASKS.split('|'))}"
            text, scope = f"{opening} {chance.choice(_aspects())[0]} the {chance.choice(products)}", "global"
        reply = _fill(chance.choice(_REPLIES.splitlines()), chance, subject=speech.subject_of(text))
        yield Question(text, scope, reply)
