"""A chat model with a prompt as the target."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct

from gradewell._core.chat import ChatMessage, ChatRequest
from gradewell._core.errors import InputError, RowError
from gradewell._core.settings import ConnectionOptions, read_fields, refuse_unknown, validated
from gradewell._core.step import Takes
from gradewell._core.values import Fields, to_json_value
from gradewell._data.conversation import messages_of, query_text
from gradewell._data.input_names import HISTORIES
from gradewell._data.namespaces import names_read
from gradewell._data.readers import read_text
from gradewell._data.recorded import as_asked
from gradewell._models.connection import MODEL_FORMS, ModelConfig, resolve_connection
from gradewell._models.model import Model
from gradewell._models.providers.function import anchored_model
from gradewell._models.replies import without_thinking
from gradewell._prompts.messages import MessageTemplates, messages_in_data
from gradewell._targets.base import EARLIER, Target
from gradewell._targets.templates import RowTemplate, TemplatedTarget, column

WHERE = "The model target"
CAP_NAMES = ("max_tokens", "max_completion_tokens", "max_response_length")
_SET_BY_US = ("model", "messages", "stream")
_MESSAGE_KEYS = ("role", "content", "name", "tool_calls", "tool_call_id")  # never the true answer


class Sampling(Struct, omit_defaults=True):
    temperature: Annotated[float, Meta(ge=0, le=2)] | None = None
    top_p: Annotated[float, Meta(ge=0, le=1)] | None = None
    max_tokens: Annotated[int, Meta(gt=0)] | None = None
    seed: int | None = None


class _Exchange(Struct):
    user: str
    assistant: str


class _Message(Struct):
    role: Literal["system", "developer", "user", "assistant"]
    content: str | list[dict[str, Any]]


class ModelTarget(TemplatedTarget):
    """A model that answers each row. Its replies are never cached.

    Its outputs are `response` (a refusal too, but no thinking), `finish_reason`, any `tool_calls`,
    which are not run, `latency_seconds`, and `prompt_tokens`, `completion_tokens` and
    `total_tokens`, which are None if the server does not report them.

    Args:
        model: A model's name, a `model_config` dict, or a function from messages to text.
        system: The system message, which may name columns as `prompt` does. It replaces a
            conversation's own.
        examples: Exchanges such as `{"user": ..., "assistant": ...}`, or chat messages.
        prompt: The user's message, with `{{column}}` or `{{item.column}}` for the row's values.
            By default the row's query, or else its conversation up to the user's last message.
        messages: In place of those three, the whole chat: messages whose texts name columns as
            `prompt` does, or the name of a column that holds the messages.
        temperature: How much the reply may vary. It is sent only if given.
        top_p: The share of probability to sample from. It is sent only if given.
        max_tokens: The longest reply. One that is cut off is scored as it is.
        seed: Makes replies repeat, where the model allows.
        parameters: Anything else for the request, such as `tools` or `stop`.
        base_url: The model's OpenAI-compatible server.
        credential: Signs in to Azure where no key is given.
        api_key_env: The variable that holds the model's key, as for a server at `base_url`.
    """

    def __init__(
        self,
        model: ModelConfig,
        *,
        system: str | None = None,
        examples: Sequence[Mapping[str, Any]] = (),
        prompt: str | None = None,
        messages: Sequence[Mapping[str, Any]] | str | None = None,
        temperature: float | None = None,
        top_p: float | None = None,
        max_tokens: int | None = None,
        seed: int | None = None,
        parameters: Mapping[str, Any] | None = None,
        base_url: str | None = None,
        credential: Any = None,
        api_key_env: str | None = None,
    ) -> None:
        if not model:  # or the default judge would come to grade itself unnoticed
            raise InputError(f"{WHERE} names no model. Give {MODEL_FORMS}.")
        self._system = RowTemplate(system, "system") if system else None
        self._prompt = None if prompt is None else RowTemplate(prompt, "prompt")
        self._examples = _example_messages(examples or ())
        self._chat = None if messages is None else RowMessages(messages)
        if self._chat and (system or examples or prompt):
            raise InputError(f"{WHERE} has messages, so it takes no system, examples or prompt.")
        sampling = {
            "temperature": temperature,
            "top_p": top_p,
            "max_tokens": max_tokens,
            "seed": seed,
        }
        self._parameters = _parameters(sampling, parameters or {})
        self._set_inputs()
        connection = resolve_connection(
            model, credential=credential, base_url=base_url, api_key_env=api_key_env
        )
        if connection.function and self._parameters:
            raise InputError(
                f"A function is given the messages alone, so {', '.join(self._parameters)} would "
                "have no effect. Set that inside the function."
            )
        self._model = Model(connection)
        self.connections = (connection,)
        given = {
            "system": system,
            "examples": self._examples,
            "prompt": prompt,
            "messages": to_json_value(messages),
            "parameters": self._parameters,
        }
        self._settings = {name: value for name, value in given.items() if value}
        if stored := connection.definition():
            self.definition = {"model": stored, **self._settings}

    def _set_inputs(self) -> None:
        parts = (self._prompt, self._system, self._chat)
        paths = [path for part in parts if part for path in part.paths]
        self.reads_earlier = not self._chat and names_read(paths, "item").isdisjoint(HISTORIES)
        if self._prompt is None and self._chat is None:
            self.takes = Takes("turns")
            self._declare_inputs(paths, "query", "conversation")
        elif paths:
            self._declare_inputs(paths, None)
        else:
            raise InputError(
                "The prompt names no column, so every row would be asked the same. "
                "Add one, as in {{query}}."
            )

    @property
    def config(self) -> dict[str, Any]:
        return {"model": self._model.connection.identity, **self._settings}

    async def _answer(self, inputs: Fields) -> Fields:
        messages = self._messages(self._row(inputs), inputs.get(EARLIER, []))
        reply = await self._model.answer(ChatRequest(messages, self._parameters))
        tokens = reply.usage
        return {
            "response": without_thinking(reply.text),
            "finish_reason": reply.finish_reason,
            **({"tool_calls": reply.tool_calls} if reply.tool_calls else {}),
            **(tokens if tokens["total_tokens"] else dict.fromkeys(tokens)),  # unknown is not 0
            "latency_seconds": reply.seconds,
        }

    def _messages(self, row: Fields, earlier: list[ChatMessage]) -> list[ChatMessage]:
        if self._chat:
            return self._chat.render(row)
        asked = self._asked(row)
        instructions = []
        while asked[0]["role"] in ("system", "developer"):
            instructions.append(asked.pop(0))
        if self._system:  # it is what is being tested, so it replaces a recorded one
            instructions = [{"role": "system", "content": self._system.render(row)}]
        return [*instructions, *self._examples, *earlier, *asked]

    def _asked(self, row: Fields) -> list[ChatMessage]:
        text = self._prompt.render(row) if self._prompt else query_text(column(row, "query"))
        if text.strip():
            return [{"role": "user", "content": text}]
        if self._prompt:
            raise RowError("input", "the prompt is empty for this row")
        if (conversation := column(row, "conversation")) and (
            asked := _until_last_question(conversation)
        ):
            return asked
        raise RowError("input", "query is missing or empty")


def _parameters(sampling: dict[str, Any], others: object) -> dict[str, Any]:
    checked = validated(to_json_value(sampling), Sampling, WHERE)
    named: dict[str, Any] = msgspec.to_builtins(checked)
    extra: dict[str, Any] = validated(to_json_value(others), dict[str, Any], "parameters")
    for name in extra:
        if name in _SET_BY_US or ("max_tokens" if name in CAP_NAMES else name) in named:
            raise InputError(f'parameters cannot hold "{name}", which the target sets. Remove it.')
    return named | extra


def _example_messages(examples: object) -> list[ChatMessage]:
    messages: list[ChatMessage] = []
    for index, example in enumerate(validated(examples, list[dict[str, Any]], "examples")):
        shape = _Message if "role" in example else _Exchange
        # YAML reads an answer such as 42 as a number.
        texts = {k: str(v) if type(v) in (int, float) else v for k, v in example.items()}
        fields = msgspec.to_builtins(read_fields(texts, shape, f"examples[{index}]"))
        if shape is _Message:
            messages.append(fields)
        else:
            messages += [{"role": role, "content": text} for role, text in fields.items()]
    return messages


def _until_last_question(conversation: Any) -> list[ChatMessage]:
    """A conversation up to the user's last message, without any reply on record to that."""
    return [
        {key: message[key] for key in _MESSAGE_KEYS if key in message}
        for message in messages_of(as_asked(conversation))
    ]


