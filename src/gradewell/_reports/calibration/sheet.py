"""A random sample's way to a spreadsheet and back, and files of labels by id."""

import re
from collections.abc import Collection, Iterator, Sequence
from pathlib import Path

from msgspec import structs

from gradewell._core.errors import InputError, require_positive
from gradewell._core.files import check_writable, replacing
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of
from gradewell._data.dataset import Dataset, load_dataset
from gradewell._data.input_names import SPELLINGS
from gradewell._data.namespaces import item_of
from gradewell._data.paths import find_name, require_name
from gradewell._reports.calibration.labels import OneMeans, read_labels
from gradewell._reports.calibration.sample import JudgedRows
from gradewell._reports.measures import Measure
from gradewell._reports.render.exports import write_csv
from gradewell._reports.rows.excerpts import readable
from gradewell._reports.run import ScoredRun, value_in
from gradewell._reports.wording import counted
from gradewell._store.labels import Label

_ROW, _LABEL, _NOTE, _STAMP = _OWN_COLUMNS = "row", "label", "note", "drawn_for"
# It starts with a word, since a spreadsheet would take an id such as 12345e678901 for a number.
_STAMP_PARTS = re.compile(r"run (?P<run>\w+) row (?P<row>\d+) (?P<metric>.+)")
_ROW_NUMBER = re.compile(r"(\d{1,12})([.,]0{1,2})?")
_WHOLE = re.compile(r"(-?\d+)\.0+")
_TELLING = ("query", "question", "context", "response", "answer")
_MOST_IN_A_CELL = 32_000  # Excel spills what is over 32,767 characters into further rows


def draw_sample(
    run: ScoredRun, measure: Measure, count: int, seed: int = 0, skip: Collection[int] = ()
) -> dict[int, dict[str, str]]:
    """The texts of scored rows, by position, in a random order: any first few are a sample too."""
    require_positive("The number of rows to draw", count, whole=True)
    rows = JudgedRows(run, measure)
    drawn = [position for position in rows.shuffled(seed).tolist() if position not in skip][:count]
    if not drawn:
        raise InputError(f"{run.label} has no row with a score of {measure.name} left to label.")
    return {view.position: _texts(rows.blind(view)) for view in rows.views(drawn)}


def _texts(values: Fields) -> dict[str, str]:
    texts = {}
    for name, value in values.items():
        text = readable(value) if isinstance(value, dict) else text_of(value)
        if len(text) > _MOST_IN_A_CELL:
            text = f"{text[:_MOST_IN_A_CELL]} [cut short]"
        texts[f"{name} (in the row)" if find_name(name, _OWN_COLUMNS) else name] = text
    return texts


def write_sheet(
    path: Path, run_id: str, measure: Measure, sample: dict[int, dict[str, str]]
) -> None:
    if path.suffix.lower() != ".csv":
        raise InputError(f"The rows to label are written as CSV. Name {path.stem}.csv instead.")
    if path.exists():
        raise InputError(f"{path} exists, and may hold labels. Remove it, or choose another name.")
    check_writable(path)
    blank = {name: "" for texts in sample.values() for name in texts}
    rows = []
    for position, texts in sample.items():
        stamp = f"run {run_id} row {position + 1} {measure.key}"
        rows.append({_ROW: position + 1, **blank, **texts, _LABEL: "", _NOTE: "", _STAMP: stamp})
    with replacing(path) as file:
        write_csv(lambda: rows, file)


def drawn_from(path: Path) -> str | None:
    """The id of the run that a file's rows were drawn from, if it says."""
    with load_dataset(path) as data:
        stamp = find_name(_STAMP, data.columns)
        stamps = (_STAMP_PARTS.fullmatch(_text(row.get(stamp))) for row in data.rows() if stamp)
        return next((found["run"] for found in stamps if found), None)


