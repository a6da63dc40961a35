"""Working off the queue."""

import asyncio
import contextlib
import logging
import threading

from gradewell._api.running import planned
from gradewell._core.errors import GradewellError, describe_error
from gradewell._core.loops import in_background
from gradewell._engine.resume import continuation_of
from gradewell._engine.runner import Runner, beating
from gradewell._reports.preparing import preparations
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell._store.database import StoreError
from gradewell._store.runs import Owner, Run

_POLL_SECONDS = 0.1
_SECONDS_AFTER_A_FAULT = 3.0
_SECONDS_BETWEEN_PREPARATIONS = 2.0
_SECONDS_AFTER_A_FAILED_PREPARATION = 30.0

_log = logging.getLogger("gradewell.worker")


class Worker:
    """Its runs share one process, and so each provider's limiter."""

    def __init__(self, store: Store, runs_at_once: int) -> None:
        self._store = store
        self._runs_at_once = runs_at_once
        self._busy: dict[threading.Thread, Runner] = {}

    def work_until(self, stop: threading.Event) -> None:
        """On the way out, unfinished runs go back to the queue with what they have stored."""
        # Nothing is lost if a preparation is left behind.
        with in_background(self._prepare_until, "preparer", patience=1):
            try:
                pause = 0.0
                while not stop.wait(pause):
                    try:
                        pause = 0.0 if self._start_next() else _POLL_SECONDS
                    except StoreError as error:
                        _log.warning("%s", error)
                        pause = _SECONDS_AFTER_A_FAULT
            finally:
                for runner in self._busy.values():
                    runner.interrupt()
                for thread in self._busy:
                    thread.join()

    def _prepare_until(self, ended: threading.Event) -> None:
        """With no run to work on, make the pages of large runs quick, whoever made the runs."""
        pause = _SECONDS_BETWEEN_PREPARATIONS
        while not ended.wait(pause):
            pause = _SECONDS_BETWEEN_PREPARATIONS
            try:
                for task in () if self._busy else preparations(self._store):
                    if self._busy or ended.is_set():
                        break
                    task()
            except Exception as error:  # such as a run deleted meanwhile; pages do without
                _log.debug("A run's pages were not prepared: %s", describe_error(error))
                pause = _SECONDS_AFTER_A_FAILED_PREPARATION

    def _start_next(self) -> bool:
        self._busy = {thread: each for thread, each in self._busy.items() if thread.is_alive()}
        if len(self._busy) >= self._runs_at_once:
            return False
        with contextlib.ExitStack() as lease:
            owner = lease.enter_context(contextlib.closing(Owner.new()))
            if not (run := self._store.queue.take(owner)):
                return False
            lease.pop_all()  # the run's thread closes it
        runner = Runner(taken_by=owner)
        thread = threading.Thread(target=self._work, args=(run, owner, runner), daemon=True)
        self._busy[thread] = runner
        thread.start()
        return True

    def _work(self, run: Run, owner: Owner, runner: Runner) -> None:
        store = self._store
        _log.info("Run %s started", run.id)
        try:
            with contextlib.ExitStack() as stack:
                with beating(store, run, owner, lambda: run.rows_done):
                    job = continuation_of(run, store)
                    (plan,) = stack.enter_context(planned([job], store))
                finished = runner.run(plan, store)
            _ = StoredRun(store, finished).summary  # so that no request has to add it up
            _log.info("Run %s is %s", run.id, finished.status)
        except (StoreError, asyncio.CancelledError) as error:
            # It was canceled, or else it stays in the queue for whoever can go on with it.
            _log.info("Run %s was left. %s", run.id, error)
        except Exception as error:
            is_expected = isinstance(error, GradewellError)
            reason = str(error) if is_expected else describe_error(error)
            _log.warning("Run %s failed: %s", run.id, reason, exc_info=not is_expected)
            with contextlib.suppress(StoreError):  # the runner may have said so already
                store.runs.release(run, owner, "failed", stop_reason=reason)
        finally:
            owner.close()