class RowMessages:
    """A whole chat: messages whose texts are templates, or a row's own list of messages."""

    def __init__(self, given: object) -> None:
        """`given` is the messages, or the path of the column that holds them."""
        self._source: RowTemplate | MessageTemplates
        if isinstance(given, str):
            self._source = _template(given if "{{" in given else "{{" + given + "}}")
        else:
            self._source = MessageTemplates(to_json_value(given), "messages", _template)
        self.paths = self._source.paths

    def render(self, row: Fields) -> list[ChatMessage]:
        if isinstance(self._source, MessageTemplates):
            return self._source.render(row)
        return messages_in_data(as_asked(self._source.value(row)), ", ".join(self.paths))


def _template(text: str) -> RowTemplate:
    return RowTemplate(text, "messages")


def build_model_target(entry: dict[str, Any], folder: Path) -> Target:
    """The target of `{model: ..., system: ...}`. A connection's fields go in `model`, or beside."""
    own = ("system", "examples", "prompt", "messages", "parameters", *Sampling.__struct_fields__)
    connecting = ConnectionOptions.__struct_fields__
    known = dict.fromkeys([*own, "system_file", "prompt_file", *CAP_NAMES, *connecting])
    refuse_unknown(entry, known, WHERE)
    options = {name: value for name, value in entry.items() if value is not None}
    for name in ("system", "prompt"):
        if _only_one(options, name, f"{name}_file") == f"{name}_file":
            options[name] = read_prompt(options.pop(f"{name}_file"), folder)
    if cap := _only_one(options, *CAP_NAMES):
        options["max_tokens"] = options.pop(cap)
    fields = {name: options.pop(name) for name in connecting if name in options}
    return ModelTarget(**_connection_options(fields, folder), **options)


