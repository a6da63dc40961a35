"""A run as a file. Rows are streamed, so a run of any size fits in memory."""

import csv
import os
import re
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any, Protocol, TextIO

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.files import check_writable, replacing
from gradewell._core.values import Fields, as_text
from gradewell._reports import markdown
from gradewell._reports.gates.results import Gating
from gradewell._reports.junit import write_junit
from gradewell._reports.report import Report

_DEFAULT_NAME = "evaluation_results.json"
_FORMULA = re.compile(r"[\t\r\n]|\s*[=+\-@＝＋－＠]")
_NUMBER = re.compile(r"[+-]?\d+(\.\d+)?")


class Table(Protocol):
    """A run's report, or a dataset."""

    def rows(self) -> Iterable[Fields]: ...


def export_path(given: str | os.PathLike[str], data: object = None) -> Path:
    """Where an export will go, checked before the run. A folder gets the default file name."""
    path = Path(given).expanduser()
    if path.is_dir() or os.fspath(given).endswith(("/", os.sep)):
        path /= _DEFAULT_NAME
    if path.suffix.lower() in (".xlsx", ".xls", ".parquet", ".pdf"):
        raise InputError(
            f"{path}: that format cannot be written. Use {', '.join([*_WRITERS, *_GATE_WRITERS])}."
        )
    if isinstance(data, str | os.PathLike) and Path(data).expanduser().resolve() == path.resolve():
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


def export(report: Report, path: Path, gating: Gating | None = None) -> None:
    """The file's ending picks the format, and JSON is the default."""
    with replacing(path) as file:
        write_export(report, path.suffix.lower(), file, gating)


def write_export(report: Report, ending: str, file: TextIO, gating: Gating | None = None) -> None:
    if ending in _GATE_WRITERS:
        _GATE_WRITERS[ending](report, gating or Gating([]), file)
    else:
        _WRITERS.get(ending, _write_json)(report, file)


def shows_gates(path: Path) -> bool:
    return path.suffix.lower() in _GATE_WRITERS


def _write_html(report: Report, gating: Gating, file: TextIO) -> None:
    from gradewell._reports.html import write_run  # Jinja and NumPy are slow to import

    write_run(report, gating, file)


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _write_json(report: Report, file: TextIO) -> None:
    file.write("{\n")
    for key, value in report.header().items():
        file.write(f'"{key}": {msgspec.json.format(_json(value), indent=2)},\n')
    file.write('"rows": [')
    for number, row in enumerate(report.rows()):
        file.write(f"{',' if number else ''}\n{_json(row)}")
    file.write("\n]}\n")


def write_jsonl(table: Table, file: TextIO) -> None:
    for row in table.rows():
        # JSON allows these in strings, but str.splitlines() would cut a row at them.
        line = _json(row).replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
        file.write(line.replace("\x85", "\\u0085") + "\n")


def write_csv(table: Table, file: TextIO) -> None:
    columns: dict[str, None] = {}
    for row in table.rows():  # a first pass, since a later row may add a column
        columns |= dict.fromkeys(row)
    file.write("\ufeff")  # without it, Excel reads the file as Windows-1252
    # Quoted throughout, so that no text is split where a spreadsheet separates at semicolons.
    writer = csv.writer(file, quoting=csv.QUOTE_ALL)
    writer.writerow(map(csv_cell, columns))
    writer.writerows([csv_cell(row.get(column)) for column in columns] for row in table.rows())


def csv_cell(value: Any) -> str:
    """Text that a spreadsheet would run as a formula gets an apostrophe in front."""
    if not isinstance(value, str):
        return "" if value is None else as_text(value)
    return f"'{value}" if _FORMULA.match(value) and not _NUMBER.fullmatch(value) else value


_WRITERS: dict[str, Callable[[Report, TextIO], None]] = {
    ".json": _write_json,
    ".jsonl": write_jsonl,
    ".csv": write_csv,
}
_GATE_WRITERS = {".html": _write_html, ".md": markdown.write_run, ".xml": write_junit}
