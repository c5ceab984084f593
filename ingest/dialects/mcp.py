"""Model Context Protocol spans. A call may have one from the client and one from the server."""

from replaygate.ingest.reading import claims
from replaygate.ingest.reading.dialect import Dialect

DIALECT = Dialect(
    kinds={"mcp.method.name": {"tools/call": "tool"}},
    claims={
        "tool": {
            "mcp.tool.name": claims.tool_name,
            "mcp.tool.arguments": claims.arguments,
            "mcp.tool.result": claims.result,
            "mcp.response.value": claims.result,
        }
    },
)
