"""Runs: what each was asked to do, and how far it got."""

import secrets
import time
from dataclasses import dataclass
from typing import Any

import msgspec
import sqlalchemy as sa

from gradewell.core.errors import InputError, did_you_mean
from gradewell.core.spec import RunSpec, RunStatus
from gradewell.core.values import whole_text
from gradewell.store.database import Database, StoreError
from gradewell.store.lease import Owner
from gradewell.store.schema import runs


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
    rows_done: int
    aggregates: dict[str, dict[str, Any]]
    summary: str | None
    created_at: float
    finished_at: float | None


class Runs:
    def __init__(self, database: Database) -> None:
        self._database = database

    def create(
        self,
        spec: RunSpec,
        dataset_key: int,
        owner: Owner,
        *,
        name: str | None,
        description: str | None,
        tags: dict[str, str],
    ) -> Run:
        now = time.time()
        new = runs.insert().values(
            id=secrets.token_hex(6),
            name=name,
            description=description,
            tags=_json(tags),
            dataset_key=dataset_key,
            spec=_json(spec),
            status="running",
            rows_done=0,
            created_at=now,
            owner=str(owner),
            heartbeat_at=now,
        )
        with self._database.write() as connection:
            return _run(connection.execute(new.returning(runs)).one())

    def find(self, reference: str) -> Run:
        """The run with this id, the newest with this name, the only one so begun, or "latest"."""
        if reference == "latest":
            conditions = [sa.true()]
        else:
            conditions = [runs.c.id == reference, runs.c.name == reference]  # type: ignore[list-item]
        for condition in conditions:
            if found := self._select(condition, limit=1):
                return found[0]
        found = self._select(runs.c.id.startswith(reference, autoescape=True), limit=6)
        if len(found) == 1 and reference:
            return found[0]
        if found and reference:
            ids = ", ".join(run.id for run in found)
            raise InputError(f'Several runs start with "{reference}": {ids}. Type more of the id.')
        recent = self.recent(100)
        if not recent:
            raise InputError(f"There are no runs in {self._database.label} yet.")
        names = [text for run in recent for text in (run.id, run.name) if text]
        raise InputError(
            f'There is no run "{reference}" in {self._database.label}.'
            f"{did_you_mean(reference, [*names, 'latest'])} `gradewell runs` lists them."
        )

    def recent(self, limit: int | None = None) -> list[Run]:
        return self._select(sa.true(), limit)

    def renew(self, connection: sa.Connection, run: Run, owner: Owner, **changes: Any) -> None:
        """Prove, inside a transaction, that the run is still the owner's to write to."""
        mine = runs.update().where(runs.c.key == run.key, runs.c.owner == str(owner))
        if not connection.execute(mine, {"heartbeat_at": time.time(), **changes}).rowcount:
            raise StoreError(f"Run {run.id} was taken over or deleted by another process.")

    def beat(self, run: Run, owner: Owner, rows_done: int) -> None:
        with self._database.write() as connection:
            self.renew(connection, run, owner, rows_done=rows_done)

    def release(
        self,
        run: Run,
        owner: Owner,
        status: RunStatus,
        *,
        rows_done: int,
        stop_reason: str | None,
        aggregates: dict[str, dict[str, Any]],
    ) -> None:
        with self._database.write() as connection:
            self.renew(connection, run, owner)
            connection.execute(
                runs.update().where(runs.c.key == run.key),
                {
                    "status": status,
                    "stop_reason": stop_reason and whole_text(stop_reason),
                    "rows_done": rows_done,
                    "aggregates": _json(aggregates),
                    "summary": None,  # one made meanwhile lacks the later rows
                    "finished_at": time.time(),
                    "owner": None,
                },
            )

    def keep_summary(self, run: Run, summary: str) -> None:
        """Remember a summary, unless the run has gone on since it was read."""
        unchanged = (runs.c.key == run.key) & (runs.c.finished_at == run.finished_at)
        with self._database.write() as connection:
            connection.execute(runs.update().where(unchanged).values(summary=summary))

    def _select(self, condition: sa.ColumnElement[bool], limit: int | None) -> list[Run]:
        query = sa.select(runs).where(condition).order_by(runs.c.key.desc()).limit(limit)
        with self._database.read() as connection:
            return [_run(record) for record in connection.execute(query).all()]


def _json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _is_owned(record: sa.Row[Any]) -> bool:
    return bool(record.owner) and msgspec.json.decode(record.owner, type=Owner).is_alive(
        record.heartbeat_at
    )


def _run(record: sa.Row[Any]) -> Run:
    abandoned = record.status == "running" and not _is_owned(record)
    return Run(
        key=record.key,
        id=record.id,
        name=record.name,
        description=record.description,
        tags=msgspec.json.decode(record.tags),
        dataset_key=record.dataset_key,
        spec=msgspec.json.decode(record.spec, type=RunSpec),
        status="interrupted" if abandoned else record.status,
        stop_reason=record.stop_reason,
        rows_done=record.rows_done,
        aggregates=msgspec.json.decode(record.aggregates or "{}"),
        summary=record.summary,
        created_at=record.created_at,
        finished_at=record.finished_at,
    )
