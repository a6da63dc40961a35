"""A run's rows, as output items. An item's id holds its position, so any page is as quick."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from gradewell._core.errors import NotFoundError, RowError
from gradewell._core.scores import Failure, Outcome, Score, Usage
from gradewell._core.spec import TARGET, StepSpec
from gradewell._core.values import Fields, as_text
from gradewell._data.namespaces import TEXT, TOOLS, item_of, sample_of
from gradewell._data.paths import MISSING, look_up
from gradewell._server.evals.data_sources import bare_item
from gradewell._server.evals.tallies import ERROR, FAIL, PASS, PENDING, verdict_of
from gradewell._store import Store
from gradewell._store.evals import Cursor, EvalRun
from gradewell._targets.model import RowMessages

STATUSES = {PASS: "pass", FAIL: "fail", ERROR: "error"}


def position_of(linked: EvalRun, item_id: str) -> int:
    found = re.fullmatch(rf"outputitem_{linked.run.id}_([0-9]{{1,9}})", item_id)
    if not found:
        raise no_item(linked, item_id)
    return int(found[1])


def no_item(linked: EvalRun, item_id: str) -> NotFoundError:
    return NotFoundError(f'The run "{linked.id}" has no output item "{item_id}".')


def positions(
    linked: EvalRun, verdicts: bytes, cursor: Cursor, status: str | None
) -> Iterator[int]:
    """Of the finished rows with that status, from the cursor on."""
    wanted = {verdict for verdict, name in STATUSES.items() if status in (None, name)}
    marks = verdicts.translate(bytes(verdict in wanted for verdict in range(256)))
    start = len(marks) if cursor.descending else -1
    at = position_of(linked, cursor.after) if cursor.after else start
    while (at := marks.rfind(1, 0, at) if cursor.descending else marks.find(1, at + 1)) >= 0:
        yield at


class OutputItems:
    def __init__(self, store: Store, linked: EvalRun) -> None:
        self._store = store
        self._linked = linked
        spec = linked.run.spec
        given = store.evals.find(linked.eval_id).criteria
        self._types = {each["id"]: each["type"] for each in given}
        self._target = spec.target.config if spec.target else {}
        self._messages = RowMessages(self._target["messages"]) if spec.target else None

    def at(self, positions: list[int]) -> list[Fields]:
        """Of those that are finished."""
        rows = self._store.results.rows(self._linked.run, positions)
        return [
            self._item(row.position, row.fields, row.outcomes[0])
            for row in rows
            if row.outcomes[0].keys() >= self._types.keys()
        ]

    def _item(self, position: int, row: Fields, outcomes: dict[str, Outcome]) -> Fields:
        run = self._linked.run
        results, worst = [], PENDING
        for step in run.spec.evaluators:
            score = _telling(step, outcomes[step.name])
            results.append(_result(step, self._types[step.name], outcomes[step.name], score))
            worst = max(worst, verdict_of(score))
        answer = outcomes.get(TARGET)
        return {
            "id": f"outputitem_{run.id}_{position}",
            "object": "eval.run.output_item",
            "eval_id": self._linked.eval_id,
            "run_id": self._linked.id,
            "created_at": int(run.created_at),
            "status": STATUSES[worst],
            "datasource_item_id": position,
            "datasource_item": bare_item(row),
            "results": results,
            "sample": self._generated(row, answer) if answer else _given(row.get("sample")),
        }

    def _generated(self, row: Fields, answer: Outcome) -> Fields:
        sample = _given(answer.output)
        with suppress(RowError):  # the sample's error then says why there are none
            messages = self._messages.render({"item": item_of(row)}) if self._messages else []
            sample["input"] = [m | {"content": as_text(m["content"] or "")} for m in messages]
        parameters = self._target.get("parameters", {})
        return sample | {
            "model": self._target["model"]["model"],
            "usage": tokens(answer.usage or Usage()),
            "error": _error(answer.failure),
            **{
                name: parameters[name]
                for name in ("temperature", "top_p", "seed")
                if name in parameters
            },
            "max_completion_tokens": parameters.get("max_tokens", 0),
        }


def _given(given: Any) -> Fields:
    """The clients' types want every field, so one that nobody set is empty or zero."""
    sample = sample_of(given, {})
    calls = {"tool_calls": sample[TOOLS]} if sample.get(TOOLS) else {}
    reply = {"role": "assistant", "content": sample.get(TEXT, ""), **calls}
    reasons = (look_up(sample, path) for path in ("finish_reason", "choices[0].finish_reason"))
    return {
        "input": [],
        "output": [reply] if TEXT in sample or calls else [],
        "finish_reason": as_text(next((r for r in reasons if r and r is not MISSING), "")),
        "model": as_text(sample.get("model") or ""),
        "usage": tokens(Usage()),
        "error": None,
        "temperature": 0.0,
        "top_p": 0.0,
        "seed": 0,
        "max_completion_tokens": 0,
    }


def _result(step: StepSpec, kind: str, outcome: Outcome, score: Score) -> Fields:
    """The same keys whatever happened, since some clients fill their columns by position."""
    verdict = verdict_of(score)
    failure = score.failure or outcome.failure
    details = dict(score.details or {})
    if len(outcome.scores) > 1:
        details["scores"] = {each.metric: each.value for each in outcome.scores}
    unscored = "skipped" if score.status == "skipped" else "error"
    return {
        "name": step.name,
        "type": kind,
        "metric": score.metric,
        "status": unscored if verdict == ERROR else "completed",
        "score": None if verdict == ERROR else score.deciding_value,
        "passed": verdict == PASS,
        "label": None if verdict == ERROR else STATUSES[verdict],
        "threshold": next((m.threshold for m in step.metrics if m.name == score.metric), None),
        "reason": str(failure) if failure else score.reason,
        "error": _error(failure),
        "sample": details.pop("sample", None),
        "details": details or None,
    }


def _telling(step: StepSpec, outcome: Outcome) -> Score:
    """Of several scores, as content_safety gives, the first with the worst verdict."""
    deciding = {metric.name for metric in step.metrics if metric.decides}
    scores = (score for score in outcome.scores if score.metric in deciding)
    return max(scores, key=verdict_of, default=Score(step.metrics[0].name, "error"))


def _error(failure: Failure | None) -> Fields | None:
    return None if failure is None else {"code": failure.kind, "message": failure.message}


def tokens(usage: Usage) -> Fields:
    return {
        "prompt_tokens": usage.prompt_tokens,
        "completion_tokens": usage.completion_tokens,
        "total_tokens": usage.total_tokens,
        "cached_tokens": 0,  # the provider's own prompt cache, which is not tracked
    }
