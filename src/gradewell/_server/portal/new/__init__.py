"""New evaluation: a wizard of five steps, and a one-page form for a model and prompt.

Every button posts the whole draft with an action, "VERB" or "VERB:SUBJECT".
"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

from fastapi import APIRouter, Request, Response
from msgspec import json, structs

from gradewell._core.errors import GradewellError
from gradewell._engine.definition import Definition
from gradewell._engine.dry_run import spending_of
from gradewell._engine.plan import Plan
from gradewell._evaluators.catalog import CATEGORIES
from gradewell._flows.flow import RunnableStep
from gradewell._models.connection import NAMED_PREFIX
from gradewell._prompts.yaml_text import yaml_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted, file_name
from gradewell._server.portal.new import rows
from gradewell._server.portal.new.draft import GRADER_TYPES, STEPS, Draft, StepName, draft_in
from gradewell._server.portal.new.edits import CATALOG, edit, new_draft, take_ticks
from gradewell._server.portal.new.rows import saved
from gradewell._server.portal.new.setup import Setup, check, in_words
from gradewell._server.portal.new.trial import try_out
from gradewell._server.portal.new.wiring import PLAYED_INPUTS
from gradewell._server.portal.pages import go, link, render
from gradewell._server.portal.runs.compare import MOST_RUNS
from gradewell._server.portal.wording import plain
from gradewell._server.submission import submit, with_plans
from gradewell._store import Store

router = APIRouter()

T = TypeVar("T")

_HEADING = (
    "# Run it in the server's folder, which has the data and the models: gradewell run eval.yaml\n"
)


@router.get("/new")
def open_wizard(request: Request, server: Server) -> Response:
    return _show(request, Setup(server, new_draft(server, request.query_params)))


@router.get("/new/model")
def open_model_form(request: Request, server: Server) -> Response:
    draft = new_draft(server, request.query_params)
    draft.kind, draft.is_one_page = "model", True
    return _show(request, Setup(server, draft))


@router.get("/new/uploads")
def reopen(request: Request) -> Response:
    return go(request, link("new"))


@router.post("/new")
@router.post("/new/uploads")
def post_draft(request: Request, server: Server, form: Posted) -> Response:
    draft = draft_in(form)
    try:
        return _act(request, server, draft, form)
    except GradewellError as error:
        return _show(request, Setup(server, draft), problem_of(error, server).message)


def _act(request: Request, server: Context, draft: Draft, form: Form) -> Response:
    verb, _, subject = form.text("action").partition(":")
    if "metrics" in form.texts("lists"):
        take_ticks(draft, form, server)
    if draft.source == "upload" and file_name(form):
        rows.upload(draft, form, server.store)
    elif draft.source == "generate" and file_name(form):
        rows.add_document(draft, form)
    lacks_questions = draft.source == "generate" and (not draft.generated or draft.is_outdated)
    is_choosing_data = draft.step == "data" or draft.is_one_page
    if verb == "generate" or (verb == "next" and is_choosing_data and lacks_questions):
        remark = rows.generate(draft, server)
        return _show(request, Setup(server, draft), remark=remark)
    edit(draft, verb, subject, server)
    setup = Setup(server, draft)
    if verb in _FINISHES:
        _move(setup, "review")
        return _FINISHES[verb](request, setup)
    if not draft.is_one_page:
        following = STEPS[min(STEPS.index(draft.step) + 1, len(STEPS) - 1)]
        named = next((step for step in STEPS if step == subject), draft.step)
        if verb in ("next", "batch", "go"):
            _move(setup, named if verb == "go" else following)
    return _show(request, setup)


def _move(setup: Setup, goal: StepName) -> None:
    """Going back is always allowed. Going on stops at the first step that is not in order."""
    draft = setup.draft
    is_back = STEPS.index(goal) < STEPS.index(draft.step)
    for step in () if is_back else STEPS[: STEPS.index(goal)]:
        if not draft.is_one_page:
            draft.step = step
        check(step, setup)
    if not draft.is_one_page:
        draft.step = goal


def _show(request: Request, setup: Setup, problem: str | None = None, **more: Any) -> Response:
    server, draft = setup.server, setup.draft
    library = server.store.library
    problems = [problem] if problem else []

    def attempt(work: Callable[[], T], *, is_told: bool = False) -> T | None:
        try:
            return work()
        except GradewellError as error:
            if is_told:
                problems.append(problem_of(error, server).message)
            return None

    chosen = {"traces": draft.service, "library": draft.dataset, "upload": draft.uploaded}
    data = attempt(lambda: setup.data, is_told=bool(chosen.get(draft.source)))
    if not data:  # if its version was deleted, the user is told, and can pick another
        draft.version = ""
    is_wired = attempt(lambda: setup.wiring) is not None
    if draft.step in STEPS[2:] and not is_wired:  # the dataset or the flow has gone meanwhile
        draft.step = "target" if data else "data"
    parts: dict[str, Any] = dict.fromkeys(("flow", "spending", "target_needs", "remark"))
    parts["trials"] = parts["warnings"] = []
    if draft.step == "target" and draft.kind == "flow":
        parts["flow"] = attempt(lambda: setup.flow, is_told=True)
    if draft.step == "mapping" or draft.is_one_page:
        parts["target_needs"] = attempt(lambda: setup.target_needs)
    if draft.step == "review":
        parts |= attempt(lambda: _forecast(setup), is_told=True) or {}
    is_picked = data and draft.source == "library"
    is_choosing_data = draft.step == "data" or draft.is_one_page
    return render(
        request,
        "new/model.html" if draft.is_one_page else "new/wizard.html",
        status=400 if problem else 200,
        problem=plain(problems[0], server) if problems else None,
        setup=setup,
        draft=draft,
        policy=server.policy,
        data=data,
        datasets=library.newest("dataset"),
        versions=library.versions("dataset", data.name) if data and is_picked else [],
        services=server.store.traces.services() if is_choosing_data else [],
        models=server.policy.callable_models,
        windows=rows.WINDOWS,
        question_kinds=rows.KINDS,
        steps=STEPS,
        categories=CATEGORIES,
        grader_types=GRADER_TYPES,
        catalog=CATALOG,
        in_words=in_words,
        **parts | more,
    )


def _forecast(setup: Setup) -> dict[str, Any]:
    """For the review step: what the runs would spend, and what they would warn of."""
    check("metrics", setup)
    rows, use = setup.data.sample(setup.server.store), partial(_forecast_of, setup.data.total)
    return with_plans(setup.server, setup.definition(), rows, use)


def _forecast_of(total_rows: int, plans: list[Plan], store: Store) -> dict[str, Any]:
    warnings = dict.fromkeys(each for plan in plans for each in _warnings_of(plan))
    return {"spending": spending_of(plans, total_rows, store), "warnings": list(warnings)}


def _warnings_of(plan: Plan) -> Iterator[str]:
    """With those that a flow would give only once it runs."""
    yield from plan.spec.warnings
    for bound in plan.steps:
        if isinstance(bound.step, RunnableStep):
            for name, warning in bound.step.default_warnings.items():
                is_played = plan.player and name in PLAYED_INPUTS
                if name not in bound.binding.sources and not is_played:
                    yield warning


def _start(request: Request, setup: Setup) -> Response:
    runs = submit(setup.server, _with_saved_data(setup), None)
    if len(runs) == 1:
        return go(request, link("runs", runs[0].id))
    notice = f"Started {len(runs)} runs, one for each variant."
    if not setup.picks or len(runs) > MOST_RUNS + 1:
        return go(request, link("runs"), notice)
    return go(request, link("compare", baseline=runs[0].id, run=[r.id for r in runs[1:]]), notice)


def _download(request: Request, setup: Setup) -> Response:
    headers = {"content-disposition": 'attachment; filename="eval.yaml"'}
    fields = json.decode(json.encode(_with_saved_data(setup)))
    # Away from the server's folder, a bare name would pass for one of OpenAI's models.
    for owner, key in ((fields, "judge"), (fields.get("target"), "model")):
        if isinstance(owner, dict) and owner.get(key) in setup.server.policy.settings.connections:
            owner[key] = NAMED_PREFIX + owner[key]
    return Response(_HEADING + yaml_of(fields), 200, headers, "application/yaml")


def _try_first_rows(request: Request, setup: Setup) -> Response:
    trials = try_out(setup.server, setup.definition(), setup.data.first_rows())
    return _show(request, setup, trials=trials)


def _with_saved_data(setup: Setup) -> Definition:
    definition, data = setup.definition(), setup.data
    if data.stored:
        return definition
    # Planned first, so that a refusal saves nothing.
    with_plans(setup.server, definition, data.preview, _unused)
    return structs.replace(definition, data=str(saved(data, setup.draft, setup.server.store)))


def _unused(plans: list[Plan], store: Store) -> None:
    """For a check, which needs no more than that the plans can be made."""


_FINISHES = {"submit": _start, "download": _download, "try": _try_first_rows}
