"""Applies an edited system prompt to recorded ones, keeping the values that differ from user to user.

The recorded prompts' template is aligned with the new text to find where each slot went: to a placeholder
such as `{name}`, or to one user's value.
"""

import re
from collections.abc import Iterable
from itertools import accumulate, groupby, pairwise, takewhile

from replaygate.replay.prompt_slots import (
    PLACEHOLDER,
    SHARED_IN_A_FAMILY,
    Words,
    changes,
    likeness,
    sentences_of,
    template_of,
    words_of,
)
from replaygate.schemas.errors import UserError
from replaygate.schemas.tokens import TOKEN

_FEW_VALUES = 3
_LONGEST_SAMPLE_VALUE = 12
_CONTROL_FLOW = re.compile(r"\{%.*?%\}|\{\{-? *(?:[#/^]\w|if |range ).*?\}\}")
_MARKER = re.compile(r"(\0\d+\0)")
_STRUCTURED = re.compile(r"\{.*\}|\[.*\]|<\w.*</\w+>", re.DOTALL)
_DATE_OR_TIME = re.compile(r"\d[-/:]\d")
_OPENER, _CLOSER = re.compile(r"#.*|<\w+>|.*:|\W*"), re.compile(r"</\w+>|\W*")
_PLAIN_WORD = re.compile(r"[a-z']{2,}|\n")


