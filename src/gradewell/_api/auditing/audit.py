"""audit(), and the runs through which it asks the judges."""

import sys
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any

from gradewell._api.auditing.subjects import Choice, Subject, subjects_of
from gradewell._api.result import RunFinder, RunLike
from gradewell._api.scratch import ScratchRuns, why_paused
from gradewell._core.errors import InputError, RunStoppedError, require_positive
from gradewell._core.scores import Failure, Outcome, Usage
from gradewell._core.secrets import hidden
from gradewell._core.spec import Limits
from gradewell._core.values import Fields, compact_json
from gradewell._engine.plan import Plan
from gradewell._evaluators.base import Evaluator, one_of
from gradewell._models.connection import ModelConfig, resolve_connection
from gradewell._models.prices import is_local
from gradewell._reports.audit.probes import PROBE_NAMES
from gradewell._reports.audit.result import Audit
from gradewell._reports.audit.trials import Trial
from gradewell._reports.audit.verdicts import Findings, audit_of
from gradewell._reports.run import StoredRun
from gradewell._reports.wording import counted
from gradewell._store import Location

_GO_ON = "The audit stopped. Run it again to go on: the replies so far are cached, but for repeats."


def audit(
    run: RunLike = "latest",
    metric: str | Sequence[str] | None = None,
    *,
    judges: ModelConfig | Sequence[ModelConfig] = None,
    evaluators: Mapping[str, Any] | None = None,
    sample: int = 40,
    seed: int = 0,
    skip: str | Sequence[str] = (),
    max_cost: float | None = None,
    token_budget: int | None = None,
    concurrency: int | None = None,
    timeout: float | None = None,
    store: Location = None,
    progress: bool | None = None,
) -> Audit:
    """Test a run's judge with no labels: change its rows in known ways, and ask the judge again.

    Args:
        run: A result, or a run's id or name.
        metric: The metrics to audit. The default is all that can be.
        judges: Models to set side by side, in place of the run's own.
        evaluators: By name, any that the store cannot build again, as with a literal key.
        sample: How many rows to change. Each takes up to 11 calls.
        skip: Probes to leave out, such as "markdown" for a rubric that rewards it.
        max_cost, token_budget: Stop before spending more, over all judges and metrics.
        concurrency, timeout: As in evaluate(). The defaults are the run's.
        progress: Whether to state the calls and show progress. By default, on a terminal.

    Raises:
        RunStoppedError: A cap was reached, or a judge cannot be used. Its replies stay cached.
    """
    if progress is None:
        progress = sys.stderr is not None and sys.stderr.isatty()
    listed: list[Any] = (
        [*judges] if isinstance(judges, list | tuple) else [judges] if judges else []
    )
    choice = Choice(
        metrics=[metric] if isinstance(metric, str) else metric or (),
        judges=[resolve_connection(each) for each in listed],
        evaluators=evaluators or {},
        skip=[skip] if isinstance(skip, str) else skip,
        sample=sample,
        seed=seed,
    )
    limits = Limits(concurrency, timeout, max_cost=max_cost, token_budget=token_budget)
    with RunFinder(store) as finder:
        auditor = Auditor(finder, run, choice, limits)
        calls = Usage.total(auditor.forecast().values()).calls
        if progress:
            print(f"The audit takes up to {counted(calls, 'model call')}.", file=sys.stderr)
        return auditor.audit(progress=progress)


class _AsGiven(Evaluator):
    """An evaluator whose inputs were bound already, and stand together in one column."""

    inputs = ("trial",)

    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator = evaluator
        self.metrics, self.connections = evaluator.metrics, evaluator.connections

    @property
    def config(self) -> dict[str, Any]:
        return self._evaluator.config

    async def score(self, inputs: Fields) -> Outcome:
        return await self._evaluator.score(inputs["trial"])


