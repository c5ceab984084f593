"""What the agent's process and the gate say to each other. The agent's side decides nothing: it asks."""

import struct
from typing import Any, Literal

from msgspec import Struct, field, msgpack

LENGTH = struct.Struct("!I")
ORDER = struct.Struct("!?II")
"""From the gate to the template process: start or kill, the trial's number, and the length of a list of modules."""
REPLAYING = "REPLAYGATE_REPLAYING"
"""Set in the environment of everything that a replay starts."""
GRACE = 2.0
"""Seconds for work that the agent left running, and for the first trial to show which libraries it imports late."""
Leftover = Literal["work", "loop"]


class Setup(Struct):
    agent: str
    allow_hosts: tuple[str, ...]
    allow_programs: tuple[str, ...]
    import_first: bool
    """Import the agent once, before forking; otherwise each trial imports it."""


class Event(Struct, tag=True, array_like=True):
    pass


class Ready(Event):
    forkable: bool = True
    problem: str = ""
    tools: dict[str, tuple[bool | None, tuple[str, ...] | None]] = field(default_factory=dict)
    """After the import, each `side_effect` and `match_on`: they also decide about a call that is never made."""


class Call(Event):
    """Answered by `Outcome`."""

    name: str
    arguments: str
    side_effect: bool | None = None
    match_on: tuple[str, ...] | None = None
    defaults: dict[str, Any] = field(default_factory=dict)
    required: tuple[str, ...] | None = None
    """The function's parameters without a default. None if the arguments are the model's own."""
    by_code: bool = False
    """The agent's code gets the outcome. Otherwise it goes straight to the model."""


class Outcome(Event):
    """A tool's result. From the agent's side, that of a live tool."""

    number: int
    text: str = ""
    is_error: bool = False
    error_type: str | None = None
    live: bool = False
    """There is no result yet: run the tool, and report what came of it."""
    error_fields: str | None = None


class ModelRequest(Event):
    """Answered by `Send`."""

    path: str
    """The URL without its query."""
    body: bytes


class Send(Event):
    number: int
    body: bytes | None = None
    """In place of the agent's own."""
    reply: bytes | None = None
    """From the cache: send nothing."""

    @property
    def reply_headers(self) -> dict[str, str]:
        is_whole = (self.reply or b"").lstrip().startswith(b"{")
        return {"content-type": "application/json" if is_whole else "text/event-stream"}


class ModelResponse(Event):
    """Answered by `Proceed`."""

    number: int
    status: int
    """0 if no response came; the body then says why."""
    body: bytes
    wrapped: list[str] | None = None
    """The tools that are intercepted. None if any may be."""


class Proceed(Event):
    pass


class Reset(Event):
    """After a trial. Answered by `Ready` if it left nothing behind; otherwise the process ends."""


class StateWanted(Event):
    """Answered by `State`."""


class State(Event):
    json: str | None


class Telemetry(Event):
    """An OTLP request from the agent's own instrumentation."""

    otlp: bytes


class Imported(Event):
    modules: list[str]


class Refused(Event):
    what: str


class Acting(Event):
    """Answered by `Proceed`, unless one of the functions is a side effect."""

    deed: str
    functions: list[str]
    """The user's own that are running. One that wears `@tool` would not be."""


class Crashed(Event):
    why: str
    lacks_recording: bool = False
    """It read an attribute that a replayed exception does not have."""


class Speak(Event):
    """Answered by `Answer`, after any number of other events."""

    messages: list[dict[str, Any]]


class Answer(Event):
    """Answered by `Speak` or, to end the conversation, by `Proceed` or `Reset`."""

    text: str
    busy: bool = False
    """Threads or tasks are still running."""


class Drained(Event):
    """The last word after `Proceed` has ended the conversation."""

    left: Leftover | None


Anything = (
    Ready | Call | Outcome | ModelRequest | Send | ModelResponse | Proceed | Reset | StateWanted | State
    | Telemetry | Imported | Refused | Acting | Crashed | Speak | Answer | Drained
)  # fmt: skip
decode = msgpack.Decoder(Anything).decode
_encode = msgpack.Encoder().encode


def frame(event: Event) -> bytes:
    body = _encode(event)
    return LENGTH.pack(len(body)) + body
