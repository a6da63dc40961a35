"""An evaluator while it is being edited: what the editor's form holds."""

from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Self

from gradewell._core.errors import InputError
from gradewell._core.values import as_text
from gradewell._engine.definition import Entry
from gradewell._evaluators.catalog import evaluator_class, is_keyword
from gradewell._evaluators.options import Option, options_of
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.portal.forms import Form
from gradewell._server.uploads import plain_definition

_MOST_YAML_CHARACTERS = 200_000


def options_for(use: object) -> list[Option]:
    """Those of an evaluator that has a keyword. Anything else has none."""
    return list(options_of(evaluator_class(use)).values()) if is_keyword(use) else []


def _value_of(option: Option, typed: str) -> Any:
    """What is typed stays text, unless the option takes a number, or true or false."""
    return parse_yaml(typed[:100], origin=option.name) if option.takes_number else typed


def starter(kind: str) -> Entry:
    folder = files(__package__) / "starters"
    if kind == "grader":
        text = (folder / "grader.yaml").read_text(encoding="utf-8")
        return dict(parse_yaml(text, origin="the starter"))
    return {"prompty": (folder / "rubric.prompty").read_text(encoding="utf-8")}


@dataclass
class Draft:
    """It is kept as it was typed, so that a mistake loses nothing."""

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
        rest = parse_yaml(self.settings, origin="The definition") or {}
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
