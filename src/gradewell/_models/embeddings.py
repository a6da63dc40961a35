"""Texts as vectors, from a server."""

import dataclasses
from collections.abc import Sequence

from gradewell._core.chat import ChatRequest
from gradewell._core.errors import RowError
from gradewell._models.addresses import embeddings_url
from gradewell._models.connection import Connection
from gradewell._models.model import Model


async def embed(connection: Connection, texts: Sequence[str]) -> list[list[float]]:
    """A vector for each text. Limits, retries and accounting are those of a chat request."""
    model = Model(dataclasses.replace(connection, url=embeddings_url(connection.url)))
    request = ChatRequest([{"role": "user", "content": text} for text in texts], {"max_tokens": 0})
    vectors = (await model.complete(request)).vectors or []
    if len(vectors) != len(texts) or len(set(map(len, vectors))) != 1:
        raise RowError("unreadable", f"{connection.label} did not give a vector for each text.")
    return vectors
