"""load_run(): a run from the store or from a file, as evaluate() returned it."""

import os
from collections.abc import Sequence

from gradewell._api.gating import verdict_on
from gradewell._api.result import EvaluationResult, RunFinder
from gradewell._core.errors import InputError, warn
from gradewell._reports.run import ResultRun, StoredRun
from gradewell._store import Location


def load_run(
    run: str | os.PathLike[str] = "latest",
    *,
    where: str | Sequence[str] | None = None,
    store: Location = None,
) -> EvaluationResult:
    """Return a stored run as evaluate() did. Nothing is run again.

    Args:
        run: Its id, the start of one, its name, "latest", or an exported .json file.
        where: Only the rows that meet these, such as "failed" or "tier=a", and their figures.
        store: A folder or a PostgreSQL URL. The default is GRADEWELL_STORE, or else .gradewell.
    """
    with RunFinder(store) as finder:
        found = finder.find(run)
        if isinstance(found, ResultRun):
            if where:
                raise InputError("where needs a stored run. Give the run's id, and not its file.")
            return EvaluationResult._of(found, [])
        assert isinstance(found, StoredRun)
        if found.status != "completed":
            warn(f"Run {found.id} is {found.status}, so its numbers are partial.")
        gates = [] if found.record.is_active else verdict_on(found, may_read_files=True).results
        if where:
            from gradewell._reports.browsing.part import RunPart  # NumPy is slow to import

            found = RunPart(found, [where] if isinstance(where, str) else where)
        return EvaluationResult._of(found, gates)
