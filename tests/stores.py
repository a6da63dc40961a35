import contextlib
import os
import secrets

import pytest

KINDS = ["sqlite", "postgres"]


@contextlib.contextmanager
def empty_store(kind, options=""):
    """Its location: a folder in the working one, or a database that is dropped afterwards."""
    if kind == "sqlite":
        yield ".gradewell"
        return
    if not (server := os.environ.get("GRADEWELL_TEST_POSTGRES")):
        pytest.skip("needs a PostgreSQL server's URL in GRADEWELL_TEST_POSTGRES")
    import psycopg

    name = f"test_{secrets.token_hex(6)}"
    with psycopg.connect(server, autocommit=True) as admin:
        admin.execute(f"CREATE DATABASE {name} {options}")
        yield f"{server.rpartition('/')[0]}/{name}"
        admin.execute(f"DROP DATABASE {name} WITH (FORCE)")
