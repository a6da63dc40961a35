"""A new draft, and the buttons that change one."""

from collections.abc import Mapping

from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._evaluators.catalog import CATEGORIES, keywords
from gradewell._evaluators.entries import CRITERION
from gradewell._server.context import Context
from gradewell._server.portal.forms import Form
from gradewell._server.portal.new.draft import (
    GRADER_TYPES,
    MOST_EXAMPLES,
    MOST_GRADERS,
    Draft,
    Example,
)
from gradewell._server.portal.new.menu import LIBRARY
from gradewell._server.portal.new.setup import Setup

CATALOG = {
    "Customer support": (
        "You answer questions from our customers. Be warm and brief: give the answer first, then "
        "any steps in order. If you are not sure, say so and offer to pass the question to a "
        "person. Never promise a refund or a date."
    ),
    "Answer from a document": (
        "Answer from the document below, and from nothing else. If it does not hold the answer, "
        "say that you could not find it.\n\nDocument:\n{{context}}"
    ),
    "Short factual answer": (
        "Reply with the answer alone, in as few words as will do. Do not repeat the question, and "
        "do not explain."
    ),
    "Summary": (
        "Summarise the user's text in three sentences at most, for a busy reader. Keep every "
        "name and figure exact, and add nothing that the text does not say."
    ),
    "Patient tutor": (
        "You teach a beginner. Explain one idea at a time in everyday words, give a small "
        "example, and end with a question that checks their understanding."
    ),
    "Sentiment label": (
        "Decide how the writer of the user's text feels. Reply with one word: positive, negative "
        "or neutral."
    ),
}


def new_draft(server: Context, presets: Mapping[str, str]) -> Draft:
    policy, settings = server.policy, server.policy.settings
    default = policy.judge or next(iter(policy.callable_models), "")
    draft = Draft(model=default, writer=default, judge=default, categories=["quality", "text"])
    draft.flow, draft.named = next(iter(settings.flows), ""), next(iter(settings.targets), "")
    if model := presets.get("model"):
        draft.kind, draft.model = "model", policy.model_named(model)
    if flow := presets.get("flow"):
        if flow not in settings.flows:
            raise InputError(f'This server has no flow "{flow}".')
        draft.kind, draft.flow = "flow", flow
    if presets.get("custom"):
        draft.categories = []
    if reference := presets.get("dataset"):
        version = server.store.library.find("dataset", reference)
        draft.source, draft.dataset, draft.version = "library", version.name, version.reference
    if name := presets.get("evaluator"):
        draft.categories, draft.metrics = [], [] if name == CRITERION else [name]
        if name not in keywords():
            version = server.store.library.find("evaluator", name)
            draft.metrics = [LIBRARY + version.reference]
    return draft


def take_ticks(draft: Draft, form: Form, server: Context) -> None:
    """The metrics step. With no script, a category's box has yet to tick or clear its metrics."""
    shown = Setup(server, draft)
    before = {shown.menu[key].category for key in shown.ticked}
    setup = Setup(server, structs.replace(draft, metrics=form.texts("metrics")))
    keys = [key for key in form.texts("metrics") if key in setup.menu]
    for category in CATEGORIES:
        others = [key for key in keys if setup.menu[key].category != category]
        is_ticked = category in form.texts("groups")
        if not is_ticked and category in before:
            keys = others
        elif is_ticked and category not in before and keys == others:
            keys += [each.key for each in setup.allowed(category) or setup.usual(category)]
    draft.categories, draft.metrics, draft.only_collects = [], keys, False


def edit(draft: Draft, verb: str, subject: str, server: Context) -> None:
    match verb:
        case "add-example":
            _make_room(len(draft.examples), MOST_EXAMPLES, "examples")
            draft.examples.append(Example())
        case "remove-example":
            draft.examples = [e for index, e in enumerate(draft.examples) if str(index) != subject]
        case "use-prompt":
            draft.system = CATALOG.get(subject, draft.system)
        case "add-grader" if subject in GRADER_TYPES:
            _make_room(len(draft.graders), MOST_GRADERS, "graders")
            draft.graders.append(structs.replace(GRADER_TYPES[subject].blank))
        case "drop":
            _drop(Setup(server, draft), {subject})
        case "drop-unfit":
            setup = Setup(server, draft)
            _drop(setup, {pick.key for pick in setup.picks if pick.missing or pick.fault})
        case "batch":
            draft.only_collects = True


def _drop(setup: Setup, keys: set[str]) -> None:
    draft = setup.draft
    draft.metrics = [key for key in setup.ticked if key not in keys]
    draft.categories = []
    draft.graders = [g for index, g in enumerate(draft.graders) if f"grader:{index}" not in keys]
    sentences = enumerate(setup.criteria)
    draft.criteria = "\n".join(text for index, text in sentences if f"sentence:{index}" not in keys)


def _make_room(count: int, most: int, what: str) -> None:
    if count >= most:
        raise InputError(f"There may be {most} {what} at most.")
