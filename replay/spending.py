"""Counts what replay spends on models, and holds it under the user's cap."""

import asyncio
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from functools import lru_cache
from typing import Any

from replaygate.replay.disguise import Disguise
from replaygate.replay.replayer import Replayer
from replaygate.schemas.case import Case
from replaygate.schemas.errors import UserError
from replaygate.schemas.messages import Message
from replaygate.schemas.run import Run, Step
from replaygate.schemas.trial import Trial
from replaygate.scoring.models import CUT_OFF, ModelError, Models, Reply
from replaygate.scoring.prices import cost_usd

# Under a cap a reply needs a limit, or its cost could not be known beforehand.
_REPLY_TOKENS_UNDER_CAP = 4096
# English takes about four bytes a token; JSON and other scripts come closer to two.
_FEWEST_BYTES_PER_TOKEN = 2


class Wallet:
    def __init__(self, cap: float) -> None:
        self.cap, self.spent = cap, 0.0
        self._reserved: list[float] = []
        self._settled = asyncio.Condition()

    @asynccontextmanager
    async def reserve(self, most: float) -> AsyncIterator[None]:
        """Wait until the cap has room for this much, beside all that is in flight. Add the real cost to `spent`."""
        async with self._settled:
            while self.spent + sum(self._reserved) + most > self.cap:
                if not self._reserved:
                    raise ModelError("the spending cap was reached")
                await self._settled.wait()
            self._reserved.append(most)
        try:
            yield
        finally:
            async with self._settled:
                self._reserved.remove(most)
                self._settled.notify_all()


class CappedModels:
    """Implements `Models`. A request is sent only if the cap would hold even for the longest reply."""

    def __init__(self, models: Models, wallet: Wallet) -> None:
        self._models, self._wallet = models, wallet

    async def complete(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> Reply:
        limit = parameters.get("max_tokens") or _REPLY_TOKENS_UNDER_CAP
        sent = size_of([*prompt, tools]) // _FEWEST_BYTES_PER_TOKEN
        async with self._wallet.reserve(_known_cost(model, sent, 0, limit)):
            reply = await self._models.complete(model, prompt, tools, parameters | {"max_tokens": limit})
            used = reply.input_tokens or sent, reply.cached_tokens or 0, reply.output_tokens or limit
            self._wallet.spent += _known_cost(model, *used)
        if "max_tokens" not in parameters and reply.finish_reason in CUT_OFF:
            raise ModelError(f"a reply was cut at the {limit} tokens that a spending cap allows")
        return reply


class CappedReplayer:
    """Implements `Replayer` for an agent that calls its models itself, so that a trial's cost is known only after it.

    The first trial runs alone. After it, each needs room for twice the dearest so far.
    """

    def __init__(self, replayer: Replayer, wallet: Wallet) -> None:
        self._replayer, self._wallet = replayer, wallet
        self._dearest: float | None = None
        self._first = asyncio.Lock()

    async def replay(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        async with self._first:
            if self._dearest is None:
                return await self._paid(case, repeat, disguise)
        return await self._paid(case, repeat, disguise)

    async def close(self) -> None:
        await self._replayer.close()

    async def _paid(self, case: Case, repeat: int, disguise: Disguise) -> Trial:
        try:
            async with self._wallet.reserve(2 * (self._dearest or 0.0)):
                trial = await self._replayer.replay(case, repeat, disguise)
                # Model calls that went unseen are paid for all the same.
                cost = sum(map(_cost_of, _steps_of(trial.runs) or _steps_of(case.runs)))
                self._wallet.spent += cost
                self._dearest = max(self._dearest or 0.0, cost)
                return trial
        except ModelError as error:
            return Trial(case_id=case.id, repeat=repeat, mode="trajectory", runs=[], end="errored", detail=str(error))


def _steps_of(runs: Iterable[Run]) -> list[Step]:
    return [step for run in runs for step in run.steps]


def _cost_of(step: Step) -> float:
    """A stream tells no token counts unless the agent asks for them, so they are then taken from its size."""
    sent = step.input_tokens or (0 if step.error else size_of([*step.prompt, step.tools]) // _FEWEST_BYTES_PER_TOKEN)
    got = step.output_tokens or size_of([step.reply]) // _FEWEST_BYTES_PER_TOKEN
    return _known_cost(step.model or "", sent, step.cached_tokens or 0, got)


def size_of(messages: Iterable[Message | None]) -> int:
    return sum(map(_size, filter(None, messages)))


@lru_cache(maxsize=256)
def _size(message: Message) -> int:
    """Each prompt of a run repeats the one before."""
    texts = [part.content for part in message.parts]
    return sum([16 + len(text if text.isascii() else text.encode()) for text in texts])


def _known_cost(model: str, input_tokens: int, cached_tokens: int, output_tokens: int) -> float:
    if (cost := cost_usd(model, input_tokens, cached_tokens, output_tokens)) is None:
        raise UserError(f"The price of {model} is unknown, so a spending cap cannot hold; remove max_cost_usd.")
    return cost
