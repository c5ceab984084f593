"""Step mode: sends each prompt of a case again, and takes the candidate's reply."""

import asyncio
import re

import msgspec
from msgspec.structs import replace

from replaygate.ingest.reading.run import summarise
from replaygate.replay.cache import Cache, key_of
from replaygate.replay.disguise import Disguise
from replaygate.replay.providers.wire import flaw_of
from replaygate.schemas.case import Case
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.texts import rewritten, texts_of, with_texts
from replaygate.schemas.tokens import Identifier, tokens_in
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.models import ModelError, Models

# A server may quote the request in part, and half a value would get past the scrubber.
_CLIPPED = re.compile(r"(?<!\S)\S*?(?:\.\.\.|…)\S*")


class Answer(msgspec.Struct):
    """The candidate's reply to one recorded step, as the cache keeps it: scrubbed, and without the prompt."""

    step: Step
    notes: list[str]
    identifiers: list[Identifier]


class StepReplayer:
    """Replies are reused from `cache` only within `cache_scope`, and only for the same repeat of the same step."""

    def __init__(self, candidate: Candidate, models: Models, cache: Cache, cache_scope: str | None) -> None:
        self._candidate, self._models, self._cache, self._scope = candidate, models, cache, cache_scope

    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        trial = Trial(case_id=case.id, repeat=repeat, mode="step", runs=[])
        trial.runs = await asyncio.gather(*(self._replay_run(run, trial, disguise) for run in case.runs))
        steps = [step for run in trial.runs for step in run.steps]
        shown = {message for step in steps for message in step.prompt}
        trial.simulated_answers = sum(part.type == "tool_result" for message in shown for part in message.parts)
        if error := next((step.error for step in steps if step.error), None):
            trial.end, trial.detail = "errored", error
        elif not steps:
            trial.end, trial.detail = "stopped", "no step can be sent"
        return trial

    async def close(self) -> None:
        """Nothing to release: the models and the cache belong to the caller."""

    async def _replay_run(self, recorded: Run, trial: Trial, disguise: Disguise) -> Run:
        skipped = list(map(why_skipped, recorded.steps))
        trial.notes += [f"steps were skipped: {cause}" for cause in skipped if cause]
        requests = [replace(s, reply=None) for s, cause in zip(recorded.steps, skipped, strict=True) if not cause]
        shown = rewritten(Run(trace_id=recorded.trace_id, steps=requests), disguise.show).steps
        keys = [self._key(trial, recorded, request) for request in requests]
        answers = await asyncio.gather(
            *(self._answer(*pair, trial, disguise) for pair in zip(shown, keys, strict=True))
        )

        run = Run(trace_id=recorded.trace_id)
        for request, answer in zip(requests, answers, strict=True):
            step = replace(answer.step, prompt=request.prompt, tools=request.tools, agent=request.agent)
            run.steps.append(step)
            trial.notes += answer.notes
            trial.identifiers += answer.identifiers
            for asked in step.reply.calls if step.reply else []:
                call = ToolCall(seq=len(run.tool_calls), name=asked.name or "", arguments=asked.content)
                run.tool_calls.append(replace(call, step=step.seq, call_id=asked.id, depth=step.depth))
        summarise(run)
        return run

    def _key(self, trial: Trial, run: Run, request: Step) -> str:
        if self._scope is None:
            return ""
        sent = model_for(self._candidate, request), request.prompt, request.tools, request.parameters
        return key_of(run.trace_id, request.seq, trial.repeat, self._candidate.rehydrate, sent)

    async def _answer(self, request: Step, key: str, trial: Trial, disguise: Disguise) -> Answer:
        if self._scope and (cached := self._cache.get(self._scope, key)):
            trial.cache_hits += 1
            return msgspec.convert(cached, Answer)
        step, notes = await self._ask(request)
        said = Run(trace_id="", steps=[step])
        changes, found = disguise.hide(texts_of(said))
        tokens = tokens_in("".join(changes.values()))
        answer = Answer(with_texts(said, changes).steps[0], notes, [i for i in found if i.token in tokens])
        if self._scope and not step.error:
            self._cache.put(self._scope, key, answer)
        return answer

    async def _ask(self, request: Step) -> tuple[Step, list[str]]:
        model = model_for(self._candidate, request)
        step = Step(seq=request.seq, prompt=[], reply=None, depth=request.depth)
        step.provider, _, step.model = model.partition(":")
        try:
            reply = await self._models.complete(
                model, request.prompt, request.tools, parsed(request.parameters or "{}")
            )
        except ModelError as error:
            return replace(step, error=_CLIPPED.sub("…", str(error))), []
        step.reply, step.finish_reason, step.latency_ms = reply.message, reply.finish_reason, reply.latency_ms
        step.input_tokens, step.cached_tokens = reply.input_tokens, reply.cached_tokens
        step.output_tokens = reply.output_tokens
        return step, reply.notes


def model_for(candidate: Candidate, recorded: Step) -> str:
    provider = "anthropic" if "anthropic" in (recorded.provider or "").lower() else "openai"
    return candidate.model or f"{provider}:{recorded.model}"


def why_skipped(step: Step) -> str | None:
    if step.gap:
        return "their prompt was not recorded whole"
    return flaw_of(step.prompt) if step.reply else "their reply was not recorded"


def unsendable(case: Case) -> set[tuple[int, int]]:
    """The run's position and the `seq` of each decision that step mode cannot test. A failed request made none."""
    steps = ((position, step) for position, run in enumerate(case.runs) for step in run.steps)
    return {(position, step.seq) for position, step in steps if not step.error and why_skipped(step)}
