"""What is being scored, as the checks that need no reference see it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from replaygate.schemas.case import Case
from replaygate.schemas.config import Config
from replaygate.schemas.expectations import Expectations
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Run, ToolCall
from replaygate.schemas.texts import messages_of
from replaygate.schemas.tokens import Identifier
from replaygate.scoring.mentions import Spellings, spellings_of


class Reading(NamedTuple):
    """A reply that the judge may read."""

    run: int
    step: int | None
    conversation: Sequence[Message]
    reply: Message
    references: Sequence[str] = ()
    is_prose: bool = False
    """No assertion settles what it means."""
    follows_failure: bool = False
    rejected: str | None = None
    """An answer that a person has ruled wrong."""


@dataclass
class Subject:
    runs: Sequence[Run]
    config: Config
    identifiers: Sequence[Identifier] = ()
    expect: Expectations = field(default_factory=Expectations)
    case: Case | None = None
    stepwise: bool = False
    """Each step followed the recording's earlier steps, not the candidate's own."""
    readings: list[Reading] = field(default_factory=list)

    @cached_property
    def names(self) -> Message:
        """A model may read a known person's name off an e-mail address or a user id, which tokens hide."""
        known = self.case.identifiers if self.case else self.identifiers
        return text_message("user", " ".join(own.token for own in known if own.kind == "name"))

    @cached_property
    def spellings(self) -> Spellings:
        return spellings_of(self.identifiers)

    @cached_property
    def recorded_messages(self) -> list[Message]:
        return messages_of(*self.case.runs) if self.case else []

    def attempts(self) -> Iterator[tuple[int, ToolCall, list[ToolCall]]]:
        """Each call, with its run's position and the calls finished before it. That list grows: do not keep it."""
        opening = self.case.runs if self.case else self.runs
        before = _calls_in(opening[0].steps[0].prompt) if opening and opening[0].steps else []
        past = self.case.runs if self.case and self.stepwise else self.runs
        for position, (run, history) in enumerate(zip(self.runs, past, strict=False)):
            done = 0
            for index, call in enumerate(run.tool_calls):
                while done < len(history.tool_calls) and (self.stepwise or done < index):
                    earlier = history.tool_calls[done]
                    if None not in (earlier.step, call.step) and (earlier.step or 0) >= (call.step or 0):
                        break
                    before.append(earlier)
                    done += 1
                yield position, call, before
            before += history.tool_calls[done:]


def conversation_of(run: Run, history: Sequence[Message] = ()) -> list[Message]:
    """What led to the run's final answer. Without a recorded prompt, it is pieced together from the calls."""
    last = next((step for step in reversed(run.steps) if step.depth == 0), None)
    shown = list(last.prompt) if last and last.prompt else [*history, text_message("user", run.request or "")]
    results = {part.content for message in shown for part in message.parts if part.type == "tool_result"}
    for call in run.tool_calls:
        if call.seen is not None and not call.retried and call.seen not in results:
            shown.append(Message("assistant", (Part("tool_call", call.arguments, name=call.name),)))
            shown.append(result_message(call))
    return shown + [Message("tool", (Part("tool_result", r.documents, name=r.name),)) for r in run.retrievals]


def last_step(run: Run) -> int | None:
    return run.steps[-1].seq if run.steps else None


def result_message(call: ToolCall) -> Message:
    return Message("tool", (Part("tool_result", call.result or "", name=call.name, is_error=call.is_error),))


def calls_leading_to(run: Run, seq: int | None) -> list[ToolCall]:
    """The calls between the main agent's previous answer and the step `seq`; for None, all."""
    if seq is None or not run.tool_calls:
        return run.tool_calls
    earlier = (step for step in reversed(run.steps[:seq]) if step.depth == 0 and step.reply and not step.reply.calls)
    since = next((step.seq for step in earlier), -1)
    return [call for call in run.tool_calls if call.step is None or since < call.step < seq]


def _calls_in(prompt: Sequence[Message]) -> list[ToolCall]:
    """Those of earlier turns, which only the prompt remembers."""
    calls: list[ToolCall] = []
    by_id = {}
    for part in (part for message in prompt for part in message.parts):
        if part.type == "tool_call":
            calls.append(ToolCall(seq=len(calls), name=part.name or "", arguments=part.content))
            by_id[part.id] = calls[-1]
        elif part.type == "tool_result" and part.id in by_id:
            by_id[part.id].result, by_id[part.id].is_error = part.content, part.is_error
    return calls
