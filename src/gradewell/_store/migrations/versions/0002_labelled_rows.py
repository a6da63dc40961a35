"""Labels outlive their run: each labelled metric gets the hashes of its run's rows."""

from collections.abc import Iterator

import msgspec
import sqlalchemy as sa
from alembic import op

from gradewell._core.scores import Outcome
from gradewell._core.spec import RunSpec
from gradewell._store.contents import Contents
from gradewell._store.results import StoredRow

revision = "0002"
down_revision = "0001"

_PAGE = 100
_LABELLED = sa.text(
    "SELECT run_key, metric, dataset_key, spec, finished_at FROM runs "
    "JOIN (SELECT DISTINCT run_key, metric FROM labels) AS labelled ON run_key = runs.key"
)
_IN_PAGE = "position >= :start AND position < :stop"
_FIELDS = sa.text(
    f"SELECT position, fields FROM dataset_rows WHERE dataset_key = :key AND {_IN_PAGE}"
)
_OUTCOMES = sa.text(
    f"SELECT position, repeat, step, outcome FROM results WHERE run_key = :key AND {_IN_PAGE}"
)


def upgrade() -> None:
    table = op.create_table(
        "labelled_rows",
        sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
        sa.Column("metric", sa.Text, primary_key=True),
        sa.Column("subject", sa.Text, nullable=False),
        sa.Column("made_for", sa.Double),
        sa.Column("contents", sa.LargeBinary, nullable=False),
    )
    connection = op.get_bind()
    for run_key, metric, dataset_key, text, finished_at in connection.execute(_LABELLED).all():
        spec = msgspec.json.decode(text, type=RunSpec)
        contents = Contents.of(spec, metric, _rows(connection, spec, run_key, dataset_key))
        subject = msgspec.json.encode(contents.subject).decode()
        record = (run_key, metric, subject, finished_at, contents.packed())
        connection.execute(table.insert().values(record))


def _rows(
    connection: sa.Connection, spec: RunSpec, run_key: int, dataset_key: int
) -> Iterator[StoredRow]:
    for start in range(0, spec.data.rows, _PAGE):
        page = {"start": start, "stop": start + _PAGE}
        rows = {
            position: StoredRow(position, line, [{} for _ in range(spec.repeats)])
            for position, line in connection.execute(_FIELDS, page | {"key": dataset_key})
        }
        for position, repeat, step, text in connection.execute(_OUTCOMES, page | {"key": run_key}):
            rows[position].outcomes[repeat][step] = msgspec.json.decode(text, type=Outcome)
        yield from (rows[position] for position in sorted(rows))
