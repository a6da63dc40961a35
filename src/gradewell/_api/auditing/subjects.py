"""What a run has to audit: its judged evaluators, built again, each with a sample of its rows."""

import random
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from typing import Any

from gradewell._core.errors import InputError, RowError, did_you_mean, warn
from gradewell._core.spec import TARGET, StepSpec
from gradewell._core.values import Fields, digest
from gradewell._data.binding import Binder, Binding
from gradewell._data.conversation import message_columns
from gradewell._data.dataset import load_dataset
from gradewell._data.mapping import overlay
from gradewell._engine.job import DEFAULT_MAPPING, python_mapping
from gradewell._evaluators.base import Evaluator
from gradewell._evaluators.catalog import is_built_in
from gradewell._evaluators.entries import as_evaluator
from gradewell._evaluators.judging.base import TurnEvaluator
from gradewell._evaluators.judging.judged import JudgedEvaluator
from gradewell._evaluators.quality import QAEvaluator
from gradewell._models.connection import Connection
from gradewell._reports.audit.probes import SUITES, Suite, suite_for
from gradewell._reports.audit.trials import Experiment, Trial
from gradewell._reports.run import StoredRun

_KINDS = f"{', '.join(SUITES)} and your own rubrics that grade a response"


@dataclass(frozen=True)
class Subject:
    """One judge on one metric."""

    metric: str
    judge: str
    evaluator: TurnEvaluator
    experiment: Experiment


@dataclass(frozen=True, kw_only=True)
class Choice:
    """What the user asked to audit."""

    metrics: Sequence[str] = ()
    judges: Sequence[Connection] = ()  # in place of the run's own
    evaluators: Mapping[str, Any] = field(
        default_factory=dict
    )  # for those that the store cannot build
    skip: Sequence[str] = ()
    sample: int = 40
    seed: int = 0


def subjects_of(run: StoredRun, choice: Choice) -> list[Subject]:
    steps = [step for step in run.spec.evaluators if has_judge(step)]
    names = [name for step in steps for name in _names(step)]
    for name in (*choice.metrics, *choice.evaluators):
        if name not in names:
            listed = f" It has: {', '.join(dict.fromkeys(names))}." if names else ""
            advice = did_you_mean(name, names) or listed
            raise InputError(f'{run.label} has no metric "{name}" that can be audited.{advice}')
    subjects: list[Subject] = []
    for step in steps:
        if not choice.metrics or not set(choice.metrics).isdisjoint(_names(step)):
            subjects += _subjects_in(run, step, choice)
    if not subjects:
        raise InputError(f"{run.label} has no judge that can be audited. That takes {_KINDS}.")
    return subjects


def has_judge(step: StepSpec) -> bool:
    """Whether it may be one to audit, as far as can be told without building it."""
    if any(metric.name in SUITES for metric in step.metrics):
        return not {"judge", "parts", "local"}.isdisjoint(step.config)
    if not {"judge", "rubric", "metric"} <= step.config.keys():
        return False
    return not is_built_in(_keyword(step))  # as an agent's evaluator is


def _keyword(step: StepSpec) -> str:
    """One with no definition is known by its metric alone."""
    if step.definition:
        return str(step.definition.get("use", ""))
    return "qa" if "parts" in step.config else step.metrics[0].name if step.metrics else ""


def _names(step: StepSpec) -> list[str]:
    parts = [metric.name for metric in step.metrics if metric.name in SUITES]
    return [step.name, *parts]


def _subjects_in(run: StoredRun, step: StepSpec, choice: Choice) -> Iterator[Subject]:
    given = choice.evaluators.get(step.name)
    rivals = [_built(step, given, judge) for judge in choice.judges or [None]]  # type: ignore[list-item]
    if not choice.judges and rivals[0].fingerprint != step.fingerprint:
        warn(f"{step.name} has changed since the run. The audit is of it as it is now.")
    binding = _binding(run, step.name, rivals[0])
    has_parts = isinstance(rivals[0], QAEvaluator)
    for alike in zip(*(getattr(e, "parts") if has_parts else [e] for e in rivals), strict=True):  # noqa: B009
        first = alike[0]
        if not isinstance(first, TurnEvaluator) or not (suite := _suite(first)):
            if not has_parts:
                warn(f"{step.name} is left out: an audit takes {_KINDS}.")
            continue
        metric = first.metric if isinstance(first, JudgedEvaluator) else first.metrics[0]
        if choice.metrics and {step.name, metric.name}.isdisjoint(choice.metrics):
            continue
        name = f"{step.name}.{metric.name}" if has_parts else step.name
        usable = _rows(run, binding, first, suite, choice.seed)
        if not (rows := list(islice(usable, choice.sample))):
            needed = " and ".join(first.inputs)
            raise InputError(
                f"{run.label} has no row to audit {name} on: none has {needed} as text."
            )
        experiment = Experiment(metric, suite.without(choice.skip), rows, choice.seed)
        for judge, evaluator in zip(_judge_names(alike), alike, strict=True):
            yield Subject(name, judge, evaluator, experiment)


