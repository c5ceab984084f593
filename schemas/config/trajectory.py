"""`[trajectory]`: limits and permissions of the agent under test."""

from replaygate.schemas.config.section import Section


class TrajectoryConfig(Section):
    pass
