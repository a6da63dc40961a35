"""Gates as assertions, for pytest and its like."""

from gradewell._api.gating import gate_run
from gradewell._api.result import EvaluationResult, RunLike
from gradewell._core.errors import InputError
from gradewell._store import Location


def assert_gates(
    result: RunLike, *gates: str, baseline: RunLike | None = None, store: Location = None
) -> None:
    """Fail, showing the worst rows, unless a result meets every gate, such as "groundedness>=4".

    With no gate and no baseline, they are those that the run was made with.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if gates or baseline is not None:
        results = gate_run(result, gates, baseline, store).results
    else:
        results = result.gates if isinstance(result, EvaluationResult) else []
    if not results:
        raise InputError("assert_gates() needs a gate or a baseline, or it would check nothing.")
    if failed := [str(each) for each in results if not each.passed]:
        raise AssertionError("\n\n".join(failed))
