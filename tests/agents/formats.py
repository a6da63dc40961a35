"""One story, written in each vendor's format. A round is (words, [(tool, arguments, result)])."""

import json

SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}, "required": ["city"]}
ROUNDS = [("Let me look.", [("forecast", {"city": "Oslo"}, {"sky": "rain"})]), ("Rain.", [])]


def _text(value):
    return value if isinstance(value, str) else json.dumps(value)


def _numbered(rounds):
    """Results come back in the other order, so only their ids can match them."""
    for r, (words, calls) in enumerate(rounds):
        numbered = [(f"id{r}-{n}", *call) for n, call in enumerate(calls)]
        yield words, [c[:3] for c in numbered], [(c[0], c[3]) for c in reversed(numbered)]


def azure(rounds):
    for words, calls, results in _numbered(rounds):
        parts = [{"type": "text", "text": words}] if words else []
        for id_, name, given in calls:
            parts += [{"type": "tool_call", "tool_call_id": id_, "name": name, "arguments": given}]
        yield {"role": "assistant", "content": parts}
        for id_, result in results:
            content = [{"type": "tool_result", "tool_result": result}]
            yield {"role": "tool", "tool_call_id": id_, "content": content}


def chat(rounds):
    for words, calls, results in _numbered(rounds):
        made = [
            {"id": id_, "type": "function", "function": {"name": name, "arguments": _text(given)}}
            for id_, name, given in calls
        ]
        yield {"role": "assistant", "content": words or None, "tool_calls": made}
        for id_, result in results:
            yield {"role": "tool", "tool_call_id": id_, "content": _text(result)}


def responses(rounds):
    for words, calls, results in _numbered(rounds):
        yield {"type": "reasoning", "id": "rs", "summary": []}
        if words:
            content = [{"type": "output_text", "text": words, "annotations": []}]
            message = {"type": "message", "id": "m", "status": "completed", "role": "assistant"}
            yield message | {"content": content}
        for id_, name, given in calls:
            call = {"type": "function_call", "id": "fc", "call_id": id_, "name": name}
            yield call | {"arguments": _text(given)}
        for id_, result in results:
            yield {"type": "function_call_output", "call_id": id_, "output": _text(result)}


def anthropic(rounds):
    for words, calls, results in _numbered(rounds):
        parts = [{"type": "thinking", "thinking": "Hm.", "signature": "s"}]
        parts += [{"type": "text", "text": words}] if words else []
        parts += [{"type": "tool_use", "id": i, "name": n, "input": a} for i, n, a in calls]
        yield {"role": "assistant", "content": parts}
        blocks = [(id_, [{"type": "text", "text": _text(result)}]) for id_, result in results]
        if content := [{"type": "tool_result", "tool_use_id": i, "content": b} for i, b in blocks]:
            yield {"role": "user", "content": content}


def definitions(write, names=("forecast",), schema=SCHEMA):
    flat = [{"name": name, "description": "Looks it up.", "parameters": schema} for name in names]
    return {
        azure: [{"type": "openapi", "name": "api", "functions": flat}],
        chat: [{"type": "function", "function": each} for each in flat],
        responses: [{"type": "function", "strict": False, **each} for each in flat],
        anthropic: [
            {"name": name, "description": "Looks it up.", "input_schema": schema} for name in names
        ],
    }[write]


def row(write=chat, rounds=ROUNDS):
    response = list(write(rounds))
    return {"query": "Rain in Oslo?", "response": response, "tool_definitions": definitions(write)}


def conversation():
    messages = [{"role": "user", "content": "Rain in Oslo?"}, *chat(ROUNDS)]
    return {"messages": messages, "tools": definitions(chat)}


FORMATS = [azure, chat, responses, anthropic]
