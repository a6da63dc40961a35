"""The portal's posted forms."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "form_posts",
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
