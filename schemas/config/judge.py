"""`[judge]`: the model that reads answers for their meaning."""

from replaygate.schemas.config.section import Section


class JudgeConfig(Section):
    pass
