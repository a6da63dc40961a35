"""A dataset: rows that were read and checked once, and are kept on disk for the run."""

import errno
import hashlib
import math
import random
import tempfile
import threading
import weakref
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from itertools import islice
from typing import IO, Any, Self

import msgspec

from gradewell._core.errors import InputError, NoRowsError, warn
from gradewell._core.secrets import is_watching, masked
from gradewell._core.values import Fields, is_blank
from gradewell._data.input_names import RETRIEVED, lists_ids
from gradewell._data.lists import items_in
from gradewell._data.paths import find_name
from gradewell._data.readers import Source, label_of, limits, read_rows
from gradewell._data.readers.reading import Reading, Suffices
from gradewell._data.where import Rows, Where

Outline = dict[str, "Outline"] | list["Outline"] | None

_MAX_OUTLINE_KEYS = 100_000  # below the columns; dicts keyed by ids would grow it without end
_BLOCK_SIZE = 2**18
_NO_ROOM = (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)

_encode = msgspec.json.Encoder().encode
_encode_sorted = msgspec.json.Encoder(order="deterministic").encode
_decode = msgspec.json.Decoder().decode


class Dataset:
    """Rows in a temporary file, and what is known of them. Made by `load_dataset`."""

    def __init__(self, label: str, rows: Iterable[Fields]) -> None:
        self.label = label
        self.row_count = 0
        self.drawn_from: int | None = None  # how many rows it is a sample of
        self.picked_from: int | None = None  # how many rows its `limit` or `sample` chose among
        self.reading = Reading()
        self.outline: dict[str, Any] = {}  # the union of the rows' shapes, by column
        self.blank_columns: set[str] = set()  # those of the first row that no row fills
        self.true_rows: dict[int, Fields] = {}  # by position, those in which a secret was masked
        self._spare_keys = _MAX_OUTLINE_KEYS
        self._lock = threading.Lock()
        self._spool = tempfile.TemporaryFile(buffering=_BLOCK_SIZE)  # noqa: SIM115
        self._close = weakref.finalize(self, _discard, self._spool)
        try:
            self.version = self._store(rows)
        except BaseException as error:
            self.close()
            if isinstance(error, OSError) and error.errno in _NO_ROOM:
                raise InputError(
                    f"There is no room for the rows of {label} in {tempfile.gettempdir()}. "
                    "Free some, or name another folder in TMPDIR."
                ) from error
            raise

    @property
    def columns(self) -> list[str]:
        """Every column of any row, in order of first appearance."""
        return list(self.outline)

    @property
    def textless_columns(self) -> set[str]:
        """The blank columns, and those that are named for passages but hold only their ids."""

        def has_only_ids(name: str) -> bool:
            cells = (row.get(name) for row in self.rows())
            found = (lists_ids(name, c) for c in cells if not is_blank(c) and items_in(c) != [])
            return next(found, False) and all(found)

        named = (find_name(name, self.outline) for name in RETRIEVED)
        return self.blank_columns | set(filter(has_only_ids, filter(None, named)))

    @property
    def bad_rows(self) -> int:
        """The rows that were skipped. A sample has its share of them, rounded up."""
        read = self.picked_from or self.drawn_from or self.row_count
        return math.ceil(self.reading.bad_rows * self.row_count / read)

    @property
    def is_nested(self) -> bool:
        return any(shape not in (None, [None]) for shape in self.outline.values())

    def exact_hash(self) -> str:
        """Unlike its version, this differs with the order of any keys."""
        exact = hashlib.sha256()
        for line in self.lines():
            exact.update(line + b"\n")
        return exact.hexdigest()

    def lines(self) -> Iterator[bytes]:
        """Each row as compact JSON. Several passes may be under way at once."""
        offset = 0
        while True:
            with self._lock:
                self._spool.seek(offset)
                block = self._spool.readlines(_BLOCK_SIZE)
                offset = self._spool.tell()
            if not block:
                return
            for line in block:
                yield line[:-1]

    def rows(self) -> Iterator[Fields]:
        return map(_decode, self.lines())

    def mask(self) -> None:
        """Replace the watched secrets in its rows, before they are stored or their hash is."""
        if not is_watching():
            return
        self.true_rows = {at: row for at, row in enumerate(self.rows()) if masked(row) != row}
        if not self.true_rows:
            return
        rows = (masked(row) if at in self.true_rows else row for at, row in enumerate(self.rows()))
        with Dataset(self.label, rows) as shown:
            self._spool.seek(0)
            self._spool.truncate()
            self._spool.writelines(line + b"\n" for line in shown.lines())
            self.version, self.outline = shown.version, shown.outline

    def close(self) -> None:
        self._close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _store(self, rows: Iterable[Fields]) -> str:
        """Write the rows to the file, and return their hash."""
        version = hashlib.sha256()
        outline = self.outline
        for row in rows:
            self.row_count += 1
            line = _encode(row)
            if len(line) > limits.MAX_ROW_SIZE:
                raise InputError(f"{self.label}, row {self.row_count}: {limits.TOO_LARGE}")
            self._spool.write(line + b"\n")
            version.update(_encode_sorted(row))
            if unfilled := row if self.row_count == 1 else self.blank_columns:
                self.blank_columns = {name for name in unfilled if row.get(name) in (None, "", [])}
            for column, value in row.items():
                if type(value) is not str or column not in outline:
                    outline[column] = self._widen(outline.get(column), value)
        self._spool.flush()
        return version.hexdigest()

    def _widen(self, outline: Outline, value: object) -> Outline:
        """The outline with one more value's shape. A dict beats a list, which beats a scalar."""
        if isinstance(value, dict):
            keys = outline if isinstance(outline, dict) else {}
            for key, item in value.items():
                if key in keys or self._spare_keys:
                    self._spare_keys -= key not in keys
                    keys[key] = self._widen(keys.get(key), item)
            return keys
        if isinstance(value, list) and not isinstance(outline, dict):
            items = outline[0] if outline else None
            for item in value:
                if isinstance(item, dict | list):
                    items = self._widen(items, item)
            return [items]
        return outline


