from contextlib import contextmanager

from openai import OpenAI
from opentelemetry.exporter.otlp.proto.common.trace_encoder import encode_spans
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

from replaygate.cli.demo import model, shop


class ScriptedModel:
    def __init__(self):
        self.requests = []
        self.url = None
        self.respond = lambda request: (200, model.completion(request, model.shop_reply(request)))

    def reply_with(self, reply):
        """`reply` turns a request into the assistant's message."""
        self.respond = lambda request: (200, model.completion(request, reply(request)))

    def __call__(self, request):
        self.requests.append(request)
        return self.respond(request)


@contextmanager
def shop_model():
    scripted = ScriptedModel()
    with model.serving(scripted) as scripted.url:
        yield scripted


def shop_traffic(count, first=0, model_name=shop.MODEL, resource=None):
    """An OTLP request with traces of the demo's agent, whose model behaves as `model_name` does."""
    provider, exporter = (
        TracerProvider(resource=Resource({"service.name": "shop", **(resource or {})})),
        InMemorySpanExporter(),
    )
    provider.add_span_processor(SimpleSpanProcessor(exporter))
    with shop_model() as scripted, OpenAI(base_url=scripted.url, api_key="unused") as client:
        scripted.reply_with(lambda request: model.shop_reply({**request, "model": model_name}))
        for number in range(first, first + count):
            shop.answer(shop.request_number(number), client, provider.get_tracer("shop"))
    return encode_spans(exporter.get_finished_spans()).SerializeToString()
