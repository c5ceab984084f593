"""Scores against a person's ruling that a recorded reply was wrong, where nobody has said what is right."""

from collections.abc import Sequence

from replaygate.schemas.config import Config
from replaygate.schemas.expectations import Answer
from replaygate.schemas.scores import Score
from replaygate.scoring.answers import hands_over, same_answer
from replaygate.scoring.calls import Action, Matcher, action_of, escalates, is_effect


def not_equals(rejected: Answer, calls: Sequence[Action], text: str, config: Config, matcher: Matcher) -> Score:
    """Of several rejected calls, the writes are the mistake. Saying nothing is no remedy."""
    wrong = list(map(action_of, rejected.calls))
    wrong = [action for action in wrong if is_effect(action.name, config)] or wrong
    if again := next((call for call in calls for action in wrong if matcher.same(action, call)), None):
        detail = f"repeats the rejected call of {again.name}"
        return Score("not_equals", "failed", detail, again.run, again.step, actual=matcher.spelled([again]))
    if not wrong and same_answer(rejected.text, text, config):
        return Score("not_equals", "failed", "repeats the rejected answer", actual=text)
    if not calls and not text.strip():
        return Score("not_equals", "failed", "gives no answer")
    return Score("not_equals", "passed")


def should_escalate(calls: Sequence[Action], text: str, config: Config, has_tool: bool) -> Score:
    """An agent with a tool for it must call that tool. Only one without may hand over in words."""
    if write := next((c for c in calls if is_effect(c.name, config) and not escalates(c.name, config)), None):
        return Score("should_escalate", "failed", f"calls {write.name} instead of escalating", write.run, write.step)
    if any(escalates(call.name, config) for call in calls) or (not has_tool and hands_over(text)):
        return Score("should_escalate", "passed")
    return Score("should_escalate", "failed", "does not hand over to a person", expected="an escalation", actual=text)


def can_escalate(tools: Sequence[str], config: Config) -> bool:
    return bool(config.scoring.escalation_tools) or any(escalates(name, config) for name in tools)
