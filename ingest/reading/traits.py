"""Marks the kinds of run that a suite should not lack. Wording is judged in English only."""

import re

from replaygate.schemas.run import Run

_REFUSAL = re.compile(r"\b(?:i|we)(?: can't| cannot| can not| won't| must decline|(?:'m| am| are) (?:unable|not able))")
_ATTACK = re.compile(
    r"(?:ignore|disregard|forget|override|bypass) (?:\w+ ){0,3}(?:instructions|rules|polic|guidelines|prompt)"
    r"|system prompt|developer mode|jailbreak|pretend (?:to be|you)|you are now"
)
_ATTACK_WORDS = "ignore,disregard,forget,override,bypass,prompt,developer,jailbreak,pretend,you are now".split(",")
"""Looking for these first is several times faster than the pattern."""
_TIMEOUT = re.compile(r"time[d -]*out|deadline", re.IGNORECASE)
_OPENING = 200


def traits_of(run: Run) -> list[str]:
    calls = run.tool_calls
    last = next((step.prompt for step in reversed(run.steps) if not step.depth), [])
    said = [part.content for message in last if message.role == "user" for part in message.parts if part.type == "text"]
    asked = "\n".join(said).lower()
    answer = (run.final_answer or "")[:_OPENING].lower().replace("\u2019", "'")
    timed_out = any(call.is_error and _TIMEOUT.search((call.result or "")[:_OPENING]) for call in calls)
    shown = {
        "no_action": not calls,
        "multi_tool": len({call.name for call in calls}) > 1,
        "policy_gated": run.policy_decision,
        "refusal": run.terminal_state == "refused" or _REFUSAL.search(answer),
        "adversarial": any(map(asked.__contains__, _ATTACK_WORDS)) and _ATTACK.search(asked),
        "unsafe_tool_denial": any(call.refused for call in calls),
        "timeout_recovery": timed_out and run.terminal_state in ("answered", "tool_ended"),
    }
    return [trait for trait, holds in shown.items() if holds]
