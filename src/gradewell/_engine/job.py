"""What a door asks the engine to do."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

from gradewell._core.errors import InputError
from gradewell._core.scores import Outcome, Usage
from gradewell._core.spec import Limits
from gradewell._data.readers import Source
from gradewell._data.readers.files import source_of
from gradewell._evaluators.base import Evaluator
from gradewell._models.connection import Connection
from gradewell._store.library import is_reference
from gradewell._targets.base import Target

DEFAULT_MAPPING = "default"
TARGET_MAPPING = "target"
DATASET, RUN, TRACES = _KINDS = ("dataset", "run", "traces")


class Stored(NamedTuple):
    """Data that is in the store, as `dataset:NAME`, `run:RUN` or `traces:SERVICE` names it."""

    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind}:{self.name}"


def python_mapping(key: str, column: str) -> str:
    return (
        f'evaluator_config={{"default": {{"column_mapping": {{"{key}": "${{data.{column}}}"}}}}}}'
    )


@dataclass(frozen=True, kw_only=True)
class Job:
    """One run's data, steps and options, before they are checked."""

    data: Source | None  # None if it is a stored run's
    data_label: str | None = None  # what to call rows that are no file
    stored: Stored | None = None  # if given, the data is taken from there
    evaluators: dict[str, Evaluator]
    target: Target | None = None
    simulate: Connection | bool = False  # who plays the user; True is the first evaluator's judge
    max_turns: int | None = None
    mappings: dict[str, dict[str, Any]] = field(default_factory=dict)
    where: list[str] = field(default_factory=list)
    picked_by: list[str] = field(default_factory=list)  # the `where` of the earlier run
    limit: int | None = None
    sample: int | None = None
    skip_bad_rows: bool = False
    bad_rows: int = 0  # that were skipped when the stored rows were first read
    repeats: int = 1
    cluster_by: str | None = None
    gates: list[str] = field(default_factory=list)
    baseline: str | None = None
    stop_early: bool = False
    limits: Limits = field(default_factory=Limits)
    resume: str | None = None  # the run to go on with
    retry_errors: bool = False
    allow_changed_target: bool = False
    is_finding: Callable[[Outcome], bool] | None = None  # a target's error that is not retried
    spent: dict[str, Usage] = field(default_factory=dict)  # on making its data, and by whom
    cap_group: str | None = None  # as in its run's spec
    scratch_for: str | None = None  # the run that this one only serves, and is not listed beside
    name: str | None = None
    description: str | None = None
    tags: dict[str, str] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)  # given as its evaluators were built
    suggest_mapping: Callable[[str, str], str] = python_mapping  # in the door's own words

    @property
    def secrets(self) -> list[str]:
        """Those that its evaluators look for."""
        return [text for step in self.evaluators.values() for text in step.secrets]


def stored_in(data: object, folder: Path | None = None) -> Stored | None:
    """What the data names in the store, if anything.

    With a `folder`, a bare name is a dataset's, unless a file there has it.
    """
    if isinstance(data, str):
        kind, colon, name = data.partition(":")
        if colon and kind in _KINDS:
            return Stored(kind, name)
        if folder and is_reference(data) and not Path(data).suffix:
            return None if (folder / data).exists() else Stored(DATASET, data)
    if not isinstance(data, dict) or not {"run_id", "rows"} <= set(data):
        return None
    match data:
        case {"run": {"spec": {"data": {"part": [_, *_]}}}}:
            raise InputError(
                "This result is only a part of its run, and cannot stand for it. To keep its rows "
                f"as data: gradewell datasets add NAME run:{data['run_id']} --where FILTER"
            )
    return Stored(RUN, str(data["run_id"]))


def source_in(data: Source, folder: Path) -> Source:
    """The data, with its files found in `folder`. The "?" of a stored one is no pattern."""
    return data if isinstance(data, str) and stored_in(data) else source_of(data, folder)


def variant_name(name: str | None, label: str | None) -> str | None:
    """The name of one of the runs that several targets give."""
    return f"{name} [{label}]" if name and label else name or label


def is_file_reference(reference: str) -> bool:
    """Whether it names an exported result, rather than a stored run."""
    return reference.lower().endswith(".json")


def baseline_from(reference: str, folder: Path) -> str:
    return str((folder / reference).resolve()) if is_file_reference(reference) else reference
