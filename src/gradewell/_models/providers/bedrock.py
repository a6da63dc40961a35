"""Amazon Bedrock's Converse API, with a bearer token or the machine's AWS identity."""

import dataclasses
import functools
import os
import re
import threading
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any, ClassVar
from urllib.parse import quote

from msgspec import Struct

from gradewell._core.chat import ChatReply
from gradewell._core.errors import InputError, RowError, RunStoppedError, missing_extra
from gradewell._core.secrets import is_secret_header, remember
from gradewell._core.user_code.calling import call_user_code
from gradewell._core.values import as_text
from gradewell._models.problems import Problem
from gradewell._models.providers import anthropic
from gradewell._models.providers.base import Body, Endpoint, env, from_json, to_json
from gradewell._models.providers.native import Native, present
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

_TOKEN = "AWS_BEARER_TOKEN_BEDROCK"
_REGION = r"[a-z]{2,4}(?:-[a-z]+)+-\d+"
# Bedrock's own hosts. Other names under amazonaws.com, such as a bucket's, are anyone's.
_OWN_URL = re.compile(
    rf"https://(?:vpce-[a-z\d-]+\.)?bedrock-runtime(?:-fips)?\.({_REGION})"
    r"\.(?:vpce\.)?amazonaws\.com(?::443)?(?:/|$)"
)
_ARN = re.compile(rf"arn:[\w-]+:\w+:({_REGION}):")

_INFERENCE = {
    "max_tokens": "maxTokens",
    "temperature": "temperature",
    "top_p": "topP",
    "stop": "stopSequences",
}
_BESIDE_MODEL = ("guardrailConfig", "performanceConfig", "requestMetadata", "serviceTier")
_OPENING = Turn("user", ["(The conversation begins.)"])  # the user has to speak first
_ENDINGS = anthropic.ENDINGS | dict.fromkeys(
    ("guardrail_intervened", "content_filtered"), "content_filter"
)

_finding_identity = threading.Lock()


class _ToolUse(Struct, rename="camel"):
    tool_use_id: str = ""
    name: str = ""
    input: Any = None


class _Block(Struct, rename="camel"):
    text: str = ""
    tool_use: _ToolUse | None = None


class _Message(Struct):
    content: list[_Block] = []


class _Output(Struct):
    message: _Message | None = None


class _Usage(Struct, rename="camel"):
    input_tokens: int = 0  # without the two cached kinds
    output_tokens: int = 0
    cache_read_input_tokens: int | None = None
    cache_write_input_tokens: int | None = None


class _Response(Struct, rename="camel"):
    output: _Output
    stop_reason: str
    usage: _Usage | None = None


class Bedrock(Native):
    title = "Amazon Bedrock"
    prefix = "bedrock"
    key_variables = (_TOKEN,)
    url_variables = ("AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL")
    error_codes: ClassVar[Mapping[str, str]] = {
        r"^(UnrecognizedClient|ExpiredToken|InvalidSignature)|API Key is valid": "invalid_api_key",
        r"model identifier is invalid|on-demand throughput": "model_not_found",
        r"Too many tokens per day": "insufficient_quota",
        r"Too many input tokens": "context_length_exceeded",
        **anthropic.ERROR_CODES,
    }
    refusals: ClassVar[Mapping[str, str]] = {
        r"outputConfig": "response_format",
        **{rf"support the {own} field": name for name, own in _INFERENCE.items()},
        r"extraneous key \[(\w+)\]": r"\1",
        **anthropic.REFUSALS,
    }

    def serves(self, url: str) -> bool:
        return bool(_OWN_URL.match(url)) or super().serves(url)

    def default_url(self, model: str) -> str:
        return f"https://bedrock-runtime.{_region('', model)}.amazonaws.com"

    def path(self, base: str, model: str) -> str:
        return f"{base}/model/{quote(model, safe='')}/converse"

    def without_key(self, endpoint: Endpoint) -> Any:
        if self.serves(endpoint.url):
            if not find_spec("botocore"):
                needs = missing_extra("Signing in with AWS credentials", "bedrock")
                raise InputError(f'The model "{endpoint.model}" has no key: set {_TOKEN}. {needs}')
            _region(endpoint.url, endpoint.model)

    def encode(self, body: Body) -> Body:
        chat = Chat(body)
        own = chat.parameters
        inference = {_INFERENCE[name]: own.pop(name) for name in _INFERENCE if name in own}
        beside = {name: own.pop(name) for name in _BESIDE_MODEL if name in own}
        tools, system = _tool_config(chat), chat.system_asking_for_json()
        turns = chat.turns if chat.turns[0].role == "user" else [_OPENING, *chat.turns]
        return beside | present(
            messages=[
                {"role": role, "content": [_block(p if tools else _told(p)) for p in parts]}
                for role, parts in turns
            ],
            system=system and [{"text": system}],
            inferenceConfig=inference,
            toolConfig=tools,
            outputConfig=chat.schema and _output_config(chat.schema),
            additionalModelRequestFields=own,
        )

    async def sign(self, endpoint: Endpoint, payload: bytes) -> dict[str, str]:
        has_key = endpoint.api_key or any(map(is_secret_header, endpoint.options.extra_headers))
        if has_key or not self.serves(endpoint.url):
            return await super().sign(endpoint, payload)
        try:  # on a thread, since botocore may read files, run a program or call AWS
            headers: dict[str, str] = await call_user_code(lambda: _signed(endpoint, payload), None)
        except RowError as error:
            raise RunStoppedError(
                f"There are no AWS credentials for Bedrock ({error.message}). "
                f"Sign in to AWS, or set {_TOKEN}."
            ) from error
        return headers

    def decode(self, body: bytes) -> ChatReply | None:
        if (response := from_json(body, _Response)) is None:
            return None
        usage, blocks = response.usage or _Usage(), (response.output.message or _Message()).content
        read, written = usage.cache_read_input_tokens or 0, usage.cache_write_input_tokens or 0
        uses = [block.tool_use for block in blocks if block.tool_use]
        return ChatReply(
            text="".join(block.text for block in blocks),
            finish_reason=_ENDINGS.get(response.stop_reason, response.stop_reason),
            prompt_tokens=usage.input_tokens + read + written,
            completion_tokens=usage.output_tokens,
            tool_calls=[tool_call(use.tool_use_id, use.name, use.input) for use in uses] or None,
            cache_read_tokens=read,
            cache_write_tokens=written,
        )

    def classify(
        self, status: int, headers: Mapping[str, str], text: str, **known: bool
    ) -> Problem:
        if not headers.get("x-amzn-errortype", "Missing").startswith("Missing"):
            known["signs_in"] = True  # by its signature, if not by a key
        problem = super().classify(status, headers, text, **known)
        if problem.remedy == "sign_in":
            _identity.cache_clear()  # the next run reads it afresh
        if status == 424:  # the model itself failed
            problem = dataclasses.replace(problem, remedy="retry", kind="server")
        if re.fullmatch(r"\d{1,9}", milliseconds := headers.get("x-amz-retry-after", "")):
            problem = dataclasses.replace(problem, wait=int(milliseconds) / 1000)
        return problem


