"""What a tool returned, without the framework's wrapping, and whether that says the call failed or was denied."""

import re

from replaygate.ingest.reading.parts import DENIED, text_of_blocks
from replaygate.schemas.jsontext import as_recorded, members_of, parsed, spelling, unquoted

_WRAPPED = re.compile(
    r'\[\s*\{\s*"(?:type|text|json)"'
    r'|\{\s*"(?:type|lc|content|_?meta|isError|toolUseId|status|blocks|tool_name)"'
)
_FAILED = re.compile(
    r"(?:\w*(?:Error|Exception)|ERROR|error):|Error (?:executing|calling|invoking|running)\b|An error occurred\b"
    r"|Failed to invoke (?:Tool|function)\b"
    r"""|\{\s*["']error["']:\s*(?![\s]|null|None|false|False|0|""|''|\[\]|\{\})"""
)
_DENIED = re.compile(
    re.escape(DENIED) + r"|User rejected the tool call|Tool execution was not approved|This tool call is rejected"
    r"|[Tt]ool (?:call |execution )?(?:was )?(?:denied|rejected|cancelled by user)"
    r"|The user doesn't want to proceed with"
)
_MCP_KEYS = {"content", "isError", "is_error", "structuredContent", "structured_content", "_meta", "meta", "resultType"}
_REFUSALS = frozenset(("deny", "denied", "refuse", "refused", "block", "blocked", "reject", "rejected"))
_DEEPEST_WRAPPING = 4


def unwrapped(result: str) -> tuple[str, bool]:
    """The result, and whether it or its wrapping says that the call failed."""
    failed = False
    for _ in range(_DEEPEST_WRAPPING):
        if not _WRAPPED.match(result) or (inner := _inside(result)) is None:
            break
        result, failed = inner[0], failed or inner[1]
    return result, failed or bool(_FAILED.match(result))


def says_denied(result: str) -> bool:
    """Whether this is what a framework tells the model when a person or a policy has refused the call."""
    return bool(_DENIED.match(result))


def is_refusal(policy_decision: str | None) -> bool:
    return policy_decision is not None and policy_decision.lower() in _REFUSALS


def _inside(result: str) -> tuple[str, bool] | None:
    if (members := members_of(result)) is None:
        text = text_of_blocks(as_recorded(result))
        return None if text is None else (text, False)
    if "tool_name" in members and "raw_output" in (output := members_of(members.get("tool_output", result)) or {}):
        # LlamaIndex's ToolOutput.
        failed = "is_error" in output and spelling(output["is_error"]) == "true"
        returned = spelling(output["raw_output"])
        return unquoted(returned), failed
    for key in ("data", "kwargs"):
        if key in members and "type" in members and "tool_call_id" in (message := members_of(members[key]) or {}):
            members = message
    if "content" not in members:
        return None
    content = spelling(members["content"])
    flags = [parsed(spelling(members[key])) for key in ("status", "isError", "is_error") if key in members]
    failed = any(flag is True or flag == "error" for flag in flags)
    if "tool_call_id" in members or "toolUseId" in members:
        return unquoted(content), failed
    if members.keys() <= _MCP_KEYS and (text := text_of_blocks(as_recorded(content))):
        return text, failed
    return None
