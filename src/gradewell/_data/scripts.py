"""The columns that make a row a live conversation, and the output that such a row gets."""

from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Any, NamedTuple

from gradewell._core.errors import RowError
from gradewell._core.values import Fields, is_blank
from gradewell._data.conversation import text_of
from gradewell._data.input_names import KNOWN_COLUMNS, SPELLINGS
from gradewell._data.lists import list_in
from gradewell._data.paths import find_name
from gradewell._data.tools import decoded

ENDED_BY = "ended_by"
_ENDINGS = ("script", "task_done", "max_turns")
_ALWAYS = {"conversation", "session_id", "query", "response"}  # among such a row's outputs


def is_played(output: Fields | None) -> bool:
    """Whether a target's output is that of a live conversation."""
    return output is not None and output.get(ENDED_BY) in _ENDINGS and output.keys() >= _ALWAYS


def user_messages(value: Any) -> list[Fields]:
    """A cell's list of user messages. Empty for all else, such as numbers or a recorded chat."""
    items = decoded(value)
    if isinstance(items, str):  # as pandas writes a list
        items = listed if any(map(str.isalpha, items)) and (listed := list_in(items)) else None
    if not isinstance(items, list):
        return []
    messages = [each if isinstance(each, dict) else {"content": each} for each in items]
    are_users = all(
        isinstance(each.get("content"), str) and each.keys() <= {"content", "context"}
        for each in messages
    )
    kept = ({key: text for key, text in each.items() if text is not None} for each in messages)
    return list(kept) if are_users else []


class Script(NamedTuple):
    opening: list[Fields]
    task: str  # what a simulated user is after, once those messages are used up
    persona: str


@dataclass(frozen=True)
class LiveColumns:
    """Their names as the data spells them. One that is "" plays no part."""

    query: str
    turns: str
    task: str
    persona: str

    @classmethod
    def among(cls, columns: Collection[str], *, turns: bool, tasks: bool) -> "LiveColumns":
        def first(names: Iterable[str]) -> str:
            return next(filter(None, (find_name(name, columns) for name in names)), "")

        return cls(
            first((*SPELLINGS["query"], *KNOWN_COLUMNS["query"])) or "query",
            first(["turns"] * turns),
            first(["task"] * tasks),
            first(["persona"] * tasks),
        )

    def script(self, row: Fields) -> Script:
        task, persona = (text_of(self._cell(row, n)).strip() for n in (self.task, self.persona))
        opening = user_messages(self._cell(row, self.turns))
        if task and not opening and (query := text_of(row.get(self.query))).strip():
            opening = [{"content": query}]
        return Script(opening, task, persona)

    def plays(self, row: Fields) -> bool:
        opening, task, _ = self.script(row)
        return bool(opening or task) and not (task and self._is_broken(row))

    def shown(self, row: Fields, asked_for: Collection[str]) -> Fields:
        """The row as the target may see it: with no later turn, nor the user's own brief."""
        brief = {name for name in (self.task, self.persona) if not find_name(name, asked_for)}
        return {name: value for name, value in row.items() if name not in (self.turns, *brief)}

    def refuse_broken(self, row: Fields) -> None:
        if self._is_broken(row):
            raise RowError(
                "input",
                f"{self.turns} must be a list of the user's messages, as in "
                '["Hello", {"content": "And this?", "context": "..."}]',
            )

    def _is_broken(self, row: Fields) -> bool:
        cell = decoded(self._cell(row, self.turns))
        is_empty = cell == [] or is_blank(cell) or isinstance(cell, int | float)
        return not (is_empty or user_messages(cell))

    @staticmethod
    def _cell(row: Fields, column: str) -> Any:
        return row.get(column) if column else None
