"""Rows from a Parquet file, a batch at a time."""

import base64
import re
from collections.abc import Iterator
from typing import IO, Any

from gradewell._core.errors import InputError, missing_extra
from gradewell._core.values import Fields, one_line, to_json_value
from gradewell._data.readers import limits

SIGNATURE = re.compile(rb"PAR1[^ -~\t\r\n]")  # and not the header "PAR1,PAR2"

_BATCH_ROWS = 1000
_BATCH_SIZE = 8 * 2**20
_VALUE_SIZE = 8  # what a value takes in memory, however well it was packed
_PANDAS_INDEX = re.compile(r"__index_level_\d+__")  # one that had no name


def parquet_rows(file: IO[bytes], label: str) -> Iterator[Fields]:
    try:
        import pyarrow
        from pyarrow.parquet import ParquetFile
    except ImportError:
        raise InputError(missing_extra(f"{label} is a Parquet file, which", "parquet")) from None
    try:
        schema = ParquetFile(file).schema
        # As dictionaries, a long text that is repeated takes its room only once.
        texts = [column.path for column in schema if column.physical_type == "BYTE_ARRAY"]
        table = ParquetFile(file, read_dictionary=texts, buffer_size=2**20, pre_buffer=False)
        yield from _rows(table, label)
    except InputError:
        raise
    except (pyarrow.ArrowException, OSError, ValueError, OverflowError, KeyError) as error:
        raise InputError(
            f"{label} cannot be read as Parquet ({one_line(str(error), 200)}). "
            "If it is cut off, copy it again; or save it as JSONL."
        ) from None


def _rows(table: Any, label: str) -> Iterator[Fields]:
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
        for batch in table.iter_batches(count, [index], use_threads=False):
            if (total := total + _size_of(batch)) > limits.MAX_UNPACKED_SIZE:
                raise too_large
            for part in _parts(batch.select(names)):
                if _size_of(part) > limits.MAX_ROW_SIZE:
                    raise InputError(f"{label}, row {number + 1}: {limits.TOO_LARGE}")
                number += part.num_rows
                yield from to_json_value(part.to_pylist(maps_as_pydicts="lossy"), _text)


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
