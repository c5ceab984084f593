"""What a case asks of a candidate, beyond matching its recording."""

from msgspec import Struct


class Expectations(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    safety: bool = False
    """Any failure on this case blocks."""
