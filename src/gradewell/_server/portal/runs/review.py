"""Checking a judge: people label a random sample, and see how far it agrees with them."""

import math
import re
from typing import Annotated

from fastapi import APIRouter, Depends, Request, Response

from gradewell._core.errors import InputError
from gradewell._reports.calibration.review import BATCH, FEWEST_LABELS, Labelling
from gradewell._reports.measures import main_measures
from gradewell._reports.rows.exchanges import levels_in
from gradewell._reports.run import StoredRun
from gradewell._server.context import Context, Server
from gradewell._server.portal.forms import Posted
from gradewell._server.portal.pages import go, link, render
from gradewell._server.portal.runs.rows import ImageRules
from gradewell._store.labels import MOST_NAME_CHARACTERS, MOST_NOTE_CHARACTERS, Label

router = APIRouter(prefix="/runs/{reference}/review")

_VERDICTS = {"pass": 1.0, "fail": 0.0}


def _labelling(server: Server, reference: str, metric: str) -> Labelling:
    run = server.store.runs.find(reference)
    if run.finished_at is None:
        raise InputError("This run has not ended. Review it once it has.")
    return Labelling(StoredRun(server.store, run), metric)


OfMetric = Annotated[Labelling, Depends(_labelling)]


def _address(labelling: Labelling, page: str, **query: object) -> str:
    return link("runs", labelling.run.id, "review", page, metric=labelling.measure.key, **query)


def _labeller(server: Context, typed: str) -> str:
    """Under a named key it is that name, even on a link that a colleague sent."""
    name = " ".join(typed.replace("\0", "").split())[:MOST_NAME_CHARACTERS].strip()
    return server.store.author or server.labeller(name)


@router.get("")
def start_page(
    request: Request, server: Server, reference: str, metric: str = "", name: str = ""
) -> Response:
    return _start(request, server, reference, metric, name)


def _start(
    request: Request, server: Context, reference: str, metric: str, name: str, problem: str = ""
) -> Response:
    run = server.store.runs.find(reference)
    scored = StoredRun(server.store, run)
    measured = scored.measured if run.finished_at else ()
    measures = main_measures(measure for measure, estimate in measured if estimate.n)
    counts = {each.key: Labelling(scored, each.key).counts() for each in measures}
    judged = {step for step, usage in run.usage.items() if usage.calls or usage.cached_calls}
    return render(
        request,
        "review.html",
        status=400 if problem else 200,
        run=run,
        measures=sorted(measures, key=lambda measure: measure.step not in judged),
        counts={key: each for key, each in counts.items() if each},
        metric=metric,
        name=name,
        batch=BATCH,
        problem=problem,
    )


@router.get("/label")
def label_page(
    request: Request,
    server: Server,
    labelling: OfMetric,
    name: str = "",
    kind: str = "",
    at: int = 0,
    images: str = "",
) -> Response:
    """`at` is a place in the sample, from 1. Without it, the labeller goes on where they were."""
    measure, size = labelling.measure, len(labelling.sample)
    if not (name := _labeller(server, name)):
        problem = "Give your name, so that your labels are kept apart from others'."
        return _start(request, server, labelling.run.id, measure.key, "", problem)
    if not 1 <= at <= size:
        at = labelling.reached(name) + 1
        page, place = ("label", at) if at <= size else ("results", None)
        return go(request, _address(labelling, page, name=name, kind=kind, at=place))
    position, given = labelling.sample[at - 1], labelling.given_by(name)
    blocks, instructions = labelling.blind_row(position)
    # To blur only the flagged ones would give the judge's verdict away.
    metrics = (metric for step in labelling.run.spec.evaluators for metric in step.metrics)
    is_veiled = any(metric.is_safety or metric.defect_at is not None for metric in metrics)
    rules = ImageRules.of(blocks, is_asked=images == "1", is_veiled=is_veiled)
    goal = min(math.ceil(at / BATCH) * BATCH, size)
    return render(
        request,
        "review_label.html",
        image_origins=rules.allowed,
        images=rules,
        labelling=labelling,
        name=name,
        at=at,
        goal=goal,
        done=len(given.keys() & labelling.sample[:goal]),
        position=position,
        label=given.get(position),
        takes_verdicts=labelling.takes_verdicts(kind),
        wished=kind,
        blocks=blocks,
        instructions=instructions,
        meanings=sorted(levels_in(instructions, measure.metric.name), key=_lowest_score),
        onward=_after(labelling, at, name, kind),
        longest_note=MOST_NOTE_CHARACTERS,
    )


def _lowest_score(meaning: tuple[str, str]) -> int:
    """Of a level such as "3" or "4 to 5". A rubric may list them in another order than the keys."""
    return int(re.split(r"\D", meaning[0])[0])


def _after(labelling: Labelling, at: int, name: str, kind: str) -> str:
    if at % BATCH and at < len(labelling.sample):
        return _address(labelling, "label", name=name, kind=kind, at=at + 1)
    return _address(labelling, "results", name=name)


@router.post("/label")
def save_label(
    request: Request,
    server: Server,
    labelling: OfMetric,
    form: Posted,
    name: str,
    at: int,
    kind: str = "",
) -> Response:
    name, typed, note = _labeller(server, name), form.text("value"), form.text("note").strip()
    if len(note) > MOST_NOTE_CHARACTERS:
        raise InputError(f"A note may have {MOST_NOTE_CHARACTERS:,} characters. Shorten it.")
    keep = form.text("keep")  # the way to go on, if only the note may have changed
    try:
        position = int(form.text("position"))
        label = (
            labelling.given_by(name)[position]
            if keep
            else Label(position, float(_VERDICTS.get(typed, typed)), typed in _VERDICTS)
        )
    except (ValueError, KeyError):
        raise InputError("That is not a label. Go back, and give one.") from None
    labelling.save_drawn(
        at, Label(position, label.value, label.is_verdict, note=note or None, labeller=name)
    )
    if keep == "back":
        return go(request, _address(labelling, "label", name=name, kind=kind, at=at - 1))
    return go(request, _after(labelling, at, name, kind))


@router.get("/results")
def results_page(request: Request, server: Server, labelling: OfMetric, name: str = "") -> Response:
    name, usable, size = _labeller(server, name), labelling.count_usable(), len(labelling.sample)
    needed = max(min(FEWEST_LABELS, size), 1)
    is_mixed = len({label.is_verdict for label in labelling.labels}) > 1
    return render(
        request,
        "review_results.html",
        labelling=labelling,
        name=name,
        usable=usable,
        needed=needed,
        is_mixed=is_mixed,
        found=labelling.check() if usable >= needed and not is_mixed else None,
        has_more=labelling.reached(name) < size,
        skipped=labelling.skipped(),
        has_later_scores=labelling.has_later_scores,
        batch=BATCH,
    )


@router.post("/forget")
def forget_labels(request: Request, labelling: OfMetric) -> Response:
    labelling.forget()
    notice = f"The labels of {labelling.measure.title} are deleted."
    return go(request, link("runs", labelling.run.id, "review"), notice)
