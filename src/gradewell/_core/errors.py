"""The exception tree. The class of an error decides what it costs: the start, a row or the run."""

import difflib
import inspect
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Literal

from gradewell._core.secrets import hidden

FailureKind = Literal[
    "input",  # the row lacks a value, or has one of the wrong type
    "exception",  # the user's own code raised
    "target",  # the target failed, so there was nothing to score
    "simulator",  # the simulated user failed, through no fault of the target's
    "missing_output",  # the target's reply lacks what was to be read from it
    "timeout",
    "connection",
    "server",  # the provider kept failing
    "rejected",  # the provider refused this one request
    "content_filter",
    "context_overflow",
    "refusal",
    "cut_off",
    "unreadable",
    "out_of_range",
]

# As in pyproject.toml. Naming an extra's packages works however gradewell itself was installed.
EXTRAS = {
    "bedrock": ["botocore>=1.34"],
    "documents": ["html-to-markdown>=3.19", "pypdf[crypto]>=6.10"],
    "local": ["torch>=2.7", "transformers>=4.56"],
    "parquet": ["pyarrow>=20"],
    "postgres": ["psycopg[binary]>=3.2.1"],
    "ray": ["ray>=2.61,<3"],
}


class GradewellError(Exception):
    """The base of every error that gradewell raises. Its text holds no known secret."""

    def __str__(self) -> str:
        return hidden(super().__str__())


class InputError(GradewellError, ValueError):
    """The data, the options or the set-up cannot work. The message names the cause and the cure."""


class NotFoundError(InputError):
    """Nothing in the store has that name or id."""

    def __init__(self, message: str, advice: str = "") -> None:
        super().__init__(message, advice)
        self.for_callers = message  # of a server, who must not learn where its store is

    def __str__(self) -> str:
        return " ".join(filter(None, self.args))


class NoRowsError(InputError):
    """A sound filter that no row meets, such as "failed" where none did."""


class RowError(GradewellError):
    """One row could not be scored. A run records it and goes on."""

    def __init__(self, kind: FailureKind, message: str, raw: str | None = None) -> None:
        message, raw = hidden(message), hidden(raw)
        super().__init__(kind, message, raw)
        self.kind = kind
        self.message = message
        self.raw = raw  # what the model or the server really said

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class RunStoppedError(GradewellError):
    """No further row can succeed, as with a wrong key or a full disk. Stored results are kept."""

    run_id: str | None = None


class RowsFailedError(GradewellError):
    """The run finished and is stored, but some rows failed and the caller asked to be told."""

    def __init__(self, message: str, run_id: str) -> None:
        super().__init__(message, run_id)
        self.run_id = run_id

    def __str__(self) -> str:
        return f"{self.args[0]}\n`gradewell show {self.run_id}` has the details."


class GradewellWarning(UserWarning):
    """Something that may make a result mean less than it seems to."""


def describe_error(error: BaseException) -> str:
    """Any error's class and message, even if its own `__str__` is broken."""
    try:
        return hidden(f"{type(error).__name__}: {error}".removesuffix(": "))
    except Exception:
        return type(error).__name__


@contextmanager
def blaming(field: str) -> Iterator[None]:
    """Name the field in the message of an error that is raised inside."""
    try:
        yield
    except RowError as error:
        raise RowError(error.kind, f"{field}: {error.message}", error.raw) from None
    except InputError as error:
        raise InputError(f"{field}: {error}") from None


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most plausibly misspells."""
    return next(iter(difflib.get_close_matches(name, list(known), n=1)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known name is close."""
    match = nearest(name, known)
    return f' Did you mean "{match}"?' if match else ""


_MOST_NOTED, _LONGEST_NOTED = 20, 2000  # since a warning may come from every row, and quote it
_noted: ContextVar[list[str] | None] = ContextVar("noted warnings", default=None)


@contextmanager
def noting_warnings(earlier: Iterable[str] = ()) -> Iterator[list[str]]:
    """A list that gains each new warning given inside, and none of another thread's run."""
    token = _noted.set(noted := list(dict.fromkeys(earlier)))
    try:
        yield noted
    finally:
        _noted.reset(token)


def warn(message: str) -> None:
    """Warn, pointing at the line of the user's code that led here."""
    message, noted = hidden(message), _noted.get()
    brief = message[:_LONGEST_NOTED] + "…" * (len(message) > _LONGEST_NOTED)
    if noted is not None and brief not in noted and len(noted) < _MOST_NOTED:
        noted.append(brief)
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith(("gradewell.", "contextlib")):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, GradewellWarning, stacklevel=level)


def warn_of_unknown_options(
    given: Iterable[str], function: Callable[..., object], owner: str = ""
) -> None:
    """Unknown options are tolerated, so that programs written for the Azure SDK keep running."""
    for name in given:
        known = inspect.signature(function).parameters
        owner = owner or function.__name__
        warn(f'{owner}() has no option "{name}", so it is ignored.{did_you_mean(name, known)}')


def require_positive(option: str, value: object, *, whole: bool = False) -> None:
    if value is None:
        return
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not value > 0:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{option} must be {kind} above zero, not {value!r}.")


def missing_extra(purpose: str, extra: str) -> str:
    """The message for an optional part that is not installed."""
    packages = " ".join(f'"{each}"' for each in EXTRAS[extra])
    return f"{purpose} needs the extra gradewell[{extra}]. Add it with: pip install {packages}"
