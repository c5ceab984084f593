"""Several texts as one, with escapes decoded, so that each search is one call."""

import re
from collections.abc import Callable, Iterable, Sequence

from replaygate.ingest.scrubbing.escapes import Decoded
from replaygate.ingest.scrubbing.folding import narrowed
from replaygate.ingest.scrubbing.numbers import BareNumbers
from replaygate.ingest.scrubbing.scan import TAKEN, Finding
from replaygate.schemas.tokens import REMOVED, TOKEN, as_number

_SCRUBBED = re.compile(f"{TOKEN.pattern}|{REMOVED}")
_NUMBER = re.compile(r"-?\d+(?:\.\d+)?")


class Passage:
    def __init__(self, texts: Sequence[str]) -> None:
        self._raw = texts
        self._decoded = {text: Decoded(text) for text in texts if "\\" in text or "%" in text or "&" in text}
        self._plain = [d.text if (d := self._decoded.get(text)) else text for text in texts] if self._decoded else texts
        self.text = "\0".join(["", *self._plain, "\0"])
        if "<" in self.text:
            self.text = _SCRUBBED.sub(lambda match: TAKEN * len(match[0]), self.text)
        self.narrow = narrowed(self.text)

    def start_of(self, number: int) -> int:
        """Counted from the end, since the texts that callers ask about come last."""
        return len(self.text) - 1 - sum(map(len, self._plain[number:])) - (len(self._plain) - number)

    def replaced(self, findings: Iterable[Finding], replacement: Callable[[str, str, str], str]) -> dict[str, str]:
        """The texts that change. Findings are in order and apart. `replacement` takes value, spelling and kind."""
        changes: dict[str, str] = {}
        texts = zip(self._raw, self._plain, strict=True)
        text, raw, decoded, numbers = self.text, "", None, None
        pieces: list[str] = []
        tokens: dict[str, tuple[str, bool]] = {}
        offset = limit = done = 0
        for start, end, kind in findings:
            if start > limit:
                if pieces:
                    changes[raw] = "".join(pieces) + raw[done:]
                while start > limit:
                    raw, plain = next(texts)
                    offset = limit + 1
                    limit = offset + len(plain)
                pieces, done, decoded, numbers = [], 0, self._decoded.get(raw), None
            value = spelling = text[start:end]
            start, end = start - offset, end - offset
            if decoded:
                start, end = decoded.raw_position(start), decoded.raw_position(end)
                spelling = raw[start:end]
            if spelling not in tokens or kind == "secret":
                is_number = value[0] <= "9" and bool(_NUMBER.fullmatch(value))
                tokens[spelling] = replacement(value, spelling, kind), is_number
            token, is_number = tokens[spelling]
            if is_number:
                numbers = numbers or BareNumbers(raw)
                if quote := numbers.quote(start, end):
                    token = f"{quote}{token}{quote}" if token == REMOVED else as_number(token, quote)
            pieces += (raw[done:start], token)
            done = end
        if pieces:
            changes[raw] = "".join(pieces) + raw[done:]
        return changes
