"""Rows from traces, and the traces in OTLP JSON: one export request, or one on each line."""

import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, groupby

import msgspec

from gradewell._core.errors import InputError
from gradewell._core.values import Fields
from gradewell._data.readers.reading import Reading
from gradewell._data.traces import otlp
from gradewell._data.traces.rows import conversation_of, row_of
from gradewell._data.traces.span import Span

# A Collector may write its logs and metrics to the same file.
_EXPORTS = ("resourceSpans", "resourceLogs", "resourceMetrics", "resource_spans")
_BY_TRACE = """
    SELECT trace, span FROM spans
    JOIN (SELECT trace, min(start) AS began FROM spans GROUP BY trace) USING (trace)
    ORDER BY began, trace
"""
_BY_SESSION = "SELECT min(rowid) OVER (PARTITION BY session) AS at, row FROM turns ORDER BY at"

_decode = msgspec.json.Decoder(Span).decode


@dataclass(frozen=True)
class Received:
    """A source of rows: traces that are put together already, each as its spans."""

    traces: Iterable[Iterable[Span]]
    by_session: bool = False

    def rows(self, reading: Reading) -> Iterator[Fields]:
        rows = trace_rows(self.traces, reading)
        return _conversations(rows) if self.by_session else rows


def _conversations(rows: Iterable[Fields]) -> Iterator[Fields]:
    """In the order of their first rows. They are grouped on disk, so that memory stays flat."""
    encode = msgspec.json.encode
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE turns (session BLOB, row BLOB)")
        keyed = ((encode(row.get("session_id", [row["id"]])), encode(row)) for row in rows)
        spool.executemany("INSERT INTO turns VALUES (?, ?)", keyed)
        for _, turns in groupby(spool.execute(_BY_SESSION), lambda each: each[0]):
            yield conversation_of(msgspec.json.decode(row) for _, row in turns)


def trace_rows(traces: Iterable[Iterable[Span]], reading: Reading) -> Iterator[Fields]:
    """A row for each trace. Those that give none are counted."""
    for row in map(row_of, traces):
        if row is None:
            reading.other_traces += 1
        else:
            yield row


def is_export(document: Fields) -> bool:
    return len(document) == 1 and next(iter(document)) in _EXPORTS


def with_traces_read(rows: Iterator[Fields], label: str, reading: Reading) -> Iterator[Fields]:
    """The rows as they are, or if they are export requests, their traces' rows by time."""
    if (first := next(rows, None)) is None:
        return iter(())
    rows = chain([first], rows)
    return trace_rows(_traces(rows, label, reading), reading) if is_export(first) else rows


def _traces(exports: Iterator[Fields], label: str, reading: Reading) -> Iterator[list[Span]]:
    """A trace's spans may lie anywhere in any of the files, so they are sorted on disk."""
    with closing(sqlite3.connect("", check_same_thread=False)) as spool:
        spool.execute("CREATE TABLE spans (trace TEXT, start REAL, span BLOB)")
        for number, export in enumerate(exports, 1):
            spans = _spans(export, f"{label}, batch {number}", reading)
            found = ((s.trace_id, float(s.start_ns), msgspec.json.encode(s)) for s in spans)
            spool.executemany("INSERT INTO spans VALUES (?, ?, ?)", found)
        for _, of_trace in groupby(spool.execute(_BY_TRACE), lambda each: each[0]):
            yield [_decode(span) for _, span in of_trace]


def _spans(export: Fields, place: str, reading: Reading) -> list[Span]:
    try:
        batch = otlp.from_document(export)
    except otlp.UndecodableError as error:
        batch = otlp.Batch(problem=str(error))
    if export and export.keys().isdisjoint(_EXPORTS):
        batch.problem = "This is a row among traces. Keep rows and traces in separate runs."
    if batch.problem:
        reading.bad_row(InputError(f"{place}: {batch.problem}"))
    return batch.spans
