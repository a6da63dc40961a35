"""The exception tree. The class of an error decides what it costs: the start, a row or the run."""

import difflib
from collections.abc import Iterable
from typing import Literal

FailureKind = Literal[
    "input",  # the row lacks a value, or has one of the wrong type
    "exception",  # the user's own code raised
    "target",  # the target failed, so there was nothing to score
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


class GradewellError(Exception):
    """The base of every error that gradewell raises."""


class InputError(GradewellError, ValueError):
    """The data, the options or the set-up cannot work. The message names the cause and the cure."""


class RowError(GradewellError):
    """One row could not be scored. A run records it and goes on."""

    def __init__(self, kind: FailureKind, message: str, raw: str | None = None) -> None:
        super().__init__(kind, message, raw)
        self.kind = kind
        self.message = message
        self.raw = raw  # what the model or the server really said

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


class RunStoppedError(GradewellError):
    """No further row can succeed, as with a wrong key or a full disk. Stored results are kept."""

    run_id: str | None = None


class GradewellWarning(UserWarning):
    """Something that may make a result mean less than it seems to."""


def nearest(name: str, known: Iterable[str]) -> str | None:
    """The known name that `name` most plausibly misspells."""
    return next(iter(difflib.get_close_matches(name, list(known), n=1)), None)


def did_you_mean(name: str, known: Iterable[str]) -> str:
    """A sentence to append to a message, or nothing when no known name is close."""
    match = nearest(name, known)
    return f' Did you mean "{match}"?' if match else ""
