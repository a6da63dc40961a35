"""Rows from files, as people save them, and from Python objects. Content decides the reader."""

import os
import re
import sys
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any

from gradewell._core.decoding import decode
from gradewell._core.errors import InputError, did_you_mean
from gradewell._core.values import Fields
from gradewell._data.readers import limits, workbook
from gradewell._data.readers.delimited import delimited_rows
from gradewell._data.readers.json_rows import json_rows
from gradewell._data.readers.objects import object_rows

Source = str | os.PathLike[str] | Iterable[Any]  # a path, mappings or a DataFrame

_STANDARD_INPUT = "-"

_CHUNK_SIZE = 2**18
_UNREAD_FORMATS = {
    b"\x1f\x8b": "is compressed with gzip. Unpack it first.",
    b"PAR1\x15": "is a Parquet file. Pass pandas.read_parquet(...) as the data, or save as JSONL.",
    b"%PDF-": "is a PDF document. Save its data as JSONL, CSV or xlsx.",
}
_JSON_SUFFIXES = (".json", ".jsonl", ".ndjson")
# A CSV header may also start with a bracket, as in "[id],query" or "{name},query".
_JSON_START = re.compile(r"""[\s\ufeff]*(\{\s*(["'}]|\w+\s*:|\Z)|\[\s*([\[\]{"]|\Z))""")
_JSON_LINE = re.compile(r'^\s{0,80}\{\s{0,80}"', re.MULTILINE)
_MARKUP_START = re.compile(r"\s*<(\?xml|!doctype|html|table)", re.IGNORECASE)


def label_of(source: Source) -> str:
    """What messages call the source."""
    if not isinstance(source, str | os.PathLike):
        return "the data"
    name = os.fspath(source)
    return "standard input" if name == _STANDARD_INPUT else name


def read_rows(source: Source) -> Generator[Fields, None, None]:
    """The rows of any source, as strict JSON values. Close it if you stop early."""
    if isinstance(source, str | os.PathLike):
        yield from _file_rows(os.fspath(source), label_of(source))
    else:
        yield from object_rows(source, label_of(source))


def read_text(path: str | os.PathLike[str]) -> str:
    """The text of a small file, in any encoding that data files may have."""
    label = os.fspath(path)
    pieces, size = [], 0
    with closing(_chunks(label, label)) as chunks:
        for piece in decode(chunks, label):
            pieces.append(piece)
            size += len(piece)
            if size > limits.MAX_ROW_SIZE:
                megabytes = limits.MAX_ROW_SIZE // 2**20
                raise InputError(f"{label} is over {megabytes} MB. Is it the right file?")
    return "".join(pieces)


def _file_rows(name: str, label: str) -> Iterator[Fields]:
    name, sheet = _split_sheet(name)
    with closing(_chunks(name, label)) as rest:
        first = next(rest, b"")
        chunks = chain([first], rest)
        if first.startswith(workbook.SIGNATURES):
            yield from workbook.workbook_rows(chunks, label, sheet)
            return
        for signature, problem in _UNREAD_FORMATS.items():
            if first.startswith(signature):
                raise InputError(f"{label} {problem}")
        yield from _text_rows(decode(chunks, label), Path(name).suffix.lower(), label)


def _text_rows(pieces: Iterator[str], suffix: str, label: str) -> Iterator[Fields]:
    head = ""  # enough text to tell the format by
    while len(head) < _CHUNK_SIZE // 4 and (piece := next(pieces, "")):
        head += piece
    if _MARKUP_START.match(head):
        raise InputError(f"{label} holds HTML or XML. Save its data as JSONL, CSV or xlsx.")
    if head.lstrip().startswith("```"):
        raise InputError(f"{label} is wrapped in a Markdown code fence. Remove the ``` lines.")
    if _is_json(head, suffix):
        return json_rows(chain([head], pieces), label)
    return delimited_rows(head, pieces, label, default="\t" if suffix == ".tsv" else ",")


def _is_json(head: str, suffix: str) -> bool:
    if _JSON_START.match(head):
        return True
    if suffix not in _JSON_SUFFIXES:
        return False
    # The name is overruled only by what looks like the top of a table.
    top = "\n".join(head.lstrip().split("\n", 3)[:3])
    is_table = re.search("[,;\t|]|^sep=", re.sub(r'"[^"]*"', "", top))
    return not is_table or top.startswith(("{", "[")) or bool(_JSON_LINE.search(head))


def _split_sheet(name: str) -> tuple[str, str | None]:
    """The file and the sheet in "book.xlsx#Sheet"."""
    found = re.fullmatch(r"(.+\.(?:xls[xmb]?|ods))#([^/\\]+)", name, re.IGNORECASE)
    return (found[1], found[2]) if found and not Path(name).exists() else (name, None)


def _chunks(name: str, label: str) -> Generator[bytes, None, None]:
    try:
        if name == _STANDARD_INPUT:
            yield from iter(lambda: sys.stdin.buffer.read(_CHUNK_SIZE), b"")
            return
        path = Path(os.path.expanduser(name))  # noqa: PTH111 (pathlib raises on "~$book.xlsx")
        if path.is_dir():
            raise InputError(f"{label or repr(label)} is a folder. Name a file in it.")
        if "\0" in name or not path.exists():
            raise InputError(f"{label} does not exist.{_suggestion(path)}")
        with path.open("rb") as file:
            yield from iter(lambda: file.read(_CHUNK_SIZE), b"")
    except OSError as error:
        raise InputError(
            f"{label[:200]} cannot be read: {error.strerror or error}. Check its path and "
            "permissions, and close it in any program that locks it."
        ) from None


def _suggestion(path: Path) -> str:
    with suppress(OSError, ValueError):
        if hint := did_you_mean(path.name, (other.name for other in path.parent.iterdir())):
            return hint
    return "" if path.is_absolute() else f" The path is relative to {Path.cwd()}."
