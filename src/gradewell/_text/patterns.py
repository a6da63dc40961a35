"""Users' regular expressions, with bounds on their size and their time."""

import re
from functools import lru_cache

import regex

from gradewell._core.errors import InputError, RowError
from gradewell._core.values import one_line

SECONDS = 1.0  # of processor time, for one search
_MOST_PARTS = 50_000
_PART = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*+\]?|\{(\d++)(,?)\d*+\}|.", re.DOTALL)


@lru_cache(maxsize=128)
def compiled(pattern: str) -> regex.Pattern[str]:
    shown = f'The pattern "{one_line(pattern, 80)}"'
    if len(pattern) > _MOST_PARTS or _is_too_large(pattern):
        raise InputError(f"{shown} has over {_MOST_PARTS:,} parts, with its repeats. Use fewer.")
    try:
        return regex.compile(pattern, cache_pattern=False)
    except (regex.error, ValueError, KeyError, RecursionError) as error:
        raise InputError(f"{shown} is no regular expression: {error}.") from None


def is_found(pattern: str, text: str) -> bool:
    """Whether it matches anywhere. Running out of time says neither, so it is the row's error."""
    try:
        return compiled(pattern).search(text, timeout=SECONDS) is not None
    except TimeoutError:
        problem = f'the pattern "{one_line(pattern, 80)}" took over {SECONDS:g} s'
        raise RowError("timeout", f"{problem}. Avoid a repeat inside a repeat") from None


def _is_too_large(pattern: str) -> bool:
    """Compiling has no time limit, and writes out each repeat that is required."""
    starts: list[int] = []  # the size at which each open group began
    size = last = 0
    for part in _PART.finditer(pattern):
        if part[0] == "(":
            starts.append(size)
        elif part[0] == ")" and starts:
            last = size - starts.pop()
        elif part[0] == "+" or part[1]:
            more = last * (int(part[1][:10]) - (not part[2]) if part[1] else 1)
            size += max(more, 0)
        else:
            size, last = size + 1, 1
        if size > _MOST_PARTS:
            return True
    return False
