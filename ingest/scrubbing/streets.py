"""Finds street addresses by their form."""

import re

from replaygate.ingest.scrubbing.folding import narrowed, plain
from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.ingest.scrubbing.scan import Cue, Scan, phrases
from replaygate.ingest.scrubbing.values import POSTCODE
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, STREET_TYPES, UNITS
from replaygate.schemas.dates import MONTHS

_PLAINLY_STREETS = "street|st|avenue|ave|road|rd|lane|boulevard|blvd|broadway"
_FRENCH = "rue|avenue|boulevard|chemin|impasse|quai|allée|place|route|rang"
_LEADING = (
    "Calle|Avenida|Av.|Avda.|Paseo|Plaza|Carrer|Carrera|Camino|Rua|Travessa|Praça|Alameda|Via|Viale|Piazza|Piazzale"
    "|Pasaje|Ronda|Rambla|Callejón|Glorieta|Travesía|Urbanización|Rodovia|Estrada|Quadra|Viela|Ladeira|Lungomare"
    "|Rotonda|Corso|Largo|Vicolo|Strada|Contrada|Borgo|ul.|Ulica|ulica|al.|aleja|pl.|plac|Jalan|Jl.|ул.|улица|проспект"
)
_TRAILING = (
    "straße|strasse|str.|weg|platz|gasse|allee|damm|ufer|chaussee|straat|laan|plein|gracht|kade|dijk|dreef|singel|steeg"
    "|stigen|torget|gränd|backen|stræde"
    "|steig|pfad|hof|baan|boulevard|gatan|gata|gade|vägen|veien|vej|katu|utca|sokak|caddesi"
)
_WORD = r"(?!Suite|Apt\b)[A-ZÀ-ÞĀ-\u052f][\w'-]*+"
_LINKS = r"(?: (?:d[aeiou]s?|del|dell[ae]|dei|l[ae]s?|los)\b|(?!))*+ (?:[ld]')?"
_HOUSE = r"\d{1,4}(?:[A-Za-z]|(?:[/-]\d{1,4}){0,3})(?![\w:]|[.,]\d)"
_UNIT = r"(?:Apt|Apartment|Appartamento|Suite|Ste|Unit|Flat|Floor|Studio|Piso|Puerta|Piano)\.? #?\d\w{0,4}\b"


def _any(listed: str) -> str:
    return f"(?:{listed.replace('.', '[.]')})"


_STREET = (
    rf"(?<![\w$.:/-])(?:(?P<unit>{_UNIT}),?[ \n])?(?P<street>(?:H\.? ?No\.? )?(?:\d{{1,4}}[/-])?\d{{1,6}}[A-Za-z]?(?:"
    rf",?(?P<words>(?: (?:[NSEW]\.|St\.|{_WORD}|\d+(?:st|nd|rd|th))){{1,4}})"
    rf" (?P<type>(?i:(?:{'|'.join(sorted(STREET_TYPES))})s?))\b(?: [NS]?[EW]?\b(?<! ))?"
    rf"|(?P<lower>(?: [a-z]++){{1,2}}) {_any(_PLAINLY_STREETS)}\b|(?: [NSEW]\.?)? Broadway"
    rf"|(?: bis| ter)?,? (?i:{_any(_FRENCH)}|calle)(?:{_LINKS}{_WORD}){{1,3}}"
    rf"|(?: {_WORD}){{1,3}}(?=,(?: {_UNIT},)?(?: {_WORD}){{1,3}},? [A-Z]{{2}} \d{{5}}\b)"
    rf"|(?P<untyped>(?: {_WORD}){{2,3}})(?=[,.\0\n]| (?:Apt|Suite|in|on|and)\b))"
    rf"|{_any(_LEADING)}(?:{_LINKS}{_WORD}){{1,4}},? (?:n[.º°o]+ ?|д\. ?)?{_HOUSE}"
    rf"|(?:(?=[A-ZÀ-Þ])[\w-]{{2,40}}?|{_WORD} )(?i:{_any(_TRAILING)}) {_HOUSE}"
    rf"|(?(unit){_WORD}(?: {_WORD}){{1,2}}|P\.? ?O\.? Box \d+))"
)
_AFTER = (
    rf"(?:\.?,? (?P<address>{_UNIT}|(?:Apt|Apartment|Suite|Unit)\.? [A-Z]\d*\b|#\d+))?"
    rf"(?:\.?(?:,?[ \n](?:in )?[A-Z][^\W\d]*+\.?){{0,5}}?,?[ \n](?P<postcode>{POSTCODE}|\d{{4}}(?= [A-Z][a-z])))?"
)
"""These two take long to compile, so that waits until there is a street."""
_DIGIT = re.compile(r"\d")


def _read(scan: Scan, end: int, _: None) -> None:
    text = scan.text
    if end - 1 <= scan.read_to or not _DIGIT.search(text, max(end - 60, 0), end + 40):
        return
    for match in re.compile(_STREET).finditer(text, max(end - 70, 0), end + 90):
        if match.start() < end - 1 <= match.end():
            own = (match["words"] or match["lower"] or "x").lower().split()
            if own[0] in UNITS or (match["lower"] and COMMON_WORDS.intersection(own) - {"main", "high", "station"}):
                return
            if (
                match["words"]
                and COMMON_WORDS.issuperset(own)
                and match["type"].lower() not in _PLAINLY_STREETS.split("|")
            ):
                return
            if match["untyped"] and not _is_place(text, match):
                return
            scan.add(*match.span("unit"), "address")
            scan.add(*match.span("street"), "address")
            if after := re.compile(_AFTER).match(text, match.end()):
                for kind in ("address", "postcode"):
                    scan.add(*after.span(kind), kind)
            scan.read_to = match.end()
            return


def _is_place(text: str, match: re.Match[str]) -> bool:
    """`at 38 Mcmillan Turn`, where we do not know the last word for a kind of street."""
    leads = text.endswith((" at ", " to ", " now ", "?\0"), 0, match.start())
    return leads and not is_other_word(first := plain(match["untyped"].split()[0])) and first.title() not in MONTHS


CUES = [
    *phrases("Flat|Studio|Apartment", _read),
    Cue(rf"(?i) (?:{_PLAINLY_STREETS}|box)[^a-z]", _read),
    Cue(
        r"[^0-9$:.,]\d{1,6}[A-Za-z]?,? (?:[NSEW]\.? |St\. )?(?:[A-Z][A-Za-z'-]+|\d+[a-z]{2})(?: [A-Za-z]|, [A-Z])",
        _read,
    ),
    *phrases(f"{_FRENCH}|{_LEADING}", _read),
    Cue(rf"(?i){_any(narrowed(_TRAILING).decode())} \d", _read),
]
