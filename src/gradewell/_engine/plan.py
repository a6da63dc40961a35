"""Checking a job against its data, so that a run that cannot work costs next to nothing."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Generic, TypeVar

from gradewell._core.errors import InputError, blaming, require_positive, warn
from gradewell._core.secrets import holds_key, masked, remember_environment, without_keys
from gradewell._core.spec import TARGET, DataSpec, Place, RunSpec, StepSpec, version_key
from gradewell._core.step import Step
from gradewell._core.values import Fields, to_json_value
from gradewell._data.binding import Binder, Binding, Source
from gradewell._data.conversation import are_user_turns, message_columns
from gradewell._data.dataset import Dataset
from gradewell._data.input_names import is_truth, role_of
from gradewell._data.lists import list_in
from gradewell._data.mapping import overlay, warn_of_unused_keys
from gradewell._data.namespaces import TEXT, item_of, names_read
from gradewell._data.paths import EVERY, Path as ColumnPath, find_path, require_name, value_at
from gradewell._engine.job import DATASET, DEFAULT_MAPPING, TARGET_MAPPING, Job
from gradewell._engine.live import Live, live_in
from gradewell._evaluators.base import Evaluator
from gradewell._models.limits.budget import no_prices
from gradewell._prompts.item_template import ItemTemplate
from gradewell._targets.base import Target
from gradewell._targets.player import Player

S = TypeVar("S", bound=Step, covariant=True)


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
    player: Player | None = None  # if some rows are live conversations

    @property
    def steps(self) -> list[Bound[Step]]:
        return [self.target, *self.evaluators] if self.target else [*self.evaluators]


def make_plan(job: Job, dataset: Dataset) -> Plan:
    _check(job)
    remember_environment()
    mappings = without_keys(to_json_value(job.mappings))
    has_target, blank = job.target is not None, dataset.textless_columns
    chats = message_columns(next(dataset.rows(), {}))
    binder = Binder(dataset.label, dataset.outline, has_target, job.suggest_mapping, blank, chats)
    live = live_in(job, dataset)
    target, evaluators = _bound_steps(job, binder, live)
    player = live.player(target.binding) if live and target else None
    user = player.user if player else None
    if user and job.limits.max_cost is not None and not user.connection.has_prices:
        raise InputError(no_prices(user.connection))
    for bound in [target, *evaluators] if target else evaluators:
        _refuse_user_turns(bound, dataset, job)
    for each in evaluators:
        with blaming(each.name):
            each.step.check_rows(_inputs_in(dataset, each.binding))
    if binder.matched:
        matches = ", ".join(f'{key} from "{column}"' for key, column in binder.matched.items())
        warn(f"Going by the columns' names, this run takes {matches}. Map them to choose others.")
    spec = RunSpec(
        data=_describe_data(job, dataset),
        evaluators=[_describe(bound, dataset) for bound in evaluators],
        target=_describe(target, dataset) if target else None,
        simulator=user.spec if user else None,
        mappings=mappings,
        repeats=job.repeats,
        cluster_by=job.cluster_by
        and require_name(job.cluster_by, dataset.columns, dataset.label, "to cluster by"),
        versions=_versions(job),
        gates=job.gates,
        baseline=job.baseline,
        stop_early=job.stop_early,
        limits=job.limits,
        cap_group=job.cap_group,
    )
    return Plan(job, dataset, spec, target, evaluators, player)


def has_inputs(job: Job, columns: list[str]) -> bool:
    """Whether a table with these columns has every input that the job needs."""
    binder = Binder("", dict.fromkeys(columns), job.target is not None, job.suggest_mapping)
    try:
        _bound_steps(job, binder)
    except InputError:
        return False
    return True


def _bound_steps(
    job: Job, binder: Binder, live: Live | None = None
) -> tuple[Bound[Target] | None, list[Bound[Evaluator]]]:
    default = job.mappings.get(DEFAULT_MAPPING, {})
    binder = live.for_evaluators(binder) if live else binder
    evaluators = [
        Bound(name, step, binder.bind(name, step, overlay(default, job.mappings.get(name, {}))))
        for name, step in job.evaluators.items()
    ]
    if not job.target:
        return None, evaluators
    own = job.mappings.get(TARGET_MAPPING, {})
    binding = (live.for_target(binder) if live else binder).bind_target(
        job.target, default, own, _truth_columns(evaluators, binder.outline)
    )
    return Bound(TARGET, job.target, binding), evaluators


def _inputs_in(dataset: Dataset, binding: Binding) -> Iterator[Fields]:
    """The data is read only if an evaluator asks for these."""
    for row in dataset.rows():
        yield binding.inputs(row, None)


def _refuse_user_turns(bound: Bound[Step], dataset: Dataset, job: Job) -> None:
    """Refuse a query column that lists a user's turns, as MT-Bench does. An odd row fails alone."""
    column = bound.binding.sources.get("query", Source()).column
    if not column or not bound.step.takes.conversation:
        return
    has_several = False
    for query in (value_at(row, column) for row in dataset.rows()):
        if list_in(query) is None:
            return
        has_several = has_several or are_user_turns(query)
    if has_several:
        name = "".join(f".{key}" if key != EVERY else key for key in column)[1:]
        cure = job.suggest_mapping("query", f"{name}[0]")
        raise InputError(
            f'The query column "{name}" holds lists of texts, which look like a user\'s turns. '
            f"Joined, they would be another question.\nTry {cure} for the first, "
            "or name the column turns and map nothing to it, to have them played against a target."
        )


