"""Turns texts into vectors, with a local model or a provider's."""

import threading
from collections.abc import Callable, Iterable, Sequence
from functools import cache

import numpy as np
from numpy.typing import NDArray

from replaygate.schemas.errors import UserError
from replaygate.scoring.models import ModelError

Encode = Callable[[list[str]], Iterable[Sequence[float]]]

_BATCH = 32
# Within the 8,192 tokens that OpenAI's models take. Local models read less still.
_LONGEST_TEXT = 8000
_LOADING = threading.Lock()


def embed(model: str, texts: Sequence[str]) -> NDArray[np.float32]:
    """A row of length 1 for each text. `model` is `local:NAME` or `openai:NAME`. Blocks, and may raise ModelError."""
    if not texts:
        return np.empty((0, 0), np.float32)
    with _LOADING:
        encode = _encoder(model)
    clipped = [text[:_LONGEST_TEXT] or " " for text in texts]
    rows = [row for start in range(0, len(clipped), _BATCH) for row in encode(clipped[start : start + _BATCH])]
    vectors = np.array(rows, np.float32)
    vectors /= np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12)
    return vectors


@cache
def _encoder(model: str) -> Encode:
    provider, _, name = model.partition(":")
    if provider not in ("local", "openai") or not name:
        raise UserError(f"`{model}` names no embedding model; write local:NAME or openai:NAME.")
    return _local(name) if provider == "local" else _openai(name)


def _local(name: str) -> Encode:
    try:
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType
    except ImportError:
        raise UserError("local embeddings need fastembed; install `replaygate[embeddings]`.") from None
    if name.lower() not in {known["model"].lower() for known in TextEmbedding.list_supported_models()}:
        # Any other repository with onnx/model.onnx. The dimension only describes the model.
        TextEmbedding.add_custom_model(name, PoolingType.MEAN, normalization=True, sources=ModelSource(hf=name), dim=0)
    try:
        model = TextEmbedding(name)
    except (ValueError, OSError):
        raise UserError(f"the embedding model {name} could not be loaded; check its name and the network.") from None
    return lambda texts: [vector.tolist() for vector in model.embed(texts)]


def _openai(name: str) -> Encode:
    import openai

    def encode(texts: list[str]) -> list[list[float]]:
        try:
            data = client.embeddings.create(model=name, input=texts).data
        except (openai.OpenAIError, ValueError) as error:
            raise ModelError(f"no embeddings from {name} ({type(error).__name__})") from None
        if len(data) != len(texts):
            raise ModelError(f"{name} gave {len(data)} embeddings for {len(texts)} texts")
        return [item.embedding for item in sorted(data, key=lambda item: item.index)]

    try:
        client = openai.OpenAI(timeout=60)
    except openai.OpenAIError:
        raise UserError(f"openai:{name} needs a key; set OPENAI_API_KEY.") from None
    return encode
