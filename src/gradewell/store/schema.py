"""The tables as they are today. Every change here needs a revision in store/migrations."""

import sqlalchemy as sa

REVISION = "0001"

metadata = sa.MetaData()

# JSON is kept as text: it is encoded and decoded in bulk, and must come back exactly as written.

datasets = sa.Table(
    "datasets",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("version", sa.String(64), nullable=False, unique=True),
    sa.Column("complete", sa.Boolean, nullable=False),  # false while its rows are being written
    sqlite_autoincrement=True,
)

dataset_rows = sa.Table(
    "dataset_rows",
    metadata,
    sa.Column("dataset_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("fields", sa.Text, nullable=False),
)

runs = sa.Table(
    "runs",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.String(32), nullable=False, unique=True),
    sa.Column("name", sa.Text),
    sa.Column("description", sa.Text),
    sa.Column("tags", sa.Text, nullable=False),
    sa.Column("dataset_key", sa.Integer, sa.ForeignKey("datasets.key"), nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("status", sa.String(16), nullable=False),
    sa.Column("stop_reason", sa.Text),
    sa.Column("rows_done", sa.Integer, nullable=False),
    sa.Column("usage", sa.Text),  # by step, over all attempts
    sa.Column("aggregates", sa.Text),  # what evaluators computed from all their results
    sa.Column("summary", sa.Text),  # derived, and dropped whenever the run goes on
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("owner", sa.Text),
    sa.Column("heartbeat_at", sa.Double),
    sqlite_autoincrement=True,
)

results = sa.Table(
    "results",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("repeat", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("step", sa.Text, primary_key=True),
    sa.Column("outcome", sa.Text, nullable=False),
)

labels = sa.Table(
    "labels",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("metric", sa.Text, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("labeller", sa.Text, primary_key=True),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("is_verdict", sa.Boolean, nullable=False),
    sa.Column("is_random", sa.Boolean, nullable=False),
    sa.Column("note", sa.Text),
    sa.Column("created_at", sa.Double, nullable=False),
)

replies = sa.Table(
    "replies",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("run_key", sa.Integer),  # set if only that run may use it
    sa.Column("reply", sa.Text, nullable=False),
)