class Sheet:
    """A filled-in draw, or a plain file of ids and labels. Only drawn rows count as random."""

    def __init__(self, path: Path, run: ScoredRun) -> None:
        self._name, self._run = str(path), run
        self._cells: dict[int, object] = {}
        self._notes: dict[int, str] = {}
        self._row_names: dict[int, str] = {}
        self._drawn: set[int] = set()
        self.metrics: set[str] = set()  # that its rows were drawn for
        self.warnings: list[str] = []
        with load_dataset(path) as data:
            label = require_name(_LABEL, data.columns, self._name, "with people's labels")
            note = find_name(_NOTE, data.columns) or _NOTE
            stamp = find_name(_STAMP, data.columns)
            rows = self._by_number(data, stamp) if stamp else self._by_id(data, label)
            for position, fields in rows:
                self._cells[position] = fields.get(label)
                self._notes[position] = _text(fields.get(note))

    def _by_number(self, data: Dataset, stamp: str) -> Iterator[tuple[int, Fields]]:
        purpose = "like a file that `gradewell calibrate --draw` wrote"
        row = require_name(_ROW, data.columns, self._name, purpose)
        for fields in data.rows():
            position = self._position(_text(fields.get(row)), self._run.spec.data.rows)
            self._check_stamp(_text(fields.get(stamp)), position)
            yield position, fields

    def _by_id(self, data: Dataset, label: str) -> Iterator[tuple[int, Fields]]:
        column, ids = self._ids(data.columns, label)
        found: dict[int, Fields] = {}
        unknown = []
        for fields in (each for each in data.rows() if _text(each.get(label))):
            given = _id(fields.get(column))
            name, positions = f'{column} "{given[:40]}"', ids.get(given, [])
            if len(positions) > 1 or found.keys() & positions:
                where = self._run.label if len(positions) > 1 else self._name
                raise InputError(f"{where} has {name} twice, so it is unclear which one is meant.")
            if positions:
                found[positions[0]], self._row_names[positions[0]] = fields, name
            else:
                unknown.append(name)
        if unknown and not found:
            raise InputError(
                f"{self._run.label} has none of the rows of {self._name}, such as {unknown[0]}. "
                "Name the run that was labelled."
            )
        if unknown:
            self.warnings.append(
                f"Not stored, since the run has no such row: {counted(len(unknown), 'label')} of "
                f"{self._name}, such as that of {unknown[0]}."
            )
        self._check_texts(found, data.columns)
        return iter(found.items())

    def _ids(self, columns: Sequence[str], label: str) -> tuple[str, dict[str, list[int]]]:
        """The file's column of ids, and the run's rows that have each one."""
        others = [name for name in columns if name != label and not find_name(name, [_NOTE])]
        for column in filter(None, [find_name("id", others), *others[:1]]):
            if path := self._run.find_column(column) or self._run.find_column(f"item.{column}"):
                ids: dict[str, list[int]] = {}
                for position, fields in enumerate(self._run.data()):
                    if given := _id(value_in(fields, path)):
                        ids.setdefault(given, []).append(position)
                return column, ids
        raise InputError(
            f'{self._name} has no column "{_STAMP}", as a file from --draw has, nor a column of '
            f"ids that {self._run.label} has too. Name its first column after one of the run's: "
            f"{', '.join(self._run.spec.data.columns[:30])}."
        )

    def _check_texts(self, rows: dict[int, Fields], columns: Sequence[str]) -> None:
        """An id does not say which response was labelled, but the file may show it."""
        names = [name for each in _TELLING if (name := find_name(each, columns))]
        if self._run.spec.target and not any(find_name(n, SPELLINGS["response"]) for n in names):
            self.warnings.append(
                f"The labels of {self._name} are taken to be of the responses that the target gave "
                "in this run. If people saw others, remove them with --forget."
            )
        for view in self._run.views(list(rows) if names else []):
            seen = item_of(view.fields) | view.output
            for name in names:
                ours, theirs = (
                    seen.get(find_name(name, seen) or name),
                    rows[view.position].get(name),
                )
                if view.output and find_name(name, ["response"]):
                    ours = view.response.text
                are_texts = isinstance(ours, str) and isinstance(theirs, str) and theirs
                if are_texts and _words(ours) != _words(theirs):
                    raise InputError(
                        f"{self._name}: {self._row_names[view.position]} has another {name} than "
                        f"in {self._run.label}. Name the run that was labelled."
                    )

    def labels(
        self, measure: Measure, labeller: str, one_means: OneMeans | None
    ) -> Sequence[Label]:
        if others := self.metrics - {measure.key}:
            raise InputError(
                f"{self._name} was drawn for {min(others)}, not for {measure.name}. "
                "Name that metric, or draw a sample for this one."
            )
        return [
            structs.replace(
                label,
                is_random=label.position in self._drawn,
                note=self._notes[label.position] or None,
                labeller=labeller,
            )
            for label in read_labels(self._cells, measure, self._name, one_means, self._row_names)
        ]

    def _position(self, text: str, rows: int) -> int:
        found = _ROW_NUMBER.fullmatch(text)
        if not found or not 1 <= int(found[1]) <= rows:
            raise InputError(
                f'{self._name} has "{text[:40]}" as a row\'s number, but the run has rows 1 to '
                f"{rows:,}. Correct it, or check that the file was drawn from this run."
            )
        if int(found[1]) - 1 in self._cells:
            raise InputError(f"{self._name} has row {found[1]} twice. Keep one of the two.")
        return int(found[1]) - 1

    def _check_stamp(self, stamp: str, position: int) -> None:
        if not stamp:
            return
        found = _STAMP_PARTS.fullmatch(stamp)
        if found and found["run"] != self._run.id:
            raise InputError(
                f"{self._name} has rows of both run {self._run.id} and run {found['run']}. "
                "Keep each draw in a file of its own."
            )
        if not found or found["row"] != str(position + 1):
            raise InputError(
                f'{self._name}: row {position + 1} has "{stamp[:80]}" under {_STAMP}. Was one '
                "column sorted without the others? For a row that you added, leave it blank."
            )
        self._drawn.add(position)
        self.metrics.add(found["metric"])


def _text(value: object) -> str:
    return "" if value is None else as_text(value).strip()


def _id(value: object) -> str:
    """7 in JSON is the same id as 7 in a CSV file, or 7.0 in a workbook."""
    whole = _WHOLE.fullmatch(text := _text(value))
    return whole[1] if whole else text


def _words(text: object) -> list[str]:
    """Without the spacing, and the quote before a formula, that a spreadsheet may change."""
    return _text(text).removeprefix("'").split()
