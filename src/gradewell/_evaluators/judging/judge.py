"""The one way to ask a judge: build the request, read the verdict, and record the exchange."""

from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from itertools import product, takewhile
from typing import Any, NamedTuple, TypeVar

import msgspec

from gradewell._core.chat import (
    ChatMessage,
    ChatReply,
    ChatRequest,
    Instructions,
    json_schema_format,
)
from gradewell._core.errors import InputError, RowError
from gradewell._core.scores import INSTRUCTIONS, Score
from gradewell._core.values import Fields, as_text, digest, map_leaves
from gradewell._data.images import Image, checked, without_image_data
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import read_own_verdict
from gradewell._prompts.prompty import Prompty

T = TypeVar("T")

_LOGPROBS = {"logprobs": True, "top_logprobs": 20}
_ORIGINS = {
    "assistant": "the assistant, part of the response",
    "user": "the user, part of the query",
    **{name: name for name in ("response A", "response B")},
}
_STAND_IN = "7305186429"  # for a row's value; digits outlast a filter such as `upper`
_MOST_SWITCHES = 5
_KEPT_START, _KEPT_END = 500, 2500  # characters of a message whose record is shortened


class Exchange(NamedTuple):
    """What a judge was asked, and what it answered."""

    request: ChatRequest  # without the images, which the row holds already
    reply: ChatReply
    instructions: Instructions  # which the run keeps once, so a record only refers to them

    def record_in(self, score: Score) -> None:
        """Add it to the score's details, under the Azure SDK's names."""
        opening = _opening(self.request.messages)
        key = next((key for key, kept in self.instructions.items() if kept == opening), None)
        score.details = (score.details or {}) | {
            **self.reply.usage,
            "finish_reason": self.reply.finish_reason,
            "model": self.reply.model,
            "sample_input": as_text(self.request.messages[len(opening) if key else 0 :]),
            "sample_output": as_text([{"role": "assistant", "content": self.reply.text}]),
            **({INSTRUCTIONS: key} if key else {}),
        }

    def as_sample(self) -> Fields:
        """The same record in the form of OpenAI's graders."""
        return {
            "input": self.request.messages,
            "output": [{"role": "assistant", "content": self.reply.text}],
            "finish_reason": self.reply.finish_reason,
            "model": self.reply.model,
            "usage": self.reply.usage,
        }


def shorten_record(score: Score) -> None:
    """Leave out the middle of each long message in a score's record of its request."""

    def shortened(text: Any) -> Any:
        if not isinstance(text, str) or len(text) < _KEPT_START + _KEPT_END + 100:
            return text
        note = f"{len(text) - _KEPT_START - _KEPT_END:,} characters were sent, but are not recorded"
        return f"{text[:_KEPT_START]}\n[{note}]\n{text[-_KEPT_END:]}"

    if score.details and (sent := score.details.get("sample_input")):
        score.details["sample_input"] = as_text(map_leaves(msgspec.json.decode(sent), shortened))


