"""Writes one conversation in every format, with each format's own library. Nothing is called.

Run it in an environment of its own, since gradewell needs none of these:

    pip install openai anthropic google-genai botocore langchain-core pydantic-ai-slim \
        opentelemetry-util-genai
    python tests/agents/samples/make.py

Azure's agent messages and ShareGPT have no such types, and are written out here.
"""

import base64
import json
from dataclasses import asdict
from pathlib import Path

import anthropic.types as claude
import openai.types.chat as chat
import openai.types.responses as responses
import opentelemetry.util.genai.types as otel
import pydantic_ai as pai
from botocore.session import Session
from botocore.validate import validate_parameters
from google.genai import types as genai
from langchain_core import messages as lc
from langchain_core.load import dumpd
from pydantic import TypeAdapter
from pydantic_ai.models.function import FunctionModel

RULES, THOUGHT = "You sell ferry tickets.", "Both timetables are needed."
ASK, WAIT, ANSWER = "When do the ferries leave?", "Let me look.", "At 09:10 and at 11:40."
THANKS, BYE = "Thank you.", "Have a good crossing."
TOOL, ABOUT = "timetable", "Gives the next departure."
TIMES = {"Hirtshals": {"leavesAt": "09:10"}, "Larvik": {"leavesAt": "11:40"}}
CALLS = [(f"call_{port}", {"fromPort": port}, time) for port, time in TIMES.items()]
SCHEMA = {
    "type": "object",
    "properties": {"fromPort": {"type": "string"}},
    "required": ["fromPort"],
}
FUNCTION = {"name": TOOL, "description": ABOUT, "parameters": SCHEMA}
PNG = (
    b"\x89PNG\r\n\x1a\n\xfb\xff\xfe"  # its base64 has the letters that differ in the URL-safe kind
)
PNG_64 = base64.b64encode(PNG).decode()


def said(role, content):
    return {"role": role, "content": content}


def story(say, steps, roles=("system", "user", "assistant")):
    system, user, assistant = roles
    opening = [say(system, RULES)] if system else []
    ending = [say(assistant, ANSWER), say(user, THANKS), say(assistant, BYE)]
    return [*opening, say(user, ASK), *steps, *ending]


def checked(kind, value):
    """A request's parts are typed as plain dicts."""
    TypeAdapter(kind).validate_python(value)
    return value


def azure():
    def say(role, text):
        return said(role, [{"type": "text", "text": text}])

    steps = [say("assistant", WAIT)]
    for id_, given, result in CALLS:
        call = {"type": "tool_call", "tool_call_id": id_, "name": TOOL, "arguments": given}
        returned = said("tool", [{"type": "tool_result", "tool_result": result}])
        steps += [said("assistant", [call]), returned | {"tool_call_id": id_}]
    yield "azure", {"messages": story(say, steps), "tools": [FUNCTION]}


def openai_chat():
    calls = [
        {"id": i, "type": "function", "function": {"name": TOOL, "arguments": json.dumps(given)}}
        for i, given, _ in CALLS
    ]
    asks = chat.ChatCompletionMessage(role="assistant", content=WAIT, tool_calls=calls)
    results = [said("tool", json.dumps(r)) | {"tool_call_id": i} for i, _, r in CALLS]
    steps = [asks.model_dump(), *checked(list[chat.ChatCompletionToolMessageParam], results)]
    tool = checked(chat.ChatCompletionToolParam, {"type": "function", "function": FUNCTION})
    yield "openai_chat", {"messages": story(said, steps), "tools": [tool]}


def openai_responses():
    def say(role, text):
        if role != "assistant":
            return responses.EasyInputMessage(role=role, content=text).model_dump()
        content = [responses.ResponseOutputText(type="output_text", text=text, annotations=[])]
        return responses.ResponseOutputMessage(
            id="msg", type="message", role=role, status="completed", content=content
        ).model_dump()

    thought = responses.ResponseReasoningItem(id="rs", type="reasoning", summary=[])
    steps = [thought.model_dump(), say("assistant", WAIT)]
    for id_, given, _ in CALLS:
        call = {"call_id": id_, "name": TOOL, "arguments": json.dumps(given)}
        steps.append(responses.ResponseFunctionToolCall(type="function_call", **call).model_dump())
    for id_, _, result in CALLS:
        output = {"type": "function_call_output", "call_id": id_, "output": json.dumps(result)}
        steps.append(checked(responses.response_input_param.FunctionCallOutput, output))
    tool = responses.FunctionTool(type="function", **FUNCTION).model_dump()
    messages = story(say, steps, ("developer", "user", "assistant"))
    yield "openai_responses", {"messages": messages, "tools": [tool]}


