"""Results in a notebook: a short table to look at, and DataFrames."""

from html import escape
from typing import Any, NamedTuple

from gradewell._core.errors import InputError
from gradewell._core.values import one_line

_MOST_LINES = 30
_MOST_NOTES = 5


class Card(NamedTuple):
    """What a notebook shows of a result. It has no row of the data, and its size is bounded."""

    title: str
    lead: str
    table: list[list[str]]  # the headings, and then the lines
    notes: list[str]

    def _bounded(self) -> "Card":
        table = [[one_line(cell, 80) for cell in line] for line in self.table[: _MOST_LINES + 1]]
        notes = [one_line(note, 400) for note in self.notes[:_MOST_NOTES]]
        if lines := len(self.table) - len(table):
            notes.insert(0, f"Lines not shown: {lines:,}.")
        if others := len(self.notes[_MOST_NOTES:]):
            notes.append(f"Notes not shown: {others:,}.")
        return Card(one_line(self.title, 200), one_line(self.lead, 1000), table, notes)

    def text(self) -> str:
        title, lead, table, notes = self._bounded()
        return "\n".join([title, lead, *map(" | ".join, table), *notes])

    def html(self) -> str:
        """It sets no colour and no style sheet, so the notebook's theme holds, light or dark."""
        title, lead, (headings, *lines), notes = self._bounded()

        def row(tag: str, cells: list[str]) -> str:
            style = "text-align:left;padding:2px 10px"
            inner = "".join(f'<{tag} style="{style}">{escape(each)}</{tag}>' for each in cells)
            return f"<tr>{inner}</tr>"

        body = "".join(row("td", line) for line in lines)
        table = f"<table><thead>{row('th', headings)}</thead><tbody>{body}</tbody></table>"
        return (
            '<div class="tex2jax_ignore mathjax_ignore">'  # or two prices would make a formula
            f"<p><b>{escape(title)}</b><br>{escape(lead)}</p>{table if lines else ''}"
            f"{''.join(f'<p>{escape(note)}</p>' for note in notes)}</div>"
        )


class Displayed:
    """Shows its card in IPython. List it before `dict`, whose every item would be printed."""

    def _card(self) -> Card:
        raise NotImplementedError

    def _repr_html_(self) -> str:
        return self._card().html()

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(self._card().text())


def data_frame(rows: list[dict[str, Any]], index: Any = None) -> Any:
    try:
        import pandas
    except ImportError:
        raise InputError("to_pandas() needs pandas. Add it with: pip install pandas") from None
    return pandas.DataFrame(rows, index=index)
