"""Step mode: sends each recorded prompt again, with one part swapped."""

import asyncio

from msgspec.structs import replace

from replaygate.ingest.reading.run import summarise
from replaygate.ingest.reading.shapes import read_tools
from replaygate.replay.disguise import Disguise
from replaygate.schemas.case import Case
from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import parsed
from replaygate.schemas.messages import Message, text_message
from replaygate.schemas.run import Run, Step, ToolCall
from replaygate.schemas.texts import texts_of, with_texts
from replaygate.schemas.trial import Candidate, Trial
from replaygate.scoring.models import ModelError, Models


class StepReplayer:
    def __init__(self, candidate: Candidate, models: Models) -> None:
        self._candidate, self._models = candidate, models
        self._tools = read_tools(candidate.tools) if candidate.tools is not None else None
        if candidate.tools is not None and self._tools is None:
            raise UserError("--tools holds no tool definitions; give a JSON array of them.")

    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        trial = Trial(case_id=case.id, repeat=repeat, mode="step", runs=[])
        answered = await asyncio.gather(*(self._ask_all(run, trial) for run in disguise.runs))
        changes, trial.identifiers = disguise.hide([text for run in answered for text in texts_of(run)])
        for recorded, run in zip(case.runs, answered, strict=True):
            trial.runs.append(self._with_prompts(with_texts(run, changes), recorded))
        steps = [step for run in trial.runs for step in run.steps]
        trial.simulated_answers = sum(
            call.result is not None and call.step != run.steps[-1].seq
            for run in case.runs
            for call in run.tool_calls
            if run.steps
        )
        if error := next((step.error for step in steps if step.error), None):
            trial.end, trial.detail = "errored", error
        return trial

    async def close(self) -> None:
        """Nothing to release: the models belong to the caller."""

    async def _ask_all(self, run: Run, trial: Trial) -> Run:
        """The replies alone, without prompts, which need no scrubbing."""
        whole = [step for step in run.steps if step.reply and not step.gap]
        trial.notes += ["steps were skipped for want of a whole prompt or a reply"] * (len(run.steps) - len(whole))
        return Run(trace_id=run.trace_id, steps=await asyncio.gather(*(self._ask(step, trial) for step in whole)))

    async def _ask(self, recorded: Step, trial: Trial) -> Step:
        provider = "anthropic" if "anthropic" in (recorded.provider or "") else "openai"
        model = self._candidate.model or f"{provider}:{recorded.model}"
        step = Step(seq=recorded.seq, prompt=[], reply=None, depth=recorded.depth)
        step.provider, _, step.model = model.partition(":")
        parameters = parsed(recorded.parameters or "{}")
        try:
            reply = await self._models.complete(
                model, self._prompt(recorded), self._tools or recorded.tools, parameters
            )
        except ModelError as error:
            return replace(step, error=str(error))
        trial.notes += reply.notes
        step.reply, step.finish_reason, step.latency_ms = reply.message, reply.finish_reason, reply.latency_ms
        step.input_tokens, step.cached_tokens = reply.input_tokens, reply.cached_tokens
        step.output_tokens = reply.output_tokens
        return step

    def _prompt(self, step: Step) -> list[Message]:
        if self._candidate.prompt is None:
            return step.prompt
        rest = step.prompt[1:] if step.prompt[0].role == "system" else step.prompt
        return [text_message("system", self._candidate.prompt), *rest]

    def _with_prompts(self, run: Run, recorded: Run) -> Run:
        for step in run.steps:
            original = recorded.steps[step.seq]
            step.prompt, step.tools, step.agent = (
                self._prompt(original),
                self._tools or original.tools,
                original.agent,
            )
            for asked in step.reply.calls if step.reply else []:
                call = ToolCall(seq=len(run.tool_calls), name=asked.name or "", arguments=asked.content)
                run.tool_calls.append(replace(call, step=step.seq, call_id=asked.id, depth=step.depth))
        summarise(run)
        return run
