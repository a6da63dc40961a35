"""The tables as they are today. Every change here needs a revision in `migrations/versions`."""

import sqlalchemy as sa

from gradewell._core.values import whole_text

REVISION = "0004"

metadata = sa.MetaData()


class Words(sa.TypeDecorator[str]):
    """Text as a person gave it. PostgreSQL cannot hold a NUL, nor UTF-8 half a surrogate pair."""

    impl = sa.Text
    cache_ok = True

    def process_bind_param(self, value: str | None, dialect: sa.Dialect) -> str | None:
        return value and whole_text(value).replace("\0", "\ufffd")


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
    sa.Column("name", Words),
    sa.Column("description", Words),
    sa.Column("tags", sa.Text, nullable=False),
    sa.Column("dataset_key", sa.Integer, sa.ForeignKey("datasets.key"), nullable=False),
    sa.Column("spec", sa.Text, nullable=False),
    sa.Column("status", sa.String(16), nullable=False, index=True),
    sa.Column("stop_reason", Words),
    sa.Column("rows_done", sa.Integer, nullable=False),
    sa.Column("usage", sa.Text),  # by step, over all attempts
    sa.Column("aggregates", sa.Text),  # what evaluators computed from all their results
    sa.Column("summary", sa.Text),  # derived, and dropped whenever the run goes on
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double),
    sa.Column("owner", sa.Text),
    sa.Column("heartbeat_at", sa.Double),
    sa.Column("worker_deaths", sa.Integer),  # null unless the run belongs to the queue
    sa.Column("retry_errors", sa.Boolean),  # asked of the queue, and kept until the run completes
    sa.Column("created_by", Words, info={"is_added": True}),  # the name of a key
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

derived = sa.Table(
    "derived",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("name", Words, primary_key=True),
    sa.Column(
        "made_for", sa.Double, nullable=False
    ),  # the run's `settled_at`, or 0 while under way
    sa.Column("content", sa.LargeBinary, nullable=False),
)

# A label stays when its run is deleted, and no later run gets that key.
labels = sa.Table(
    "labels",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("metric", Words, primary_key=True),
    sa.Column("position", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("labeller", Words, primary_key=True),
    sa.Column("value", sa.Double, nullable=False),
    sa.Column("is_verdict", sa.Boolean, nullable=False),
    sa.Column("is_random", sa.Boolean, nullable=False),
    sa.Column("note", Words),
    sa.Column("created_at", sa.Double, nullable=False),
)

labelled_rows = sa.Table(
    "labelled_rows",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("metric", Words, primary_key=True),
    sa.Column("subject", sa.Text, nullable=False),
    sa.Column("made_for", sa.Double),  # the run's `finished_at`
    sa.Column("contents", sa.LargeBinary, nullable=False),  # hashes of every row of the run
)

replies = sa.Table(
    "replies",
    metadata,
    sa.Column("key", sa.String(64), primary_key=True),
    sa.Column("run_key", sa.Integer, index=True),  # set if only that run may use it
    sa.Column("reply", sa.Text, nullable=False),
)

# Kinds in this table that are no part of the library: see `documents`.
AUDIT, THEMES = DOCUMENTS = ("audit", "themes")

library = sa.Table(
    "library",
    metadata,
    sa.Column("kind", sa.String(16), primary_key=True),
    sa.Column("name", Words, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.Text, nullable=False),
    sa.Column("dataset_key", sa.Integer, sa.ForeignKey("datasets.key")),
    sa.Column("note", Words),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("created_by", Words, info={"is_added": True}),
)

files = sa.Table(
    "files",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("filename", Words, nullable=False),
    sa.Column("purpose", Words, nullable=False),
    sa.Column("size", sa.BigInteger),  # null while its chunks are being written
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double),
)

file_chunks = sa.Table(
    "file_chunks",
    metadata,
    sa.Column("file_id", Words, primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

evals = sa.Table(
    "evals",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("name", Words, nullable=False),
    sa.Column("tags", sa.Text, nullable=False),
    sa.Column("config", sa.Text, nullable=False),
    sa.Column("criteria", sa.Text, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("updated_at", sa.Double, nullable=False),
)

eval_runs = sa.Table(
    "eval_runs",
    metadata,
    sa.Column("run_key", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("run_id", Words, nullable=False, index=True),
    sa.Column("eval_id", Words, nullable=False, index=True),
    sa.Column("data_source", sa.Text),  # null once the run is deleted: a cursor may still name it
)

keys = sa.Table(
    "server_keys",
    metadata,
    sa.Column("hash", sa.String(64), primary_key=True),
    sa.Column("name", Words, nullable=False),
    sa.Column("role", sa.String(16), nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("revoked_at", sa.Double),
)

sign_ins = sa.Table(
    "sign_ins",
    metadata,
    sa.Column("hash", sa.String(64), primary_key=True),
    sa.Column("key_hash", sa.String(64)),  # null for GRADEWELL_API_KEY
    sa.Column("expires_at", sa.Double, nullable=False),
)

form_posts = sa.Table(
    "form_posts",
    metadata,
    sa.Column("key", sa.Integer, primary_key=True),
    sa.Column("id", sa.Text, nullable=False, unique=True),
    sa.Column("sender", sa.String(64), nullable=False, index=True),
    sa.Column("form", sa.String(64), nullable=False),
    sa.Column("content", sa.String(64), nullable=False),
    sa.Column("created_at", sa.Double, nullable=False, index=True),
    sa.Column("has_failed", sa.Boolean, nullable=False),
    sa.Column("answer", sa.LargeBinary),
    sqlite_autoincrement=True,
)

traces = sa.Table(
    "traces",
    metadata,
    sa.Column("id", Words, primary_key=True),
    sa.Column("service", Words, nullable=False),
    sa.Column("has_root", sa.Boolean, nullable=False),
    sa.Column("started_at", sa.Double, nullable=False),
    sa.Column("received_at", sa.Double, nullable=False, index=True),
    sa.Column("spans", sa.Integer, nullable=False),
    sa.Index("ix_traces_by_start", "service", "started_at", "id"),
    sa.Index("ix_traces_by_receipt", "service", "received_at", "id"),
)

spans = sa.Table(
    "spans",
    metadata,
    sa.Column("trace_id", sa.Text, primary_key=True),
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("content", sa.LargeBinary, nullable=False),
)

monitors = sa.Table(
    "monitors",
    metadata,
    sa.Column("name", Words, primary_key=True),
    sa.Column("watched_until", sa.BigInteger, nullable=False),  # its last period's end
)
