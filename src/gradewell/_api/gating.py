"""Gates, from their texts to their results."""

import contextlib
from collections.abc import Sequence

import msgspec

from gradewell._api.result import RunFinder, RunLike
from gradewell._core.errors import InputError
from gradewell._engine.job import is_file_reference
from gradewell._reports.gates.conditions import GateResult, Gating, parse_gates
from gradewell._reports.run import StoredRun
from gradewell._store import Location, NoStoreError, Store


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
        against = None if baseline is None else finder.find(baseline)
        return apply_gates(gates, finder.find(run), against)


def stored_gating(scored: StoredRun, *, may_read_files: bool = True) -> Gating:
    """By the gates that the run was made with."""
    spec = scored.record.spec
    try:
        if spec.baseline and not may_read_files and is_file_reference(spec.baseline):
            raise InputError("Its baseline is a file, which the server does not read.")
        return gate_run(scored, spec.gates, spec.baseline, scored.store)
    except InputError as error:  # the baseline has gone since, which must not block an export
        gates = parse_gates(spec.gates, has_baseline=spec.baseline is not None)
        others = [gate.text for gate in gates if gate.subject != "regression"]
        unchecked = [
            GateResult.unchecked(gate.text, error) for gate in gates if gate.text not in others
        ]
        return Gating([*gate_run(scored, others, None, None).results, *unchecked])


def kept_gate_results(scored: StoredRun) -> list[GateResult]:
    """Of the stored gates, for a page: a comparison is slow, so they are checked only once."""
    spec, store = scored.record.spec, scored.store
    if not spec.gates:
        return []
    baseline_end = None
    with contextlib.suppress(InputError):
        baseline_end = store.runs.find(spec.baseline).finished_at if spec.baseline else None

    def check() -> bytes:
        return msgspec.json.encode(stored_gating(scored, may_read_files=False).results)

    kept = scored.kept(f"gate-results/{baseline_end}", check)
    return msgspec.json.decode(kept, type=list[GateResult])


def pinned_baseline(reference: str, location: Location | Store) -> str:
    """Found now, while "latest" still means the run before this one."""
    with RunFinder(location) as finder:
        try:
            found = finder.find(reference)
        except NoStoreError:
            raise InputError(
                f'The baseline "{reference}" is not here, as no run is stored yet. In a fresh '
                f"checkout, give a file: `gradewell export {reference} baseline.json` writes one."
            ) from None
    return reference if is_file_reference(reference) else found.id or reference
