"""Every test runs in an empty folder with its own store and key, and with all telemetry off."""

import os

import pytest
from hypothesis import settings

from support.commands import Commands
from support.shop import shop_model, shop_traffic

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

os.environ.update(
    AWS_EC2_METADATA_DISABLED="true",
    DO_NOT_TRACK="1",
    HF_HUB_DISABLE_TELEMETRY="1",
    LANGSMITH_TRACING="false",
    OPENAI_AGENTS_DISABLE_TRACING="1",
)


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("REPLAYGATE_STORE", str(tmp_path / "store"))
    monkeypatch.setenv("REPLAYGATE_KEY_FILE", str(tmp_path / "key"))
    monkeypatch.setenv("REPLAYGATE_DEBUG", "1")
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    for provider in ("OPENAI", "ANTHROPIC"):
        monkeypatch.setenv(f"{provider}_BASE_URL", "http://127.0.0.1:9")
        monkeypatch.setenv(f"{provider}_API_KEY", "unused")
    return tmp_path


@pytest.fixture
def cli():
    return Commands()


@pytest.fixture
def model(monkeypatch):
    """The demo's scripted model. `model.requests` is what it got; set `model.respond` to script it otherwise."""
    with shop_model() as server:
        monkeypatch.setenv("OPENAI_BASE_URL", server.url)
        monkeypatch.setenv("ANTHROPIC_BASE_URL", server.url)
        yield server


@pytest.fixture(scope="session")
def shop_file(tmp_path_factory):
    """Sixty traces of the demo's agent, as an OTLP file."""
    path = tmp_path_factory.mktemp("shop") / "shop.traces.pb"
    path.write_bytes(shop_traffic(60))
    return path


@pytest.fixture
def shop_store(cli, shop_file):
    cli("import", shop_file)


@pytest.fixture
def shop_suite(cli, shop_store, model):
    """A frozen suite of 48 cases, with an approved baseline."""
    cli("freeze")
    cli("baseline", "--model", "openai:scripted-v1", "--repeats", 1)
    model.requests.clear()
