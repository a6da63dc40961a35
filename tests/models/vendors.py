"""A small mock of each vendor's API on a loopback port. test_vendor_sdks.py holds them to the SDKs.

To add a vendor, subclass `Mock` and list it in `MOCKS`.
"""

# ruff: noqa: RUF012

import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

KEY = "sk-mock-0123456789abcdef"
THOUGHT = 'Perhaps {"score": 1}.'
# What every reply counts. The prompt includes the cached tokens, and the output the thinking.
PROMPT, CACHE_READ, CACHE_WRITE, OUTPUT, THINKING = 100, 60, 15, 30, 20
WAIT = 0.25  # seconds, as a throttled caller is told


@dataclass
class Says:
    text: str = '{"reason": "Fine.", "score": 4}'
    ending: str = "stop"  # a key of the mock's `endings`, or else sent as it is
    calls: list[tuple[str, dict]] = field(default_factory=list)


@dataclass
class Asked:
    """What a request says, whatever the vendor's format."""

    system: str = ""
    turns: list[tuple] = field(default_factory=list)  # (role, kind, value), one for each part
    tools: dict[str, dict] = field(default_factory=dict)
    schema: dict | None = None
    temperature: float | None = None
    cap: int | None = None

    @property
    def text(self):
        return "\n".join([self.system, *(value for _, kind, value in self.turns if kind == "text")])


@dataclass
class Received:
    path: str
    headers: dict[str, str]
    payload: bytes

    @property
    def body(self):
        return json.loads(self.payload)


class Mock:
    """`script` lists the replies, and the last repeats. Each is a `Says`, a key of `errors`, a
    (status, body, headers), or a function from `Asked` to one of those.
    """

    type: str
    prefix: str
    model: str
    path: str
    url_variable: str
    key_variable: str | None
    key_header: tuple[str, str]
    endings: dict[str, str]
    errors: dict[str, tuple[int, Any, dict]]
    cached = (CACHE_READ, CACHE_WRITE)

    def __init__(self):
        self.script, self.received = [Says()], []
        mock = self

        class Handler(BaseHTTPRequestHandler):
            def do_POST(self):
                payload = self.rfile.read(int(self.headers.get("content-length", 0)))
                headers = {name.lower(): value for name, value in self.headers.items()}
                status, body, extra = mock.respond(Received(self.path, headers, payload))
                content = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                usual = {"content-type": "application/json", "content-length": len(content)}
                for name, value in (usual | extra).items():
                    self.send_header(name, str(value))
                self.end_headers()
                self.wfile.write(content)

            def do_GET(self):
                self.do_POST()

            def log_message(self, *_):
                pass

        self._server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self._server.server_port}"

    def __enter__(self):
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.shutdown()
        self._server.server_close()

    @property
    def name(self):
        return self.prefix + self.model

    @property
    def asked(self):
        return [self.read(each.body) for each in self.received]

    def set_variables(self, monkeypatch):
        monkeypatch.setenv(self.url_variable, self.url)
        if self.key_variable:
            monkeypatch.setenv(self.key_variable, KEY)

    def respond(self, request):
        self.received.append(request)
        if request.path != self.path:
            return 404, {"message": f"No route {request.path}"}, {}
        step = self.script.pop(0) if len(self.script) > 1 else self.script[0]
        step = step(self.read(request.body)) if callable(step) else step
        if isinstance(step, Says):
            ending = "tool_calls" if step.calls else step.ending
            return 200, self.write(step, self.endings.get(ending, ending)), {}
        return self.errors[step] if isinstance(step, str) else step

    def read(self, body) -> Asked:
        raise NotImplementedError

    def write(self, says, ending):
        raise NotImplementedError


def _openai_error(status, code, message, param=None, headers=None):
    error = {"message": message, "type": "invalid_request_error", "param": param, "code": code}
    return status, {"error": error}, headers or {}


