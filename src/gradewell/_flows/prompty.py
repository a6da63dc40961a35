"""A Prompty file as a function, the way promptflow's load_flow gives it."""

import inspect
import keyword
import os
from collections.abc import Callable, Mapping
from typing import Any, Never, Self

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import InputError, RowError, require_positive
from gradewell._core.loops import engine_loop, gather_all, run_blocking, run_on
from gradewell._core.step import Step
from gradewell._flows.prompty_connection import connection_for
from gradewell._flows.records import Record, message_of
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import read_json_object
from gradewell._models.scope import current_scope
from gradewell._prompts.prompty import Prompty, load_prompty


class PromptyFlow(Step):
    """Call it with the file's inputs as keywords, to get the reply: text, or a dict in JSON mode.

    As a Step, it counts in the fingerprint of any code that holds it.
    """

    def __init__(self, prompt: Prompty, connection: Connection) -> None:
        require_positive(f"{prompt.template.origin}: n", prompt.parameters.get("n"), whole=True)
        self.prompt = prompt
        self.model = Model(connection)
        self.connections = (connection,)
        self.__signature__ = _signature(prompt)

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
    def config(self) -> dict[str, Any]:
        return {"prompt": self.prompt.fingerprint, "model": self.model.connection.identity}

    def __repr__(self) -> str:
        return f"<PromptyFlow {self.prompt.name!r}>"

    def __call__(self, /, *positional: Never, **inputs: Any) -> Any:
        if positional:
            raise InputError(f"{self.prompt.name} takes keywords only: {self.__signature__}.")
        return run_blocking(self.answer(inputs or self.prompt.sample()))

    async def acall(self, /, **inputs: Any) -> Any:
        """The same call, from any event loop."""
        return await run_on(engine_loop(), self.answer(inputs or self.prompt.sample()))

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
            return (await self.model.ask(request, read))[0]
        reply = await self.model.complete(request)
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


def _signature(prompt: Prompty) -> inspect.Signature:
    parameter = inspect.Parameter
    parameters = [
        parameter(
            name,
            parameter.KEYWORD_ONLY,
            default=parameter.empty if declared.required else declared.default,
        )
        for name, declared in prompt.inputs.items()
        if name.isidentifier() and not keyword.iskeyword(name)
    ]
    if len(parameters) < len(prompt.inputs):  # a name such as "class"
        parameters.append(parameter("other_inputs", parameter.VAR_KEYWORD))
    return inspect.Signature(parameters)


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
