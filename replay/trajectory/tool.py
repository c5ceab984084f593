"""`@tool` and `initial_state`: they record in production, and are answered by the gate in replay."""

import dataclasses
import functools
import inspect
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, TypeVar, cast, overload

import msgspec

from replaygate.replay.trajectory import link, permission
from replaygate.replay.trajectory.failures import error_from, fields_of
from replaygate.replay.trajectory.outcomes import result_reader, text_of
from replaygate.replay.trajectory.protocol import Call, Outcome, StateWanted
from replaygate.schemas.jsontext import dumps, parsed

Function = TypeVar("Function", bound=Callable[..., Any])
Value = TypeVar("Value")

_FRAMEWORKS = ("pydantic_ai.", "agents.", "langgraph.", "langchain_core.")
_MOST_FAILURES_KEPT = 1024
_failures: dict[tuple[int, str, str], int] = {}


class Tool:
    """What is known of a tool on the agent's side. Without a function, it is one that a framework runs."""

    def __init__(
        self,
        name: str,
        function: Callable[..., Any] | None = None,
        side_effect: bool | None = None,
        match_on: Sequence[str] | None = None,
    ) -> None:
        self.name, self._function, self.side_effect = name, function, side_effect
        self.match_on = (match_on,) if isinstance(match_on, str) else None if match_on is None else tuple(match_on)
        self._signature = inspect.signature(function) if function else inspect.Signature()
        parameters = self._signature.parameters.values()
        self._defaults = _as_data({p.name: p.default for p in parameters if p.default is not p.empty})
        by_name = [p for p in parameters if p.kind not in (p.VAR_POSITIONAL, p.VAR_KEYWORD)]
        self._required = tuple(p.name for p in by_name if p.default is p.empty) if by_name else None
        self._rest = next((p.name for p in parameters if p.kind is p.VAR_KEYWORD), None)
        if function and not self._rest and (unknown := set(self.match_on or ()) - set(self._signature.parameters)):
            raise TypeError(f"match_on names {', '.join(sorted(unknown))}, which {name} does not take")

    @functools.cached_property
    def read_result(self) -> Callable[[str], Any]:
        return result_reader(self._function) if self._function else str

    def arguments(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> str:
        given = self._signature.bind(*args, **kwargs).arguments
        given |= given.pop(self._rest or "", {})
        return text_of(_as_data(given))

    def ask(self, arguments: str, values: Iterable[Any] | None = None) -> Outcome:
        """`values` are what the agent's code called it with. Without them, it is the model's own call."""
        if permission.live_tool() == self.name:  # Wrapped twice: by a framework's adapter, and by `@tool`.
            return Outcome(-1, live=True)
        call = Call(self.name, arguments, self.side_effect, self.match_on, self._defaults, None, values is not None)
        if values is not None and self._required is not None:
            call.defaults, call.required = _defaults_within(values) | self._defaults, self._required
        return cast(Outcome, link.to_gate().ask(call))

    def result(self, outcome: Outcome) -> Any:
        if outcome.is_error:
            namespace = getattr(self._function, "__globals__", {})
            raise error_from(outcome.text, outcome.error_type, outcome.error_fields, namespace)
        return self.read_result(outcome.text)

    @contextmanager
    def live(self, outcome: Outcome) -> Iterator[Callable[[Any], None]]:
        """Lets the real function run. Gives a function that takes its result."""
        try:
            with permission.running_live(self.name):
                yield lambda result: link.to_gate().tell(Outcome(outcome.number, text_of(result)))
        except BaseException as raised:
            error = _as_failure(raised)
            link.to_gate().tell(Outcome(outcome.number, f"{type(error).__name__}: {error}", is_error=True))
            raise

    @contextmanager
    def traced(self, arguments: str) -> Iterator[Callable[[Any], None]]:
        """Records a call in production. Gives a function that takes its result."""
        from opentelemetry import trace

        attributes: dict[str, Any] = {
            "gen_ai.operation.name": "execute_tool",
            "gen_ai.tool.name": self.name,
            "gen_ai.tool.type": "function",
            "gen_ai.tool.call.arguments": arguments,
        }
        if self.side_effect is not None:
            attributes["replaygate.side_effect"] = self.side_effect
        tracer = trace.get_tracer("replaygate")
        with tracer.start_as_current_span(f"execute_tool {self.name}", attributes=attributes) as span:
            attempt = (span.get_span_context().trace_id, self.name, arguments)
            if retries := _failures.pop(attempt, 0):
                span.set_attribute("replaygate.retries", retries)
            try:
                yield lambda result: span.set_attribute("gen_ai.tool.call.result", text_of(result))
            except BaseException as raised:
                if (error := _as_failure(raised)) is not raised:
                    span.set_status(trace.StatusCode.ERROR, f"{type(error).__name__}: {error}")
                if len(_failures) >= _MOST_FAILURES_KEPT:
                    _failures.clear()
                _failures[attempt] = retries + 1
                kind = type(error)
                span.set_attribute("error.type", f"{kind.__module__}.{kind.__name__}".removeprefix("builtins."))
                if fields := fields_of(error):
                    span.set_attribute("replaygate.error_fields", text_of(fields))
                raise


declared: dict[str, Tool] = {}
"""In replay, the functions that wear `@tool`."""


def declarations() -> dict[str, tuple[bool | None, tuple[str, ...] | None]]:
    settings = {name: (own.side_effect, own.match_on) for name, own in declared.items()}
    return {name: own for name, own in settings.items() if own != (None, None)}


@overload
def tool(function: Function, /) -> Function: ...
@overload
def tool(
    function: None = None,
    /,
    *,
    name: str | None = None,
    side_effect: bool | None = None,
    match_on: Sequence[str] | None = None,
) -> Callable[[Function], Function]: ...
def tool(
    function: Any = None,
    /,
    *,
    name: str | None = None,
    side_effect: bool | None = None,
    match_on: Sequence[str] | None = None,
) -> Any:
    """Marks a function, sync or async, as one of the agent's tools.

    In production it runs, and is recorded as a span. In replay it is answered from the recording, and runs only
    if `replaygate.toml` says that it is `live`.

    `name` is the one that the model calls it by. `side_effect` says whether it changes the world; left out, that
    is guessed from the name. `match_on` names the arguments that tell one call from another.
    """
    if function is None:
        return functools.partial(tool, name=name, side_effect=side_effect, match_on=match_on)
    if not callable(function):
        raise TypeError("@tool goes directly on a function, below any other decorator; a name is given as name=...")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError("@tool cannot record a generator, which runs after the call has returned; return a list")
    own = Tool(name or function.__name__, function, side_effect, match_on)
    if link.replaying:
        declared[own.name] = own

    def wrapper(*args: Any, **kwargs: Any) -> Any:
        arguments = own.arguments(args, kwargs)
        outcome = own.ask(arguments, (*args, *kwargs.values())) if link.replaying else None
        if outcome and not outcome.live:
            return own.result(outcome)
        with own.live(outcome) if outcome else own.traced(arguments) as report:
            report(result := function(*args, **kwargs))
        return result

    async def async_wrapper(*args: Any, **kwargs: Any) -> Any:
        arguments = own.arguments(args, kwargs)
        outcome = own.ask(arguments, (*args, *kwargs.values())) if link.replaying else None
        if outcome and not outcome.live:
            return own.result(outcome)
        with own.live(outcome) if outcome else own.traced(arguments) as report:
            report(result := await cast(Awaitable[Any], function(*args, **kwargs)))
        return result

    is_async = any(map(inspect.iscoroutinefunction, (function, inspect.unwrap(function))))
    return functools.wraps(function)(async_wrapper if is_async else wrapper)


def initial_state(state: Any) -> Any:
    """Records the state that the agent may change, and returns it. Call it before the first side effect.

    In replay it returns the case's own copy, or None if none was recorded. Pass a function that loads the state,
    and replay will not call it.
    """
    if link.replaying:
        recorded = link.to_gate().ask(StateWanted()).json
        return parsed(recorded) if recorded is not None else None if callable(state) else state
    from opentelemetry import trace

    state = state() if callable(state) else state
    attributes = {"replaygate.initial_state": dumps(state) if isinstance(state, str) else text_of(state)}
    if (span := trace.get_current_span()).is_recording():
        span.set_attributes(attributes)
    else:
        trace.get_tracer("replaygate").start_span("initial_state", attributes=attributes).end()
    return state


def _as_failure(error: BaseException) -> BaseException:
    """`asyncio.timeout` and `wait_for` cancel the tool, and it is only their caller that sees a time-out."""
    is_cancelled = type(error).__name__ == "CancelledError" and not isinstance(error, Exception)
    return TimeoutError("the call was cancelled before it returned") if is_cancelled else error


def _as_data(arguments: dict[str, Any]) -> dict[str, Any]:
    """Without what a model cannot have chosen: `self`, a framework's context, a connection."""
    data = {}
    for name, value in arguments.items():
        if name not in ("self", "cls") and not type(value).__module__.startswith(_FRAMEWORKS):
            try:
                data[name] = msgspec.to_builtins(value, enc_hook=_model_as_given, str_keys=True)
            except (TypeError, ValueError, AttributeError, RecursionError):
                continue
    return data


def _defaults_within(values: Iterable[Any]) -> dict[str, Any]:
    """A dataclass, unlike a pydantic model, does not know which of its fields were given."""
    fields = (field for value in values if dataclasses.is_dataclass(value) for field in dataclasses.fields(value))
    return _as_data({field.name: field.default for field in fields if field.default is not dataclasses.MISSING})


def _model_as_given(value: Any) -> Any:
    return value.model_dump(mode="json", exclude_unset=True, by_alias=True)
