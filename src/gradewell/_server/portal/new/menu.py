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
from gradewell._store.library import Version

CUSTOM = "custom"  # the category of all that is not built in


@dataclass(frozen=True)
class Setting:
    option: str
    label: str
    default: str
    choices: list[str]  # none for a number or a text
    is_text: bool = False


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
                entry[each.option] = text if each.choices or each.is_text else number(text, label)
        return entry


def menu_of(server: Context, pinned: str) -> dict[str, MenuItem]:
    library = server.store.library
    older = [library.find("evaluator", pinned)] if pinned else []
    saved = map(_saved, [*library.newest("evaluator"), *older])
    flows = [
        MenuItem(f"flow:{name}", name, name, "A flow, whose numbers become scores.", {"flow": name})
        for name in server.policy.settings.flows
    ]
    return {each.key: each for each in (*_built_in(), *saved, *flows)}


def _saved(version: Version) -> MenuItem:
    name, about = version.name, f"From the library, version {version.number}."
    return MenuItem(f"library:{name}", name, name, about, {"use": version.reference})


@cache
def _built_in() -> list[MenuItem]:
    """In the order of their categories, which is then the order of a run's results."""
    order = list(CATEGORIES)
    return [
        MenuItem(each.name, each.name, each.title, each.description, {}, each, _settings(each))
        for each in sorted(listings(), key=lambda each: order.index(each.category))
    ]


def _settings(listing: Listing) -> list[Setting]:
    found = (_setting(option, default) for option, default in listing.options.items())
    return [each for each in found if each]


def _setting(option: str, default: Any) -> Setting | None:
    words = option.replace("_", " ").capitalize()
    if option == "turns" and default in TURN_RULES:
        return Setting(option, "Deciding turn", default, list(TURN_RULES))
    if option == CRITERION and default is None:
        return Setting(option, "What must be true", "", [], is_text=True)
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
