"""A run on the terminal: its summary, slices, gates and worst rows."""

from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from gradewell._core.scores import Usage
from gradewell._core.spec import RunSpec
from gradewell._core.values import one_line, printable
from gradewell._data.conversation import text_of
from gradewell._data.input_names import spellings_of
from gradewell._data.paths import find_name
from gradewell._data.scripts import ENDED_BY, is_played
from gradewell._reports.gates.conditions import Gating
from gradewell._reports.measures import CLASS_KINDS, Measure, by_class, spent_in
from gradewell._reports.rows.excerpts import mapped_to
from gradewell._reports.rows.view import RowView
from gradewell._reports.run import StoredRun
from gradewell._reports.summary import StepSummary
from gradewell._reports.wording import cost_cell, counted, interval, number, percent, unpriced_note
from gradewell._stats.estimate import Estimate

if TYPE_CHECKING:
    from gradewell._reports.browsing.slices import Slice

STATUS_STYLES = {"completed": "green", "running": "cyan", "failed": "red"}

_MOST_TEXT = 300
_MOST_CLASSES = 20
_MOST_CONFUSED = 8


def plain_table(*left: str, right: tuple[str, ...] = ()) -> Table:
    """Headings in order; those named in `right` are aligned right. Nothing is cut off."""
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in left:
        table.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    return table


def print_summary(out: Console, scored: StoredRun) -> None:
    run = scored.record
    rows = counted(run.spec.data.rows, "row")
    repeats = f", {run.spec.repeats} times each" if run.spec.repeats > 1 else ""
    cut_off, bad_rows = scored.summary.cut_off, run.spec.data.bad_rows
    where = printable(run.spec.data.where_clause)
    encodings = f" ({', '.join(run.spec.data.encodings)})" if run.spec.data.encodings else ""
    out.print(
        Text.assemble(
            (f"{one_line(run.name, 80)}  " if run.name else "", "bold"),
            f"run {run.id}  ",
            f"by {run.created_by}  " if run.created_by else "",
            (run.status, STATUS_STYLES.get(run.status, "yellow")),
            (f"  {rows} of {one_line(run.spec.data.label, 200)}{encodings}{where}{repeats}", "dim"),
            (f"  {counted(bad_rows, 'bad row')} unscored" if bad_rows else "", "yellow"),
            (f"  {counted(cut_off, 'row')} cut off" if cut_off else "", "yellow"),
        ),
        soft_wrap=True,
    )
    if run.status == "failed" and run.stop_reason:
        out.print(one_line(run.stop_reason, 1000), style="yellow")
    if run.spec.early_stop:
        out.print(str(run.spec.early_stop), soft_wrap=True)
    if (table := _metrics_table(scored)).row_count:
        out.print()
        out.print(table)
    for step in scored.summary.evaluators:
        for key, value in step.aggregate.items():
            shown = number(value) if isinstance(value, float) else text_of(value)
            out.print(one_line(f"{step.name}.{key}: {shown}", _MOST_TEXT))
        _print_classes(out, step)
    _print_failure_split(out, scored)
    _print_spending(out, spent_in(scored.summary))
    print_usage(out, scored.summary.usages, "tokens in", "tokens out", "cost")


def _print_failure_split(out: Console, scored: StoredRun) -> None:
    if not (split := scored.failure_split) or not split.lines:
        return
    table = plain_table("why rows failed", "rows", "which", right=("rows",))
    for line in split.lines:
        table.add_row(line.label, Text(f"{line.rows:,}", "bold"), Text(line.first_rows, "dim"))
    out.print()
    out.print(table)
    out.print(Text(one_line(split.basis, 2 * _MOST_TEXT), "dim"))


def _print_spending(out: Console, spent: list[tuple[Measure, Estimate]]) -> None:
    table = plain_table("target", "value", "95% interval", right=("value",))
    for measure, estimate in spent:
        name = Text.assemble(measure.label, (f" {measure.unit}", "dim"))
        between = Text(interval(estimate, measure.shown), "dim")
        table.add_row(name, measure.shown(estimate.value), between)
    if spent:
        out.print()
        out.print(table)


