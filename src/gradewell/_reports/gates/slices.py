"""A gate that names a slice: the same gate, on a run that has only the slice's rows."""

from collections.abc import Callable, Sequence

from msgspec import structs

from gradewell._core.errors import InputError
from gradewell._data.where import Where
from gradewell._reports.comparisons.compared import Compared
from gradewell._reports.gates.conditions import Gate, GateResult, Gating
from gradewell._reports.run import ScoredRun
from gradewell._reports.sliced_run import SlicedRun

ApplyGates = Callable[[Sequence[Gate], ScoredRun, ScoredRun | None], Gating]


def check_in_slice(
    gate: Gate, run: ScoredRun, against: Compared | None, apply: ApplyGates
) -> GateResult:
    """The rows that it names keep their numbers in the whole run."""
    gate.where.require_columns(run.data, run.spec.data.label)
    if not (positions := gate.where.positions(run.data())):
        return GateResult(gate.text, False, gate.where.why_none(run.data, "the run"))
    baseline = None
    if against and gate.subject == "regression":
        baseline = _baseline_of(gate.where, positions, against)
    [result] = apply([gate._replace(where=Where())], SlicedRun(run, positions), baseline).results
    rows = [structs.replace(row, position=positions[row.position]) for row in result.worst_rows]
    return structs.replace(result, worst_rows=rows)


def _baseline_of(where: Where, positions: list[int], against: Compared) -> SlicedRun:
    """The partners of the slice's rows, and the rows that the run lacks and may have had in it."""
    runs, wanted = against.runs, set(positions)
    paired = [old for old, new in runs.pairing.pairs if new in wanted]
    if not paired:
        raise InputError(f"The baseline has none of the rows with {where}. Make a new baseline.")
    possible = runs.baseline.may_meet(Where(where + runs.candidate.where))
    lacking = [at for at in runs.pairing.only_in_baseline if at in possible]
    rows = sorted(paired + lacking[: runs.expected.missing])  # the rest were left out on purpose
    return SlicedRun(runs.baseline, rows, is_cut=runs.baseline.spec.data.is_cut)
