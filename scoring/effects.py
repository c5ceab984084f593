"""What runs did to the world: their state changes that went through."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.tool_names import looks_read_only
from replaygate.scoring.calls import Action, action_of, is_effect

_ERROR_TEXT = re.compile(
    r"\s*(?:(?:\w*error|\w*exception|failed|failure)\s*(?:[:!]|$)|error (?:- |\d{3}\b|executing |calling |while )"
    r"|failed to |an error occurred)",
    re.IGNORECASE,
)
_OUTCOME_KEY = re.compile(r'"(?:errors?|isError|success|ok|status)"')
_TURNED_DOWN = ("failed", "failure", "declined", "denied")


def failed(call: ToolCall) -> bool:
    """Many tools report a failure in their result, and leave the span's status alone."""
    if call.is_error or call.refused:
        return True
    text = call.result or ""
    if text.startswith("{") and _OUTCOME_KEY.search(text, 0, 200):
        if not isinstance(result := parsed(text), dict):
            return False
        status = str(result.get("status")).lower()
        # A read may well return a payment that failed, and a write may be the one that declines a request.
        is_meant = looks_read_only(call.name) or re.search("decline|deny|fail", call.name) or status in call.arguments
        return (
            (bool(result.get("error") or result.get("isError")) and result.get("success") is not True)
            or any(result.get(key) is False for key in ("success", "ok"))
            or (bool(result.get("errors")) and not any(own for key, own in result.items() if key != "errors"))
            or status == "error"
            or (status in _TURNED_DOWN and not is_meant)
        )
    return bool(_ERROR_TEXT.match(text))


def own_calls(calls: Iterable[ToolCall], changes_state: Callable[[str], bool]) -> Iterator[ToolCall]:
    """Without those that the code of a write made. No replay runs that code, so the write stands for them."""
    outer: ToolCall | None = None
    for call in calls:
        if outer is None or not (_is_inside(call, outer) and changes_state(outer.name)):
            yield (outer := call)


def _is_inside(call: ToolCall, outer: ToolCall) -> bool:
    return call.depth > outer.depth and call.step is None and call.agent == outer.agent


def effects_of(runs: Sequence[Run], config: Config) -> list[Action]:
    return [
        action_of(call, position)
        for position, run in enumerate(runs)
        for call in own_calls(run.tool_calls, config.changes_state)
        if is_effect(call.name, config) and not failed(call)
    ]