class PromptEdit:
    def __init__(self, new: str, recorded: Iterable[str]) -> None:
        """`recorded` has the system prompt of each step: the main agent's first, and otherwise in order of time."""
        self.notes: list[str] = []
        self.values: dict[str, str] = {}
        """By token: what the new text has in place of an identifier that every recording shares."""
        self._text, history = new, [prompt for prompt, _ in groupby(recorded)]
        prompts = list(dict.fromkeys(history))
        base = max(prompts, key=lambda prompt: likeness(prompt, new)[::-1], default=new)
        if likeness(base, new)[0] < SHARED_IN_A_FAMILY:
            base = next(iter(prompts), new)
        # Prompts that hold long documents are less like each other than like their template.
        family = [p for p in prompts if max(likeness(p, base)[0], likeness(p, new)[0]) >= SHARED_IN_A_FAMILY]
        if (logic := _CONTROL_FLOW.search(new)) and logic[0] not in base:
            raise UserError(f"--prompt has template logic, such as {logic[0]}; give a rendered copy of it.")
        numbers = {prompt: number for number, prompt in enumerate(family)}
        self._order = [numbers[prompt] for prompt in history if prompt in numbers]
        self._old, self._slots = template_of(base, family)
        self._new = words_of(new)
        self._holders = {at for at, word in enumerate(self._new) if PLACEHOLDER.fullmatch(word) and word not in base}
        self._places: dict[int, Words] = {}
        """For each of the new text's words that is not sent as it stands: the template's words that are."""
        self._place_holders(base)
        self._place_samples()
        self._place_surroundings()
        words = [word for at, own in enumerate(self._new) for word in self._places.get(at, [own])]
        self._edited = {prompt: self._filled(words, number) for prompt, number in numbers.items()}

    def reaches(self, recorded: str) -> bool:
        """False for the prompt of another agent."""
        return recorded in self._edited

    def applied_to(self, recorded: str | None) -> str:
        if recorded is None:
            return self._text
        # The line end that an editor adds to a file is no edit.
        edited = self._edited.get(recorded, recorded)
        return recorded if edited.strip() == recorded.strip() else edited

    def _place_holders(self, base: str) -> None:
        new = self._new
        self._place_unchanged_sentences()
        for start, end, new_start, new_end in changes(self._old, new):
            if holders := [at for at in range(new_start, new_end) if at in self._holders and at not in self._places]:
                self._share_out(start, end, holders, new_end - new_start == 1)
        named = {new[at]: words for at, words in self._places.items()}
        left = list(dict.fromkeys(new[at] for at in sorted(self._holders) if new[at] not in named))
        homeless = self._homeless()
        if len(left) == len(homeless) == 1:
            at = self._old.index(homeless[0])
            named[left[0]] = self._value(new.index(left[0]), at, at + 1)
        elif left and (homeless or named):
            raise UserError(
                f"Cannot tell which recorded value {left[0]} in --prompt stands for; "
                "keep the words next to it as they are in production, or write a value in its place."
            )
        elif left:
            self.notes.append(f"no recorded value fits {left[0]} in the new prompt, so it was sent as it stands")
        self._places = {at: named[new[at]] for at in self._holders if new[at] in named} | self._places
        self._holders = set(self._places)
        if any(not new[at].startswith(("{{", "$", "%")) for at in self._holders) and "{{" not in base:
            self._unescape_braces()

    def _place_unchanged_sentences(self) -> None:
        """These are recognised wherever they have moved."""
        old = [(own[-1] == ".", "".join(own).strip()) for own in self._sentences_with_slots()]
        for stretch in _stretches(self._new):
            holders = [at for at in stretch if at in self._holders]
            if not holders or not any(self._new[at].isalnum() for at in stretch):
                continue
            own = [at for at in stretch if not self._new[at].isspace()]
            words = range(own[0], own[-1] + 1)
            pattern = "".join("(.*?\0.*?)" if at in holders else re.escape(self._new[at]) for at in words)
            ends_in_stop = self._new[stretch[-1]] == "."
            texts = (text for stops, text in old if stops == ends_in_stop)
            found = [match for text in texts if (match := re.fullmatch(pattern, text))]
            if len(found) == 1 and (len(holders) == 1 or found[0][0].count("\0") == 2 * len(holders)):
                values = [_MARKER.split(value) for value in found[0].groups()]
                if all(_is_one_value("".join(value)) for value in values):
                    self._places |= zip(holders, values, strict=True)

    def _place_recorded_sentences(self) -> None:
        """Those of an edited copy that are as a recording has them, but for personal values, wherever they moved."""
        texts: dict[range, str] = {}
        for stretch in _stretches(self._new):
            if own := [at for at in stretch if not self._new[at].isspace()]:
                texts[range(own[0], own[-1] + 1)] = "".join(self._new[own[0] : own[-1] + 1])
        for sentence in self._sentences_with_slots():
            slots = [word for word in sentence if word in self._slots]
            if any(map(str.isalnum, sentence)) and not any(map(self._is_version, slots)):
                words = _MARKER.split("".join(sentence).strip())
                recorded = {self._filled(words, number).strip() for number in set(self._order)}
                found = [at for at, text in texts.items() if text in recorded]
                for at in found or self._with_other_values(words, texts):
                    self._put(words, at)

    def _with_other_values(self, words: Words, texts: dict[range, str]) -> list[range]:
        """The one sentence with these words. A copy from production has real values where recordings have tokens."""
        slots, (opening, *following) = words[1::2], map(re.escape, words[::2])
        following[-1] += r"\Z"
        # Atomic, since backtracking over many values would take exponential time.
        pattern = re.compile(opening + "".join(f"(?>(.+?){text})" for text in following))

        def fits(slot: str, text: str) -> bool:
            return text in self._slots[slot] or (_could_be_identifier(text) and self._takes_any(slot, text))

        matches = {at: pattern.fullmatch(text) for at, text in texts.items() if at.start not in self._places}
        found = [at for at, match in matches.items() if match and all(map(fits, slots, match.groups()))]
        return found if len(found) == 1 else []

    def _sentences_with_slots(self) -> list[tuple[str, ...]]:
        return [own for own in sentences_of(self._old) if not self._slots.keys().isdisjoint(own)]

    def _filled(self, words: Iterable[str], number: int) -> str:
        return "".join([self._slots[word][number] if word in self._slots else word for word in words])

    def _share_out(self, start: int, end: int, holders: list[int], is_alone: bool) -> None:
        """Give placeholders the slots of the stretch that they replace."""
        homeless = set(self._homeless())
        own = [at for at in range(start, end) if self._old[at] in homeless]
        if len(own) == len(holders):
            self._places |= {holder: self._value(holder, at, at + 1) for holder, at in zip(holders, own, strict=True)}
        elif own and len(holders) == 1:
            # A value such as a JSON object has words of its own between its slots.
            self._places[holders[0]] = self._value(holders[0], own[0], own[-1] + 1)
        elif is_alone and end > start and self._slots.keys().isdisjoint(self._old[start:end]):
            self._places[holders[0]] = self._old[start:end]  # Every recording has the same value.

    def _value(self, holder: int, start: int, end: int) -> Words:
        """The template's words from `start` to `end`, with those beside them that all values share, such as a year."""
        old, new = self._old, self._new
        start -= old[start - 1 : start] == ["$"] and new[holder].startswith("$")
        before = self._margin(old[:start][::-1], new[:holder][::-1])[::-1]
        after = self._margin(old[end:], new[holder + 1 :])
        whole = "".join(before + old[start:end] + after)
        if not _STRUCTURED.fullmatch(whole):
            before, after = ([] if any(map(_PLAIN_WORD.fullmatch, own)) else own for own in (before, after))
        return before + old[start:end] + after

    def _margin(self, old: Words, new: Words) -> Words:
        """The words of `old` that come before those that `new` begins with, if they do on the same line."""
        line, mark = (list(takewhile(lambda w: w != "\n" and w not in self._slots, own)) for own in (old, new))
        if not mark:
            return [] if len(line) < len(old) and old[len(line)] in self._slots else line
        agreement = [_agreement(line[at:], mark) for at in range(len(line))]
        return line[: agreement.index(max(agreement))] if line else []

    def _unescape_braces(self) -> None:
        """As `str.format` does."""
        for at, word in enumerate(self._new[:-1]):
            if at not in self._places and word in "{}" and self._new[at + 1] == word:
                self._places[at + 1] = []

    def _place_samples(self) -> None:
        """Find one user's values in an edited copy of a recorded prompt. In a template, the text means what it says."""
        new, placed = self._new, len(self._places)
        if not self._holders:
            self._place_recorded_sentences()
        for start, end, new_start, new_end in changes(self._old, new):
            text, stretch = "".join(new[new_start:new_end]), range(new_start, new_end)
            for slot in (word for word in self._old[start:end] if word in self._homeless()):
                values = self._slots[slot]
                is_whole = end - start == 1 and text.strip() and self._places.keys().isdisjoint(stretch)
                if len(set(values)) == 1:
                    if is_whole and TOKEN.fullmatch(values[0]) and _could_be_identifier(text):
                        self._put([slot], stretch)
                        self.values |= {} if TOKEN.search(text) else {values[0]: text}
                elif self._holders or self._is_version(slot):
                    continue
                elif is_whole and (text in values or self._takes_any(slot, text)):
                    self._put([slot], stretch)
                else:
                    self._place_by_value(slot, stretch)
        for slot in self._homeless():
            if not self._holders and self._is_personal(slot):
                self._place_by_value(slot, range(len(new)))
        lines = list(accumulate((word == "\n" for word in new), initial=1))
        kept = {lines[at] for at, words in list(self._places.items())[placed:] if any(map(self._varies, words))}
        if kept:
            named = ", ".join(map(str, sorted(kept)[:12]))
            self.notes.append(f"each recording kept its own values on these lines of the new prompt: {named}")

    def _place_by_value(self, slot: str, within: range) -> None:
        for value in (words_of(value) for value in dict.fromkeys(self._slots[slot]) if len(value.strip()) > 1):
            for at in within:
                if self._new[at] == value[0] and self._new[at : at + len(value)] == value and at not in self._places:
                    return self._put([slot], range(at, at + len(value)))
        return None

    def _place_surroundings(self) -> None:
        """An application may put the user's values on lines of their own, before or after the text of its file."""
        lost, old = set(filter(self._is_personal, self._homeless())), self._old
        if lost and not self._holders:
            lines = "".join(old).splitlines(keepends=True)
            if shared := [number for number, line in enumerate(lines) if _is_kept(line, self._text)]:
                self._places[0] = _block_with(lost, lines[: shared[0]]) + self._places.get(0, self._new[:1])
                if after := _block_with(lost, lines[shared[-1] + 1 :]):
                    self._places[len(self._new)] = after if self._text.endswith("\n") else ["\n", *after]
                    self._new.append("")
        if left := lost.intersection(self._homeless()):
            self.notes.append("the new prompt leaves out values that differ from one recorded prompt to another")
        if left != lost:
            self.notes.append("each recording kept the values that it had before or after the new prompt's text")

    def _put(self, words: Words, stretch: range) -> None:
        self._places |= {at: words if at == stretch[0] else [] for at in stretch}

    def _homeless(self) -> Words:
        placed = {word for words in self._places.values() for word in words}
        return [slot for slot in self._slots if slot not in placed]

    def _varies(self, slot: str) -> bool:
        return len(set(self._slots.get(slot, ()))) > 1

    def _is_personal(self, slot: str) -> bool:
        values = set(self._slots[slot])
        is_marked = any(TOKEN.search(value) or _DATE_OR_TIME.search(value) for value in values)
        return len(values) > _FEW_VALUES or (len(values) > 1 and is_marked)

    def _is_version(self, slot: str) -> bool:
        """Versions of a prompt follow one another, and an edit overrides them. Users' values come and go."""
        values = self._slots[slot]
        spells = len(list(groupby(values[number] for number in self._order)))
        return spells == len(set(values)) and not self._is_personal(slot)

    def _takes_any(self, slot: str, text: str) -> bool:
        """Whether a text that no recording has is yet another user's value, and not a known document with an edit."""
        longest = max(len(words_of(value)) for value in set(self._slots[slot]))
        has_known = any(len(value) > 4 * _LONGEST_SAMPLE_VALUE and value in text for value in self._slots[slot])
        return self._is_personal(slot) and len(words_of(text)) <= max(_LONGEST_SAMPLE_VALUE, longest) and not has_known


