"""A random sample's way to a spreadsheet and back."""

import re
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import structs

from gradewell._core.errors import InputError, require_positive
from gradewell._core.files import check_writable, replacing
from gradewell._core.values import Fields, as_text
from gradewell._data.conversation import text_of
from gradewell._data.dataset import load_dataset
from gradewell._data.paths import find_name, require_name
from gradewell._reports.calibration.labels import OneMeans, read_labels
from gradewell._reports.calibration.sample import JudgedRows
from gradewell._reports.measures import Measure
from gradewell._reports.render.exports import write_csv
from gradewell._reports.rows.excerpts import readable
from gradewell._reports.run import ScoredRun
from gradewell._store.labels import Label

_ROW, _LABEL, _NOTE, _STAMP = _OWN_COLUMNS = "row", "label", "note", "drawn_for"
# It starts with a word, since a spreadsheet would take an id such as 12345e678901 for a number.
_STAMP_PARTS = re.compile(r"run (?P<run>\w+) row (?P<row>\d+) (?P<metric>.+)")
_ROW_NUMBER = re.compile(r"(\d{1,12})([.,]0{1,2})?")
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


class Sheet:
    """A filled-in file. Rows that were added to it by hand count as not drawn at random."""

    def __init__(self, path: Path, run_id: str, rows: int) -> None:
        self._name = str(path)
        self._cells: dict[int, object] = {}
        self._notes: dict[int, str] = {}
        self._drawn: set[int] = set()
        self.metrics: set[str] = set()  # that its rows were drawn for
        with load_dataset(path) as data:
            purpose = "like a file that `gradewell calibrate --draw` wrote"
            row, label, stamp = (
                require_name(name, data.columns, self._name, purpose)
                for name in (_ROW, _LABEL, _STAMP)
            )
            note = find_name(_NOTE, data.columns) or _NOTE
            for fields in data.rows():
                position = self._position(_text(fields.get(row)), rows)
                self._check_stamp(_text(fields.get(stamp)), position, run_id)
                self._cells[position] = fields.get(label)
                self._notes[position] = _text(fields.get(note))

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
            for label in read_labels(self._cells, measure, self._name, one_means)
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

    def _check_stamp(self, stamp: str, position: int, run_id: str) -> None:
        if not stamp:
            return
        found = _STAMP_PARTS.fullmatch(stamp)
        if found and found["run"] != run_id:
            raise InputError(
                f"{self._name} was drawn from run {found['run']}, not from run {run_id}. "
                f"Try: gradewell calibrate {found['run']} --labels {self._name}"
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
