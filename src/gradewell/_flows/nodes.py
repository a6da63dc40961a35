"""What each type of node does with its arguments.

In an llm node, an input named `prompt` that the template does not use replaces the template, and
with `tools` the output is the whole message. A prompt node's role lines still open messages when
its output goes straight to an llm or prompt node.
"""

import re
import secrets
from dataclasses import dataclass
from typing import Any

from gradewell._core.chat import ChatMessage, ChatRequest
from gradewell._core.errors import InputError, RowError
from gradewell._core.values import Fields
from gradewell._flows.code import FlowFunction
from gradewell._flows.connections import Connections
from gradewell._flows.graph import Node, reference_in, wanted_model
from gradewell._flows.handles import message_of
from gradewell._flows.inputs import converted, type_of
from gradewell._flows.message_fields import with_fields_marked, with_fields_read
from gradewell._models.connection import Connection
from gradewell._models.model import Model
from gradewell._models.replies import without_thinking
from gradewell._prompts.chat_template import ChatTemplate

# Carries the roles that a prompt node's author wrote into the node that uses its text.
_BOUNDARY = f"({secrets.randbits(128)})"
_TOOL_MESSAGE = re.compile(r"^[ \t]*#[ \t]*(function|tool)[ \t]*:[ \t]*$", re.I | re.M)

_SETTINGS = {
    "temperature": "double",
    "top_p": "double",
    "presence_penalty": "double",
    "frequency_penalty": "double",
    "max_tokens": "int",
    "seed": "int",
    "stop": "object",
    "logit_bias": "object",
    "response_format": "object",
    "tools": "list",
    "tool_choice": "object",
    "user": "string",
}
_UNSET: tuple[Any, ...] = (None, "", [], {})  # as the editor saves a setting that was left alone


@dataclass(frozen=True)
class PromptText:
    """A prompt node's output."""

    text: str
    marked: str  # the same, with a secret round each role that the template itself opens


def plain(value: Any) -> Any:
    return value.text if isinstance(value, PromptText) else value


def _plain(arguments: Fields) -> Fields:
    return {key: plain(value) for key, value in arguments.items()}


def _marked(arguments: Fields) -> Fields:
    return {k: v.marked if isinstance(v, PromptText) else v for k, v in arguments.items()}


class _Lines(list[Any]):
    """A list as a chat node prints it."""

    def __str__(self) -> str:
        return "\n".join(map(str, self))


def _printing_lines(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _printing_lines(item) for key, item in value.items()}
    return _Lines(map(_printing_lines, value)) if isinstance(value, list) else value


def _literals(node: Node) -> Fields:
    return {key: value for key, value in node.inputs.items() if not reference_in(value)}


class PythonNode:
    def __init__(self, node: Node, function: FlowFunction, connections: Connections) -> None:
        function.check_arguments(node.inputs)
        self._function = function
        self._literals = {}
        for key, value in _literals(node).items():
            kind = type_of(function.annotation(key))
            if (handle := function.handle_for(key, value, connections)) is not None:
                self._literals[key] = handle
            elif value != "":
                self._literals[key] = converted(key, value, kind)

    async def run(self, arguments: Fields, is_judging: bool) -> Any:
        return await self._function.call(_plain(arguments) | self._literals, is_node=True)


class PromptNode:
    def __init__(self, node: Node, source: str) -> None:
        from gradewell._prompts.sandbox import compile_template  # Jinja2 is slow to import

        self._origin = origin = str(node.source.path)
        self._render, _ = compile_template(source, origin=origin, first_line=1, allow_gaps=True)
        # The added marker makes the text before the author's first one a message of its own.
        marked = f"user:\n{with_fields_marked(source)}"
        self._chat = ChatTemplate(marked, origin=origin, first_line=0, allow_gaps=True)
        self._absent = dict.fromkeys(node.inputs)  # a skipped node gives None

    async def run(self, arguments: Fields, is_judging: bool) -> PromptText:
        arguments = self._absent | arguments
        opening, *messages = self._chat.render(_marked(arguments))
        marked = opening["content"] + "".join(
            f"{_BOUNDARY}{each['role']}{_BOUNDARY}{each['content']}" for each in messages
        )
        try:
            text = self._render(_plain(arguments))
        except Exception as error:  # an expression in a template can raise anything
            raise RowError("input", f"{self._origin} could not be filled in: {error}") from error
        return PromptText(text, marked if _BOUNDARY in marked else text)


