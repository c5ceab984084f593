import pytest

from replaygate.ingest.receiver import backlog, intake


@pytest.fixture(autouse=True)
def brisk(monkeypatch):
    """The same order of events, without the waiting."""
    monkeypatch.setattr(intake, "_FLUSH_SECONDS", 0.05)
    monkeypatch.setattr(backlog, "_PATIENCE_SECONDS", 0.1)
    monkeypatch.setattr(backlog, "_SETTLE_SECONDS", 0.02)
