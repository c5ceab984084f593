"""Plays the demo's production traffic into a real receiver."""

import re
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.grpc.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor

from replaygate.cli.demo import shop
from replaygate.schemas.errors import UserError


@contextmanager
def receiver() -> Iterator[str]:
    """Run `replaygate serve` on free ports. Gives its gRPC address."""
    words = [
        sys.executable,
        "-m",
        "replaygate.cli",
        "serve",
        "--grpc",
        "127.0.0.1:0",
        "--http",
        "127.0.0.1:0",
    ]
    with subprocess.Popen(words, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        assert process.stdout and process.stderr
        try:
            if not (address := re.search(r"gRPC on (\S+)", process.stdout.readline())):
                raise UserError(f"The receiver did not start. {process.stderr.read().strip()}")
            yield address[1]
        finally:
            process.terminate()
            process.communicate()


def play(conversations: int, model_url: str, receiver_address: str) -> None:
    provider = TracerProvider(resource=Resource({"service.name": "shop"}))
    provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter(receiver_address, insecure=True)))
    with OpenAI(base_url=model_url, api_key="scripted") as client:
        for number in range(conversations):
            shop.answer(shop.request_number(number), client, provider.get_tracer("shop"))
    provider.shutdown()
