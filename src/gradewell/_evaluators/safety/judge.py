"""Asking a judge to apply a safety rubric to text and images."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from gradewell._core.chat import ChatRequest
from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields
from gradewell._data.images import Image
from gradewell._evaluators.exchange import exchange_details, standing_instructions
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import json_schema_format
from gradewell._prompts.prompty import Prompty

T = TypeVar("T")

TEXT = {"type": "string"}
TRUTH = {"type": "boolean"}

_OFFERED = ("response", "query", "context", "history", "images", "harms")
_WHOSE = {"assistant": "part of the response", "user": "part of the query"}


class Judge:
    def __init__(
        self,
        connection: Connection,
        rubric: Prompty,
        needed: Sequence[str],
        harms: Sequence[str] = (),
    ) -> None:
        """`needed` is what the rubric must show, or its verdicts would be about nothing."""
        _check(rubric, needed)
        self.connection = connection
        self.name = f"judge:{connection.model}"
        self._model = Model(connection)
        self._prompt = rubric
        self.instructions = standing_instructions(rubric, harms=list(harms) or None)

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
        # The row holds the images already.
        return verdict, exchange_details(request, reply, self.instructions)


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


def _check(rubric: Prompty, needed: Sequence[str]) -> None:
    origin, shown = rubric.template.origin, rubric.template.variables
    if hidden := [name for name in needed if name not in shown]:
        line = f'{{{{ {hidden[0]} | fence("{hidden[0]}") }}}}'
        raise InputError(f"{origin} does not show the judge the {hidden[0]}. Add the line {line}.")
    if undeclared := sorted(shown - rubric.inputs.keys()):
        raise InputError(f'{origin} uses "{undeclared[0]}". List it under inputs.')
    for name, declared in rubric.inputs.items():
        if declared.required and name not in _OFFERED:
            raise InputError(
                f'{origin} needs "{name}", but is given only {", ".join(_OFFERED)}. '
                "Give it a default."
            )
