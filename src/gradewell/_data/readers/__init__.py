"""Readers that turn files, as people save them, and Python objects into rows."""

import os
from collections.abc import Generator, Iterable
from typing import Any

from gradewell._core.values import Fields
from gradewell._data.readers.files import STANDARD_INPUT, file_rows, read_text
from gradewell._data.readers.objects import object_rows

__all__ = ["Source", "label_of", "read_rows", "read_text"]

Source = str | os.PathLike[str] | Iterable[Any]  # a path, mappings or a DataFrame


def label_of(source: Source) -> str:
    """What messages call the source."""
    if not isinstance(source, str | os.PathLike):
        return "the data"
    name = os.fspath(source)
    return "standard input" if name == STANDARD_INPUT else name


def read_rows(source: Source) -> Generator[Fields, None, None]:
    """The rows of any source, as strict JSON values. Close it if you stop early."""
    if isinstance(source, str | os.PathLike):
        yield from file_rows(os.fspath(source), label_of(source))
    else:
        yield from object_rows(source, label_of(source))
