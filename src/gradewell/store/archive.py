"""A whole run as JSON lines, to carry it from one store to another: a header, then each row."""

from collections.abc import Iterator
from itertools import chain, islice
from typing import IO, Annotated, Any, Literal

import msgspec
from msgspec import Meta, Struct, structs

from gradewell.core.errors import InputError, NotFoundError
from gradewell.core.scores import Outcome, Usage
from gradewell.core.spec import RunSpec, RunStatus
from gradewell.core.values import Fields
from gradewell.data.dataset import load_dataset
from gradewell.store import Store
from gradewell.store.lease import Owner
from gradewell.store.results import StepResult
from gradewell.store.runs import Run

_RESULTS_PER_TRANSACTION = 2000
_MOST_REPEATS = 10_000

_Moment = Annotated[float, Meta(ge=0, le=1e11)]


class _Header(Struct):
    format: Literal[1]
    id: Annotated[str, Meta(pattern=r"\A[0-9a-f]{12}\Z")]
    name: str | None
    description: str | None
    tags: dict[str, str]
    spec: RunSpec
    status: RunStatus
    stop_reason: str | None
    rows_done: Annotated[int, Meta(ge=0, lt=2**31)]
    usage: dict[str, Usage]
    aggregates: dict[str, dict[str, Any]]
    created_at: _Moment
    finished_at: _Moment | None


class _Row(Struct):
    fields: Fields
    outcomes: list[dict[str, Outcome]]  # for each repeat, by step


def archive_of(store: Store, run: Run) -> Iterator[bytes]:
    if run.status in ("queued", "running"):
        raise InputError(f"Run {run.id} is still {run.status}. Wait until it has ended.")
    fields = {name: getattr(run, name) for name in _Header.__struct_fields__[1:]}
    header = structs.replace(_Header(1, **fields), spec=_inert(run.spec))
    rows = (_Row(row.fields, row.outcomes) for row in store.results.rows(run))
    return (msgspec.json.encode(each) + b"\n" for each in chain([header], rows))


def _inert(spec: RunSpec) -> RunSpec:
    """Without what could make the other machine read a file, run code or call an address."""
    return structs.replace(
        spec,
        data=structs.replace(spec.data, path=None),
        evaluators=[structs.replace(step, definition=None) for step in spec.evaluators],
        target=spec.target and structs.replace(spec.target, definition=None),
        gates=[],
        baseline=None,
    )


def restore(store: Store, file: IO[bytes]) -> Run:
    """Store the run in a seekable file, under its own id. All of it is checked first.

    A run that is there already is brought up to date, so a push can always be tried again.
    """
    try:
        header = msgspec.json.decode(file.readline(), type=_Header)
        with load_dataset(row.fields for row in _rows(file, header)) as dataset:
            data = header.spec.data
            if (dataset.version, dataset.row_count) != (data.version, data.rows):
                raise InputError("The run arrived incomplete or changed. Send it again.")
            key = store.datasets.add(dataset)
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"That is not a run as this version writes it: {error}") from None
    owner = Owner.new()
    try:
        run = _claimed(store, header, key, owner)
        results = (
            StepResult(position, repeat, step, msgspec.json.encode(outcome).decode())
            for position, row in enumerate(_rows(file, header))
            for repeat, outcomes in enumerate(row.outcomes)
            for step, outcome in outcomes.items()
        )
        while batch := list(islice(results, _RESULTS_PER_TRANSACTION)):
            store.results.save(run, owner, batch)
        store.runs.release(
            run,
            owner,
            header.status,
            rows_done=header.rows_done,
            stop_reason=header.stop_reason,
            usage=header.usage,
            aggregates=header.aggregates,
            finished_at=header.finished_at,
        )
    finally:
        owner.retire()
    return store.runs.find(run.id)


def _rows(file: IO[bytes], header: _Header) -> Iterator[_Row]:
    steps = {step.name for step in header.spec.steps}
    if header.status in ("queued", "running") or not 0 < header.spec.repeats <= _MOST_REPEATS:
        raise InputError("Only a run that has ended can be sent.")
    file.seek(0)
    for line in islice(file, 1, None):
        row = msgspec.json.decode(line, type=_Row)
        if len(row.outcomes) != header.spec.repeats or any(o.keys() - steps for o in row.outcomes):
            raise InputError("The run has results that its own description does not list.")
        yield row


def _claimed(store: Store, header: _Header, dataset_key: int, owner: Owner) -> Run:
    try:
        known = store.runs.find(header.id)
    except NotFoundError:
        known = None
    if known is None or known.id != header.id:
        return store.runs.create(
            _inert(header.spec),
            dataset_key,
            owner,
            name=header.name,
            description=header.description,
            tags=header.tags,
            born_as=(header.id, header.created_at),
        )
    if (known.created_at, known.dataset_key) != (header.created_at, dataset_key):
        raise InputError(f"Another run has the id {header.id} here.")
    if known.rows_done > header.rows_done:
        raise InputError(f"The copy of run {header.id} that is here has got further.")
    return store.runs.claim(known, owner, known.spec.limits)
