"""An explanation on the terminal."""

import shlex
from collections.abc import Iterable

from rich.console import Console
from rich.text import Text

from gradewell._core.values import one_line, printable
from gradewell._reports.explaining.result import Example, Explanation


def print_explanation(out: Console, explanation: Explanation) -> None:
    out.print(one_line(explanation.title), style="bold", soft_wrap=True)
    out.print(one_line(f"{explanation.headline} {explanation.finding}", 1000), soft_wrap=True)
    for place, spot in enumerate(explanation.weak_spots, 1):
        line = Text(f"\n{place}. {one_line(str(spot), 1000)}")
        line.highlight_words([spot.label], "bold")
        out.print(line, soft_wrap=True)
        if spot.alike:
            alike = one_line("; ".join(spot.alike), 1000)
            out.print(f"   Much the same rows: {alike}", soft_wrap=True)
        print_examples(out, spot.examples)
        if spot.where:
            _print_where(out, spot.where)
    if explanation.theming:
        out.print(Text.assemble(("\nThemes\n", "bold"), one_line(str(explanation.theming))))
    for theme in explanation.themes:
        out.print(
            Text.assemble("\n", (theme.name, "bold"), str(theme).removeprefix(theme.name)),
            soft_wrap=True,
        )
        print_examples(out, theme.examples)
        _print_where(out, theme.where)


def _print_where(out: Console, where: str) -> None:
    out.print(printable(f"   Its rows: --where {shlex.quote(where)}"), style="dim", soft_wrap=True)


def print_examples(out: Console, examples: Iterable[Example]) -> None:
    for each in examples:
        asked = Text.assemble((f"   Row {each.row:,}  ", "dim"), each.query)
        out.print(asked, no_wrap=True, overflow="ellipsis")
        for line in filter(None, [each.response, "; ".join(each.reasons)]):
            out.print(f"     {line}", style="dim", no_wrap=True, overflow="ellipsis")
