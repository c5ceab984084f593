"""`calibration.json`, beside the suite."""

from pathlib import Path

from replaygate.replay.documents import read_json, write_json
from replaygate.replay.suite import Suite
from replaygate.schemas.calibration import CALIBRATION_FORMAT, Calibration
from replaygate.schemas.config import Config
from replaygate.scoring.scorer import scoring_hash

CALIBRATION_FILE = "calibration.json"


def load_calibration(suite: Suite) -> Calibration | None:
    """`Comparison` tells whether it still fits the suite and the judge."""
    return _read(suite.folder)


def save_calibration(suite: Suite, calibration: Calibration) -> None:
    write_json(suite.folder / CALIBRATION_FILE, calibration)


def trusted_rubrics(folder: Path, config: Config) -> list[str]:
    """The rubrics on which this judge was calibrated, for use without the suite's cases."""
    calibration = _read(folder)
    return calibration.trusted if calibration and calibration.scoring_hash == scoring_hash(config) else []


def _read(folder: Path) -> Calibration | None:
    path = folder / CALIBRATION_FILE
    return read_json(path, Calibration, CALIBRATION_FORMAT) if path.exists() else None
