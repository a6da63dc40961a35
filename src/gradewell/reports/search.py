"""Finding rows by their words: in the data, the target's output, the reasons and the errors."""

import unicodedata
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from gradewell.core.values import whole_text
from gradewell.reports.metric_columns import Mask
from gradewell.reports.report import Report
from gradewell.store.results import StoredRow

_BLOCK_ROWS = 5000
_MOST_WORDS = 20
_BETWEEN_ROWS = b"\xff"  # which UTF-8 never holds


def rows_holding(report: Report, words: str) -> Mask:
    """Those that have each of the words somewhere, in any case. The first search keeps the text."""
    wanted = list(dict.fromkeys(_folded(whole_text(words)).split()))[:_MOST_WORDS]
    found = np.zeros(report.run.spec.data.rows, bool)
    for start in range(0, found.size, _BLOCK_ROWS):
        make = partial(_block, report, start)
        texts = report.store.derived.kept(report.run, f"words/{start}", make).split(_BETWEEN_ROWS)
        matches = list(range(len(texts)))
        for word in wanted:
            matches = [index for index in matches if word in texts[index]]
        found[start:][matches] = True
    return found


def _folded(text: str) -> bytes:
    return unicodedata.normalize("NFC", text.casefold()).encode()


def _block(report: Report, start: int) -> bytes:
    rows = report.store.results.rows(report.run, start, start + _BLOCK_ROWS, only_worded=True)
    return _BETWEEN_ROWS.join(_folded("\n".join(_texts(row))) for row in rows)


def _texts(row: StoredRow) -> Iterator[str]:
    yield from _leaves(row.fields)
    for outcomes in row.outcomes:
        for outcome in outcomes.values():
            yield from _leaves(outcome.output)
            if failure := outcome.first_failure:
                yield str(failure)
            for score in outcome.scores:
                yield from (each.reason for each in (score, *(score.turns or ())) if each.reason)


def _leaves(value: Any) -> Iterator[str]:
    waiting = [value]
    while waiting:
        value = waiting.pop()
        if isinstance(value, dict | list):
            waiting += value.values() if isinstance(value, dict) else value
        elif value is not None and not (text := str(value)).startswith("data:image/"):
            yield text