class OpenAI(Mock):
    type, prefix, model, path = "openai", "", "gpt-mock", "/v1/chat/completions"
    url_variable, key_variable = "OPENAI_BASE_URL", "OPENAI_API_KEY"
    key_header = ("authorization", f"Bearer {KEY}")
    cached = (CACHE_READ, 0)
    endings = {"filtered": "content_filter"}
    errors = {
        "wrong_key": _openai_error(401, "invalid_api_key", f"Incorrect API key provided: {KEY}"),
        "no_model": _openai_error(404, "model_not_found", "The model `gpt-mock` does not exist"),
        "spent": _openai_error(429, "insufficient_quota", "You exceeded your current quota"),
        "throttled": _openai_error(
            429, "rate_limit_exceeded", "Rate limit reached", None, {"retry-after-ms": WAIT * 1000}
        ),
        "broken": (500, {"error": {"message": "The server had an error"}}, {}),
        "too_long": _openai_error(400, "context_length_exceeded", "Too many tokens", "messages"),
        "no_temperature": _openai_error(
            400, "unsupported_parameter", "Unsupported parameter: 'temperature'", "temperature"
        ),
        "no_schema": _openai_error(400, None, "json_schema is not supported", "response_format"),
    }

    def read(self, body):
        asked, names = Asked(temperature=body.get("temperature")), {}
        asked.cap = body.get("max_tokens") or body.get("max_completion_tokens")
        asked.schema = body.get("response_format", {}).get("json_schema", {}).get("schema")
        functions = [tool["function"] for tool in body.get("tools", ())]
        asked.tools = {each["name"]: each["parameters"] for each in functions}
        for message in body["messages"]:
            role, content = message["role"], message.get("content") or []
            if role == "system":
                asked.system = content
            elif role == "tool":
                asked.turns.append(("user", "result", (names[message["tool_call_id"]], content)))
            else:
                for part in [{"text": content}] if isinstance(content, str) else content:
                    image = part.get("image_url", {}).get("url")
                    asked.turns.append((role, "image" if image else "text", image or part["text"]))
            for call in message.get("tool_calls", ()):
                name = names[call["id"]] = call["function"]["name"]
                asked.turns.append(
                    (role, "call", (name, json.loads(call["function"]["arguments"])))
                )
        return asked

    def write(self, says, ending):
        calls = [
            {"id": f"call_{name}", "type": "function"}
            | {"function": {"name": name, "arguments": json.dumps(arguments)}}
            for name, arguments in says.calls
        ]
        message = {"role": "assistant", "content": says.text, "tool_calls": calls or None}
        usage = {
            "prompt_tokens": PROMPT,
            "completion_tokens": OUTPUT,
            "total_tokens": PROMPT + OUTPUT,
            "prompt_tokens_details": {"cached_tokens": CACHE_READ},
            "completion_tokens_details": {"reasoning_tokens": THINKING},
        }
        choice = {"index": 0, "message": message, "finish_reason": ending}
        about = {"id": "c1", "object": "chat.completion", "created": 1, "model": self.model}
        return about | {"choices": [choice], "usage": usage}


class Azure(OpenAI):
    type, prefix = "azure_openai", "azure:"
    path = "/openai/deployments/gpt-mock/chat/completions?api-version=2024-10-21"
    url_variable, key_variable = "AZURE_OPENAI_ENDPOINT", "AZURE_OPENAI_API_KEY"
    key_header = ("api-key", KEY)


_CLAUDE_ENDINGS = {"stop": "end_turn", "length": "max_tokens", "tool_calls": "tool_use"}


def anthropic_error(status, kind, message, headers=None, **more):
    return (
        status,
        {"type": "error", "error": {"type": kind, "message": message, **more}},
        headers or {},
    )


