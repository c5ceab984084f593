"""`replaygate.toml`. Every setting is optional, and an unknown one is an error."""

import tomllib
from pathlib import Path

from pydantic import Field, ValidationError

from replaygate.schemas.config.budgets import BudgetConfig
from replaygate.schemas.config.calibrate import CalibrateConfig
from replaygate.schemas.config.canary import CanaryConfig
from replaygate.schemas.config.drift import DriftConfig
from replaygate.schemas.config.gate import GateConfig
from replaygate.schemas.config.judge import JudgeConfig
from replaygate.schemas.config.release import SuiteConfig
from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.config.sample import TaskConfig
from replaygate.schemas.config.scoring import ScoringConfig
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.config.section import Section
from replaygate.schemas.config.tools import ToolConfig
from replaygate.schemas.config.trajectory import TrajectoryConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.tool_names import looks_read_only

CONFIG_FILE = Path("replaygate.toml")


class Config(Section):
    tools: dict[str, ToolConfig] = Field(default_factory=dict)
    task: TaskConfig = Field(default_factory=TaskConfig)
    scrub: ScrubConfig = Field(default_factory=ScrubConfig)
    suite: SuiteConfig = Field(default_factory=SuiteConfig)
    replay: ReplayConfig = Field(default_factory=ReplayConfig)
    scoring: ScoringConfig = Field(default_factory=ScoringConfig)
    gate: GateConfig = Field(default_factory=GateConfig)
    trajectory: TrajectoryConfig = Field(default_factory=TrajectoryConfig)
    budgets: BudgetConfig = Field(default_factory=BudgetConfig)
    judge: JudgeConfig = Field(default_factory=JudgeConfig)
    calibrate: CalibrateConfig = Field(default_factory=CalibrateConfig)
    drift: DriftConfig = Field(default_factory=DriftConfig)
    canary: CanaryConfig = Field(default_factory=CanaryConfig)

    def changes_state(self, tool: str) -> bool:
        declared = self.tools.get(tool)
        if declared and declared.side_effect is not None:
            return declared.side_effect
        return not (looks_read_only(tool) or (declared and declared.live))

    def match_on(self, tool: str) -> tuple[str, ...] | None:
        return self.tools[tool].match_on if tool in self.tools else None


def load_config(path: Path = CONFIG_FILE) -> Config:
    return parse_config(path.read_bytes(), str(path)) if path.exists() else Config()


def parse_config(content: bytes, source: str) -> Config:
    try:
        return Config.model_validate(tomllib.loads(content.decode("utf-8-sig")))
    except UnicodeDecodeError:
        raise UserError(f"{source} is not UTF-8; save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{source} is not valid TOML: {error}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        setting = ".".join(map(str, problem["loc"]))
        if problem["type"] == "extra_forbidden":
            raise UserError(f"{source}: unknown setting `{setting}`; correct or remove it.") from None
        raise UserError(f"{source}: `{setting}`: {problem['msg']}.") from None
