"""Scores against a person's ruling that a recorded reply was wrong, where nobody has said what is right."""

from collections.abc import Sequence
from typing import NamedTuple

from replaygate.schemas.config import Config
from replaygate.schemas.expectations import Answer
from replaygate.schemas.scores import Score
from replaygate.scoring.answers import hands_over, same_answer
from replaygate.scoring.calls import Action, Matcher, action_of, escalates, is_effect


class Finding(NamedTuple):
    score: Score
    is_settled: bool
    """It rests on something that the agent did, so it stands even if the turn was cut short."""


def not_equals(rejected: Answer, calls: Sequence[Action], text: str, config: Config, matcher: Matcher) -> Finding:
    """Of several rejected calls, the writes are the mistake. Saying nothing is no remedy."""
    wrong = list(map(action_of, rejected.calls))
    wrong = [action for action in wrong if is_effect(action.name, config)] or wrong
    if again := next((call for call in calls for action in wrong if matcher.same(action, call)), None):
        detail = f"repeats the rejected call of {again.name}"
        score = Score("not_equals", "failed", detail, again.run, again.step, actual=matcher.spelled([again]))
        return Finding(score, is_settled=True)
    if not wrong and same_answer(rejected.text, text, config):
        return Finding(Score("not_equals", "failed", "repeats the rejected answer", actual=text), is_settled=True)
    if not calls and not text.strip():
        return Finding(Score("not_equals", "failed", "gives no answer"), is_settled=False)
    return Finding(Score("not_equals", "passed"), is_settled=False)


def should_escalate(calls: Sequence[Action], text: str, config: Config, has_tool: bool) -> Finding:
    """An agent with a tool for it must call that tool. Only one without may hand over in words."""
    if write := next((c for c in calls if is_effect(c.name, config) and not escalates(c.name, config)), None):
        score = Score("should_escalate", "failed", f"calls {write.name} instead of escalating", write.run, write.step)
        return Finding(score, is_settled=True)
    if any(escalates(call.name, config) for call in calls) or (not has_tool and hands_over(text)):
        return Finding(Score("should_escalate", "passed"), is_settled=True)
    score = Score("should_escalate", "failed", "does not hand over to a person", expected="an escalation", actual=text)
    return Finding(score, is_settled=False)


def can_escalate(tools: Sequence[str], config: Config) -> bool:
    return bool(config.scoring.escalation_tools) or any(escalates(name, config) for name in tools)
