import subprocess
import sys

import pytest


def test_a_pass_returns_the_report(replaygate, shop_suite, project):
    report = replaygate.gate(model="openai:scripted-v2-reworded", rehydrate=False, report="out")
    assert report["verdict"] == "pass" and (project / "out/report.html").exists()


def test_a_block_fails_the_test_with_its_cause_and_is_not_green_when_advisory(replaygate, shop_suite, project):
    (project / "tools.json").write_text('[{"name": "get_order"}]')
    with pytest.raises(pytest.fail.Exception, match=r"(?s)BLOCK.*issue_refund"):
        replaygate.gate(tools="tools.json", allow_flag=True)
    with pytest.raises(pytest.xfail.Exception, match="BLOCK"):
        replaygate.gate(tools="tools.json", advisory=True)


def test_an_inconclusive_gate_fails_rather_than_skips(replaygate, cli, shop_store):
    cli("freeze")
    with pytest.raises(pytest.fail.Exception, match="INCONCLUSIVE"):
        replaygate.gate()


def test_loading_the_plugin_imports_nothing_else():
    code = "import sys, pytest; had = {*sys.modules}; import replaygate.cli.pytest_plugin; print(*{*sys.modules} - had)"
    loaded = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    ours = {name for name in loaded if name.partition(".")[0] not in sys.stdlib_module_names}
    assert ours == {"replaygate", "replaygate.cli", "replaygate.cli.pytest_plugin"}
