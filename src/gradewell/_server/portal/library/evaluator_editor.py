"""Copying or editing an evaluator, and trying it before it is saved. The form holds all state."""

import contextlib
from dataclasses import dataclass, field, replace
from functools import partial
from importlib.resources import files
from typing import Any, Self

from fastapi import APIRouter, Request, Response

from gradewell._api.library import add_evaluator, copy_of, uncalled_evaluator
from gradewell._api.one_row import RowResult, score_one_row
from gradewell._core.errors import GradewellError, InputError
from gradewell._core.scores import severity_of
from gradewell._core.values import Fields, as_text
from gradewell._engine.definition import Definition, Entry, is_text_in_entry
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import evaluator_class, is_keyword, keywords
from gradewell._evaluators.entries import parse_entry
from gradewell._evaluators.listing import listing_of
from gradewell._evaluators.options import Option, options_of
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.library.trial_row import Cell, cells_in, cells_of, fitted, row_of
from gradewell._server.portal.library.versions import go_to_added
from gradewell._server.portal.pages import render
from gradewell._server.trials import tried
from gradewell._server.uploads import plain_definition
from gradewell._store.library import Version

_MOST_YAML_CHARACTERS = 200_000

router = APIRouter(prefix="/evaluator-editor")

_DRAFT = "The evaluator"  # its name in messages, until it is saved


def options_for(use: object) -> list[Option]:
    """The options of an evaluator that has a keyword. Anything else has none."""
    return list(options_of(evaluator_class(use)).values()) if is_keyword(use) else []


def _value_of(option: Option, typed: str) -> Any:
    """What is typed stays text, unless the option takes a number, or true or false."""
    return parse_yaml(typed[:100], origin=option.name) if option.takes_number else typed


def _starter(kind: str) -> Entry:
    folder = files(__package__) / "starters"
    if kind == "grader":
        text = (folder / "grader.yaml").read_text(encoding="utf-8")
        return dict(parse_yaml(text, origin="the starter"))
    return {"prompty": (folder / "rubric.prompty").read_text(encoding="utf-8")}


@dataclass
class Draft:
    """An evaluator that is being edited, kept as it was typed so that a mistake loses nothing."""

    name: str
    use: str  # the built-in evaluator that it rests on, if any
    rubric: str | None
    options: list[Option]
    typed: dict[str, str] = field(default_factory=dict)  # by option
    settings: str = ""  # the rest of the entry, as YAML
    note: str = ""

    @classmethod
    def of(cls, name: str, entry: Entry) -> Self:
        rest = dict(entry)
        use = rest.pop("use", "")
        options = [option for option in options_for(use) if option.is_open]
        draft = cls(name, use, rest.pop("prompty", None), options)
        for option in options:
            text = as_text(rest.get(option.name, ""))
            if text and text.isprintable():  # a one-line field would join the lines of any other
                draft.typed[option.name] = text if rest.pop(option.name) is not None else ""
        draft.settings = yaml_of(rest)
        return draft

    def take(self, form: Form) -> None:
        self.name, self.note = form.text("name").strip(), form.text("note").strip()
        self.settings = form.text("settings")
        self.typed = {each.name: form.text(f"option.{each.name}") for each in self.options}
        if self.rubric is not None:
            self.rubric = form.text("rubric")

    def entry(self) -> Entry:
        if len(self.settings) > _MOST_YAML_CHARACTERS:
            raise InputError(f"The YAML may have {_MOST_YAML_CHARACTERS:,} characters at most.")
        rest = parse_yaml(self.settings, origin="The definition", is_text=is_text_in_entry) or {}
        if not isinstance(rest, dict):
            raise InputError('The YAML must hold "key: value" lines, such as "threshold: 4".')
        entry: Entry = {"use": self.use} if self.use else {}
        for option in self.options:
            if typed := self.typed.get(option.name, "").strip():
                entry[option.name] = _value_of(option, typed)
        if self.rubric is not None and (self.rubric.strip() or not self.use):
            entry["prompty"] = self.rubric
        if twice := sorted(entry.keys() & rest.keys()):
            raise InputError(f'"{twice[0]}" is set by the form already. Take it out of the YAML.')
        return plain_definition(entry | rest)


@dataclass
class _Editor:
    server: Context
    title: str
    draft: Draft
    earlier: Version | None = None  # the library's version that is being edited

    def built(self) -> tuple[Entry, Evaluator]:
        entry = self.draft.entry()
        return entry, uncalled_evaluator(self.server.policy.admit(parse_entry(_DRAFT, entry)))

    def fitted(self, cells: list[Cell]) -> list[Cell]:
        """The cells, fitted to the draft's inputs. While it has a fault, they stay as they are."""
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
    return _Editor(server, "New evaluator", Draft.of("", _starter(kind)))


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
    return next(server.store.datasets.rows(version.dataset_key or 0, number - 1, number))


def _try(editor: _Editor, cells: list[Cell], judge: str) -> RowResult:
    entry, evaluator = editor.built()
    asked = Definition(data="-", evaluators={_DRAFT: entry}, judge=judge or None)
    row = row_of(cells)
    return tried(editor.server, evaluator, row, partial(_scored, asked, row))


def _scored(asked: Definition, row: Fields, server: Context) -> RowResult:
    [job] = server.policy.jobs(asked, server.store)
    job = replace(job, suggest_mapping=lambda key, column: "a dataset's row that has it.")
    return score_one_row(job, row)


def _page(
    request: Request,
    editor: _Editor,
    cells: list[Cell],
    form: Form | None = None,
    trial: RowResult | None = None,
    problem: str = "",
) -> Response:
    policy = editor.server.policy
    needs_judge = True
    with contextlib.suppress(InputError):
        built = editor.built()[1]
        needs_judge = bool(built.connections) and not built.may_lack_judge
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
        models=policy.models,
        judge=form.text("judge") if form else policy.judge,
        datasets=[each.name for each in editor.server.store.library.newest("dataset")],
        severity_of=severity_of,
    )
