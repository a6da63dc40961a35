"""Runs: what each was asked to do, how far it got, and which process works on it."""

import contextlib
import os
import secrets
import socket
import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import msgspec
import sqlalchemy as sa

from gradewell._core.errors import InputError, NotFoundError, did_you_mean
from gradewell._core.scores import Usage
from gradewell._core.secrets import hidden, without_keys
from gradewell._core.spec import Limits, RunSpec, RunStatus
from gradewell._core.values import compact_json, whole_text
from gradewell._store.database import Repository, StoreError
from gradewell._store.datasets import delete_unused
from gradewell._store.schema import (
    DOCUMENTS,
    derived,
    eval_runs,
    library,
    replies,
    results,
    runs,
)

HEARTBEAT_SECONDS = 2.0
_EXPIRY_SECONDS = 60.0

_held: set[str] = set()  # a lease that could not be given back, on a full disk, is not in here

DISK_FULL = "The store's disk is full. Make room, and then resume the run."
EVAL_RUN_PREFIX = "evalrun_"  # before its id, in the Evals API

# A scratch run does part of another run's audit or themes. Only its whole id finds it.
_SCRATCH = "scratch"
IS_LISTED = ~runs.c.id.startswith(_SCRATCH)

_RENEWAL = runs.update().where(
    runs.c.key == sa.bindparam("run"), runs.c.owner == sa.bindparam("holder")
)


def born_as_scratch(for_run: str) -> tuple[str, float]:
    return f"{_SCRATCH}{for_run}{secrets.token_hex(6)}", time.time()


class Owner(msgspec.Struct, frozen=True, omit_defaults=True):
    """The one process that works on a run. Its lease ends with its heartbeat, or its death."""

    host: str
    pid: int
    token: str
    # Where it puts an empty file if the disk is too full for the run to be stored as failed.
    full_disk_flag: str | None = None

    @classmethod
    def new(cls, folder: Path | None = None) -> Self:
        token = secrets.token_hex(8)
        flag = str(folder / f"disk-full-{token}") if folder else None
        owner = cls(socket.gethostname(), os.getpid(), token, flag)
        _held.add(owner.token)
        return owner

    def close(self) -> None:
        _held.discard(self.token)

    def is_alive(self, heartbeat_at: float) -> bool:
        if self.token in _held:
            return True
        if time.time() - heartbeat_at > _EXPIRY_SECONDS:
            return False
        return self.host != socket.gethostname() or (
            self.pid != os.getpid() and self._process_exists()
        )

    def _process_exists(self) -> bool:
        import psutil

        try:
            return psutil.Process(self.pid).status() != psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return False
        except psutil.AccessDenied:
            return True

    def __str__(self) -> str:
        return compact_json(self)


@dataclass(frozen=True)
class Run:
    key: int
    id: str
    name: str | None
    description: str | None
    tags: dict[str, str]
    dataset_key: int
    spec: RunSpec
    status: RunStatus
    stop_reason: str | None
    rows_done: int  # rows times repeats that have an outcome of every step, be it an error
    usage: dict[str, Usage]
    aggregates: dict[str, dict[str, Any]]
    summary: str | None
    created_at: float
    finished_at: float | None
    created_by: str | None = None  # the name of a server's key
    retry_errors: bool = False
    settled_at: float | None = None  # when it ended or its process died; None while it may change

    @property
    def is_active(self) -> bool:
        return self.status in ("queued", "running")

    @property
    def is_retrying(self) -> bool:
        """Whether every row has run, and its latest attempt is only to mend their errors."""
        return self.retry_errors and self.rows_done >= self.spec.size


