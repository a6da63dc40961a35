"""Rows from a Parquet file, a batch at a time.

A child process reads them, since one wrong byte can make Arrow abort its process.
"""

import base64
import os
import re
import sys
from collections.abc import Iterator
from contextlib import closing
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from gradewell._core.errors import InputError, missing_extra
from gradewell._core.values import Fields, one_line, to_json_value
from gradewell._data.readers import limits

SIGNATURE = re.compile(rb"PAR1[^ -~\t\r\n]")  # and not the header "PAR1,PAR2"

_BATCH_ROWS = 1000
_BATCH_SIZE = 8 * 2**20
_MOST_MEMORY = 4 * 2**30
_VALUE_SIZE = 8  # what a value takes in memory, however well it was packed
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # one that had no name


def parquet_rows(file: Path, label: str) -> Iterator[Fields]:
    from gradewell._core.processes import Worker, WorkerDiedError

    if not find_spec("pyarrow"):
        raise InputError(missing_extra(f"{label} is a Parquet file, which", "parquet"))
    with closing(Worker(_Child(file.absolute(), label))) as worker:
        try:
            while reply := worker.submit(None).result():
                if isinstance(reply, InputError):
                    raise reply
                yield from reply
        except WorkerDiedError:
            raise _unreadable(label, "it is damaged, or needs too much memory") from None


def _unreadable(label: str, cause: str) -> InputError:
    return InputError(
        f"{label} cannot be read as Parquet ({one_line(cause, 200)}). "
        "If it is cut off, copy it again; or save it as JSONL."
    )


class _Child:
    """Each call gives the next rows, or an error. An empty list is the end."""

    def __init__(self, file: Path, label: str) -> None:
        self._file, self._label = file, label
        self._rows: Iterator[list[Fields]] | None = None

    def __call__(self, request: None) -> list[Fields] | InputError:
        from gradewell._core.processes import limit_memory

        try:
            if self._rows is None:
                os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # an abort prints
                limit_memory(_MOST_MEMORY)
                self._rows = filter(None, _rows(self._file, self._label))
            return next(self._rows, [])
        except InputError as error:
            return error
        except Exception as error:  # a damaged file makes Arrow raise anything
            return _unreadable(self._label, str(error) or "it needs too much memory")


def _rows(file: Path, label: str) -> Iterator[list[Fields]]:
    from pyarrow.parquet import ParquetFile

    table = ParquetFile(file)
    names = [name for name in table.schema_arrow.names if not _PANDAS_INDEX.fullmatch(name)]
    if len(set(names)) < len(names):
        raise InputError(f"{label} has several columns of one name. Give each its own name.")
    groups = [table.metadata.row_group(index) for index in range(table.num_row_groups)]
    sizes = list(map(_declared_size, groups))
    too_large = InputError(f"{label} {limits.UNPACKS_TOO_LARGE} Split it into several files.")
    if sum(sizes) > limits.MAX_UNPACKED_SIZE:
        raise too_large
    number = total = 0
    for index, (group, size) in enumerate(zip(groups, sizes, strict=True)):
        row_size = size // max(group.num_rows, 1)
        if row_size > limits.MAX_ROW_SIZE:
            raise InputError(f"{label}, row {number + 1}: {limits.TOO_LARGE}")
        count = max(1, min(_BATCH_ROWS, _BATCH_SIZE // max(row_size, 1)))
        for batch in _batches(file, table.metadata, index, count):
            if (total := total + _size_of(batch)) > limits.MAX_UNPACKED_SIZE:
                raise too_large
            for part in _parts(batch.select(names)):
                if _size_of(part) > limits.MAX_ROW_SIZE:
                    raise InputError(f"{label}, row {number + 1}: {limits.TOO_LARGE}")
                number += part.num_rows
                yield to_json_value(part.to_pylist(maps_as_pydicts="lossy"), _text)


def _batches(file: Path, metadata: Any, index: int, rows: int) -> Iterator[Any]:
    """A row group's batches. In a dictionary, a long text that is repeated is held only once."""
    from pyarrow.parquet import ParquetFile

    group = metadata.row_group(index)
    columns = map(group.column, range(group.num_columns))
    texts = [column.path_in_schema for column in columns if _repeats_texts(column)]
    table = ParquetFile(
        file, metadata=metadata, read_dictionary=texts, buffer_size=2**20, pre_buffer=False
    )
    yield from table.iter_batches(rows, [index], use_threads=False)


def _repeats_texts(column: Any) -> bool:
    """Writers give up their dictionary where texts differ. Ours would grow to hold them all."""
    if column.physical_type != "BYTE_ARRAY" or not column.has_dictionary_page:
        return False
    if any(name.startswith("DELTA") for name in column.encodings):  # which Arrow cannot read so
        return False
    dictionary = column.data_page_offset - column.dictionary_page_offset
    is_small = column.total_uncompressed_size <= _BATCH_SIZE
    return bool(is_small or 4 * dictionary > column.total_compressed_size)


def _declared_size(group: Any) -> int:
    columns = map(group.column, range(group.num_columns))
    return sum(max(c.total_uncompressed_size, _VALUE_SIZE * c.num_values) for c in columns)


def _parts(batch: Any) -> Iterator[Any]:
    """The batch in halves, until each is small or a single row."""
    if batch.num_rows > 1 and _size_of(batch) > _BATCH_SIZE:
        yield from _parts(batch[: batch.num_rows // 2])
        yield from _parts(batch[batch.num_rows // 2 :])
    else:
        yield batch


def _size_of(values: Any) -> int:
    """The bytes of a batch or a column, with each repeated text written out."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if isinstance(values, pa.RecordBatch):
        return sum(map(_size_of, values.columns))
    if isinstance(values, pa.ExtensionArray):
        return _size_of(values.storage)
    if isinstance(values, pa.StructArray):
        return sum(map(_size_of, values.flatten()))
    if isinstance(values, pa.MapArray):
        return _size_of(values.values[values.offsets[0].as_py() : values.offsets[-1].as_py()])
    if pa.types.is_nested(values.type):
        return _size_of(values.flatten())
    if isinstance(values, pa.DictionaryArray):
        return int(pc.sum(pc.binary_length(values.dictionary).take(values.indices)).as_py() or 0)
    return int(values.nbytes)


def _text(value: object) -> str:
    """Some writers store text as bytes. Other bytes, such as an image's, become Base64."""
    if not isinstance(value, bytes):
        return str(value)
    try:
        return value.decode()
    except UnicodeDecodeError:
        return base64.b64encode(value).decode()
