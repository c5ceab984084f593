"""Sends requests to whichever provider a model's name says, with a bounded number in flight."""

import asyncio
import importlib
import time
from dataclasses import replace
from typing import Any

from replaygate.schemas.config.replay import ReplayConfig
from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Message
from replaygate.scoring.models import ModelError, Reply

_MODULES = {"openai": "openai_chat", "anthropic": "anthropic_messages"}
_FAILURES_IN_AN_OUTAGE = 20


class ModelPool:
    """Implements `Models`. Use it within one event loop, and `close` it there."""

    def __init__(self, config: ReplayConfig) -> None:
        self._config = config
        self._slots = asyncio.Semaphore(config.concurrency)
        self._providers: dict[str, Any] = {}
        self._failures_in_a_row = 0

    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        provider, name = split_model(model)
        if provider not in self._providers:
            module = importlib.import_module(f"replaygate.replay.providers.{_MODULES[provider]}")
            self._providers[provider] = module.Provider(self._config)
        async with self._slots:
            if self._failures_in_a_row >= _FAILURES_IN_AN_OUTAGE:
                raise ModelError(f"not sent, after {_FAILURES_IN_AN_OUTAGE} requests failed in a row")
            began = time.perf_counter()
            try:
                reply: Reply = await self._providers[provider].complete(name, prompt, tools, parameters)
            except ModelError:
                self._failures_in_a_row += 1
                raise
        self._failures_in_a_row = 0
        return replace(reply, latency_ms=(time.perf_counter() - began) * 1000)

    async def close(self) -> None:
        for provider in self._providers.values():
            await provider.client.close()


def split_model(model: str) -> tuple[str, str]:
    provider, _, name = model.partition(":")
    if provider not in _MODULES or not name:
        raise UserError(f"`{model}` names no provider; write openai:NAME or anthropic:NAME.")
    return provider, name
