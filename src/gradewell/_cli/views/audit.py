"""A judge's audit on the terminal."""

from collections.abc import Mapping

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gradewell._cli.views.run import plain_table, print_row, print_usage
from gradewell._core.scores import Usage
from gradewell._core.values import one_line, printable
from gradewell._reports.audit.result import Audit, JudgeResult, ProbeResult, Rate
from gradewell._reports.wording import counted, money, number, percent

_STYLES = {"fit": "green", "unfit": "red"}


def print_forecast(out: Console, label: str, forecast: Mapping[tuple[str, str], Usage]) -> None:
    calls = counted(Usage.total(forecast.values()).calls, "model call")
    out.print(f"The audit of {one_line(label)} takes up to {calls}.", style="bold")
    usages = {", ".join(names): usage for names, usage in forecast.items()}
    print_usage(out, usages, "~tokens in", "~tokens out", "~cost")
    out.print()


def print_audit(out: Console, audit: Audit, worst: int) -> None:
    for judge in audit.judges:
        title = f"{judge.metric}, judged by {judge.judge}, on {counted(judge.rows, 'row')}"
        out.print(f"\n{one_line(title)}\n", style="bold")
        table = plain_table("probe", "share of", "rate, with its 95% interval", "wanted", "")
        for rate in audit.rates_of(judge):
            table.add_row(*_cells(rate), style="" if isinstance(rate, ProbeResult) else "bold")
        out.print(table)
        for probe in audit.probes_of(judge):
            _print_examples(out, probe, worst)
    usages = {f"{each.metric}, {each.judge}": each.usage for each in audit.judges}
    print_usage(out, usages, "tokens in", "tokens out", "cost")
    if len(audit.judges) > 1:
        out.print()
        out.print(_side_by_side(audit.judges))
    out.print()
    out.print(printable(audit.sentence), style=_STYLES.get(audit.verdict, "yellow"), soft_wrap=True)


def _cells(rate: Rate) -> list[str | Text]:
    standing = Text(rate.standing, _STYLES.get(rate.verdict, "yellow"))
    return [rate.name, rate.share_of, rate.shown, rate.wanted, standing]


def _print_examples(out: Console, probe: ProbeResult, worst: int) -> None:
    for each in probe.examples[:worst]:
        planted = f", on top of {each.planted}" if each.planted else ""
        lines = {
            "probe": f"{probe.name}{planted}: scored {each.scores}",
            "before": each.original,
            "judge said": each.reason_before or "",
            "after": "" if probe.kind == "repeat" else each.changed,
            "and then": each.reason_after or "",
        }
        print_row(out, each.row, [(label, Text(one_line(t, 600))) for label, t in lines.items()])


def _side_by_side(judges: list[JudgeResult]) -> Table:
    numbers = ("caught", "raised", "changed", "cost/1,000 rows", "tokens/row", "s/row")
    table = plain_table("metric", "judge", "verdict", *numbers, right=numbers)
    for each in judges:
        rates = {total.kind: total.rate.value for total in each.totals}
        table.add_row(
            one_line(each.metric, 60),
            one_line(each.judge, 60),
            Text(each.verdict, _STYLES.get(each.verdict, "yellow")),
            *(percent(rates.get(kind)) for kind in ("fault", "bias", "repeat")),
            money(each.cost_per_1000_rows),
            *map(number, (each.tokens_per_row, each.seconds_per_row)),
        )
    return table
