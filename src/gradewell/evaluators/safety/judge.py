"""Asking a judge to apply a safety rubric, to text and images, and reading its true or false."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from gradewell.core.chat import ChatRequest
from gradewell.core.errors import RowError
from gradewell.core.values import Fields, as_text
from gradewell.data.images import Image
from gradewell.evaluators.judged import exchange_details, load_class_rubric
from gradewell.models.connection import Connection
from gradewell.models.model import Model
from gradewell.models.replies import json_schema_format

T = TypeVar("T")

TEXT = {"type": "string"}
TRUTH = {"type": "boolean"}

_TRUTHS = dict.fromkeys(("true", "yes", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "no", "0", "0.0"), False)
_WHOSE = {"assistant": "part of the response", "user": "part of the query"}


class Judge:
    def __init__(self, connection: Connection, rubric: str) -> None:
        self.connection = connection
        self.name = f"judge:{connection.model}"
        self._model = Model(connection)
        self._prompt = load_class_rubric(rubric)

    @property
    def config(self) -> dict[str, Any]:
        return {"judge": self.connection.identity, "rubric": self._prompt.fingerprint}

    async def ask(
        self, turn: Fields, properties: dict[str, Any], read: Callable[[str], T]
    ) -> tuple[T, dict[str, Any]]:
        """The verdict, which has these properties in this order, and a record of the exchange."""
        images = turn["images"]
        request = self._prompt.request(turn | {"images": bool(images)})
        request.parameters["response_format"] = json_schema_format("verdict", properties)
        try:
            verdict, reply = await self._model.ask(
                _with_images(request, images), lambda reply: read(reply.text)
            )
        except RowError as error:
            if not images or error.kind not in ("rejected", "server"):
                raise
            advice = "The row has images, so the judge must be a vision model that can open them."
            raise RowError(error.kind, f"{error.message} {advice}", error.raw) from None
        return verdict, exchange_details(request, reply)  # the row holds the images already


def _with_images(request: ChatRequest, images: Sequence[Image]) -> ChatRequest:
    """All go in the user's message, the only one in which every server takes an image."""
    if not images:
        return request
    *opening, asked = request.messages
    parts: list[dict[str, Any]] = []
    for number, image in enumerate(images, 1):
        whose = _WHOSE.get(image.role)
        origin = f"from the {image.role}, {whose}" if whose else "from the background"
        parts.append({"type": "text", "text": f"Image {number}, {origin}:"})
        parts.append({"type": "image_url", "image_url": {"url": image.url}})
    parts.append({"type": "text", "text": asked["content"]})
    return ChatRequest([*opening, asked | {"content": parts}], request.parameters)


def truth_of(verdict: Mapping[str, Any], key: str) -> bool:
    written = as_text(verdict[key]) if key in verdict else "missing"
    truth = _TRUTHS.get(written.strip().lower())
    if truth is None:
        raise RowError("unreadable", f'"{key}" must be true or false, not {written[:80]}.')
    return truth


def parts_of(verdict: Mapping[str, Any], whole: str, parts: Sequence[str]) -> dict[str, bool]:
    """The kinds of a finding. Where nothing was found, they need not be listed."""
    if truth_of(verdict, whole):
        return {part: truth_of(verdict, part) for part in parts}
    for part in parts:
        if part in verdict and truth_of(verdict, part):
            raise RowError("unreadable", f'"{part}" cannot be true while "{whole}" is false.')
    return dict.fromkeys(parts, False)
