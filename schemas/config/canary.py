"""`[canary]`: how live runs of a new version are compared with the stable one."""

from replaygate.schemas.config.section import Section


class CanaryConfig(Section):
    pass
