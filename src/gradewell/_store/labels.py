"""What people said of rows. A label is kept under the run that it was given in, and outlives it."""

import time
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import msgspec
import sqlalchemy as sa
from msgspec import Struct, field, structs

from gradewell._core.errors import InputError
from gradewell._store.contents import Contents, Subject
from gradewell._store.database import Database
from gradewell._store.results import Results
from gradewell._store.runs import Run
from gradewell._store.schema import labelled_rows, labels, runs

MOST_NAME_CHARACTERS = 200
MOST_NOTE_CHARACTERS = 10_000


class Label(Struct, frozen=True):
    position: int
    value: float  # on the metric's scale; for a verdict, 1 is pass and 0 is fail
    is_verdict: bool = False
    is_random: bool = False  # whether its row was drawn at random
    note: str | None = None
    labeller: str = ""
    created_at: float = field(default_factory=time.time)


class Origin(NamedTuple):
    """Where labels were given."""

    run_key: int
    metric: str  # a key of the run's summary, such as "groundedness.groundedness"


class Labels:
    def __init__(self, database: Database, results: Results) -> None:
        self._database, self._results = database, results

    def save(self, run: Run, metric: str, new: Sequence[Label]) -> None:
        """A label replaces only the one that the same person gave that row before."""
        if not new:
            return
        latest = {(label.position, label.labeller): structs.asdict(label) for label in new}
        records = [{"run_key": run.key, "metric": metric, **each} for each in latest.values()]
        same = [column == sa.bindparam(column.name) for column in labels.primary_key]
        described = self._describe(run, metric)
        with self._database.write() as connection:
            if not connection.scalar(sa.select(sa.exists().where(runs.c.key == run.key))):
                raise InputError(f"Run {run.id} has been deleted.")
            for statement in described:
                connection.execute(statement)
            connection.execute(labels.delete().where(*same), records)
            connection.execute(labels.insert(), records)

    def _describe(self, run: Run, metric: str) -> list[sa.Executable]:
        """What stores the hashes of a run's rows, unless those that are stored still hold."""
        if self._database.is_behind:  # the write that follows says why it cannot be done
            return []
        own = _given_in(labelled_rows, Origin(run.key, metric))
        made_for = self._database.scalar(sa.select(labelled_rows.c.made_for).where(own))
        if made_for is not None and made_for == run.finished_at:
            return []
        contents = Contents.of(run.spec, metric, self._results.rows(run))
        subject = msgspec.json.encode(contents.subject).decode()
        record = (run.key, metric, subject, run.finished_at, contents.packed())
        return [labelled_rows.delete().where(own), labelled_rows.insert().values(record)]

    def of(self, run: Run, metric: str) -> list[Label]:
        """The labels that were given in a run, the oldest first."""
        return self._of(Origin(run.key, metric))

    def _of(self, origin: Origin) -> list[Label]:
        query = sa.select(*(labels.c[name] for name in Label.__struct_fields__))
        query = query.where(_given_in(labels, origin))
        records = self._database.rows(query.order_by(labels.c.created_at, labels.c.position))
        return [Label(*record) for record in records]

    def elsewhere(
        self, here: Origin, subject: Subject
    ) -> Iterator[tuple[Origin, Contents, list[Label]]]:
        """The labels of a subject that were given anywhere else, with the rows that they are of."""
        if self._database.is_behind:
            return
        query = sa.select(*labelled_rows.c["run_key", "metric", "subject"])
        for run_key, metric, theirs in self._database.rows(query.order_by("run_key", "metric")):
            origin = Origin(run_key, metric)
            if origin != here and subject.is_like(msgspec.json.decode(theirs, type=Subject)):
                found = sa.select(labelled_rows.c.contents).where(_given_in(labelled_rows, origin))
                if packed := self._database.scalar(found):
                    yield origin, Contents.unpacked(packed), self._of(origin)

    def remove(self, doomed: dict[Origin, Collection[int]]) -> int:
        """Delete everyone's labels at some positions. Returns how many there were."""
        count = 0
        with self._database.write() as connection:
            for origin, positions in doomed.items():
                own = _given_in(labels, origin)
                for position in positions:
                    deletion = labels.delete().where(own, labels.c.position == position)
                    count += connection.execute(deletion).rowcount
                is_unused = _given_in(labelled_rows, origin) & ~sa.exists().where(own)
                connection.execute(labelled_rows.delete().where(is_unused))
        return count


def _given_in(table: sa.Table, origin: Origin) -> sa.ColumnElement[bool]:
    return (table.c.run_key == origin.run_key) & (table.c.metric == origin.metric)
