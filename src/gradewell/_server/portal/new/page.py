"""Showing a draft: one step of the wizard, or the one-page form."""

from collections.abc import Callable
from typing import Any, TypeVar

from fastapi import Request, Response

from gradewell._api.sampling import Spending, spending_of
from gradewell._core.errors import GradewellError
from gradewell._evaluators.catalog import CATEGORIES
from gradewell._server.errors import problem_of
from gradewell._server.portal.new.checks import in_words
from gradewell._server.portal.new.draft import STEPS
from gradewell._server.portal.new.entries import GRADER_TYPES
from gradewell._server.portal.new.prompts import CATALOG
from gradewell._server.portal.new.setup import Setup
from gradewell._server.portal.pages import render
from gradewell._server.portal.wording import plain
from gradewell._server.submission import checked

T = TypeVar("T")


def show(request: Request, setup: Setup, problem: str | None = None, **more: Any) -> Response:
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

    data = attempt(lambda: setup.data)
    is_wired = attempt(lambda: setup.wiring) is not None
    if draft.step in STEPS[2:] and not is_wired:  # the dataset or the flow has gone meanwhile
        draft.step = "target" if data else "data"
    parts: dict[str, Any] = dict.fromkeys(("flow", "spending", "target_needs", "remark"))
    parts["trials"] = []
    if draft.step == "target" and draft.kind == "flow":
        parts["flow"] = attempt(lambda: setup.flow, is_told=True)
    if draft.step == "mapping" or draft.is_one_page:
        parts["target_needs"] = attempt(lambda: setup.target_needs)
    if draft.step == "review":
        parts["spending"] = attempt(lambda: _spending(setup), is_told=True)
    is_picked = data and draft.source == "library"
    return render(
        request,
        "new/model.html" if draft.is_one_page else "new/wizard.html",
        status=400 if problem else 200,
        problem=plain(problems[0], server) if problems else None,
        setup=setup,
        draft=draft,
        offer=server.offer,
        data=data,
        datasets=library.newest("dataset"),
        versions=library.versions("dataset", data.name) if data and is_picked else [],
        steps=STEPS,
        categories=CATEGORIES,
        grader_types=GRADER_TYPES,
        catalog=CATALOG,
        in_words=in_words,
        **parts | more,
    )


def _spending(setup: Setup) -> Spending:
    store = setup.server.store
    with checked(setup.server, setup.definition(), setup.data.sample(store)) as plans:
        return spending_of(plans, setup.data.total, store)
