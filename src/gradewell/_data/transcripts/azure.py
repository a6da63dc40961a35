"""The parts of Azure's agent messages."""

from gradewell._core.values import Fields
from gradewell._data.tools import FAILED, call_of
from gradewell._data.transcripts.message import Part, Returned, media


def read_part(part: Fields) -> Part | None:
    match part:
        case {"type": "text", "text": {"value": str(text)}}:
            return text
        case {"type": "tool_call"}:
            return call_of(part)
        case {"type": "tool_result", "tool_result": result}:
            is_error = bool(part.get("is_error")) or part.get("status") in FAILED
            return Returned(result, part.get("tool_call_id"), is_error=is_error)
        case {"type": "image_file"}:
            return media(part, None)
    return None
