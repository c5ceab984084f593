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
    }

    async def run(*words: object) -> float:
        began, command = time.perf_counter(), [sys.executable, "-m", "replaygate.cli", *map(str, words)]
        await asyncio.to_thread(subprocess.run, command, cwd=folder, env=environment, check=True, capture_output=True)
        return time.perf_counter() - began

    Path(folder, "replaygate.toml").write_text(f"[replay]\nconcurrency = {in_flight}\n")
    await run("import", traces)
    await run("freeze", "--size", size)
    seconds = await run("baseline", "--model", "openai:slow")
    await runner.cleanup()
    ideal = requests * latency / in_flight
    click.echo(f"{requests} requests in {seconds:.1f} s with start-up; ideal {ideal:.1f} s; {seconds / ideal - 1:+.1%}")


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
