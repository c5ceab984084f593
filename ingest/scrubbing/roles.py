"""What a key or label says about its value, in any style: `userId`, `user_id`, `user.id`, `User ID`."""

import re
from functools import lru_cache

from replaygate.ingest.scrubbing import languages
from replaygate.ingest.scrubbing.folding import narrowed
from replaygate.ingest.scrubbing.scan import Scan
from replaygate.ingest.scrubbing.vocabulary import PEOPLE, QUANTITIES, RECORDS, THINGS, singular, words

_WORD = re.compile(r"[A-Z]+s\b|[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_CONTEXT_BACKWARDS = re.compile(r"""[ "':=#*\[(]*+([\w.]+(?: [A-Za-z]+)?)""")

# By the key's last words, joined. A role is a kind of identifier, or says what the value has to prove:
# `person` a name or an id, `record` a code, `serial` a long code, `token` a long secret, `key` a random one,
# `credential` one that is not a word.
_ENDINGS = {
    "secret": """password passwd pwd passphrase passcode secret apikey accesskey secretkey privatekey signingkey
        accountkey encryptionkey subscriptionkey licensekey cvv cvc securitycode
        pincode otp totp verificationcode securityanswer accesstoken refreshtoken authtoken authorizationtoken idtoken
        apitoken bearertoken sessiontoken securitytoken csrftoken passwordhash""",
    "credential": "authorization credential pin",
    "cookie": "cookie",
    "key": "key",
    "token": "token auth bearer jwt signature sig",
    "name": """firstname lastname fullname middlename givenname familyname surname forename maidenname nickname
        legalname preferredname fname lname nameoncard nameonaccount billingname shippingname patronymic""",
    "email": "email emailaddress mail",
    "phone": """phone telephone tel mobile cell cellphone fax msisdn whatsapp contactnumber callbacknumber callerid
        landline sms phonenumber mobilenumber ani""",
    "card": "cardnumber cardno cardnum ccnumber ccnum creditcard debitcard pan",
    "iban": "iban",
    "national_id": """ssn socialsecurity nationalid nationalinsurance nino taxid taxpayerid tin itin passport
        driverlicense driverslicense drivinglicence licensenumber licencenumber nhs medicare medicaid taxnumber taxno
        taxreference taxfile nationalnumber ninumber socialinsurance identitynumber identitycard identitydocument idcard
        iddocument personalnumber personalcode citizenid governmentid govid fiscalcode documentnumber sin tfn ird utr
        ppsn nric hkid aadhaar aadhar cpf dni nie nif bsn pesel curp rut cuit ahv nir cnp oib""",
    "id": """username userid mrn pnr locator imei imsi iccid vin licenseplate numberplate lastfour
        lastfourdigit sortcode macaddress bban""",
    "address": """address addr addressline housenumber apartment shipto billto""",
    "street": "street streetname",
    "record": "routing aba",
    "postcode": "zip zipcode postcode postalcode postal eircode",
    "birth_date": "dob birthdate birthdt birthdatetime dtbirth dateofbirth birthday born bornon",
}
SECRET_ROLES = ("secret", "credential", "token", "cookie")
_ROLES = {ending: role for role, endings in _ENDINGS.items() for ending in endings.split()}
_ID_WORDS = words("id uuid guid identifier")
_NUMBER_WORDS = words("number no num nr ref reference code")
_NAME_PARTS = words("first last middle given family")
_INHERITING = words("value text line")
_CONTAINERS = words("info detail data list history method")
_MACHINES = words("server host peer network net socket ip mac web contract client source destination local remote")
_WITH_LOGINS = words("db database mysql postgres pg redis mongo smtp mail ftp ssh ldap proxy auth admin root user")
_CHANGED = words("new old previous current")
_LABELS = words("sku brand title product item model")
_UNTELLING = words("has is use requires require page next prev continuation cursor max min num total stop eos pad")
_QUALIFIERS = words("home work office primary secondary alt alternate main daytime evening masked raw formatted full")
_OWNERS = PEOPLE | RECORDS | words("insurance medical bank routing plate group external crm")

LAST_WORDS = frozenset(
    {*_ROLES, *_ID_WORDS, *_NUMBER_WORDS, *_NAME_PARTS, *_INHERITING, *_LABELS, *PEOPLE, *RECORDS}
    | _QUALIFIERS
    | languages.LAST_WORDS
    | words("""name key dt birth four digit plate license licence security insurance answer hash method by to ies ses
        children people pass pw""")
)
"""Every telling key ends in one of these, give or take a plural and a digit."""


@lru_cache(maxsize=8192)
def words_of(key: str) -> tuple[str, ...]:
    return tuple(
        singular(word.lower()) if len(word) > 3 or word.lower() == "ids" else word.lower()
        for word in _WORD.findall(key if key.isascii() else narrowed(key).decode("latin-1"))
    )


@lru_cache(maxsize=8192)
def role_of(key: str) -> str | None:
    if role := languages.role_of(key):
        return role
    own = words_of(key)
    if len(own) > 1 and own[-1] in _QUALIFIERS and (role := _by_ending(own[:-1])):
        return role
    if not own or (own[0] in _UNTELLING and own[:2] != ("next", "of") and " " not in key):
        return None
    if own[-1] == "last" and key.endswith("4"):
        return "id"
    if key[-1] in "12" and own == ("line",):
        return "address"
    last, before = own[-1], own[-2] if len(own) > 1 else ""
    if role := _by_ending(own) or (_by_ending(own[:-1]) if last in _NUMBER_WORDS | _ID_WORDS else None):
        if last in _NUMBER_WORDS and role == "record":
            return "id"
        if last in _ID_WORDS and role in ("address", "secret", "credential", "token", "key", "email"):
            return "serial"
        return None if role == "address" and before in _MACHINES and "." in key else role
    if last.endswith(("password", "passwd")):
        return "secret"
    if last in ("pass", "pw") and (before in _WITH_LOGINS or (before not in ("", "boarding") and key.isupper())):
        return "secret" if before in _WITH_LOGINS else "credential"
    if last in _ID_WORDS or last in _NUMBER_WORDS:
        return _id_role(key, before, last)
    if last == "name":
        if before in PEOPLE or before in ("display", "account", "profile", "real"):
            return "person_name" if before in PEOPLE and before != "client" else "person"
        return "working" if before in THINGS else "bare_name" if not before or " " in key else "maybe_name"
    if last in _NAME_PARTS or last in _INHERITING:
        if before == "name" and last in _NAME_PARTS:
            return "name"
        if before in _CHANGED and last == "value":
            return "inherited"
        return None if before and before != "name" else "name_part" if last in _NAME_PARTS else "inherited"
    if own[0] in ("get", "find", "fetch", "list"):
        return None  # A tool's name.
    if last in PEOPLE or last in ("children", "people", "by", "to"):
        done = before.endswith("ed") and before not in ("sorted", "ordered", "grouped", "changed", "upgraded")
        return "person" if last not in ("by", "to") or done or before in ("paid", "sent") else None
    if last in _CONTAINERS and before in RECORDS:
        return "record"
    return "record" if last in RECORDS else "working" if last in _LABELS else None


def words_before(scan: Scan, start: int) -> tuple[str, ...]:
    """The key or the last two words before a value."""
    match = _CONTEXT_BACKWARDS.match(scan.backwards(start, 48))
    return words_of(match[1][::-1]) if match else ()


def subject_of(key: str) -> str | None:
    """What the objects under a key are: `person`, `record` or `thing`."""
    for word in reversed(words_of(key)):
        if word not in _CONTAINERS:
            return "person" if word in PEOPLE else "record" if word in RECORDS else "thing" if word in THINGS else None
    return None


def _by_ending(own: tuple[str, ...]) -> str | None:
    return next(filter(None, (_ROLES.get("".join(own[-count:])) for count in (3, 2, 1))), None)


def _id_role(key: str, before: str, last: str) -> str | None:
    if not before:
        alone = {"number": "inherited", "reference": "record", "ref": None if "$" in key else "record"}
        return "bare_id" if last in _ID_WORDS else alone.get(last)
    if before in THINGS:
        return "working"
    if last == "code":
        return "id" if before in ("booking", "confirmation", "reservation", "tracking", "customer", "member") else None
    if before in ("policy", "line", "record", "thread", "group", "chart"):
        return None if key == "thread.id" else "serial"
    if before in _OWNERS:
        return "id"
    # Dotted keys are telemetry's own, where an unknown id is a machine's.
    return None if "." in key or before in QUANTITIES or before == "sequence" else "serial"
