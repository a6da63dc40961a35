"""Runs in a list: a line for each, and one measure's trend over them."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import PurePath
from typing import NamedTuple

import msgspec

from gradewell._core.scores import Usage
from gradewell._core.spec import DataSpec, RunSpec, StepSpec
from gradewell._reports.gates.conditions import GateResult, Gating
from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.run import StoredRun
from gradewell._reports.summary import Summary
from gradewell._reports.wording import counted
from gradewell._stats.estimate import Estimate
from gradewell._store import Store
from gradewell._store.run_search import tag_label
from gradewell._store.runs import Run

VERDICT = "gates/verdict"  # the name under which a run keeps it
MOST_TO_ADD_UP = 500  # rows, for a list that shows many runs


class ListedRun(NamedTuple):
    run: Run
    summary: Summary | None
    gating: Gating | None = None  # None until its gates, if it has any, are checked

    @property
    def headlines(self) -> list[tuple[Measure, Estimate]]:
        """A number for each metric: its defect rate if it has one, and else its mean.

        Since a line shows few, defect rates come first, and harms that a label sums up come last.
        """
        chosen = {}
        for measure, estimate in measures_of(self.summary) if self.summary else ():
            if measure.kind in ("mean", "defect_rate") and not measure.metric.is_part:
                chosen[measure.step, measure.name] = measure, estimate
        summed_up = {measure.step for measure, _ in chosen.values() if measure.metric.is_label}

        def place(measure: Measure) -> tuple[bool, bool]:
            is_detail = measure.kind == "defect_rate" and measure.step in summed_up
            return is_detail, not measure.is_of_kind("defect_rate")

        return sorted(chosen.values(), key=lambda pair: place(pair[0]))

    @property
    def errors(self) -> int:
        """The rows on which any step failed."""
        return self.summary.errors if self.summary else 0

    @property
    def tags(self) -> list[str]:
        return [tag_label(*pair) for pair in self.run.tags.items()]

    @property
    def usage(self) -> Usage:
        return Usage.total(self.run.usage.values())

    @property
    def target(self) -> str | None:
        return _target_name(self.run.spec.target) if self.run.spec.target else None

    @property
    def data(self) -> str:
        return PurePath(self.run.spec.data.label).name or self.run.spec.data.label


def listed(store: Store, run: Run) -> ListedRun:
    """With the summary that is kept, or one that is quick to make and will then be kept."""
    is_quick = run.finished_at is not None and run.spec.size <= MOST_TO_ADD_UP
    summary = StoredRun(store, run).summary if run.summary or is_quick else None
    return ListedRun(recounted(store, run), summary, kept_verdict(store, run))


def recounted(store: Store, run: Run) -> Run:
    """Release 0.1, whose steps have no `reads`, stored a count only at each heartbeat."""
    if run.is_active or run.status == "completed" or any(step.reads for step in run.spec.steps):
        return run
    done = StoredRun(store, run).kept("rows done", lambda: b"%d" % store.results.count_done(run))
    return replace(run, rows_done=int(done))


def kept_verdict(store: Store, run: Run) -> Gating | None:
    """How a run fared at the gates that it was made with, once they have been checked."""
    kept = store.derived.find(run, VERDICT)
    return Gating(msgspec.json.decode(kept, type=list[GateResult])) if kept else None


def progress_of(run: Run) -> str:
    """How far a run has got, in whatever state, to follow a word such as "Canceled"."""
    size = counted(run.spec.size, "repeat" if run.spec.repeats > 1 else "row")
    if run.is_retrying:
        return "retrying its errors" if run.is_active else f"in a retry, after all {size} had run"
    if run.is_active:
        return f"{run.rows_done:,} of {size} done"
    return f"after {run.rows_done:,} of {size}" if run.rows_done else "before any row was done"


def may_be_mended(run: Run) -> bool:
    """By a retry. It is not known before the run has been added up."""
    summary = run.summary and msgspec.json.decode(run.summary, type=Summary)
    return not summary or summary.can_be_mended(run.spec)


def models_of(step: StepSpec) -> list[tuple[str, str]]:
    """The address and the name of each model that a step is known to call."""
    models = []
    unseen: list[object] = [step.config]
    while unseen:
        value = unseen.pop()
        if isinstance(value, dict):
            if "url" in value and "model" in value:
                models.append((str(value["url"]), str(value["model"])))
            unseen += value.values()
        elif isinstance(value, list):
            unseen += value
    return models


def flow_file_of(step: StepSpec) -> str | None:
    """The file that defines a step which is a flow or a Prompty file."""
    definition = step.definition or {}
    file = str(definition.get("flow") or definition.get("use"))
    return file if "flow" in definition or file.lower().endswith(".prompty") else None


def _target_name(target: StepSpec) -> str:
    """Never an address or a whole path."""
    config = target.config
    if file := flow_file_of(target):
        path = PurePath(file)
        name = path.parent.name if path.name.startswith("flow.") else path.name
        variants = config.get("variant")
        return f"{name} ({', '.join(variants)})" if variants else name
    if "flow" in config:
        return "a flow"
    if "code" in config:
        return str(config["code"])
    if "run" in config:
        return f"outputs of run {config['run']}"
    return next((name for _, name in models_of(target)), "a web service")


class Point(NamedTuple):
    run: Run
    estimate: Estimate
    changes: list[str]  # what differs from the point before, such as "data" or "judge"
    is_new_traffic: bool = False  # it has other traces of the same service, so no rows to pair


def measures_in(runs: Sequence[ListedRun]) -> dict[str, Measure]:
    """By key, the commonest first and asides last. Each is as its first run defines it."""
    measures: dict[str, Measure] = {}
    counts: Counter[str] = Counter()
    for measure, _ in (pair for each in runs for pair in _measured(each)):
        measures.setdefault(measure.key, measure)
        counts[measure.key] += 1
    keys = sorted(counts, key=lambda key: (measures[key].is_aside, -counts[key]))
    return {key: measures[key] for key in keys}


def trend_of(runs: Sequence[ListedRun], measure: Measure) -> list[Point]:
    """The oldest first. A run that lacks the measure has no point."""
    points: list[Point] = []
    for each in sorted(runs, key=lambda each: (each.run.created_at, each.run.key)):
        for found, estimate in _measured(each):
            if (found.key, found.step) == (measure.key, measure.step):
                before = (points[-1].run if points else each.run).spec
                changes = _changes(before, each.run.spec, measure)
                is_new = _is_new_traffic(before.data, each.run.spec.data)
                points.append(Point(each.run, estimate, changes, is_new))
    return points


def _measured(each: ListedRun) -> Iterator[tuple[Measure, Estimate]]:
    """An unfinished run's rows are its first ones, which may be unlike the rest."""
    if each.summary and each.run.status == "completed":
        yield from (pair for pair in measures_of(each.summary) if pair[1].value is not None)


def _is_new_traffic(then: DataSpec, now: DataSpec) -> bool:
    """That is what a monitor's trend follows, and no change to warn of."""
    is_alike = now.label.startswith("traces:") and (then.label, then.where) == (
        now.label,
        now.where,
    )
    return is_alike and then.version != now.version


def _changes(before: RunSpec, after: RunSpec, measure: Measure) -> list[str]:
    old, new = (
        next(step for step in spec.steps if step.name == measure.step) for spec in (before, after)
    )
    is_other = before.data.version != after.data.version
    data = ["data"] if is_other and not _is_new_traffic(before.data, after.data) else []
    return list(dict.fromkeys([*data, *(old.differences(new) if measure.step else ())]))
