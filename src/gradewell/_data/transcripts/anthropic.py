"""The content blocks of Anthropic's messages."""

from gradewell._core.values import Fields
from gradewell._data.tools import call_of, content_text, first
from gradewell._data.transcripts.message import Omitted, Part, Returned, filled, media


def read_part(part: Fields) -> Part | None:
    match part:
        case {"type": "thinking" | "redacted_thinking"}:
            return Omitted(part)
        case {"type": "image", "source": dict(source)}:
            kind = source.get("media_type") or "image"
            return media(part, kind, data=source.get("data"), url=source.get("url"))
        case {"type": "document", "source": {"type": "text", "data": str(text)}}:
            return content_text([part.get("title"), text])
        case {"type": "document", "source": {"type": "base64" | "url" | "file"} as source}:
            return media(part, source.get("media_type"))
        case {"type": "search_result", "content": list(passages)}:
            return content_text([part.get("title"), *passages])
        case {"type": str(kind)} if kind.endswith("tool_use"):
            return call_of(part)
        case {"type": str(kind)} if kind.endswith("tool_result"):
            content = first(part, "content", "output", "result")
            # A tool that Anthropic runs says so in its content's type.
            has_failed = str(filled(content).get("type")).endswith("tool_result_error")
            is_error = has_failed or bool(part.get("is_error"))
            return Returned(content, first(part, "tool_use_id", "tool_call_id"), is_error=is_error)
    return None
