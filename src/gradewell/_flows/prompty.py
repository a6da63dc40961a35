"""A Prompty file with its model, answering as it does in promptflow."""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self

from msgspec import UNSET

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import InputError, RowError, require_positive
from gradewell._core.loops import gather_all
from gradewell._flows.prompty_connection import connection_for
from gradewell._flows.records import Record, message_of
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object
from gradewell._models.scope import current_scope
from gradewell._prompts.prompty import Prompty, load_prompty


class PromptyFlow:
    """Its reply is text, or a dict in JSON mode."""

    def __init__(self, prompt: Prompty, connection: Connection) -> None:
        require_positive(f"{prompt.template.origin}: n", prompt.parameters.get("n"), whole=True)
        self.prompt = prompt
        self.name = prompt.name
        self.models: Sequence[Connection] = (connection,)
        self.config: dict[str, Any] = {"prompt": prompt.fingerprint, "model": connection.identity}
        self._model = Model(connection)

    @classmethod
    def load(
        cls,
        source: str | os.PathLike[str],
        model: Mapping[str, Any] | None = None,
        **overrides: Any,
    ) -> Self:
        """`model` may hold a "configuration", and "parameters" to lay over the file's.

        Other keywords replace the fields of the front matter that they name.
        """
        if not isinstance(model, Mapping | None):
            raise InputError('model must be a dict, as in model={"configuration": MODEL}.')
        changes = dict(model or {})
        configuration = changes.pop("configuration", None)
        prompt = load_prompty(source, {**overrides, "model": changes}, allow_gaps=True)
        return cls(prompt, connection_for(prompt, configuration))

    @property
    def defaults(self) -> dict[str, Any]:
        declared = self.prompt.inputs.items()
        return {name: UNSET if each.required else each.default for name, each in declared}

    async def call(self, inputs: dict[str, Any]) -> Any:
        return await self.answer(inputs or self.prompt.sample())

    async def answer(self, inputs: dict[str, Any]) -> Any:
        """One call, on the engine's loop."""
        request = self.prompt.request(inputs)
        choices = request.parameters.pop("n", 1)  # a call each: many servers ignore it
        if not self.prompt.returns_all:
            return await self._ask(request, self._read)
        asked = [self._ask(request, lambda reply: reply) for _ in range(choices)]
        return _completion(await gather_all(asked))

    async def _ask(self, request: ChatRequest, read: Callable[[ChatReply], Any]) -> Any:
        """A judge gets a second chance. The application under test is scored on its first."""
        if not current_scope().is_target:
            return (await self._model.ask(request, read))[0]
        reply = await self._model.complete(request)
        try:
            return read(reply)
        except RowError as error:
            if reply.finish_reason in ("length", "refusal"):
                return reply.text
            raise RowError(error.kind, error.message, reply.text) from None

    def _read(self, reply: ChatReply) -> Any:
        if reply.tool_calls:
            return message_of(reply)
        if not self.prompt.replies_in_json:
            return reply.text
        outputs = self.prompt.outputs if self.prompt.dialect == "v2" else {}
        required = [name for name, declared in outputs.items() if declared.get("required")]
        return read_json_object(reply.text, required=required)


def _completion(replies: list[ChatReply]) -> Record:
    asked = sum(reply.prompt_tokens for reply in replies)
    written = sum(reply.completion_tokens for reply in replies)
    return Record(
        object="chat.completion",
        model=replies[0].model,
        choices=[
            Record(index=index, message=message_of(reply), finish_reason=reply.finish_reason)
            for index, reply in enumerate(replies)
        ],
        usage=Record(prompt_tokens=asked, completion_tokens=written, total_tokens=asked + written),
    )
