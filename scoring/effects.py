"""What runs did to the world: their state changes that went through."""

import re
from collections.abc import Sequence

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run, ToolCall
from replaygate.scoring.calls import Action, action_of, is_effect

_ERROR_TEXT = re.compile(r"\s*(?:\w*error|\w*exception|failed|failure)\s*[:!]", re.IGNORECASE)


def failed(call: ToolCall) -> bool:
    """Many tools report a failure in their result, and leave the span's status alone."""
    if call.is_error or call.refused:
        return True
    text = call.result or ""
    if text.startswith("{") and re.search(r'"(?:error|success|ok|status)"', text[:200]):
        result = parsed(text)
        return isinstance(result, dict) and (
            (bool(result.get("error")) and result.get("success") is not True)
            or any(result.get(key) is False for key in ("success", "ok"))
            or result.get("status") == "error"
        )
    return bool(_ERROR_TEXT.match(text))


def effects_of(runs: Sequence[Run], config: Config) -> list[Action]:
    return [
        action_of(call, position)
        for position, run in enumerate(runs)
        for call in run.tool_calls
        if is_effect(call.name, config) and not failed(call)
    ]