class Anthropic(Mock):
    type, prefix, model, path = "anthropic", "anthropic:", "claude-mock", "/v1/messages"
    url_variable, key_variable = "ANTHROPIC_BASE_URL", "ANTHROPIC_API_KEY"
    key_header = ("x-api-key", KEY)
    endings = _CLAUDE_ENDINGS | {"refused": "refusal"}
    errors = {
        "wrong_key": anthropic_error(401, "authentication_error", f"invalid x-api-key {KEY}"),
        "no_model": anthropic_error(404, "not_found_error", "model: claude-mock"),
        "spent": anthropic_error(
            400, "invalid_request_error", "You have reached your specified API usage limits."
        ),
        "throttled": anthropic_error(429, "rate_limit_error", "Slow down", {"retry-after": WAIT}),
        "broken": anthropic_error(529, "overloaded_error", "Overloaded"),
        "too_long": anthropic_error(
            400, "invalid_request_error", "prompt is too long: 250000 tokens > 200000 maximum"
        ),
        "no_temperature": anthropic_error(
            400, "invalid_request_error", "`temperature` is deprecated for this model."
        ),
        "no_schema": anthropic_error(
            400, "invalid_request_error", "'claude-mock' does not support output format."
        ),
    }

    def read(self, body):
        asked, names = Asked(body.get("system", ""), cap=body["max_tokens"]), {}
        asked.temperature = body.get("temperature")
        asked.schema = body.get("output_config", {}).get("format", {}).get("schema")
        asked.tools = {tool["name"]: tool["input_schema"] for tool in body.get("tools", ())}
        for message in body["messages"]:
            for block in message["content"]:
                match block:
                    case {"type": "image", "source": {"media_type": kind, "data": data}}:
                        part = "image", f"data:{kind};base64,{data}"
                    case {"type": "tool_use", "id": id, "name": name, "input": arguments}:
                        names[id], part = name, ("call", (name, arguments))
                    case {"type": "tool_result", "tool_use_id": id, "content": text}:
                        part = "result", (names[id], text)
                    case _:
                        part = "text", block["text"]
                asked.turns.append((message["role"], *part))
        return asked

    def write(self, says, ending):
        content = [
            {"type": "thinking", "thinking": THOUGHT, "signature": "c2lnbmVk"},
            {"type": "text", "text": says.text},
            *(
                {"type": "tool_use", "id": f"toolu_{n}", "name": n, "input": a}
                for n, a in says.calls
            ),
        ]
        usage = {
            "input_tokens": PROMPT - CACHE_READ - CACHE_WRITE,
            "cache_read_input_tokens": CACHE_READ,
            "cache_creation_input_tokens": CACHE_WRITE,
            "output_tokens": OUTPUT,
        }
        about = {"id": "msg_1", "type": "message", "role": "assistant", "model": self.model}
        return about | {"content": content, "stop_reason": ending, "usage": usage}


def gemini_error(code, status, message, **details):
    listed = [{"@type": f"type.googleapis.com/google.rpc.{k}", **v} for k, v in details.items()]
    return (
        code,
        {"error": {"code": code, "message": message, "status": status, "details": listed}},
        {},
    )


def _gemini_quota(name):
    return gemini_error(
        429,
        "RESOURCE_EXHAUSTED",
        "You exceeded your current quota, please check your plan and billing details.",
        QuotaFailure={"violations": [{"quotaId": name}]},
        RetryInfo={"retryDelay": f"{WAIT}s"},
    )