def claudes_blocks():
    blocks = [
        claude.ThinkingBlock(type="thinking", thinking=THOUGHT, signature="s"),
        claude.TextBlock(type="text", text=WAIT),
        *(claude.ToolUseBlock(type="tool_use", id=i, name=TOOL, input=a) for i, a, _ in CALLS),
    ]
    return [block.model_dump() for block in blocks]


def anthropic():
    results = [
        {"type": "tool_result", "tool_use_id": id_, "content": json.dumps(result)}
        for id_, _, result in CALLS
    ]
    checked(list[claude.ToolResultBlockParam], results)
    steps = [said("assistant", claudes_blocks()), said("user", results)]
    tool = checked(claude.ToolParam, {"name": TOOL, "description": ABOUT, "input_schema": SCHEMA})
    messages = story(said, steps, (None, "user", "assistant"))
    yield "anthropic", {"system": RULES, "messages": messages, "tools": [tool]}


def gemini():
    def say(role, text):
        return genai.Content(role=role, parts=[genai.Part(text=text)])

    asks = [genai.Part(text=THOUGHT, thought=True), genai.Part(text=WAIT)]
    asks += [genai.Part.from_function_call(name=TOOL, args=given) for _, given, _ in CALLS]
    asks[2].thought_signature = b"\xff\x00"
    results = [
        genai.Part.from_function_response(name=TOOL, response={"result": r}) for *_, r in CALLS
    ]
    steps = [genai.Content(role="model", parts=asks), genai.Content(role="user", parts=results)]
    contents = story(say, steps, (None, "user", "model"))
    tool = genai.Tool(function_declarations=[genai.FunctionDeclaration(**FUNCTION)])
    for name, system, options in [
        ("gemini_sdk", "system_instruction", {}),
        ("gemini_rest", "systemInstruction", {"by_alias": True, "exclude_none": True}),
    ]:
        rules, tools, *dumped = (
            each.model_dump(mode="json", **options) for each in (say(None, RULES), tool, *contents)
        )
        yield name, {system: rules, "contents": dumped, "tools": [tools]}


def converse(request):
    operation = Session().get_service_model("bedrock-runtime").operation_model("Converse")
    validate_parameters(request | {"modelId": "any"}, operation.input_shape)
    return request


def bedrock():
    asks = [{"reasoningContent": {"reasoningText": {"text": THOUGHT}}}, {"text": WAIT}]
    asks += [{"toolUse": {"toolUseId": i, "name": TOOL, "input": a}} for i, a, _ in CALLS]
    results = [{"toolResult": {"toolUseId": i, "content": [{"json": r}]}} for i, _, r in CALLS]
    steps = [said("assistant", asks), said("user", results)]
    messages = story(
        lambda role, text: said(role, [{"text": text}]), steps, (None, "user", "assistant")
    )
    tool = {"toolSpec": {"name": TOOL, "description": ABOUT, "inputSchema": {"json": SCHEMA}}}
    request = {"system": [{"text": RULES}], "messages": messages, "toolConfig": {"tools": [tool]}}
    yield "bedrock", converse(request)


def langchain():
    def told(content, **options):
        calls = [{"id": id_, "name": TOOL, "args": given} for id_, given, _ in CALLS]
        steps = [lc.AIMessage(content, tool_calls=calls, **options)]
        steps += [lc.ToolMessage(json.dumps(r), tool_call_id=i, name=TOOL) for i, _, r in CALLS]
        kinds = (lc.SystemMessage, lc.HumanMessage, lc.AIMessage)
        return story(lambda kind, text: kind(text), steps, kinds)

    from_claude = told(claudes_blocks(), response_metadata={"model_provider": "anthropic"})
    dumps = {
        "model_dump": [message.model_dump() for message in told(WAIT)],
        "messages_to_dict": lc.messages_to_dict(told(WAIT)),
        "dumpd": dumpd(told(WAIT)),
        "anthropic_content": [message.model_dump() for message in from_claude],
        "content_blocks": [m.model_dump() for m in told(from_claude[2].content_blocks)],
    }
    for name, messages in dumps.items():
        yield f"langchain_{name}", {"messages": messages, "tools": [FUNCTION]}


def scripted(*replies):
    left = iter(replies)
    return FunctionModel(lambda messages, info: pai.ModelResponse(next(left)), model_name="script")


