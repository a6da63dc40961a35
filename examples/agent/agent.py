"""A shop's agent, with rules in place of a model, so that it runs with no key."""

import json
import re
from typing import Any

ORDERS = {"A17": "packed", "B52": "shipped", "C09": "packed"}


def find_order(order: str) -> str:
    return ORDERS.get(order, "unknown")


def cancel_order(order: str) -> str:
    return "cancelled"


def careful(query: str) -> dict[str, Any]:
    return {"response": _steps(query, looks_first=True)}


def hasty(query: str) -> dict[str, Any]:
    """It cancels without looking whether the order has left."""
    return {"response": _steps(query, looks_first=False)}


def _steps(query: str, *, looks_first: bool) -> list[dict[str, Any]]:
    """All that the agent does, as OpenAI chat messages."""
    messages: list[dict[str, Any]] = []

    def call(tool: Any, order: str) -> str:
        function = {"name": tool.__name__, "arguments": json.dumps({"order": order})}
        call_id, result = f"call_{len(messages)}", tool(order)
        messages.append(
            {"role": "assistant", "tool_calls": [{"id": call_id, "function": function}]}
        )
        messages.append({"role": "tool", "tool_call_id": call_id, "content": result})
        return str(result)

    reply = "Which order do you mean?"
    if found := re.search(r"[A-Z]\d\d", query):
        order, cancels = found[0], "cancel" in query.lower()
        state = call(find_order, order) if looks_first or not cancels else "packed"
        if cancels and state == "packed":
            state = call(cancel_order, order)
        reply = f"Order {order} is {state}."
    return [*messages, {"role": "assistant", "content": reply}]
