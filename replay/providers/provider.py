"""What is common to the providers: sending one request, and classing its failure.

Their SDKs are not used. Requests are built and retried here anyway, and importing one takes 0.2 to 0.8 s.
"""

import math
import os
from abc import ABC, abstractmethod
from collections.abc import Collection
from contextlib import suppress
from typing import Any

import httpx2
import msgspec

from replaygate.schemas.errors import UserError
from replaygate.schemas.jsontext import lenient, parsed
from replaygate.schemas.messages import Message
from replaygate.scoring.models import ModelError, Reply

BASE_URLS = {"openai": "https://api.openai.com/v1", "anthropic": "https://api.anthropic.com"}
_RETRYABLE = {408, 409, 429}


class RequestFailed(ModelError):
    def __init__(self, message: str, status: int | None, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.status, self.retry_after = status, retry_after

    @property
    def retryable(self) -> bool:
        return self.status is None or self.status in _RETRYABLE or self.status >= 500


class Provider(ABC):
    name: str
    path: str
    settings: Collection[str]
    """The parameters that it can express."""

    def __init__(self, timeout: float) -> None:
        """It reads the variables that the provider's SDK reads."""
        prefix, headers = self.name.upper(), self.headers()
        if not headers.get("authorization") and not headers.get("x-api-key"):
            raise UserError(f"{prefix}_API_KEY is not set; set it, to any text if the server needs none.")
        custom = (line.partition(":") for line in os.environ.get(f"{prefix}_CUSTOM_HEADERS", "").splitlines())
        headers |= {name.strip().lower(): value.strip() for name, colon, value in custom if colon}
        try:
            base = httpx2.URL(base_url_of(self.name))
            if (base.port or 0) > 65535:
                raise httpx2.InvalidURL("port")
            self._url = base.copy_with(path=base.path.rstrip("/") + self.path)
            self.client = httpx2.AsyncClient(
                headers={"content-type": "application/json"} | {name: own for name, own in headers.items() if own},
                timeout=timeout,
                limits=httpx2.Limits(),  # The pool bounds the requests in flight.
                follow_redirects=True,
            )
        except (httpx2.InvalidURL, UnicodeError):
            raise UserError(f"{prefix}_BASE_URL is no URL, or a key is not ASCII; correct it.") from None

    @abstractmethod
    def headers(self) -> dict[str, str | None]:
        """By lower-case name. One without a value is not sent."""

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
            response = await self.client.post(self._url, content=msgspec.json.encode(body))
        except (httpx2.HTTPError, OSError) as error:
            # Its own message may quote a header, and so the key.
            what = "Request timed out." if isinstance(error, httpx2.TimeoutException) else "Connection error."
            raise RequestFailed(f"{what} ({self._url.host})", None) from None
        text = response.content.decode("utf-8-sig", errors="replace")
        if not response.is_success:
            message = f"Error code: {response.status_code} - {parsed(text.strip())}"
            raise RequestFailed(message, response.status_code, _retry_after(response.headers))
        try:
            return self.reply(lenient(text))
        except (LookupError, TypeError, AttributeError, ValueError):
            raise RequestFailed("the server's reply is not in its provider's format", 200) from None


def bearer(variable: str) -> str | None:
    return (key := os.environ.get(variable)) and f"Bearer {key}"


def base_url_of(provider: str) -> str:
    return os.environ.get(f"{provider.upper()}_BASE_URL") or BASE_URLS[provider]


def _retry_after(headers: httpx2.Headers) -> float | None:
    for header, seconds in (("retry-after-ms", 0.001), ("retry-after", 1)):
        with suppress(ValueError):
            if math.isfinite(wait := float(headers.get(header, "")) * seconds):
                return wait
    return None
