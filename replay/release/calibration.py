"""`calibration.json`, beside the suite."""

from replaygate.replay.suite import Suite, read_json, write_json
from replaygate.schemas.calibration import CALIBRATION_FORMAT, Calibration

CALIBRATION_FILE = "calibration.json"


def load_calibration(suite: Suite) -> Calibration | None:
    """`Comparison` tells whether it still fits the suite and the judge."""
    path = suite.folder / CALIBRATION_FILE
    return read_json(path, Calibration, CALIBRATION_FORMAT) if path.exists() else None


def save_calibration(suite: Suite, calibration: Calibration) -> None:
    write_json(suite.folder / CALIBRATION_FILE, calibration)
