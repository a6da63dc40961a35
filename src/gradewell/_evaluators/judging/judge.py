"""The one way to ask a judge: build the request, read the verdict, and record the exchange."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import product, takewhile
from pathlib import Path
from typing import Any, TypeVar

import msgspec

from gradewell._core.chat import ChatMessage, ChatReply, ChatRequest, Instructions
from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import INSTRUCTIONS
from gradewell._core.values import Fields, as_text, digest
from gradewell._data.images import Image
from gradewell._evaluators.base import Evaluator
from gradewell._models.connection import Connection, ModelConfig, resolve_connection
from gradewell._models.model import Model
from gradewell._models.replies import json_schema_format
from gradewell._prompts.prompty import Prompty, load_prompty

RUBRICS = Path(__file__).parents[1] / "rubrics"

Rubric = str | os.PathLike[str] | Prompty | None  # in place of the class's own

_STAND_IN = "7305186429"  # for a row's value; digits outlast a filter such as `upper`
_MOST_SWITCHES = 5

T = TypeVar("T")

TEXT = {"type": "string"}
TRUTH = {"type": "boolean"}

_OFFERED = ("response", "query", "context", "history", "images", "harms")
_WHOSE = {"assistant": "part of the response", "user": "part of the query"}


def judge_connection(config: ModelConfig, credential: Any, is_reasoning_model: bool) -> Connection:
    connection = resolve_connection(config, credential=credential)
    if not is_reasoning_model:
        return connection
    options = msgspec.structs.replace(connection.options, is_reasoning_model=True)
    return dataclasses.replace(connection, options=options)


def built_in_definition(
    evaluator: Evaluator, judge: Connection, **options: Any
) -> dict[str, Any] | None:
    """None for a user's subclass, or for a judge that takes a secret to name."""
    connection = judge.definition()
    if connection is None or not evaluator.is_built_in:
        return None
    given = {name: value for name, value in options.items() if value is not None}
    return {"use": evaluator.keyword, "judge": connection, **given}


def chosen_rubric(given: Rubric, own: str | os.PathLike[str]) -> Prompty:
    if isinstance(given, Prompty):
        return given
    return load_prompty(given) if given else load_class_rubric(own)


def rubric_options(given: Rubric) -> dict[str, Any]:
    """How a definition names it."""
    if isinstance(given, Prompty):
        return {"prompty": given.source}
    return {"rubric": str(Path(given).resolve())} if given else {}


def load_class_rubric(rubric: str | os.PathLike[str]) -> Prompty:
    is_built_in = Path(rubric).name == rubric and (RUBRICS / rubric).is_file()
    return _load_built_in(str(rubric)) if is_built_in else load_prompty(rubric)


@functools.cache
def _load_built_in(name: str) -> Prompty:
    return load_prompty(RUBRICS / name)


def standing_instructions(prompt: Prompty, **fixed: Any) -> Instructions:
    """Each wording of the system messages, as a row has or lacks the values that they test for.

    Those that show a row's values are not among them. `fixed` are the same on every row.
    """
    thread = [{"role": "user", "content": _STAND_IN}]
    shaped = {"thread": thread, "image": f"https://{_STAND_IN}.invalid/"}
    given = {
        name: shaped.get(declared.kind or "", _STAND_IN) for name, declared in prompt.inputs.items()
    }
    switches = sorted(prompt.template.tested - fixed.keys())[:_MOST_SWITCHES]
    found = {}
    for values in product(*((given.get(name), "", None) for name in switches)):
        with suppress(RowError):
            request = prompt.request(given | dict(zip(switches, values, strict=True)) | fixed)
            opening = _opening(request.messages)
            if opening and _STAND_IN not in as_text(opening):
                found[_key(opening)] = opening
    return found


def exchange_details(request: ChatRequest, reply: ChatReply, kept: Instructions) -> dict[str, Any]:
    """What was asked and answered. Instructions that are `kept` are only referred to."""
    details = {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        "finish_reason": reply.finish_reason,
        "model": reply.model,
    }
    opening = _opening(request.messages)
    key = next((key for key, messages in kept.items() if messages == opening), None)
    return details | {
        "sample_input": as_text(request.messages[len(opening) if key else 0 :]),
        "sample_output": as_text([{"role": "assistant", "content": reply.text}]),
        **({INSTRUCTIONS: key} if key else {}),
    }


def _opening(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return list(takewhile(lambda message: message["role"] in ("system", "developer"), messages))


def _key(messages: list[ChatMessage]) -> str:
    return digest(messages)[:8]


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
