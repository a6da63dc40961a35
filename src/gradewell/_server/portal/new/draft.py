"""All that was typed so far, and the entries of a definition that it spells.

A draft travels in a hidden field, so the server keeps nothing.
"""

import math
import re
from typing import Annotated, Any, Literal, NamedTuple, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from gradewell._core.errors import InputError
from gradewell._core.values import compact_json, digest
from gradewell._engine.definition import Entry
from gradewell._server.portal.forms import Form

StepName = Literal["target", "data", "metrics", "mapping", "review"]
STEPS: tuple[StepName, ...] = ("target", "data", "metrics", "mapping", "review")

MOST_EXAMPLES = 20
MOST_GRADERS = 20
MOST_GENERATED = 100
MOST_CRITERIA = 20

S = TypeVar("S", bound=Struct)

_SHOWN_TO_JUDGE = "Question: {{item.query}}\n\nResponse: {{sample.output_text}}"
_LABELS = {
    "labels": "Labels",
    "passing_labels": "Labels that pass",
    "pass_threshold": "Pass mark",
    "range": "Lowest and highest score",
    "embedding_model": "Embedding model",
    "reference": "Reference",
    "source": "Code",
    "input": "Text",
}


class Example(Struct):
    user: str = ""
    assistant: str = ""


class Grader(Struct, omit_defaults=True):
    """The fields of every type's form."""

    type: str
    name: str = ""
    input: str = "{{sample.output_text}}"
    reference: str = "{{item.ground_truth}}"
    operation: str = "ilike"
    measure: str = "fuzzy_match"
    embedding_model: str = ""
    instructions: str = ""
    labels: str = ""
    passing_labels: str = ""
    low: str = "0"
    high: str = "10"
    threshold: str = ""
    source: str = ""


class Draft(Struct, omit_defaults=True):
    """A new evaluation. Numbers stay as typed, so that a wrong one can be shown again."""

    step: StepName = "target"
    is_one_page: bool = False
    name: str = ""
    description: str = ""
    tags: str = ""

    kind: Literal["dataset", "model", "flow", "named"] = "dataset"
    model: str = ""
    system: str = ""
    examples: Annotated[list[Example], Meta(max_length=MOST_EXAMPLES)] = []
    prompt: str = "{{query}}"
    temperature: str = ""
    top_p: str = ""
    max_tokens: str = ""
    flow: str = ""
    variants: list[str] = []
    named: str = ""
    user: Literal["", "simulated"] = ""

    source: Literal["library", "upload", "traces", "generate"] = "upload"
    dataset: str = ""
    version: str = ""
    uploaded: str = ""  # its reference in the library
    service: str = ""
    since: str = ""
    sample: str = ""
    topic: str = ""
    count: str = "10"
    writer: str = ""
    document: str = ""  # the text to ask about
    kinds: list[str] = []  # of question, besides simple ones
    generated: Annotated[list[dict[str, Any]], Meta(max_length=MOST_GENERATED)] = []
    generated_for: str = ""  # the `order` that they were written to

    categories: list[str] = []  # whose metrics follow the data
    metrics: list[str] = []  # the keys of those that were chosen one by one
    criteria: str = ""  # a sentence on each line
    only_collects: bool = False  # the metrics are set aside, and not forgotten
    options: dict[str, str] = {}  # by "KEY.OPTION"
    judge: str = ""
    graders: Annotated[list[Grader], Meta(max_length=MOST_GRADERS)] = []

    # Only where the user overruled the guess, by "target.INPUT" or "metrics.INPUT".
    sources: dict[str, str] = {}
    outputs: str = ""  # of a target that does not declare them

    @property
    def simulates(self) -> bool:
        return self.user == "simulated" and self.kind != "dataset"

    @property
    def order(self) -> str:
        """A hash of all that decides which questions are generated."""
        texts = (self.topic, self.count, self.writer, self.document)
        return digest([*(text.strip() for text in texts), self.kinds])[:16]

    @property
    def is_outdated(self) -> bool:
        """Whether its generated questions are not those that it now asks for."""
        return (
            self.source == "generate" and bool(self.generated) and self.generated_for != self.order
        )

    @property
    def as_field(self) -> str:
        return compact_json(self)


def draft_in(form: Form) -> Draft:
    """The hidden draft, under the fields that were on the page."""
    try:
        draft = _typed_over(msgspec.json.decode(form.text("draft"), type=Draft), form, "")
    except (msgspec.DecodeError, RecursionError):
        raise InputError("That form cannot be read. Start a new evaluation.") from None
    draft.examples = [_typed_over(e, form, f"example.{n}.") for n, e in enumerate(draft.examples)]
    draft.graders = [_typed_over(g, form, f"grader.{n}.") for n, g in enumerate(draft.graders)]
    draft.options |= _prefixed(form, "option.")
    guessed = _prefixed(form, "guess.")
    for key, source in _prefixed(form, "source.").items():
        draft.sources.pop(key, None)
        if source != guessed.get(key):
            draft.sources[key] = source
    shown = form.texts("lists")  # a list with nothing ticked is not sent at all
    if "variants" in shown:
        draft.variants = form.texts("variants")
    if "kinds" in shown:
        draft.kinds = form.texts("kinds")
    if "categories" in shown:
        draft.categories = form.texts("categories")
    return draft


def _typed_over(old: S, form: Form, prefix: str) -> S:
    typed = {
        name: form.text(prefix + name).replace("\0", "")
        for name, value in structs.asdict(old).items()
        if isinstance(value, str) and prefix + name in form.data
    }
    return msgspec.convert(msgspec.to_builtins(old) | typed, type(old))


def _prefixed(form: Form, prefix: str) -> dict[str, str]:
    return {key.removeprefix(prefix): form.text(key) for key in form.data if key.startswith(prefix)}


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
    """A typed number: None for an empty field, and an int if it is whole."""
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
    if grader.type in ("string_check", "text_similarity") and "{{" not in "".join(texts.values()):
        raise InputError(
            "It reads nothing from the row, so every row would get the same verdict. "
            "Put in {{sample.output_text}} for the response, or {{item.NAME}} for a column."
        )
    fields: Entry
    match grader.type:
        case "string_check":
            fields = {**texts, "operation": grader.operation}
        case "text_similarity":
            fields = {**texts, "evaluation_metric": grader.measure, "pass_threshold": threshold()}
            if grader.measure == "cosine":
                fields["embedding_model"] = grader.embedding_model.strip() or None
        case "label_model":
            labels, passing = listed(grader.labels), listed(grader.passing_labels)
            fields = {"input": messages, "labels": labels, "passing_labels": passing}
        case "score_model":
            ends = [number(end, f"The scale of {grader.name}") for end in (grader.low, grader.high)]
            if None in ends:
                raise InputError("Fill in its lowest and its highest score.")
            fields = {"input": messages, "range": ends, "pass_threshold": threshold()}
        case _:
            fields = {"source": grader.source, "pass_threshold": threshold()}
    return _filled(type=grader.type, **fields)


def _filled(**fields: object) -> Entry:
    return {key: value for key, value in fields.items() if value is not None}


def in_the_forms_words(problem: str) -> str:
    """A grader's problem, with the form's labels for the fields of its definition."""
    problem = re.sub(r'^The grader ".*?": ', "", problem)
    for field, label in _LABELS.items():
        if re.match(rf"{field}\b", problem):
            return f'"{label}"{problem.removeprefix(field)}'
    return problem
