"""Tool calls, their results and tools' definitions, from each vendor's shape into one."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import msgspec

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, as_text

IMAGE_PARTS = ("image_url", "input_image", "image")
TEXT_PARTS = ("text", "input_text", "output_text")
AN_IMAGE = "[an image]"  # stands in its place in a text

_FUNCTION_CALLS = ("tool_call", "function_call", "openapi_call", "custom_tool_call", "tool_use")
_NAMED_CALLS = ("", "function", "custom", *_FUNCTION_CALLS)
_WRAPPERS = ("tool_call", "function_call", "function", "custom")  # outermost first
_ARGUMENTS = ("arguments", "input", "action", "operation", "args", "parameters")
_ABOUT_A_CALL = ("type", "name", "id", "call_id", "tool_call_id", "index", "status", *_WRAPPERS)
_FAILED = ("failed", "incomplete")
_AZURE_HOSTED = (
    *("file_search", "code_interpreter", "azure_ai_search", "sharepoint_grounding"),
    *("bing_grounding", "bing_custom_search", "fabric_dataagent"),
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


def is_call(kind: str) -> bool:
    return kind.endswith(("_call", "tool_use"))


def is_result(kind: str) -> bool:
    return kind.endswith(("_call_output", "tool_result", "tool_search_output"))


def call_of(given: Fields) -> ToolCall:
    """Its name is empty if it has none."""
    kind, call = str(given.get("type") or ""), _unwrapped(given)
    name = call.get("name") or ("" if kind in _NAMED_CALLS else kind.removesuffix("_call"))
    arguments = _first(call, *_ARGUMENTS)
    if kind.startswith("custom"):  # such a tool takes free text
        arguments = {"input": arguments}
    elif arguments is None:
        arguments = {key: call[key] for key in ("queries", "code") if key in call}
    is_hosted = kind not in _NAMED_CALLS or (kind == "tool_call" and name in _AZURE_HOSTED)
    made = ToolCall(as_text(name), _arguments(arguments), is_hosted=is_hosted)
    made.id = _first(call, "tool_call_id", "call_id", "id")
    if call.get("error") or call.get("status") in _FAILED:
        made.result = result_of(call.get("error") or call["status"], is_error=True)
    elif (held := _first(call, "tool_result", "output", "outputs", "results")) is not None:
        made.result = result_of(held)
    elif kind not in _NAMED_CALLS and call.get("status") == "completed" and "call_id" not in call:
        made.result = WITHHELD
    return made


def stray_keys(given: Fields) -> list[str]:
    """The keys, such as "tool_input", that may hold the arguments of a call which has none."""
    call = _unwrapped(given)
    if str(given.get("type") or "") not in _NAMED_CALLS or _first(call, *_ARGUMENTS) is not None:
        return []
    return [key for key, value in call.items() if value and key not in _ABOUT_A_CALL]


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


def result_in(part: Fields) -> tuple[Any, ToolResult]:
    """The id of the call that a part answers, if it says, and the answer."""
    value = _first(part, "tool_result", part["type"], "output", "content", "tools")
    result = result_of(value, is_error=bool(part.get("is_error")) or part.get("status") in _FAILED)
    return _first(part, "tool_use_id", "tool_call_id", "call_id"), result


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
        return bool(part.keys() & {"image_url", "source", "file_id"})
    return kind in TEXT_PARTS and "text" in part


def content_text(content: Any) -> str:
    if content is None or content == {}:
        return ""
    if isinstance(content, list):
        return "\n\n".join(text for part in content if (text := content_text(part)).strip())
    if isinstance(content, dict):
        if content.get("type") in (*TEXT_PARTS, "refusal"):
            return content_text(_first(content, "text", "refusal"))
        if content.get("type") in IMAGE_PARTS:
            return AN_IMAGE
    return as_text(content)


def tools_of(definitions: Any) -> dict[str, Tool]:
    return {tool.name: tool for tool in _tools(listed(definitions, "tool_definitions"))}


def _tools(definitions: list[Any]) -> Iterator[Tool]:
    for number, given in enumerate(definitions, 1):
        if not isinstance(given, dict) or not given.keys() & {"name", "type", "function"}:
            raise RowError("input", f"tool_definitions: entry {number} is no object with a name")
        if isinstance(group := _first(given, "functions", "tools"), list):  # OpenAPI; a namespace
            yield from _tools(group)
            continue
        inner = _first(given, "function", "custom")
        tool = inner if isinstance(inner, dict) else given
        kind = given.get("type") or ""
        if not (name := tool.get("name") or (kind not in _NAMED_CALLS and kind)):
            raise RowError("input", f"tool_definitions: entry {number} has no name")
        schema = decoded(_first(tool, "parameters", "input_schema", "inputSchema"))
        yield Tool(as_text(name), content_text(tool.get("description")), schema)


def listed(value: Any, name: str) -> list[Any]:
    """A list, a lone entry, or either as JSON in a cell."""
    if isinstance(value, str):
        try:
            value = msgspec.json.decode(value) if value.strip() else None
        except (msgspec.DecodeError, RecursionError) as error:
            is_python = value.lstrip("[{ ").startswith("'")  # as pandas writes a list to a CSV
            cure = ". It is written as Python: save it with json.dumps" if is_python else ""
            raise RowError("input", f"{name} is not valid JSON ({error}){cure}") from None
    return [] if value is None else value if isinstance(value, list) else [value]


def decoded(value: Any) -> Any:
    """The object or list that a string holds as JSON. Anything else stays as it is."""
    if isinstance(value, str) and value.lstrip().startswith(("[", "{")):
        with suppress(msgspec.DecodeError, RecursionError):
            return msgspec.json.decode(value)
    return value


def _first(given: Fields, *keys: str) -> Any:
    return next((given[key] for key in keys if given.get(key) is not None), None)
