"""The frozen description of a run: enough to report on it, and to tell whether it may resume."""

from typing import Any, Literal

from msgspec import Struct, field

from gradewell.core.errors import InputError
from gradewell.core.scores import Metric

TARGET = ""  # the target's name among a run's steps; no evaluator can have it

RunStatus = Literal["running", "completed", "paused", "interrupted", "failed"]


class DataSpec(Struct, frozen=True, omit_defaults=True):
    label: str
    version: str
    rows: int
    columns: list[str]
    path: str | None = None
    limit: int | None = None
    sample: int | None = None


class StepSpec(Struct, frozen=True, omit_defaults=True):
    """The target or an evaluator."""

    name: str
    fingerprint: str
    config: dict[str, Any]  # all that decides its results
    definition: dict[str, Any] | None = None  # how to build it again; None if only its caller can
    metrics: tuple[Metric, ...] = ()


class Limits(Struct, frozen=True, omit_defaults=True):
    """How a run may go about its work. None of this changes a score."""

    concurrency: int | None = None
    timeout: float | None = None

    def __post_init__(self) -> None:
        require_positive("concurrency", self.concurrency, whole=True)
        require_positive("timeout", self.timeout)


class RunSpec(Struct, frozen=True, omit_defaults=True):
    data: DataSpec
    evaluators: list[StepSpec]
    target: StepSpec | None = None
    mappings: dict[str, dict[str, Any]] = {}  # by evaluator name, "default" or "target"
    repeats: int = 1
    limits: Limits = field(default_factory=Limits)

    @property
    def size(self) -> int:
        """How many times a row goes through the steps."""
        return self.data.rows * self.repeats


def require_positive(option: str, value: object, *, whole: bool = False) -> None:
    if value is None:
        return
    kinds = (int,) if whole else (int, float)
    if isinstance(value, bool) or not isinstance(value, kinds) or not value > 0:
        kind = "a whole number" if whole else "a number"
        raise InputError(f"{option} must be {kind} above zero, not {value!r}.")
