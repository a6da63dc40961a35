"""A run as one line of a list."""

from dataclasses import dataclass, replace
from pathlib import PurePath

import msgspec

from gradewell._core.scores import Usage
from gradewell._core.spec import StepSpec
from gradewell._reports.measures import Measure, measures_of
from gradewell._reports.report import Report
from gradewell._reports.summary import Summary
from gradewell._stats.estimate import Estimate
from gradewell._store import Store
from gradewell._store.run_search import tag_label
from gradewell._store.runs import Run

_MOST_TO_ADD_UP = 500  # rows, for a list that shows many runs


@dataclass(frozen=True)
class ListedRun:
    run: Run
    summary: Summary | None

    @property
    def headlines(self) -> list[tuple[Measure, Estimate]]:
        """A number for each metric: its defect rate if it has one, and else its mean."""
        chosen = {}
        for measure, estimate in measures_of(self.summary) if self.summary else ():
            if measure.kind != "pass_rate" and not measure.metric.is_part:
                chosen[measure.step, measure.name] = measure, estimate
        return list(chosen.values())

    @property
    def errors(self) -> int:
        """Over all steps. A row that the target failed on counts once."""
        steps = self.summary.steps if self.summary else []
        return sum(cause.count for step in steps for cause in step.causes if cause.kind != "target")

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
    is_quick = run.finished_at is not None and run.spec.size <= _MOST_TO_ADD_UP
    if is_quick and not run.summary:
        run = replace(run, summary=msgspec.json.encode(Report(store, run).summary).decode())
    return ListedRun(run, Report(store, run).summary if run.summary else None)


def may_have_errors(run: Run) -> bool:
    """It is not known before the run has been added up."""
    summary = run.summary and msgspec.json.decode(run.summary, type=Summary)
    return not summary or any(step.errors for step in summary.steps)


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
