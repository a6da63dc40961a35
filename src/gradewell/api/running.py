"""From a job to its report: the way that every door takes."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext

from gradewell.core.garbage import rarer_collections
from gradewell.data.dataset import load_dataset
from gradewell.engine.execution import Progress
from gradewell.engine.job import Job
from gradewell.engine.plan import Plan, make_plan
from gradewell.engine.rehearsal import Forecast, rehearse
from gradewell.engine.runner import Runner
from gradewell.reports.report import Report
from gradewell.store import Location, NoStoreError, Store


@contextmanager
def run_job(job: Job, location: Location, runner: Runner, *, progress: bool) -> Iterator[Report]:
    """Check the job, run it, and lend its report for as long as the store is open."""
    with (
        rarer_collections(),
        _planned(job) as plan,
        Store(location, create=not job.resume) as store,
    ):
        with _showing(runner.progress) if progress else nullcontext():
            run = runner.run(plan, store)
        yield Report(store, run)


def forecast_of(job: Job, location: Location) -> Forecast:
    """What the job would spend. Nothing is called, and nothing is stored."""
    with _planned(job) as plan:
        try:
            with Store(location, create=False) as store:
                return rehearse(plan, lambda keys: list(store.replies.find(keys)))
        except NoStoreError:
            return rehearse(plan, lambda keys: [])


@contextmanager
def _planned(job: Job) -> Iterator[Plan]:
    with load_dataset(job.data, limit=job.limit, sample=job.sample) as dataset:
        yield make_plan(job, dataset)


def _showing(progress: Progress) -> AbstractContextManager[None]:
    from gradewell.api.progress import showing  # Rich is slow to import

    return showing(progress)
