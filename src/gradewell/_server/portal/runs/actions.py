"""Cancelling, resuming, repeating and deleting a run."""

import re

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import InputError
from gradewell._core.scores import Usage
from gradewell._core.spec import Limits
from gradewell._reports.listing import models_of
from gradewell._server import submission
from gradewell._server.context import Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.pages import go, link, render
from gradewell._store.runs import Run

router = APIRouter()


@router.post("/runs/{run_id}/cancel")
def cancel(request: Request, server: Server, run_id: str) -> Response:
    run = server.store.runs.find(run_id)
    server.store.queue.cancel(run)
    if server.store.runs.find(run.id).status != "canceled":
        return _back(request, run, f"{_name(run)} had already ended.")
    return _back(request, run, f"{_name(run)} is canceled. Its results so far are kept.")


@router.get("/runs/{run_id}/resume")
def ask_for_caps(request: Request, server: Server, run_id: str) -> Response:
    run = server.store.runs.find(run_id)
    if run.status != "paused":
        return go(request, link("runs", run.id))
    return _caps_page(request, run, None)


@router.post("/runs/{run_id}/resume")
def resume(request: Request, server: Server, run_id: str, form: Posted) -> Response:
    run = server.store.runs.find(run_id)
    try:
        submission.resume(server, run, _caps(run, form))
    except InputError as error:
        if run.status != "paused":
            raise
        return _caps_page(request, run, form, problem_of(error, server).message)
    return _back(request, run, f"{_name(run)} goes on from where it stopped.")


@router.post("/runs/{run_id}/retry")
def retry(request: Request, server: Server, run_id: str) -> Response:
    run = submission.resume(server, server.store.runs.find(run_id), Limits(), retry_errors=True)
    return _back(request, run, f"What failed in {_name(run)} is being tried again.")


@router.post("/runs/{run_id}/again")
def again(request: Request, server: Server, run_id: str) -> Response:
    run = submission.run_again(server, server.store.runs.find(run_id))
    notice = "This is a new run on the same rows."
    if run.spec.limits.cache and any(map(models_of, run.spec.evaluators)):
        notice += " Where a response is unchanged, the judge's earlier verdict is reused."
    return go(request, link("runs", run.id), notice)


@router.post("/runs/{run_id}/delete")
def delete(request: Request, server: Server, run_id: str) -> Response:
    run = server.store.runs.find(run_id)
    server.store.queue.cancel(run)
    server.store.runs.delete(run)
    return go(request, _list_in_use(request) or "/runs", f"{_name(run)} is deleted.")


def _caps(run: Run, form: Form) -> Limits:
    cost, tokens = (form.text(name).strip() for name in ("max_cost", "token_budget"))
    try:
        caps = float(cost) if cost else None, int(tokens) if tokens else None
    except ValueError:
        raise InputError("A cap must be a number, and a whole one for tokens.") from None
    spent = Usage.total(run.usage.values())
    for cap, used in zip(caps, (spent.least_cost or 0, spent.total_tokens), strict=True):
        if cap is not None and not used < cap < 1e15:
            raise InputError(f"A cap must be above the {used:,.10g} that the run has spent.")
    return Limits(max_cost=caps[0], token_budget=caps[1])


def _caps_page(request: Request, run: Run, form: Form | None, problem: str = "") -> Response:
    spent, status = Usage.total(run.usage.values()), 400 if problem else 200
    return render(
        request, "resume.html", status=status, run=run, spent=spent, form=form, problem=problem
    )


def _name(run: Run) -> str:
    return f"“{run.name}”" if run.name else f"Run {run.id}"


def _back(request: Request, run: Run, notice: str) -> Response:
    return go(request, _list_in_use(request) or link("runs", run.id), notice)


def _list_in_use(request: Request) -> str | None:
    """The list with its filters, if that is where the button was."""
    found = re.fullmatch(r"https?://[^/]+(/runs(\?[!-~]*)?)", request.headers.get("referer", ""))
    return found and found[1]
