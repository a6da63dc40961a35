"""From typed text to the entries of a definition."""

import math
import re
from typing import NamedTuple

from gradewell._core.errors import InputError
from gradewell._engine.definition import Entry
from gradewell._server.portal.new.draft import Draft, Grader

_SHOWN_TO_JUDGE = "Question: {{item.query}}\n\nResponse: {{sample.output_text}}"


class GraderType(NamedTuple):
    title: str
    description: str
    blank: Grader


GRADER_TYPES = {
    each.blank.type: each
    for each in (
        GraderType(
            "String check",
            "Passes if one text equals or contains another.",
            Grader("string_check", "contains_answer"),
        ),
        GraderType(
            "Text similarity",
            "How alike two texts are, from 0 to 1.",
            Grader("text_similarity", "closeness", threshold="0.5"),
        ),
        GraderType(
            "Label model",
            "The judge gives each row one of your labels.",
            Grader(
                "label_model",
                "tone",
                _SHOWN_TO_JUDGE,
                instructions="Decide whether the response is polite or rude.",
                labels="polite, rude",
                passing_labels="polite",
            ),
        ),
        GraderType(
            "Score model",
            "The judge scores each row by your instructions.",
            Grader(
                "score_model",
                "helpfulness",
                _SHOWN_TO_JUDGE,
                instructions="Rate how much the response helps the person who asked.",
                threshold="7",
            ),
        ),
        GraderType(
            "Python",
            "Your function scores each row, on the server.",
            Grader(
                "python",
                "short_enough",
                source='def grade(sample, item):\n    return int(len(sample["output_text"]) < 500)',
                threshold="1",
            ),
        ),
    )
}


def number(text: str, label: str, low: float = -1e15, high: float = 1e15) -> float | None:
    """None for an empty field, and an int for a whole number."""
    if not text.strip():
        return None
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not low <= value <= high:
        span = f" from {low:,} to {high:,}" if high < 1e15 else ", such as 0.5"
        raise InputError(f'{label} must be a number{span}, not "{text[:40]}".')
    return int(value) if value.is_integer() else value


def whole_number(text: str, label: str, most: int) -> int | None:
    value = number(text, label, 1, most)
    if isinstance(value, float):
        raise InputError(f'{label} must be a whole number, not "{text[:40]}".')
    return value


def listed(text: str) -> list[str]:
    return [part for each in text.split(",") if (part := each.strip())]


def tags_in(text: str) -> dict[str, str | int | float | bool]:
    pairs = (re.split(r"\s*[=:]\s*", each, maxsplit=1) for each in listed(text))
    return {key: "".join(value) for key, *value in pairs if key}


def model_entry(draft: Draft) -> Entry:
    examples = [each for each in draft.examples if (each.user + each.assistant).strip()]
    if not all(each.user.strip() and each.assistant.strip() for each in examples):
        raise InputError("An example needs both the user's message and the reply.")
    is_plain = draft.prompt.strip() in ("", "{{query}}")  # so a conversation will do, too
    return _filled(
        model=draft.model,
        system=draft.system.strip() or None,
        examples=[{"user": each.user, "assistant": each.assistant} for each in examples] or None,
        prompt=None if is_plain else draft.prompt,
        temperature=number(draft.temperature, "Temperature", 0, 2),
        top_p=number(draft.top_p, "Top P", 0, 1),
        max_tokens=whole_number(draft.max_tokens, "Max response length", 1_000_000),
    )


def grader_entry(grader: Grader) -> Entry:
    def threshold() -> float | None:
        return number(grader.threshold, f"The pass mark of {grader.name}")

    texts = {"input": grader.input, "reference": grader.reference}
    said = {"system": grader.instructions, "user": grader.input}
    messages = [{"role": role, "content": text} for role, text in said.items() if text.strip()]
    fields: Entry
    match grader.type:
        case "string_check":
            fields = {**texts, "operation": grader.operation}
        case "text_similarity":
            fields = {**texts, "evaluation_metric": grader.measure, "pass_threshold": threshold()}
        case "label_model":
            labels, passing = listed(grader.labels), listed(grader.passing_labels)
            fields = {"input": messages, "labels": labels, "passing_labels": passing}
        case "score_model":
            ends = [number(end, f"The scale of {grader.name}") for end in (grader.low, grader.high)]
            fields = {"input": messages, "range": ends, "pass_threshold": threshold()}
        case _:
            fields = {"source": grader.source, "pass_threshold": threshold()}
    return _filled(type=grader.type, **fields)


def _filled(**fields: object) -> Entry:
    return {key: value for key, value in fields.items() if value is not None}
