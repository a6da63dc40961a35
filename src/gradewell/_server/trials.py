"""Scoring one row while a caller waits: a grader's `run`, and "Try it" in the evaluator editor."""

from collections.abc import Callable
from typing import TypeVar

from gradewell._core.errors import InputError
from gradewell._core.values import Fields, compact_json
from gradewell._evaluators.base import Evaluator
from gradewell._server.children import Task
from gradewell._server.context import Context

T = TypeVar("T")

_MOST_CHARACTERS = 1_000_000
_MOST_SECONDS = 120  # as for a Python grader


def tried(server: Context, evaluator: Evaluator, row: Fields, score: Callable[[Context], T]) -> T:
    """Call `score`, in a child process if the evaluator computes.

    One that only waits, for a model or for a Python grader's own process, needs no child.
    """
    kind = (evaluator.fixed_output or {}).get("type")
    if kind != "multi" and (evaluator.connections or evaluator.runs_user_code):
        return score(server)
    if len(compact_json(row)) > _MOST_CHARACTERS:
        raise InputError(
            f"A row that is scored at once may have {_MOST_CHARACTERS:,} characters at most. "
            "Score a longer one in a run."
        )
    result: T = server.children.do("Scoring the row", Task(server.bound(score), _MOST_SECONDS))
    return result
