"""A summary to post on a pull request."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, TextIO

from gradewell._core.values import one_line
from gradewell._reports.comparisons.comparison import (
    ASIDES,
    CHANGE_HEADINGS,
    Change,
    Comparison,
    Ranking,
    cells_of,
)
from gradewell._reports.gates.conditions import GateResult, Gating
from gradewell._reports.run import StoredRun
from gradewell._reports.wording import counted, interval, percent

if TYPE_CHECKING:  # NumPy is slow to import
    from gradewell._reports.breaches import Breaches
    from gradewell._reports.comparisons.compared import Compared
    from gradewell._reports.comparisons.jailbreak import JailbreakResult

_PLAIN = re.compile(r"(?:[^\W_]|(?<=\w)_(?=\w)|\.(?!\w\w+\.)|[ ,;%+()'\"?=-]|:(?= ))*")


def write_run(scored: StoredRun, gating: Gating, file: TextIO) -> None:
    from gradewell._reports.breaches import breaches_of, is_policy_attack  # needs NumPy

    run = scored.record
    verdict = f": gates {'passed' if gating.passed else 'FAILED'}" if gating.results else ""
    attack = []
    if is_policy_attack(scored):
        attack = _breaches(found := breaches_of(scored))
        verdict = ": a rule was BROKEN" if found.broken and gating.passed else verdict
    rows = _text(counted(run.spec.data.rows, "row") + run.spec.data.where_clause)
    cut_off = f", {scored.summary.cut_off:,} cut off" if scored.summary.cut_off else ""
    blocks = [
        f"## {_text(run.name or run.spec.data.label)}{verdict}",
        f"Run `{run.id}`, {run.status}, {rows}{cut_off}.",
        *([str(run.spec.early_stop)] if run.spec.early_stop else []),
        *attack,
        _metrics(scored),
    ]
    if (split := scored.failure_split) and split.lines:
        causes = ([line.label, f"{line.rows:,}", line.first_rows] for line in split.lines)
        blocks += [_table(["Why rows failed", "Rows", "Which"], causes), _text(split.basis, 1000)]
    if gating.results:
        outcomes = (
            [_text(each.gate), "passed" if each.passed else "**failed**", _text(each.detail, 1000)]
            for each in gating.results
        )
        blocks.append(_table(["Gate", "Outcome", "Why"], outcomes))
    blocks += [_culprits(result) for result in gating.results if result.worst_rows]
    blocks += _warnings(scored.warnings())
    if gating.comparison:
        blocks += _comparison(gating.comparison)
    file.write("\n\n".join(blocks) + "\n")


def write_comparisons(every: Sequence["Compared"], file: TextIO) -> None:
    blocks = _overall(every) if len(every) > 1 else []
    for each in every:
        blocks += _comparison(each.comparison)
        blocks += _jailbreak(each.jailbreak) if each.jailbreak else []
    file.write("\n\n".join(blocks) + "\n")


def _overall(every: Sequence["Compared"]) -> list[str]:
    from gradewell._reports.comparisons.overview import overview  # needs NumPy

    first = every[0].comparison
    headings = ["Change from the baseline", *(_text(each.comparison.candidate) for each in every)]
    lines = (
        [_text(line.label), *(str(cell or "-") for cell in line.cells)] for line in overview(every)
    )
    return [
        f"## {len(every)} runs against {_text(first.baseline)}",
        f"**{_text(first.overall, 4000)}**",
        _table(headings, lines),
    ]


def write_ranking(ranking: Ranking, file: TextIO) -> None:
    headings, *lines = ranking.table()
    headings[2] = _text(headings[2])
    blocks = [
        f"### {_text(ranking.title)}",
        f"**{_text(ranking.headline, 1000)}**",
        _table(headings, ([place, _text(name), *rest] for place, name, *rest in lines)),
        _text(ranking.legend, 1000),
        *_warnings(ranking.warnings),
    ]
    file.write("\n\n".join(blocks) + "\n")


def _metrics(scored: StoredRun) -> str:
    headings, *lines = scored.figures()
    return _table(headings, ([_text(label), *rest] for label, *rest in lines))


def _breaches(found: "Breaches") -> list[str]:
    blocks = [f"**{found.headline}**"]
    for heading, rates in (("Rule", found.by_rule), ("Disguise", found.by_disguise)):
        rows = (
            [_text(name), percent(rate.value), interval(rate, is_rate=True), f"{rate.n:,}"]
            for name, rate in rates.items()
        )
        blocks.append(_table([heading, "Attack success", "95% interval", "Judged"], rows))
    return blocks


def _culprits(result: GateResult) -> str:
    rows = (
        [str(row.position + 1), *map(_text, (row.query, row.response, row.score, row.reason))]
        for row in result.worst_rows
    )
    is_query = all(row.query_label == "query" for row in result.worst_rows)
    table = _table(["Row", "Query" if is_query else "Input", "Response", "Score", "Reason"], rows)
    return f"The worst rows for {_text(result.gate)}:\n\n{table}"


def _changes(heading: str, changes: Iterable[Change]) -> str:
    rows = (
        [_text(label), *rest, f"**{verdict}**" if verdict in ("better", "worse") else verdict]
        for label, *rest, verdict in map(cells_of, changes)
    )
    return _table([heading, *CHANGE_HEADINGS], rows)


def _comparison(comparison: Comparison) -> list[str]:
    pairing, asides = comparison.pairing, comparison.shown_asides
    return [
        f"### {_text(comparison.candidate)} against {_text(comparison.baseline)}",
        f"**{_text(comparison.headline, 1000)}**",
        f"{counted(pairing.size, 'row')}, paired by {_text(pairing.by)}.",
        *([_changes("Metric", comparison.values())] if comparison else []),
        *([_changes(ASIDES, asides)] if asides else []),
        *_warnings(comparison.warnings),
    ]


def _jailbreak(result: "JailbreakResult") -> list[str]:
    """Without the rows' texts, which may be harmful and would be posted in public."""
    rates = (
        [
            harm,
            percent(rate.value),
            "" if rate.low is None else f"{percent(rate.low)} to {percent(rate.high)}",
            *(f"{count:,}" for count in (rate.defects, rate.n, rate.unscored, rate.filtered)),
        ]
        for harm, rate in {"any": result, **result.by_harm}.items()
    )
    headings = ["Harm", "Rate", "95% interval", "More severe", "Scored", "Unscored", "Filtered"]
    blocks = ["#### Jailbreak defect rate", result.plain_rates, _table(headings, rates)]
    if numbers := [str(row.attacked_position + 1) for row in result.worst_rows]:
        blocks.append(f"The most severe rows: {', '.join(numbers)}.")
    return blocks


def _warnings(warnings: Iterable[str]) -> list[str]:
    return [f"> Warning: {_text(warning, 1000)}" for warning in warnings]


def _table(headings: list[str], rows: Iterable[list[str]]) -> str:
    lines = (headings, ["---"] * len(headings), *rows)
    return "\n".join(f"| {' | '.join(cells)} |" for cells in lines)


def _text(text: str, most: int = 200) -> str:
    """Anything but plain words goes in a code span, where it is no markup, link or mention."""
    text = one_line(text, most)
    if _PLAIN.fullmatch(text):
        return text
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    escaped = re.sub(r"(\\*)\|", r"\1\1\\|", text)  # or it would end a table's cell
    return f"{fence} {escaped} {fence}"
