"""What people said of a run's rows."""

import time
from collections.abc import Sequence

import sqlalchemy as sa
from msgspec import Struct, field, structs

from gradewell._core.errors import InputError
from gradewell._store.database import Repository
from gradewell._store.runs import Run
from gradewell._store.schema import labels, runs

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


class Labels(Repository):
    """`metric` is a key of the run's summary, such as "groundedness.groundedness"."""

    def save(self, run: Run, metric: str, new: Sequence[Label]) -> None:
        """A label replaces only the one that the same person gave that row before."""
        if not new:
            return
        latest = {(label.position, label.labeller): structs.asdict(label) for label in new}
        records = [{"run_key": run.key, "metric": metric, **each} for each in latest.values()]
        same = [column == sa.bindparam(column.name) for column in labels.primary_key]
        with self._database.write() as connection:
            if not connection.scalar(sa.select(sa.exists().where(runs.c.key == run.key))):
                raise InputError(f"Run {run.id} has been deleted.")
            connection.execute(labels.delete().where(*same), records)
            connection.execute(labels.insert(), records)

    def of(self, run: Run, metric: str) -> list[Label]:
        """A metric's labels, the oldest first."""
        query = sa.select(*(labels.c[name] for name in Label.__struct_fields__))
        query = query.where(labels.c.run_key == run.key, labels.c.metric == metric)
        records = self._database.rows(query.order_by(labels.c.created_at, labels.c.position))
        return [Label(*record) for record in records]

    def counts(self, run: Run) -> dict[str, dict[str, int]]:
        """How many labels each person has given, by metric."""
        groups = (labels.c.metric, labels.c.labeller)
        query = sa.select(*groups, sa.func.count()).where(labels.c.run_key == run.key)
        counts: dict[str, dict[str, int]] = {}
        for metric, who, count in self._database.rows(query.group_by(*groups).order_by(*groups)):
            counts.setdefault(metric, {})[who] = count
        return counts

    def clear(self, run: Run, metric: str) -> int:
        """Delete a metric's labels. Returns how many there were."""
        doomed = labels.delete().where(labels.c.run_key == run.key, labels.c.metric == metric)
        return self._database.execute(doomed)
