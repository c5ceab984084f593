"""Scores one reply against the recorded one, by the shape of the recorded one."""

import re
from collections.abc import Iterable, Iterator

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.messages import Message, Part
from replaygate.schemas.scores import Score
from replaygate.scoring.facts import ungrounded
from replaygate.scoring.fields import decision_fields, fingerprint

_LABEL = re.compile(r"[^\s!?,]{1,40}(?: [^\s!?,]{1,20}){0,2}")
_FENCED = re.compile(r"```(?:json)?\s*(.*?)\s*```", re.DOTALL)


def score_reply(prompt: list[Message], expected: Message, actual: Message, config: Config) -> Iterator[Score]:
    wanted, got = _spelled(expected.calls, config), _spelled(actual.calls, config)
    yield _same("tool_choice", wanted or "an answer", got or ("an answer" if actual.text.strip() else "nothing"))
    writes = [_spelled((c for c in m.calls if config.changes_state(c.name or "")), config) for m in (expected, actual)]
    if any(writes):
        yield _same("effects", *(calls or "no state change" for calls in writes))
    if not wanted and not got:
        yield from _score_answer(prompt, expected, actual.text)


def _score_answer(prompt: list[Message], expected: Message, answer: str) -> Iterator[Score]:
    reference = expected.text.strip()
    if isinstance(value := _json_in(reference), dict | list):
        yield _same("json_match", canonical(decision_fields(value)), canonical(decision_fields(_json_in(answer))))
    elif _LABEL.fullmatch(reference):
        yield _same("equals", _label(reference), _label(answer))
    else:
        if invented := ungrounded(answer, [expected, *prompt]):
            detail = f"{', '.join(invented)}: in neither the prompt nor the recorded answer"
            yield Score("facts", "failed", detail, expected=reference, actual=answer)
        else:
            yield Score("facts", "passed")
        yield Score("meaning", "unscored", "no judge is configured")


def _same(rubric: str, expected: str, actual: str) -> Score:
    if expected == actual:
        return Score(rubric, "passed")
    return Score(rubric, "failed", "differs from the recording", expected=expected, actual=actual)


def _spelled(calls: Iterable[Part], config: Config) -> str:
    return "\n".join(sorted(fingerprint(c.name or "", c.content, config.match_on(c.name or "")) for c in calls))


def _json_in(text: str) -> object:
    return parsed(fenced[1] if (fenced := _FENCED.fullmatch(text.strip())) else text)


def _label(text: str) -> str:
    return " ".join(text.split()).strip(".\"'`*").casefold()
