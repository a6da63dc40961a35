"""The baseline. No store is older, and a new one gets its tables from `schema.py`."""

revision = "0001"
down_revision = None
