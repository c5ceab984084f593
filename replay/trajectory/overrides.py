"""Applies `--model` and `--prompt` to the requests that an agent sends to its model."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import islice
from typing import Any

from replaygate.replay.prompt_edit import PromptEdit
from replaygate.replay.trajectory.exchanges import provider_of
from replaygate.schemas.case import Case
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import dumps, parsed
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.models import SYSTEM_ROLES

_PROMPTS_TO_COMPARE = 12


def system_prompts(cases: Sequence[Case]) -> tuple[str, ...]:
    """Enough of the recorded ones to show which of their words differ from user to user."""
    openings = (step.prompt[0] for case in cases for run in case.runs for step in run.steps if step.prompt)
    distinct = dict.fromkeys(message for message in openings if message.role == "system")
    return tuple(message.text for message in islice(distinct, _PROMPTS_TO_COMPARE))


class Overrides:
    """For one trial. The model changes in every request, and the prompt in those of the agent that it is for."""

    def __init__(self, candidate: Candidate, recorded_prompts: tuple[str, ...]) -> None:
        self._model, self._prompt, self._recorded = candidate.model, candidate.prompt, recorded_prompts
        self._unused = {name for name, value in (("--model", self._model), ("--prompt", self._prompt)) if value}
        self._first_prompt: str | None = None
        self._has_seen_a_call = False

    def applied(self, path: str, request: bytes) -> bytes | None:
        if self._model is None and self._prompt is None:
            return None
        self._has_seen_a_call = True
        body, speaks = parsed(request.decode(errors="replace")), provider_of(path)
        if self._model is not None:
            provider, _, body["model"] = self._model.partition(":")
            if provider != speaks:
                raise UserError(f"The agent speaks {speaks}'s API; change its client, or the provider in --model.")
            self._unused.discard("--model")
        if self._prompt is not None:
            self._edit_prompt(body, speaks, self._prompt)
        return dumps(body).encode()

    def report(self, trial: Trial, case: Case) -> None:
        """Where the agent's model calls went unseen, it ran as it is, and says nothing about the candidate."""
        unused = sorted(self._unused)
        trial.notes += [f"{option} changed nothing: no model call was seen that it applies to" for option in unused]
        is_missed = unused and not self._has_seen_a_call and any(run.steps for run in case.runs)
        if is_missed and trial.end in ("completed", "blocked"):
            trial.end = "errored"
            trial.detail = (
                f"{' and '.join(unused)} could not be applied, since no model call of the agent was captured; "
                "make that change in the agent's code instead"
            )

    def _edit_prompt(self, body: dict[str, Any], provider: str, new: str) -> None:
        holder, key = body, "system" if provider == "anthropic" else "instructions"
        messages = body.get("messages", body.get("input"))
        if isinstance(messages, list) and messages and messages[0].get("role") in SYSTEM_ROLES:
            holder, key = messages[0], "content"
        content = holder.get(key) or ""
        own = content if isinstance(content, str) else "".join(block.get("text", "") for block in content)
        self._first_prompt = own if self._first_prompt is None else self._first_prompt
        edited = (
            _edited(new, own, (self._first_prompt, *self._recorded)) if own else None if self._first_prompt else new
        )
        if edited is None or edited == own != new:
            return
        self._unused.discard("--prompt")
        if key == "instructions" and "messages" in body:
            body["messages"].insert(0, {"role": "system", "content": edited})
        else:
            holder[key] = edited


@lru_cache(maxsize=256)
def _edited(new: str, own: str, others: tuple[str, ...]) -> str:
    return PromptEdit(new, filter(None, (*others, own))).applied_to(own)
