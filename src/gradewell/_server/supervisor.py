"""The server's own worker. It is another process, so that scoring never delays a request."""

import contextlib
import logging
import os
import subprocess
import sys
import threading

from gradewell._core.loops import in_background
from gradewell._core.processes import stop_child
from gradewell._store import Store

_SECONDS_TO_STOP = 20
_SECONDS_BEFORE_RESTART = 1

_log = logging.getLogger("gradewell.server")


def supervised_worker(store: Store) -> contextlib.AbstractContextManager[None]:
    """Keep a worker running. It stops when its standard input closes, as it does if we die."""
    command = [sys.executable, "-P", "-m", "gradewell", "worker", "--until-input-ends"]
    environment = os.environ | {"GRADEWELL_STORE": store.location}  # which may hold a password
    environment.pop("GRADEWELL_API_KEY", None)

    def supervise(ended: threading.Event) -> None:
        while not ended.is_set():
            with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment) as process:
                _put_behind_us(process)
                while process.poll() is None and not ended.wait(0.2):
                    pass
                if ended.is_set():
                    return stop_child(process, _SECONDS_TO_STOP)
            _log.warning("The worker ended with status %s. Starting another.", process.returncode)
            ended.wait(_SECONDS_BEFORE_RESTART)
        return None

    return in_background(supervise, "supervisor")


def _put_behind_us(process: subprocess.Popen[bytes]) -> None:
    """When the cores are full, requests go first."""
    if sys.platform != "win32":
        with contextlib.suppress(OSError):  # it may have died already
            os.setpriority(os.PRIO_PROCESS, process.pid, os.nice(0) + 10)