def _block(part: Part) -> Body:
    match part:
        case Image(media_type, data):
            return {"image": {"format": media_type.partition("/")[2], "source": {"bytes": data}}}
        case ImageLink():
            raise RowError("input", "Bedrock fetches no image by its address: give a data: URL")
        case Call(id, name, arguments):
            return {"toolUse": {"toolUseId": id, "name": name, "input": arguments}}
        case Result(call, text):
            return {"toolResult": {"toolUseId": call.id, "content": [{"text": text}]}}
    return {"text": part}


def _told(part: Part) -> Part:
    """Earlier calls and results as text, since Bedrock refuses them where it has no tools."""
    match part:
        case Call(_, name, arguments):
            return f"[Called {name} with {as_text(arguments)}]"
        case Result(call, text):
            return f"[{call.name} returned: {text}]"
    return part


def _tool_config(chat: Chat) -> Body | None:
    if not chat.tools or chat.tool_choice == "none":
        return None
    specs = [
        tool.described
        | {"inputSchema": {"json": anthropic.enforceable(tool.schema) if strict else tool.schema}}
        | present(strict=strict)
        for tool in chat.tools
        for strict in [tool.is_strict]
    ]
    forced = {"tool": {"name": chat.chosen_tool}} if chat.chosen_tool else {"any": {}}
    tools = [{"toolSpec": spec} for spec in specs]
    return present(tools=tools, toolChoice=chat.tool_choice == "required" and forced)


def _output_config(schema: Body) -> Body:
    named = {"name": "reply", "schema": to_json(anthropic.enforceable(schema)).decode()}
    return {"textFormat": {"type": "json_schema", "structure": {"jsonSchema": named}}}


def _region(url: str, model: str) -> str:
    if named := _OWN_URL.match(url) or _ARN.match(model):
        return named[1]
    region = env("AWS_REGION") or env("AWS_DEFAULT_REGION") or _profiles_region(_aws_variables())
    if not re.fullmatch(_REGION, region or ""):
        raise InputError(f'The model "{model}" needs a region: set AWS_REGION, such as us-east-1.')
    return str(region)


def _aws_variables() -> frozenset[tuple[str, str]]:
    return frozenset(each for each in os.environ.items() if each[0].startswith("AWS_"))


@functools.lru_cache(1)
def _profiles_region(variables: object) -> str | None:
    if not find_spec("botocore"):
        return None
    from botocore import exceptions, session

    try:
        region: str | None = session.Session().get_config_variable("region")
    except exceptions.BotoCoreError as error:
        raise InputError(f"AWS's settings cannot be read: {error}.") from None
    return region


@functools.lru_cache(1)
def _identity(variables: object) -> Any:
    """botocore's credentials, which renew themselves. They hold until the variables change."""
    from botocore import exceptions, session

    if (credentials := session.Session().get_credentials()) is None:
        raise exceptions.NoCredentialsError()
    return credentials


def _signed(endpoint: Endpoint, payload: bytes) -> dict[str, str]:
    with _finding_identity:
        from botocore.auth import SigV4Auth
        from botocore.awsrequest import AWSRequest

        identity = _identity(_aws_variables())
    keys = identity.get_frozen_credentials()
    remember(keys.access_key, keys.secret_key, keys.token)
    request = AWSRequest("POST", endpoint.url, {"Content-Type": "application/json"}, payload)
    SigV4Auth(keys, "bedrock", _region(endpoint.url, endpoint.model)).add_auth(request)
    return {name.lower(): value for name, value in request.headers.items()}
