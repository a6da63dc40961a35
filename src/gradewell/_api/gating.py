"""Gates, from their texts to their results."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import msgspec

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError, warn
from gradewell._core.scores import COST
from gradewell._core.spec import RunSpec
from gradewell._core.values import Fields
from gradewell._engine.execution import Watch
from gradewell._engine.job import is_file_reference
from gradewell._engine.plan import Plan
from gradewell._reports.gates.conditions import Gate, GateResult, Gating, parse_gates
from gradewell._reports.listing import VERDICT, kept_verdict
from gradewell._reports.measures import planned_measures, spending_named
from gradewell._reports.run import ScoredRun, StoredRun
from gradewell._reports.summary import RunTally, Summary
from gradewell._store import Location, NoStoreError, Store
from gradewell._store.results import StoredRow
from gradewell._store.runs import Run


def gate_run(
    run: RunLike | StoredRun,
    texts: Sequence[str],
    baseline: RunLike | None,
    location: Location | Store,
) -> Gating:
    gates = parse_gates(texts, has_baseline=baseline is not None)
    if not gates:
        return Gating([])
    from gradewell._reports.gates.checking import apply_gates  # NumPy is slow to import

    with RunFinder(location) as finder:
        checked = finder.find(run)
        against = None if baseline is None else _find_baseline(baseline, finder)
        if against and against.id and against.id == checked.id and _are_alike(against, checked):
            raise InputError(
                f"The baseline is run {checked.id} itself, so the gate could not fail. "
                "Name an earlier run by its id, or a file that was exported from one."
            )
        return apply_gates(gates, checked, against)


def stored_gating(scored: StoredRun, *, may_read_files: bool = True) -> Gating:
    """By the gates that the run was made with."""
    spec = scored.record.spec
    try:
        if spec.baseline and not may_read_files and is_file_reference(spec.baseline):
            raise InputError("Its baseline is a file, which the server does not read.")
        return gate_run(scored, spec.gates, spec.baseline, scored.store)
    except InputError as error:  # the baseline has gone since, which must not block an export
        if (kept := kept_verdict(scored.store, scored.record)) is not None:
            return kept
        gates = parse_gates(spec.gates, has_baseline=spec.baseline is not None)
        others = [gate.text for gate in gates if gate.subject != "regression"]
        unchecked = [
            GateResult.unchecked(gate.text, error) for gate in gates if gate.text not in others
        ]
        return Gating([*gate_run(scored, others, None, None).results, *unchecked])


def keep_verdict(scored: StoredRun, gating: Gating) -> None:
    """How a run fared at the gates that it was made with. Its baseline may change or go later."""
    scored.store.derived.keep(scored.record, VERDICT, msgspec.json.encode(gating.results))


def verdict_on(scored: StoredRun, *, may_read_files: bool = False) -> Gating:
    """How a run fared at the gates that it was made with, which are checked only once."""
    if (kept := kept_verdict(scored.store, scored.record)) is not None:
        return kept
    baseline = scored.spec.baseline
    gating = stored_gating(scored, may_read_files=may_read_files)
    if gating.results and (may_read_files or not is_file_reference(baseline or "")):
        keep_verdict(scored, gating)
    return gating


def check_early_stop(gates: Sequence[Gate], spec: RunSpec) -> None:
    """Before a run that is to stop early."""
    if not gates:
        raise InputError(
            "Stopping early needs a gate to settle. Give one, such as "
            '"groundedness.pass_rate>=90%", or leave --stop-early or stop_early out.'
        )
    from gradewell._reports.gates.early import needs_every_row  # NumPy is slow to import

    if gate := next((each for each in gates if needs_every_row(each, spec)), None):
        warn(
            f'The gate "{gate.text}" needs every row, so the run will not stop early. Rates, '
            "means on a declared range and no-regression METRIC within MARGIN can settle sooner."
        )


def watch_for(store: Store, run: Run, *, may_read_files: bool = True) -> Watch | None:
    """What stops a run once the gates that it was made with are settled, if they can be."""
    spec = run.spec
    if not spec.stop_early or (not may_read_files and is_file_reference(spec.baseline or "")):
        return None
    from gradewell._reports.gates.early import GateWatch, needs_every_row

    try:
        gates = parse_gates(spec.gates, has_baseline=spec.baseline is not None)
        if not gates or any(needs_every_row(gate, spec) for gate in gates):
            return None
        baseline = _find_baseline(spec.baseline, RunFinder(store)) if spec.baseline else None
        return GateWatch(gates, StoredRun(store, run), baseline)
    except InputError:  # the baseline has gone since, which the verdict will say
        return None


def pinned_baseline(reference: str, location: Location | Store) -> str:
    """Found now, while "latest" still means the run before this one."""
    with RunFinder(location) as finder:
        try:
            found = _find_baseline(reference, finder)
        except NoStoreError:
            raise InputError(
                f'The baseline "{reference}" is not here, as no run is stored yet. In a fresh '
                f"checkout, give a file: `gradewell export {reference} baseline.json` writes one."
            ) from None
    return reference if is_file_reference(reference) else found.id or reference


def check_baseline(plan: Plan, reference: str, location: Location | Store) -> None:
    """Refuse, before the run, a baseline that it could not be compared with."""
    from gradewell._reports.comparisons.pairing import pair_rows

    with RunFinder(location) as finder:
        baseline = finder.find(reference)
        names = [step.name for step in baseline.spec.evaluators]
        if not any(step.name in names for step in plan.spec.evaluators):
            raise InputError(
                f"The run would have no metric in common with its baseline, whose evaluators are: "
                f"{', '.join(names) or 'none'}. Give its own the same names."
            )
        if baseline.spec.data.version != plan.spec.data.version:
            pair_rows(baseline, _PlannedRun(plan))


def check_prices(gates: Sequence[Gate], plan: Plan) -> None:
    """Refuse, before the run, a gate on the cost of a model that has no price."""
    spec = plan.spec
    if any(not step.metrics or "code" in step.config for step in spec.evaluators):
        return  # the user's own evaluator may turn out to have a "cost"
    connections = plan.target.step.connections if plan.target else ()
    unpriced = [each for each in connections if not each.has_prices]
    for gate in gates:
        if unpriced and spending_named(gate.name or ""):
            measure = gate.measure_among(planned_measures(spec))
            if measure.metric == COST:
                raise InputError(
                    f'The gate "{gate.text}" needs the prices of {unpriced[0].label}. Give its '
                    "input_price and output_price, for a million tokens."
                )


class _PlannedRun(ScoredRun):
    """A run that has its data, and no scores yet."""

    def __init__(self, plan: Plan) -> None:
        super().__init__(None, plan.spec.data.label, "queued", plan.spec)
        self._dataset = plan.dataset

    def data(self) -> Iterator[Fields]:
        return self._dataset.rows()

    def rows(self, positions: Sequence[int] | None = None) -> Iterator[StoredRow]:
        rows = (StoredRow(at, line.decode(), []) for at, line in enumerate(self._dataset.lines()))
        return rows if positions is None else (row for row in rows if row.position in positions)

    def flat_rows(self, rows: Iterable[StoredRow] | None = None) -> Iterator[Fields]:
        return iter(())

    @cached_property
    def summary(self) -> Summary:
        return RunTally.of(self.spec).summary({}, {})


def _are_alike(first: ScoredRun, second: ScoredRun) -> bool:
    """A result keeps its run's id even if its rows were edited."""
    return first.spec.data.rows == second.spec.data.rows and all(
        one == other for one, other in zip(first.flat_rows(), second.flat_rows(), strict=False)
    )


def _find_baseline(given: RunLike, finder: RunFinder) -> ScoredRun:
    """A name, or "latest", means the newest such run that finished and passed its gates.

    Otherwise a failed CI job would pass when it is run again, against its own failure.
    """
    found = finder.find(given)
    if found.spec.data.part:
        raise InputError(
            f"{found.label} has only the rows{found.spec.data.where_clause}, so it is no "
            f"baseline. Write the whole run: gradewell export {found.id} baseline.json"
        )
    if not isinstance(found, StoredRun) or given not in ("latest", found.record.name):
        found.require_every_row("be a baseline")
        return found
    record: Run | None = found.record
    while record:
        run = StoredRun(finder.store, record)
        if run.is_whole and not run.spec.early_stop and verdict_on(run, may_read_files=True).passed:
            return run
        name = None if given == "latest" else record.name
        record = next(iter(finder.store.runs.recent(1, before=record, name=name)), None)
    found.require_every_row("be a baseline")
    raise InputError(
        f'No run that "{given}" could mean has finished and passed its gates, so none is a '
        f"baseline. To accept one anyway, name it by its id, such as {found.id}."
    )