class Gemini(Mock):
    type, prefix, model = "gemini", "gemini:", "gemini-mock"
    path = "/v1beta/models/gemini-mock:generateContent"
    url_variable, key_variable = "GOOGLE_GEMINI_BASE_URL", "GEMINI_API_KEY"
    key_header = ("x-goog-api-key", KEY)
    cached = (CACHE_READ, 0)
    endings = {"stop": "STOP", "length": "MAX_TOKENS", "tool_calls": "STOP", "filtered": "SAFETY"}
    errors = {
        "wrong_key": gemini_error(400, "INVALID_ARGUMENT", "API key not valid."),
        "no_model": gemini_error(404, "NOT_FOUND", "models/gemini-mock is not found"),
        "spent": _gemini_quota("GenerateRequestsPerDayPerProjectPerModel-FreeTier"),
        "throttled": _gemini_quota("GenerateRequestsPerMinutePerProjectPerModel"),
        "broken": gemini_error(500, "INTERNAL", "An internal error has occurred."),
        "too_long": gemini_error(
            400, "INVALID_ARGUMENT", "The input token count (1200000) exceeds the maximum."
        ),
        "no_temperature": gemini_error(400, "INVALID_ARGUMENT", "temperature is not supported."),
        "no_schema": gemini_error(400, "INVALID_ARGUMENT", "JSON mode is not enabled for it"),
    }

    def read(self, body):
        config = body.get("generationConfig", {})
        asked = Asked(schema=config.get("responseJsonSchema"), cap=config.get("maxOutputTokens"))
        asked.temperature = config.get("temperature")
        asked.system = "".join(
            p["text"] for p in body.get("systemInstruction", {}).get("parts", ())
        )
        functions = [f for tool in body.get("tools", ()) for f in tool["functionDeclarations"]]
        asked.tools = {each["name"]: each["parametersJsonSchema"] for each in functions}
        for content in body["contents"]:
            for block in content["parts"]:
                match block:
                    case {"inlineData": {"mimeType": kind, "data": data}}:
                        part = "image", f"data:{kind};base64,{data}"
                    case {"functionCall": {"name": name, "args": arguments}}:
                        part = "call", (name, arguments)
                    case {"functionResponse": {"name": name, "response": {"output": text}}}:
                        part = "result", (name, text)
                    case _:
                        part = "text", block["text"]
                asked.turns.append(({"model": "assistant", "user": "user"}[content["role"]], *part))
        return asked

    def write(self, says, ending):
        calls = [{"functionCall": {"name": name, "args": args}} for name, args in says.calls]
        for first in calls[:1]:
            first["thoughtSignature"] = "c2lnbmVk"
        parts = [{"text": THOUGHT, "thought": True}, {"text": says.text}, *calls]
        usage = {
            "promptTokenCount": PROMPT,
            "cachedContentTokenCount": CACHE_READ,
            "candidatesTokenCount": OUTPUT - THINKING,
            "thoughtsTokenCount": THINKING,
            "totalTokenCount": PROMPT + OUTPUT,
        }
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": ending}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": self.model}


def bedrock_error(status, kind, message, headers=None):
    return status, {"message": message}, {"x-amzn-errortype": f"{kind}Exception", **(headers or {})}


