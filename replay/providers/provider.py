"""What is common to the providers' official SDKs: sending one request, and classing its failure."""

import math
from abc import ABC, abstractmethod
from collections.abc import Collection
from typing import Any

import msgspec

from replaygate.schemas.messages import Message
from replaygate.scoring.models import ModelError, Reply

_RETRYABLE = {408, 409, 429}


class RequestFailed(ModelError):
    def __init__(self, message: str, status: int | None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def retryable(self) -> bool:
        return self.status is None or self.status in _RETRYABLE or self.status >= 500


class Provider(ABC):
    client: Any
    path: str
    sdk_error: type[Exception]
    settings: Collection[str]
    """The parameters that it can express."""

    @abstractmethod
    def request(
        self, model: str, prompt: list[Message], tools: Message | None, parameters: dict[str, Any]
    ) -> dict[str, Any]: ...

    @abstractmethod
    def reply(self, response: Any) -> Reply: ...

    def instead_of(self, name: str, value: Any) -> dict[str, Any]:
        """What to send in place of a parameter that the model refuses."""
        return {}

    async def send(self, body: dict[str, Any]) -> Reply:
        try:
            # The SDK's `create` would walk the whole history twice more, to check and encode what we have just built.
            return self.reply(await self.client.post(self.path, content=msgspec.json.encode(body), cast_to=object))
        except self.sdk_error as error:
            raise self._failure(error) from None
        except (LookupError, TypeError, AttributeError, ValueError):
            raise RequestFailed("the server's reply is not in its provider's format", 200) from None

    def _failure(self, error: Any) -> RequestFailed:
        if (response := getattr(error, "response", None)) is None:
            return RequestFailed(f"{error.message} ({self.client.base_url.host})", None)
        for header, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
            try:
                if math.isfinite(wait := float(response.headers.get(header, "")) * seconds):
                    return RequestFailed(error.message, response.status_code, wait)
            except ValueError:
                continue
        return RequestFailed(error.message, response.status_code)
