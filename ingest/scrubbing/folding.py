"""Text as one byte for each character, so that an offset in the bytes is an offset in the text."""

import codecs
import unicodedata
from functools import lru_cache

_WITHOUT_DECOMPOSITION = dict(
    zip("øØłŁđĐıßæÆœðþÞ\u2018\u2019\u201c\u201d\u2010\u2011\u2013", "oOlLdDisaAodtT''\"\"---", strict=True)
)
_WORDS_ONLY = bytes(
    code if code > 127 else ord(chr(code).lower() if chr(code).isalnum() else " ") for code in range(256)
)


def narrowed(text: str) -> bytes:
    """Accents are dropped. Letters of other alphabets become bytes above 127, which several of them share, and those
    of unspaced scripts become 2.
    """
    return text.encode("ascii", "replaygate.narrow")


def words_only(narrow: bytes) -> bytes:
    """In lower case, with a space for everything that is not part of a word."""
    return narrow.translate(_WORDS_ONLY)


def plain(word: str) -> str:
    """As the word lists spell it."""
    return word.lower() if word.isascii() else narrowed(word).decode("latin-1").lower()


def is_unspaced(character: str) -> bool:
    """Chinese, Japanese, Thai and their like put nothing between words, and Korean joins particles to them."""
    return "\u0e00" <= character <= "\u109f" or "\u2e80" <= character <= "\ud7af" or character > "\uffff"


@lru_cache(maxsize=16384)
def _byte(character: str) -> int:
    base = _WITHOUT_DECOMPOSITION.get(character) or unicodedata.normalize("NFKD", character)[0]
    if base.isascii() and unicodedata.category(character) != "So":
        return ord(base)
    if unicodedata.category(character)[0] in "LMN" and not is_unspaced(character):
        return 128 + ord(character.casefold()[0]) % 128
    return 2 if is_unspaced(character) and character.isalpha() else ord(" ")


def _narrow(error: UnicodeError) -> tuple[bytes, int]:
    assert isinstance(error, UnicodeEncodeError)
    return bytes(map(_byte, error.object[error.start : error.end])), error.end


codecs.register_error("replaygate.narrow", _narrow)
