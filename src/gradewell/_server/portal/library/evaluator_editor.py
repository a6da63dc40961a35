"""Copying or editing an evaluator, and trying it before it is saved. The form holds all state."""

import contextlib
from collections.abc import Callable
from concurrent import futures
from dataclasses import dataclass, field, replace
from importlib.resources import files
from typing import Any, Self

from fastapi import APIRouter, Request, Response

from gradewell._api.library import add_evaluator, apart_from_yaml, copy_of, uncalled_evaluator
from gradewell._core.errors import GradewellError, InputError, NotFoundError
from gradewell._core.values import as_text
from gradewell._engine.definition import Definition, Entry, is_text_in_entry
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import evaluator_class, is_keyword, keywords
from gradewell._evaluators.entries import parse_entry
from gradewell._evaluators.listing import listing_of
from gradewell._evaluators.options import Option, options_of
from gradewell._models.connection import ModelConfig
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.context import Context, Server
from gradewell._server.errors import problem_of
from gradewell._server.portal.forms import Form, Posted
from gradewell._server.portal.library import trial as trials
from gradewell._server.portal.library.trial_row import (
    Cell,
    cells_in,
    cells_of,
    fitted,
    mapping_for,
    row_for,
    row_of,
)
from gradewell._server.portal.library.versions import go_to_added
from gradewell._server.portal.pages import go, here, render
from gradewell._server.uploads import plain_definition
from gradewell._store.library import OutdatedError, Version, is_reference

_MOST_YAML_CHARACTERS = 200_000
_SECONDS_TO_WAIT = 2  # for a trial, before the page is shown without its result

router = APIRouter(prefix="/evaluator-editor")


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
    def of(cls, name: str, entry: Entry, yaml: str = "") -> Self:
        """`yaml` holds the part of the evaluator that is not in `entry`."""
        rest = dict(entry)
        use = rest.pop("use", "")
        options = [option for option in options_for(use) if option.is_open]
        draft = cls(name, use, rest.pop("prompty", None), options)
        for option in options:
            text = as_text(rest.get(option.name, ""))
            if text and text.isprintable():  # a one-line field would join the lines of any other
                draft.typed[option.name] = text if rest.pop(option.name) is not None else ""
        draft.settings = yaml_of(rest) + yaml
        return draft

    @property
    def label(self) -> str:
        """Its name in a trial and in messages."""
        is_fit = is_reference(self.name) and self.name not in (DEFAULT_MAPPING, TARGET_MAPPING)
        return self.name if is_fit else "new_evaluator"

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

    def built(self, on_model: Callable[[ModelConfig], object] = lambda _: None) -> Evaluator:
        entry = self.server.policy.admit(parse_entry(self.draft.label, self.draft.entry()))
        return uncalled_evaluator(entry, on_model)

    def models(self) -> list[str | None]:
        """Those of the server's that it calls, or InputError. None is whichever judge is chosen."""
        asked: list[ModelConfig] = []
        if self.built(asked.append).may_lack_judge and asked == [None]:
            return []
        named = self.server.policy.model_named
        return list(dict.fromkeys(None if each is None else named(each) for each in asked))

    def fitted(self, cells: list[Cell]) -> list[Cell]:
        """The cells, fitted to the draft's inputs. While either has a fault, all are shown."""
        with contextlib.suppress(InputError):
            own = parse_entry(self.draft.label, self.draft.entry()).mapping
            return fitted(cells, self.built(), own or {})
        return [replace(cell, read_as=(cell.column,)) for cell in cells]


def _opened(server: Context, source: str, kind: str) -> _Editor:
    if source in keywords():
        listing = listing_of(source)
        draft = Draft.of(f"my_{source}", copy_of(listing))
        return _Editor(server, f"Copy of {listing.title}", draft)
    if source:
        version = server.store.library.find("evaluator", source)
        draft = Draft.of(version.name, apart_from_yaml(version), version.yaml)
        return _Editor(server, f"Edit {version.name}, version {version.number}", draft, version)
    return _Editor(server, "New evaluator", Draft.of("", _starter(kind)))


def _reopened(server: Context, source: str, kind: str, form: Form) -> _Editor:
    """The editor with what was typed, which is kept even if its version was deleted meanwhile."""
    try:
        editor = _opened(server, source, kind)
    except NotFoundError:
        use = form.text("use")
        shape = ({"use": use} if use else {}) | ({"prompty": ""} if "rubric" in form.data else {})
        editor = _Editor(server, "New evaluator", Draft.of("", shape))
    editor.draft.take(form)
    return editor


