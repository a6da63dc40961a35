"""The items of OpenAI's Responses API, where a call and its output are items with no role."""

from gradewell._core.values import Fields
from gradewell._data.tools import FAILED, ToolCall, call_of, first
from gradewell._data.transcripts.message import Message, Omitted, Part, ReadParts, Returned, media
from gradewell._data.transcripts.openai_chat import image_of

APPROVAL = "mcp_approval_request"
# Other types end in "_call" too, but so may an application's own, such as "phone_call".
TELLING_TYPES = (
    *("function_call", "function_call_output", "tool_call", "tool_use", "output_text"),
    *("web_search_call", "code_interpreter_call", "image_generation_call", "computer_call"),
    *("shell_call", "local_shell_call", "apply_patch_call"),
)
_OMITTED = (
    *("reasoning", "compaction", "item_reference"),
    *("mcp_list_tools", "mcp_approval_response", APPROVAL),
)


def read_part(part: Fields) -> Part | None:
    match part:
        case {"type": "input_text" | "output_text", "text": str(text)}:
            return text
        case {"type": "input_image"}:
            return image_of(part)
        case {"type": "input_file" | "output_image" | "output_audio"}:
            return media(part, None)
        case {"type": str(kind)} if kind in _OMITTED:
            return Omitted(part)
        case {"type": str(kind)} if kind.endswith(("_call_output", "tool_search_output")):
            output = first(part, kind, "output", "content", "tools")
            call_id = first(part, "call_id", "tool_call_id")
            return Returned(output, call_id, is_error=part.get("status") in FAILED)
        case {"type": str(kind)} if kind.endswith("_call"):
            return call_of(part)
    return None


def is_message(item: Fields) -> bool:
    """Any format's call, result or thinking may stand alone like this."""
    return "role" not in item and isinstance(item.get("type"), str)


def read(item: Fields, read_parts: ReadParts) -> list[Message]:
    match parts := read_parts(item):
        case [Omitted()]:
            is_sure = bool(
                item.keys() & {"arguments", "signature"} or {"id", "summary"} <= set(item)
            )
        case [Returned() | ToolCall()]:
            has_call = item.keys() & {"arguments", "input", "queries", "function"}
            is_sure = bool(has_call) or item["type"] in TELLING_TYPES
        case _:
            return []
    role = "tool" if isinstance(parts[0], Returned) else "assistant"
    return [Message(role, parts, is_doubtful=not is_sure)]
