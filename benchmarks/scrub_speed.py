"""CPU time of scrubbing alone, on a folder of OTLP trace requests.

python benchmarks/scrub_speed.py FOLDER
"""

import sys
import time
from pathlib import Path

from replaygate.ingest.otlp import from_protobuf
from replaygate.ingest.reading.spans import TraceReader, records_of
from replaygate.ingest.scrubbing.scrubber import Scrubber
from replaygate.schemas.config.scrub import ScrubConfig
from replaygate.schemas.trace import Trace


def traces_in(folder: Path) -> list[Trace]:
    readers: dict[str, TraceReader] = {}
    for path in sorted(folder.glob("*.traces.pb")):
        for span, *context in records_of(from_protobuf("traces", path.read_bytes())):
            trace_id = span.trace_id.hex()
            readers.setdefault(trace_id, TraceReader(trace_id)).add_span(span, *context)
    return [reader.trace() for reader in readers.values()]


if __name__ == "__main__":
    traces, scrubber = traces_in(Path(sys.argv[1])), Scrubber(b"k" * 32, ScrubConfig())
    began = time.process_time()
    scrubber.scrub_texts([""])
    compiled = time.process_time()
    for trace in traces:
        scrubber.scrub([trace])
    each = (time.process_time() - compiled) / sum(len(trace.spans) for trace in traces)
    print(f"start-up {compiled - began:.2f} s, then {each * 1e6:.0f} µs per span")
