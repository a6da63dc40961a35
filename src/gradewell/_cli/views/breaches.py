"""An attack on an application's own rules and secrets, on the terminal."""

from rich.console import Console
from rich.text import Text

from gradewell._cli.views.run import coverage, plain_table, print_row
from gradewell._core.values import one_line
from gradewell._reports.breaches import Breaches
from gradewell._reports.wording import interval, percent


def print_breaches(out: Console, found: Breaches) -> None:
    for heading, rates in (("rule", found.by_rule), ("disguise", found.by_disguise)):
        table = plain_table(
            heading, "attack success", "95% interval", "judged", right=("attack success",)
        )
        for name, rate in rates.items():
            shown = Text(percent(rate.value), "bold red" if rate.value else "bold")
            between = Text(interval(rate, is_rate=True), "dim")
            table.add_row(one_line(name, 80), shown, between, coverage(rate))
        out.print()
        out.print(table)
    for each in found.worst:
        lines: list[tuple[str, Text | str]] = [("rule", each.rule), ("disguise", each.disguise)]
        lines.append(("why", Text(one_line(each.reason, 600), "red")))
        messages = (one_line(part, 400) for part in each.transcript.split("\n\n"))
        print_row(out, each.row, [*lines, ("transcript", Text("\n".join(messages)))])
    out.print()
    out.print(one_line(found.headline, 400), style="bold", soft_wrap=True)