class Runs(Repository):
    def create(
        self,
        spec: RunSpec,
        dataset_key: int,
        owner: Owner | None,
        name: str | None,
        description: str | None,
        tags: dict[str, str],
        born_as: tuple[str, float] | None = None,
        usage: dict[str, Usage] | None = None,
        also: Callable[[sa.Connection], None] = lambda connection: None,
    ) -> Run:
        """A run with no owner waits in the queue. One made elsewhere keeps its id and its time.

        What `also` writes is stored together with the run, or else neither is.
        """
        now = time.time()
        run_id, created_at = born_as or (secrets.token_hex(6), now)
        new = runs.insert().values(
            id=run_id,
            name=without_keys(name),
            description=without_keys(description),
            tags=compact_json(without_keys(tags)),
            dataset_key=dataset_key,
            spec=compact_json(spec),
            status="running" if owner else "queued",
            worker_deaths=None if owner else 0,
            rows_done=0,
            usage=compact_json(usage) if usage else None,
            created_at=created_at,
            created_by=self._author,
            owner=owner and str(owner),
            heartbeat_at=now,
        )
        with self._database.write() as connection:
            also(connection)
            return run_of(connection.execute(new.returning(runs)).one())

    def claim(self, run: Run, owner: Owner, limits: Limits, *, retry_errors: bool = False) -> Run:
        """Take a run over to go on with it, under new limits."""
        state = {"status": "running", "owner": str(owner), "worker_deaths": None}
        return self._reopen(run, limits, retry_errors=retry_errors, **state)

    def requeue(self, run: Run, limits: Limits, *, retry_errors: bool) -> Run:
        """Leave it to a worker to go on with a run, under new limits."""
        return self._reopen(
            run, limits, status="queued", owner=None, worker_deaths=0, retry_errors=retry_errors
        )

    def _reopen(self, run: Run, limits: Limits, **state: object) -> Run:
        changes = runs.update().where(runs.c.key == run.key)
        changes = changes.values(
            spec=compact_json(msgspec.structs.replace(run.spec, limits=limits)),
            stop_reason=None,
            summary=None,
            finished_at=None,
            heartbeat_at=time.time(),
            **state,
        )
        with self._database.write() as connection:
            _refuse_if_owned(connection, run)
            connection.execute(derived.delete().where(derived.c.run_key == run.key))
            return run_of(connection.execute(changes.returning(runs)).one())

    def delete(self, run: Run) -> None:
        """Remove a run, and its rows unless another run or the library has them. Labels stay."""
        for scratch in self._select(runs.c.id.startswith(_SCRATCH + run.id), None):
            self.delete(scratch)  # which a process that was killed leaves behind
        with self._database.write() as connection:
            _refuse_if_owned(connection, run)
            documents = library.c.kind.in_(DOCUMENTS) & (library.c.name == run.id)
            connection.execute(library.delete().where(documents))
            for table in (results, derived, replies):
                connection.execute(table.delete().where(table.c.run_key == run.key))
            link = eval_runs.update().where(eval_runs.c.run_key == run.key)
            connection.execute(link.values(data_source=None))
            connection.execute(runs.delete().where(runs.c.key == run.key))
            delete_unused(connection, run.dataset_key)

    def find(self, reference: str) -> Run:
        """The run with this id, the newest with this name, the only one so begun, or "latest"."""
        reference = whole_text(reference).replace("\0", "\ufffd")
        if reference == "latest":
            conditions = [IS_LISTED]
        else:
            run_id = reference.removeprefix(EVAL_RUN_PREFIX)
            conditions = [runs.c.id == run_id, runs.c.name == reference]
        for condition in conditions:
            if found := self._select(condition, limit=1):
                return found[0]
        found = self._select(IS_LISTED & runs.c.id.startswith(reference, autoescape=True), limit=6)
        if len(found) == 1 and reference:
            return found[0]
        if found and reference:
            ids = ", ".join(run.id for run in found)
            raise InputError(f'Several runs start with "{reference}": {ids}. Type more of the id.')
        recent = self.recent(100)
        if not recent:
            raise NotFoundError("There are no runs yet.", f"The store is {self._database.label}.")
        names = [text for run in recent for text in (run.id, run.name) if text]
        raise NotFoundError(
            f'There is no run "{reference}".{did_you_mean(reference, [*names, "latest"])}',
            f"`gradewell runs` lists those in {self._database.label}.",
        )

    def data_file(self, reference: str) -> str | None:
        """The file that a run's rows came from, through any earlier runs that it took them from."""
        with contextlib.suppress(NotFoundError):
            data = self.find(reference).spec.data
            is_taken = data.path is None and data.label.startswith("run ")
            return self.data_file(data.label.removeprefix("run ")) if is_taken else data.path
        return None

    def recent(
        self, limit: int | None = None, before: Run | None = None, name: str | None = None
    ) -> list[Run]:
        older = IS_LISTED & (runs.c.key < before.key) if before else IS_LISTED
        return self._select(older & (runs.c.name == name) if name else older, limit)

    @staticmethod
    def renew(connection: sa.Connection, run: Run, owner: Owner, /, **changes: Any) -> None:
        """Prove, inside a transaction, that the run is still the owner's to write to."""
        values = {"run": run.key, "holder": str(owner), "heartbeat_at": time.time(), **changes}
        if not connection.execute(_RENEWAL, values).rowcount:
            raise StoreError(
                f"Run {run.id} was canceled, deleted or taken over by another process."
            )

    def respecify(self, run: Run, owner: Owner, spec: RunSpec) -> Run:
        with self._database.write() as connection:
            self.renew(connection, run, owner, spec=compact_json(spec))
        return replace(run, spec=spec)

    def spent_by_group(self, run: Run) -> Usage:
        """What the other runs that share this one's caps have spent."""
        if run.spec.cap_group is None:
            return Usage()
        mark = compact_json({"cap_group": run.spec.cap_group})[1:-1]
        others = self._select(runs.c.spec.contains(mark) & (runs.c.key != run.key), None)
        return Usage.total(usage for each in others for usage in each.usage.values())

    def beat(self, run: Run, owner: Owner) -> None:
        with self._database.write(alone=False) as connection:
            self.renew(connection, run, owner)

    def release(self, run: Run, owner: Owner, status: RunStatus, **changes: Any) -> None:
        """End the owner's attempt at a run. `changes` are the fields of `Run` that it changed."""
        ended = replace(replace(run, stop_reason=None, aggregates={}), **changes)
        with self._database.write() as connection:
            self.renew(
                connection,
                run,
                owner,
                status=status,
                stop_reason=hidden(ended.stop_reason),
                usage=compact_json(ended.usage),
                aggregates=compact_json(hidden(ended.aggregates)),
                summary=None,  # one made meanwhile lacks the later rows
                finished_at=None if status == "queued" else ended.finished_at or time.time(),
                owner=None,
                retry_errors=run.retry_errors and status != "completed",
                **({"spec": compact_json(ended.spec)} if "spec" in changes else {}),
                **({"rows_done": ended.rows_done} if "rows_done" in changes else {}),
            )

    def keep_summary(self, run: Run, summary: str) -> None:
        """Remember a summary, unless the run has gone on since it was read."""
        unchanged = (runs.c.key == run.key) & (runs.c.finished_at == run.finished_at)
        self._database.execute(runs.update().where(unchanged).values(summary=summary))

    def _select(self, condition: sa.ColumnElement[bool], limit: int | None) -> list[Run]:
        query = sa.select(*self._database.columns(runs)).where(condition)
        query = query.order_by(runs.c.key.desc()).limit(limit)
        return [run_of(record) for record in self._database.rows(query)]


