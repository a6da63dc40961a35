"""The record of a judge's call. A rubric's instructions are kept once, with the run."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import product, takewhile
from typing import Any

from gradewell._core.chat import ChatMessage, ChatReply, ChatRequest, Instructions
from gradewell._core.errors import RowError
from gradewell._core.scores import INSTRUCTIONS
from gradewell._core.values import as_text, digest
from gradewell._prompts.prompty import Prompty

_STAND_IN = "7305186429"  # for a row's value; digits outlast a filter such as `upper`
_MOST_SWITCHES = 5


def standing_instructions(prompt: Prompty, **fixed: Any) -> Instructions:
    """Each wording of the system messages, as a row has or lacks the values that they test for.

    Those that show a row's values are not among them. `fixed` are the same on every row.
    """
    thread = [{"role": "user", "content": _STAND_IN}]
    shaped = {"thread": thread, "image": f"https://{_STAND_IN}.invalid/"}
    given = {
        name: shaped.get(declared.kind or "", _STAND_IN) for name, declared in prompt.inputs.items()
    }
    switches = sorted(prompt.template.tested - fixed.keys())[:_MOST_SWITCHES]
    found = {}
    for values in product(*((given.get(name), "", None) for name in switches)):
        with suppress(RowError):
            request = prompt.request(given | dict(zip(switches, values, strict=True)) | fixed)
            opening = _opening(request.messages)
            if opening and _STAND_IN not in as_text(opening):
                found[_key(opening)] = opening
    return found


def exchange_details(request: ChatRequest, reply: ChatReply, kept: Instructions) -> dict[str, Any]:
    """What was asked and answered. Instructions that are `kept` are only referred to."""
    details = {
        "prompt_tokens": reply.prompt_tokens,
        "completion_tokens": reply.completion_tokens,
        "total_tokens": reply.prompt_tokens + reply.completion_tokens,
        "finish_reason": reply.finish_reason,
        "model": reply.model,
    }
    opening = _opening(request.messages)
    key = next((key for key, messages in kept.items() if messages == opening), None)
    return details | {
        "sample_input": as_text(request.messages[len(opening) if key else 0 :]),
        "sample_output": as_text([{"role": "assistant", "content": reply.text}]),
        **({INSTRUCTIONS: key} if key else {}),
    }


def _opening(messages: Sequence[ChatMessage]) -> list[ChatMessage]:
    return list(takewhile(lambda message: message["role"] in ("system", "developer"), messages))


def _key(messages: list[ChatMessage]) -> str:
    return digest(messages)[:8]
