"""The frozen description of a run: enough to report on it, and to tell whether it may resume."""

from typing import Any, Literal

from msgspec import Struct, field

from gradewell._core.chat import Instructions
from gradewell._core.errors import InputError, require_positive
from gradewell._core.scores import Metric
from gradewell._core.values import digest

TARGET = ""  # the target's name among a run's steps; no evaluator can have it
SIMULATOR = "simulated user"  # its name in a run's usage
PROBE_WRITER = "probe writer"  # likewise
HASHED = "hashed_settings"  # in a result file, all that is left of a step's config

VERSION = "metric version"  # in the config of an evaluator whose scores a release has corrected
TURN_RULE = "rule for conversations"

RunStatus = Literal["queued", "running", "completed", "paused", "interrupted", "canceled", "failed"]


class DataSpec(Struct, frozen=True, omit_defaults=True):
    label: str
    version: str
    rows: int
    columns: list[str]
    path: str | None = None
    where: list[str] = []  # the conditions that picked its rows, before `limit` and `sample`
    limit: int | None = None
    sample: int | None = None
    drawn_from: int | None = None  # the rows that were read, if a sample was asked for
    bad_rows: int = 0  # that could not be read and were skipped; of a sample, its share
    encodings: list[str] = []  # of its files, other than UTF-8
    part: list[str] = []  # the filters that picked these rows from a run that has others

    @property
    def is_cut(self) -> bool:
        """Whether `limit` or `sample` left rows out."""
        return self.rows == self.limit or self.rows == self.sample != self.drawn_from

    @property
    def where_clause(self) -> str:
        """To follow a count of its rows, as in "12 rows where topic=billing". Often empty."""
        conditions = " and ".join([*self.where, *self.part])
        return conditions and f" where {conditions}"


class Place(Struct, frozen=True, array_like=True):
    """Where an input is: the first of these outputs of the target, or else this column."""

    outputs: tuple[str, ...]
    column: tuple[str | int, ...] | None


class StepSpec(Struct, frozen=True, omit_defaults=True):
    """The target or an evaluator."""

    name: str
    fingerprint: str
    config: dict[str, Any]  # all that decides its results
    wiring: str  # a hash of where its inputs come from
    definition: dict[str, Any] | None = None  # how to build it again; None if only its caller can
    metrics: tuple[Metric, ...] = ()
    instructions: Instructions = {}  # to its judge, which its scores refer to
    arguments: dict[str, str] = {}  # of the user's code: a hash of each, to name one that changes
    reads: dict[str, Place] | None = None  # by input; None if it is unknown, or the whole row

    @property
    def settings(self) -> dict[str, str]:
        """A hash of each thing that decides its results, such as "judge" or "rubric".

        They tell what differs between two runs, and give away no address or path.
        """
        if isinstance(self.config.get(HASHED), dict):
            return dict(self.config[HASHED])
        values: dict[str, list[Any]] = {}
        configs = [self.config]
        for config in configs:
            for key, value in config.items():
                if key == "parts" and isinstance(value, list):  # a pushed run's may be anything
                    configs += (part for part in value if isinstance(part, dict))
                elif key in ("metric", "metrics") or key.endswith("threshold"):
                    values.setdefault("pass line", []).append(value)
                else:
                    values.setdefault("code" if key == "source" else key, []).append(value)
        return {name: digest(each)[:12] for name, each in values.items()}

    def differences(self, other: "StepSpec", *, has_turns: bool = False) -> list[str]:
        """The names of the settings that differ. `has_turns` says that conversations were scored.

        A file of the Azure SDK or of release 0.1 tells no settings, but is older than any version.
        """
        mine, theirs = self.settings, other.settings
        names = {**mine, **theirs} if mine and theirs else [VERSION]
        found = [name for name in names if mine.get(name) != theirs.get(name)]
        rules = {metric.name: metric.over_turns for metric in self.metrics}
        if has_turns and any(
            rules.get(m.name, m.over_turns) != m.over_turns for m in other.metrics
        ):
            found.append(TURN_RULE)
        return found


class Limits(Struct, frozen=True, omit_defaults=True):
    """Limits on a run's concurrency, time and spending. None of them changes a score."""

    concurrency: int | None = None
    timeout: float | None = None
    cache: bool = True
    max_cost: float | None = None
    token_budget: int | None = None
    executor: str | None = None  # "ray", or "local" as by default
    actors: int | None = None  # on Ray

    def __post_init__(self) -> None:
        require_positive("concurrency", self.concurrency, whole=True)
        require_positive("timeout", self.timeout)
        require_positive("max_cost", self.max_cost)
        require_positive("token_budget", self.token_budget, whole=True)
        require_positive("actors", self.actors, whole=True)
        if self.executor not in (None, "local", "ray"):
            raise InputError(f'executor must be "local" or "ray", not {self.executor!r}.')


class EarlyStop(Struct, frozen=True):
    """How far a run had got when its gates were settled."""

    rows_scored: int
    rows_total: int
    calls_saved: int  # to models, going by those that the scored rows took
    gates: int  # that shared the chance of a wrong verdict

    def __str__(self) -> str:
        left = self.rows_total - self.rows_scored
        calls = f" and about {self.calls_saved:,} model calls" if self.calls_saved else ""
        return (
            f"Stopped early, as the gates were settled on {self.rows_scored:,} of "
            f"{self.rows_total:,} rows, drawn at random. That saved {left:,} "
            f"row{'s' * (left > 1)} ({100 * left // self.rows_total}%){calls}."
        )


def version_key(evaluator: str) -> str:
    """An evaluator's key in a run's `versions`, where "data" is the dataset's."""
    return "evaluators.data" if evaluator == "data" else evaluator


class RunSpec(Struct, frozen=True, omit_defaults=True):
    data: DataSpec
    evaluators: list[StepSpec]
    target: StepSpec | None = None
    simulator: StepSpec | None = None  # the model that plays the user
    mappings: dict[str, dict[str, Any]] = {}  # by evaluator name, "default" or "target"
    repeats: int = 1
    cluster_by: str | None = None  # the column whose rows are not independent
    versions: dict[str, str] = {}  # from the library: "data", and by `version_key`
    gates: list[str] = []
    baseline: str | None = None  # that gates refer to: a run's id, or a file's path
    limits: Limits = field(default_factory=Limits)
    cap_group: str | None = None  # runs that have the same one spend from the same caps
    has_mixed_targets: bool = False  # it was resumed with a changed target, as the user asked
    stop_early: bool = False  # it is to stop once its gates are settled
    early_stop: EarlyStop | None = None  # it did, and has not been resumed since
    warnings: list[str] = []  # given while it was planned or run

    @property
    def steps(self) -> list[StepSpec]:
        return [self.target, *self.evaluators] if self.target else self.evaluators

    @property
    def size(self) -> int:
        """How many times a row goes through the steps."""
        return self.data.rows * self.repeats