def _stretches(words: Words) -> list[range]:
    """The positions of each sentence's words."""
    return [range(*ends) for ends in pairwise(accumulate(map(len, sentences_of(words)), initial=0))]


def _is_one_value(text: str) -> bool:
    """False if words of the prompt's own stand in it, which an edit has then taken out."""
    return bool(_STRUCTURED.fullmatch(text)) or not any(map(_PLAIN_WORD.fullmatch, words_of(text)))


def _agreement(one: Words, other: Words) -> int:
    return sum(word != " " for word, _ in takewhile(lambda pair: pair[0] == pair[1], zip(one, other, strict=False)))


def _block_with(slots: set[str], lines: list[str]) -> Words:
    """From the first line that holds one of the slots to the last, with the headings and tags around them."""
    if not (own := [number for number, line in enumerate(lines) if any(slot in line for slot in slots)]):
        return []
    start, end = own[0], own[-1] + 1
    while start and _OPENER.fullmatch(lines[start - 1].strip()):
        start -= 1
    while end < len(lines) and _CLOSER.fullmatch(lines[end].strip()):
        end += 1
    return _MARKER.split("".join(lines[start:end]))


def _could_be_identifier(text: str) -> bool:
    return len(text) < 80 and not any(map(_PLAIN_WORD.fullmatch, words_of(text)))


def _is_kept(line: str, text: str) -> bool:
    return "\0" not in line and bool(line.strip()) and likeness(line, text)[0] >= SHARED_IN_A_FAMILY
