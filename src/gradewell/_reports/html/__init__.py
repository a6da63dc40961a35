"""A run or a comparison as one HTML file that opens offline. NumPy and Jinja load on first use."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, TextIO

if TYPE_CHECKING:
    from gradewell._reports.comparisons.comparison import Comparison
    from gradewell._reports.comparisons.paired_runs import PairedRuns
    from gradewell._reports.gates.results import Gating
    from gradewell._reports.report import Report


def write_run(report: "Report", gating: "Gating", file: TextIO) -> None:
    from gradewell._reports.html.page import write_page
    from gradewell._reports.html.run_view import run_view

    write_page("run.html", file, view=run_view(report), gating=gating)


def write_comparisons(
    comparisons: Sequence["Comparison"], pairs: Sequence["PairedRuns"], file: TextIO
) -> None:
    """`comparisons` is what compare_runs() made of `pairs`, whose runs must still be readable."""
    from gradewell._reports.html.comparison_view import comparison_view
    from gradewell._reports.html.page import write_page

    views = [
        comparison_view(comparison, runs, sharing=len(pairs))
        for comparison, runs in zip(comparisons, pairs, strict=True)
    ]
    write_page("comparison.html", file, views=views)
