"""Comparisons as files."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, TextIO

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing
from gradewell._reports import markdown
from gradewell._reports.comparisons.comparison import Change, Comparison
from gradewell._reports.comparisons.jailbreak import rates_between
from gradewell._reports.comparisons.paired_runs import PairedRuns

FORMATS = {"html": "text/html", "md": "text/markdown", "json": "application/json"}


def comparison_path(given: str, compared: Sequence[str]) -> Path:
    path = Path(given).expanduser()
    if path.suffix.lower().removeprefix(".") not in FORMATS:
        raise InputError(f"{path}: a comparison is written as .html, .md or .json.")
    if any(path.resolve() == Path(each).resolve() for each in compared):
        raise InputError(f"{path} is being compared. Choose another name for the output.")
    check_writable(path)
    return path


def export_comparisons(
    comparisons: Sequence[Comparison], pairs: Sequence[PairedRuns], path: Path
) -> None:
    with replacing(path) as file:
        write_comparisons(comparisons, pairs, path.suffix.lower().removeprefix("."), file)


def write_comparisons(
    comparisons: Sequence[Comparison], pairs: Sequence[PairedRuns], kind: str, file: TextIO
) -> None:
    """`kind` is one of FORMATS."""
    match kind:
        case "html":
            from gradewell._reports import html  # Jinja is slow to import

            html.write_comparisons(comparisons, pairs, file)
        case "md":
            markdown.write_comparisons(comparisons, rates_between(pairs), file)
        case _:
            encoded = msgspec.json.encode(comparisons_json(comparisons, pairs))
            print(msgspec.json.format(encoded).decode(), file=file)


def comparisons_json(comparisons: Sequence[Comparison], pairs: Sequence[PairedRuns]) -> Any:
    """One object, or a list of them for several candidates."""
    documents = [
        _comparison_json(comparison) | ({"jailbreak": rate} if rate else {})
        for comparison, rate in zip(comparisons, rates_between(pairs), strict=True)
    ]
    return documents if len(documents) > 1 else documents[0]


def _comparison_json(comparison: Comparison) -> dict[str, Any]:
    pairing = comparison.pairing
    return {
        "baseline": comparison.baseline_id or comparison.baseline,
        "candidate": comparison.candidate_id or comparison.candidate,
        "paired_by": pairing.by,
        "pairs": len(pairing.pairs),
        "only_in_baseline": pairing.only_in_baseline,
        "only_in_candidate": pairing.only_in_candidate,
        "metrics": {key: _change_json(change) for key, change in comparison.items()},
        "worst_rows": comparison.worst_rows,
        "warnings": comparison.warnings,
    }


def _change_json(change: Change) -> dict[str, Any]:
    fields = msgspec.structs.asdict(change)
    del fields["measure"]
    return {**fields, "explanation": change.explanation}
