"""A Prompty file with its model, answering as it does in promptflow."""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, Self

from msgspec import UNSET

from gradewell._core.chat import ChatReply, ChatRequest
from gradewell._core.errors import InputError, RowError, did_you_mean, require_positive
from gradewell._core.loops import gather_all
from gradewell._core.settings import FILE_NAME, ConnectionOptions, load_settings
from gradewell._flows.handles import Record, message_of
from gradewell._models.connection import Connection, resolve_connection, resolve_named
from gradewell._models.model import Model
from gradewell._models.providers import PROVIDERS
from gradewell._models.replies import read_json_object, read_own_verdict, without_thinking
from gradewell._models.scope import current_scope
from gradewell._prompts.front_matter import refuse_unset, resolve_references
from gradewell._prompts.prompty import Prompty, load_prompty

_ATTRIBUTES = (*ConnectionOptions.__struct_fields__, "credential", "connection")
_MODEL_KEYS = ("model", "azure_deployment")
_TYPES = [name for name in PROVIDERS if name != "function"]
_OTHER_CURE = ', or name another model: --judge MODEL, or model={"configuration": ...}'


class PromptyFlow:
    """A Prompty file as a function. Its reply is text, or a dict in JSON mode."""

    def __init__(self, prompt: Prompty, connection: Connection, *, is_judges: bool = False) -> None:
        """`is_judges`: it has the default judge's model, since nobody named another."""
        self._is_judges = is_judges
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
        is_judges = configuration is None and not names_a_model(prompt)
        return cls(prompt, connection_for(prompt, configuration), is_judges=is_judges)

    def refuse_stand_ins(self) -> None:
        if self._is_judges:
            raise no_model_for_target(self.prompt)

    @property
    def defaults(self) -> dict[str, Any]:
        declared, needed = self.prompt.inputs.items(), self.prompt.needed
        return {name: UNSET if name in needed else each.default for name, each in declared}

    async def call(self, inputs: dict[str, Any]) -> Any:
        return await self.answer(inputs or self.prompt.sample())

    async def answer(self, inputs: dict[str, Any]) -> Any:
        """One call, on the engine's loop."""
        request = self.prompt.request(inputs)
        choices = request.parameters.pop("n", 1)  # a call each: many servers ignore it
        if not self.prompt.returns_all:
            return await self._ask(request, partial(self._read, inputs))
        asked = [self._ask(request, lambda reply: reply) for _ in range(choices)]
        return _completion(await gather_all(asked))

    async def _ask(self, request: ChatRequest, read: Callable[[ChatReply], Any]) -> Any:
        """A judge gets a second chance. The application under test is scored on its first."""
        if not current_scope().is_target:
            return (await self._model.ask(request, read))[0]
        self.refuse_stand_ins()
        reply = await self._model.answer(request)
        try:
            return read(reply)
        except RowError as error:
            if reply.finish_reason in ("length", "refusal"):
                return without_thinking(reply.text)
            raise RowError(error.kind, error.message, reply.text) from None

    def _read(self, inputs: dict[str, Any], reply: ChatReply) -> Any:
        if reply.tool_calls:
            return message_of(reply)
        if not self.prompt.replies_in_json:
            return without_thinking(reply.text)
        outputs = self.prompt.outputs if self.prompt.dialect == "v2" else {}
        required = [name for name, declared in outputs.items() if declared.get("required")]
        graded = () if current_scope().is_target else inputs.values()
        return read_own_verdict(reply.text, graded, partial(read_json_object, required=required))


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


def names_a_model(prompt: Prompty) -> bool:
    return any(key in (prompt.connection or {}) for key in (*_MODEL_KEYS, "name", "connection"))


def no_model_for_target(prompt: Prompty) -> InputError:
    return InputError(
        f"{prompt.template.origin} names no model, and a judge does not stand in for the target. "
        "Name one in its front matter, as in `model: ollama:NAME`, or beside the target's `use`."
    )


def connection_for(prompt: Prompty, given: Any = None) -> Connection:
    """The given model, else the file's, else the default judge.

    A given model takes no more from the file than a missing name, so that no key of the one
    reaches the address of the other.
    """
    origin, written = prompt.template.origin, dict(prompt.connection or {})
    if "name" in written:  # as some files spell it
        written.setdefault("model", written.pop("name"))
    if given is None:
        return _connect(written, origin) if names_a_model(prompt) else resolve_connection(None)
    if isinstance(given, str | Connection) or callable(given):
        return resolve_connection(given)
    config = resolve_references(_fields_of(given), origin="The configuration", folder=None)
    name = written.get("azure_deployment") or written.get("model")
    if name and not any(config.get(key) for key in _MODEL_KEYS):
        config["model"] = name
    return _connect(config, f"The configuration for {origin}")


def _fields_of(given: Any) -> dict[str, Any]:
    if isinstance(given, Mapping):
        return dict(given)
    fields = {key: getattr(given, key) for key in _ATTRIBUTES if getattr(given, key, None)}
    if not fields:
        raise InputError(
            f"The configuration must be a model's name or a dict, not {type(given).__name__}."
        )
    return fields


def _connect(config: dict[str, Any], origin: str) -> Connection:
    if name := config.pop("connection", None):
        return _named(str(name), config, origin)
    refuse_unset(config, origin=origin, other_cure=_OTHER_CURE)
    kind = config.get("type") and str(config["type"])
    kind = "azure_openai" if kind == "azure" else kind
    if kind not in (None, *_TYPES):
        raise InputError(
            f'{origin}: a connection of the type "{kind}" is not supported. '
            f"Use one of {', '.join(_TYPES)}{_OTHER_CURE}."
        )
    if list(config) == ["model"]:  # `model: ollama:NAME` works as any MODEL does
        return resolve_connection(str(config["model"]))
    return resolve_connection(config | {"type": kind})


def _named(name: str, config: dict[str, Any], origin: str) -> Connection:
    connections = load_settings().connections
    if name not in connections:
        raise InputError(
            f'{origin} uses the connection "{name}". Add [connections.{name}] to {FILE_NAME}'
            f"{_OTHER_CURE}.{did_you_mean(name, connections)}"
        )
    wanted = {key: config[key] for key in _MODEL_KEYS if config.get(key)}
    if not (connections[name].model or connections[name].azure_deployment):
        refuse_unset(wanted, origin=origin, other_cure=_OTHER_CURE)
    return resolve_named(name, wanted.get("azure_deployment") or wanted.get("model"))
