"""Monitors: each period's new traces become a queued run."""

import logging
import math
import threading
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from msgspec import Struct

from gradewell._api.running import planned
from gradewell._core.errors import InputError, NoRowsError, blaming, describe_error
from gradewell._core.settings import FILE_NAME, Settings, read_fields, refuse_unknown
from gradewell._data.readers import Source
from gradewell._data.readers.reading import Reading
from gradewell._data.readers.traces import Received
from gradewell._data.where import Where
from gradewell._engine.definition import Definition, jobs_of
from gradewell._engine.job import Job
from gradewell._engine.traces import Selection, received, seconds_in, shown_time
from gradewell._store import Store
from gradewell._store.monitors import OvertakenError

_TAG = "monitor"
_MOST_CAUGHT_UP = 24  # periods that have traces
_USUAL_WAIT = 60  # seconds, unless the period is shorter
_LONGEST_PERIOD = 366 * 86_400
_SECONDS_BETWEEN_LOOKS = 0.2
_SECONDS_AFTER_A_FAULT = 10.0

_RUN_FIELDS = (
    *("evaluators", "criteria", "judge", "judge_url", "judge_key_env", "map", "where", "sample"),
    *("cluster_by", "gates", "max_cost", "token_budget", "concurrency", "timeout", "cache", "tags"),
)

_STAND_IN: dict[str, Any] = {
    **dict.fromkeys(("id", "query", "response", "time", "service", "model", "session_id"), "A"),
    **dict.fromkeys(("latency_seconds", "input_tokens", "output_tokens"), 1),
    "history": [{"role": "system", "content": "A"}],
    "context": ["A passage."],
    "retrieved_ids": ["a"],
    "tool_definitions": [{"name": "a", "description": "A tool.", "parameters": {}}],
    "trace_error": None,
}

_log = logging.getLogger("gradewell.monitor")


class _Schedule(Struct, frozen=True):
    service: str
    every: str
    wait: str | None = None


@dataclass(frozen=True)
class Monitor:
    """Its periods are multiples of `every` seconds since 1970, so all workers agree on them."""

    name: str
    service: str
    every: int
    wait: int  # seconds after a period's end, for the remaining spans of its traces
    definition: Definition
    folder: Path

    def start_of(self, moment: float) -> int:
        """The start of the period that has this moment."""
        return math.floor(moment / self.every) * self.every

    def job(self, store: Store) -> Job:
        """It has no data yet."""
        [job] = jobs_of(self.definition, self.folder, store=store)
        return replace(
            job,
            stored=None,
            data_label=str(Selection(self.service).reference),
            name=self.name,
            tags=job.tags | {_TAG: self.name},
            suggest_mapping=lambda key, column: f'map = {{{key} = "{column}"}}',
        )


def start_monitors(settings: Settings, store: Store, now: float | None = None) -> list[Monitor]:
    """Check the monitors of gradewell.toml. A new one begins with the period that is under way."""
    monitors = []
    for name, fields in settings.monitors.items():
        with blaming(f"{FILE_NAME}: monitors.{name}"):
            monitors.append(_read(name, fields, settings.folder))
            _check(monitors[-1], store)
    for each in monitors:
        store.monitors.watched_until(each.name, each.start_of(now or time.time()))
    return monitors


def _read(name: str, fields: Mapping[str, Any], folder: Path) -> Monitor:
    own = _Schedule.__struct_fields__
    refuse_unknown(fields, (*own, *_RUN_FIELDS), "It")
    schedule = read_fields({key: fields[key] for key in fields if key in own}, _Schedule, "It")
    rest = {key: fields[key] for key in fields if key not in own}
    every = seconds_in(schedule.every)
    if not every or every > _LONGEST_PERIOD:
        raise InputError(f'every must be from "1s" to "366d", as in "1h", not "{schedule.every}".')
    wait = min(every, _USUAL_WAIT) if schedule.wait is None else seconds_in(schedule.wait)
    if wait is None:
        raise InputError(f'wait must be a duration such as "30s", not "{schedule.wait}".')
    if not name.strip() or not schedule.service.strip():
        raise InputError("Neither its name nor its service may be blank.")
    definition = read_fields(rest | {"data": "-"}, Definition, "It")
    return Monitor(name, schedule.service, every, wait, definition, folder)