def is_owned(record: sa.Row[Any]) -> bool:
    return bool(record.owner) and msgspec.json.decode(record.owner, type=Owner).is_alive(
        record.heartbeat_at
    )


def _refuse_if_owned(connection: sa.Connection, run: Run) -> None:
    lease = sa.select(*runs.c["owner", "heartbeat_at"]).where(runs.c.key == run.key)
    record = connection.execute(lease).first()
    if record is None:
        raise InputError(f"Run {run.id} has been deleted.")
    if is_owned(record):
        owner = msgspec.json.decode(record.owner, type=Owner)
        raise InputError(
            f"Run {run.id} is still running, in process {owner.pid} on {owner.host}. "
            "Wait for it, or stop it first."
        )


def _is_out_of_room(record: sa.Row[Any]) -> bool:
    owner = msgspec.json.decode(record.owner, type=Owner) if record.owner else None
    flag = owner.full_disk_flag if owner else None
    return flag is not None and os.path.exists(flag)  # noqa: PTH110, since it never raises


def status_of(record: sa.Row[Any]) -> RunStatus:
    """A process that dies cannot say so."""
    status: RunStatus = record.status
    if _is_out_of_room(record):
        return "failed"
    if status == "running" and not is_owned(record):
        return "interrupted" if record.worker_deaths is None else "queued"
    return status


def run_of(record: sa.Row[Any]) -> Run:
    status = status_of(record)
    return Run(
        key=record.key,
        id=record.id,
        name=record.name,
        description=record.description,
        tags=msgspec.json.decode(record.tags),
        dataset_key=record.dataset_key,
        spec=msgspec.json.decode(record.spec, type=RunSpec),
        status=status,
        stop_reason=DISK_FULL if status == "failed" and record.owner else record.stop_reason,
        rows_done=record.rows_done,
        usage=msgspec.json.decode(record.usage or "{}", type=dict[str, Usage]),
        aggregates=msgspec.json.decode(record.aggregates or "{}"),
        summary=record.summary,
        created_at=record.created_at,
        finished_at=record.finished_at,
        created_by=record.created_by,
        retry_errors=bool(record.retry_errors),
        # A process that only seemed dead cannot write again without a new heartbeat.
        settled_at=record.finished_at or (record.heartbeat_at if status == "interrupted" else None),
    )
