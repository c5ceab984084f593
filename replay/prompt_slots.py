"""Aligns recorded system prompts with one another, to find the slots that an application fills for each request."""

import re
from collections.abc import Iterator, Sequence
from difflib import SequenceMatcher
from functools import lru_cache
from itertools import accumulate, pairwise

from replaygate.schemas.tokens import TOKEN

_NAME = r"[A-Za-z_][\w.]*(?:\[[^\]\n]{1,40}\])*"
PLACEHOLDER = re.compile(
    rf"\{{\{{[- ]*[.$]?{_NAME}(?: *\|[^{{}}\n]{{1,60}})?[- ]*\}}\}}"
    rf"|\$?\{{(?:{_NAME}|\d)(?:![rsa])?(?::[^{{}}\s\"']{{1,12}})?\}}|%\(\w+\)[sdf]|\$[a-z_]\w+"
)
_WORD = re.compile(rf"{PLACEHOLDER.pattern}|{TOKEN.pattern}|\w+(?:[-:/.@']\w+)*|\s|.")
SHARED_IN_A_FAMILY = 0.4
"""The likeness of prompts that come from one template."""
# Aligning words takes quadratic time, and a longer stretch with no line in common is one value anyway.
_MOST_ALIGNED_WORDS = 400

Words = list[str]
Change = tuple[int, int, int, int]
"""The start and end of a stretch in one text, and of what stands for it in another."""


def words_of(text: str) -> Words:
    return _WORD.findall(text)


def likeness(one: str, other: str) -> tuple[float, float]:
    """The pairs of words that they share, as a share of the shorter text's and of the longer's."""
    ones, others = _pairs(one), _pairs(other)
    shorter, longer = sorted((len(ones), len(others)))
    shared = len(ones & others)
    return (shared / shorter, shared / longer) if shorter else (float(one == other),) * 2


@lru_cache(maxsize=64)
def _pairs(text: str) -> set[tuple[str, str]]:
    return set(pairwise(re.findall(r"[\u2e80-\u9fff]|\w+", PLACEHOLDER.sub("", TOKEN.sub("", text)))))


def template_of(base: str, family: Sequence[str]) -> tuple[Words, dict[str, list[str]]]:
    """The base's words with a marker for each stretch that varies, and each marker's value in every prompt."""
    words = words_of(base)
    others = list(map(words_of, family))
    found = [list(changes(words, other, _MOST_ALIGNED_WORDS)) for other in others]
    varying = {change[:2] for own in found for change in own}
    varying |= {(at, at + 1) for at, word in enumerate(words) if TOKEN.fullmatch(word)}
    stretches: list[list[int]] = []
    for start, end in sorted(varying):
        if stretches and "".join(words[stretches[-1][1] : start]) in ("", " "):
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])

    template, slots, done = [], {}, 0
    for start, end in stretches:
        marker = f"\0{start}\0"
        template += [*words[done:start], marker]
        slots[marker] = [
            "".join(other[start + _growth(own, start - 1) : end + _growth(own, end)])
            for other, own in zip(others, found, strict=True)
        ]
        done = end
    return template + words[done:], slots


def changes(old: Words, new: Words, most_words: float = 10 * _MOST_ALIGNED_WORDS) -> Iterator[Change]:
    """Sentences are aligned first, and then the words of those that differ."""
    sentences = sentences_of(old), sentences_of(new)
    starts, new_starts = ([0, *accumulate(map(len, own))] for own in sentences)
    for first, last, new_first, new_last in _differing(*sentences):
        at, end, new_at, new_end = starts[first], starts[last], new_starts[new_first], new_starts[new_last]
        while at < end and new_at < new_end and old[at] == new[new_at]:
            at, new_at = at + 1, new_at + 1
        while at < end and new_at < new_end and old[end - 1] == new[new_end - 1]:
            end, new_end = end - 1, new_end - 1
        if min(end - at, new_end - new_at) > most_words:
            yield at, end, new_at, new_end
            continue
        for change in _differing(old[at:end], new[new_at:new_end]):
            yield at + change[0], at + change[1], new_at + change[2], new_at + change[3]


def sentences_of(words: Words) -> list[tuple[str, ...]]:
    ends = [at + 1 for at, word in enumerate(words) if word in ("\n", ".", "。")]
    return [tuple(words[start:end]) for start, end in zip([0, *ends], [*ends, len(words)], strict=True)]


def _differing(old: Sequence[str | tuple[str, ...]], new: Sequence[str | tuple[str, ...]]) -> list[Change]:
    # As junk, a space or a blank line cannot anchor a match in the middle of a value.
    opcodes = SequenceMatcher({" ", ("\n",)}.__contains__, old, new, False).get_opcodes()
    return [(start, end, new_start, new_end) for tag, start, end, new_start, new_end in opcodes if tag != "equal"]


def _growth(found: Sequence[Change], until: int) -> int:
    return sum(new_end - new_start - (end - start) for start, end, new_start, new_end in found if end <= until)
