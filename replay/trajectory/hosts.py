"""Which hosts an agent may reach in replay."""

import os
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

_MODEL_HOSTS = (
    "api.openai.com",
    "api.anthropic.com",
    "generativelanguage.googleapis.com",
    "*.openai.azure.com",
    "bedrock-runtime.*.amazonaws.com",
    "openaipublic.blob.core.windows.net",  # tiktoken's vocabularies.
)
_MODEL_VARIABLES = (
    "OPENAI_BASE_URL",
    "OPENAI_API_BASE",
    "ANTHROPIC_BASE_URL",
    "AZURE_OPENAI_ENDPOINT",
    "GOOGLE_GEMINI_BASE_URL",
    "OLLAMA_HOST",
)


def address_of(url: str) -> tuple[str, int]:
    parts = urlsplit(url if "//" in url else f"//{url}")
    return parts.hostname or "", parts.port or (443 if parts.scheme == "https" else 80)


def reachable(allowed: Iterable[str]) -> Iterator[str]:
    """As patterns. The environment is read each time, since the agent may load a `.env` file."""
    yield from allowed
    yield from _MODEL_HOSTS
    yield from ("{}:{}".format(*address_of(url)) for name in _MODEL_VARIABLES if (url := os.environ.get(name)))


def is_reachable(host: str, port: int | str | None, allowed: Iterable[str]) -> bool:
    spellings = (host.lower(), f"{host}:{port}".lower())
    return any(fnmatchcase(spelling, pattern.lower()) for pattern in reachable(allowed) for spelling in spellings)


def refusal(address: str, remedy: str = "wrap the tool that opens it in @tool") -> str:
    return f"a connection to {address}; {remedy}, or list it in [trajectory] allow_hosts"
