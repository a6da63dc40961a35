"""The vendors' own SDKs read our mocks' replies, and send what we send: the mocks are no echo."""

import base64
import json
import re
from datetime import UTC, datetime

import anthropic
import botocore.auth
import botocore.credentials
import botocore.session
import openai
import pytest
from botocore.config import Config
from botocore.exceptions import ClientError
from google import genai
from google.genai import types

from gradewell._models.providers.anthropic import enforceable
from tests.models import vendors
from tests.models.asking import complete
from tests.models.vendors import KEY, OUTPUT, PROMPT, THOUGHT, Says

PNG = b"\x89PNG\r\n\x1a\n"
IN_BASE64 = base64.b64encode(PNG).decode()
CITY = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
OSLO = {"city": "Oslo"}
TOOL = {"name": "weather", "description": "By city."}
SCHEMA = {
    "type": "object",
    "properties": {
        "score": {"type": "integer", "enum": [1, 2, 3]},
        "share": {"type": "number", "minimum": 0, "maximum": 1, "description": "Of claims."},
        "days": {"type": "array", "minItems": 2, "items": {"type": "string", "format": "date"}},
        "note": {"anyOf": [{"type": "string", "maxLength": 9}, {"type": "null"}]},
    },
    "required": ["score"],
}
IMAGE = {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{IN_BASE64}"}}
CALL = {"name": "weather", "arguments": json.dumps(OSLO)}
MESSAGES = [
    {"role": "system", "content": "Be fair."},
    {"role": "user", "content": [{"type": "text", "text": "Here?"}, IMAGE]},
    {"role": "assistant", "tool_calls": [{"id": "c1", "type": "function", "function": CALL}]},
    {"role": "tool", "tool_call_id": "c1", "content": "rain"},
]
PARAMETERS = {
    "max_tokens": 50,
    "stop": ["END"],
    "tools": [{"type": "function", "function": TOOL | {"parameters": CITY}}],
    "tool_choice": {"type": "function", "function": {"name": "weather"}},
    "response_format": {"type": "json_schema", "json_schema": {"name": "reply", "schema": SCHEMA}},
}
SAYS = Says("Rain.", calls=[("weather", OSLO)])
ACCESS_KEY, SECRET_KEY, SESSION = "AKIDEXAMPLE0MOCK", "mock/secret+0123456789", "mock-session-0123"


def only(*mocks):
    return pytest.mark.parametrize("vendor", mocks, indirect=True, ids=lambda mock: mock.type)


def same_as_ours(vendor, *headers, **parameters):
    """The SDK's latest request and ours for the same, once their paths and headers are compared."""
    theirs = vendor.received[-1]
    complete(vendor.name, MESSAGES, **PARAMETERS, **parameters)
    ours = vendor.received[-1]
    assert ours.path == theirs.path
    for name in ("content-type", *headers):
        assert ours.headers[name] == theirs.headers[name]
    return ours.body, theirs.body


def raised_for_each_error(vendor, call, kind):
    raised = {}
    for name in vendor.errors:
        vendor.script = [name]
        with pytest.raises(kind) as error:
            call()
        raised[name] = error.value
    return raised


@only(vendors.OpenAI, vendors.Azure)
def test_openais_sdk(vendor):
    if vendor.type == "openai":
        client = openai.OpenAI(api_key=KEY, base_url=f"{vendor.url}/v1", max_retries=0)
        parameters = PARAMETERS
    else:
        where = {"azure_endpoint": vendor.url, "api_version": "2024-10-21"}
        client = openai.AzureOpenAI(api_key=KEY, max_retries=0, **where)
        parameters = PARAMETERS | {"max_tokens": openai.omit, "max_completion_tokens": 50}

    def call():
        return client.chat.completions.create(model=vendor.model, messages=MESSAGES, **parameters)

    vendor.script = [SAYS]
    reply = openai.types.chat.ChatCompletion.model_validate(call().to_dict())
    assert reply.choices[0].message.tool_calls[0].function.to_dict() == CALL
    assert reply.usage.total_tokens == PROMPT + OUTPUT
    ours, theirs = same_as_ours(vendor, vendor.key_header[0])
    assert ours == theirs
    raised = raised_for_each_error(vendor, call, openai.APIStatusError)
    assert isinstance(raised["wrong_key"], openai.AuthenticationError)
    assert raised["spent"].code == "insufficient_quota"
    assert raised["no_temperature"].param == "temperature"


@only(vendors.Anthropic)
def test_anthropics_sdk(vendor):
    client = anthropic.Anthropic(api_key=KEY, base_url=vendor.url, max_retries=0)
    source = {"type": "base64", "media_type": "image/png", "data": IN_BASE64}
    turns = [
        ("user", [{"type": "text", "text": "Here?"}, {"type": "image", "source": source}]),
        ("assistant", [{"type": "tool_use", "id": "c1", "name": "weather", "input": OSLO}]),
        ("user", [{"type": "tool_result", "tool_use_id": "c1", "content": "rain"}]),
    ]
    messages = [{"role": role, "content": content} for role, content in turns]
    wanted = {"type": "json_schema", "schema": anthropic.transform_schema(SCHEMA)}

    def call():
        return client.messages.create(
            model=vendor.model,
            system="Be fair.",
            messages=messages,
            max_tokens=50,
            stop_sequences=["END"],
            tools=[TOOL | {"input_schema": CITY}],
            tool_choice={"type": "tool", "name": "weather"},
            output_config={"format": wanted},
        )

    vendor.script = [SAYS]
    reply = anthropic.types.Message.model_validate(call().to_dict())
    thinking, text, use = reply.content
    assert (thinking.thinking, text.text, use.input) == (THOUGHT, "Rain.", OSLO)
    assert (reply.usage.cache_read_input_tokens, reply.usage.cache_creation_input_tokens) == (
        60,
        15,
    )
    # It sends its key as a bearer token. Ours is in x-api-key, as in the API's own examples.
    ours, theirs = same_as_ours(vendor)
    assert ours == theirs
    # The SDK sends any dict as it is, so its types are asked too.
    for block in (block for message in ours["messages"] for block in message["content"]):
        name = block["type"].title().replace("_", "") + "BlockParam"
        assert block.keys() <= getattr(anthropic.types, name).__annotations__.keys()
    assert ours["tools"][0].keys() <= anthropic.types.ToolParam.__annotations__.keys()
    assert source.keys() == anthropic.types.Base64ImageSourceParam.__annotations__.keys()
    for ending in vendor.endings.values():
        anthropic.types.Message.model_validate(vendor.write(SAYS, ending))
    raised = raised_for_each_error(vendor, call, anthropic.APIStatusError)
    for error in raised.values():
        anthropic.types.ErrorResponse.model_validate(error.body)
    assert isinstance(raised["throttled"], anthropic.RateLimitError)
    assert isinstance(raised["wrong_key"], anthropic.AuthenticationError)


def in_camel_case(value):
    """Google's API takes both spellings of a field, and its SDK sends some of each."""
    text = re.sub(r'_([a-z])(?=\w*":)', lambda match: match[1].upper(), json.dumps(value))
    return json.loads(text)


@only(vendors.Gemini)
def test_googles_sdk(vendor):
    options = types.HttpOptions(base_url=vendor.url, api_version="v1beta")
    client = genai.Client(api_key=KEY, vertexai=False, http_options=options)
    called = types.Part(
        function_call=types.FunctionCall(id="c1", name="weather", args=OSLO),
        thought_signature=base64.urlsafe_b64decode("skip_thought_signature_validator"),
    )
    result = types.FunctionResponse(id="c1", name="weather", response={"output": "rain"})
    contents = [
        types.UserContent(["Here?", types.Part.from_bytes(data=PNG, mime_type="image/png")]),
        types.ModelContent([called]),
        types.UserContent([types.Part(function_response=result)]),
    ]
    declared = types.FunctionDeclaration(**TOOL, parameters_json_schema=CITY)
    calling = types.FunctionCallingConfig(mode="ANY", allowed_function_names=["weather"])
    sampling = {"temperature": 0, "top_p": 0.5, "top_k": 3, "seed": 7, "presence_penalty": 1}
    config = types.GenerateContentConfig(
        system_instruction=types.Content(parts=[types.Part(text="Be fair.")]),
        max_output_tokens=50,
        stop_sequences=["END"],
        tools=[types.Tool(function_declarations=[declared])],
        tool_config=types.ToolConfig(function_calling_config=calling),
        response_mime_type="application/json",
        response_json_schema=SCHEMA,
        **sampling,
    )

    def call():
        return client.models.generate_content(model=vendor.model, contents=contents, config=config)

    vendor.script = [SAYS]
    reply = call()
    assert (reply.text, reply.function_calls[0].args) == ("Rain.", OSLO)
    ours, theirs = same_as_ours(vendor, "x-goog-api-key", **sampling)
    assert ours == in_camel_case(theirs)
    for ending in vendor.endings.values():  # this refuses a field that it does not know
        types.GenerateContentResponse.model_validate_json(json.dumps(vendor.write(SAYS, ending)))
        assert ending in types.FinishReason.__members__
    raised = raised_for_each_error(vendor, call, genai.errors.APIError)
    assert (raised["throttled"].code, raised["throttled"].status) == (429, "RESOURCE_EXHAUSTED")
    assert raised["wrong_key"].message == "API key not valid."


def bedrock_client(vendor):
    return botocore.session.Session().create_client(
        "bedrock-runtime",
        region_name="eu-west-1",
        endpoint_url=vendor.url,
        aws_access_key_id=ACCESS_KEY,
        aws_secret_access_key=SECRET_KEY,
        aws_session_token=SESSION,
        config=Config(retries={"total_max_attempts": 1}),
    )


@only(vendors.Bedrock)
def test_amazons_sdk(vendor, monkeypatch):
    monkeypatch.delenv(vendor.key_variable)
    client = bedrock_client(vendor)
    turns = [
        ("user", [{"text": "Here?"}, {"image": {"format": "png", "source": {"bytes": PNG}}}]),
        ("assistant", [{"toolUse": {"toolUseId": "c1", "name": "weather", "input": OSLO}}]),
        ("user", [{"toolResult": {"toolUseId": "c1", "content": [{"text": "rain"}]}}]),
    ]
    named = {"name": "reply", "schema": json.dumps(enforceable(SCHEMA), separators=(",", ":"))}

    def call():
        return client.converse(
            modelId=vendor.model,
            system=[{"text": "Be fair."}],
            messages=[{"role": role, "content": content} for role, content in turns],
            inferenceConfig={
                "maxTokens": 50,
                "temperature": 0,
                "topP": 1,
                "stopSequences": ["END"],
            },
            toolConfig={
                "tools": [{"toolSpec": TOOL | {"inputSchema": {"json": CITY}}}],
                "toolChoice": {"tool": {"name": "weather"}},
            },
            outputConfig={
                "textFormat": {"type": "json_schema", "structure": {"jsonSchema": named}}
            },
            additionalModelRequestFields={"top_k": 3},
        )

    vendor.script = [SAYS]
    reply = call()
    del reply["ResponseMetadata"]
    assert reply == vendor.write(SAYS, "tool_use")  # botocore drops a field that it does not know
    theirs = vendor.received[-1]
    monkeypatch.setenv(vendor.key_variable, KEY)
    complete(vendor.name, MESSAGES, **PARAMETERS, temperature=0, top_p=1, top_k=3)
    monkeypatch.delenv(vendor.key_variable)
    assert (vendor.received[-1].path, vendor.received[-1].body) == (theirs.path, theirs.body)
    endings = client.meta.service_model.shape_for("StopReason").enum
    assert set(vendor.endings.values()) <= set(endings)
    raised = raised_for_each_error(vendor, call, ClientError)
    assert isinstance(raised["throttled"], client.exceptions.ThrottlingException)
    assert isinstance(raised["broken"], client.exceptions.ModelErrorException)
    assert isinstance(raised["no_model"], client.exceptions.ValidationException)


@only(vendors.Bedrock)
def test_our_signature_is_that_of_botocores_client_for_the_same_bytes(vendor, monkeypatch):
    monkeypatch.delenv(vendor.key_variable)
    keys = botocore.credentials.Credentials(ACCESS_KEY, SECRET_KEY, SESSION)
    monkeypatch.setattr(botocore.session.Session, "get_credentials", lambda session: keys)
    moment = datetime(2026, 1, 2, tzinfo=UTC)
    monkeypatch.setattr(botocore.auth, "get_current_datetime", lambda: moment)
    complete(vendor.name, [{"role": "user", "content": "Grüß dich"}])
    [ours] = vendor.received
    client = bedrock_client(vendor)
    client.meta.events.register("before-call", lambda params, **_: params.update(body=ours.payload))
    client.converse(modelId=vendor.model)
    theirs = vendor.received[1]
    assert "/20260102/eu-west-1/bedrock/aws4_request" in ours.headers["authorization"]
    assert ours.path == theirs.path
    for name in ("authorization", "host", "content-type", "x-amz-date", "x-amz-security-token"):
        assert ours.headers[name] == theirs.headers[name]
