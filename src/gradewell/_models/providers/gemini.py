"""Google's Gemini API: generateContent."""

import mimetypes
import re
from collections.abc import Mapping
from typing import Any, ClassVar
from urllib.parse import quote, urlsplit

from msgspec import Struct

from gradewell._core.chat import ChatReply
from gradewell._core.settings import ConnectionOptions
from gradewell._core.values import digest
from gradewell._models.providers.base import Body, Endpoint, from_json
from gradewell._models.providers.native import Native, present, renamed
from gradewell._models.providers.turns import (
    Call,
    Chat,
    Image,
    ImageLink,
    Part,
    Result,
    Turn,
    tool_call,
)

_NAMES = {
    "max_tokens": "maxOutputTokens",
    "stop": "stopSequences",
    "top_p": "topP",
    "top_k": "topK",
    "presence_penalty": "presencePenalty",
    "frequency_penalty": "frequencyPenalty",
}
_BESIDE_CONFIG = ("safetySettings", "safety_settings", "cachedContent", "cached_content")
_MODES = {"auto": "AUTO", "none": "NONE", "required": "ANY"}
_UNSIGNED = "skip_thought_signature_validator"  # Google's stand-in, for a call made elsewhere

_FILTERS = ("SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII", "MODEL_ARMOR")
_ENDINGS = {
    "STOP": "stop",
    "MAX_TOKENS": "length",
    "CONTINUATION": "length",
    **{kind + name: "content_filter" for name in _FILTERS for kind in ("", "IMAGE_")},
}


class _Call(Struct):
    name: str = ""
    args: Any = None
    id: str | None = None


class _Part(Struct, rename="camel"):
    text: str = ""
    thought: bool = False
    function_call: _Call | None = None
    thought_signature: str | None = None


class _Content(Struct):
    parts: list[_Part] = []


class _Candidate(Struct, rename="camel"):
    content: _Content | None = None
    finish_reason: str | None = None


class _Feedback(Struct, rename="camel"):
    block_reason: str | None = None


class _Usage(Struct, rename="camel"):
    prompt_token_count: int = 0  # with the cached ones
    cached_content_token_count: int = 0
    tool_use_prompt_token_count: int = 0
    candidates_token_count: int = 0
    thoughts_token_count: int = 0


class _Response(Struct, rename="camel"):
    candidates: list[_Candidate] = []
    prompt_feedback: _Feedback | None = None
    usage_metadata: _Usage | None = None
    model_version: str | None = None


class Gemini(Native):
    title = "Gemini"
    prefix = "gemini"
    key_variables = ("GOOGLE_API_KEY", "GEMINI_API_KEY")
    base_url = "https://generativelanguage.googleapis.com"
    url_variables = ("GOOGLE_GEMINI_BASE_URL",)
    least_judge_cap = 8192
    error_codes: ClassVar[Mapping[str, str]] = {
        r'"quotaId": ?"\w*PerDay|spending cap|credits are depleted': "insufficient_quota",
        r"API_KEY_INVALID|API key expired": "invalid_api_key",
        r"Developer instruction is not enabled": "unsupported system role",
    }
    refusals: ClassVar[Mapping[str, str]] = {
        r"response_?(mime_?type|json_?schema)|response mime type": "response_format",
        r'Unknown name "(\w+)"': r"\1",
    }

    def model_in(self, options: ConnectionOptions) -> str:
        return super().model_in(options).removeprefix("models/")

    def path(self, base: str, model: str) -> str:
        # Previews and aliases such as gemini-flash-latest are not in v1.
        version = "" if re.search(r"/v1(alpha|beta)?$", base) else "/v1beta"
        name = model.removeprefix("tunedModels/")
        kind = "models" if name == model else "tunedModels"
        return f"{base}{version}/{kind}/{quote(name, safe='')}:generateContent"

    def encode(self, body: Body) -> Body:
        chat = Chat(body)
        config = renamed(chat.parameters, _NAMES)
        beside = {name: config.pop(name) for name in _BESIDE_CONFIG if name in config}
        if chat.wants_json:
            config |= present(responseMimeType="application/json", responseJsonSchema=chat.schema)
        functions = [tool.described | {"parametersJsonSchema": tool.schema} for tool in chat.tools]
        calling = present(
            mode=_MODES.get(chat.tool_choice or ""),
            allowedFunctionNames=chat.chosen_tool and [chat.chosen_tool],
        )
        return beside | present(
            contents=list(map(_content, chat.turns)),
            systemInstruction=chat.system and {"parts": [{"text": chat.system}]},
            tools=functions and [{"functionDeclarations": functions}],
            toolConfig=functions and present(functionCallingConfig=calling),
            generationConfig=config,
        )

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        return {"x-goog-api-key": endpoint.api_key} if endpoint.api_key else {}

    def decode(self, body: bytes) -> ChatReply | None:
        response = from_json(body, _Response) or _Response()
        candidate = next(iter(response.candidates), _Candidate())
        parts = [part for part in (candidate.content or _Content()).parts if not part.thought]
        calls = [
            tool_call(call.id or _id_for(call, n), call.name, call.args, part.thought_signature)
            for n, part in enumerate(parts)
            if (call := part.function_call)
        ]
        ending = _ENDINGS.get(candidate.finish_reason or "", candidate.finish_reason)
        if response.prompt_feedback and response.prompt_feedback.block_reason:
            ending = "content_filter"
        if not (parts or ending):
            return None
        usage = response.usage_metadata or _Usage()
        return ChatReply(
            text="".join(part.text for part in parts),
            finish_reason="tool_calls" if calls and ending == "stop" else ending,
            model=response.model_version,
            prompt_tokens=usage.prompt_token_count + usage.tool_use_prompt_token_count,
            completion_tokens=usage.candidates_token_count + usage.thoughts_token_count,
            tool_calls=calls or None,
            cache_read_tokens=usage.cached_content_token_count,
        )


def _id_for(call: _Call, position: int) -> str:
    return f"call_{digest([call.name, call.args, position])[:16]}"


def _content(turn: Turn) -> Body:
    parts = list(map(_part, turn.parts))
    if first_call := next((part for part in parts if "functionCall" in part), None):
        first_call.setdefault("thoughtSignature", _UNSIGNED)
    return {"role": "model" if turn.role == "assistant" else "user", "parts": parts}


def _part(part: Part) -> Body:
    match part:
        case Image(media_type, data):
            return {"inlineData": {"mimeType": media_type, "data": data}}
        case ImageLink(url):
            media_type = mimetypes.guess_type(urlsplit(url).path)[0] or ""
            return {"fileData": present(fileUri=url, mimeType=media_type)}
        case Call(id, name, arguments, signature):
            call = {"id": id, "name": name, "args": arguments}
            return present(functionCall=call, thoughtSignature=signature)
        case Result(Call(id, name), text):
            return {"functionResponse": {"id": id, "name": name, "response": {"output": text}}}
    return {"text": part}
