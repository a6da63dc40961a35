"""Texts of any length as vectors, from a local model."""

import functools
from collections.abc import Sequence

from gradewell._core.loops import gather_all
from gradewell._models.local.loading import require_installed, resolved_name
from gradewell._models.local.serving import Served

DEFAULT_MODEL = "sentence-transformers/all-MiniLM-L6-v2"

_WINDOW = 250  # tokens; sentence models are trained on short texts, whatever they can hold


def local_model_in(value: object) -> str | None:
    """The model that "local" or "local:NAME" names, or None for any other value."""
    if not isinstance(value, str) or value.partition(":")[0] != "local":
        return None
    require_installed("A local embedding model")
    return resolved_name(value.partition(":")[2] or DEFAULT_MODEL)


async def embed_locally(model: str, texts: Sequence[str]) -> list[list[float]]:
    return await gather_all([_served(model)(text) for text in texts])


@functools.cache
def _served(model: str) -> Served[str, list[float]]:
    return Served(functools.partial(_embed, model), batch_size=64)


def _embed(model: str, texts: list[str]) -> list[list[float]]:
    from gradewell._models.local.encoders import Embedder  # NumPy is slow to import

    embedder = Embedder(model)
    vectors = embedder.embed_long(texts, min(_WINDOW, embedder.loaded.most_tokens - 16))
    return [vector.tolist() for vector in vectors]
