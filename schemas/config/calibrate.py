"""`[calibrate]`: known changes on which the gate is measured."""

from replaygate.schemas.config.section import Section


class CalibrateConfig(Section):
    pass
