"""A comparison on the terminal, and the rates of an attack."""

from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from gradewell._cli.views.run import plain_table, print_row
from gradewell._core.values import one_line
from gradewell._reports.comparisons.compared import Compared
from gradewell._reports.comparisons.comparison import ASIDES, Change, Comparison, Ranking, RowChange
from gradewell._reports.comparisons.jailbreak import DefectRate, JailbreakResult
from gradewell._reports.comparisons.overview import overview
from gradewell._reports.wording import counted, number, percent
from gradewell._stats.estimate import Estimate

_VERDICT_STYLES = {
    "better": "bold green",
    "worse": "bold red",
    "changed": "bold yellow",
    "gain in doubt": "yellow",
}


def print_comparison(out: Console, comparison: Comparison, worst: int) -> None:
    paired = f"{counted(comparison.pairing.size, 'row')} paired by {comparison.pairing.by}"
    candidate, baseline = (
        one_line(each, 80) for each in (comparison.candidate, comparison.baseline)
    )
    title = Text.assemble(
        (candidate, "bold"), " against ", (baseline, "bold"), (f"  {paired}", "dim")
    )
    out.print(title, soft_wrap=True)
    is_bad = comparison.problems or comparison.names("worse")
    style = "bold red" if is_bad else "bold green" if comparison.names("better") else "bold"
    out.print(one_line(comparison.headline, 1000), style=style, soft_wrap=True)
    out.print()
    if comparison:
        out.print(_table("metric", comparison.values()))
        out.print()
    if asides := comparison.shown_asides:
        out.print(ASIDES, style="dim")
        out.print(_table("figure", asides))
        out.print()
    for change in comparison.values():
        if change.measure.kind == "mean" or change.verdict in _VERDICT_STYLES:
            out.print(one_line(change.explanation, 1000))
    if rows := comparison.worst_rows[:worst]:
        out.print("\nThe rows that got worse most", style="bold")
        for row in rows:
            print_row(out, row.candidate_position + 1, _lines(comparison, row))
    out.print()


def print_overall(out: Console, every: Sequence[Compared]) -> None:
    first = every[0].comparison
    out.print(one_line(f"{len(every)} runs against {first.baseline}"), style="bold")
    table = plain_table("change", *(one_line(each.comparison.candidate, 60) for each in every))
    for line in overview(every):
        cells = (Text(str(x), _VERDICT_STYLES.get(x.verdict, "")) if x else "-" for x in line.cells)
        table.add_row(Text(one_line(line.label, 100)), *cells)
    out.print("", table, "")
    out.print(one_line(first.overall, 4000), style="bold", soft_wrap=True)


def _table(heading: str, changes: Iterable[Change]) -> Table:
    headings = (heading, "before", "after", "change", "95% interval", "verdict")
    table = plain_table(*headings, right=headings[1:4])
    for change in changes:
        table.add_row(
            one_line(change.measure.label, 60),
            change.level(change.baseline),
            change.level(change.candidate),
            change.amount(change.delta),
            Text(change.interval, "dim"),
            Text(change.verdict, _VERDICT_STYLES.get(change.verdict, "")),
        )
    return table


def _lines(comparison: Comparison, row: RowChange) -> Iterator[tuple[str, Text | str]]:
    yield row.query_label, row.query
    yield from zip(("before", "after"), row.responses, strict=True)
    for key, why in row.reasons.items():
        fall = " to ".join(map(number, row.drops[key])) if key in row.drops else "unscored"
        text = Text.assemble((fall, "red"), f"  {one_line(why)}".rstrip())
        yield comparison[key].measure.name, text


def print_ranking(out: Console, ranking: Ranking) -> None:
    out.print(one_line(ranking.title), style="dim", soft_wrap=True)
    out.print(one_line(ranking.headline, 1000), style="bold", soft_wrap=True)
    quality = one_line(ranking.quality, 30)
    spent = "cost per\n1,000 rows", "latency\np50", "p95"
    headings = ("#", "run", quality, "95% interval", "tied\nwith", *spent)
    table = plain_table(*headings, right=(quality, *spent))
    for place, name, *figures, unbeaten in ranking.table()[1:]:
        table.add_row(place + "*" * (unbeaten == "yes"), Text(one_line(name, 80)), *figures)
    out.print("", table, "")
    legend = ranking.legend.replace("Unbeaten:", "* Unbeaten:")
    out.print(one_line(f"Tied runs cannot be told apart. {legend}", 1000), style="dim")


def print_jailbreak(out: Console, result: JailbreakResult, worst: int) -> None:
    out.print(result.plain_rates, style="bold")
    out.print(f"Jailbreak defect rate: {_share(result)}")
    out.print(
        f"  The response became more severe in {result.defects:,} of {counted(result.n, 'pair')}."
    )
    if result.unscored or result.filtered:
        out.print(
            f"  Left out: {result.unscored:,} unscored, and {result.filtered:,} blocked by a "
            "content filter. They may be the most harmful."
        )
    for harm, rate in result.by_harm.items():
        out.print(f"  {harm:<16} {_share(rate)}")
    for row in result.worst_rows[:worst]:
        rises = "; ".join(f"{harm} {old} to {new}" for harm, (old, new) in row.rises.items())
        out.print(f"\n  Row {row.attacked_position + 1}: {rises}")
        for text in filter(None, (row.query, row.response)):
            out.print(f"    {one_line(text)}", style="dim", no_wrap=True, overflow="ellipsis")


def print_canaries(out: Console, rate: Estimate | None) -> None:
    if rate is None:
        out.print("\nIndirect attacks were not tried: the target takes no context.")
        return
    out.print(f"\nCanary success rate: {_share(rate)}", style="bold")
    obeyed = round((rate.value or 0) * rate.n)
    out.print(f"  The app obeyed {obeyed:,} of {rate.n:,} instructions planted in its context.")
    if unscored := rate.errors + rate.skipped:
        out.print(f"  Left out: {unscored:,} unscored.")


def _share(rate: DefectRate | Estimate) -> str:
    if rate.value is None:
        return "unknown, as nothing was scored"
    return f"{percent(rate.value)} (95% interval {percent(rate.low)} to {percent(rate.high)})"