def read_prompt(file: object, folder: Path) -> str:
    name: str = validated(file, str, "system_file or prompt_file")
    return read_text(folder / Path(name).expanduser()).rstrip("\n")


def _connection_options(fields: dict[str, Any], folder: Path) -> dict[str, Any]:
    model = validated(fields.pop("model", None), str | dict[str, Any], f"{WHERE}: model")
    base_url = validated(fields.pop("base_url", None), str | None, f"{WHERE}: base_url")
    key = validated(fields.pop("api_key_env", None), str | None, f"{WHERE}: api_key_env")
    if isinstance(model, dict):
        refuse_unknown(model, (*ConnectionOptions.__struct_fields__, "credential"), "model")
        model = model | fields
    elif fields:
        model, base_url = {"model": model, "base_url": base_url, **fields}, None
    if isinstance(model, dict) and isinstance(bundle := model.get("ca_bundle"), str):
        model["ca_bundle"] = folder / Path(bundle).expanduser()
    return {"model": anchored_model(model, folder), "base_url": base_url, "api_key_env": key}


def _only_one(options: Mapping[str, Any], *names: str) -> str | None:
    given = [name for name in names if name in options]
    if len(given) > 1:
        raise InputError(f"{WHERE} has both {given[0]} and {given[1]}. Give one.")
    return given[0] if given else None
