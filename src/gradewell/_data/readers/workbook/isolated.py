"""Reading a workbook in a child process, within limits that follow from the file's size.

A file of a few kilobytes can ask a parser for gigabytes: by a long text that many cells share, a
cell in the far corner, or a row that says it repeats. No check foresees every way, and a parser
that runs out of memory aborts its process.
"""

import io
import os
import sys
import threading
import zipfile
from collections.abc import Iterator
from concurrent.futures import wait
from contextlib import closing, contextmanager, suppress
from itertools import islice
from typing import Any, NamedTuple

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.processes import Worker, WorkerDiedError, limit_memory
from gradewell._data.readers.table import Record
from gradewell._data.readers.workbook.sheet import Sheet, records

_MB = 2**20
_HEAD_RECORDS = 30
_turns = threading.Semaphore(2)  # so that many uploads at once cannot fill the memory either


class Limits(NamedTuple):
    content: int  # bytes: of the unpacked archive, and of a sheet's text
    memory: int
    seconds: int  # of processor time, so that a busy machine refuses nothing

    @classmethod
    def for_size(cls, size: int) -> "Limits":
        content = min(150 * _MB + 25 * size, 1024 * _MB)
        return cls(content, 2 * content, min(10 + 10 * size // _MB, 300))

    def refusal(self, label: str) -> InputError:
        return InputError(
            f"{label} is past the limit for a workbook of its size: {self.content // _MB} MB "
            f"unpacked or as text, {self.memory // _MB} MB of memory and {self.seconds} s to read. "
            "Delete cells far from the table and long texts that repeat, or save it as CSV."
        )


class Workbook:
    """An open workbook. Each method waits for the child, and holds it to the limits."""

    def __init__(self, worker: Worker[tuple[str, Any], Any], label: str, limits: Limits) -> None:
        self._worker, self._label, self._limits = worker, label, limits
        self.sheets: dict[str, bool] = {}  # whether each is hidden, by name

    def head(self, sheet: str) -> list[Record]:
        return list(self._ask("head", sheet))

    def lines(self, sheet: str) -> Iterator[bytes]:
        """The sheet's records as lines of JSON, many at a time."""
        self._ask("start", sheet)
        return iter(lambda: self._ask("more", _MB), b"")

    def _ask(self, method: str, argument: object) -> Any:
        reply = self._worker.submit((method, argument))
        while not wait([reply], timeout=0.05).done:
            if self._is_past_limits():
                raise self._limits.refusal(self._label)
        if isinstance(reply.exception(), WorkerDiedError):
            raise self._limits.refusal(self._label)
        if isinstance(result := reply.result(), InputError):
            raise result
        return result

    def _is_past_limits(self) -> bool:
        import psutil

        with suppress(psutil.Error):
            child = psutil.Process(self._worker.pid)
            family = [child, *child.children()]  # on Windows, a launcher starts Python
            return any(
                each.memory_info().rss > self._limits.memory
                or sum(each.cpu_times()[:2]) > self._limits.seconds
                for each in family
            )
        return False


@contextmanager
def opened(content: bytes, label: str) -> Iterator[Workbook]:
    limits = Limits.for_size(len(content))
    with _turns, closing(Worker(_Child(label, limits))) as worker:
        book = Workbook(worker, label, limits)
        book.sheets = book._ask("open", content)
        yield book


class _Child:
    """What the child process does. A request names one of its methods."""

    def __init__(self, label: str, limits: Limits) -> None:
        self._label, self._limits = label, limits
        self._sheets: dict[str, Sheet] = {}
        self._place = label
        self._records: Iterator[Record] = iter(())
        self._size = 0

    def __call__(self, request: tuple[str, Any]) -> Any:
        try:
            return getattr(self, request[0])(request[1])
        except MemoryError:
            return self._limits.refusal(self._label)
        except InputError as error:
            return InputError(f"{self._place}: {error}")
        except BaseException as error:  # a damaged file makes parsers raise anything, or panic
            cause = str(error)[:200] or "it is damaged"
            if cause.startswith("Cell limit exceeded"):  # calamine's own
                return self._limits.refusal(self._label)
            return InputError(
                f"{self._label} cannot be read as a workbook ({cause}). Unpack an "
                "archive or remove a password, and save the data as xlsx, CSV or JSONL."
            )

    def open(self, content: bytes) -> dict[str, bool]:
        from gradewell._data.readers.workbook import ods, xls, xlsx

        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stderr.fileno())  # a panic prints itself
        limit_memory(self._limits.memory)
        if content.startswith(b"PK"):
            archive = zipfile.ZipFile(io.BytesIO(content))
            if sum(member.file_size for member in archive.infolist()) > self._limits.content:
                raise MemoryError
            is_ods = "content.xml" in archive.namelist()
            sheets = ods.sheets(archive) if is_ods else xlsx.sheets(content, archive)
        else:
            sheets = xls.sheets(content)
        self._sheets = {sheet.name: sheet for sheet in sheets}
        return {sheet.name: sheet.is_hidden for sheet in sheets}

    def start(self, sheet: str) -> None:
        self._place = f'{self._label}, sheet "{sheet}"'
        self._records = iter(())  # frees the sheet before this one
        self._records = records(self._sheets[sheet].grid())

    def head(self, sheet: str) -> list[Record]:
        """The start of a sheet, with long cells cut short."""
        self.start(sheet)
        first = islice(self._records, _HEAD_RECORDS)
        return [(number, [cell[:200] for cell in cells[:1000]]) for number, cells in first]

    def more(self, size: int) -> bytearray:
        lines = bytearray()
        while len(lines) < size and (record := next(self._records, None)):
            lines += msgspec.json.encode(record) + b"\n"
        self._size += len(lines)
        if self._size > self._limits.content:
            raise MemoryError
        return lines
