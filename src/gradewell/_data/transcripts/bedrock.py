"""The content blocks of Bedrock's Converse API. Each has one key, which names its kind."""

from typing import Any

from gradewell._core.values import Fields
from gradewell._data.tools import call_named, content_text
from gradewell._data.transcripts.message import (
    ImagePart,
    Omitted,
    Part,
    Returned,
    as_list,
    filled,
    media,
)


def read_part(part: Fields) -> Part | None:
    match list(filled(part).items()):
        case [("text", str(text))] | [("guardContent", {"text": {"text": str(text)}})]:
            return text
        case [("citationsContent", {"content": list(pieces)})]:
            return content_text([filled(piece).get("text") for piece in pieces])
        case [("reasoningContent" | "cachePoint", _)]:
            return Omitted(part)
        case [("image", {"source": dict(source), "format": str(kind)})]:
            return media(part, f"image/{kind}", data=source.get("bytes"))
        case [("toolUse", dict(use))]:
            is_hosted = use.get("type") == "server_tool_use"
            return call_named(use.get("name"), use.get("input"), use.get("toolUseId"), is_hosted)
        case [("toolResult", dict(result))]:
            blocks = as_list(result.get("content"))
            is_json = len(blocks) == 1 and "json" in filled(blocks[0])
            content = blocks[0]["json"] if is_json else list(map(_result_part, blocks))
            is_error = result.get("status") == "error"
            return Returned(content, result.get("toolUseId"), is_error=is_error)
    return None


def _result_part(block: Any) -> Any:
    match read_part(filled(block)):
        case str(text):
            return {"type": "text", "text": text}
        case ImagePart(url):
            return {"type": "image_url", "image_url": url}
    return filled(block).get("json", block)
