"""A run or a comparison as a file. Rows are streamed, so a run of any size fits in memory."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any, TextIO

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing
from gradewell._core.values import Fields, compact_json
from gradewell._data.readers.downloads import write_table
from gradewell._data.readers.files import paths_of
from gradewell._reports.comparisons.comparison import Ranking
from gradewell._reports.gates.conditions import Gating
from gradewell._reports.render import markdown
from gradewell._reports.render.junit import write_junit
from gradewell._reports.run import StoredRun

if TYPE_CHECKING:  # NumPy is slow to import
    from gradewell._reports.comparisons.compared import Compared
    from gradewell._reports.comparisons.comparison import Change

COMPARISON_TYPES = {"html": "text/html", "md": "text/markdown", "json": "application/json"}

Rows = Callable[[], Iterable[Fields]]  # each call starts again

_DEFAULT_NAME = "evaluation_results.json"


def export_path(given: str | os.PathLike[str], data: object = None) -> Path:
    """Where an export will go, checked before the run. A folder gets the default file name."""
    path = Path(given).expanduser()
    if path.is_dir() or os.fspath(given).endswith(("/", os.sep)):
        path /= _DEFAULT_NAME
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".pdf"):
        raise InputError(
            f"{path}: that format cannot be written. Use {', '.join([*_WRITERS, *_GATE_WRITERS])}."
        )
    if path.is_file() and path.suffix and path.suffix.lower() not in (*_WRITERS, *_GATE_WRITERS):
        raise InputError(f"{path} exists, and is no result. Choose another name for the output.")
    if any(each.resolve() == path.resolve() for each in paths_of(data)):
        raise InputError(f"{path} is the data itself. Choose another name for the output.")
    check_writable(path)
    return path


def export_paths(
    given: Sequence[str | os.PathLike[str]], data: object, runs: int
) -> list[list[Path]]:
    """Each run's files. Several runs get out-1.json, out-2.json and so on."""
    paths = [export_path(each, data) for each in given]
    if runs == 1:
        return [paths]
    return [
        [export_path(path.with_stem(f"{path.stem}-{number}"), data) for path in paths]
        for number in range(1, runs + 1)
    ]


def export(run: StoredRun, path: Path, gating: Gating | None = None) -> None:
    """The file's ending picks the format, and JSON is the default."""
    with replacing(path) as file:
        write_export(run, path.suffix.lower(), file, gating)


def write_export(run: StoredRun, ending: str, file: TextIO, gating: Gating | None = None) -> None:
    if ending in _GATE_WRITERS:
        _GATE_WRITERS[ending](run, gating or Gating([]), file)
    else:
        _WRITERS.get(ending, _write_json)(run, file)


def shows_gates(path: Path) -> bool:
    return path.suffix.lower() in _GATE_WRITERS


def _write_html(run: StoredRun, gating: Gating, file: TextIO) -> None:
    from gradewell._reports.render.html import write_run  # Jinja and NumPy are slow to import

    write_run(run, gating, file)


def _write_json(run: StoredRun, file: TextIO) -> None:
    file.write("{\n")
    for key, value in run.header().items():
        indent = 2 if key == "metrics" else 0  # the description has numbers for every row
        file.write(f'"{key}": {msgspec.json.format(compact_json(value), indent=indent)},\n')
    file.write('"rows": [')
    for number, row in enumerate(run.flat_rows()):
        file.write(f"{',' if number else ''}\n{compact_json(row)}")
    file.write("\n]}\n")


def write_jsonl(rows: Rows, file: TextIO) -> None:
    for row in rows():
        # JSON allows these in strings, but str.splitlines() would cut a row at them.
        line = compact_json(row).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
        file.write(line.replace("\x85", "\\u0085") + "\n")


def write_csv(rows: Rows, file: TextIO) -> None:
    columns: dict[str, None] = {}
    for row in rows():  # a first pass, since a later row may add a column
        columns |= dict.fromkeys(row)
    write_table(
        chain([list(columns)], ([row.get(name) for name in columns] for row in rows())), file
    )


_WRITERS: dict[str, Callable[[StoredRun, TextIO], None]] = {
    ".json": _write_json,
    ".jsonl": lambda run, file: write_jsonl(run.flat_rows, file),
    ".csv": lambda run, file: write_csv(run.flat_rows, file),
}
_GATE_WRITERS = {".html": _write_html, ".md": markdown.write_run, ".xml": write_junit}


def comparison_path(given: str, compared: Sequence[str]) -> Path:
    path = Path(given).expanduser()
    if path.suffix.lower().removeprefix(".") not in COMPARISON_TYPES:
        raise InputError(f"{path}: a comparison is written as .html, .md or .json.")
    if any(path.resolve() == Path(each).resolve() for each in compared):
        raise InputError(f"{path} is being compared. Choose another name for the output.")
    check_writable(path)
    return path


def write_comparisons(every: Sequence["Compared"], kind: str, file: TextIO) -> None:
    """`kind` is one of COMPARISON_TYPES."""
    if kind == "html":
        from gradewell._reports.render import html  # Jinja is slow to import

        html.write_comparisons(every, file)
    elif kind == "md":
        markdown.write_comparisons(every, file)
    else:
        print(msgspec.json.format(compact_json(comparisons_json(every))), file=file)


def write_ranking(ranking: Ranking, kind: str, file: TextIO) -> None:
    if kind == "html":
        from gradewell._reports.render import html

        html.write_ranking(ranking, file)
    elif kind == "md":
        markdown.write_ranking(ranking, file)
    else:
        print(msgspec.json.format(compact_json(ranking_json(ranking))), file=file)


def ranking_json(ranking: Ranking) -> dict[str, Any]:
    told = ("headline", "metrics", "higher_is_better", "rows", "runs", "warnings")
    return {name: msgspec.to_builtins(getattr(ranking, name)) for name in told}


def comparisons_json(every: Sequence["Compared"]) -> Any:
    """One object, or a list of them for several candidates."""
    documents = list(map(comparison_json, every))
    return documents if len(documents) > 1 else documents[0]


def _changes_json(changes: Mapping[str, "Change"]) -> dict[str, Any]:
    found = {}
    for key, change in changes.items():
        found[key] = msgspec.structs.asdict(change) | {"explanation": change.explanation}
        del found[key]["measure"]
    return found


def comparison_json(compared: "Compared") -> dict[str, Any]:
    comparison, pairing = compared.comparison, compared.comparison.pairing
    return {
        "baseline": comparison.baseline_id or comparison.baseline,
        "candidate": comparison.candidate_id or comparison.candidate,
        "headline": comparison.headline,
        "overall": comparison.overall,
        "problems": comparison.problems,
        "paired_by": pairing.by,
        "pairs": pairing.size,
        "only_in_baseline": pairing.only_in_baseline,
        "only_in_candidate": pairing.only_in_candidate,
        "metrics": _changes_json(comparison),
        "asides": _changes_json(comparison.asides),
        "worst_rows": comparison.worst_rows,
        "warnings": comparison.warnings,
        **({"jailbreak": compared.jailbreak} if compared.jailbreak else {}),
    }