def _print_classes(out: Console, step: StepSummary) -> None:
    if not step.confusion or not (classes := list(by_class(step).items())):
        return
    table = plain_table("class", *CLASS_KINDS)
    for name, estimates in classes[:_MOST_CLASSES]:
        cells = ((f"{percent(e.value):>4} ", (interval(e, is_rate=True), "dim")) for e in estimates)
        table.add_row(one_line(name, 30), *(Text.assemble(*cell) for cell in cells))
    out.print()
    out.print(table)
    if classes[_MOST_CLASSES:]:
        out.print(f"These are the {_MOST_CLASSES} commonest classes. --json has more.", style="dim")
    headings, lines = step.confusion.shown(_MOST_CONFUSED)
    names = tuple(one_line(each, 14) for each in headings)
    table = plain_table("true \\ predicted", *names, right=names)
    for name, counts in lines:
        table.add_row(one_line(name, 30), *(Text(f"{n:,}", "" if n else "dim") for n in counts))
    out.print()
    out.print(table)


def print_usage(out: Console, usages: dict[str, Usage], *headings: str) -> None:
    """Model calls by step. The headings are those of the tokens in, the tokens out and the cost."""
    usages = {name: usage for name, usage in usages.items() if usage.calls or usage.cached_calls}
    if not usages:
        return
    total = Usage.total(usages.values())
    numbers = ("calls", "cached", *(headings if total.least_cost is not None else headings[:2]))
    table = plain_table("model use", *numbers, right=numbers)
    for name, usage in [*usages.items(), *([("total", total)] if len(usages) > 1 else [])]:
        counts = (usage.calls, usage.cached_calls, usage.prompt_tokens, usage.completion_tokens)
        cells = [*(f"{count:,}" for count in counts), cost_cell(usage)]
        table.add_row(one_line(name, 60), *cells[: len(numbers)])
    out.print()
    out.print(table)
    if note := unpriced_note(total):
        out.print(one_line(note, 400), style="dim")
    if total.estimated_calls:
        out.print(
            f"Tokens are estimated for {counted(total.estimated_calls, 'call')}.", style="dim"
        )


def _metrics_table(scored: StoredRun) -> Table:
    headings = ("metric", "value", "95% interval", "scored")
    table = plain_table(*headings, right=("value",))
    total = scored.record.spec.data.rows
    for step in scored.summary.evaluators:
        for measure, estimate in scored.measured:
            if measure.step == step.name and not measure.metric.is_part:
                is_mean = measure.kind == "mean" or measure.is_statistic
                table.add_row(
                    one_line(measure.label, 60)
                    if is_mean
                    else Text(f"  {measure.condition}", "dim"),
                    Text(measure.shown(estimate.value), "bold" if is_mean else ""),
                    Text(interval(estimate, is_rate=measure.is_rate), "dim"),
                    coverage(estimate, total) if is_mean else "",
                )
        for measure, estimate in scored.measured:  # such as XDCG, as a card on a page has them
            is_part = measure.metric.is_part and measure.kind == "mean"
            if measure.step == step.name and is_part and estimate.n:
                name, shown = one_line(measure.metric.name, 58), measure.shown(estimate.value)
                table.add_row(f"  {name}", shown, interval(estimate, measure.shown), style="dim")
        if not step.metrics and (step.errors or not step.aggregate):
            note = Text(counted(step.errors, "error"), "red") if step.errors else "gave no numbers"
            table.add_row(one_line(step.name, 60), "-", "", note)
    return table


def coverage(estimate: Estimate, total: int | None = None) -> Text:
    """The rows that an estimate rests on. Without a total, no row is taken to be pending."""
    total = total or estimate.n + estimate.errors + estimate.skipped
    text = Text(f"{estimate.n:,} of {total:,}")
    if estimate.errors:
        text.append(f", {counted(estimate.errors, 'error')}", "red")
    if estimate.skipped:
        text.append(f", {estimate.skipped:,} skipped", "yellow")
    return text