def _versions(job: Job) -> dict[str, str]:
    used = {version_key(name): each.library_version for name, each in job.evaluators.items()}
    used["data"] = job.stored.name if job.stored and job.stored.kind == DATASET else None
    return {name: version for name, version in used.items() if version}


def _check(job: Job) -> None:
    require_positive("repeats", job.repeats, whole=True)
    if not job.evaluators and not job.target:
        raise InputError("There is nothing to do. Name at least one evaluator, or a target.")
    for name in job.evaluators:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f"An evaluator's name must be printable text, not {name!r}.")
        if masked(name) != name:
            raise InputError(f'The name "{name}" would store a secret. Give it another.')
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


def _describe(bound: Bound[Step], dataset: Dataset) -> StepSpec:
    step = bound.step
    return StepSpec(
        bound.name,
        step.fingerprint,
        without_keys(step.config),
        bound.binding.wiring,
        None if holds_key(step.definition) else step.definition,
        step.metrics,
        without_keys(step.judge_instructions()),
        step.argument_hashes(),
        _reads(step, bound.binding, dataset),
    )


def _reads(step: Step, binding: Binding, dataset: Dataset) -> dict[str, Place] | None:
    """So that people's labels hold for as long as these stay the same."""
    names = names_read(step.all_inputs, "item") if binding.form == "paths" else set()
    if binding.form == "row" or "" in names:
        return None
    places = {}
    for name in sorted(names):
        paths = (find_path(dataset.outline, p + name, in_outline=True) for p in ("item.", ""))
        places[f"item.{name}"] = Place((), next(filter(None, paths), None))
    # Or a target's other outputs, such as a trace's id, would count as read.
    is_text_only = names_read(step.all_inputs, "sample") == {TEXT}
    has_own_text = is_text_only and f"sample.{TEXT}" in binding.sources
    return places | {
        name: Place(source.outputs + source.synonyms, source.column)
        for name, source in binding.sources.items()
        if not source.literal and not (name == "sample" and has_own_text)
    }


def _describe_data(job: Job, dataset: Dataset) -> DataSpec:
    is_file = isinstance(job.data, str | os.PathLike) and Path(job.data).expanduser().is_file()
    return DataSpec(
        label=dataset.label,
        version=dataset.version,
        rows=dataset.row_count,
        columns=dataset.columns,
        path=str(Path(job.data).expanduser().resolve()) if is_file else None,  # type: ignore[arg-type]
        where=[*job.picked_by, *job.where],
        limit=job.limit,
        sample=job.sample,
        drawn_from=dataset.drawn_from,
        bad_rows=job.bad_rows + dataset.bad_rows,
        encodings=sorted(set(dataset.reading.encodings.values())),
    )


def _truth_columns(evaluators: list[Bound[Evaluator]], outline: dict[str, Any]) -> set[ColumnPath]:
    """The columns that answers are checked against, whatever they are called."""
    sources = (each for bound in evaluators for each in bound.binding.sources.items())
    found = [source.column for key, source in sources if is_truth(key)]
    for bound in evaluators:
        for path in _references(bound.step.config) if bound.step.takes.form == "paths" else ():
            mapped = bound.binding.sources.get(path, Source())
            found.append(mapped.column or find_path({"item": item_of(outline)}, path))
    # An export has a nested value twice: in its column, and under a flat key.
    nested = {name: shape for name, shape in outline.items() if isinstance(shape, dict)}
    found += [find_path(nested, str(path[0])) for path in found if path and "." in str(path[0])]
    paths = (path[1:] if path[0] == "item" else path for path in found if path)
    truths = (path for path in paths if path and role_of(str(path[-1])) != "query")
    return {path[: path.index(EVERY)] if EVERY in path else path for path in truths}


def _references(grader: object) -> Iterator[str]:
    """The paths in a grader's `reference`, and in those of the graders that it holds."""
    if isinstance(grader, dict):
        if isinstance(reference := grader.get("reference"), str):
            yield from ItemTemplate(reference).paths
        grader = list(grader.values())
    for part in grader if isinstance(grader, list) else ():
        yield from _references(part)
