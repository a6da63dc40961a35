"""The command line's entry and exit. It imports little, to catch an early Ctrl-C."""

import io
import os
import signal
import sys
from typing import NoReturn, TextIO

from gradewell._cli.exit_codes import Exit
from gradewell._core.exiting import ForgivingFile, exit_process

_INTERRUPTED = 130  # as Typer reports Ctrl-C


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # a CI job that is cancelled
    sys.stderr, _ = _prepared(sys.stderr)
    sys.stdout, output = _prepared(sys.stdout)
    code = _run_command()
    for number in (signal.SIGINT, signal.SIGTERM):  # the outcome is settled
        signal.signal(number, lambda *_: os._exit(code))
    sys.stdout.flush()
    if output and output.failure:
        _say(f"Error: Standard output could not be written: {output.failure.strerror}.")
        code = code or Exit.BAD_INPUT
    exit_process(code)


def _prepared(stream: TextIO | None) -> tuple[TextIO, ForgivingFile | None]:
    """A stream that neither a narrow locale nor a failed write can make raise."""
    if isinstance(stream, io.TextIOWrapper) and stream.isatty():
        stream.reconfigure(errors="replace")
        return stream, None
    output = ForgivingFile(
        stream.fileno() if stream else os.open(os.devnull, os.O_WRONLY), "w", False
    )
    encoding = stream.encoding if stream else "utf-8"
    prepared = io.TextIOWrapper(io.BufferedWriter(output), encoding, "replace", line_buffering=True)
    return prepared, output


def _run_command() -> int:
    """Python exits with 1 after any error, but here 1 must mean that a gate failed."""
    try:
        from gradewell._cli.commands import app

        app(prog_name="gradewell")
    except SystemExit as ending:
        if ending.code != _INTERRUPTED:
            return int(ending.code or Exit.DONE)
    except KeyboardInterrupt:
        pass
    except BaseException as error:
        if not isinstance(error.__context__, KeyboardInterrupt):  # an import may have wrapped it
            _report(error)
            return Exit.INCOMPLETE
    _say("Interrupted.")
    return Exit.INCOMPLETE


def _report(error: BaseException) -> None:
    import traceback

    from gradewell._core.secrets import hidden

    _say(hidden("".join(traceback.format_exception(error))))
    _say("Error: gradewell stopped on the unexpected error above. What was stored is kept.")


def _say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)