def _suite(evaluator: TurnEvaluator) -> Suite | None:
    if evaluator.keyword in SUITES:
        return suite_for(evaluator.keyword, evaluator.all_inputs)
    if (evaluator.keyword and evaluator.is_built_in) or not isinstance(evaluator, JudgedEvaluator):
        return None
    return suite_for(evaluator.metric.name, evaluator.inputs or evaluator.optional_inputs)


def _judge_names(evaluators: Sequence[Evaluator]) -> Iterator[str]:
    """By model, and never by address, which a reader of the run's page is not told."""
    seen: Counter[str] = Counter()
    for evaluator in evaluators:
        name = evaluator.connections[0].model if evaluator.connections else "the local model"
        seen[name] += 1
        yield name if seen[name] == 1 else f"{name} ({seen[name]})"


def _built(step: StepSpec, given: Any, judge: Connection | None) -> Evaluator:
    """The run's evaluator, with its own judge or with another."""
    entry = step.definition
    if given is not None:
        evaluator = as_evaluator(step.name, given)
        if judge is None:
            return evaluator
        entry = evaluator.definition or entry
    if entry is None:
        return _guessed(step, judge)
    if judge:
        entry = {k: v for k, v in entry.items() if k not in ("backend", "local_model")}
        entry["judge"] = judge
    return as_evaluator(step.name, entry)


def _guessed(step: StepSpec, judge: Connection | None) -> Evaluator:
    """A judge with a literal key leaves no definition. A built-in evaluator can do without one."""
    keyword = _keyword(step)
    entry: dict[str, Any] = {"use": keyword, "judge": judge}
    if keyword == "qa":
        entry |= {f"{each.name}_threshold": each.threshold for each in step.metrics}
    elif "metric" in step.config and step.metrics:
        entry |= {"threshold": step.metrics[0].threshold, "weighted": "weighted" in step.config}
    if keyword == "qa" or keyword in SUITES:
        with suppress(InputError):
            evaluator = as_evaluator(step.name, entry)
            changes = step.differences(StepSpec("", "", evaluator.config, ""))
            if evaluator.fingerprint == step.fingerprint or (judge and changes == ["judge"]):
                return evaluator
    raise InputError(
        f"{step.name} cannot be built from the store: that is so for a judge with a literal key, a "
        "class of your own, and a run from another store.\nName its judge with --judge, if its "
        f'rubric is built in, or else call gradewell.audit(run, evaluators={{"{step.name}": ...}}).'
    )


def _binding(run: StoredRun, name: str, evaluator: Evaluator) -> Binding:
    mappings = run.spec.mappings
    with load_dataset(run.data()) as data:
        chats, has_target = message_columns(next(data.rows())), run.spec.target is not None
        binder = Binder(
            run.label, data.outline, has_target, python_mapping, data.textless_columns, chats
        )
    mapping = overlay(mappings.get(DEFAULT_MAPPING, {}), mappings.get(name, {}))
    return binder.bind(name, evaluator, mapping)


def _rows(
    run: StoredRun, binding: Binding, evaluator: TurnEvaluator, suite: Suite, seed: int
) -> Iterator[Trial]:
    """The distinct rows that the judge would be asked about, in random order."""
    count, clusters, seen = run.spec.data.rows, run.clusters, set()
    for row in run.rows(random.Random(seed).sample(range(count), count)):
        answer = row.outcomes[0].get(TARGET)
        if run.spec.target and (answer is None or answer.failure):
            continue
        output = (answer.output or {}) if answer else None
        try:
            turn = evaluator.last_graded(binding.inputs(row.fields, output))
            texts = turn.shown([*evaluator.all_inputs, "history"])
            has_images = bool(turn.images(evaluator.all_inputs))
        except RowError:
            continue
        inputs: Fields = {k: v for k, v in turn.values.items() if k != "conversation"}
        if has_images or not {suite.graded, *evaluator.inputs} <= texts.keys():
            continue
        if (key := digest(texts)) not in seen:
            seen.add(key)
            cluster = row.position if clusters is None else int(clusters[row.position])
            yield Trial(row.position, cluster, inputs, texts)
