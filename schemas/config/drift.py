"""`[drift]`: what the nightly replay watches."""

from replaygate.schemas.config.section import Section


class DriftConfig(Section):
    pass
