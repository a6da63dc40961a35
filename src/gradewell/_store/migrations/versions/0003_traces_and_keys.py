"""Traces, and what a shared server needs."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("runs", sa.Column("created_by", sa.Text))
    op.add_column("library", sa.Column("created_by", sa.Text))
    op.create_table(
        "server_keys",
        sa.Column("hash", sa.String(64), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("role", sa.String(16), nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("revoked_at", sa.Double),
    )
    op.create_table(
        "sign_ins",
        sa.Column("hash", sa.String(64), primary_key=True),
        sa.Column("key_hash", sa.String(64)),
        sa.Column("expires_at", sa.Double, nullable=False),
    )
    op.create_table(
        "traces",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("service", sa.Text, nullable=False),
        sa.Column("has_root", sa.Boolean, nullable=False),
        sa.Column("started_at", sa.Double, nullable=False),
        sa.Column("received_at", sa.Double, nullable=False, index=True),
        sa.Column("spans", sa.Integer, nullable=False),
        sa.Index("ix_traces_by_start", "service", "started_at", "id"),
        sa.Index("ix_traces_by_receipt", "service", "received_at", "id"),
    )
    op.create_table(
        "spans",
        sa.Column("trace_id", sa.Text, primary_key=True),
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("content", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "monitors",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("watched_until", sa.BigInteger, nullable=False),
    )
