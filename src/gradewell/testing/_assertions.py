"""Gates as assertions, for pytest and its like."""

from gradewell._api.gating import gate_run
from gradewell._api.result import EvaluationResult, RunLike
from gradewell._core.errors import InputError
from gradewell._store import Location


def assert_gates(
    result: RunLike, *gates: str, baseline: RunLike | None = None, store: Location = None
) -> None:
    """Fail, showing the worst rows, unless a result meets every gate, such as "groundedness>=4".

    With no gate and no baseline, they are those of the definition that was run.
    """
    __tracebackhide__ = True  # pytest then points at the caller's line
    if not gates and baseline is None and isinstance(result, EvaluationResult):
        gates, baseline = result._gates, result._baseline
    if not gates and baseline is None:
        raise InputError("assert_gates() needs a gate or a baseline, or it would check nothing.")
    gating = gate_run(result, gates, baseline, store)
    if not gating.passed:
        raise AssertionError("\n\n".join(str(each) for each in gating.results if not each.passed))
