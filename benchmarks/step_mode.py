"""Wall time of step mode against a slow model, beside the ideal: requests x latency / requests in flight.

TRACES is a folder of OTLP files with at least 125 conversations.
"""

import asyncio
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import click
from aiohttp import web

REPLY = b'{"choices": [{"message": {"content": "I cannot help with that."}, "finish_reason": "stop"}]}'


async def measure(traces: Path, size: int, latency: float, in_flight: int, folder: str) -> None:
    requests = 0

    async def complete(request: web.Request) -> web.Response:
        nonlocal requests
        requests += 1
        await asyncio.gather(request.read(), asyncio.sleep(latency))
        return web.Response(body=REPLY, content_type="application/json")

    app = web.Application(client_max_size=2**26)
    app.add_routes([web.post("/chat/completions", complete)])
    runner = web.AppRunner(app, access_log=None)
    await runner.setup()
    await web.TCPSite(runner, "127.0.0.1", 0).start()
    environment = os.environ | {
        "OPENAI_BASE_URL": f"http://127.0.0.1:{runner.addresses[0][1]}",
        "OPENAI_API_KEY": "unused",
        "REPLAYGATE_STORE": f"{folder}/store",
        "REPLAYGATE_KEY_FILE": f"{folder}/key",
        "XDG_CACHE_HOME": f"{folder}/cache",
        # Compiled modules, as after an ordinary install.
        "PYTHONPYCACHEPREFIX": f"{folder}/compiled",
        "PYTHONDONTWRITEBYTECODE": "",
    }

    async def run(*words: object) -> tuple[float, float]:
        """Seconds of wall time and of CPU, start-up included."""
        command = [sys.executable, "-m", "replaygate.cli", *map(str, words)]
        began, used = time.perf_counter(), sum(os.times()[2:4])
        done = await asyncio.to_thread(subprocess.run, command, cwd=folder, env=environment, capture_output=True)
        # This model is too poor a baseline for a pass, so the gate ends as inconclusive once it has replayed enough.
        if done.returncode and b"no regression can show" not in done.stdout:
            raise click.ClickException(f"{words[0]} failed: {(done.stdout + done.stderr).decode()[-1000:]}")
        return time.perf_counter() - began, sum(os.times()[2:4]) - used

    Path(folder, "replaygate.toml").write_text(f"[replay]\nconcurrency = {in_flight}\n")
    await run("import", traces)
    await run("freeze", "--size", size)
    for name in ("baseline", "gate"):
        requests = 0
        seconds, cpu = await run(name, "--model", "openai:slow")
        ideal = requests * latency / in_flight
        excess = f"; ideal {ideal:.1f} s, {seconds / ideal - 1:+.1%}" if ideal else ""
        click.echo(f"{name}: {requests} requests in {seconds:.1f} s, {cpu:.1f} s of CPU{excess}")
    await runner.cleanup()


@click.command(help=__doc__)
@click.argument("traces", type=click.Path(exists=True, path_type=Path, resolve_path=True))
@click.option("--size", default=100)
@click.option("--latency", default=0.2)
@click.option("--in-flight", default=32)
def main(traces: Path, size: int, latency: float, in_flight: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        asyncio.run(measure(traces, size, latency, in_flight, folder))


if __name__ == "__main__":
    main()