class Judge:
    """A model and its rubric: a Prompty file, or a grader's function that makes the request.

    `fixed` are the values that the file is given on every row alike.
    """

    def __init__(
        self,
        connection: Connection,
        rubric: Prompty | Callable[[Fields], ChatRequest],
        **fixed: Any,
    ) -> None:
        self.connection = connection
        self.name = f"judge:{connection.model}"
        self.config: Fields = {"judge": connection.identity}  # its share of a fingerprint
        self.instructions: Instructions = {}
        self._model, self._fixed = Model(connection), fixed
        if isinstance(rubric, Prompty):
            self.config["rubric"] = rubric.fingerprint
            self.instructions = _standing_instructions(rubric, fixed)
        self._request_for = rubric.request if isinstance(rubric, Prompty) else rubric

    async def ask(
        self,
        values: Fields,
        schema: Fields | None,
        read: Callable[[str], T],
        *,
        images: Sequence[Image] = (),
        logprobs: bool = False,
        graded: Fields | None = None,
    ) -> tuple[T, Exchange]:
        """The verdict on these values, and the exchange that it came from.

        `schema` has the JSON Schema of each key of the reply, in order; None leaves that to the
        rubric. `read` finds the verdict in the reply, or raises a RowError that tells the model
        what is wrong. With `logprobs`, the reply has its tokens' odds if the server gives them.
        `graded` are the values that the judge is shown, if it is not shown all.
        """
        request = self._request_for(values | self._fixed)
        if schema:
            request.parameters["response_format"] = json_schema_format("verdict", schema)
        if added := checked(_not_shown(images, request.messages)):
            request = ChatRequest(
                map_leaves(request.messages, without_image_data), request.parameters
            )
        parameters = request.parameters | (_LOGPROBS if logprobs else {})
        sent = ChatRequest(_with_images(request.messages, added), parameters)
        quotable = (graded or values).values()
        try:
            verdict, reply = await self._model.ask(
                sent, lambda reply: read_own_verdict(reply.text, quotable, read)
            )
        except RowError as error:
            if logprobs and error.kind == "rejected":  # a server need not say what it minds
                return await self.ask(values, schema, read, images=images, graded=graded)
            if not images or error.kind not in ("rejected", "server"):
                raise
            advice = "The row has images, so the judge must be a vision model that can open them."
            raise RowError(error.kind, f"{error.message} {advice}", error.raw) from None
        return verdict, Exchange(request, reply, self.instructions)


def check_rubric(rubric: Prompty, needed: Collection[str], unlisted: Collection[str] = ()) -> None:
    """Refuse one that hides a `needed` value, or uses one that is not among its inputs."""
    origin, shown = rubric.template.origin, rubric.template.variables
    if hidden := next((name for name in needed if name not in shown), None):
        line = f'{{{{ {hidden} | fence("{hidden}") }}}}'
        raise InputError(f'{origin} does not show the judge the "{hidden}". Add the line {line}.')
    if undeclared := sorted(shown - {*rubric.inputs, *unlisted}):
        raise InputError(
            f'{origin} uses "{undeclared[0]}", but does not list it under inputs. Add it there.'
        )


def _standing_instructions(rubric: Prompty, fixed: Fields) -> Instructions:
    """Each wording of the system messages, as a row has or lacks the values that they test for.

    Those that show a row's values are not among them.
    """
    thread = [{"role": "user", "content": _STAND_IN}]
    shaped = {"thread": thread, "image": f"https://{_STAND_IN}.invalid/"}
    given = {
        name: shaped.get(declared.kind or "", _STAND_IN) for name, declared in rubric.inputs.items()
    }
    switches = sorted(rubric.template.tested - fixed.keys())[:_MOST_SWITCHES]
    found = {}
    for values in product(*((given.get(name), "", None) for name in switches)):
        with suppress(RowError):
            request = rubric.request(given | dict(zip(switches, values, strict=True)) | fixed)
            opening = _opening(request.messages)
            if opening and _STAND_IN not in as_text(opening):
                found[digest(opening)[:8]] = opening
    return found


def _opening(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return list(takewhile(lambda message: message["role"] in ("system", "developer"), messages))


def _not_shown(images: Sequence[Image], messages: list[ChatMessage]) -> list[Image]:
    """A rubric may show an image itself."""
    lists = (message["content"] for message in messages if isinstance(message["content"], list))
    shown = {part["image_url"]["url"] for each in lists for part in each if "image_url" in part}
    return [image for image in dict.fromkeys(images) if image.url not in shown]


def _with_images(messages: list[ChatMessage], images: Sequence[Image]) -> list[ChatMessage]:
    """All go in the user's message, the only one in which every server takes an image."""
    if not images:
        return messages
    last = max((n for n, each in enumerate(messages) if each["role"] == "user"), default=0)
    content = messages[last]["content"]
    parts: list[Fields] = []
    for number, image in enumerate(images, 1):
        origin = _ORIGINS.get(image.role, "the background")
        parts.append({"type": "text", "text": f"Image {number}, from {origin}:"})
        parts.append({"type": "image_url", "image_url": {"url": image.url}})
    parts += content if isinstance(content, list) else [{"type": "text", "text": content}]
    return [*messages[:last], messages[last] | {"content": parts}, *messages[last + 1 :]]