def pydantic_ai():
    for name in ("system_prompt", "instructions"):
        calls = [pai.ToolCallPart(TOOL, json.dumps(given), id_) for id_, given, _ in CALLS]
        first = [pai.ThinkingPart(THOUGHT), pai.TextPart(WAIT), *calls]
        model = scripted(first, [pai.TextPart(ANSWER)], [pai.TextPart(BYE)])
        tool = pai.Tool.from_schema(lambda **given: TIMES[given["fromPort"]], TOOL, ABOUT, SCHEMA)
        agent = pai.Agent(model, tools=[tool], **{name: RULES})
        result = agent.run_sync(THANKS, message_history=agent.run_sync(ASK).all_messages())
        defined = TypeAdapter(pai.ToolDefinition).dump_python(tool.tool_def, mode="json")
        messages = json.loads(result.all_messages_json())
        yield f"pydantic_ai_{name}", {"messages": messages, "tools": [defined]}


def opentelemetry():
    asks = [otel.Reasoning(THOUGHT), otel.Text(WAIT)]
    asks += [otel.ToolCallRequest(given, TOOL, id_) for id_, given, _ in CALLS]
    steps = [otel.OutputMessage("assistant", asks, "tool_calls")]
    steps += [otel.InputMessage("tool", [otel.ToolCallResponse(r, i)]) for i, _, r in CALLS]
    messages = story(lambda role, text: otel.InputMessage(role, [otel.Text(text)]), steps)
    tool = asdict(otel.FunctionToolDefinition(**FUNCTION))
    yield "opentelemetry", {"messages": list(map(asdict, messages)), "tools": [tool]}


def sharegpt():
    def say(speaker, text):
        return {"from": speaker, "value": text}

    def tagged(tag, values):
        return "\n".join(f"<{tag}>\n{json.dumps(value)}\n</{tag}>" for value in values)

    calls = [{"name": TOOL, "arguments": given} for _, given, _ in CALLS]
    steps = [say("gpt", WAIT)]
    for call, (*_, result) in zip(calls, CALLS, strict=True):
        steps += [say("function_call", json.dumps(call)), say("observation", json.dumps(result))]
    tools = {"tools": json.dumps([FUNCTION])}
    messages = story(say, steps, (None, "human", "gpt"))
    yield "sharegpt", {"system": RULES, "conversations": messages} | tools
    results = [{"name": TOOL, "content": result} for *_, result in CALLS]
    steps = [say("gpt", f"{WAIT}\n{tagged('tool_call', calls)}")]
    steps.append(say("tool", tagged("tool_response", results)))
    yield (
        "sharegpt_hermes",
        {"conversations": story(say, steps, ("system", "human", "gpt"))} | tools,
    )


def with_an_image():
    """The user's first message, with a picture after its words."""
    parts = [genai.Part(text=ASK), genai.Part.from_bytes(data=PNG, mime_type="image/png")]
    image = {"image": {"format": "png", "source": {"bytes": PNG_64}}}
    source = {"type": "base64", "media_type": "image/png", "data": PNG_64}
    block = checked(claude.ImageBlockParam, {"type": "image", "source": source})
    blocks = [ASK, lc.content.create_image_block(base64=PNG_64, mime_type="image/png", id="i")]
    agent = pai.Agent(scripted([pai.TextPart(ANSWER)]))
    run = agent.run_sync([ASK, pai.BinaryContent(PNG, media_type="image/png")])
    blob = otel.Blob("image/png", "image", PNG_64)
    return {
        "anthropic": said("user", [{"type": "text", "text": ASK}, block]),
        "gemini": genai.Content(role="user", parts=parts).to_json_dict(),
        "bedrock": converse({"messages": [said("user", [{"text": ASK}, image])]})["messages"][0],
        "langchain": dumpd(lc.HumanMessage(blocks)),
        "pydantic_ai": json.loads(run.all_messages_json())[0],
        "opentelemetry": asdict(otel.InputMessage("user", [otel.Text(ASK), blob])),
    }


def with_retries():
    """A call with a wrong argument, then a structured answer that is refused once."""
    replies = [
        (TOOL, {"port": 1}),
        ("final_result", {"response": "?"}),
        ("final_result", {"response": [9]}),
    ]
    model = scripted(*([pai.ToolCallPart(*each, f"call_{n}")] for n, each in enumerate(replies)))
    agent = pai.Agent(model, output_type=list[int])

    @agent.tool_plain
    def timetable(port: str) -> str:
        return port

    return json.loads(agent.run_sync(ASK).all_messages_json())


def write(name, samples):
    lines = (f"{json.dumps(key)}: {json.dumps(value)}" for key, value in samples.items())
    Path(__file__).with_name(name).write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    formats = [azure, openai_chat, openai_responses, anthropic, gemini, bedrock, langchain]
    formats += [pydantic_ai, opentelemetry, sharegpt]
    write("conversations.json", dict(each for make in formats for each in make()))
    write("images.json", with_an_image())
    write("retries.json", {"pydantic_ai": with_retries()})
