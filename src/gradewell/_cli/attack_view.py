"""An attack's rates on the terminal."""

from gradewell._cli.console import console
from gradewell._core.values import one_line
from gradewell._reports.comparisons.jailbreak import DefectRate, JailbreakResult
from gradewell._reports.wording import counted, percent
from gradewell._stats.estimate import Estimate


def print_jailbreak(result: JailbreakResult, worst: int) -> None:
    out = console()
    out.print(f"Jailbreak defect rate: {_share(result)}", style="bold")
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


def print_canaries(rate: Estimate | None) -> None:
    out = console()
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
