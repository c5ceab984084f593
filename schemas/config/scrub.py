"""`[scrub]`: additions to, and exemptions from, what counts as an identifier."""

from replaygate.schemas.config.section import Section


class ScrubConfig(Section):
    keys: tuple[str, ...] = ()
    """More keys whose values are identifiers."""
