"""An evaluator while it is being edited: what the editor's form holds."""

import contextlib
from dataclasses import dataclass, field
from importlib.resources import files
from typing import Any, Self

from gradewell._core.errors import InputError
from gradewell._core.values import as_text, to_json_value
from gradewell._engine.definition import Entry
from gradewell._evaluators.catalog import keywords, listing_of
from gradewell._prompts.yaml_text import parse_yaml, yaml_of
from gradewell._server.admission import Offer
from gradewell._server.portal.forms import Form
from gradewell._server.uploads import plain_definition

_MOST_YAML_CHARACTERS = 200_000

# By the end of an option's name. The first that fits is taken.
_MEANINGS = {
    "defect_threshold": "The severity from which a row counts as a defect.",
    "threshold": "The score at which a row passes.",
    "tokenizer": 'How text is cut into words. "azure" gives the Azure SDK\'s numbers.',
    "rouge_type": "rouge1 to rouge5 count shared runs of words; rougeL, the longest sequence.",
    "alpha": "How much more recall counts than precision.",
    "beta": "How steeply the penalty for words out of order grows.",
    "gamma": "The most that the penalty can take off.",
    "weighted": "Weighs the scores by how likely the judge found each, for a finer result.",
    "criteria": "What makes one response better, in your words.",
    "backend": '"judge" or "local". Left out, the judge is used if there is one.',
    "canary": "The text that a planted instruction asks for.",
    "attack_kind": "The kind of attack that a found canary counts as.",
    "rubric": "A rubric file of your own.",
    "is_reasoning_model": "Whether the judge is a reasoning model.",
    "local_model": "Another local model, by name or folder.",
    "corpus": "A folder of the texts to look for.",
    "min_words": "How many words in a row make a match.",
}


@dataclass(frozen=True)
class Option:
    name: str
    default: Any
    is_offered: bool  # whether a request may set it

    @property
    def default_text(self) -> str:
        return "" if self.default is None else as_text(self.default)

    @property
    def meaning(self) -> str:
        return next((text for end, text in _MEANINGS.items() if self.name.endswith(end)), "")

    def value_of(self, typed: str) -> Any:
        """What is typed stays text, unless the option takes a number, or true or false."""
        if self.name.endswith("threshold") or isinstance(self.default, int | float):
            return parse_yaml(typed[:100], origin=self.name)
        return typed


def options_for(use: object, offer: Offer) -> list[Option]:
    """Those of a built-in evaluator. Anything else has none."""
    if not isinstance(use, str) or use not in keywords():
        return []

    def is_offered(name: str) -> bool:
        with contextlib.suppress(InputError):
            return bool(offer.evaluator(use, {name: None}))
        return False

    defaults = to_json_value(listing_of(use).options)
    return [Option(name, default, is_offered(name)) for name, default in defaults.items()]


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
    def of(cls, name: str, entry: Entry, offer: Offer) -> Self:
        rest = dict(entry)
        use = rest.pop("use", "")
        options = [option for option in options_for(use, offer) if option.is_offered]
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
                entry[option.name] = option.value_of(typed)
        if self.rubric is not None and (self.rubric.strip() or not self.use):
            entry["prompty"] = self.rubric
        if twice := sorted(entry.keys() & rest.keys()):
            raise InputError(f'"{twice[0]}" is set by the form already. Take it out of the YAML.')
        return plain_definition(entry | rest)
