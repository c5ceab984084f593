"""Sends requests to the provider that a model's name says: a bounded number at once, with bounded retries."""

import asyncio
import random
import re
import time
from collections import defaultdict
from dataclasses import replace
from typing import Any

from replaygate.replay.providers.anthropic_messages import AnthropicMessages
from replaygate.replay.providers.openai_chat import OpenAIChat
from replaygate.replay.providers.provider import Provider, RequestFailed
from replaygate.replay.providers.wire import Wire
from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Message
from replaygate.scoring.models import ModelError, Reply

_PROVIDERS = {kind.name: kind for kind in (OpenAIChat, AnthropicMessages)}
# Parameters that some models refuse. What stands in for one comes after it.
_OPTIONAL = """max_tokens max_completion_tokens temperature top_p top_k seed stop stop_sequences thinking
frequency_penalty presence_penalty parallel_tool_calls reasoning_effort""".split()
_FAILURES_IN_AN_OUTAGE = 16
_FIRST_WAIT_SECONDS = 0.4
_MOST_WAIT_SECONDS = 120


class ModelPool:
    """Implements `Models`. Use it within one event loop, and `close` it there."""

    def __init__(self, config: ReplayConfig) -> None:
        self._config = config
        self._slots = asyncio.Semaphore(config.concurrency)
        self._providers: dict[str, Provider] = {}
        self._refused: dict[str, set[str]] = defaultdict(set)
        self._failures: dict[str, list[str]] = defaultdict(list)
        self._successes = 0

    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        provider, name = self._provider(model), split_model(model)[1]
        async with self._slots:
            failures = self._failures[model]
            if len(failures) >= _FAILURES_IN_AN_OUTAGE:
                raise ModelError(f"not sent, after {len(failures)} failures in a row: {failures[-1]}")
            # Only now, so that the first requests do not wait until all the others are built.
            wire = Wire(name, prompt, tools)
            body = provider.request(name, wire.prompt, wire.tools, wire.parameters(parameters))
            try:
                reply = await self._with_retries(model, provider, body)
            except RequestFailed as failure:
                # A prompt that is refused says nothing about the next case's.
                failures += [str(failure)] if failure.status != 400 or not self._successes else []
                raise
        failures.clear()
        self._successes += 1
        unsent = [
            f"{model} has no setting {key}, so it was left out" for key in parameters if key not in provider.settings
        ]
        return replace(reply, message=wire.reply(reply.message), notes=wire.notes + unsent + reply.notes)

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.client.aclose()

    def _provider(self, model: str) -> Provider:
        name = split_model(model)[0]
        if name not in self._providers:
            self._providers[name] = _PROVIDERS[name](self._config.timeout)
        return self._providers[name]

    async def _with_retries(self, model: str, provider: Provider, body: dict[str, Any]) -> Reply:
        retries, waited, successes = 0, 0.0, self._successes
        while True:
            known = set(self._refused[model])
            sent, notes = _without(body, known, provider)
            began = time.perf_counter()
            try:
                reply = await provider.send(sent)
                return replace(reply, latency_ms=(time.perf_counter() - began) * 1000, notes=notes)
            except RequestFailed as failure:
                if failure.status in (400, 422) and (refused := _refused_parameter(str(failure), sent.keys() - known)):
                    self._refused[model].add(refused)
                    continue
                wait = failure.retry_after or _FIRST_WAIT_SECONDS * 2**retries * random.uniform(0.75, 1.25)
                # A rate limit that lets other requests through is pacing us, not failing.
                paced = failure.status == 429 and self._successes > successes
                retries, waited, successes = retries + (not paced), waited + wait, self._successes
                if not failure.retryable or retries > self._config.retries or waited > _MOST_WAIT_SECONDS:
                    raise
                await asyncio.sleep(wait)


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    if provider not in _PROVIDERS or not name:
        raise UserError(f"`{model}` names no provider; write openai:NAME or anthropic:NAME.")
    return provider, name


def _refused_parameter(message: str, open_to_refusal: set[str]) -> str | None:
    return next((word for word in re.findall(r"\w+", message) if word in _OPTIONAL and word in open_to_refusal), None)


def _without(body: dict[str, Any], refused: set[str], provider: Provider) -> tuple[dict[str, Any], list[str]]:
    sent, notes = dict(body), []
    for name in _OPTIONAL:
        if name in refused and name in sent:
            sent |= (instead := provider.instead_of(name, sent.pop(name)))
            shown = "".join(f"sent as {key} = {value}" for key, value in instead.items())
            notes.append(f"{body['model']} refused {name}, so it was {shown or 'left out'}")
    return sent, notes
