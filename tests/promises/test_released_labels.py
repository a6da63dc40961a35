"""The labels in a store of release 0.1 stay whole, and carry over to later runs."""

import contextlib
import os
import sqlite3
from pathlib import Path

import pytest
import sqlalchemy as sa
from alembic.migration import MigrationContext
from alembic.operations import Operations

from gradewell import GroundednessEvaluator, calibrate, evaluate
from gradewell._store import Store
from gradewell._store.database import StoreError
from gradewell._store.labels import Label
from tests.promises.test_stores import unpacked
from tests.promises.write_store import ROWS
from tests.store.first_tables import create_first_tables
from tests.stores import KINDS, empty_store

pytestmark = pytest.mark.filterwarnings("ignore::gradewell.GradewellWarning")

FILE = Path(".gradewell/gradewell.db")
KEY = "grounded.groundedness"


@pytest.fixture(params=KINDS)
def released(request, monkeypatch):
    """In PostgreSQL, the same records in that release's tables."""
    FILE.parent.mkdir()
    FILE.write_bytes(unpacked("0001.db.gz"))
    with empty_store(request.param) as location:
        monkeypatch.setenv("GRADEWELL_STORE", location)
        if request.param == "postgres":
            copy_to(location)
        yield location


def copy_to(location):
    engine = sa.create_engine(location.replace("postgresql:", "postgresql+psycopg:"))
    source = sa.create_engine(f"sqlite:///{FILE}", poolclass=sa.NullPool)
    with source.connect() as old, engine.begin() as new:
        create_first_tables(Operations(MigrationContext.configure(new)))
        for name in ("datasets", "dataset_rows", "runs", "results", "labels"):
            table = sa.Table(name, sa.MetaData(), autoload_with=old)
            new.execute(table.insert(), old.execute(table.select()).mappings().all())
        for name in ("datasets", "runs"):
            new.exec_driver_sql(f"SELECT setval(pg_get_serial_sequence('{name}', 'key'), 100)")
    engine.dispose()


def test_they_are_whole_and_carry_over(released, judge):
    with contextlib.closing(sqlite3.connect(FILE)) as database:
        query = f"SELECT {', '.join(Label.__struct_fields__)} FROM labels ORDER BY position"
        before = [Label(*record) for record in database.execute(query)]
    with Store() as store:
        run = store.runs.find("judged")
        assert store.labels.of(run, KEY) == before != []
        store.runs.delete(run)
    rows = [row | {"id": -row["id"], "region": "west"} for row in ROWS[:5]][::-1]
    later = evaluate(data=rows, evaluators={"new": GroundednessEvaluator(judge.model_config)})
    found = calibrate(later)
    assert (found.labelled, found.carried_over, found.mean.labels_only.value) == (5, 5, 3)
    assert {(each.row, each.label) for each in found.disagreements} >= {(5, 1), (4, 2), (3, 3)}


def test_a_store_that_cannot_be_migrated_is_read_as_it_is(released, monkeypatch):
    if released.startswith("postgres"):
        read_only = f"{released}?options=-cdefault_transaction_read_only=on"
        monkeypatch.setenv("GRADEWELL_STORE", read_only)
    else:  # modes do not stop root
        monkeypatch.setattr(os, "access", lambda path, mode: mode != os.W_OK)
    assert calibrate("judged").labelled == 11
    with Store(create=False) as store, pytest.raises(StoreError, match=r"read-?only"):
        store.labels.save(store.runs.find("judged"), KEY, [Label(0, 3)])
    assert FILE.read_bytes() == unpacked("0001.db.gz")
