"""Applies an edited system prompt to recorded ones, keeping the values that differ from user to user.

The recorded prompts are aligned with one another to find their slots, and then with the new text to find
where each slot went: to a placeholder such as `{name}`, or to the value that one recording had there.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import accumulate

from replaygate.schemas.errors import UserError
from replaygate.schemas.tokens import TOKEN

_PLACEHOLDER = re.compile(r"\{\{ *[A-Za-z_][\w.]* *\}\}|\$?\{[A-Za-z_][\w.]*\}")
_WORD = re.compile(rf"{_PLACEHOLDER.pattern}|{TOKEN.pattern}|\w+(?:[-:/.@']\w+)*|\s|.")
_SHARED_WORDS_IN_A_FAMILY = 0.5
_FEW_VALUES = 3
_LONGEST_SAMPLE_VALUE = 12

Words = list[str]
Change = tuple[int, int, int, int]
"""The start and end of a stretch in one text, and of what stands for it in another."""


class PromptEdit:
    def __init__(self, new: str, recorded: Iterable[str]) -> None:
        """`recorded` has the system prompt of each step, the main agent's first."""
        self._new, self.notes = new, list[str]()
        counts = Counter(recorded)
        closest = max(counts, key=lambda prompt: _likeness(prompt, new), default=new)
        base = closest if _likeness(closest, new) >= _SHARED_WORDS_IN_A_FAMILY else next(iter(counts), new)
        family = [prompt for prompt in counts if _likeness(prompt, base) >= _SHARED_WORDS_IN_A_FAMILY]
        if len(family) < len(counts):
            self.notes.append("system prompts unlike the edited one were sent as recorded")
        template, slots = _template(base, family)
        words, places = self._places(template, slots, _WORD.findall(new))
        self._edited = {
            prompt: "".join(slots[places[at]][n] if at in places else word for at, word in enumerate(words))
            for n, prompt in enumerate(family)
        }

    def applied_to(self, recorded: str | None) -> str:
        return self._new if recorded is None else self._edited.get(recorded, recorded)

    def _places(self, template: Words, slots: dict[str, list[str]], new: Words) -> tuple[Words, dict[int, str]]:
        """The new text's words, and which slot stands at which of them."""
        places: dict[int, str] = {}
        for start, end, new_start, new_end in list(_changes(template, new)):
            own = [word for word in template[start:end] if word in slots]
            holders = [at for at in range(new_start, new_end) if _PLACEHOLDER.fullmatch(new[at])]
            if own and len(own) == len(holders):
                places |= zip(holders, own, strict=True)
            elif not own and new_end - new_start == len(holders) == 1 and end > start:
                new[new_start] = "".join(template[start:end])
            elif end - start == len(own) == 1 and 0 < new_end - new_start <= _LONGEST_SAMPLE_VALUE:
                if _is_personal(slots[own[0]]) or "".join(new[new_start:new_end]) in slots[own[0]]:
                    places[new_start], new[new_start + 1 : new_end] = own[0], [""] * (new_end - new_start - 1)
            else:
                for slot in own:
                    _place_by_value(slot, slots[slot], new, range(new_start, new_end), places)
        for slot in slots.keys() - places.values():
            if _is_personal(slots[slot]):
                _place_by_value(slot, slots[slot], new, range(len(new)), places)
        self._place_moved(template, slots, new, places)
        return new, places

    def _place_moved(self, template: Words, slots: dict[str, list[str]], new: Words, places: dict[int, str]) -> None:
        named = {new[at]: slot for at, slot in places.items()}
        holders = [w for w in dict.fromkeys(new) if _PLACEHOLDER.fullmatch(w) and w not in template and w not in named]
        homeless = [slot for slot in slots if slot not in places.values()]
        if len(holders) == len(homeless) == 1:
            named[holders[0]] = homeless[0]
        elif holders and slots:
            raise UserError(
                f"Cannot tell which recorded value {holders[0]} in --prompt stands for; "
                "keep the words next to it as they are in production."
            )
        elif any(_is_personal(slots[slot]) for slot in homeless):
            self.notes.append("the new prompt leaves out values that differ from one recorded prompt to another")
        places |= {at: named[word] for at, word in enumerate(new) if word in named and _PLACEHOLDER.fullmatch(word)}


def _place_by_value(slot: str, values: list[str], new: Words, within: range, places: dict[int, str]) -> None:
    for value in (_WORD.findall(value) for value in dict.fromkeys(values) if len(value.strip()) > 1):
        for at in within:
            if at not in places and new[at : at + len(value)] == value:
                places[at], new[at + 1 : at + len(value)] = slot, [""] * (len(value) - 1)
                return


def _template(base: str, family: Sequence[str]) -> tuple[Words, dict[str, list[str]]]:
    """The base's words with a marker for each stretch that varies, and each marker's value in every prompt."""
    words = _WORD.findall(base)
    others = [_WORD.findall(prompt) for prompt in family]
    changes = [list(_changes(words, other)) for other in others]
    varying = {change[:2] for own in changes for change in own}
    varying |= {(at, at + 1) for at, word in enumerate(words) if TOKEN.fullmatch(word)}
    stretches: list[list[int]] = []
    for start, end in sorted(varying):
        if stretches and "".join(words[stretches[-1][1] : start]) in ("", " "):
            stretches[-1][1] = max(stretches[-1][1], end)
        else:
            stretches.append([start, end])

    template, slots, done = [], {}, 0
    for start, end in stretches:
        marker = f"\0{start}"
        template += [*words[done:start], marker]
        slots[marker] = [
            "".join(other[start + _growth(own, start - 1) : end + _growth(own, end)])
            for other, own in zip(others, changes, strict=True)
        ]
        done = end
    return template + words[done:], slots


def _growth(changes: Sequence[Change], until: int) -> int:
    return sum(new_end - new_start - (end - start) for start, end, new_start, new_end in changes if end <= until)


def _changes(old: Words, new: Words) -> Iterator[Change]:
    """Lines are aligned first, since aligning every word of a long prompt takes quadratic time."""
    lines = _lines(old), _lines(new)
    starts, new_starts = ([0, *accumulate(map(len, own))] for own in lines)
    for line, line_end, new_line, new_line_end in _differing(*lines):
        at, new_at = starts[line], new_starts[new_line]
        for change in _differing(old[at : starts[line_end]], new[new_at : new_starts[new_line_end]]):
            yield at + change[0], at + change[1], new_at + change[2], new_at + change[3]


def _differing(old: Sequence[object], new: Sequence[object]) -> list[Change]:
    # As junk, a space cannot anchor a match in the middle of a value of several words.
    opcodes = SequenceMatcher(" ".__eq__ if old and isinstance(old[0], str) else None, old, new, False).get_opcodes()
    return [(start, end, new_start, new_end) for tag, start, end, new_start, new_end in opcodes if tag != "equal"]


def _lines(words: Words) -> list[tuple[str, ...]]:
    ends = [at + 1 for at, word in enumerate(words) if word in ("\n", ".")]
    return [tuple(words[start:end]) for start, end in zip([0, *ends], [*ends, len(words)], strict=True)]


def _is_personal(values: list[str]) -> bool:
    """Few distinct values may be versions of the prompt, whose difference an edit means to override."""
    return len(set(values)) > _FEW_VALUES or any(map(TOKEN.search, values))


def _likeness(one: str, other: str) -> float:
    ones, others = (set(re.findall(r"\w+", TOKEN.sub("", text))) for text in (one, other))
    return len(ones & others) / min(len(ones), len(others)) if ones and others else float(one == other)
