"""Ending a process with the code that we chose, whatever its streams and threads do."""

import atexit
import contextlib
import gc
import io
import os
import signal
import sys
import threading
import time
from typing import Any, NoReturn

_SECONDS_FOR_THREADS = 2
_MOST_SECONDS = 10  # with the exit handlers


class ForgivingFile(io.FileIO):
    """A stream whose failure is noted, not raised: a closed pipe must not cost a run its files."""

    failure: OSError | None = None

    def write(self, data: Any, /) -> int:
        if not self.failure:
            try:
                return super().write(data)
            except OSError as error:
                self.failure = error
        return len(data)


def exit_process(code: int) -> NoReturn:
    """Exit as usual, with files flushed, but without waiting long for the user's threads."""
    threads_ended = threading.Event()
    atexit.register(threads_ended.set)  # Python joins the threads first, and then calls this

    def watch() -> None:
        if not threads_ended.wait(_SECONDS_FOR_THREADS):
            _flush_open_files()
            if sys.platform != "win32" and not threads_ended.is_set():
                sys.unraisablehook = lambda _: None
                signal.pthread_kill(main_thread, signal.SIGALRM)  # which ends the joining

    def give_up() -> None:
        time.sleep(_MOST_SECONDS)
        os._exit(code)

    if sys.platform != "win32":
        signal.signal(signal.SIGALRM, signal.default_int_handler)
    # Python aborts if a thread is left holding a buffer's lock, so late prints get no buffer.
    with contextlib.suppress(OSError):
        unbuffered = ForgivingFile(sys.stderr.fileno(), "w", closefd=False)
        sys.stdout = sys.stderr = io.TextIOWrapper(
            unbuffered, sys.stderr.encoding, "replace", write_through=True
        )
    main_thread = threading.get_ident()
    for work in (watch, give_up):
        threading.Thread(target=work, daemon=True).start()
    sys.exit(code)


def _flush_open_files() -> None:
    """Python never closes a file that a living thread can reach, such as the user's own log."""
    for each in gc.get_objects():
        if type(each) in (io.TextIOWrapper, io.BufferedWriter):
            with contextlib.suppress(OSError, ValueError):
                each.flush()
