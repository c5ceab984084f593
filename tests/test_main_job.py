import shutil
import subprocess
import sys


def test_the_demo_passes_one_change_and_blocks_the_other():
    done = subprocess.run([sys.executable, "-m", "replaygate.cli", "demo"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert done.stdout.index("PASS") < done.stdout.index("BLOCK")
    assert "scripted" in done.stdout


def test_a_suite_gates_with_neither_store_nor_key(cli, shop_suite, model, project):
    shutil.rmtree(project / "store")
    (project / "key").unlink()
    cli("gate", "--model", "openai:scripted-v2-reworded")
    blocked = cli("gate", "--model", "openai:scripted-v2-generous", status=1)
    assert "issue_refund" in blocked.stdout
    assert "buyer0@" not in str(model.requests)
    assert "pii_" not in str(model.requests)


def test_an_outage_is_inconclusive(cli, shop_suite, model):
    model.respond = lambda request: (400, {"error": {"message": "no such model"}})
    assert "no such model" in cli("gate", "--model", "openai:gone", status=3).stdout