@router.get("")
def open_editor(request: Request, server: Server, source: str = "", kind: str = "") -> Response:
    editor = _opened(server, source, kind)
    if editor.earlier and "@" not in source:  # so that the address goes on meaning this version
        return go(request, here(request, source=editor.earlier.reference))
    return _page(request, editor, [])


@router.post("")
def use_editor(
    request: Request, server: Server, form: Posted, source: str = "", kind: str = ""
) -> Response:
    editor, cells = _reopened(server, source, kind, form), cells_in(form)
    trials.cancel(form.text("trial"))  # the page that waited for it is being left
    try:
        match form.text("action"):
            case "save":
                return go_to_added(request, "evaluator", *_save(editor, form.text("newest")))
            case "fill":
                cells = _chosen_row(server, form)
            case "try":
                return _page(request, editor, cells, form, _try(editor, cells, form.text("judge")))
    except GradewellError as error:
        return _page(request, editor, cells, form, problem=problem_of(error, server).message)
    return _page(request, editor, cells, form)


@router.get("/trials/{key}")
def show_trial(request: Request, server: Server, key: str) -> Response:
    """The part of the editor that shows a trial, for its script to put in place."""
    try:
        shown = _shown(server, trials.find(key))
    except NotFoundError as error:
        shown = {"trial_problem": str(error)}
    return render(request, "evaluator_trial.html", **shown)


def _save(editor: _Editor, newest_seen: str) -> tuple[Version, bool]:
    """`newest_seen` is the number of the newest version that the page told of."""
    draft, store = editor.draft, editor.server.store
    if not draft.name:
        raise InputError("Give the evaluator a name.")
    editor.models()
    is_edit = editor.earlier and editor.earlier.name == draft.name
    after = int(newest_seen[:9]) if is_edit and newest_seen.isdecimal() else 0
    try:
        note = draft.note or None
        return add_evaluator(store, draft.name, draft.entry(), note, draft.settings, after)
    except OutdatedError:
        if is_edit:
            problem = f"Not saved, as {draft.name} changed while you edited it. Your text is below."
        else:
            problem = f"The library has an evaluator named {draft.name}. Choose another name."
        raise InputError(problem) from None


def _chosen_row(server: Context, form: Form) -> list[Cell]:
    version = server.store.library.find("dataset", form.text("dataset"))
    typed, count = form.text("row").strip(), version.content["rows"]
    number = int(typed) if typed.isdecimal() and len(typed) < 12 else 0
    if not 1 <= number <= count:
        raise InputError(f"Choose a row of {version.name}, from 1 to {count:,}.")
    row = next(server.store.datasets.rows(version.dataset_key or 0, number - 1, number))
    return cells_of(row, version.content["columns"])


def _try(editor: _Editor, cells: list[Cell], judge: str) -> trials.RowTrial:
    evaluator, row = editor.built(), row_of(cells)
    if not any(cell.text for cell in cells):
        raise InputError("There is nothing to score. Type a row, or fill one in from a dataset.")
    entry, mapping = editor.draft.entry(), mapping_for(row, evaluator)
    asked = Definition("-", {editor.draft.label: entry}, judge=judge or None, map=mapping)
    return trials.start(editor.server, asked, evaluator, row_for(evaluator, cells))


def _shown(server: Context, trial: trials.RowTrial) -> dict[str, Any]:
    """For evaluator_trial.html: a trial's result, its problem, or else its key."""
    if not futures.wait([trial.result], _SECONDS_TO_WAIT).done:
        return {"awaited": trial.key}
    try:
        return {"trial": trial.result.result()}
    except GradewellError as error:
        return {"trial_problem": problem_of(error, server).message}


def _page(
    request: Request,
    editor: _Editor,
    cells: list[Cell],
    form: Form | None = None,
    trial: trials.RowTrial | None = None,
    problem: str = "",
) -> Response:
    server, policy = editor.server, editor.server.policy
    models: list[str | None] = [None]
    with contextlib.suppress(InputError):
        models = editor.models()
    return render(
        request,
        "evaluator_editor.html",
        status=400 if problem else 200,
        editor=editor,
        draft=editor.draft,
        newest=editor.earlier and server.store.library.find("evaluator", editor.earlier.name),
        cells=editor.fitted(cells),
        form=form,
        problem=problem,
        needs_judge=None in models,
        own_models=list(filter(None, models)),
        models=policy.callable_models,
        judge=(form and form.text("judge")) or policy.judge,
        datasets=[each.name for each in server.store.library.newest("dataset")],
        **_shown(server, trial) if trial else {},
    )