class Auditor:
    """Asks in rounds, since a score decides which probes its row can take.

    Each round is a scratch run. All share the caps, and are deleted at the end.
    """

    def __init__(self, finder: RunFinder, run: RunLike, choice: Choice, limits: Limits) -> None:
        require_positive("sample", choice.sample, whole=True)
        for name in choice.skip:
            one_of("skip", name, PROBE_NAMES)
        found = finder.find(run)
        if found.id is None:
            raise InputError(f"{found.label} is in no store. Score its rows again, and audit that.")
        self.run = StoredRun.find(finder.store, found.id)
        self.subjects = subjects_of(self.run, choice)
        self._seed, self._limits = choice.seed, limits

    def forecast(self) -> dict[tuple[str, str], Usage]:
        """The most that each metric and judge would spend, retries aside. Nothing is called."""
        found = {}
        for subject in self.subjects:
            rows, changes = subject.experiment.rows, subject.experiment.every_change()
            with ScratchRuns(self.run, self._limits, _GO_ON) as scratch:
                plans = [
                    _plan(scratch, subject, [*rows, *changes], cache=True),
                    _plan(scratch, subject, rows, cache=False),
                ]
                usages = [scratch.forecast(plan) for plan in plans]
            found[subject.metric, subject.judge] = Usage.total(usages)
        return found

    def audit(self, *, progress: bool, tell: Callable[[str], None] = lambda _: None) -> Audit:
        """Ask every judge, and store what is found. `tell` hears of each round as it starts."""
        with ScratchRuns(self.run, self._limits, _GO_ON) as scratch:
            findings = [self._examine(scratch, each, progress, tell) for each in self.subjects]
        found = audit_of(self.run.id, self._seed, findings)
        self.run.store.audits.add(self.run.record, compact_json(hidden(found)))
        return found

    def _examine(
        self, scratch: ScratchRuns, subject: Subject, progress: bool, tell: Callable[[str], None]
    ) -> Findings:
        experiment, usages = subject.experiment, []

        def ask(what: str, trials: Sequence[Trial], *, cache: bool = True) -> list[Trial]:
            usages.append(Usage())
            if not trials:
                return []
            tell(f"{subject.metric}, {subject.judge}: {counted(len(trials), 'row')} {what}")
            scored = scratch.score(_plan(scratch, subject, trials, cache=cache), progress=progress)
            if scored.status != "completed":
                raise RunStoppedError(f"{_GO_ON} {why_paused(scored)}")
            usages[-1] = Usage.total(scored.record.usage.values())
            outcomes = (row.outcomes[0][subject.metric] for row in scored.rows())
            pairs = zip(trials, outcomes, strict=True)
            return [_scored(subject, trial, outcome) for trial, outcome in pairs]

        originals = [t for t in ask("as they are", experiment.rows) if _reached_judge(t)]
        faults = ask("with a planted fault", experiment.faults(originals))
        biases = ask("dressed up", experiment.biases(originals, faults))
        started = time.monotonic()
        repeats = ask("asked again", experiment.repeats(originals), cache=False)
        connections = subject.evaluator.connections
        return Findings(
            metric=subject.metric,
            judge=subject.judge,
            experiment=experiment,
            originals=originals,
            changed=list(filter(_reached_judge, [*faults, *biases, *repeats])),
            usage=Usage.total(usages),
            repeat_usage=usages[-1],
            repeat_seconds=time.monotonic() - started,
            is_free=all(
                c.prices is None and not c.function and is_local(c.url) for c in connections
            ),
        )


def _plan(scratch: ScratchRuns, subject: Subject, trials: Sequence[Trial], *, cache: bool) -> Plan:
    rows = [{"trial": trial.inputs} for trial in trials]
    return scratch.plan(subject.metric, _AsGiven(subject.evaluator), rows, cache=cache)


def _scored(subject: Subject, trial: Trial, outcome: Outcome) -> Trial:
    metric = subject.experiment.metric
    failure = outcome.failure or Failure("unreadable", f"The reply has no {metric.name}.")
    score = next((s for s in outcome.scores if s.metric == metric.name), metric.fail(failure))
    return replace(trial, score=score)


def _reached_judge(trial: Trial) -> bool:
    """A row that the evaluator itself skipped or refused says nothing of the judge."""
    score = trial.score
    is_refused = score and score.failure and score.failure.kind == "input"
    return score is not None and score.status != "skipped" and not is_refused
