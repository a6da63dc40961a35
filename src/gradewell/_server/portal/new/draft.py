"""All that was typed so far. It travels in a hidden field, so the server keeps nothing."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from gradewell._core.errors import InputError
from gradewell._server.portal.forms import Form

StepName = Literal["target", "data", "metrics", "mapping", "review"]
STEPS: tuple[StepName, ...] = ("target", "data", "metrics", "mapping", "review")

MOST_EXAMPLES = 20
MOST_GRADERS = 20
MOST_GENERATED = 100

S = TypeVar("S", bound=Struct)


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
    instructions: str = ""
    labels: str = ""
    passing_labels: str = ""
    low: str = "0"
    high: str = "10"
    threshold: str = ""
    source: str = ""


class Draft(Struct, omit_defaults=True):
    """Numbers stay as typed, so that a wrong one can be shown again."""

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

    source: Literal["library", "upload", "generate"] = "upload"
    dataset: str = ""
    version: str = ""
    uploaded: str = ""  # its reference in the library
    topic: str = ""
    count: str = "10"
    writer: str = ""
    generated: Annotated[list[dict[str, str]], Meta(max_length=MOST_GENERATED)] = []
    generated_topic: str = ""

    categories: list[str] = []  # whose metrics follow the data
    metrics: list[str] = []  # the keys of those that were chosen one by one
    pinned: str = ""  # a library evaluator's version, to use in place of its newest
    options: dict[str, str] = {}  # by "KEY.OPTION"
    judge: str = ""
    graders: Annotated[list[Grader], Meta(max_length=MOST_GRADERS)] = []

    # Only where the user overruled the guess, by "target.INPUT" or "metrics.INPUT".
    sources: dict[str, str] = {}
    outputs: str = ""  # of a target that does not declare them

    @property
    def as_field(self) -> str:
        return msgspec.json.encode(self).decode()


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
