"""Copying or editing an evaluator, and trying it before it is saved. The form holds all state."""

import contextlib
from dataclasses import dataclass, replace

from fastapi import APIRouter, Request, Response

from gradewell._api.library import DatasetRows, add_evaluator, copy_of, uncalled_evaluator
from gradewell._api.one_row import Trial, score_one_row
from gradewell._core.errors import GradewellError, InputError
from gradewell._core.scores import severity_of
from gradewell._core.values import Fields
from gradewell._engine.definition import Definition, Entry
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import keywords
from gradewell._evaluators.listing import listing_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.evaluator_draft import Draft, starter
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.pages import render
from gradewell._server.portal.trial_row import Cell, cells_in, cells_of, fitted, row_of
from gradewell._server.portal.versions import go_to_added
from gradewell._store.library import Version

router = APIRouter(prefix="/evaluator-editor")

_DRAFT = "The evaluator"  # its name in messages, until it is saved


@dataclass
class _Editor:
    server: Context
    title: str
    draft: Draft
    earlier: Version | None = None  # the library's version that is being edited

    def built(self) -> tuple[Entry, Evaluator]:
        entry = self.server.offer.evaluator(_DRAFT, self.draft.entry())
        return entry, uncalled_evaluator(_DRAFT, entry)

    def fitted(self, cells: list[Cell]) -> list[Cell]:
        """To the inputs that it now has. While it has a fault, they stay as they are."""
        with contextlib.suppress(InputError):
            entry, evaluator = self.built()
            return fitted(cells, evaluator, entry.get("map", {}))
        return cells


def _opened(server: Context, source: str, kind: str) -> _Editor:
    if source in keywords():
        listing = listing_of(source)
        draft = Draft.of(f"my_{source}", copy_of(listing))
        return _Editor(server, f"Copy of {listing.title}", draft)
    if source:
        version = server.store.library.find("evaluator", source)
        draft = Draft.of(version.name, version.content)
        return _Editor(server, f"Edit {version.name}", draft, version)
    return _Editor(server, "New evaluator", Draft.of("", starter(kind)))


@router.get("")
def open_editor(request: Request, server: Server, source: str = "", kind: str = "") -> Response:
    editor = _opened(server, source, kind)
    return _page(request, editor, editor.fitted([]))


@router.post("")
def use_editor(
    request: Request, server: Server, form: Posted, source: str = "", kind: str = ""
) -> Response:
    editor = _opened(server, source, kind)
    editor.draft.take(form)
    cells, action = editor.fitted(cells_in(form)), form.text("action")
    try:
        if action == "save":
            return go_to_added(request, "evaluator", *_save(editor))
        if action == "fill":
            return _page(request, editor, editor.fitted(cells_of(_chosen_row(server, form))), form)
        return _page(request, editor, cells, form, _try(editor, cells, form.text("judge")))
    except GradewellError as error:
        return _page(request, editor, cells, form, problem=problem_of(error, server).message)


def _save(editor: _Editor) -> tuple[Version, bool]:
    name, store = editor.draft.name, editor.server.store
    if not name:
        raise InputError("Give the evaluator a name.")
    is_taken = name in [each.name for each in store.library.newest("evaluator")]
    if is_taken and not (editor.earlier and editor.earlier.name == name):
        raise InputError(f"The library has an evaluator named {name}. Choose another name.")
    entry, _ = editor.built()
    return add_evaluator(store, name, entry, editor.draft.note or None)


def _chosen_row(server: Context, form: Form) -> Fields:
    version = server.store.library.find("dataset", form.text("dataset"))
    typed, count = form.text("row").strip(), version.content["rows"]
    number = int(typed) if typed.isdecimal() and len(typed) < 12 else 0
    if not 1 <= number <= count:
        raise InputError(f"Choose a row of {version.name}, from 1 to {count:,}.")
    return next(DatasetRows(server.store, version).between(number - 1, number))


def _try(editor: _Editor, cells: list[Cell], judge: str) -> Trial:
    entry, _ = editor.built()
    asked = Definition(data="-", evaluators={_DRAFT: entry}, judge=judge or None)
    [job] = editor.server.offer.jobs(asked, editor.server.store)
    job = replace(job, suggest_mapping=lambda key, column: "a dataset's row that has it.")
    return score_one_row(job, row_of(cells))


def _page(
    request: Request,
    editor: _Editor,
    cells: list[Cell],
    form: Form | None = None,
    trial: Trial | None = None,
    problem: str = "",
) -> Response:
    offer = editor.server.offer
    needs_judge = True
    with contextlib.suppress(InputError):
        needs_judge = bool(editor.built()[1].connections)
    return render(
        request,
        "evaluator_editor.html",
        status=400 if problem else 200,
        editor=editor,
        draft=editor.draft,
        cells=cells,
        form=form,
        trial=trial,
        problem=problem,
        needs_judge=needs_judge,
        models=offer.models,
        judge=form.text("judge") if form else offer.judge,
        datasets=[each.name for each in editor.server.store.library.newest("dataset")],
        severity_of=severity_of,
    )
