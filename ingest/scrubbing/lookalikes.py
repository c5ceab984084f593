"""Tells a value from what else may follow its key: a variable, a type, a call, a status or a complaint."""

import re
from functools import lru_cache

from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.ingest.scrubbing.roles import SECRET_ROLES, role_of, words_of
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, words

UNPRONOUNCEABLE = re.compile(r"[^AEIOUY]{5}|^[^AEIOUY]{4}|Q[^U]|[JV][^AEIOUYS]")

_EXPRESSION = re.compile(
    r"(?P<name>\$?[A-Za-z_]\w{0,80}+(?:\??\.[A-Za-z_]\w{0,80}+|(?!)){0,8}+)"
    r"(?:(?P<call>[(\[](?:[\"'\n]|[^\n\0]{0,160}?(?:[)\]](?![^\s\0,.;:)\]\"'`])|[,(\[]\n)))"
    r"|(?P<goes_on>[,;)]+(?![^\s\0:\"'])| (?:[=|}]|or |and |if ))|(?![^\s\0\"'`\]}]| \w))"
)
_NUMBERED = re.compile(r"\d$|^[^._]*\d[^._]*$")
_SETTING_BACKWARDS = re.compile(r"(?:=| ?:)[A-Z\d_]{2,60}+(?!\w)|=[\w.\[\]-]{1,60}+[?&]")
"""A variable of the environment, or a parameter in a URL."""
_ASSIGNMENT_BACKWARDS = re.compile(r" = (?P<indented>[^\n\0]{1,90}? {4}[\n\0 ])?")
_TYPES = words("str string byte int integer bool boolean float number dict list any none null optional callable")
_IN_VARIABLES = _TYPES | words("""self this cls config cfg conf setting option opt arg kwarg param env environ request
    req form row data value header provider type key token secret password passwd pwd pw pass credential
    cred auth authorization cookie signature""")
_IN_PASSWORDS = words("password secret")

_VERDICT = re.compile(
    r"\b(?:required|invalid|missing|incorrect|pending|approved|authorized|granted|denied|declined|expired|already \w+"
    r"|(?:must|should|cannot|can't) (?:be|not|have|contain|match)|too (?:short|long|weak)"
    r"|not (?:\w+ed|found|set|given|known|valid|available|applicable|match|on file))\b"
)
_PLAIN_WORDS = re.compile(r"(?a:(?:[a-z]+|[A-Z][a-z]*|[A-Z]+)(?:[ _-][A-Za-z]+)?)")


def is_source(text: str, start: int, role: str) -> bool:
    """Whether an unquoted value is source code. `password=hunter` is not, so a name has to be a programmer's."""
    if not (match := _EXPRESSION.match(text, start)):
        return False
    name = match["name"]
    if _NUMBERED.search(name) or not (own := words_of(name)):
        return False
    before = text[max(start - 100, 0) : start][::-1]
    assigned, is_secret = _ASSIGNMENT_BACKWARDS.match(before), role in SECRET_ROLES
    if match["call"] and len(own) <= len(name) // 3:  # Random letters fall into many short words.
        is_function = is_secret or name[0].islower() or own[-1] in _TYPES
        return bool(assigned) or (is_function and not match["call"][1].isdigit())
    is_variable = role_of(name) == role or own[-1] in (_IN_VARIABLES if is_secret or assigned else _TYPES)
    if name[0] == "$":
        return is_variable
    if _SETTING_BACKWARDS.match(before):
        return False
    if assigned and assigned["indented"] and name.islower() and (len(own) > 1 or is_other_word(name)):
        return True
    if "." in name:
        return is_variable or own[0] in _IN_VARIABLES
    if name[0].isupper() and not name.isupper():
        return is_variable and own[-1] not in _IN_PASSWORDS and (len(own) > 1 or is_secret)
    is_passed_on = before[1:].startswith(name[::-1])
    return is_passed_on or (is_variable and bool(assigned or match["goes_on"] or _TYPES.issuperset(own)))


@lru_cache(maxsize=8192)
def is_status(value: str) -> bool:
    """`APPROVED`, `Not Found`, `must be at least 8 characters`; but not a complaint that quotes the value."""
    rest, count = _VERDICT.subn("", value.lower().rstrip(".!"))
    return count > 0 and all(is_other_word(word) or (word.isdigit() and len(word) < 3) for word in rest.split())


def is_common_term(value: str) -> bool:
    """`include`, `same-origin`."""
    return bool(_PLAIN_WORDS.fullmatch(value)) and all(w in COMMON_WORDS or w in _IN_VARIABLES for w in words_of(value))


def is_ordinary(value: str) -> bool:
    """Whether a text may hold it for other reasons than its being a password.

    No list has every product that is its own default password, as `postgres` is, so any short word will do.
    """
    is_word = value.isalpha() and value.islower() and len(value) < 9 and not UNPRONOUNCEABLE.search(value.upper())
    return is_word or is_common_term(value)
