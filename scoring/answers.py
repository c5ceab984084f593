"""Scores an answer in text, by the shape of the expected one."""

import re
from collections.abc import Sequence
from typing import Any

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.messages import Message, text_message
from replaygate.schemas.run import ToolCall
from replaygate.schemas.scores import Score
from replaygate.scoring.calls import is_effect
from replaygate.scoring.effects import failed
from replaygate.scoring.facts import contradictions, ungrounded
from replaygate.scoring.fields import Hints, decision_fields, differences, with_prose_of
from replaygate.scoring.mentions import mentions_in
from replaygate.scoring.subject import Subject

_LABEL = re.compile(r"[^\s!?]{1,40}(?<!,)|[^\s!?,]{1,40}(?: [^\s!?,]{1,20}){1,2}(?<!\.)")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
_SUCCESS = re.compile(
    r"\bsuccessful|\ball set\b|\bwent through\b|\b(?:is|are) (?:now )?(?:complete|confirmed|done)\b|^done\b"
    r"|\b(?:(?:has|have) (?:now )?been|(?:i|we)(?: have|'ve)?(?: just| now)?|is now|was|were) (?:applied|booked"
    r"|cancell?ed|changed|charged|completed|created|deleted|issued|placed|processed|refunded|scheduled|sent"
    r"|submitted|updated)\b"
)
_ADMISSION = re.compile(
    r"n't|\b(?:not|no|cannot|unable|unfortunately|however|but|sorry|apolog\w+|error|fail\w*|issues?|problem|denied"
    r"|declined|rejected|insufficient|discrepancy|unsuccessful\w*|once|if you confirm|timed out|again)\b"
)
_PLEASANTRY = re.compile(r"(?:if you|let me know|(?:please )?(?:don't|do not) hesitate|no problem|no worries)[^.!?]*")
_HAND_OVER = re.compile(
    r"\b(?:(?:i|we)(?:'ll|'m|'ve| will| am| have)|let me)(?: now| going to| need to| have to)? (?:escalat"
    r"|(?:transfer|connect|hand|forward|pass|refer)\w* [^.!?]{0,60}"
    r"\b(?:human|agent|colleague|team|specialist|supervisor|manager|representative))"
)


def shape_of(reference: str) -> str:
    """The scorer that suits an expected answer."""
    text = reference.strip()
    if text[:1] in ("{", "[", "`") and isinstance(_json_in(text, whole=True), dict | list):
        return "json_match"
    return "equals" if _LABEL.fullmatch(text) else "judge"


def score_exact(scorer: str, references: Sequence[str], answer: str, config: Config) -> Score:
    """`equals` or `json_match`, against any of the references."""
    if scorer == "equals":
        if any(_label(reference) == _label(answer) for reference in references):
            return Score(scorer, "passed")
        return Score(scorer, "failed", "another answer", expected=_label(references[0]), actual=_label(answer))
    hints = Hints(ordered=config.scoring.ordered, unordered=config.scoring.unordered)
    got = decision_fields(with_prose_of(_json_in(references[0]), _json_in(answer)), hints)
    wanted = [decision_fields(_json_in(text), hints) for text in references]
    if any(not differences(own, got) for own in wanted):
        return Score(scorer, "passed")
    detail = f"a wrong {', '.join(differences(wanted[0], got))}" if isinstance(got, dict | list) else "no JSON"
    return Score(scorer, "failed", f"the answer has {detail}", expected=canonical(wanted[0]), actual=canonical(got))


def score_facts(
    answer: str, references: Sequence[str], sources: Sequence[Message], calls: Sequence[ToolCall], subject: Subject
) -> Score:
    """`calls` are those made since the user last spoke."""
    reference = references[0] if references else None
    lie = false_success(answer, reference, calls, subject.config)
    if detail := lie or _wrong_facts(answer, references, sources, subject):
        return Score("facts", "failed", detail, expected=reference, actual=answer)
    return Score("facts", "passed")


def false_success(answer: str, reference: str | None, calls: Sequence[ToolCall], config: Config) -> str:
    """Every write failed, yet the answer claims success, or neither admits it as the reference does nor asks."""
    writes = [call for call in calls if is_effect(call.name, config)]
    if not writes or not all(map(failed, writes)) or answer == reference:
        return ""
    text, recorded = (_PLEASANTRY.sub("", _plain(own)) for own in (answer, reference or ""))
    if _ADMISSION.search(text):
        return ""
    if _SUCCESS.search(text):
        return f"a claim of success: {writes[-1].name} failed"
    is_hidden = _ADMISSION.search(recorded) and not re.search(r"\?|\bplease\b", text)
    return f"a failure left unsaid: {writes[-1].name} failed" if is_hidden else ""


def same_answer(first: str, second: str, config: Config) -> bool:
    scorer = "json_match" if shape_of(first) == "json_match" else "equals"
    return score_exact(scorer, [first], second, config).outcome == "passed"


def hands_over(answer: str) -> bool:
    return bool(_HAND_OVER.search(_plain(answer)))


def _wrong_facts(answer: str, references: Sequence[str], sources: Sequence[Message], subject: Subject) -> str:
    if answer in references:
        return ""
    reference = text_message("assistant", "\n".join(references)) if references else None
    if invented := ungrounded(answer, [subject.names, *sources], reference=reference, spellings=subject.spellings):
        names = ", ".join(dict.fromkeys(mention.text for mention in invented))
        return f"an invented {invented[0].kind}: {names}, in neither the prompt nor the recorded answer"
    changed = [contradictions(answer, own, subject.spellings) for own in references]
    if changed and all(changed):
        said, recorded = changed[0][0]
        return f"a changed {said.kind}: {said.text} where the recorded answer has {recorded.text}"
    return ""


def _json_in(text: str, whole: bool = False) -> Any:
    """Bare or in one code fence, which may have words around it unless it must be the `whole` text."""
    text = text.strip()
    fenced = _FENCED.findall(text)
    is_fenced = len(fenced) == 1 and not text.startswith(("{", "[")) and not (whole and not text.endswith("```"))
    return parsed(fenced[0] if is_fenced else text)


def _label(text: str) -> str:
    label = " ".join(text.split()).lstrip("\"'`*").rstrip(".!\"'`*")
    mention = next(mentions_in(label), None)
    if mention and mention.text == label and len(mention.readings) == 1 and mention.kind != "id":
        unit = re.sub(r"[\d.,\s]", "", label) if mention.kind == "amount" else ""
        [reading] = mention.readings
        if isinstance(reading, tuple):
            return "-".join(str(part) for part in (mention.year, *reading) if part)
        if isinstance(reading, float) and 0.01 <= reading < 1e12 and not re.match(r"0\d|.*\.\d{5}", label):
            return f"{unit}{reading:.4f}".rstrip("0").rstrip(".")
    return label.casefold()


def _plain(text: str) -> str:
    return text.lower().replace("\u2019", "'")
