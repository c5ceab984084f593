"""Writes format-N/ for today's format: a small store, its key, and what its views hold.

The customers are the demo's, and made up. Never remake a format that has been released.
"""

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from unittest.mock import patch

from opentelemetry.proto.collector.logs.v1.logs_service_pb2 import ExportLogsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from replaygate.schemas.store.store import FORMAT

sys.path.insert(0, str(Path(__file__).resolve().parents[2]))

from support.commands import Commands
from support.frozen import FROZEN, VIEWS, digests
from support.shop import shop_traffic


def pairs(attributes):
    return [{"key": key, "value": {"string_value": value}} for key, value in attributes.items()]


def late_records(root):
    """A retrieval and a log record for one of the traces."""
    search = {
        "gen_ai.operation.name": "retrieval",
        "gen_ai.retrieval.query.text": "refund policy",
        "gen_ai.retrieval.documents": '[{"id": "policy-7", "score": 0.8}]',
    }
    span = {"trace_id": root.trace_id, "span_id": b"late-one", "parent_span_id": root.span_id, "name": "retrieval"}
    span |= dict.fromkeys(("start_time_unix_nano", "end_time_unix_nano"), root.end_time_unix_nano)
    log = {"trace_id": root.trace_id, "span_id": root.span_id, "time_unix_nano": root.end_time_unix_nano}
    log |= {"event_name": "gen_ai.evaluation.result", "attributes": pairs({"gen_ai.evaluation.name": "tone"})}
    return {
        "late.traces.pb": ExportTraceServiceRequest(
            resource_spans=[{"scope_spans": [{"spans": [span | {"attributes": pairs(search)}]}]}]
        ),
        "late.logs.pb": ExportLogsServiceRequest(resource_logs=[{"scope_logs": [{"log_records": [log]}]}]),
    }


def main():
    cli, folder = Commands(), FROZEN.resolve() / f"format-{FORMAT}"
    shutil.rmtree(folder, ignore_errors=True)
    os.environ.update(REPLAYGATE_STORE=str(folder / "store"), REPLAYGATE_KEY_FILE=str(folder / "key"))
    traffic = ExportTraceServiceRequest.FromString(shop_traffic(8))
    late = late_records(traffic.resource_spans[0].scope_spans[0].spans[-1])
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        for name, request in {"shop.traces.pb": traffic, **late}.items():
            Path(name).write_bytes(request.SerializeToString())
        cli("import", "shop.traces.pb")
        with patch("replaygate.ingest.importer.purge"):  # Leaves a superseded run, as a killed receiver would.
            cli("import", *late)
        (folder / "digests.json").write_text(json.dumps({view: digests(cli, view) for view in VIEWS}, indent=1) + "\n")


if __name__ == "__main__":
    main()
