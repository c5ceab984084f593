"""Shows a candidate values where a case has tokens, and turns what it says back into tokens."""

from collections.abc import Mapping, Sequence
from functools import cached_property

from msgspec.structs import replace

from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.case import Case
from replaygate.schemas.run import Run
from replaygate.schemas.shapes import stand_ins
from replaygate.schemas.texts import rewritten, texts_of
from replaygate.schemas.tokens import Identifier, restore


class Disguise:
    """`real` holds values by token, under `--rehydrate`. Every other token gets a stand-in."""

    def __init__(self, case: Case, scrubber: Scrubber, real: Mapping[str, str]) -> None:
        self._case, self._scrubber = case, scrubber
        self._text = "\0".join(text for run in case.runs for text in texts_of(run))
        self._values = stand_ins([i for i in case.identifiers if i.token not in real], self._text)
        self._values |= {i.token: real[i.token] for i in case.identifiers if i.token in real}

    @cached_property
    def runs(self) -> list[Run]:
        """The case's runs as the candidate is to see them."""
        return [rewritten(run, self.show) for run in self._case.runs]

    def show(self, text: str) -> str:
        return restore(text, self._values)

    def hide(self, texts: Sequence[str]) -> tuple[dict[str, str], list[Identifier]]:
        """The texts that change, with what they become; and the identifiers that the case does not hold.

        What stands in the case in clear stays in clear, or an answer would not match its own prompt.
        """
        known = [replace(i, value=self._values[i.token]) for i in self._case.identifiers]
        changes, found = self._scrubber.scrub_texts(texts, known, exempt=self._text.__contains__)
        return changes, [replace(i, value=None) for token, i in found.items() if token not in self._values]