class Bedrock(Mock):
    type, prefix = "bedrock", "bedrock:"
    model = "arn:aws:bedrock:eu-west-1:123456789012:inference-profile/eu.mock-v1:0"
    path = f"/model/{model.replace(':', '%3A').replace('/', '%2F')}/converse"
    url_variable, key_variable = "AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_BEARER_TOKEN_BEDROCK"
    key_header = ("authorization", f"Bearer {KEY}")
    endings = _CLAUDE_ENDINGS | {"filtered": "guardrail_intervened"}
    errors = {
        "wrong_key": bedrock_error(403, "UnrecognizedClient", "The security token is invalid."),
        "no_model": bedrock_error(400, "Validation", "The provided model identifier is invalid."),
        "spent": bedrock_error(429, "Throttling", "Too many tokens per day, please wait."),
        "throttled": bedrock_error(
            429, "Throttling", "Too many requests.", {"x-amz-retry-after": int(WAIT * 1000)}
        ),
        "broken": bedrock_error(424, "ModelError", "The model failed to process the request."),
        "too_long": bedrock_error(400, "Validation", "Input is too long for requested model."),
        "no_temperature": bedrock_error(
            400, "Validation", "This model doesn't support the temperature field."
        ),
        "no_schema": bedrock_error(
            400, "Validation", "This model doesn't support the outputConfig field."
        ),
    }

    def read(self, body):
        config, names = body.get("inferenceConfig", {}), {}
        asked = Asked(temperature=config.get("temperature"), cap=config.get("maxTokens"))
        asked.system = "".join(block["text"] for block in body.get("system", ()))
        if wanted := body.get("outputConfig"):
            asked.schema = json.loads(wanted["textFormat"]["structure"]["jsonSchema"]["schema"])
        specs = [tool["toolSpec"] for tool in body.get("toolConfig", {}).get("tools", ())]
        asked.tools = {spec["name"]: spec["inputSchema"]["json"] for spec in specs}
        for message in body["messages"]:
            for block in message["content"]:
                match block:
                    case {"image": {"format": kind, "source": {"bytes": data}}}:
                        part = "image", f"data:image/{kind};base64,{data}"
                    case {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}:
                        names[id], part = name, ("call", (name, arguments))
                    case {"toolResult": {"toolUseId": id, "content": [{"text": text}]}}:
                        part = "result", (names[id], text)
                    case _:
                        part = "text", block["text"]
                asked.turns.append((message["role"], *part))
        return asked

    def write(self, says, ending):
        content = [
            {"reasoningContent": {"reasoningText": {"text": THOUGHT, "signature": "c2lnbmVk"}}},
            {"text": says.text},
            *({"toolUse": {"toolUseId": f"use_{n}", "name": n, "input": a}} for n, a in says.calls),
        ]
        usage = {
            "inputTokens": PROMPT - CACHE_READ - CACHE_WRITE,
            "cacheReadInputTokens": CACHE_READ,
            "cacheWriteInputTokens": CACHE_WRITE,
            "outputTokens": OUTPUT,
            "totalTokens": PROMPT + OUTPUT,
        }
        output = {"message": {"role": "assistant", "content": content}}
        return {"output": output, "stopReason": ending, "usage": usage, "metrics": {"latencyMs": 5}}


class Ollama(Mock):
    """Its own chat API. test_ollama.py has its contexts and its older versions."""

    type, prefix, model, path = "ollama", "ollama:", "llama-mock:1b", "/api/chat"
    url_variable, key_variable = "OLLAMA_HOST", None
    cached = (0, 0)
    endings = {"tool_calls": "stop"}
    errors = {
        "no_model": (404, {"error": "model 'llama-mock:1b' not found"}, {}),
        "broken": (500, {"error": "model runner has unexpectedly stopped"}, {}),
        "too_long": (400, {"error": "the input length exceeds the context length"}, {}),
        "no_schema": (400, {"error": "invalid JSON schema in format"}, {}),
    }

    def respond(self, request):
        if request.path in ("/api/version", "/api/show"):
            return 200, {"version": "0.24.0", "capabilities": ["completion", "vision"]}, {}
        return super().respond(request)

    def read(self, body):
        options, wanted = body["options"], body.get("format")
        asked = Asked(temperature=options.get("temperature"), cap=options.get("num_predict"))
        asked.schema = wanted if isinstance(wanted, dict) else None
        functions = [tool["function"] for tool in body.get("tools", ())]
        asked.tools = {each["name"]: each["parameters"] for each in functions}
        for message in body["messages"]:
            role, text = message["role"], message.get("content", "")
            if role == "system":
                asked.system = text
            elif role == "tool":
                asked.turns.append(("user", "result", (message["tool_name"], text)))
            elif text:
                asked.turns.append((role, "text", text))
            for data in message.get("images", ()):
                asked.turns.append((role, "image", f"data:image/png;base64,{data}"))
            for call in (each["function"] for each in message.get("tool_calls", ())):
                asked.turns.append((role, "call", (call["name"], call["arguments"])))
        return asked

    def write(self, says, ending):
        calls = [{"function": {"name": name, "arguments": given}} for name, given in says.calls]
        message = {"role": "assistant", "content": says.text, "thinking": THOUGHT}
        message |= {"tool_calls": calls} if calls else {}
        counts = {"prompt_eval_count": PROMPT, "eval_count": OUTPUT}
        return {
            "model": self.model,
            "message": message,
            "done": True,
            "done_reason": ending,
        } | counts


MOCKS = [OpenAI, Azure, Anthropic, Gemini, Bedrock, Ollama]
