"""Rows from files, as people save them, and from Python objects. Content decides the reader."""

import os
import re
from collections.abc import Generator, Iterator
from contextlib import closing, suppress
from functools import partial
from itertools import chain
from pathlib import Path

from gradewell._core.decoding import CutOffError, decode
from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._data.readers import files, limits, parquet, workbook
from gradewell._data.readers.delimited import delimited_rows, download_rows
from gradewell._data.readers.downloads import line_end_of_download, unguarded
from gradewell._data.readers.files import CHUNK_SIZE, Files, Source as Source
from gradewell._data.readers.json_rows import json_rows
from gradewell._data.readers.objects import object_rows
from gradewell._data.readers.reading import Reading
from gradewell._data.readers.traces import Received, with_traces_read

_UNREAD_FORMATS = {
    b"%PDF-": "is a PDF document. Save its data as JSONL, CSV or xlsx.",
    b"\x28\xb5\x2f\xfd": "is compressed with Zstandard. Unpack it, or use gzip.",
    b"\xfd7zXZ\0": "is compressed with xz. Unpack it, or use gzip.",
    b"ARROW1\0": "is an Arrow file. Save it as Parquet or JSONL.",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# A CSV header may also start with a bracket, as in "[id],query" or "{name},query".
_JSON_START = re.compile(r"""([\s\ufeff]|//.*)*+(\{\s*(["'}]|\w+\s*:|\Z)|\[\s*([\[\]{"]|\Z))""")
_JSON_LINE = re.compile(r'^\s{0,80}\{\s{0,80}"', re.MULTILINE)
_FENCE = re.compile(r"\s*```\w*[ \t]*\n")
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


def label_of(source: Source) -> str:
    """What messages call the source."""
    if isinstance(source, Files):
        return source.label
    if not isinstance(source, str | os.PathLike):
        return "the data"
    name = os.fspath(source)
    return "standard input" if name == files.STANDARD_INPUT else name


def read_rows(source: Source, reading: Reading | None = None) -> Generator[Fields, None, None]:
    """The rows of any source, as strict JSON values. Close it if you stop early."""
    reading = reading or Reading()
    if isinstance(source, Files | str | os.PathLike):
        with closing(_rows_in_files(source, reading)) as rows:
            yield from with_traces_read(rows, label_of(source), reading)
    elif isinstance(source, Received):
        yield from source.rows(reading)
    else:
        yield from object_rows(source, label_of(source), reading.bad_row)


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a small file, in any encoding that data files may have."""
    label = os.fspath(path)
    pieces, size = [], 0
    with closing(files.chunks_of(label, label)) as chunks:
        for piece in decode(chunks, label):
            pieces.append(piece)
            size += len(piece)
            if size > limits.MAX_ROW_SIZE:
                megabytes = limits.MAX_ROW_SIZE // 2**20
                raise InputError(f"{label} is over {megabytes} MB. Is it the right file?")
    return "".join(pieces)


def _rows_in_files(
    source: Files | str | os.PathLike[str], reading: Reading
) -> Generator[Fields, None, None]:
    for path in source.paths if isinstance(source, Files) else [source]:
        yield from _file_rows(os.fspath(path), label_of(path), reading)


def _file_rows(name: str, label: str, reading: Reading) -> Iterator[Fields]:
    name, sheet = files.split_sheet(name)
    suffix = Path(name.lower().removesuffix(".gz")).suffix
    with closing(files.chunks_of(name, label)) as rest:
        first = next(rest, b"")
        chunks = chain([first], rest)
        if first.startswith(workbook.SIGNATURES):
            yield from workbook.workbook_rows(chunks, label, sheet, reading)
        elif parquet.SIGNATURE.match(first):
            with files.on_disk(name, chunks) as file:
                yield from parquet.parquet_rows(file, label)
        elif first.startswith(files.GZIP_SIGNATURE):
            with files.on_disk(name, chunks) as file, closing(files.unpacked(file, label)) as text:
                yield from _text_rows(text, suffix, label, reading)
        else:
            yield from _text_rows(chunks, suffix, label, reading)


def _text_rows(
    chunks: Iterator[bytes], suffix: str, label: str, reading: Reading
) -> Iterator[Fields]:
    first = next(chunks, b"")
    _refuse_other_formats(first, label)
    line_end = line_end_of_download(first)
    note = partial(reading.encodings.__setitem__, label)
    pieces = decode(chain([first], chunks), label, note, keeps_returns=line_end == b"\n")
    if line_end == b"\n":
        return download_rows(pieces, label, reading.bad_row)
    if reading.skips_bad_rows and first.startswith(b"{"):
        pieces = _up_to_a_cut(pieces)
    head = _head_of(pieces)
    if _MARKUP_START.match(head):
        raise InputError(f"{label} holds HTML or XML. Save its data as JSONL, CSV or xlsx.")
    if fence := _FENCE.match(head):  # as when it is copied from a chat
        pieces = _inside_fence(chain(["\n" * fence[0].count("\n") + head[fence.end() :]], pieces))
        head = _head_of(pieces)
    if suffix in (".yaml", ".yml"):
        raise InputError(
            f"{label} is YAML, which defines a run and is no data. Run it alone: gradewell run "
            f"{label}. In Python, give it as config=."
        )
    if _is_json(head, suffix):
        is_lines = suffix in (".jsonl", ".ndjson")
        return json_rows(chain([head], pieces), label, reading.bad_row, is_lines=is_lines)
    rows = delimited_rows(head, pieces, label, "\t" if suffix == ".tsv" else ",", reading.bad_row)
    return ({unguarded(k): unguarded(v) for k, v in r.items()} for r in rows) if line_end else rows


def _head_of(pieces: Iterator[str]) -> str:
    """Enough text to tell the format by."""
    head = ""
    while len(head) < CHUNK_SIZE // 4 and (piece := next(pieces, "")):
        head += piece
    return head


def _inside_fence(pieces: Iterator[str]) -> Iterator[str]:
    """The text without the ``` on its last line."""
    held = ""
    for piece in pieces:
        held += piece
        if len(held) > CHUNK_SIZE:
            yield held[:-100]
            held = held[-100:]
    inside, _, last = held.rstrip().rpartition("\n")
    yield inside if last == "```" else held


def _refuse_other_formats(start: bytes, label: str) -> None:
    if start.startswith((*workbook.SIGNATURES, files.GZIP_SIGNATURE)) or (
        parquet.SIGNATURE.match(start) or start.startswith((b"ustar\0", b"ustar  \0"), 257)
    ):
        raise InputError(f"{label} is an archive, or holds no plain text. Unpack it first.")
    for signature, problem in _UNREAD_FORMATS.items():
        if start.startswith(signature):
            raise InputError(f"{label} {problem}")


def _up_to_a_cut(pieces: Iterator[str]) -> Iterator[str]:
    """JSON that ends inside a character ends inside a string, so its last row is a bad one."""
    with suppress(CutOffError):
        yield from pieces


def _is_json(head: str, suffix: str) -> bool:
    if _JSON_START.match(head):
        return True
    if suffix not in _JSON_SUFFIXES:
        return False
    # The name is overruled only by what looks like the top of a table.
    top = "\n".join(head.lstrip().split("\n", 3)[:3])
    is_table = re.search("[,;\t|]|^sep=", re.sub(r'"[^"]*"', "", top))
    return not is_table or top.startswith(("{", "[")) or bool(_JSON_LINE.search(head))
