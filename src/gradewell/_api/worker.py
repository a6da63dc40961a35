"""Working off the queue."""

import asyncio
import contextlib
import logging
import os
import subprocess
import sys
import threading
import time
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import msgspec

from gradewell._api.gating import verdict_on, watch_for
from gradewell._api.monitors import Monitor, keep_watch
from gradewell._api.running import planned
from gradewell._core.errors import GradewellError, describe_error
from gradewell._core.exiting import exit_process
from gradewell._core.loops import in_background
from gradewell._core.processes import at_end_of_input, kill_family, stop_child
from gradewell._core.secrets import hidden
from gradewell._core.spec import RunSpec
from gradewell._engine.resume import continuation_of
from gradewell._engine.runner import Runner, beating
from gradewell._evaluators.catalog import is_built_in
from gradewell._evaluators.entries import parse_entry
from gradewell._reports.checkpoint import CheckpointKeeper
from gradewell._reports.preparing import preparations
from gradewell._reports.run import StoredRun
from gradewell._store import Store
from gradewell._store.database import DiskFullError, StoreError
from gradewell._store.runs import DISK_FULL, Owner, Run
from gradewell._targets.catalog import is_prompty_file

_POLL_SECONDS = 0.1
_SECONDS_AFTER_A_FAULT = 3.0
_SECONDS_BETWEEN_PREPARATIONS = 2.0
_SECONDS_AFTER_A_FAILED_PREPARATION = 30.0

_CHILD = "from gradewell._api.worker import work_as_child; work_as_child()"
_SECONDS_BETWEEN_LOOKS = 0.25
_SECONDS_TO_STOP = 5
_LONGEST_SILENCE = 45  # seconds without a heartbeat, shortly before the lease would lapse
_LEFT = 75  # a child's exit status, if it left its run to the queue
_NO_ROOM = 74  # or if the store's disk is full
_WORTH_ANOTHER_TRY = (_LEFT, -9, -15)  # or it was killed from outside, as for lack of memory

_log = logging.getLogger("gradewell.worker")


class Worker:
    """Its runs share one process, and so each provider's limiter, unless they have user code."""

    def __init__(self, store: Store, runs_at_once: int, monitors: Sequence[Monitor] = ()) -> None:
        self._monitors = monitors
        self._store = store
        self._runs_at_once = runs_at_once
        self._busy: dict[threading.Thread, Runner] = {}

    def work_until(self, stop: threading.Event) -> None:
        """On the way out, unfinished runs go back to the queue with what they have stored."""
        # Nothing is lost if a preparation or a monitor is left behind.
        with (
            in_background(self._prepare_until, "preparer", patience=1),
            in_background(partial(keep_watch, self._monitors, self._store), "monitors", patience=1),
        ):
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
            owner = lease.enter_context(contextlib.closing(Owner.new(self._store.folder)))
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
            carry_out = _carry_out_apart if user_code_in(run.spec) else _carry_out
            carry_out(store, run, owner, runner)
            finished = store.runs.find(run.id)
            if finished.status in ("completed", "paused"):
                scored = StoredRun(store, finished)
                _ = scored.summary  # so that no request has to add it up
                if finished.status == "completed":
                    verdict_on(scored)  # which is kept, for lists of runs
            _log.info("Run %s is %s", run.id, finished.status)
        except DiskFullError as error:
            _log.warning("Run %s failed: %s", run.id, error)
            _fail_for_lack_of_room(store, run, owner, runner)
        except (GradewellError, asyncio.CancelledError) as error:
            # It was canceled, or else it stays in the queue for whoever can go on with it.
            _log.info("Run %s was left. %s", run.id, error)
        finally:
            owner.close()


def _carry_out(store: Store, run: Run, owner: Owner, runner: Runner) -> None:
    try:
        with contextlib.ExitStack() as stack:
            with beating(store, run, owner):
                (plan,) = stack.enter_context(planned([continuation_of(run, store)], store))
            watch = partial(watch_for, store, may_read_files=False)
            runner.run(plan, store, CheckpointKeeper, watch)
    except StoreError:
        raise
    except Exception as error:
        is_expected = isinstance(error, GradewellError)
        reason = str(error) if is_expected else describe_error(error)
        _log.warning("Run %s failed: %s", run.id, reason, exc_info=not is_expected)
        _fail(store, run, owner, reason)


