"""The Run: one record for a production trace, a baseline and a candidate's replay."""

from typing import ClassVar, Literal

from msgspec import Struct, field

from replaygate.schemas.messages import Message

Readiness = Literal["replay_ready", "partial", "not_replayable"]


class Step(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    """One model call."""

    TEXTS: ClassVar = ("agent", "parameters", "error")

    seq: int
    prompt: list[Message]
    reply: Message | None
    tools: Message | None = None
    gap: str | None = None
    """Why the prompt is not whole. Such a step is never replayed."""
    span_id: str | None = None
    agent: str | None = None
    depth: int = 0
    """0 for the main agent, 1 for its sub-agents, and so on."""
    provider: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    tools_version: str | None = None
    parameters: str | None = None
    """Sampling settings and response format, as a JSON object with the GenAI names."""
    finish_reason: str | None = None
    error: str | None = None
    retries: int = 0
    start_ns: int = 0
    latency_ms: float | None = None
    input_tokens: int | None = None
    """Includes the cached ones."""
    cached_tokens: int | None = None
    output_tokens: int | None = None


class ToolCall(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    TEXTS: ClassVar = (
        *("name", "arguments", "result", "call_id", "agent", "policy_decision", "error_type"),
        *("given", "shown", "error_fields"),
    )

    seq: int
    name: str
    arguments: str
    result: str | None = None
    """None if it was not recorded."""
    is_error: bool = False
    error_type: str | None = None
    """The class of the exception, where the tool's span names it."""
    refused: bool = False
    """The trace says that the call was denied, so it has no result to record."""
    malformed: bool = False
    """The model wrote something other than a JSON object. `arguments` holds it under `malformed_arguments`."""
    step: int | None = None
    """The `seq` of the step that asked for it."""
    call_id: str | None = None
    span_id: str | None = None
    agent: str | None = None
    depth: int = 0
    policy_decision: str | None = None
    retries: int = 0
    """How many identical calls failed just before this one."""
    latency_ms: float | None = None
    retried: bool = False
    """It failed and the agent's code tried again, so the model never saw it."""
    given: str | None = None
    """The arguments that the function got, if `@tool` recorded the call. It then raised only if it has `error_type`."""
    shown: str | None = None
    """What the model saw, where that is not the `result` that `@tool` recorded."""
    error_fields: str | None = None
    """The exception's plain attributes, as a JSON object."""

    @property
    def seen(self) -> str | None:
        return self.result if self.shown is None else self.shown


class Retrieval(Struct, omit_defaults=True, forbid_unknown_fields=True, gc=False):
    TEXTS: ClassVar = ("name", "query", "documents")

    seq: int
    name: str
    query: str | None
    documents: str
    """A JSON array of objects, each with whichever of `id`, `score` and `content` were recorded."""
    step: int | None = None
    """The `seq` of the last step before it."""
    span_id: str | None = None
    latency_ms: float | None = None


class Run(Struct, omit_defaults=True, forbid_unknown_fields=True):
    TEXTS: ClassVar = (
        "conversation_id",
        "request",
        "final_answer",
        "initial_state",
        "resource",
        "attributes",
    )

    trace_id: str
    conversation_id: str | None = None
    readiness: Readiness = "replay_ready"
    readiness_reason: str = ""
    task: str = ""
    trajectory: str = ""
    """The names of the tools called, in order, joined by ` > `."""
    terminal_state: str = "answered"
    """`answered`, `awaiting_tool`, `tool_ended`, `truncated`, `refused`, `error` or `unknown`."""
    traits: list[str] = field(default_factory=list)
    """Which of `no_action`, `multi_tool`, `policy_gated`, `refusal`, `adversarial`, `unsafe_tool_denial` and
    `timeout_recovery` the run shows."""
    policy_decision: str | None = None
    request: str | None = None
    """The user message that began the run."""
    final_answer: str | None = None
    initial_state: str | None = None
    """JSON of the state that the agent may change, from the attribute `replaygate.initial_state`."""
    agent: str | None = None
    model: str | None = None
    prompt_version: str | None = None
    tools_version: str | None = None
    start_ns: int = 0
    latency_ms: float = 0.0
    model_calls: int = 0
    tool_errors: int = 0
    retries: int = 0
    input_tokens: int | None = None
    cached_tokens: int | None = None
    output_tokens: int | None = None
    resource: str = "{}"
    attributes: str = "{}"
    """The short unclaimed attributes of all its spans as JSON; the outermost span wins."""
    steps: list[Step] = field(default_factory=list)
    tool_calls: list[ToolCall] = field(default_factory=list)
    retrievals: list[Retrieval] = field(default_factory=list)
