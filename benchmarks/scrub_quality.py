"""Recall and precision of scrubbing, on synthetic conversations.

The sentences and records are model-written templates, filled by Faker in eight locales. They are held out: measure
on them, and write new ones if they lead you to change a rule.

    python benchmarks/scrub_quality.py [--rounds 25]
"""

import argparse
import re
from collections import Counter
from datetime import date

from faker import Faker

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.tokens import TOKEN, values_by_token

LOCALES = ("en_US", "en_GB", "en_CA", "en_NZ", "de_DE", "fr_FR", "it_IT", "pt_PT")

# «kind» is an identifier, «kind:mask» one that Faker makes from a mask, and «+thing» a value that must stay.
WITH_RECORDS = [
    [
        "Has my boiler service been booked?",
        '{"job": {"jobRef": "«id:JB-######»", "householder": "«first» «last»", "siteAddress": "«street»", '
        '"contactTel": "«phone»", "callOut": «+price», "due": "«+date»", "part": "«+sku»"}}',
        "Yes, «first». An engineer comes to «street» on «+date», and rings «phone» first.",
    ],
    [
        "{'enrolment': {'studentNo': '«id:########»', 'givenName': '«first»', 'familyName': '«last»', "
        "'dateOfBirth': '«born»', 'campus': '«+city»', 'credits': «+count», 'feeAccount': '«iban»'}}",
        "«first» «last» has «+count» credits. Fees are drawn from «iban».",
    ],
    [
        '{"columns": ["policy_no", "insured_name", "email", "premium"], '
        '"rows": [["«id:??#######»", "«first» «last»", "«email»", «+price»]]}',
        "Policy «id:??#######» costs «+price». I have written to «email».",
    ],
    [
        "Login alert\nAccount holder: «first» «last»\nFrom: «ip»\nCard on file: «card»\nSSN: «ssn»\nDevice: «+product»",
        "«first», was that you on the «+product»?",
    ],
]
PROSE_ALONE = [
    ["The parcel was signed for by «first» «last», who does not live at «street»."],
    ["My ex-husband «first» «last» is still on account «id:########» and I want him off it."],
    ["I'd rather be texted on «phone» than written to at «email»."],
    ["Who is the second guest, and when were they born?", "«first» «last», «born»"],
    ["Put the deposit of «+price» on «card» and the rest on «iban» after «+date»."],
    ["«first» «last» is collecting my prescription. Her ID says «ssn» if you need it."],
    ["We've moved. It's now «street», and the old lease «id:??-#####» has ended."],
    ["Somebody at «ip» keeps signing in, and we're only in «+city»."],
    ["Your colleague «first» told me that the «+product» would be back by «+date»."],
    ["Tell «first» that I'll be «+count» minutes late."],
    ["Does «+company» still stock «+sku» in «+city», or only the «+product»?"],
]
SLOT = re.compile("«(.*?)»")
KINDS = {"first": "name", "last": "name", "born": "birth date", "ssn": "national id"}


def value_for(slot: str, fake: Faker) -> str:
    kind, _, mask = slot.partition(":")
    makers = {
        "id": lambda: fake.bothify(mask).upper(),
        "first": fake.first_name,
        "last": fake.last_name,
        "street": lambda: fake.street_address().replace("\n", ", ").strip(),
        "email": fake.free_email,
        "phone": fake.phone_number,
        "card": fake.credit_card_number,
        "iban": fake.iban,
        "ssn": fake.ssn,
        "ip": lambda: fake.random_element([fake.ipv4_public, fake.ipv6])(),
        "born": lambda: day(fake, 1940, 2004),
        "+date": lambda: day(fake, 2025, 2026),
        "+price": lambda: f"{fake.random_int(100, 99999) / 100:.2f}",
        "+count": lambda: str(fake.random_int(1, 80)),
        "+city": fake.city,
        "+sku": lambda: fake.bothify(fake.random_element(["??-####", "##########", "???#####"])).upper(),
        "+product": lambda: f"{fake.safe_color_name()} {fake.word()}".title(),
        "+company": lambda: f"{fake.word()} {fake.random_element(['Logistics', 'Direct', 'Labs'])}".title(),
    }
    return str(makers[kind]())


def day(fake: Faker, first_year: int, last_year: int) -> str:
    chosen = date(fake.random_int(first_year, last_year), fake.random_int(1, 12), fake.random_int(1, 28))
    return chosen.strftime(fake.random_element(["%Y-%m-%d", "%m/%d/%Y", "%B %d, %Y", "%d %b %Y"]))


def replaced_positions(scrubbed: str, values: dict[str, str]) -> set[int]:
    """In the original text."""
    positions, shift = set(), 0
    for token in TOKEN.finditer(scrubbed):
        start, length = token.start() + shift, len(values[token[0]])
        positions.update(range(start, start + length))
        shift += length - len(token[0])
    return positions


def measure(templates: list[list[str]], rounds: int) -> None:
    scrubber, fakers = Scrubber(b"k" * 32, ScrubConfig()), [Faker(locale) for locale in LOCALES]
    Faker.seed(2)
    total, gone, replaced, rightly = Counter[str](), Counter[str](), 0, 0
    for fake, conversation in ((f, c) for _ in range(rounds) for f in fakers for c in templates):
        filled = {slot: value_for(slot, fake) for slot in SLOT.findall("".join(conversation))}
        texts = [SLOT.sub(lambda slot: filled[slot[1]], template) for template in conversation]  # noqa: B023
        changes, found = scrubber.scrub_texts(texts)
        for template, text in zip(conversation, texts, strict=True):
            positions = replaced_positions(changes.get(text, text), values_by_token(found.values()))
            personal, shift = set(), 0
            for slot in SLOT.finditer(template):
                start, value, kind = slot.start() + shift, filled[slot[1]], slot[1].partition(":")[0]
                shift += len(value) - len(slot[0])
                own = {start + at for at, character in enumerate(value) if character.isalnum()}
                kind = "working" if kind[0] == "+" else KINDS.get(kind, kind)
                total[kind] += 1
                gone[kind] += bool(own & positions) if kind == "working" else own <= positions
                personal |= own if kind != "working" else set()
            positions = {at for at in positions if at < len(text) and text[at].isalnum()}
            replaced, rightly = replaced + len(positions), rightly + len(positions & personal)
    working, lost = total.pop("working"), gone.pop("working")
    for kind in sorted(total):
        print(f"  {kind:12} recall {gone[kind] / total[kind]:6.1%} of {total[kind]}")
    print(f"  {'all':12} recall {gone.total() / total.total():6.1%} of {total.total()}")
    print(f"  precision {rightly / replaced:.1%} of replaced characters")
    print(f"  {1 - lost / working:.1%} of {working} working values kept")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--rounds", type=int, default=25)
    rounds = parser.parse_args().rounds
    for title, templates in (("With a tool's record", WITH_RECORDS), ("Prose alone", PROSE_ALONE)):
        print(title)
        measure(templates, rounds)
