"""Checking a job against its data, so that a run that cannot work costs next to nothing."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

from gradewell._core.errors import InputError, nearest, require_positive
from gradewell._core.secrets import holds_key, remember_environment, without_keys
from gradewell._core.spec import TARGET, DataSpec, RunSpec, StepSpec
from gradewell._core.step import Step
from gradewell._core.values import Fields, digest, to_json_value
from gradewell._data.binding import Binder, Binding
from gradewell._data.dataset import Dataset
from gradewell._data.mapping import overlay, warn_of_unused_keys
from gradewell._data.paths import MISSING, require_name
from gradewell._engine.job import DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell._evaluators.base import Evaluator
from gradewell._models.limits.budget import no_prices
from gradewell._targets.base import Target

S = TypeVar("S", bound=Step, covariant=True)

_OUTPUTS_TO_SEE = 5  # one odd row may lack an output; this many in a row is a wrong mapping


@dataclass(frozen=True)
class Bound(Generic[S]):
    """A step with its name in this run, and the sources of its inputs."""

    name: str
    step: S
    binding: Binding


@dataclass(frozen=True)
class Plan:
    """A job that was checked against its data, and is ready to run."""

    job: Job
    dataset: Dataset
    spec: RunSpec
    target: Bound[Target] | None
    evaluators: list[Bound[Evaluator]]

    @property
    def steps(self) -> list[Bound[Step]]:
        return [self.target, *self.evaluators] if self.target else [*self.evaluators]


def make_plan(job: Job, dataset: Dataset) -> Plan:
    _check(job)
    remember_environment()
    mappings = without_keys(to_json_value(job.mappings))
    binder = Binder(dataset.label, dataset.outline, job.target is not None, job.suggest_mapping)
    default = job.mappings.get(DEFAULT_MAPPING, {})
    evaluators = [
        Bound(name, step, binder.bind(name, step, overlay(default, job.mappings.get(name, {}))))
        for name, step in job.evaluators.items()
    ]
    target = None
    if job.target:
        own = job.mappings.get(TARGET_MAPPING, {})
        target = Bound(TARGET, job.target, binder.bind_target(job.target, default, own))
    spec = RunSpec(
        data=_describe_data(job, dataset),
        evaluators=[_describe(bound) for bound in evaluators],
        target=_describe(target) if target else None,
        mappings=mappings,
        repeats=job.repeats,
        cluster_by=job.cluster_by
        and require_name(job.cluster_by, dataset.columns, dataset.label, "to cluster by"),
        versions=_versions(job),
        gates=job.gates,
        baseline=job.baseline,
        limits=job.limits,
    )
    return Plan(job, dataset, spec, target, evaluators)


def _versions(job: Job) -> dict[str, str]:
    used = {name: each.library_version for name, each in job.evaluators.items()}
    return {name: version for name, version in {**used, "data": job.dataset}.items() if version}


def _check(job: Job) -> None:
    require_positive("repeats", job.repeats, whole=True)
    if not job.evaluators and not job.target:
        raise InputError("There is nothing to do. Name at least one evaluator, or a target.")
    for name in job.evaluators:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"An evaluator's name must be printable text, not {name!r}.")
    owners: dict[str, list[Step]] = {
        TARGET_MAPPING: [job.target] if job.target else [],
        **{name: [step] for name, step in job.evaluators.items()},
    }
    owners[DEFAULT_MAPPING] = [step for steps in owners.values() for step in steps]
    if job.limits.max_cost is not None:
        for connection in (each for step in owners[DEFAULT_MAPPING] for each in step.connections):
            if not connection.has_prices:
                raise InputError(no_prices(connection))
    if job.retry_errors and not job.resume:
        raise InputError("retry_errors needs a run to retry them in: give resume too.")
    for owner, mapping in job.mappings.items():
        warn_of_unused_keys(owner, mapping, owners)


def _describe(bound: Bound[Step]) -> StepSpec:
    step = bound.step
    wiring = digest(bound.binding.sources)[:16]
    return StepSpec(
        bound.name,
        step.fingerprint,
        without_keys(step.config),
        wiring,
        None if holds_key(step.definition) else step.definition,
        step.metrics,
        without_keys(step.judge_instructions()),
        step.argument_hashes(),
    )


def _describe_data(job: Job, dataset: Dataset) -> DataSpec:
    is_file = isinstance(job.data, str | os.PathLike) and Path(job.data).expanduser().is_file()
    return DataSpec(
        label=dataset.label,
        version=dataset.version,
        rows=dataset.row_count,
        columns=dataset.columns,
        path=str(Path(job.data).expanduser().resolve()) if is_file else None,  # type: ignore[arg-type]
        limit=job.limit,
        sample=job.sample,
    )


class TargetCheck:
    """What a target returns is known only once it has run, so its first outputs are checked."""

    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._seen = 0
        self._keys: dict[str, None] = {}
        self._lacking = [
            (bound, key) for bound in plan.evaluators for key in bound.binding.from_target_only
        ]
        self._stale = [
            (bound, source)
            for bound in plan.evaluators
            if (source := bound.binding.sources.get("response"))
            and source.outputs
            and source.column
        ]
        self.notice: str | None = None

    def see(self, output: Fields) -> None:
        for bound, source in self._stale:
            calls = bound.binding.sources.get("tool_calls")
            if calls and calls.in_output(output) is not MISSING:
                continue  # they are scored, and the column is not
            if self.notice is None and source.in_output(output) is MISSING:
                self.notice = (
                    f"The target returned no response (only {', '.join(output) or 'nothing'}), so "
                    f"{bound.name} scored the data's own column. "
                    "Map response to score the target's."
                )
        if not self._lacking:
            return
        self._seen += 1
        self._keys |= dict.fromkeys(output)
        self._lacking = [
            (bound, key)
            for bound, key in self._lacking
            if bound.binding.sources[key].in_output(output) is MISSING
            and not (bound.step.takes.conversation and "conversation" in output)
        ]
        if self._lacking and self._seen >= min(_OUTPUTS_TO_SEE, self._plan.spec.size):
            raise self._error()

    def _error(self) -> InputError:
        bound, key = self._lacking[0]
        wanted = bound.binding.sources[key].outputs[0]
        columns = self._plan.dataset.columns
        guess = nearest(wanted, [*self._keys, *columns]) or next(iter(self._keys), "NAME")
        cure = self._plan.job.suggest_mapping(key, guess)
        if guess not in columns:
            cure = cure.replace("${data.", "${target.")
        return InputError(
            f'The target returns no "{wanted}", which {bound.name} needs.\n'
            f"It returns: {', '.join(self._keys) or 'nothing'}. "
            f"The columns are: {', '.join(columns)}. Try {cure}"
        )