class LlmNode:
    def __init__(
        self, node: Node, source: str, connections: Connections, *, model_varies: bool
    ) -> None:
        """Where its variants differ in the model, that is what is being tested, and so it wins."""
        self._model_varies = model_varies
        marked = with_fields_marked(source)
        _refuse_unsupported(node, marked)
        self._name = node.connection or "default"
        self._connections = connections
        self._absent = dict.fromkeys(node.inputs)
        self._template = ChatTemplate(
            marked, origin=str(node.source.path), markdown_images=True, allow_gaps=True
        )
        if "prompt" in node.inputs and "prompt" not in self._template.variables:
            source = "{{prompt}}"  # in promptflow, an input of this name takes the file's place
            self._template = ChatTemplate(f"user:\n{source}", origin="prompt")
        # Providers have retired the completions API, so such a prompt is sent as one message.
        self._completion = PromptNode(node, source) if node.api == "completion" else None
        literals = _literals(node)
        _settings(literals)  # so that a wrong one is refused before the run
        self.connection = self._connection(literals if wanted_model(literals) else node.inputs)

    def _connection(self, arguments: Fields) -> Connection:
        return self._connections.model(
            self._name, wanted_model(arguments), insist=self._model_varies
        )

    async def run(self, arguments: Fields, is_judging: bool) -> Any:
        arguments = self._absent | arguments
        request = ChatRequest(await self._messages(arguments), _settings(_plain(arguments)))
        model = Model(self._connection(_plain(arguments)))
        if is_judging:
            _, reply = await model.ask(request, lambda _: None)
        else:
            reply = await model.answer(request)
        return message_of(reply) if "tools" in request.parameters else without_thinking(reply.text)

    async def _messages(self, arguments: Fields) -> list[ChatMessage]:
        if self._completion:
            prompt = await self._completion.run(arguments, False)
            return [{"role": "user", "content": prompt.text}]
        messages = self._template.render(_printing_lines(_marked(arguments)))
        return [with_fields_read(each) for message in messages for each in _cut_at_roles(message)]


def _cut_at_roles(message: ChatMessage) -> list[ChatMessage]:
    """The messages in one, where it holds a prompt node's text."""
    content = message["content"]
    if not isinstance(content, str):
        if any(_BOUNDARY in part.get("text", "") for part in content):
            raise RowError("input", "a message cannot hold both an image and a prompt's roles")
        return [message]
    opening, *parts = content.split(_BOUNDARY)
    first = [message | {"content": opening.strip()}] if opening.strip() or not parts else []
    pairs = zip(parts[::2], parts[1::2], strict=False)
    return first + [{"role": role, "content": text.strip()} for role, text in pairs]


def _refuse_unsupported(node: Node, source: str) -> None:
    if node.api not in ("chat", "completion", "", None):
        raise InputError(f'the API "{node.api}" is not supported. Use chat or completion.')
    if node.inputs.get("functions") not in _UNSET:
        raise InputError('"functions" is not supported. Use "tools".')
    if marker := _TOOL_MESSAGE.search(source):
        raise InputError(
            f'{node.source.path} has a "{marker[1]}" message in a form that is not supported. '
            'Write "# tool:", and then "## tool_call_id:" and "## content:".'
        )


def _settings(arguments: Fields) -> dict[str, Any]:
    given = {key: arguments[key] for key in _SETTINGS if arguments.get(key) not in _UNSET}
    if given.get("max_tokens") == "inf":
        del given["max_tokens"]
    settings = {key: converted(key, value, _SETTINGS[key]) for key, value in given.items()}
    return {key: value for key, value in settings.items() if value not in _UNSET}
