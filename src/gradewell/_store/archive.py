"""A whole run as JSON lines, to carry it from one store to another: a header, then each row."""

from collections.abc import Callable, Iterator
from contextlib import closing
from itertools import chain
from typing import IO, Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct, structs

from gradewell._core.errors import InputError, NotFoundError
from gradewell._core.scores import Outcome, Usage
from gradewell._core.spec import TARGET, Limits, RunSpec, RunStatus
from gradewell._core.values import Fields, compact_json
from gradewell._data.dataset import load_dataset
from gradewell._data.readers.limits import MAX_NESTING, MAX_ROW_SIZE, too_deep
from gradewell._store import Store
from gradewell._store.results import StepResult, StoredRow
from gradewell._store.runs import Owner, Run

_MOST_REPEATS = 10_000
_MOST_STEPS = 1000
_MOST_HEADER_BYTES = 16 * 2**20
_MOST_ROW_BYTES = 2 * MAX_ROW_SIZE  # with its results
_MOST_NESTING = MAX_NESTING + 20  # a row's, and what is wrapped round it

T = TypeVar("T")
Check = Callable[[RunSpec, dict[str, Usage], Iterator[StoredRow]], None]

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


def restore(store: Store, file: IO[bytes], check: Check | None = None) -> Run:
    """Store the run in a seekable file, under its own id. All of it is checked first.

    A run that is there already is brought up to date, so a push can always be tried again.
    `check` sees the run before anything is stored, and may refuse it.
    """
    try:
        header = _header(file)
        known = _known(store, header)
        if known and (known.status, known.finished_at) == (header.status, header.finished_at):
            return known  # as always, where a client and its server share a store
        with load_dataset(row.fields for row in _rows(file, header)) as dataset:
            data = header.spec.data
            found = (dataset.version, dataset.row_count, sorted(dataset.columns))
            if found != (data.version, data.rows, sorted(data.columns)):
                raise InputError("The run arrived incomplete or changed. Send it again.")
            if check:
                both = enumerate(zip(dataset.lines(), _rows(file, header), strict=True))
                rows = (StoredRow(n, line.decode(), row.outcomes) for n, (line, row) in both)
                check(header.spec, header.usage, rows)
            key = store.datasets.add(dataset)
    except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
        raise InputError(f"That is not a run as this version writes it: {error}") from None
    with closing(Owner.new()) as owner:
        if known:
            run = store.runs.claim(known, owner, known.spec.limits)
        else:
            named = header.name, header.description, header.tags
            born_as = header.id, header.created_at
            run = store.runs.create(_inert(header.spec), key, owner, *named, born_as)
        results = (
            StepResult(position, repeat, step, compact_json(outcome))
            for position, row in enumerate(_rows(file, header))
            for repeat, outcomes in enumerate(row.outcomes)
            for step, outcome in outcomes.items()
        )
        store.results.save_all(run, owner, results)
        ending = ("status", "rows_done", "stop_reason", "usage", "aggregates", "finished_at")
        spec = structs.replace(
            run.spec, stop_early=header.spec.stop_early, early_stop=header.spec.early_stop
        )
        store.runs.release(run, owner, spec=spec, **{key: getattr(header, key) for key in ending})
    return store.runs.find(run.id)


def _decoded(line: bytes, kind: type[T], most_bytes: int) -> T:
    if len(line) > most_bytes:
        raise InputError(f"A line of the run is over the limit of {most_bytes // 2**20} MB.")
    may_be_deep = line.count(b"[") + line.count(b"{") > _MOST_NESTING
    if may_be_deep and too_deep(msgspec.json.decode(line), _MOST_NESTING):
        raise InputError(f"A line of the run is nested deeper than {MAX_NESTING} levels.")
    return msgspec.json.decode(line, type=kind)


def _header(file: IO[bytes]) -> _Header:
    header = _decoded(file.readline(_MOST_HEADER_BYTES + 1), _Header, _MOST_HEADER_BYTES)
    spec = header.spec
    if header.status in ("queued", "running"):
        raise InputError("Only a run that has ended can be sent.")
    if not 0 < spec.repeats <= _MOST_REPEATS or len(spec.evaluators) > _MOST_STEPS:
        most = f"{_MOST_STEPS:,} evaluators and {_MOST_REPEATS:,} repeats"
        raise InputError(f"A run that is sent may have {most} at most.")
    names = [TARGET, *(step.name for step in spec.evaluators)]
    is_misnamed = len(set(names)) < len(names) or "\0" in "".join(names)
    if is_misnamed or (spec.target and spec.target.name != TARGET) or header.rows_done > spec.size:
        raise InputError("The run's description contradicts itself. Send it as it was written.")
    return header


def _rows(file: IO[bytes], header: _Header) -> Iterator[_Row]:
    steps = {step.name for step in header.spec.steps}
    file.seek(0)
    file.readline()
    while line := file.readline(_MOST_ROW_BYTES + 1):
        row = _decoded(line, _Row, _MOST_ROW_BYTES)
        if len(row.outcomes) != header.spec.repeats or any(o.keys() - steps for o in row.outcomes):
            raise InputError("The run has results that its own description does not list.")
        yield row


def _known(store: Store, header: _Header) -> Run | None:
    """The copy that is here already, if there is one."""
    try:
        known = store.runs.find(header.id)
    except NotFoundError:
        return None
    if known.id != header.id:  # it is another run's name
        return None
    ours, theirs = (
        structs.replace(_inert(run.spec), limits=Limits(), stop_early=False, early_stop=None)
        for run in (known, header)
    )
    if known.created_at != header.created_at or ours != theirs:
        raise InputError(f"Another run has the id {header.id} here.")
    if known.rows_done > header.rows_done or known.status == "queued":
        raise InputError(f"The copy of run {header.id} that is here has got further.")
    return known