def _discard(spool: IO[bytes]) -> None:
    with suppress(OSError):  # closing writes what is buffered, which fails again on a full disk
        spool.close()


def load_dataset(
    source: Source,
    *,
    where: Sequence[str] = (),
    limit: int | None = None,
    sample: int | None = None,
    seed: int = 0,
    label: str | None = None,
    skip_bad_rows: bool = False,
    suffices: Suffices | None = None,
) -> Dataset:
    """Read and check a file ("-" is standard input), an iterable of mappings or a DataFrame.

    `where` picks rows, `limit` takes the first of those, and `sample` draws that many of what is
    left, in their order.
    """
    for name, count in (("limit", limit), ("sample", sample)):
        if count is not None and (type(count) is not int or count < 1):
            raise InputError(f"{name} must be a whole number of rows, 1 or more, not {count!r}.")
    conditions, reading = Where.parse(where), Reading(skip_bad_rows, suffices)
    with closing(read_rows(source, reading)) as rows:
        dataset = Dataset(label or label_of(source), islice(rows, None if where else limit))
    dataset.reading = reading
    if not dataset.row_count:
        dataset.close()
        if reading.problems:
            raise InputError(f"No row can be read. {reading.problems[0]}")
        if reading.other_traces:
            raise NoRowsError(
                f"No trace in {dataset.label} has a call of a model. Instrument the app's model "
                "client, with OpenTelemetry GenAI, OpenInference or OpenLLMetry."
            )
        raise InputError(
            f"There are no rows in {dataset.label}. Add one for each case to evaluate; "
            "in a table, they go below a header of column names."
        )
    for warning in reading.warnings():
        warn(warning)
    if not where and (sample is None or sample >= dataset.row_count):
        dataset.drawn_from = sample and dataset.row_count
        return dataset
    with dataset:
        conditions.require_columns(dataset.rows, dataset.label)
        met = conditions.positions(dataset.rows()) if where else range(dataset.row_count)
        if not met:
            raise NoRowsError(conditions.why_none(dataset.rows, dataset.label))
        chosen = {met[at] for at in _drawn(len(met), limit, sample, seed)}
        lines = (line for position, line in enumerate(dataset.lines()) if position in chosen)
        drawn = Dataset(dataset.label, map(_decode, lines))
    drawn.picked_from, drawn.drawn_from = len(met), sample and len(met[:limit])
    drawn.reading = reading
    return drawn


def chosen_positions(
    rows: int, data: Rows, where: Sequence[str], limit: int | None, sample: int | None
) -> list[int]:
    """The positions of the rows that `load_dataset` keeps. `data` is read only for `where`."""
    met = Where.parse(where).positions(data()) if where else range(rows)
    return [met[at] for at in _drawn(len(met), limit, sample)]


def _drawn(rows: int, limit: int | None, sample: int | None, seed: int = 0) -> Iterator[int]:
    """Selection sampling, on `random()` alone, whose sequence is the same in every Python."""
    rows = min(rows, limit or rows)
    count = min(rows, sample or rows)
    generator = random.Random(seed)
    for position in range(rows):
        if generator.random() * (rows - position) < count:
            count -= 1
            yield position
