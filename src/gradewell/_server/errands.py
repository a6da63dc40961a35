"""Paid work that a page starts and then waits for, such as finding a run's themes."""

import logging
import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass

from gradewell._core.errors import GradewellError

_log = logging.getLogger(__name__)


@dataclass
class Errand:
    is_running: bool = True
    error: Exception | None = None


class Errands:
    """Each runs on a thread of this process. Its calls are cached, so little is lost with it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._latest: dict[Hashable, Errand] = {}

    def latest(self, key: Hashable) -> Errand | None:
        return self._latest.get(key)

    def start(self, key: Hashable, work: Callable[[], object]) -> None:
        """Do nothing if it is under way."""
        with self._lock:
            if (last := self._latest.get(key)) and last.is_running:
                return
            errand = self._latest[key] = Errand()
        threading.Thread(target=_do, args=(errand, work), name="errand", daemon=True).start()


def _do(errand: Errand, work: Callable[[], object]) -> None:
    try:
        work()
    except Exception as error:
        if not isinstance(error, GradewellError):
            _log.exception("Work that a page started has failed.")
        errand.error = error.with_traceback(None)
    finally:
        errand.is_running = False
