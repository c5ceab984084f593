"""Puts a step-mode candidate's prompt and tools in place of the recorded ones. Other agents keep their own."""

from collections.abc import Sequence

from msgspec.structs import replace

from replaygate.ingest.reading.shapes import read_tools
from replaygate.replay.prompt_edit import PromptEdit
from replaygate.replay.prompt_slots import SHARED_IN_A_FAMILY, likeness
from replaygate.schemas.case import Case
from replaygate.schemas.messages import Message, Part, text_message
from replaygate.schemas.run import Step
from replaygate.schemas.trial import Candidate
from replaygate.scoring.models import SYSTEM_ROLES

_MOST_BLOCKS = 8
_ALL_BLOCKS = slice(None)


class Swap:
    """In trajectory mode it changes nothing, since there the agent makes its own requests."""

    def __init__(self, candidate: Candidate, cases: Sequence[Case]) -> None:
        prompt, tools = (candidate.prompt, candidate.tools) if candidate.mode == "step" else (None, None)
        steps = [step for case in cases for run in case.runs for step in run.steps]
        steps.sort(key=lambda step: (step.depth, step.start_ns))
        self._tools = None if tools is None else read_tools(tools)
        self._replaced_tools = _replaced_by(self._tools, steps) if self._tools else set()
        self._blocks, recorded = _edited_blocks(prompt, steps) if prompt is not None else (_ALL_BLOCKS, [])
        self._edit = None if prompt is None else PromptEdit(prompt, recorded)
        self._adds_prompt = not recorded
        self.notes = self._edit.notes if self._edit else []
        self.values = self._edit.values if self._edit else {}

    def applied_to(self, case: Case) -> Case:
        if not (self._edit or self._tools):
            return case
        return replace(case, runs=[replace(run, steps=list(map(self._swapped, run.steps))) for run in case.runs])

    def has_prompt_for(self, step: Step) -> bool:
        return self._edit is not None and (self._adds_prompt or self._edit.reaches(_system_text(step, self._blocks)))

    def has_tools_for(self, step: Step) -> bool:
        return step.tools in self._replaced_tools

    def _swapped(self, step: Step) -> Step:
        prompt = self._edited(step, self._edit) if self._edit and self.has_prompt_for(step) else step.prompt
        return replace(step, prompt=prompt, tools=self._tools if self.has_tools_for(step) else step.tools)

    def _edited(self, step: Step, edit: PromptEdit) -> list[Message]:
        if self._adds_prompt:
            return [text_message("system", edit.applied_to(None)), *step.prompt]
        first, *others = _system_blocks(step)[self._blocks]
        new = Part("text", edit.applied_to(_system_text(step, self._blocks)))
        prompt = list(step.prompt)
        for at, _ in (first, *others):
            parts = enumerate(step.prompt[at].parts)
            kept = tuple(new if (at, n) == first else part for n, part in parts if (at, n) not in others)
            prompt[at] = Message(prompt[at].role, kept)
        return [message for message in prompt if message.parts or message.role not in SYSTEM_ROLES]


def _edited_blocks(new: str, steps: Sequence[Step]) -> tuple[slice, list[str]]:
    """Which of a step's blocks of system text the new prompt stands for, and their text in its agent's steps."""
    most = min(_MOST_BLOCKS, max((len(_system_blocks(step)) for step in steps), default=0))
    choices = [slice(n, n + 1) for n in range(most)] + [_ALL_BLOCKS] * (most > 1)
    if not choices:
        return _ALL_BLOCKS, []
    texts = [[_system_text(step, blocks) for step in steps] for blocks in choices]
    seen = {text: choice for choice, own in reversed(list(enumerate(texts))) for text in own if text}
    closest = max(seen, key=lambda text: likeness(text, new)[::-1], default="")
    if likeness(closest, new)[0] < SHARED_IN_A_FAMILY:
        return choices[0], list(filter(None, texts[0]))
    choice = seen[closest]
    # Agents may share a long preamble, so their names tell them apart better than their words.
    agents = {None, *(step.agent for step, text in zip(steps, texts[choice], strict=True) if text == closest)}
    own = (text for step, text in zip(steps, texts[choice], strict=True) if agents == {None} or step.agent in agents)
    return choices[choice], list(filter(None, own))


def _system_blocks(step: Step) -> list[tuple[int, int]]:
    """The position of each in the prompt, and in its message."""
    messages = ((at, message) for at, message in enumerate(step.prompt) if message.role in SYSTEM_ROLES)
    return [(at, n) for at, message in messages for n, part in enumerate(message.parts) if part.type == "text"]


def _system_text(step: Step, blocks: slice) -> str:
    return "\n\n".join([step.prompt[at].parts[n].content for at, n in _system_blocks(step)[blocks]])


def _replaced_by(tools: Message, steps: Sequence[Step]) -> set[Message | None]:
    """The recorded tool lists that it mostly matches, or else matches best, or else those of the main agent."""
    names = {tool.name for tool in tools.parts}
    recorded = {own: {tool.name for tool in own.parts} for own in {step.tools for step in steps} if own}
    shares = {own: len(names & theirs) / len(names | theirs) for own, theirs in recorded.items()}
    best = max(shares.values(), default=0)
    alike: set[Message | None] = {own for own, share in shares.items() if share >= 0.5 or 0 < share == best}
    return alike or {step.tools for step in steps if step.depth == 0}
