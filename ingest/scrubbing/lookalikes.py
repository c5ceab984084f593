"""Tells a value from what else may follow its key: a variable, a type, a call, a status or a complaint."""

import re
from functools import lru_cache

from replaygate.ingest.scrubbing.names import is_other_word
from replaygate.ingest.scrubbing.roles import SECRET_ROLES, role_of, words_of
from replaygate.ingest.scrubbing.vocabulary import COMMON_WORDS, words

UNPRONOUNCEABLE = re.compile(r"[^AEIOUY]{5}|^[^AEIOUY]{4}|Q[^U]|[JV][^AEIOUYS]")

_EXPRESSION = re.compile(
    r"(?P<name>\$?[A-Za-z_]\w{0,80}+(?:\??\.[A-Za-z_]\w{0,80}+){0,8}+)"
    r"(?:(?P<call>[(\[](?:[\"'\n]|[^\n\0]{0,160}?(?:[)\]](?![^\s\0,.;:)\]\"'`])|[,(\[]\n)))"
    r"|(?P<goes_on>[,;)]+(?![^\s\0:\"'])| (?:[=|}]|or |and |if ))|(?![^\s\0\"'`\]}]| \w))"
)
_NUMBERED = re.compile(r"\d$|^[^._]*\d[^._]*$")
_SETTING_BACKWARDS = re.compile(r"(?:=| ?:)[A-Z\d_]{2,60}+(?!\w)|=[\w.\[\]-]{1,60}+[?&]")
"""A variable of the environment, or a parameter in a URL."""
_ASSIGNMENT_BACKWARDS = re.compile(r" = (?P<indented>[^\n\0]{1,90}? {4}[\n\0 ])?")
_TYPES = words("str string byte int integer bool boolean float number dict list any none null optional callable")
_IN_VARIABLES = _TYPES | words("""self this cls config cfg conf setting option opt arg kwarg param env environ request
    req form row data value header provider type key token secret password passwd pwd pw credential cred auth
    authorization cookie signature""")
_IN_PASSWORDS = words("password secret")

_VERDICTS = words("required invalid missing incorrect pending approved authorized granted denied declined expired")
_COMPLAINTS = _VERDICTS | words("not no must too cannot can't should already")
_IN_COMPLAINTS = _COMPLAINTS | words("short long weak blank match")
_PLAIN_WORDS = re.compile(r"(?a:[A-Za-z]+(?:[ _-][A-Za-z]+)?)")


def is_source(text: str, start: int, role: str) -> bool:
    """Whether an unquoted value is source code. `password=hunter` is not, so a name has to be a programmer's."""
    if not (match := _EXPRESSION.match(text, start)):
        return False
    name = match["name"]
    if _NUMBERED.search(name) or not (own := words_of(name)):
        return False
    before = text[max(start - 100, 0) : start][::-1]
    is_class, assigned = name[0].isupper() and not name.isupper(), _ASSIGNMENT_BACKWARDS.match(before)
    if match["call"] and len(own) <= len(name) // 3:  # Random letters fall into many short words.
        return bool(assigned) or name[0].islower() or role in SECRET_ROLES or own[-1] in _TYPES
    if name[0] == "$" and (name.isupper() or "_" in name):
        return True
    if _SETTING_BACKWARDS.match(before):
        return False
    if assigned and assigned["indented"] and name.islower():
        return True
    is_variable = own[-1] in _IN_VARIABLES or role_of(name) == role
    if "." in name:
        return is_variable or own[0] in _IN_VARIABLES
    if is_class:
        return is_variable and own[-1] not in _IN_PASSWORDS and (len(own) > 1 or role in SECRET_ROLES)
    is_passed_on = before[1:].startswith(name[::-1])
    return is_passed_on or (is_variable and bool(assigned or match["goes_on"] or _TYPES.issuperset(own)))


@lru_cache(maxsize=8192)
def is_status(value: str) -> bool:
    """`APPROVED`, `Not Found`, `must be at least 8 characters`. Alone, `Too` and `Must` are surnames."""
    own = value.lower().rstrip(".!").split()
    if (_COMPLAINTS if len(own) > 1 else _VERDICTS).isdisjoint(own):
        return False
    return all(word in _IN_COMPLAINTS or is_other_word(word) or (word.isdigit() and len(word) < 3) for word in own)


def is_ordinary(value: str) -> bool:
    """Whether a text may hold it for other reasons than its being a password: `postgres`, `same-origin`."""
    if not _PLAIN_WORDS.fullmatch(value):
        return False
    if not value.isalpha():
        return all(word in COMMON_WORDS or word in _IN_VARIABLES for word in words_of(value))
    if value.islower() and len(value) < 9 and not UNPRONOUNCEABLE.search(value.upper()):
        return True  # No list has every product that is its own default password.
    return len(words_of(value)) == 1 and (value.lower() in COMMON_WORDS or value.lower() in _IN_VARIABLES)
