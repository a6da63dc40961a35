"""The metrics that can be ticked: built-in ones, the library's and the operator's flows."""

from dataclasses import dataclass, field
from enum import Enum
from functools import cache
from typing import Any

from gradewell._core.scores import SEVERITIES, TURN_RULES
from gradewell._engine.definition import Entry
from gradewell._evaluators.catalog import CATEGORIES
from gradewell._evaluators.entries import CRITERION
from gradewell._evaluators.listing import Listing, listings
from gradewell._server.context import Context
from gradewell._server.portal.new.draft import number
from gradewell._store.library import is_reference

CUSTOM = "custom"  # the category of all that is not built in
LIBRARY = "library:"  # and a reference, as a key


@dataclass(frozen=True)
class Setting:
    option: str
    label: str
    default: str
    choices: list[str]  # none for a number


@dataclass(frozen=True)
class MenuItem:
    key: str  # in the draft
    name: str  # in the run
    title: str
    description: str
    entry: Entry
    listing: Listing | None = None
    settings: list[Setting] = field(default_factory=list)

    @property
    def category(self) -> str:
        return self.listing.category if self.listing else CUSTOM

    def entry_with(self, typed: dict[str, str]) -> Entry:
        """The entry with only the settings that were changed, as one may move another."""
        entry = dict(self.entry)
        for each in self.settings:
            text = typed.get(f"{self.key}.{each.option}", "").strip()
            if text not in ("", each.default):
                label = f'"{each.label}" of {self.title}'
                entry[each.option] = text if each.choices else number(text, label)
        return entry


def menu_of(server: Context, ticked: list[str]) -> dict[str, MenuItem]:
    """A library evaluator's key names its version, so one that is ticked stays as it was shown."""
    newest = [each.reference for each in server.store.library.newest("evaluator")]
    chosen = [key.removeprefix(LIBRARY) for key in ticked if key.startswith(LIBRARY)]
    saved = map(_saved, sorted({*newest, *filter(is_reference, chosen)}))
    flows = [
        MenuItem(f"flow:{name}", name, name, "A flow, whose numbers become scores.", {"flow": name})
        for name in server.policy.settings.flows
    ]
    return {each.key: each for each in (*_built_in(), *saved, *flows)}


def _saved(reference: str) -> MenuItem:
    name, _, number = reference.partition("@")
    title = f"{name} (version {number})" if number else name
    return MenuItem(LIBRARY + reference, name, title, "From the library.", {"use": reference})


@cache
def _built_in() -> list[MenuItem]:
    """In the order of their categories, which is then the order of a run's results."""
    order = list(CATEGORIES)
    return [
        MenuItem(each.name, each.name, *_words_for(each), {}, each, _settings(each))
        for each in sorted(listings(), key=lambda each: order.index(each.category))
    ]


def _words_for(listing: Listing) -> tuple[str, str]:
    """A title and a description. Sentences for all rows have a field of their own."""
    if listing.name == CRITERION:
        return "Each row's criterion", "Whether the response meets the row's own criterion: 1 or 0."
    return listing.title, listing.description


def _settings(listing: Listing) -> list[Setting]:
    found = (_setting(option, default) for option, default in listing.options.items())
    return [each for each in found if each]


def _setting(option: str, default: Any) -> Setting | None:
    words = option.replace("_", " ").capitalize()
    if option == "turns" and default in TURN_RULES:
        return Setting(option, "Deciding turn", default, list(TURN_RULES))
    if option == "k" and default is None:
        return Setting(option, "First results that count (k)", "", [])
    if isinstance(default, Enum):
        return Setting(option, words, str(default.value), [str(e.value) for e in type(default)])
    if not option.endswith(("threshold", "tolerance")) or not isinstance(
        default, str | int | float
    ):
        return None
    if isinstance(default, str):
        return Setting(option, words, default, list(SEVERITIES))
    return Setting(option, words, f"{default:g}", [])
