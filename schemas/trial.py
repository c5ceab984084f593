"""A candidate, and what it did when a case was replayed."""

from typing import Literal, TypedDict

from msgspec import Struct, field

from replaygate.schemas.run import Run
from replaygate.schemas.tokens import Identifier

Mode = Literal["step", "trajectory"]
End = Literal["completed", "blocked", "stopped", "diverged", "crashed", "errored"]


class Candidate(Struct, frozen=True, kw_only=True):
    """What is under test. In step mode, a part that is None stays as it was recorded."""

    mode: Mode = "step"
    model: str | None = None
    """`PROVIDER:NAME`."""
    prompt: str | None = None
    """The system prompt's text."""
    tools: str | None = None
    """Tool definitions, as JSON."""
    agent: str | None = None
    """`MODULE:FUNCTION`."""
    command: str | None = None
    """A command line that starts an agent whose tools are served over MCP."""
    directory: str = "."
    """Where the module is found and the command starts."""
    rehydrate: bool = False


class Declaration(TypedDict, total=False):
    side_effect: bool
    match_on: tuple[str, ...]


class Trial(Struct, kw_only=True):
    """One replay of one case. It holds tokens, never values."""

    case_id: str
    repeat: int
    mode: Mode
    runs: list[Run]
    """In step mode, one for each recorded run, with the `seq` and prompt of each recorded step that was sent.
    In trajectory mode, one for each recorded user turn that was played."""
    end: End = "completed"
    """`blocked` at a side effect, `stopped` for want of a recording, `diverged` from the recorded user's turns,
    `crashed` through the agent's own fault, `errored` through ours or the provider's."""
    detail: str = ""
    met_guard: bool = False
    """It crashed because the guard stopped what nothing intercepts. The set-up is at fault, so this is no reference."""
    simulated_answers: int = 0
    refused_side_effects: int = 0
    cache_hits: int = 0
    final_state: str | None = None
    """JSON of the case's initial state after its simulated side effects."""
    expected_state: str | None = None
    """The same after the recorded side effects."""
    declared: dict[str, Declaration] = field(default_factory=dict)
    """What the agent's own code says of its tools, where the configuration leaves it open."""
    simulated_turns: int = 0
    """Questions of the candidate that the simulated user answered."""
    identifiers: list[Identifier] = field(default_factory=list)
    """Tokens that the case does not hold."""
    notes: list[str] = field(default_factory=list)
    """Where the replay departed from the recording. The receipt counts each."""
