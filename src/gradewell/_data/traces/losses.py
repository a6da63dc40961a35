"""Why a trace cannot be scored: its content is hidden, cut or dropped, or the app failed."""

from collections.abc import Iterator
from typing import Any

import msgspec

from gradewell._core.scores import Failure
from gradewell._core.values import Fields, one_line
from gradewell._data.traces.step import REDACTED, Step, error_of, is_cut_json
from gradewell._data.traces.tree import Tree
from gradewell._data.traces.turn import TracedTurn

TRACE_ERROR = "trace_error"  # the column that says so, which fails every evaluator on its row

_APP_FAILED = "the app failed: "
_NO_ROOT = (
    "the trace's root span has not arrived, so its answer may be still to come. Run again later. "
    "If it never comes, have the app flush its spans before it exits, and filter none out"
)
_DROPPED = (
    "the app dropped part of a span, which keeps 128 {0}s by default. "
    "Raise OTEL_SPAN_{1}_COUNT_LIMIT in the app"
)
_CUT = (
    "the trace's content is cut short. Raise or unset OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT and "
    "OTEL_SPAN_ATTRIBUTE_VALUE_LENGTH_LIMIT in the app"
)


def failure_in(row: Fields, *, is_asked_anew: bool) -> Failure | None:
    """A target that answers the row anew needs only its query."""
    prefix = "" if TRACE_ERROR in row else "inputs."  # as in an export
    problem = row.get(prefix + TRACE_ERROR)
    if not problem or not isinstance(problem, str) or (is_asked_anew and row.get(f"{prefix}query")):
        return None
    is_apps = problem.startswith(_APP_FAILED) and not is_asked_anew
    return Failure("target" if is_apps else "input", problem)


def app_error(tree: Tree, turn: TracedTurn | None) -> str | None:
    """A call that failed is no error of the app's if it answered all the same."""
    error = error_of(tree.root)
    if turn and not turn.words:
        error = turn.answering.error or error
    return error and _APP_FAILED + one_line(error)


def loss_in_query(tree: Tree, turn: TracedTurn) -> str | None:
    if loss := _loss_in(turn.asking):
        return loss
    if not turn.asking.inputs:
        return _hidden(turn.asking)
    asked = [each.parts for each in (*turn.history, turn.query) if each]
    return _loss_in_texts(asked, tree, turn.asking)


def loss_in_answer(tree: Tree, turn: TracedTurn) -> str | None:
    last, retrievals = turn.answering, turn.retrievals
    if loss := next(filter(None, map(_loss_in, (last, *retrievals, *turn.tool_steps))), None):
        return loss
    if any(step.span.dropped_events for step in retrievals):
        return _DROPPED.format("event", "EVENT")
    hidden = [step for step in turn.tool_steps if step.given is None and step.returned is None]
    if not last.inputs or not (last.outputs or turn.words):
        hidden.append(last)
    if hidden:
        return _hidden(hidden[0])
    content = [turn.entries, turn.documents, turn.tools]
    return _loss_in_texts(content, tree, last) or (None if tree.has_root else _NO_ROOT)


def _hidden(step: Step) -> str:
    return f"the trace's content is hidden. {step.switch}"


def _loss_in(step: Step) -> str | None:
    if step.span.dropped_attributes:
        return _DROPPED.format("attribute", "ATTRIBUTE")
    return _CUT if step.is_cut else None


def _loss_in_texts(content: Any, tree: Tree, step: Step) -> str | None:
    texts = list(_texts(msgspec.to_builtins(content)))
    if REDACTED in texts:
        redacting = (s for s in tree.steps if REDACTED in s.span.attributes.values())
        return _hidden(next(redacting, step))
    return _CUT if _length_limit(tree) in set(map(len, texts)) else None


def _length_limit(tree: Tree) -> int | None:
    """Nothing marks a value that was cut, but it is as long as any in its trace.

    That length is a limit if JSON breaks off at it, or if it is round and a text ends mid-sentence.
    """
    spans = [step.span for step in tree.steps]
    texts = list(_texts([(s.attributes, [e.attributes for e in s.events]) for s in spans]))
    most = max(map(len, texts), default=0)
    is_round = most >= 128 and (most % 100 == 0 or most.bit_count() in (1, most.bit_length()))
    longest = (text for text in texts if len(text) == most)
    is_limit = any(_breaks_off(t) or (is_round and t[-1] not in '.!?。"]})`\n') for t in longest)
    return most if is_limit else None


def _breaks_off(text: str) -> bool:
    """JSON that is sound as far as it goes. A user or a model may well write JSON that is not."""
    if is_cut_json(text):
        try:
            msgspec.json.decode(text.rstrip("+-.eE"), type=msgspec.Raw)  # less half a number
        except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
            return "truncated" in str(error)
    return False


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _texts(each)
