"""The user's side of a recorded conversation: its turns, and a script from which a model can play that user."""

from collections.abc import Sequence

from msgspec import Struct, field

from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, Step, ToolCall


class Turn(Struct, kw_only=True):
    """A user's message and all that the agent did until the next one. A run may hold several."""

    run: int
    """The position of the run in which it began."""
    request: str
    history: list[Message] = field(default_factory=list)
    """What the main agent was shown before the request, without system messages."""
    steps: list[Step] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    answer: str | None = None


class UserScript(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    goal: str
    facts: list[str] = field(default_factory=list)
    """What the user knows, and tells when asked."""
    stop_when: str = "the goal is reached, or the agent has made clear that it cannot be"
    opening: str | None = None
    """Said in place of the first recorded message. Leave a fact out of it, and the agent has to ask."""


def turns_of(runs: Sequence[Run]) -> list[Turn]:
    turns: list[Turn] = []
    for position, run in enumerate(runs):
        main = [step for step in run.steps if step.depth == 0 and step.prompt]
        history, said = _split(main[0].prompt) if main else ([], "")
        resumes = turns and main and not said
        if not resumes and (request := run.request or said):
            if not said:  # The run began in the middle of the turn.
                history = history[: max((at for at, one in enumerate(history) if one.role == "user"), default=0)]
            turns.append(Turn(run=position, request=request, history=history))
        if not turns:
            continue
        turn_of_step: dict[int | None, Turn] = {None: turns[-1]}
        answer = None
        for step in run.steps:
            if step.depth == 0:
                history, said = _split(step.prompt) if answer else ([], "")
                # A chain of unrelated prompts is one turn; a user replies to an answer that the prompt still holds.
                if said and history and history[-1].text.strip() == answer:
                    turns[-1].answer = answer
                    turns.append(Turn(run=position, request=said, history=history))
                if step.reply:
                    answer = None if step.reply.calls else step.reply.text.strip()
            turns[-1].steps.append(step)
            turn_of_step[step.seq] = turns[-1]
        turns[-1].answer = run.final_answer
        for call in run.tool_calls:
            turn_of_step.get(call.step, turns[-1]).tool_calls.append(call)
    return turns


def _split(prompt: list[Message]) -> tuple[list[Message], str]:
    """The conversation before the user's closing message, and that message's text if there is one."""
    talk = [message for message in prompt if message.role != "system"]
    return (talk[:-1], talk[-1].text) if talk and talk[-1].role == "user" else (talk, "")
