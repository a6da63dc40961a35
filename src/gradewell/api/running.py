"""From a job to its report: the way that every door takes."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext

from gradewell.data.dataset import load_dataset
from gradewell.engine.job import Job
from gradewell.engine.plan import make_plan
from gradewell.engine.runner import Runner
from gradewell.reports.report import Report
from gradewell.store import Location, Store


@contextmanager
def run_job(job: Job, location: Location, runner: Runner, *, progress: bool) -> Iterator[Report]:
    """Check the job, run it, and lend its report for as long as the store is open."""
    with load_dataset(job.data, limit=job.limit, sample=job.sample) as dataset:
        plan = make_plan(job, dataset)
        with Store(location) as store:
            if progress:
                from gradewell.api.progress import showing  # Rich is slow to import
            with showing(runner.progress) if progress else nullcontext():
                run = runner.run(plan, store)
            yield Report(store, run)
