"""`[scrub]`: additions to, and exemptions from, what counts as an identifier."""

import re
from typing import Literal

from pydantic import field_validator

from replaygate.schemas.config.section import Section

Kind = Literal["id", "name", "email", "phone", "card", "iban", "national_id", "ip", "address", "postcode", "birth_date"]


class ScrubConfig(Section):
    keys: tuple[str, ...] = ()
    """More keys whose values are identifiers. `badge_code` also covers `badgeCode` and `staff.badge.code`."""
    patterns: tuple[str, ...] = ()
    """Regular expressions for more identifiers. If one has a group, the first group is the identifier."""
    keep_keys: tuple[str, ...] = ()
    """Keys whose values stay in clear."""
    keep: tuple[str, ...] = ()
    """Values that stay in clear, in any case, such as your own support address or your agent's name."""
    keep_patterns: tuple[str, ...] = ()
    """Regular expressions. A value that one matches from start to end stays in clear."""
    keep_kinds: tuple[Kind, ...] = ()
    """Kinds of identifier that stay in clear."""

    @field_validator("patterns", "keep_patterns")
    @classmethod
    def _compile(cls, patterns: tuple[str, ...]) -> tuple[str, ...]:
        for pattern in patterns:
            try:
                re.compile(pattern)
            except re.error as error:
                raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
        return patterns

    @field_validator("keys", "keep_keys")
    @classmethod
    def _have_letters(cls, keys: tuple[str, ...]) -> tuple[str, ...]:
        for key in keys:
            if not re.search("[A-Za-z]", key):
                raise ValueError(f"{key!r} has no letter from A to Z; match its values with a pattern instead")
        return keys
