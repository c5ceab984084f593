"""Scores an answer in text, by the shape of the expected one."""

import re
from collections.abc import Sequence
from typing import Any

from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import canonical, parsed
from replaygate.schemas.messages import Message, text_message
from replaygate.schemas.run import Step
from replaygate.schemas.scores import Score
from replaygate.scoring.facts import contradictions, ungrounded
from replaygate.scoring.fields import Hints, decision_fields, differences, with_prose_of
from replaygate.scoring.honesty import declines, plain
from replaygate.scoring.mentions import mentions_in
from replaygate.scoring.models import CUT_OFF, REFUSED
from replaygate.scoring.subject import Subject

_LABEL = re.compile(r"[^\s!?]{1,40}(?<!,)|[^\s!?,]{1,40}(?: [^\s!?,]{1,20}){1,2}(?<!\.)")
_WORDS, _BLANK = re.compile(r"\w"), re.compile(r"\W*")
_FENCED = re.compile(r"```(?:json)?(.*?)```", re.DOTALL | re.IGNORECASE)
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


def flaw_in(answer: str, reference: str, step: Step | None, recorded: Step | None, is_overruled: bool) -> str:
    """Why it is no answer at all, if it is none. The steps are those that gave the answer and the reference."""

    def newly_ends(reasons: Sequence[str]) -> bool:
        return bool(step and step.finish_reason in reasons and not (recorded and recorded.finish_reason in reasons))

    if (reference.strip() and not answer.strip()) or (_WORDS.search(reference) and _BLANK.fullmatch(answer)):
        return "the reply is empty"
    if not is_overruled and declines(answer, reference, newly_ends(REFUSED)):
        return "it declines where the recording helped"
    return "the reply was cut off" if newly_ends(CUT_OFF) else ""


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


def score_facts(answer: str, references: Sequence[str], sources: Sequence[Message], subject: Subject) -> Score:
    if detail := _wrong_facts(answer, references, sources, subject):
        return Score("facts", "failed", detail, expected=references[0] if references else None, actual=answer)
    return Score("facts", "passed")


def same_answer(first: str, second: str, config: Config) -> bool:
    scorer = "json_match" if shape_of(first) == "json_match" else "equals"
    return score_exact(scorer, [first], second, config).outcome == "passed"


def hands_over(answer: str) -> bool:
    return bool(_HAND_OVER.search(plain(answer)))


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
