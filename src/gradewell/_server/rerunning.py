"""A caller's wish to go on with a stored run, or to run it again.

Only definitions that this store's own users wrote are built: a pushed run is stored without any.
"""

from gradewell._api.queueing import enqueue_again, enqueue_rest
from gradewell._core.errors import InputError
from gradewell._core.spec import Limits
from gradewell._server.context import Context
from gradewell._store.runs import Run


def can_be_rebuilt(run: Run) -> bool:
    return bool(run.spec.steps) and all(step.definition is not None for step in run.spec.steps)


def resume(context: Context, run: Run, caps: Limits, *, retry_errors: bool = False) -> Run:
    """The run keeps the caps that are not given anew."""
    _admit(context, run)
    if run.is_active:
        raise InputError(f"Run {run.id} is already {run.status}.")
    if run.status == "completed" and not retry_errors:
        raise InputError(f"Run {run.id} is completed, so there is nothing to resume.")
    return enqueue_rest(run, context.store, caps, retry_errors=retry_errors)


def run_again(context: Context, run: Run) -> Run:
    _admit(context, run)
    return enqueue_again(run, context.store)


def _admit(context: Context, run: Run) -> None:
    if not can_be_rebuilt(run):
        raise InputError(
            f"This server cannot carry out run {run.id}: it was pushed here, or uses code or a key "
            "that only the program which started it has. Call evaluate() there again, with "
            f'resume="{run.id}" to go on with it.'
        )
    for step in run.spec.evaluators:  # it may date from a time when callers could send code
        if "type" in (step.definition or {}):
            context.offer.check_grader(step.definition)
