"""New evaluation: a wizard of five steps, and a one-page form for a model and prompt.

Every button posts the whole draft with an action, "VERB" or "VERB:SUBJECT".
"""

from fastapi import APIRouter, Request, Response

from gradewell._core.errors import GradewellError
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.new import rows
from gradewell._server.portal.new.checks import check
from gradewell._server.portal.new.draft import STEPS, Draft, Step, draft_in
from gradewell._server.portal.new.edits import edit, new_draft, take_ticks
from gradewell._server.portal.new.finishing import FINISHES
from gradewell._server.portal.new.page import show
from gradewell._server.portal.new.setup import Setup
from gradewell._server.portal.pages import go, link
from gradewell._server.portal.uploaded import file_name

router = APIRouter()


@router.get("/new")
def open_wizard(request: Request, server: Server) -> Response:
    return show(request, Setup(server, new_draft(server, request.query_params)))


@router.get("/new/model")
def open_model_form(request: Request, server: Server) -> Response:
    draft = new_draft(server, request.query_params)
    draft.kind, draft.is_one_page = "model", True
    return show(request, Setup(server, draft))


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
        return show(request, Setup(server, draft), problem_of(error, server).message)


def _act(request: Request, server: Context, draft: Draft, form: Form) -> Response:
    verb, _, subject = form.text("action").partition(":")
    if "metrics" in form.texts("lists"):
        take_ticks(draft, form, server)
    if draft.source == "upload" and file_name(form):
        rows.upload(draft, form, server.store)
    has_unused_topic = draft.source == "generate" and draft.topic.strip() != draft.generated_topic
    is_choosing_data = draft.step == "data" or draft.is_one_page
    if verb == "generate" or (verb == "next" and is_choosing_data and has_unused_topic):
        remark = rows.generate(draft, server)
        return show(request, Setup(server, draft), remark=remark)
    edit(draft, verb, subject, server)
    setup = Setup(server, draft)
    if verb in FINISHES:
        _move(setup, "review")
        return FINISHES[verb](request, setup)
    if not draft.is_one_page:
        following = STEPS[min(STEPS.index(draft.step) + 1, len(STEPS) - 1)]
        named = next((step for step in STEPS if step == subject), draft.step)
        if verb in ("next", "batch", "go"):
            _move(setup, named if verb == "go" else following)
    return show(request, setup)


def _move(setup: Setup, goal: Step) -> None:
    """Going back is always allowed. Going on stops at the first step that is not in order."""
    draft = setup.draft
    is_back = STEPS.index(goal) < STEPS.index(draft.step)
    for step in () if is_back else STEPS[: STEPS.index(goal)]:
        if not draft.is_one_page:
            draft.step = step
        check(step, setup)
    if not draft.is_one_page:
        draft.step = goal
