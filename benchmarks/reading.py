"""CPU time to decode, read and join the same conversations in each shape, without scrubbing or storing them.

uv run python benchmarks/reading.py tau-airline.json
"""

import gc
import json
import random
import sys
import time
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from replaygate.ingest.otlp import from_json, from_protobuf
from replaygate.ingest.reading.run import run_of
from replaygate.ingest.reading.spans import records_of
from support import otlp_spans as build

CONVERSATIONS = 30
LONG_RUN_STEPS = 500


def genai(message):
    if message["role"] == "tool":
        return build.shows(message["tool_call_id"], message["content"])
    if calls := message.get("tool_calls"):
        return build.asks(*((c["id"], c["function"]["name"], json.loads(c["function"]["arguments"])) for c in calls))
    return build.says(message["role"], message["content"])


def plain(number, prompt, reply):
    return [build.chat(number, list(map(genai, prompt)), genai(reply))]


def flattened(number, prompt, reply):
    attributes = {"openinference.span.kind": "LLM"}
    for side, messages in (("input", prompt), ("output", [reply])):
        for index, message in enumerate(messages):
            fields = {key: message.get(key) for key in ("role", "content", "tool_call_id")}
            for place, call in enumerate(message.get("tool_calls") or ()):
                own = {"id": call["id"], **{f"function.{key}": text for key, text in call["function"].items()}}
                fields |= {f"tool_calls.{place}.tool_call.{key}": text for key, text in own.items()}
            attributes |= {f"llm.{side}_messages.{index}.message.{key}": text for key, text in fields.items() if text}
    return [build.span(number, attributes)]


def logged_whole(number, prompt, reply):
    content = {"gen_ai.input.messages": list(map(genai, prompt)), "gen_ai.output.messages": [genai(reply)]}
    log = build.log(number, "gen_ai.client.inference.operation.details", None)
    return [build.chat(number), {**log, "attributes": build.pairs(content)}]


def logged_by_message(number, prompt, reply):
    bodies = [*((f"gen_ai.{m['role']}.message", m) for m in prompt), ("gen_ai.choice", {"message": reply})]
    return [build.chat(number), *(build.log(number, *body, at=at) for at, body in enumerate(bodies, number * 10**9))]


def requests(conversations, shape, shuffled=False):
    """Pairs of a signal and OTLP JSON."""
    for trace, messages in enumerate(conversations, 1):
        replies = (index for index, message in enumerate(messages) if message["role"] == "assistant")
        records = [{**r, "traceId": f"{trace:032x}"} for i in replies for r in shape(i, messages[:i], messages[i])]
        if shuffled:
            random.Random(trace).shuffle(records)
        for signal in "traces", "logs":
            if own := [record for record in records if ("eventName" in record) == (signal == "logs")]:
                yield signal, json.dumps(build.document(*own)).encode()


def measure(bodies, as_json=False):
    """Nanoseconds for each byte, and microseconds for each record."""
    if not as_json:
        bodies = [(signal, from_json(body).SerializeToString()) for signal, body in bodies]
    bodies, best = list(bodies), float("inf")
    for _ in range(3):
        start = time.process_time()
        decoded = (from_json(body) if as_json else from_protobuf(signal, body) for signal, body in bodies)
        traces = build.traces_in(record for request in decoded for record in records_of(request)).values()
        assert all(run_of(trace).readiness != "not_replayable" for trace in traces)
        best = min(best, time.process_time() - start)
    return best * 1e9 / sum(len(body) for _, body in bodies), best * 1e6 / sum(len(trace.spans) for trace in traces)


def main():
    gc.disable()
    conversations = [record["traj"] for record in json.loads(Path(sys.argv[1]).read_bytes())][:CONVERSATIONS]
    turns = ({"role": role, "content": f"{role} {n}"} for n in range(LONG_RUN_STEPS) for role in ("user", "assistant"))
    shapes = {
        "GenAI attributes": (requests(conversations, plain), False),
        "the same, shuffled": (requests(conversations, plain, shuffled=True), False),
        "the same, as JSON": (requests(conversations, plain), True),
        "OpenInference, flattened only": (requests(conversations, flattened), False),
        "one log for each call": (requests(conversations, logged_whole), False),
        "one log for each message": (requests(conversations, logged_by_message), False),
        f"one run of {LONG_RUN_STEPS} steps": (requests([list(turns)], plain), False),
    }
    for name, shape in shapes.items():
        print("{:32}{:6.1f} ns/byte{:8.1f} µs/record".format(name, *measure(*shape)))


if __name__ == "__main__":
    main()
