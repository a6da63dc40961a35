"""The Azure SDK's properties of tool call accuracy. The judge points at calls; we count them."""

from collections import Counter

from gradewell._core.values import Fields, as_text
from gradewell._data.tools import ToolCall
from gradewell._evaluators.agent.base import TEXTS

_NUMBERS = {"type": "array", "items": {"type": "integer"}}
FINDINGS: Fields = {
    "wrong_calls": _NUMBERS,
    "needless_calls": _NUMBERS,
    "failed_calls": _NUMBERS,
    "missing_tools": TEXTS,
}


def counted(found: Fields, calls: list[ToolCall]) -> Fields:
    """What rests on the judge's lists is None if it left one out."""
    made = Counter(call.name for call in calls)
    properties: Fields = {
        "tool_calls_made_by_agent": len(calls),
        "correct_tool_calls_made_by_agent": None,
        "per_tool_call_details": None,
        "excess_tool_calls": None,
        "missing_tool_calls": None,
    }
    if not all(isinstance(listed, list) for listed in found.values()):
        return properties

    def among(*keys: str) -> Counter[str]:
        numbers = {as_text(number) for key in keys for number in found[key]}
        return Counter(call.name for n, call in enumerate(calls, 1) if str(n) in numbers)

    correct = made - among("wrong_calls", "needless_calls")
    excess, errors = among("needless_calls"), among("failed_calls")
    missing = Counter(map(as_text, found["missing_tools"]))
    required = made - excess + missing
    return properties | {
        "correct_tool_calls_made_by_agent": correct.total(),
        "per_tool_call_details": [
            {
                "tool_name": name,
                "total_calls_required": required[name],
                "correct_calls_made_by_agent": correct[name],
                "correct_tool_percentage": correct[name] / (required[name] or 1),
                "tool_call_errors": errors[name],
                "tool_success_result": "pass" if 0 < correct[name] == required[name] else "fail",
            }
            for name in made + missing
        ],
        "excess_tool_calls": _by_tool(excess, "excess_count"),
        "missing_tool_calls": _by_tool(missing, "missing_count"),
    }


def _by_tool(counts: Counter[str], key: str) -> Fields:
    details = [{"tool_name": name, key: count} for name, count in counts.items()]
    return {"total": counts.total(), "details": details}
