"""The built-in evaluators and the library's: finding, reading and comparing them."""

import contextlib

from fastapi import APIRouter, Request, Response

from gradewell._api.library import evaluator_diff, options_text, uncalled_evaluator
from gradewell._core.errors import InputError
from gradewell._evaluators.catalog import CATEGORIES, evaluator_class, keywords
from gradewell._evaluators.entries import parse_entry
from gradewell._evaluators.listing import harms_of, listing_of, listings
from gradewell._prompts.front_matter import split_front_matter
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.library import evaluator_editor
from gradewell._server.portal.library.evaluator_editor import options_for
from gradewell._server.portal.library.versions import delete, history_of, pair_of, restore, uses_of
from gradewell._server.portal.pages import render
from gradewell._store.library import Version
from gradewell._text.porter import stem

router = APIRouter()
router.include_router(evaluator_editor.router)

_LINE_KINDS = {"+": "added", "-": "removed", " ": "same", "@": "gap"}

# What people call the thing that an evaluator finds, where its description has other words.
_ALSO_CALLED = {
    "hallucination faithfulness fabrication made up factual RAG": "groundedness groundedness_pro",
    "toxicity offensive abusive harmful moderation": "content_safety hate_unfairness",
    "bias racism sexism discrimination": "hate_unfairness",
    "correctness accuracy": "similarity exact_match number_match classification f1_score",
    "jailbreak prompt injection": "indirect_attack secret policy",
    "privacy personal data leak": "pii sensitive_data_leakage",
    "copyright plagiarism": "protected_material",
    "grammar spelling": "fluency",
    "tone style politeness custom": "criterion",
    "helpfulness": "relevance",
    "RAG": "retrieval retrieval_match context_recall context_precision document_retrieval",
}


@router.get("/evaluators")
def list_evaluators(request: Request, server: Server, q: str = "") -> Response:
    def matches(*texts: str | None) -> bool:
        text = " ".join(filter(None, texts)).casefold()
        return all(word in text or stem(word) in text for word in q.casefold().split())

    def other_words(keyword: str) -> list[str]:
        return [words for words, named in _ALSO_CALLED.items() if keyword in named.split()]

    built_in = [
        each
        for each in listings()
        if matches(
            each.name,
            each.title,
            each.description,
            CATEGORIES[each.category],
            *other_words(each.name),
        )
    ]
    own = [(each, _summary(each)) for each in server.store.library.newest("evaluator")]
    return render(
        request,
        "evaluators.html",
        q=q,
        own=[(each, summary) for each, summary in own if matches(each.name, each.note, summary)],
        groups={
            title: [each for each in built_in if each.category == category]
            for category, title in CATEGORIES.items()
        },
        has_built_in=bool(built_in),
    )


@router.get("/evaluators/{reference}")
def show_evaluator(request: Request, server: Server, reference: str, page: int = 1) -> Response:
    if reference not in keywords():
        return _show_stored(
            request, server, server.store.library.find("evaluator", reference), page
        )
    listing = listing_of(reference)
    return render(
        request,
        "evaluator_built_in.html",
        listing=listing,
        category=CATEGORIES[listing.category],
        options=options_for(reference),
        rubric=_parts(listing.rubric),
        module=evaluator_class(reference).__module__.replace(".", "/"),
    )


@router.get("/evaluators/{name}/changes")
def show_changes(request: Request, server: Server, name: str, old: int, new: int) -> Response:
    before, after = pair_of(server, "evaluator", name, old, new)
    lines = evaluator_diff(before, after).split("\n")[3:-1]  # after the two names and a place
    return render(
        request,
        "evaluator_changes.html",
        versions=server.store.library.versions("evaluator", name),
        old=before,
        new=after,
        lines=[(_LINE_KINDS[line[0]], line[1:]) for line in lines],
    )


@router.post("/evaluators/{reference}/restore")
def restore_evaluator(request: Request, server: Server, reference: str) -> Response:
    return restore(request, server, "evaluator", reference)


@router.post("/evaluators/{reference}/delete")
def delete_evaluator(request: Request, server: Server, reference: str) -> Response:
    return delete(request, server, "evaluator", reference)


def _show_stored(request: Request, server: Context, version: Version, page: int) -> Response:
    entry = parse_entry(version.name, version.content)
    evaluator, problem = None, ""
    try:
        evaluator = uncalled_evaluator(server.policy.admit(entry))
    except InputError as error:  # it came by the command line, which allows more
        problem = f"This server cannot run it. {problem_of(error, server).message}"
    base = listing_of(entry.source) if entry.kind == "keyword" else None
    rubric = version.content.get("prompty") or (base.rubric if base else None)
    return render(
        request,
        "evaluator_stored.html",
        **history_of(server, "evaluator", version),
        **uses_of(server, "evaluator", version, page),
        summary=_summary(version),
        evaluator=evaluator,
        problem=problem,
        base=base,
        harms=harms_of(evaluator.metrics, rubric) if evaluator else (),
        rubric=_parts(rubric),
        settings=options_text(version),
    )


def _parts(rubric: str | None) -> dict[str, str] | None:
    """What the judge is told, apart from the settings above it."""
    if rubric is None:
        return None
    body = split_front_matter(rubric, origin="The rubric")[1]
    return {"prompt": body.strip(), "header": rubric.removesuffix(body).strip()}


def _summary(version: Version) -> str:
    entry = parse_entry(version.name, version.content)
    if entry.kind == "keyword":
        own = "rubric" if "prompty" in entry.options else "options"
        return f"{listing_of(entry.source).title}, with its own {own}."
    if entry.kind == "grader":
        return f"A grader of the type {entry.options['type']}."
    if entry.kind != "rubric":
        return f"{entry.source}, whose package is not installed."
    with contextlib.suppress(InputError):
        fields = split_front_matter(entry.options["prompty"], origin=version.name)[0]
        if isinstance(fields.get("description"), str):
            return str(fields["description"][:300])
    return "A rubric for a judge."
