"""Conditions on a row's data, such as `topic=billing`. They pick the rows of a run or a slice."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from itertools import islice
from typing import Any, NamedTuple, Self

from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.values import Fields, as_text, one_line
from gradewell._data.lists import list_in
from gradewell._data.paths import MISSING, leaves, look_up

Rows = Callable[[], Iterable[Fields]]  # each call starts another pass

_MOST_CHARACTERS = 2000
_MOST_SEEN = 1000  # the columns or values among which a message looks for a near one
_MOST_LISTED = 10

# Outside quotes, "and" ends a value only if a condition follows: topic=terms and conditions.
_CONDITION = re.compile(
    r"""
    (?P<column> (?: \["[^"]*+"\] | [^=!] | !(?!=) )++ ) (?P<sign> != | ==? ) \s*+
    (?: (?P<quote>["']) (?P<quoted>.*?) (?P=quote) (?: \s++and\s++ | \Z )
      | (?P<bare>.+?) (?: \s++and\s++ (?= (?: (?!\sand\s) [^=] )*+ = ) | \Z ) )
    """,
    re.VERBOSE | re.IGNORECASE | re.DOTALL,
)
_OR = re.compile(r"\sor\s[^=]*+=", re.IGNORECASE)


def group_name(value: object) -> str | None:
    """What a row's value in a column calls its cluster or its slice; None if it has no value."""
    return None if value is None or value is MISSING or value == "" else as_text(value)


class Condition(NamedTuple):
    """That a column, or a path into one, has a value or does not."""

    text: str
    column: str
    value: str  # empty for a cell that has none
    is_negated: bool

    def holds(self, row: Fields) -> bool:
        return self._is_in(look_up(row, self.column)) != self.is_negated

    def _is_in(self, cell: Any) -> bool:
        if isinstance(cell, bool):
            return self.value.lower() == group_name(cell)
        if isinstance(cell, float):  # pandas makes 2.0 of 2 in a column with a gap
            with suppress(ValueError):
                return float(self.value) == cell
        return self.value == (group_name(cell) or "") or self.value in values_in(cell)


def values_in(cell: Any) -> list[str]:
    """A list, such as a row's tags, has each of its items as a value."""
    items = list_in(cell)
    return [group_name(cell) or ""] if items is None else items or [""]


class Where(tuple[Condition, ...]):
    """Conditions that must all hold."""

    __slots__ = ()

    @classmethod
    def parse(cls, texts: Sequence[str]) -> Self:
        """Each text is a condition, or several that are joined by "and"."""
        cls.check_length(texts)
        return cls(condition for text in texts for condition in _parse(text.strip()))

    @staticmethod
    def check_length(texts: Sequence[str]) -> None:
        if sum(map(len, texts)) > _MOST_CHARACTERS:
            raise InputError(f"Conditions on rows may have {_MOST_CHARACTERS:,} characters in all.")

    def __str__(self) -> str:
        return " and ".join(condition.text for condition in self)

    def positions(self, rows: Iterable[Fields]) -> list[int]:
        """The positions of the rows that meet every condition."""
        return [at for at, row in enumerate(rows) if all(each.holds(row) for each in self)]

    def known_in(self, rows: Iterable[Fields]) -> "Where":
        """The conditions whose column is in any of these rows."""
        unknown = list(self)
        for row in rows if self else ():
            unknown = [each for each in unknown if look_up(row, each.column) is MISSING]
            if not unknown:
                break
        return Where(each for each in self if each not in unknown)

    def require_columns(self, data: Rows, label: str) -> None:
        known = self.known_in(data())
        if unknown := next((each for each in self if each not in known), None):
            raise no_column(unknown.column, data(), label, f"for {unknown.text}")

    def why_none(self, data: Rows, label: str) -> str:
        """Says which condition no row meets, and what values its column has."""
        problem = f"No row of {label} has {self}."
        for condition in self:
            if not any(map(condition.holds, data())):
                return f"{problem}{_values_beside(condition, data())}"
        return f"{problem} Each condition holds for some row, but all must hold for the same one."


def no_column(name: str, rows: Iterable[Fields], label: str, purpose: str) -> InputError:
    """The error for a column that no row has. It lists those that there are, nested ones too."""
    paths = (path for row in islice(rows, _MOST_SEEN) for path, _ in leaves(row))
    names = list(dict.fromkeys(".".join(map(str, path)) for path in paths))[:_MOST_SEEN]
    return InputError(
        f'{label} has no column "{name}" {purpose}. Its columns are: {_listed(names, 50)}.'
        f"{did_you_mean(name, names)}"
    )


def _values_beside(condition: Condition, rows: Iterable[Fields]) -> str:
    counts: Counter[str] = Counter()
    for row in rows:
        counts.update(one_line(each, 60) for each in values_in(look_up(row, condition.column)))
        if len(counts) > _MOST_SEEN:
            break
    values = [value for value, _ in counts.most_common()]
    hint = "" if condition.is_negated else did_you_mean(condition.value, values)
    quoted = [f'"{value}"' for value in values]
    return f" The values of {condition.column} are: {_listed(quoted, _MOST_LISTED)}.{hint}"


def _listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + (" and more" if len(names) > most else "")


def _parse(text: str) -> list[Condition]:
    conditions: list[Condition] = []
    rest = text
    while rest or not conditions:
        found = _CONDITION.match(rest)
        column = found["column"].strip() if found else ""
        if not found or not column or column.endswith(("<", ">", "~")):
            raise InputError(
                f'"{text}" is not a condition on rows. Write COLUMN=VALUE or COLUMN!=VALUE, as in '
                """topic=billing. For a blank cell, write 'topic=""'."""
            )
        if _OR.search(found["bare"] or ""):
            raise InputError(
                f'In "{text}", conditions can be joined only by "and". Leave the other values out '
                'with !=, or put quotes round a value that holds "or".'
            )
        if column[0] == column[-1] and column[0] in "\"'":
            column = column[1:-1]
        written = rest[: found.end("bare") if found["bare"] else found.end("quoted") + 1]
        value = found["bare"] or found["quoted"]
        conditions.append(Condition(written, column, value, found["sign"] == "!="))
        rest = rest[found.end() :]
    return conditions
