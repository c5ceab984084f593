"""What to replace in a tool's definition. It is the developer's text, so its examples and defaults are nobody's."""

import re

from replaygate.ingest.scrubbing.scan import Finding

_ALWAYS = {"secret", "email", "phone", "card", "iban"}
_EXAMPLE = re.compile(r"(?i)such as|e\.g\.|example|like|format")
_SUGGESTED = re.compile(rf"{_EXAMPLE.pattern}|default")


def personal_in(text: str, certain: list[Finding], guessed: list[Finding]) -> list[Finding]:
    """A guess, such as a name, counts only beside something certain, which shows a text written for one user."""

    def is_meant(finding: Finding) -> bool:
        start, _, kind = finding
        lead, reach = (_EXAMPLE, 40) if kind in _ALWAYS else (_SUGGESTED, 100)
        return not lead.search(text, max(start - reach, 0), start)

    is_for_one_user = any(finding[2] not in _ALWAYS and is_meant(finding) for finding in certain)
    return [f for f in (*certain, *guessed) if (is_for_one_user or f[2] in _ALWAYS) and is_meant(f)]