def print_worst(out: Console, scored: StoredRun, count: int) -> None:
    from gradewell._reports.browsing.choosing import RowFilter, filtered_rows, worst_rows

    positions = worst_rows(scored, count)
    out.print()
    heading = "The worst rows" if positions else "No row failed."
    if scored.spec.data.part:  # they were asked for, so those with no fault are shown too
        heading = "The rows, worst first"
        positions = filtered_rows(scored, RowFilter())[:count].tolist()
    out.print(heading, style="bold")
    for view in map(RowView.worst, scored.views(positions)):
        lines: list[tuple[str, Text | str]] = [
            (label, text_of(value)) for label, value in _texts(view, scored.spec).items()
        ]
        for step, failure in view.failures.items():
            lines.append((step or "target", Text(one_line(f"error, {failure}", _MOST_TEXT), "red")))
        for each in view.flaws:
            reason = f"  {one_line(each.reason, 2 * _MOST_TEXT)}".rstrip()
            lines.append((each.measure.name, Text.assemble((each.shown, "red"), reason)))
        print_row(out, scored.number_of(view.position), lines)


def print_row(out: Console, number: int, lines: Iterable[tuple[str, Text | str]]) -> None:
    """A row's number, and under it each label with its text, if that is not empty."""
    grid = Table.grid(padding=(0, 2))
    grid.add_column(style="dim", no_wrap=True)
    grid.add_column(overflow="fold")
    for label, text in lines:
        if text:
            grid.add_row(one_line(label, 40), one_line(text) if isinstance(text, str) else text)
    out.print(f"\nRow {number}", style="bold")
    out.print(Padding(grid, (0, 0, 0, 2), expand=False))


def _texts(row: RowView, spec: RunSpec) -> dict[str, object]:
    """The usual inputs if the row has them, and otherwise its first few values."""
    values = {**row.fields, **row.output}
    if is_played(row.output):
        asked = {"turns": row.asked.text.replace("\n", " / "), "last reply": row.output["response"]}
        return asked | {key: values[key] for key in ("ground_truth", ENDED_BY) if key in values}
    usual = ("id", "query", "response", "output", "ground_truth", "conversation")
    names = ([path for _, path in mapped_to(spec, key)] or spellings_of(key) for key in usual)
    found = [find_name(name, values) for each in names for name in each]
    keys = [key for key in found if key]
    if len(set(keys) - {"id"}) < 2:
        keys += [*list(row.fields)[:4], *list(row.output)[:2]]
    texts = {key: values[key] for key in keys}
    if key := next((k for k in ("query", "conversation", "messages") if k in texts), None):
        texts[key] = row.asked.text.replace("\n", " / ")  # a system message would fill the line
    return texts if row.response.text else texts | {"last reply": row.reply}


def print_gates(out: Console, gating: Gating) -> None:
    out.print()
    for result in gating.results:
        outcome = ("passed", "green") if result.passed else ("FAILED", "bold red")
        gate = (one_line(result.gate), "bold")
        out.print(
            Text.assemble(outcome, "  ", gate, "  ", one_line(result.detail, 2000)), soft_wrap=True
        )
        for row in result.worst_rows[:3]:
            out.print(Padding(Text(printable(str(row)), "dim"), (0, 0, 0, 8), expand=False))


def print_slices(out: Console, column: str, slices: Mapping[str, "Slice"]) -> None:
    """Measure by measure, so that the numbers to compare stand together."""
    by_measure: dict[str, list[tuple[str, Measure, Estimate]]] = {}
    for name, each in slices.items():
        for measure, estimate in each.measured:
            if not measure.metric.is_part:
                by_measure.setdefault(measure.key, []).append((name, measure, estimate))
    if not by_measure:
        return
    heading = f"by {one_line(column, 40)}"
    table = plain_table("metric", heading, "value", "95% interval", "scored", right=("value",))
    for lines in by_measure.values():
        for index, (name, measure, estimate) in enumerate(lines):
            table.add_row(
                "" if index else one_line(measure.label, 60),
                one_line(name, 60),
                Text(measure.shown(estimate.value), "bold"),
                Text(interval(estimate, is_rate=measure.is_rate), "dim"),
                coverage(estimate),
            )
    out.print()
    out.print(table)
