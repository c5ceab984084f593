"""The gate's side of one trial: answers what the agent asks, and ends the trial when it must end."""

import asyncio
from collections.abc import Container

from replaygate.replay.trajectory import protocol
from replaygate.replay.trajectory.exchanges import Exchange
from replaygate.replay.trajectory.model_calls import ModelCalls
from replaygate.replay.trajectory.take import Take
from replaygate.replay.trajectory.toolbox import Ended, Guarded, Toolbox
from replaygate.schemas.config import Config
from replaygate.schemas.jsontext import dumps


class Playback:
    def __init__(self, toolbox: Toolbox, config: Config, models: ModelCalls, known_tools: Container[str]) -> None:
        self.toolbox, self._config, self._models, self._known_tools = toolbox, config, models, known_tools
        self._loop = asyncio.get_running_loop()
        self._answer: asyncio.Future[protocol.Answer] = self._loop.create_future()
        self._failure: Exception | None = None
        self._asked_for: set[str] = set()
        self._deadline = self._loop.time() + config.trajectory.timeout
        self._timer: asyncio.TimerHandle | None = None
        self._is_awaited = False
        self.take = Take(toolbox.calls)
        """What the agent has done in the present user turn."""
        self.left: protocol.Leftover | None = "work"
        """What still ran after the agent had wound down. A process that did not say so had work left."""

    def allow(self, seconds: float) -> None:
        """Until the agent next does something."""
        self._deadline = self._loop.time() + seconds

    def next_turn(self) -> None:
        self.take = Take(self.toolbox.calls)

    def hear(self, event: protocol.Event) -> protocol.Event | None:
        """The reply, if one is due. Once the trial has ended there is none, so the agent waits until it is killed."""
        if self._failure:
            return None
        try:
            return self._reply(event)
        except Exception as failure:
            self.fail(failure)
            return None
        finally:
            self.allow(self._patience())

    def fail(self, failure: Exception) -> None:
        self._failure = self._failure or failure
        if not self._answer.done():
            self._answer.set_result(protocol.Answer(""))

    def crash(self, why: str) -> None:
        self.fail(self._outage() or Ended("crashed", why))

    def raise_if_ended(self) -> None:
        if self._failure:
            raise self._failure

    async def answer(self) -> protocol.Answer:
        """Waits for the agent's next answer. Raises `Ended` if none will come."""
        if not self._timer:
            self._watch()
        self._is_awaited = True
        try:
            answer = await self._answer
        finally:
            self._is_awaited = False
        self.raise_if_ended()
        self._answer = self._loop.create_future()
        self.allow(self._patience())
        # An apology for an outage is not the candidate's answer.
        if outage := self._outage():
            raise outage
        return answer

    def close(self) -> None:
        if self._timer:
            self._timer.cancel()

    def _watch(self) -> None:
        """One timer serves many turns."""
        left = self._deadline - self._loop.time()
        self._timer = self._loop.call_later(min(left, self._config.trajectory.timeout), self._check_deadline)

    def _check_deadline(self) -> None:
        if not self._is_awaited or self._answer.done():
            self._timer = None
        elif self._loop.time() < self._deadline:
            self._watch()
        elif self._models.in_flight:
            self.fail(Ended("errored", f"the model did not answer in {self._patience():g} s"))
        else:
            self.crash(f"the agent hung: it did nothing for {self._patience():g} s ([trajectory] timeout)")

    def _patience(self) -> float:
        return max(self._config.trajectory.timeout, self._config.replay.timeout if self._models.in_flight else 0)

    def _outage(self) -> Ended | None:
        failure = self.take.exchanges[-1].provider_failure if self.take.exchanges else None
        return Ended("errored", failure) if failure else None

    def _reply(self, event: protocol.Event) -> protocol.Event | None:
        match event:
            case protocol.Call():
                self._within_limit(len(self.take.calls), "tool")
                if (outcome := self.toolbox.answer(event, self.take.asked_of)).live:
                    self._models.replies = None
                return outcome
            case protocol.Answer():
                self._answer.set_result(event)
            case protocol.Outcome():
                self.toolbox.report(event)
            case protocol.ModelRequest():
                self._within_limit(len(self.take.exchanges) + len(self._models.in_flight), "model")
                return self._models.begin(event)
            case protocol.ModelResponse():
                exchange = self._models.finish(event)
                self.take.exchanges.append(exchange)
                self._check_wrapped(exchange, event.wrapped)
                return protocol.Proceed()
            case protocol.StateWanted():
                return protocol.State(None if self.toolbox.state is None else dumps(self.toolbox.state))
            case protocol.Telemetry():
                self.take.telemetry.append(event.otlp)
            case protocol.Refused():
                raise Guarded(f"replay refused {event.what}")
            case protocol.Acting():
                for name in event.functions:
                    if name in self._known_tools or name in self._asked_for:
                        self._refuse_side_effect(name, f"replay refused to let it {event.deed}")
                return protocol.Proceed()
            case protocol.Drained():
                self.left = "work" if self._models.in_flight else event.left
            case protocol.Ready():
                for name, (side_effect, match_on) in event.tools.items():
                    self.toolbox.declare(name, side_effect, match_on)
            case protocol.Crashed(lacks_recording=True):
                raise Ended("stopped", f"a tool's failure was recorded without what its handler reads: {event.why}")
            case protocol.Crashed():
                self.crash(event.why)
        return None

    def _within_limit(self, count: int, kind: str) -> None:
        if count >= (limit := self._config.trajectory.max_calls):
            looping = f"the agent loops: more than {limit} {kind} calls in one turn ([trajectory] max_calls)"
            raise self._outage() or Ended("crashed", looping)

    def _check_wrapped(self, exchange: Exchange, wrapped: list[str] | None) -> None:
        """The reply is seen before the agent gets it, which stops even a tool that the guard could not see."""
        self._asked_for.update(asked := exchange.tools_asked)
        for name in asked:
            if wrapped is not None and name not in wrapped and name in self._known_tools:
                self._refuse_side_effect(name, "the model asked for it")

    def _refuse_side_effect(self, name: str, occasion: str) -> None:
        if self._config.changes_state(name):
            raise Guarded(
                f"{name} is a side effect that nothing intercepts, and {occasion}; put @tool on its function, "
                f"or set [tools.{name}] side_effect = false",
            )