def _check(monitor: Monitor, store: Store) -> None:
    """Plan its run on a row with every column that a trace can give."""
    job = monitor.job(store)
    if not job.evaluators:
        raise InputError('It has no evaluator. Add some, as in evaluators = ["relevance"].')
    spenders = [name for name, step in job.evaluators.items() if step.connections]
    if spenders and not (job.limits.max_cost or job.limits.token_budget):
        raise InputError(
            f"{spenders[0]} calls a model, so each period needs a cap. "
            "Add max_cost or token_budget."
        )
    Where.parse(job.where).require_columns(lambda: [_STAND_IN], "A trace's row")
    with planned([replace(job, data=[_STAND_IN], where=[])], store) as (plan,):
        if unnamed := [step.name for step in plan.spec.steps if not step.definition]:
            raise InputError(
                f"{unnamed[0]} cannot be queued, since that would store a secret. "
                "Give keys by the names of their variables, as api_key_env does."
            )


def keep_watch(monitors: Sequence[Monitor], store: Store, ended: threading.Event) -> None:
    next_looks = dict.fromkeys((each.name for each in monitors), 0.0)
    while monitors and not ended.is_set():
        for monitor in monitors:
            if (now := time.time()) < next_looks[monitor.name]:
                continue
            try:
                next_looks[monitor.name] = catch_up(monitor, store, now)
            except Exception as error:  # its period is still due
                _log.warning("Monitor %s will try again. %s", monitor.name, describe_error(error))
                next_looks[monitor.name] = time.time() + _SECONDS_AFTER_A_FAULT
        ended.wait(_SECONDS_BETWEEN_LOOKS)


def catch_up(monitor: Monitor, store: Store, now: float) -> float:
    """Queue the runs of the periods that are over. Returns when the next will be."""
    over = monitor.start_of(now - monitor.wait)
    while (done := store.monitors.watched_until(monitor.name, monitor.start_of(now))) < over:
        try:
            _advance(monitor, store, done, over)
        except OvertakenError:
            continue
    return over + monitor.every + monitor.wait


def _advance(monitor: Monitor, store: Store, done: int, over: int) -> None:
    """Deal with the first period that has traces, of the last few that have any."""
    start = end = over
    for _ in range(_MOST_CAUGHT_UP):
        if (last := store.monitors.last_due(monitor.service, done, start)) is None:
            break
        # `done` is inside a period if `every` has changed.
        start, end = max(monitor.start_of(last), done), monitor.start_of(last) + monitor.every
    advance = partial(store.monitors.advance, monitor.name, done, end)
    if start == over:
        return advance()
    period = f"from {shown_time(start)} to {shown_time(end)}"
    left_out = ""
    if count := sum(1 for _ in store.monitors.due(monitor.service, done, start)):
        left_out = (
            f" Traces left out: {count:,}, received from {shown_time(done)} to "
            f"{shown_time(start)}, since only the last {_MOST_CAUGHT_UP} periods are caught up."
        )
    job, description = monitor.job(store), f"Received {period}.{left_out}"

    def traces() -> Received:
        return received(store, store.monitors.due(monitor.service, start, end))

    def queue(data: Source) -> None:
        with planned([replace(job, data=data)], store) as (plan,):
            rows = store.datasets.add(plan.dataset)
            store.runs.create(plan.spec, rows, None, job.name, description, job.tags, also=advance)

    try:
        try:
            queue(traces())
        except NoRowsError:
            raise
        except InputError as error:
            # With the column there but empty, each row fails as it would among rows that have it.
            _log.warning("Monitor %s, on the traces %s: %s", monitor.name, period, error)
            queue(dict.fromkeys(_STAND_IN) | row for row in traces().rows(Reading()))
    except InputError as error:  # these traces cannot be scored, and must not hold up later ones
        advance()
        level = logging.INFO if isinstance(error, NoRowsError) else logging.WARNING
        _log.log(level, "Monitor %s has no run for the traces %s. %s", monitor.name, period, error)
    if left_out:
        _log.warning("Monitor %s was behind.%s", monitor.name, left_out)
    return None