def _fail(store: Store, run: Run, owner: Owner, reason: str) -> None:
    with contextlib.suppress(StoreError):  # the runner may have said how it ended
        store.runs.release(store.runs.find(run.id), owner, "failed", stop_reason=reason)


def _fail_for_lack_of_room(store: Store, run: Run, owner: Owner, runner: Runner) -> None:
    """Storing the failure needs room too. Until there is some, a flag tells readers."""
    flag = Path(owner.full_disk_flag) if owner.full_disk_flag else None
    with contextlib.suppress(GradewellError, asyncio.CancelledError):  # it was canceled, or we stop
        while True:
            try:
                store.runs.release(store.runs.find(run.id), owner, "failed", stop_reason=DISK_FULL)
                break
            except DiskFullError:
                with contextlib.suppress(OSError):
                    if flag:
                        flag.touch()
                runner.pause(_SECONDS_BETWEEN_LOOKS)
    if flag:
        flag.unlink(missing_ok=True)


def user_code_in(spec: RunSpec) -> list[str]:
    """What a run's steps import. A Python grader is not counted: it has its own process anyway."""
    target = (spec.target and spec.target.definition) or {}
    entries = (parse_entry(step.name, step.definition or {}) for step in spec.evaluators)
    sources = [each.source for each in entries if not is_built_in(each.source)]
    sources.append(target.get("flow") or target.get("use") or "")
    return [each for each in sources if each and not is_prompty_file(each)]


def _carry_out_apart(store: Store, run: Run, owner: Owner, runner: Runner) -> None:
    """In a new process, which imports the code as it now is, and alone suffers what that does."""
    command = [sys.executable, "-P", "-B", "-c", _CHILD, run.id, str(owner)]
    environment = os.environ | {"GRADEWELL_STORE": store.location}  # which may hold a password
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, env=environment, start_new_session=True
    ) as child:
        silence: float | None = 0.0
        try:
            while silence is not None and silence < _LONGEST_SILENCE and child.poll() is None:
                runner.pause(_SECONDS_BETWEEN_LOOKS)
                silence = store.queue.silence(run, owner)
            status = child.poll()
        finally:
            stop_child(child, _SECONDS_TO_STOP)
            kill_family(child.pid)
    if status == _NO_ROOM:
        raise DiskFullError(DISK_FULL)
    if silence is not None and status is None:
        _fail(store, run, owner, f"Its code blocked its whole process for {_LONGEST_SILENCE} s.")
    elif silence is not None and status not in _WORTH_ANOTHER_TRY:
        reason = (
            f"Its process ended with status {status}: its target or an evaluator exited or crashed."
        )
        _fail(store, run, owner, reason)


def work_as_child() -> None:
    """Carry out the run that the arguments name, under the lease of the worker that started us."""
    run_id, lease = sys.argv[1:]
    owner = msgspec.json.decode(lease, type=Owner)
    runner = Runner(taken_by=owner)

    def stop() -> None:
        runner.interrupt()
        time.sleep(_SECONDS_TO_STOP)  # the worker may be dead, and so unable to see to this
        kill_family(os.getpid())

    at_end_of_input(stop)
    log_to_the_terminal()
    try:
        with Store() as store:
            _carry_out(store, store.runs.find(run_id), owner, runner)
    except DiskFullError:
        exit_process(_NO_ROOM)
    except (GradewellError, asyncio.CancelledError):
        exit_process(_LEFT)
    exit_process(0)


class _WithoutSecrets(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        return hidden(super().format(record))


def log_to_the_terminal() -> None:
    terminal = logging.StreamHandler()
    terminal.setFormatter(_WithoutSecrets("%(asctime)s %(message)s", "%Y-%m-%d %H:%M:%S"))
    logging.basicConfig(handlers=[terminal])
    logging.getLogger("gradewell").setLevel(logging.INFO)
