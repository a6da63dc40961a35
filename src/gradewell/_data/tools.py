"""Tool calls, their results and tools' definitions, from each vendor's shape into one."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text
from gradewell._data.schema_dialects import as_json_schema

IMAGE_PARTS = ("image_url", "input_image", "image")
TEXT_PARTS = ("text", "input_text", "output_text")
AN_IMAGE = "[an image]"  # stands in its place in a text

_FUNCTION_CALLS = ("tool_call", "function_call", "openapi_call", "custom_tool_call", "tool_use")
_NAMED_CALLS = ("", "function", "custom", *_FUNCTION_CALLS)
_WRAPPERS = ("tool_call", "function_call", "function", "custom")  # outermost first
_ARGUMENTS = (
    *("arguments", "input", "action", "operation", "args", "parameters"),
    *("kwargs", "inputParameters", "input_parameters"),  # tau-bench's; DeepEval's
)
_ABOUT_A_CALL = (
    *("type", "name", "id", "call_id", "tool_call_id", "index", "status", *_WRAPPERS),
    *("description", "reasoning", "output"),
)
FAILED = ("failed", "incomplete")
_AZURE_HOSTED = (
    *("file_search", "code_interpreter", "azure_ai_search", "sharepoint_grounding"),
    *("bing_grounding", "bing_custom_search", "fabric_dataagent"),
)
_GROUPS = ("functions", "tools", "function_declarations", "functionDeclarations")
_SCHEMAS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parameters_json_schema", "parametersJsonSchema"),
)
# Gemini's own tools and Bedrock's cache mark, which are a key with no name in it.
_NAMELESS = re.compile(
    r"(google_?(search|maps)|code_?execution|url_?context|file_?search|computer_?use|retrieval"
    r"|enterprise_?web|cachePoint|systemTool).*",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class ToolResult:
    value: Any  # an object, a list or text
    is_error: bool = False  # by the transcript's own mark, which only some formats have


WITHHELD = ToolResult("completed; the provider does not show what it found")


@dataclass
class ToolCall:
    name: str
    arguments: Fields | str  # text: the agent wrote something other than a JSON object
    result: ToolResult | None = None
    is_hosted: bool = False  # the provider runs the tool, so nobody defines it
    id: Any = field(default=None, compare=False)

    @property
    def shown(self) -> Fields:
        kind = "malformed_arguments" if isinstance(self.arguments, str) else "arguments"
        shown = {"tool": self.name, kind: self.arguments}
        if self.result:
            shown["error" if self.result.is_error else "result"] = self.result.value
        return shown

    @property
    def wording(self) -> str:
        """The call without its result, and with its texts as they are, not escaped as JSON."""
        return "\n".join([f"Tool call: {self.name}", *_lines(self.arguments, "")])


def _lines(value: Any, label: str) -> Iterator[str]:
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{label}{key}: ")
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, label)
    else:
        yield label + as_text(value)


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: Any  # a JSON Schema, or None


def invented(call: ToolCall, tools: dict[str, Tool]) -> bool:
    """Whether it calls a tool that does not exist. With no definitions, that is unknown."""
    return bool(tools) and call.name not in tools and not call.is_hosted


def call_named(name: Any, arguments: Any, id: Any = None, is_hosted: bool = False) -> ToolCall:
    given = {} if arguments is None else _arguments(arguments)
    return ToolCall(as_text(name or ""), given, is_hosted=is_hosted, id=id)


def call_of(given: Fields) -> ToolCall:
    """Its name is empty if it has none."""
    kind, call = _kind_of(given), _unwrapped(given)
    name = call.get("name") or ("" if kind in _NAMED_CALLS else kind.removesuffix("_call"))
    arguments = first(call, *_ARGUMENTS)
    if kind.startswith("custom"):  # such a tool takes free text
        arguments = {"input": arguments}
    elif arguments is None:
        arguments = {key: call[key] for key in ("queries", "code") if key in call}
    is_hosted = kind not in _NAMED_CALLS or (kind == "tool_call" and name in _AZURE_HOSTED)
    made = call_named(name, arguments, first(call, "tool_call_id", "call_id", "id"), is_hosted)
    if call.get("error") or call.get("status") in FAILED:
        made.result = result_of(call.get("error") or call["status"], is_error=True)
    elif (held := first(call, "tool_result", "output", "outputs", "results")) is not None:
        made.result = result_of(held)
    elif kind not in _NAMED_CALLS and call.get("status") == "completed" and "call_id" not in call:
        made.result = WITHHELD
    return made


def stray_keys(given: Fields) -> list[str]:
    """The keys, such as "tool_input", that may hold the arguments of a call which has none."""
    call = _unwrapped(given)
    is_named = _kind_of(given) in _NAMED_CALLS and "name" in call
    if not is_named or first(call, *_ARGUMENTS) is not None:
        return []
    return [key for key, value in call.items() if value and key not in _ABOUT_A_CALL]


def _kind_of(call: Fields) -> str:
    return str(call.get("type") or "").lower()


def _unwrapped(call: Fields) -> Fields:
    for wrapper in _WRAPPERS:
        if isinstance(call.get(wrapper), dict):
            call = call | call[wrapper]
    return call


def _arguments(given: Any) -> Fields | str:
    if isinstance(given, str) and not given.strip():
        return {}
    value = decoded(given)
    return value if isinstance(value, dict) else as_text(given)


def result_of(value: Any, *, is_error: bool = False) -> ToolResult:
    """The same whether it was written as a value, as JSON in a string or as parts."""
    if isinstance(value, list) and value and all(map(_is_content, value)):
        value = content_text(value)
    value = decoded(value)
    if isinstance(value, dict) and value.get("type") == "computer_screenshot":
        value = AN_IMAGE
    return ToolResult(value if isinstance(value, dict | list) else content_text(value), is_error)


def _is_content(part: Any) -> bool:
    kind = part.get("type") if isinstance(part, dict) else None
    if kind in IMAGE_PARTS:
        return bool(part.keys() & {"image_url", "source", "file_id", "base64", "url"})
    return kind in TEXT_PARTS and "text" in part


def content_text(content: Any) -> str:
    if content is None or content == {}:
        return ""
    if isinstance(content, list):
        return "\n\n".join(text for part in content if (text := content_text(part)).strip())
    if isinstance(content, dict):
        if content.get("type") in (*TEXT_PARTS, "refusal"):
            return content_text(first(content, "text", "refusal"))
        if content.get("type") in IMAGE_PARTS:
            return AN_IMAGE
    return as_text(content)


def tools_of(definitions: Any) -> dict[str, Tool]:
    return {tool.name: tool for tool in _tools(listed(definitions, "tool_definitions"))}


def _tools(definitions: list[Any]) -> Iterator[Tool]:
    for number, given in enumerate(definitions, 1):
        given = {k: v for k, v in given.items() if v is not None} if isinstance(given, dict) else {}
        if isinstance(group := first(given, *_GROUPS), list):
            yield from _tools(group)
            continue
        if given and all(map(_NAMELESS.fullmatch, given)):
            continue
        if not given.keys() & {"name", "type", "function", "toolSpec"}:
            raise RowError("input", f"tool_definitions: entry {number} is no object with a name")
        inner = first(given, "function", "custom", "toolSpec")
        tool = inner if isinstance(inner, dict) else given
        kind = given.get("type") or ""
        if not (name := tool.get("name") or (kind not in _NAMED_CALLS and kind)):
            raise RowError("input", f"tool_definitions: entry {number} has no name")
        schema = decoded(first(tool, *_SCHEMAS))
        if "toolSpec" in given and isinstance(schema, dict):
            schema = decoded(schema.get("json"))
        yield Tool(as_text(name), content_text(tool.get("description")), as_json_schema(schema))


def listed(value: Any, name: str) -> list[Any]:
    """A list, a lone entry, or either as JSON in a cell."""
    if isinstance(value, str):
        value = json_in(value, name) if value.strip() else None
    return [] if value is None else value if isinstance(value, list) else [value]


def json_in(cell: str, name: str) -> Any:
    try:
        return msgspec.json.decode(cell)
    except (msgspec.DecodeError, RecursionError) as error:
        is_python = cell.lstrip("[{ ").startswith("'")  # as pandas writes a list to a CSV
        cure = ". It is written as Python: save it with json.dumps" if is_python else ""
        raise RowError("input", f"{name} is not valid JSON ({error}){cure}") from None


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def first(given: Fields, *keys: str) -> Any:
    return next((given[key] for key in keys if given.get(key) is not None), None)
